//! What a group knows of one of its lists.

use crate::rule::{Micros, Plan, Schedule, State};

/// How long plain pops wait for another turn after they have left one unused: at first, and at most.
const UNUSED_TURN: (Micros, Micros) = (50_000, 1_000_000);

#[derive(Default)]
pub struct List {
    /// The arrival of the last ticket that has been read, and of the last that the record shows.
    pub since: Micros,
    arrival: Micros,
    /// The next call is to look at it, whatever else it does.
    pub wanted: bool,
    pub tickets: usize,
    pub lack: Option<Lack>,
    pub is_unpaced: bool,
    /// The longest that it gets; 0 where nobody can pop.
    longest: i64,
    slots: Option<i64>,
    /// The tokens taken, if none went but to this group's tickets.
    total: Option<i64>,
    next_pops: Micros,
    /// The wait after their next turn, if they have lately used one.
    pops_wait: Option<Micros>,
}

/// What the ticket that holds a list back is sure to be short of, so that trying it would waste a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    /// Only a commit or a consumer's command brings them, and the owner hears of both.
    Tokens,
    Slots,
}

impl List {
    pub fn define(&mut self, plan: &Plan) {
        (self.longest, self.slots) = (plan.longest(), plan.slots.map(|slots| slots.count));
        self.is_unpaced = plan.schedule == Schedule::Unpaced;
    }

    pub fn has_slots(&self) -> bool {
        self.slots.is_some()
    }

    /// New tickets that did not wake the owner can wait until there are tokens.
    pub fn needs_a_look(&self) -> bool {
        self.wanted || (self.arrival > self.since && self.lack != Some(Lack::Tokens))
    }

    pub fn observe(&mut self, state: &State) {
        if self.total.replace(state.total).is_some_and(|total| state.total > total) {
            (self.next_pops, self.pops_wait) = (0, Some(UNUSED_TURN.0));
        }
        self.arrival = state.extras().arrival;
        self.expect(state, state.level, state.room());
    }

    pub fn lose_record(&mut self) {
        (self.arrival, self.lack) = (0, None);
    }

    /// A commit is to leave the bucket with this level, and this room under its quotas.
    pub fn expect(&mut self, state: &State, level: i64, room: i64) {
        let extras = state.extras();
        // Below priority 0, `gather` has a reserve in it that the room need not have.
        let least_room = if extras.priority < 0 { 1 } else { extras.gather };
        self.lack = match extras.blocked > 0 && extras.offered == 0 {
            true if extras.gather > 0 && (level < extras.gather || room < least_room) => Some(Lack::Tokens),
            true if self.slots.is_some_and(|slots| extras.holding >= slots) => Some(Lack::Slots),
            _ => None,
        };
    }

    pub fn granted(&mut self, tokens: i64) {
        self.total = self.total.map(|total| total.saturating_add(tokens));
    }

    /// The tokens to offer plain pops beside a ticket for `amount`, if they are to have a turn.
    pub fn pops_turn(&self, amount: i64, now: Micros) -> Option<i64> {
        Some(amount.min(self.longest)).filter(|&amount| amount > 0 && self.next_pops <= now)
    }

    pub fn offered(&mut self, now: Micros) {
        self.next_pops = now + self.pops_wait.unwrap_or(UNUSED_TURN.1);
        self.pops_wait = self.pops_wait.map(|wait| 2 * wait).filter(|&wait| wait < UNUSED_TURN.1);
    }
}
