//! The refill loop: sleep until the first deadline or the next event, then send what is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::Value;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, sleep_until, timeout};

use super::agenda::{AT_ONCE, Lane};
use super::clock::{Clock, Sample};
use super::dispatch::Dispatcher;
use super::duties::Duties;
use super::fleet::{Fleet, Served, State};
use super::link::{Job, Report};
use super::nodes::{Health, NodeId, Nodes, Uplink};
use super::settle::Settler;
use crate::config::{Deployment, RedisSettings};
use crate::schedule::pace;
use crate::store::Error;
use crate::store::client::Client;
use crate::store::connect::Touch;
use crate::store::library::Library;
use crate::store::presence::{self, Heartbeat, Standing};
use crate::store::topology::Topology;
use crate::store::visit::Reply;
use crate::telemetry::journal::Journal;
use crate::telemetry::metrics::{Gauges, Metrics};

const HOUSEKEEPING: Duration = Duration::from_millis(250);
const FAREWELL: Duration = Duration::from_millis(300);

/// From the control thread.
pub enum Change {
    Config {
        redis: Box<RedisSettings>,
        library: Arc<Library>,
        digest: String,
    },
    /// Lists with their new buckets, or with none if they were removed.
    Lists(Vec<(Arc<str>, Option<Arc<Served>>)>),
}

/// From the tasks that talk to Redis.
pub enum Event {
    Surveyed(u64, Result<Topology, Error>),
    Node(NodeId, Report),
}

pub struct Engine {
    name: String,
    fleet: Fleet,
    /// There are none until the first config arrives.
    nodes: Option<Nodes>,
    dispatcher: Dispatcher,
    journal: Journal,
    standing: Option<Standing>,
    /// Counts the configs loaded; `era` is the one that last changed `[redis]`.
    generation: u64,
    era: u64,
    last_node: NodeId,
    events: (mpsc::UnboundedSender<Event>, mpsc::UnboundedReceiver<Event>),
}

