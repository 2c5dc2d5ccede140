//! Whether consumers find a bucket empty, and whether they get its rate.

use super::core::Context;
use super::entry::Entry;
use super::event::Notice;
use crate::protocol::record::Record;
use crate::rule::{Millis, SECOND, State, pace};

/// Steady demand that gets less than this percentage for this long is worth a warning.
const SHORT: (i64, Millis) = (90, 10 * SECOND);

impl Context {
    /// Notes how much of the time the bucket is empty, and warns once if steady demand gets too little.
    pub fn track_demand(&mut self, entry: &mut Entry, after: &State, slept: bool, now: Millis) {
        let Some(Record { state: before, .. }) = &entry.record else { return };
        let (plan, elapsed) = (entry.plan().clone(), (after.cursor - before.cursor).max(0));
        let empty = match plan.slots {
            Some(_) => before.extras().blocked > 0,
            None => before.length <= if slept { 0 } else { after.total - before.total },
        };
        entry.activity.empty_share = pace::empty_share(entry.activity.empty_share, empty, elapsed);
        if entry.flags.drained != empty {
            entry.update(|entry| entry.flags.drained = empty);
        }

        let is_held_back =
            after.extras.as_ref().is_some_and(|extras| extras.waiting > 0 || extras.sync_until > now);
        let has_other_cause =
            is_held_back || after.resumes(now).is_some() || after.level < 0 || entry.quota_left < plan.max;
        if !empty
            || has_other_cause
            || entry.flags.fell_short
            || plan.gap().is_none()
            || plan.portion() >= plan.max.max(2)
        {
            entry.activity.drained_since = None;
            return;
        }
        let (since, total) = *entry.activity.drained_since.get_or_insert((now, after.total));
        let due = if now - since >= SHORT.1 { plan.tokens_between(since, now) } else { 0 };
        if due >= 20 {
            let percent = (after.total - total + after.level) * 100 / due;
            (entry.activity.drained_since, entry.flags.fell_short) = (None, percent < SHORT.0);
            if entry.flags.fell_short {
                self.notify(Notice::FallsShort(entry.name(), percent));
            }
        }
    }
}
