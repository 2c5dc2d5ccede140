//! An owner's work on one bucket: building its commit, booking the answer, and choosing when to look again.

use std::borrow::Cow;

use super::activity::Activity;
use super::core::Context;
use super::entry::{Entry, Step};
use super::event::{Notice, Watch};
use super::node::Committing;
use super::queue::{Id, Lane};
use crate::protocol::commit::{Change, Commit, Remark};
use crate::protocol::ledgers;
use crate::protocol::record::{Notes, Record};
use crate::rule::pace::{self, Next};
use crate::rule::{MINUTE, Millis, NEVER, Plan, Quota, Refill, SECOND, State, next_multiple};

/// Word of a touch takes a moment to arrive; a tick in that moment came after the touch.
const TOUCH_DELAY: Millis = 2;
/// Ledgers are saved once a slice, within these bounds.
const SAVE: (Millis, Millis) = (5 * SECOND, 30 * SECOND);
/// How often to look at a watched bucket all the same, in case its record was deleted.
const SWEEP: Millis = 5 * MINUTE;
/// How often to read an idle bucket that is not watched: with few buckets, and with many.
const POLL: (Millis, Millis) = (SECOND / 2, 5 * SECOND);
/// Consumers can still settle and back off a removed bucket for this long, as `bucket.lua` says.
const HANDOVER: Millis = 5 * SECOND;
const MOST_FALSE_WAKES: u8 = 2;

impl Context {
    /// The commit that follows those that are under way.
    pub fn build_commit(&mut self, entry: &mut Entry, now: Millis) -> Option<(Commit, Committing)> {
        let plan = match &entry.step {
            Step::Replace(new) => self.plan_of(entry, &new.record.definition),
            _ => self.plan_of(entry, &entry.record.as_ref()?.definition),
        };
        let (own_plan, flags) = (entry.plan().clone(), entry.flags);
        let Activity { saved_at, sent_cursor, .. } = *entry.activity;
        let empty = entry.activity.empty_percent();
        let (record, usage, mut change, initial) = match &mut entry.step {
            Step::Replace(new) => {
                let change = Change::Replace { expected: new.expected.clone(), record: new.record.encode() };
                (&new.record, &mut new.usage, Some(change), new.initial)
            }
            _ => (entry.record.as_ref()?, &mut entry.activity.usage, None, 0),
        };
        let (state, follows) = (&record.state, entry.in_flight > 0);
        let mut sent = Committing { woken: flags.woken, replaces: change.is_some(), ..Committing::default() };

        let mut ceiling = usage.ceiling(&plan, state.total, now);
        let full_until = if flags.woken { now - TOUCH_DELAY } else { 0 };
        let mut refill = match follows {
            true => Refill::new(&plan, &State { cursor: sent_cursor, ..state.clone() }, &ceiling, 0, now),
            false => Refill::new(&plan, state, &ceiling, full_until, now),
        };
        refill.on_time += initial;

        let differs = (flags.edited || record.definition != entry.definition)
            && !(flags.borrowed && now < self.borrowed_until);
        if change.is_none() && !follows && flags.removed {
            let (ends, last) = retirement(&plan, state, usage.ends(), now);
            (change, sent.retires) = (Some(Change::Retire((ends - now).max(1))), Some((ends, last)));
        } else if change.is_none() && !follows && (differs || state.extras().retired > 0) {
            entry.flags.edited = false;
            usage.adapt(&own_plan, now);
            ceiling = usage.ceiling(&own_plan, state.total, now);
            (refill, change) = (refill.redefined(&own_plan, &ceiling, now), Some(Change::Define));
        }
        let has_history = state.total > 0 || !usage.ledgers.is_empty();
        let is_due = flags.unsaved && (self.peers.me.stopping || save_at(&plan, saved_at, now) <= now);
        sent.saves = is_due || sent.retires.is_some() || (change.is_some() && has_history);
        let change = change.or((flags.was_watched && !follows).then_some(Change::Touch));
        let definition = if change == Some(Change::Define) { &entry.definition } else { &record.definition };

        let commit = Commit {
            list: entry.list.clone(),
            writes: record.writes.wrapping_add(entry.in_flight.into()),
            refill,
            ceiling: ceiling.total,
            definition: definition.clone(),
            notes: Notes { empty, ..record.notes().under(&ceiling) },
            change,
            ledgers: sent.saves.then(|| ledgers::encode(usage, state)),
        };
        if sent.saves {
            (entry.activity.saved_at, entry.flags.unsaved) = (now, false);
        }
        entry.activity.sent_cursor = refill.cursor;
        (entry.flags.watched, entry.flags.woken, entry.flags.was_watched) = (false, false, false);
        Some((commit, sent))
    }

