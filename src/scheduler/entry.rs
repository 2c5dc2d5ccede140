//! What the scheduler knows of one list.

use std::sync::Arc;

use arcstr::ArcStr;

use super::activity::LazyActivity;
use super::event::{NodeId, Served};
use super::queue::Lane;
use crate::protocol::definition::Definition;
use crate::protocol::keys;
use crate::protocol::record::{DaemonId, Record};
use crate::rule::{Millis, Plan, Usage};
use crate::telemetry::metrics::Gauges;
use crate::text::printable;

pub struct Entry {
    pub list: ArcStr,
    pub served: Arc<Served>,
    /// Of this daemon's config. The record has the one in force.
    pub definition: Definition,
    pub slot: u16,
    /// Its place in a node's queue.
    pub due: Option<(NodeId, Lane, Millis)>,
    pub step: Step,
    /// As last seen, and so what to restore should Redis lose it.
    pub record: Option<Record>,
    pub activity: LazyActivity,
    pub quota_left: i64,
    /// Requests that have yet to be answered.
    pub in_flight: u8,
    /// When a token was last added or seen gone.
    pub changed_at: Millis,
    /// Wakes in a row that found nothing changed. Redis sends those when its tracking table is full.
    pub false_wakes: u8,
    pub flags: Flags,
}

/// What to do when the entry is next due.
#[derive(Debug, Clone)]
pub enum Step {
    Read,
    Claim(DaemonId),
    /// Finds out whether a sleeping bucket is as it was left.
    Peek,
    Commit,
    Replace(Box<Replacement>),
    Forget,
}

/// A record to store in place of none, or of one that is outdated or lacks what is remembered.
#[derive(Debug, Clone)]
pub struct Replacement {
    pub expected: Vec<u8>,
    pub record: Record,
    pub usage: Usage,
    /// The tokens of a new bucket.
    pub initial: i64,
    pub from_memory: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Flags {
    pub owned: bool,
    /// Redis will say when the list is touched.
    pub watched: bool,
    /// Redis will say when a ticket comes or a slot is freed.
    pub line_watched: bool,
    /// It was touched in its sleep.
    pub woken: bool,
    /// It was watched on a connection that has gone.
    pub was_watched: bool,
    /// Its last commit found every token taken, and it is still busy.
    pub drained: bool,
    /// It fell due while a request was under way.
    pub again: bool,
    /// The ledgers have changed since they were saved.
    pub unsaved: bool,
    /// It gets a call to itself, since its batch was refused.
    pub alone: bool,
    /// Its owner has had time to mend a record that Redis lost.
    pub waited: bool,
    /// A ticket needs it together with a bucket of this daemon's.
    pub wanted: bool,
    /// Its definition is that of a newer daemon, which may only have stalled.
    pub borrowed: bool,
    /// Its plan has changed, though perhaps not its definition, which holds no zone data.
    pub edited: bool,
    pub outranked: bool,
    pub removed: bool,
    pub fault: bool,
    /// These have been logged.
    pub rose: bool,
    pub fell_short: bool,
}

impl Entry {
    pub fn new(list: ArcStr, served: Arc<Served>, definition: Definition) -> Self {
        Self {
            slot: keys::slot(&list),
            list,
            served,
            definition,
            due: None,
            step: Step::Read,
            record: None,
            activity: LazyActivity::default(),
            quota_left: 0,
            in_flight: 0,
            changed_at: 0,
            false_wakes: 0,
            flags: Flags::default(),
        }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.served.bucket.plan
    }

    pub fn name(&self) -> String {
        printable(&self.served.bucket.name_of(&self.list)).into()
    }

    /// Turns a step that assumes nothing has happened into one that finds out.
    pub fn wake(&mut self) {
        match self.step {
            Step::Peek => self.step = Step::Commit,
            Step::Forget if !self.flags.removed => self.step = Step::Read,
            _ => {}
        }
    }

    /// Frees its activity where it can. This is for when it sleeps, or another daemon serves it.
    pub fn free_if_idle(&mut self) {
        // The gauge of slots in use needs the time of the last look.
        if self.record.as_ref().is_some_and(|record| record.state.extras.is_none()) {
            self.activity.free_if_idle();
        }
    }

    /// Keeps the metrics in step with whatever `change` does.
    pub fn update<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.gauges();
        let result = change(self);
        self.served.metrics.replace(before, self.gauges());
        result
    }

    /// Moves it, and its share of the metrics, to another bucket or family.
    pub fn reassign(&mut self, served: Arc<Served>, definition: Definition) {
        self.flags.edited |= served.bucket.plan != *self.plan();
        self.update(|entry| entry.flags.removed = true);
        (self.served, self.definition) = (served, definition);
        self.update(|entry| entry.flags.removed = false);
    }

    /// Takes a record as the latest seen. Its definition shares the entry's bytes where it can.
    pub fn remember(&mut self, mut record: Record, now: Millis) {
        if record.definition == self.definition {
            record.definition = self.definition.clone();
        }
        (self.record, self.activity.seen_at) = (Some(record), now);
    }

    fn gauges(&self) -> Gauges {
        let fault = self.flags.fault;
        match &self.record {
            _ if self.flags.removed => Gauges::default(),
            None => Gauges { fault, ..Gauges::default() },
            Some(Record { state, .. }) => Gauges {
                level: state.level.min(self.quota_left),
                quota_left: if self.plan().quotas.is_empty() { 0 } else { self.quota_left },
                tickets_waiting: state.extras.as_ref().map_or(0, |extras| extras.waiting),
                oldest_ticket: state.extras.as_ref().map_or(0, |extras| extras.oldest),
                slots_in_use: state.slots_in_use(self.activity.seen_at),
                empty: self.flags.drained || state.is_empty(self.plan().slots.is_some()),
                paused: state.resumes(state.cursor).is_some(),
                fault,
            },
        }
    }
}