impl Engine {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        // Containers can share a host name and a process id.
        let (host, pid) = (gethostname::gethostname(), std::process::id());
        Self {
            name: format!("{}/{pid}/{:04x}", host.display(), fastrand::u16(..)),
            fleet: Fleet::default(),
            nodes: None,
            dispatcher: Dispatcher::default(),
            journal: Journal::new(metrics),
            standing: None,
            generation: 0,
            era: 0,
            last_node: 0,
            events: mpsc::unbounded_channel(),
        }
    }

    /// Runs until the control thread hangs up.
    pub async fn run(&mut self, mut changes: mpsc::Receiver<Change>) {
        let mut housekeeping = interval(HOUSEKEEPING);
        housekeeping.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let deadline = self.dispatch();
            tokio::select! {
                () = sleep_until(deadline.into()) => {}
                Some(event) = self.events.1.recv() => self.handle(event),
                change = changes.recv() => match change {
                    Some(Change::Config { redis, library, digest }) => self.configure(*redis, library, digest),
                    Some(Change::Lists(lists)) => self.enlist(lists),
                    None => return,
                },
                _ = housekeeping.tick() => self.keep_house(),
            }
        }
    }

    /// Tells other daemons and consumers that this one is gone, if Redis answers at once.
    pub async fn leave(self) {
        let Some(Nodes { settings, .. }) = self.nodes else { return };
        let client = Client::new(&settings, None);
        // Failing that, the lease runs out.
        let _ = timeout(FAREWELL, presence::leave(&client, &settings.keys, &self.name)).await;
    }

    /// Sends what is due, and says when to look again.
    fn dispatch(&mut self) -> Instant {
        let mut deadline = Instant::now() + HOUSEKEEPING;
        let Some(nodes) = &mut self.nodes else { return deadline };
        // A config is dated before its first visit, or an older one could outrank what that visit recorded.
        if nodes.duties.borrow().heartbeat.loaded.is_none()
            && let Some(uplink) = nodes.all.values().find_map(|node| node.uplink.as_ref())
        {
            let now = uplink.clock.now(Instant::now());
            nodes.duties.send_modify(|duties| duties.heartbeat.loaded = Some(now));
        }
        for node in nodes.all.values_mut() {
            self.dispatcher.dispatch(node, &mut self.fleet, &nodes.settings, self.standing);
            deadline = node.deadline(Instant::now()).map_or(deadline, |first| first.min(deadline));
        }
        deadline
    }

    fn configure(&mut self, redis: RedisSettings, library: Arc<Library>, digest: String) {
        self.generation += 1;
        self.standing = None;
        let duties = Duties {
            keys: redis.keys.clone(),
            library,
            heartbeat: Heartbeat { daemon: self.name.clone(), loaded: None, digest },
            generation: self.generation,
            newest: true,
            alive_on: None,
            scripts_on: None,
        };
        match &self.nodes {
            Some(nodes) if nodes.settings == redis => nodes.duties.send_modify(|old| {
                *old = Duties { alive_on: old.alive_on, scripts_on: old.scripts_on, ..duties };
            }),
            _ => {
                self.era = self.generation;
                self.nodes = Some(Nodes::new(redis, duties, self.era, self.events.0.clone()));
            }
        }
    }

    fn enlist(&mut self, lists: Vec<(Arc<str>, Option<Arc<Served>>)>) {
        let Some(nodes) = &mut self.nodes else { return };
        for (list, served) in lists {
            let removed = served.is_none();
            let found = match served {
                Some(served) => self.fleet.serve(list, served),
                None => self.fleet.find(&list).filter(|(_, entry)| !entry.flags.removed),
            };
            let Some((id, entry)) = found else { continue };
            if removed {
                self.journal.outranked(std::mem::take(&mut entry.flags.outranked), false);
                entry.show(Gauges::default());
                entry.flags.removed = true;
            }
            nodes.schedule(id, entry, Lane::Background, AT_ONCE, false);
        }
    }

    fn handle(&mut self, event: Event) {
        let Some(nodes) = &mut self.nodes else { return };
        let informants = match nodes.settings.deployment {
            Deployment::Single(_) => None,
            Deployment::Cluster(_) => Some("the Cluster"),
            Deployment::Sentinel { .. } => Some("the Sentinel group"),
        };
        match event {
            Event::Surveyed(era, _) if era != self.era => {}
            Event::Surveyed(_, Ok(topology)) => {
                informants.inspect(|&what| nodes.survey_health.recover(|| what.into()));
                nodes.follow(topology, &mut self.fleet, &mut self.last_node);
            }
            Event::Surveyed(_, Err(error)) => nodes.survey_health.fail(informants.unwrap_or("Redis"), error),
            Event::Node(id, report) => _ = self.hear(id, report),
        }
    }

    /// `None` if the report is of a node or a connection that is gone.
    fn hear(&mut self, id: NodeId, report: Report) -> Option<()> {
        let nodes = self.nodes.as_mut()?;
        let node = nodes.all.get_mut(&id)?;
        match report {
            Report::Up { jobs, can_watch, sample } => {
                node.uplink =
                    Some(Uplink { jobs, can_watch, clock: Clock::new(sample), flights: Default::default() });
            }
            Report::Down(error) => self.lose(id, error)?,
            Report::Time(sample) => {
                // A node with nothing to do has no better proof of health to give.
                if node.agenda.first().is_none()
                    && node.uplink.as_ref()?.flights.is_empty()
                    && nodes.settings.is_cluster()
                {
                    node.health.recover(|| format!("Redis at {}", node.address));
                }
                if node.uplink.as_mut()?.clock.observe(sample) {
                    nodes.revisit_all(id, &mut self.fleet);
                }
            }
            Report::Visited { replies, sent, received } => self.land(id, replies, sent, received)?,
            Report::Touched(Touch::Everything) if matches!(node.health, Health::Up) => {
                nodes.revisit_all(id, &mut self.fleet)
            }
            Report::Touched(Touch::Everything) => {}
            Report::Touched(Touch::Key(list)) => {
                let now = node.uplink.as_ref()?.clock.now(Instant::now());
                let (id, entry) = self.fleet.find(&list)?;
                if let State::Due { lane, at, watched: true } = entry.state {
                    nodes.schedule(id, entry, lane, pace::after_touch(entry.plan(), now).min(at), false);
                }
            }
            Report::Standing(generation, standing) => {
                // A server may take heartbeats and refuse visits, so one that is under way has the last word.
                if node.uplink.as_ref()?.flights.is_empty() {
                    node.health.recover(|| format!("Redis at {}", node.address));
                }
                self.standing = Some(Some(standing).filter(|_| generation == self.generation)?);
                nodes.duties.send_if_modified(|duties| {
                    duties.heartbeat.loaded = Some(standing.loaded);
                    std::mem::replace(&mut duties.newest, standing.newest) != standing.newest
                });
            }
        }
        Some(())
    }

    fn lose(&mut self, id: NodeId, error: Error) -> Option<()> {
        let nodes = self.nodes.as_mut()?;
        nodes.doubt();
        let node = nodes.all.get_mut(&id)?;
        let was_up = matches!(node.health, Health::Up);
        node.health.fail(&format!("Redis at {}", node.address), error);
        for flight in node.uplink.take()?.flights {
            for passenger in flight.calls.iter().flatten() {
                if let Some(entry) = self
                    .fleet
                    .get_mut(passenger.id)
                    .filter(|entry| entry.state == State::Visiting(flight.number))
                {
                    nodes.revisit(passenger.id, entry);
                }
            }
        }
        // Once for each outage: after that, nothing has been learnt that could be out of date.
        if was_up {
            nodes.revisit_all(id, &mut self.fleet);
        }
        Some(())
    }

    fn land(
        &mut self,
        id: NodeId,
        replies: Vec<Result<Value, Error>>,
        sent: Instant,
        received: Instant,
    ) -> Option<()> {
        let nodes = self.nodes.as_mut()?;
        let uplink = nodes.all.get_mut(&id)?.uplink.as_mut()?;
        let (flight, mut clock, can_watch) = (uplink.flights.pop_front()?, uplink.clock, uplink.can_watch);
        let (fleet, journal) = (&mut self.fleet, &mut self.journal);
        let mut settler =
            Settler { fleet, nodes, journal, flight: flight.number, can_watch, to_watch: Vec::new() };
        let (mut replies, mut served, mut stepped) = (replies.into_iter(), false, false);
        for call in &flight.calls {
            match replies
                .next()
                .unwrap_or(Err(Error::Unexpected))
                .and_then(|reply| Reply::parse(reply, call.len()))
            {
                Ok(reply) => {
                    served |= reply.wrote();
                    stepped |= clock.observe(Sample { sent, received, micros: reply.micros });
                    settler.answered(call, reply);
                }
                Err(error) => settler.refused(call, &error, clock.now(received)),
            }
        }

        let to_watch = settler.to_watch;
        let node = nodes.all.get_mut(&id)?;
        if served {
            node.health.recover(|| format!("Redis at {}", node.address));
        }
        let uplink = node.uplink.as_mut()?;
        uplink.clock = clock;
        if !to_watch.is_empty() {
            uplink.jobs.send(Job::Watch(to_watch)).ok()?;
        }
        if stepped {
            nodes.revisit_all(id, &mut self.fleet);
        }
        Some(())
    }

    fn keep_house(&mut self) {
        self.fleet.forget_retired(Instant::now());
        self.journal.review(
            Instant::now(),
            self.fleet.active_count(),
            self.nodes.as_ref().is_some_and(Nodes::are_up),
        );
    }
}
