//! What Redis records of a bucket.

use super::plan::Plan;
use super::time::{Micros, Millis};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State {
    /// The list's length, plus the tokens that are held; below zero for a debt.
    pub level: i64,
    pub length: i64,
    /// The highest level since the cursor.
    pub peak: i64,
    /// The tokens ever taken, and when that number last rose.
    pub total: i64,
    pub taken_at: Millis,
    /// Ticks up to this time are credited.
    pub cursor: Millis,
    pub next_tick: Millis,
    /// The highest `total` that the quotas allow, and when that next rises.
    pub ceiling: i64,
    pub opens: Millis,
    /// How much of the room under the ceiling is not for tickets below priority 0.
    pub reserved: i64,
    /// For how much of the last minute or so the bucket was empty, in percent.
    pub empty: u8,
    /// Tells this record from another that had the same key.
    pub birth: Millis,
    /// It holds what a lost record held up to this cursor; 0 if it began from nothing.
    pub restored_to: Millis,
    pub extras: Option<Box<Extras>>,
}

/// What only some buckets need. `record.lua` says what each field means; 0 is for none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extras {
    pub paused: Millis,
    pub backoff: Millis,
    pub retired: Millis,
    pub refunded: i64,
    pub refund_since: Millis,
    pub refund_writes: i64,
    pub spent: i64,
    pub sync_total: i64,
    pub sync_until: Millis,
    pub touched: i64,
    pub waiting: i64,
    pub arrival: Micros,
    pub oldest: Millis,
    pub blocked: i64,
    pub priority: i64,
    pub gather: i64,
    pub catches_up: i64,
    pub offered: Millis,
    pub holding: i64,
    pub leases_end: Millis,
    pub exact_until: Millis,
    pub lost_slots: i64,
    pub lost_until: Millis,
}

/// The counts that quotas follow. They only rise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    pub taken: i64,
    pub refunded: i64,
    pub spent: i64,
}

impl State {
    /// A new bucket, which adopts the tokens that its list has.
    pub fn new(length: i64, now: Millis) -> Self {
        Self { level: length, length, peak: length, cursor: now, birth: now, ..Self::default() }
    }

    pub fn extras(&self) -> Extras {
        self.extras.as_deref().copied().unwrap_or_default()
    }

    pub fn set_extras(&mut self, extras: Extras) {
        self.extras = (extras != Extras::default()).then(|| extras.into());
    }

    pub fn counters(&self) -> Counters {
        let (refunded, spent) = self.extras.as_ref().map_or((0, 0), |extras| (extras.refunded, extras.spent));
        Counters { taken: self.total, refunded, spent }
    }

    /// When grants resume, if they are stopped. A back-off lasts until a commit ends it.
    pub fn resumes(&self, now: Millis) -> Option<Millis> {
        let extras = self.extras.as_ref()?;
        (extras.backoff > 0 || extras.paused > now).then(|| extras.backoff.max(extras.paused))
    }

    /// Whether the two need their next commit at different times, as far as one can tell without the plan.
    pub fn differs_in_tokens(&self, other: &State) -> bool {
        let terms = |state: &State| {
            let Extras { blocked, gather, offered, paused, backoff, sync_until, .. } = state.extras();
            [state.level, state.length, state.total, blocked, gather, offered, paused, backoff, sync_until]
        };
        terms(self) != terms(other)
    }

    /// Whether a consumer has taken tokens or changed the extras by the time of a later state.
    pub fn differs_by_use(&self, later: &State) -> bool {
        self.total != later.total || self.extras != later.extras
    }

    /// The level that a strict rate may reach while tickets catch up on its pace, or else 0.
    pub fn kept(&self, plan: &Plan) -> i64 {
        let catches_up = self.extras.as_ref().is_some_and(|extras| extras.catches_up > 0);
        plan.window.as_ref().filter(|_| catches_up).map_or(0, |window| window.limit)
    }

    /// What the quotas have left.
    pub fn room(&self) -> i64 {
        self.ceiling - self.total
    }

    pub fn longest_wait(&self, now: Millis) -> Millis {
        self.extras
            .as_ref()
            .filter(|extras| extras.oldest > 0)
            .map_or(0, |extras| (now - extras.oldest).max(0))
    }

    /// Whether a consumer would find nothing to take.
    pub fn is_empty(&self, has_slots: bool) -> bool {
        if has_slots { self.extras().blocked > 0 } else { self.length == 0 }
    }

    pub fn slots_in_use(&self, now: Millis) -> i64 {
        let until = |count: i64, ends: Millis| if ends > now { count } else { 0 };
        self.extras.as_ref().map_or(0, |e| until(e.holding, e.leases_end) + until(e.lost_slots, e.lost_until))
    }
}
