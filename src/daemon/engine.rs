//! The refill loop: it gives the scheduler its events, and carries out the actions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_io::Timer;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::change::{Change, Setup};
use super::link::{Job, host_time, instant_of};
use super::primaries::Primaries;
use super::status_log::StatusLog;
use crate::rule::Micros;
use crate::scheduler::{Action, Event, Routes, Scheduler};
use crate::telemetry::metrics::Metrics;

const HOUSEKEEPING: Duration = Duration::from_millis(250);
/// If Redis does not answer a stop in this time, other daemons wait for the lease to run out.
const STOPPING: Duration = Duration::from_millis(400);

pub struct Engine {
    scheduler: Scheduler,
    primaries: Primaries,
    status_log: StatusLog,
    /// Unlike tokio's timers, it does not round up to a millisecond.
    timer: Timer,
    /// What it is set to, until it fires.
    deadline: Option<Micros>,
}

impl Engine {
    pub fn new(setup: Setup, metrics: Arc<Metrics>) -> Self {
        // Containers can share a host name and a process id.
        let (host, pid, id) = (gethostname::gethostname(), std::process::id(), fastrand::u32(1..));
        let name = format!("{}/{pid}/{:04x}", host.display(), id >> 16);
        Self {
            scheduler: Scheduler::new(setup.redis.keys.clone(), name, id, setup.digest),
            primaries: Primaries::new(setup.redis, setup.library),
            status_log: StatusLog::new(metrics),
            timer: Timer::never(),
            deadline: None,
        }
    }

    /// Runs until the control thread hangs up.
    pub async fn run(&mut self, mut changes: mpsc::Receiver<Change>) {
        let mut housekeeping = interval(HOUSEKEEPING);
        housekeeping.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let events = tokio::select! {
                events = self.next_events() => events,
                change = changes.recv() => match change {
                    Some(Change::Config(setup)) => self.configure(*setup),
                    Some(Change::Lists(edits)) => {
                        // More are usually ready at once, and would keep the links from running.
                        tokio::task::yield_now().await;
                        vec![Event::Edited(edits)]
                    }
                    None => return,
                },
                _ = housekeeping.tick() => {
                    self.status_log.review(Instant::now(), self.scheduler.served(), self.primaries.are_up());
                    continue;
                }
            };
            self.handle(events);
        }
    }

    /// Saves the ledgers, and tells other daemons and consumers that this one is gone.
    pub async fn stop(mut self) {
        let stopping = async {
            let mut events = vec![Event::Stop];
            while !self.handle(events) {
                events = self.next_events().await;
            }
        };
        let _ = timeout(STOPPING, stopping).await;
        // Freeing a million entries would only delay the exit.
        std::mem::forget(self.scheduler);
    }

    async fn next_events(&mut self) -> Vec<Event> {
        let deadline = self.scheduler.deadline();
        if std::mem::replace(&mut self.deadline, deadline) != deadline {
            self.timer = deadline.map_or_else(Timer::never, |deadline| Timer::at(instant_of(deadline)));
        }
        tokio::select! {
            biased;
            events = self.primaries.next_events() => events,
            _ = &mut self.timer => {
                self.deadline = None;
                vec![Event::Deadline]
            }
        }
    }

    /// Says whether a stop is complete.
    fn handle(&mut self, events: Vec<Event>) -> bool {
        for action in self.scheduler.handle(host_time(), events) {
            match action {
                Action::Send { node, requests } => self.primaries.send(node, Job::Send(requests)),
                Action::Watch { node, watches } => self.primaries.send(node, Job::Watch(watches)),
                Action::Rediscover => self.primaries.rediscover(),
                Action::Newest(newest) => self.primaries.set_newest(newest),
                Action::Notify(notice) => self.status_log.note(notice),
                Action::Stopped => return true,
            }
        }
        false
    }

    fn configure(&mut self, Setup { redis, library, digest }: Setup) -> Vec<Event> {
        if redis == self.primaries.settings {
            self.primaries.install(library);
            return vec![Event::Loaded(digest)];
        }
        self.primaries = Primaries::new(redis, library);
        vec![Event::Routed(Routes::Unknown), Event::Loaded(digest)]
    }
}