    pub fn committed(
        &mut self,
        id: Id,
        entry: &mut Entry,
        record: Record,
        remark: Option<Remark>,
        sent: Committing,
        now: Millis,
    ) {
        if sent.replaces
            && let Step::Replace(new) = std::mem::replace(&mut entry.step, Step::Commit)
        {
            if new.from_memory {
                self.notify(Notice::Restored);
            }
            entry.update(|entry| (entry.record, entry.activity.usage) = (Some(new.record), new.usage));
            (entry.flags.owned, entry.flags.waited, entry.activity.saved_at) = (true, false, now);
        }
        self.set_fault(entry, None);
        if remark == Some(Remark::Rose) && !std::mem::replace(&mut entry.flags.rose, true) {
            self.notify(Notice::Rose(entry.name()));
        }
        let is_as_before = |before: &Record| {
            !before.state.differs_by_use(&record.state) && before.state.level == record.state.level
        };
        if sent.woken && entry.record.as_ref().is_some_and(is_as_before) {
            entry.false_wakes = entry.false_wakes.saturating_add(1);
        }
        self.track_demand(entry, &record.state, sent.woken, now);
        let urgent = self.book(entry, record, now) || remark == Some(Remark::More);
        if entry.in_flight > 0 || !matches!(entry.step, Step::Commit) {
            entry.flags.again |= urgent;
        } else if let Some((ends, last)) = sent.retires.filter(|_| entry.flags.removed) {
            self.retired(id, entry, ends, last, now);
        } else if urgent {
            self.nodes.schedule(
                id,
                entry,
                if remark.is_some() { Lane::Background } else { Lane::of(entry.plan()) },
                now,
            );
        } else {
            self.plan_next(id, entry, now);
        }
    }

    /// Takes in a later state of the remembered record, and says whether it calls for a commit at once.
    pub fn book(&mut self, entry: &mut Entry, record: Record, now: Millis) -> bool {
        let plan = self.plan_of(entry, &record.definition);
        entry.update(|entry| {
            let Some(before) = &entry.record else { return false };
            let (booked, counters) = (before.state.counters(), record.state.counters());
            let since = record
                .state
                .extras
                .as_ref()
                .filter(|extras| extras.refund_writes == i64::from(before.writes));
            entry.activity.usage.book(
                &plan,
                booked,
                &record.state,
                since.map_or(0, |extras| extras.refund_since),
                now,
            );
            entry.quota_left = entry.activity.usage.ceiling(&plan, counters.taken, now).left;

            if before.state.differs_by_use(&record.state) {
                entry.false_wakes = 0;
            }
            let taken = counters.taken - booked.taken;
            let change = record.state.level - before.state.level + taken;
            entry.served.metrics.count(change, taken);
            if taken != 0 || record.state.length != before.state.length || record.state.birth == now {
                entry.changed_at = now;
            }
            entry.flags.unsaved |= counters != booked && plan.all_quotas().next().is_some();
            entry.remember(record, now);
            // A refund raises the ceiling, and only a commit tells Redis so.
            counters.refunded > booked.refunded || counters.spent > booked.spent
        })
    }

