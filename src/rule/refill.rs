//! The numbers of one commit. `commit.lua` applies them to the list as it is by then.

use super::plan::{Plan, Schedule};
use super::state::State;
use super::time::{GRACE, HOUR, Millis, NEVER};
use super::usage::Ceiling;

/// Two sets of zone data put the same local time at most this far apart.
const ZONE_DISAGREEMENT: Millis = 2 * HOUR;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Refill {
    /// Tokens that fill only the room that the bucket is sure to have had when they were due.
    pub late: i64,
    /// The tokens of the newest tick, if it is under a second old.
    pub on_time: i64,
    /// The last moment at which that holds.
    pub valid_until: Millis,
    pub max: i64,
    /// The longest that the list gets.
    pub longest: i64,
    /// The most that the bucket keeps through a back-off.
    pub tick: i64,
    /// How far the level may be above the ceiling. A tick that meets a full rolling window waits for
    /// it to open, or every tick that comes a moment too soon would be lost.
    pub carry: i64,
    pub cursor: Millis,
    pub next_tick: Millis,
}

impl Refill {
    /// Credits the ticks since the cursor. Those up to `full_until` are known to have met the level that
    /// is recorded, so none of them counts as on time.
    pub fn new(plan: &Plan, state: &State, ceiling: &Ceiling, full_until: Millis, now: Millis) -> Self {
        let kept = state.kept(plan);
        let carry = if ceiling.rolls { plan.portion().max(kept) } else { 0 };
        let (max, longest, tick) = (plan.max.max(kept), plan.longest(), plan.portion());
        let valid_until = now + GRACE - 1;
        let mut refill = Self {
            late: 0,
            on_time: 0,
            valid_until,
            max,
            longest,
            tick,
            carry,
            cursor: now,
            next_tick: NEVER,
        };
        if plan.schedule == Schedule::Unpaced {
            return Self { on_time: max, carry: 0, next_tick: plan.next_tick(now), ..refill };
        }
        if now < state.cursor {
            // After a small step back the cursor waits, so that no tick fires twice.
            let small = plan.next_tick(plan.next_tick(now)) > state.cursor;
            refill.cursor = if small { state.cursor } else { now };
            return Self { next_tick: plan.next_tick(refill.cursor), ..refill };
        }

        let from = match plan.schedule {
            // The last owner may have had other zone data, and have fired the same local time earlier.
            Schedule::Cron { .. } if state.next_tick < NEVER => {
                state.cursor.max(state.next_tick - ZONE_DISAGREEMENT - 1)
            }
            _ => state.cursor,
        };
        let (step, last) = (plan.step(), plan.last_tick(now));
        refill.cursor = state.cursor.max(now - now.rem_euclid(step));
        refill.next_tick = plan.next_tick(now.max(from));
        let due = plan.tokens_between(from, last);
        if due > 0 && last > full_until && now - last < GRACE {
            refill.on_time = plan.tokens_between(from.max(last - step), last);
            refill.valid_until = last + GRACE - 1;
        }

        // A bucket sleeps while its quota is spent, but the ticks of that time were not its to keep.
        let spare = (state.room().max(0) + carry - state.level).max(0);
        let before_opening =
            if state.opens <= now { plan.tokens_between(from, last.min(state.opens - 1)) } else { 0 };
        let kept = due - (before_opening - spare).max(0);
        refill.on_time = refill.on_time.min(kept);
        Self { late: kept - refill.on_time, ..refill }
    }

    /// The last refill under an old definition, after which `plan` counts from now. So an edit grants nothing.
    pub fn redefined(self, plan: &Plan, ceiling: &Ceiling, now: Millis) -> Self {
        let cursor = self.cursor.max(now);
        Self {
            max: self.max.min(plan.max),
            longest: plan.longest(),
            carry: if ceiling.rolls { self.carry.min(plan.portion()) } else { 0 },
            cursor,
            next_tick: plan.next_tick(cursor),
            ..self
        }
    }
}
