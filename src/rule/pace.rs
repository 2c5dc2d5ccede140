//! When a bucket next needs a commit.

use super::plan::{Plan, Schedule};
use super::state::State;
use super::time::{MINUTE, Millis, NEVER, SECOND, next_multiple};

/// How often to look at a slow bucket in use, so that its recorded level stays fresh.
const IN_USE: Millis = SECOND;
const SOONEST_LOOK: Millis = 10;
/// How long before a reset's margin to look, so that earlier takes count in their own period alone.
const BEFORE_MARGIN: Millis = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Tokens may go at any moment.
    At(Millis),
    /// Nothing is to be done before this time, unless the list or the record is touched.
    Sleep(Millis),
}

/// How soon after a take to look. A token counts from when it is seen gone, so a late look wastes allowance.
pub fn look(plan: &Plan) -> Millis {
    // Tickets note the time of their own takes.
    plan.shortest_window()
        .filter(|_| plan.slots.is_none())
        .map_or(IN_USE, |window| (window / 100).clamp(SOONEST_LOOK, IN_USE))
}

/// Whether the next tick is too late a look for tokens that waiters take at once.
pub fn wants_second_look(plan: &Plan) -> bool {
    look(plan) < plan.gap().unwrap_or(NEVER).min(IN_USE)
}

/// `changed_at` is when a token was last added or seen gone.
pub fn after_commit(plan: &Plan, state: &State, changed_at: Millis, now: Millis) -> Next {
    let useful = useful_at(plan, state, now).min(plan.next_reset(now));
    let (tick, look) = (state.next_tick, look(plan));
    let quiet = now - changed_at >= look.min(plan.gap().unwrap_or(NEVER)) / 2;
    let can_go = state.length > 0
        || (plan.slots.is_some() && state.resumes(now).is_none() && state.extras().blocked == 0);
    if can_go && !quiet {
        // Looks fall on multiples, so that buckets share their calls.
        let soon =
            if look < IN_USE { next_multiple(now + look / 2, look) } else { next_look(plan, tick, now) };
        return Next::At(useful.min(tick).min(soon).min(before_margin(plan, now)));
    }
    let unseen = state.length > 0 && useful - now > 2 * look;
    if useful - now > IN_USE || unseen { Next::Sleep(useful) } else { Next::At(useful) }
}

/// When to read a sleeping bucket that Redis cannot watch: soon after it was in use, then ever more seldom.
pub fn next_poll(plan: &Plan, changed_at: Millis, slowest: Millis, now: Millis) -> Millis {
    let soonest = look(plan).min(plan.gap().unwrap_or(NEVER)).min(slowest);
    let wanted = ((now - changed_at) / 4).clamp(soonest, slowest);
    // Doublings of the soonest fall together.
    next_multiple(now, if wanted == slowest { slowest } else { soonest << (wanted / soonest).ilog2() })
}

/// When a removed bucket is sure to be as good as new, so that forgetting it grants nothing extra.
pub fn recovered(plan: &Plan, state: &State, quotas_end: Millis, now: Millis) -> Millis {
    let extras = state.extras();
    let full = match extras.backoff {
        0 => plan.time_of(state.cursor.max(now), plan.max - state.level),
        // A back-off ends with an all but empty bucket.
        ends => plan.time_of(ends.max(now), plan.max - state.level.min(0)),
    };
    [full, quotas_end, extras.paused, extras.sync_until, extras.leases_end, extras.lost_until]
        .into_iter()
        .fold(now, Millis::max)
}

/// The share of the last minute or so in which a bucket was empty, after `elapsed` more of being so or not.
pub fn empty_share(share: f32, empty: bool, elapsed: Millis) -> f32 {
    let weight = 1.0 - (-elapsed.max(0) as f32 / MINUTE as f32).exp();
    share + (f32::from(u8::from(empty)) - share) * weight
}