    /// Schedules the next commit of a bucket that is up to date, or lets it sleep.
    pub fn plan_next(&mut self, id: Id, entry: &mut Entry, now: Millis) {
        // A commit that is due stays so. The record does not show all that calls for one, such as a refund's ceiling.
        if matches!(entry.step, Step::Commit) && entry.due.is_some_and(|(.., at)| at <= now) {
            return;
        }
        let Some(record) = &entry.record else { return };
        let (plan, differs) =
            (self.plan_of(entry, &record.definition), record.definition != entry.definition);
        let retired = record.state.extras.as_ref().is_some_and(|extras| extras.retired > 0);
        let edit = match differs && entry.flags.borrowed {
            true => self.borrowed_until,
            false if differs || retired != entry.flags.removed => now,
            false => NEVER,
        };
        let save = if entry.flags.unsaved { save_at(&plan, entry.activity.saved_at, now) } else { NEVER };
        let mut state = Cow::Borrowed(&record.state);
        if state.extras.as_ref().is_some_and(|extras| extras.blocked > 0) {
            // A grant comes just after its commit, so the window opens later than that commit has noted.
            let ceiling = entry.activity.usage.ceiling(&plan, state.total, now);
            if ceiling.total <= state.ceiling {
                state.to_mut().opens = state.opens.max(ceiling.opens);
            }
        }
        let next = pace::after_commit(&plan, &state, entry.changed_at, now);
        let Some(link) = self.nodes.link(entry.slot) else { return self.nodes.schedule_now(id, entry) };

        let (at, step) = match next {
            Next::Sleep(until) if until.min(edit) > now => {
                let look = if link.can_watch && entry.false_wakes < MOST_FALSE_WAKES {
                    if !std::mem::replace(&mut entry.flags.watched, true) {
                        link.watches.push(Watch { list: entry.list.clone(), known: Some(record.summary()) });
                    }
                    // Sweeps are spread out, yet share calls.
                    next_multiple(now + SWEEP / 2 + Millis::from(id / 100) * SECOND % (SWEEP / 2), SECOND)
                } else {
                    let slowest = (self.size as Millis / 2).clamp(POLL.0, POLL.1);
                    pace::next_poll(&plan, entry.changed_at, slowest, now)
                };
                entry.update(|entry| entry.flags.drained = false);
                entry.free_if_idle();
                let until = until.min(edit).min(save);
                if until <= look { (until, Step::Commit) } else { (look, Step::Peek) }
            }
            Next::At(at) | Next::Sleep(at) => (at.min(edit), Step::Commit),
        };
        entry.step = step;
        // A time that has passed was of no use until now, so the commit is not late by it.
        self.nodes.schedule(id, entry, Lane::of(&plan), at.max(now));
    }

    fn retired(&mut self, id: Id, entry: &mut Entry, ends: Millis, last: bool, now: Millis) {
        let Some(record) = &entry.record else { return };
        let (plan, state) = (self.plan_of(entry, &record.definition), &record.state);
        let (at, step) = match last {
            // The answer has shown a stop or a debt that outlasts the expiry.
            _ if pace::recovered(&plan, state, entry.activity.usage.ends(), now) > ends + SECOND => {
                (now, Step::Commit)
            }
            true => (ends, Step::Forget),
            false => (state.extras().retired + HANDOVER + 1, Step::Read),
        };
        entry.step = step;
        self.nodes.schedule(id, entry, Lane::Background, at);
    }
}

/// When to save ledgers that have changed. A window shorter than the time between saves gains nothing by them.
fn save_at(plan: &Plan, saved_at: Millis, now: Millis) -> Millis {
    let lasting =
        || plan.all_quotas().filter(|quota| quota.span.window().is_none_or(|window| window > SAVE.0));
    if lasting().filter_map(|quota| quota.span.calendar()).any(|calendar| calendar.last(now) > saved_at)
        || saved_at > now
    {
        return now;
    }
    lasting().map(Quota::slice).min().map_or(NEVER, |slice| saved_at + slice.clamp(SAVE.0, SAVE.1))
}

/// When a removed bucket's record may expire, and whether nothing can change that any more.
fn retirement(plan: &Plan, state: &State, quotas_end: Millis, now: Millis) -> (Millis, bool) {
    let retired = state.extras().retired;
    if retired > 0 && now > retired + HANDOVER {
        return (pace::recovered(plan, state, quotas_end, now), true);
    }
    // Nobody knows yet what was taken since the last commit.
    let drained = State { level: state.level.min(0), ..state.clone() };
    let quotas_end =
        plan.all_quotas().map(|quota| quota.expiry(now + HANDOVER)).fold(quotas_end, Millis::max);
    (pace::recovered(plan, &drained, quotas_end, now).max(now + 2 * HANDOVER) + SECOND, false)
}
