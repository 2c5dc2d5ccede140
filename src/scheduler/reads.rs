//! Acts on a record that has been read: serves it, stands by, claims it, or mends it.

use super::core::Context;
use super::entry::{Entry, Replacement, Step};
use super::ownership::{self, Verdict};
use super::queue::{Id, Lane};
use crate::protocol::read::Found;
use crate::protocol::record::{OUT_OF_STEP, Record};
use crate::rule::merge::{self, Version};
use crate::rule::{MINUTE, Millis, SECOND, State, Usage, next_multiple};

/// A standby reads this many buckets a second, within these bounds on the time between two reads of one.
const STANDBY_READS: Millis = 333;
const STANDBY_PERIOD: (Millis, Millis) = (SECOND, 5 * MINUTE);

impl Context {
    /// A sleeping bucket sleeps on if it is as it was left.
    pub fn peeked(&mut self, id: Id, entry: &mut Entry, found: &Found, now: Millis) {
        let unchanged = found.record == entry.record
            && entry.record.as_ref().is_some_and(|record| record.state.length == found.length);
        if unchanged && matches!(entry.step, Step::Peek) {
            entry.update(|entry| entry.activity.seen_at = now);
            return self.plan_next(id, entry, now);
        }
        entry.step = Step::Commit;
        self.nodes.schedule_now(id, entry);
    }

    pub fn read(&mut self, id: Id, entry: &mut Entry, found: Found, now: Millis) {
        let verdict =
            ownership::decide(entry, found.record.as_ref(), found.is_outdated(), &mut self.peers, now);
        entry.activity.interrupt_demand();
        entry.step = match (verdict, &found.record) {
            (Verdict::StandBy | Verdict::Wait | Verdict::Create | Verdict::Restore, _)
                if entry.flags.removed =>
            {
                Step::Forget
            }
            (Verdict::Wait, _) => {
                (entry.flags.waited, entry.step) = (true, Step::Read);
                return self.nodes.schedule(id, entry, Lane::Background, now + SECOND);
            }
            (Verdict::Claim(owner), _) => {
                entry.flags.borrowed = self.peers.may_return_as_newer(owner, now);
                entry.flags.owned = false;
                Step::Claim(owner)
            }
            (Verdict::StandBy, Some(record)) => return self.stand_by(id, entry, record.clone(), &found, now),
            (Verdict::Serve, Some(record)) => {
                let continues =
                    entry.record.as_ref().is_some_and(|known| known.state.birth == record.state.birth);
                if entry.flags.owned && continues {
                    self.book(entry, record.clone(), now);
                } else {
                    self.adopt(entry, record.clone(), &found, now);
                    (entry.changed_at, entry.activity.saved_at, entry.flags.unsaved) =
                        (now, now, !entry.activity.usage.ledgers.is_empty());
                }
                (entry.flags.owned, entry.flags.waited, entry.flags.wanted) = (true, false, false);
                Step::Commit
            }
            _ => Step::Replace(self.replacement(entry, verdict, found, now).into()),
        };
        if !matches!(entry.step, Step::Claim(_)) {
            self.set_outranked(entry, false);
        }
        self.nodes.schedule_now(id, entry);
    }

    fn stand_by(&mut self, id: Id, entry: &mut Entry, record: Record, found: &Found, now: Millis) {
        self.set_outranked(entry, record.definition != entry.definition);
        self.set_fault(entry, None);
        entry.flags.edited = false;
        self.adopt(entry, record, found, now);
        (entry.flags.owned, entry.flags.waited, entry.flags.unsaved, entry.step) =
            (false, false, false, Step::Read);
        entry.free_if_idle();
        let period = (self.size as Millis * SECOND / STANDBY_READS).clamp(STANDBY_PERIOD.0, STANDBY_PERIOD.1);
        let spread = Millis::from(id / 100) * SECOND % period;
        self.nodes.schedule(id, entry, Lane::Background, next_multiple(now + period / 2 + spread, SECOND));
    }

    /// Takes the record and its ledgers in the place of what is remembered.
    fn adopt(&mut self, entry: &mut Entry, record: Record, found: &Found, now: Millis) {
        let plan = self.plan_of(entry, &record.definition);
        entry.update(|entry| {
            entry.activity.usage = found.usage(&plan, now);
            entry.quota_left = entry.activity.usage.ceiling(&plan, record.state.total, now).left;
            entry.activity.empty_share = f32::from(record.state.empty) / 100.0;
            entry.flags.drained = false;
            entry.remember(record, now);
        });
    }

    fn replacement(&mut self, entry: &Entry, verdict: Verdict, found: Found, now: Millis) -> Replacement {
        let base = found.record.as_ref().or(entry.record.as_ref());
        let definition = base.map_or(&entry.definition, |record| &record.definition).clone();
        let plan = self.plan_of(entry, &definition);
        let stored = found.usage(&plan, now);
        let (state, mut usage) =
            match (&found.record, entry.record.as_ref().filter(|_| verdict != Verdict::Convert)) {
                (None, None) => (State::new(found.length, now), Usage::default()),
                (None, Some(memory)) => {
                    (merge::restore(&plan, &memory.state, found.length, now), entry.activity.usage.clone())
                }
                (Some(record), None) => (record.state.clone(), stored),
                (Some(record), Some(memory)) => {
                    let memory = Version { state: &memory.state, usage: &entry.activity.usage };
                    merge::merge(&plan, Version { state: &record.state, usage: &stored }, memory, now)
                }
            };
        usage.adapt(&plan, now);
        let writes = base.map_or(0, |record| record.writes.wrapping_add(OUT_OF_STEP));
        Replacement {
            record: Record { owner: self.peers.me.id, writes, state, definition },
            usage,
            initial: if base.is_none() && found.length == 0 { plan.initial } else { 0 },
            from_memory: matches!(verdict, Verdict::Restore | Verdict::Merge),
            expected: found.raw,
        }
    }
}