/// When a commit could next add tokens or let some through, if none are taken.
fn useful_at(plan: &Plan, state: &State, now: Millis) -> Millis {
    if let Some(resumes) = state.resumes(now) {
        let backoff = state.extras().backoff;
        return if backoff > 0 { backoff } else { resumes };
    }
    let (gather, blocked, sync_until, offered) = (state.extras.as_ref()).map_or((0, false, 0, 0), |extras| {
        (extras.gather, extras.blocked > 0, extras.sync_until, extras.offered)
    });
    let (wanted, room) = (plan.max.max(gather), state.room());
    // A ticket that gathers needs no commit for each tick on the way, if late ticks have room for all that it lacks.
    let (lacks, spare) = (gather - state.level, wanted.max(state.kept(plan)) - state.peak);
    let tick = match plan.gap() {
        Some(gap) if blocked && (1..=spare).contains(&lacks) => {
            let ticks = (lacks - 1) / plan.portion().max(1);
            plan.next_tick(state.cursor.saturating_add(ticks.saturating_mul(gap)).min(NEVER))
                .max(state.next_tick)
        }
        _ => state.next_tick,
    };
    let refill = match plan.schedule {
        _ if state.level >= wanted => NEVER,
        _ if state.level < room.max(0) => tick,
        Schedule::Unpaced => state.opens,
        _ => state.opens.max(tick),
    };
    let held_back = state.level > room - state.reserved || blocked;
    let opening = if held_back { state.opens } else { NEVER };
    let later = |at: Millis| if at > now { at } else { NEVER };
    refill.min(opening).min(later(sync_until)).min(later(offered)).min(NEVER)
}

/// A whole number of seconds after the last tick, so that the look shares a call with other buckets' ticks.
fn next_look(plan: &Plan, tick: Millis, now: Millis) -> Millis {
    let last = plan.gap().map_or(0, |gap| tick - gap);
    if plan.gap().is_some_and(|gap| gap <= IN_USE) { tick } else { last + next_multiple(now - last, IN_USE) }
}

fn before_margin(plan: &Plan, now: Millis) -> Millis {
    let looks = plan.quotas.iter().filter_map(|quota| {
        let lead = quota.margin + BEFORE_MARGIN;
        Some(quota.span.calendar()?.next(now + lead) - lead)
    });
    looks.min().unwrap_or(NEVER)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::{Extras, HOUR, Quota, Rate, Span};

    const NOW: Millis = 1_203;

    fn every(interval: Millis) -> Plan {
        Plan::new(10, Schedule::Every { interval, refill: 1 })
    }

    fn state(plan: &Plan, level: i64) -> State {
        State { next_tick: plan.next_tick(NOW), ceiling: NEVER, opens: NEVER, ..State::new(level, NOW) }
    }

    #[test]
    fn commits_follow_use() {
        let fast = Plan::new(75, Schedule::Rate(Rate::new(1_500, SECOND).unwrap()));
        let cases = [
            (fast, 15, NOW, Next::At(1_210)),
            (every(HOUR), 3, NOW, Next::At(2_000)),
            (every(MINUTE), 3, 0, Next::Sleep(MINUTE)),
            (every(100), 3, 0, Next::At(1_300)),
            (every(100), 10, NOW, Next::At(1_300)),
            (every(100), 10, 0, Next::Sleep(NEVER)),
        ];
        for (plan, level, changed_at, next) in cases {
            assert_eq!(
                after_commit(&plan, &state(&plan, level), changed_at, NOW),
                next,
                "{plan:?} at {level}"
            );
        }
    }

    #[test]
    fn a_ticket_that_gathers_is_due_when_the_ticks_since_the_cursor_are_enough() {
        let plan = every(1_000);
        let mut gathering = State { length: 0, ..state(&plan, 1) };
        gathering.set_extras(Extras { blocked: 1, gather: 9, ..Extras::default() });
        for now in [NOW, 5_000] {
            assert_eq!(after_commit(&plan, &gathering, 0, now), Next::Sleep(9_000));
        }
        // Late ticks fill only the room above the peak.
        assert_eq!(after_commit(&plan, &State { peak: 9, ..gathering }, 0, NOW), Next::At(2_000));
    }

    #[test]
    fn a_stopped_bucket_sleeps_until_it_may_grant() {
        let plan = every(100);
        let mut backed_off = State { length: 0, ..state(&plan, 1) };
        backed_off.set_extras(Extras { backoff: HOUR, ..Extras::default() });
        assert_eq!(after_commit(&plan, &backed_off, NOW, NOW), Next::Sleep(HOUR));
        let spent = State { ceiling: 0, opens: HOUR, ..state(&plan, 0) };
        assert_eq!(after_commit(&plan, &spent, NOW, NOW), Next::Sleep(HOUR));
    }

    #[test]
    fn a_tick_that_met_a_full_window_is_delivered_when_it_opens() {
        let window = Some(Quota { limit: 1, span: Span::Within(SECOND), margin: 20 });
        let plan = Plan { window, ..Plan::new(1, Schedule::Rate(Rate::new(1, SECOND).unwrap())) };
        let waiting = State { length: 0, ceiling: 0, opens: 1_250, ..state(&plan, 1) };
        assert_eq!(after_commit(&plan, &waiting, NOW, NOW), Next::At(1_250));
    }
}
