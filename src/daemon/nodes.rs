//! The primaries, and which of them each bucket waits on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use redis::ConnectionAddr;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{debug, error, info};

use super::agenda::{AT_ONCE, Agenda, Lane};
use super::clock::Clock;
use super::dispatch::Flight;
use super::duties::Duties;
use super::engine::Event;
use super::fleet::{Entry, Fleet, Id, State};
use super::link::{Job, Link, Reporter};
use crate::config::RedisSettings;
use crate::schedule::Millis;
use crate::store::connect::Connector;
use crate::store::topology::{Scout, Topology};
use crate::store::{Error, keys};

const SURVEY: Duration = Duration::from_millis(500);
const LEAST_BETWEEN_SURVEYS: Duration = Duration::from_millis(50);

pub type NodeId = u32;

pub struct Node {
    pub address: ConnectionAddr,
    pub agenda: Agenda,
    pub uplink: Option<Uplink>,
    pub health: Health,
    /// Dropping this ends the link.
    _link: JoinSet<()>,
}

/// A connected link, from the engine's side.
pub struct Uplink {
    pub jobs: mpsc::UnboundedSender<Job>,
    pub clock: Clock,
    pub can_watch: bool,
    pub flights: VecDeque<Flight>,
}

/// Logs once when something goes, and once when it returns.
#[derive(Default)]
pub enum Health {
    #[default]
    Unknown,
    Up,
    Down(Error),
}

impl Health {
    pub fn recover(&mut self, what: impl FnOnce() -> String) {
        match std::mem::replace(self, Health::Up) {
            Health::Unknown => info!("connected to {}", what()),
            Health::Down(_) => info!("{} is back", what()),
            Health::Up => {}
        }
    }

    /// A later cause is logged too if it is one that a person must mend.
    pub fn fail(&mut self, what: &str, cause: Error) {
        match self {
            Health::Unknown => error!("waiting for {what}: {cause}"),
            Health::Up => error!("lost {what}, and will keep trying: {cause}"),
            Health::Down(known) if cause.needs_a_person() && !known.needs_a_person() => {
                error!("still no {what}: {cause}")
            }
            Health::Down(_) => return debug!("still no {what}: {cause}"),
        }
        *self = Health::Down(cause);
    }
}

pub struct Nodes {
    pub settings: RedisSettings,
    pub all: BTreeMap<NodeId, Node>,
    pub duties: watch::Sender<Duties>,
    /// Of the Sentinels, or of the Cluster as a whole.
    pub survey_health: Health,
    /// The topology, and the node of each of its primaries.
    routes: Option<(Topology, Vec<NodeId>)>,
    events: mpsc::UnboundedSender<Event>,
    doubt: Arc<Notify>,
    _scout: JoinSet<()>,
}

impl Nodes {
    /// `era` tells this scout's reports from those of one for earlier settings.
    pub fn new(
        settings: RedisSettings,
        duties: Duties,
        era: u64,
        events: mpsc::UnboundedSender<Event>,
    ) -> Self {
        let (doubt, mut scout) = (Arc::new(Notify::new()), JoinSet::new());
        scout.spawn(survey(Scout::new(&settings), era, doubt.clone(), events.clone()));
        let (all, duties) = (BTreeMap::new(), watch::Sender::new(duties));
        Self {
            settings,
            all,
            duties,
            survey_health: Health::Unknown,
            routes: None,
            events,
            doubt,
            _scout: scout,
        }
    }

    /// Asks for a survey soon.
    pub fn doubt(&self) {
        self.doubt.notify_one();
    }

    pub fn are_up(&self) -> bool {
        !self.all.is_empty() && self.all.values().all(|node| matches!(node.health, Health::Up))
    }

    /// Links to new primaries, drops former ones, and moves the buckets whose slots moved.
    pub fn follow(&mut self, topology: Topology, fleet: &mut Fleet, last_id: &mut NodeId) {
        if self.routes.as_ref().is_some_and(|(known, _)| *known == topology) {
            return;
        }
        self.all.retain(|_, node| {
            let stays = topology.primaries.contains(&node.address);
            if !stays {
                info!("Redis at {} is no longer a primary", node.address);
            }
            stays
        });
        let ids = topology.primaries.iter().map(|address| {
            let known = self.all.iter().find(|(_, node)| node.address == *address);
            known.map(|(id, _)| *id).unwrap_or_else(|| {
                *last_id += 1;
                self.link(*last_id, address);
                *last_id
            })
        });
        let ids = ids.collect();
        self.routes = Some((topology, ids));

        let owner = |key: String| self.owner(keys::slot(&key));
        let (alive_on, scripts_on) = (owner(self.settings.keys.alive()), owner(self.settings.keys.scripts()));
        self.duties.send_modify(|duties| (duties.alive_on, duties.scripts_on) = (alive_on, scripts_on));
        for (id, entry) in fleet.active() {
            if entry.state == State::Unrouted || self.owner(entry.slot) != Some(entry.node) {
                self.revisit(id, entry);
            }
        }
    }

    /// Gives an entry a new deadline, on the node that now serves its slot.
    pub fn schedule(&mut self, id: Id, entry: &mut Entry, lane: Lane, at: Millis, watched: bool) {
        if let (State::Due { lane, at, .. }, Some(node)) = (entry.state, self.all.get_mut(&entry.node)) {
            node.agenda.remove(lane, at, id);
        }
        entry.state = State::Unrouted;
        if let Some((owner, node)) =
            self.owner(entry.slot).and_then(|owner| Some((owner, self.all.get_mut(&owner)?)))
        {
            node.agenda.insert(lane, at, id);
            (entry.node, entry.state) = (owner, State::Due { lane, at, watched });
        }
    }

    /// Visits an entry as soon as may be. One that was known to be busy goes in its own lane.
    pub fn revisit(&mut self, id: Id, entry: &mut Entry) {
        let asleep = matches!(entry.state, State::Due { watched: true, .. });
        let busy = entry.memory.is_some() && !asleep && !entry.flags.removed;
        let lane = if busy { Lane::of(entry.plan()) } else { Lane::Background };
        self.schedule(id, entry, lane, AT_ONCE, false);
    }

    /// Nothing that is known of a node's buckets can be trusted any more.
    pub fn revisit_all(&mut self, node: NodeId, fleet: &mut Fleet) {
        fleet
            .active()
            .filter(|(_, entry)| entry.node == node)
            .for_each(|(id, entry)| self.revisit(id, entry));
    }

    fn owner(&self, slot: u16) -> Option<NodeId> {
        let (topology, ids) = self.routes.as_ref()?;
        ids.get(topology.owner(slot)?).copied()
    }

    fn link(&mut self, id: NodeId, address: &ConnectionAddr) {
        let link = Link {
            address: address.clone(),
            connector: Connector::new(&self.settings),
            in_cluster: self.settings.is_cluster(),
            duties: self.duties.subscribe(),
            reporter: Reporter { node: id, events: self.events.clone() },
        };
        let mut task = JoinSet::new();
        task.spawn(link.run());
        let (agenda, health) = (Agenda::default(), Health::Unknown);
        self.all.insert(id, Node { address: address.clone(), agenda, uplink: None, health, _link: task });
    }
}

async fn survey(mut scout: Scout, era: u64, doubt: Arc<Notify>, events: mpsc::UnboundedSender<Event>) {
    while events.send(Event::Surveyed(era, scout.survey().await)).is_ok() {
        sleep(LEAST_BETWEEN_SURVEYS).await;
        // Either a doubt or the passing of time calls for another.
        let _ = timeout(SURVEY, doubt.notified()).await;
    }
}
