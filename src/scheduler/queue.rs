//! The deadlines of one server's buckets.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::rule::{Millis, Plan, SECOND};

/// A bucket's place in the table.
pub type Id = u32;

/// A deadline that has always passed.
pub const AT_ONCE: Millis = 0;

/// Lanes take turns, so a crowd in one neither delays nor starves the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// Refilled more than once a second; these lose tokens soonest when late.
    Fast,
    Slow,
    /// Reads, large fills and clean-ups.
    Background,
}

impl Lane {
    pub fn of(plan: &Plan) -> Self {
        if plan.gap().is_some_and(|gap| gap < SECOND) { Lane::Fast } else { Lane::Slow }
    }
}

#[derive(Default)]
pub struct Queue {
    /// Most deadlines are shared by many buckets. No set is empty.
    lanes: [BTreeMap<Millis, BTreeSet<Id>>; 3],
    turn: usize,
}

impl Queue {
    pub fn insert(&mut self, lane: Lane, at: Millis, id: Id) {
        self.lanes[lane as usize].entry(at).or_default().insert(id);
    }

    pub fn remove(&mut self, lane: Lane, at: Millis, id: Id) {
        if let Entry::Occupied(mut ids) = self.lanes[lane as usize].entry(at)
            && ids.get_mut().remove(&id)
            && ids.get().is_empty()
        {
            ids.remove();
        }
    }

    pub fn first(&self) -> Option<Millis> {
        self.lanes.iter().filter_map(|lane| lane.keys().next()).min().copied()
    }

    pub fn pop_due(&mut self, now: Millis) -> Option<Id> {
        (0..self.lanes.len()).find_map(|_| {
            self.turn = (self.turn + 1) % self.lanes.len();
            let mut ids = self.lanes[self.turn].first_entry().filter(|ids| *ids.key() <= now)?;
            let id = ids.get_mut().pop_first();
            if ids.get().is_empty() {
                ids.remove();
            }
            id
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_does_not_hold_up_a_fresh_tick() {
        let mut queue = Queue::default();
        (0..1_000).for_each(|id| queue.insert(Lane::Background, AT_ONCE, id));
        queue.insert(Lane::Fast, 50, 1_000);
        queue.insert(Lane::Fast, 51, 1_001);
        let order: Vec<_> = std::iter::from_fn(|| queue.pop_due(50)).collect();
        assert!(order[..2].contains(&1_000));
        assert_eq!(order.len(), 1_001);
    }
}
