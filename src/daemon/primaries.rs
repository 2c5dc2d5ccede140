//! Finds the primaries, keeps a link to each, and turns what the links report into the scheduler's events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use redis::ConnectionAddr;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::health::Health;
use super::link::{Installation, Job, Link, Report};
use crate::config::{Deployment, RedisSettings};
use crate::protocol::commit::Answer;
use crate::protocol::keys;
use crate::protocol::library::Library;
use crate::protocol::request::{Body, Reply};
use crate::redis::Error;
use crate::redis::connect::{Connector, Touch};
use crate::redis::discovery::{Discovery, Topology};
use crate::rule::Micros;
use crate::scheduler::{Event, NodeId, Routes};

/// How often to ask Sentinels, since a former primary may go on taking writes.
const SENTINEL_POLL: Duration = Duration::from_millis(500);
/// A Cluster says when a slot has moved, so it is asked seldom while all is well.
const CLUSTER_POLL: Duration = Duration::from_secs(5);
const LEAST_BETWEEN_POLLS: Duration = Duration::from_millis(50);
const MOST_REPORTS: usize = 2_000;
/// A connection that has lasted this long has had its commits taken, if it had any.
const STABLE_AFTER: Micros = 400_000;

pub struct Primaries {
    pub settings: RedisSettings,
    all: BTreeMap<NodeId, Primary>,
    last_id: NodeId,
    topology: Option<Topology>,
    /// Of the Sentinels, or of the Cluster as a whole.
    discovery_health: Health,
    installation: watch::Sender<Installation>,
    reporter: mpsc::UnboundedSender<(NodeId, Report)>,
    reports: mpsc::UnboundedReceiver<(NodeId, Report)>,
    topologies: mpsc::Receiver<Result<Topology, Error>>,
    rediscover: Arc<Notify>,
    _discovery: JoinSet<()>,
}

struct Primary {
    address: ConnectionAddr,
    /// While its link is up: where jobs go, and since when.
    jobs: Option<(mpsc::UnboundedSender<Job>, Micros)>,
    health: Health,
    /// Dropping this ends the link.
    _link: JoinSet<()>,
}

impl Primaries {
    pub fn new(settings: RedisSettings, library: Arc<Library>) -> Self {
        let ((sender, topologies), rediscover, mut discovery) =
            (mpsc::channel(1), Arc::new(Notify::new()), JoinSet::new());
        let period = if settings.is_cluster() { CLUSTER_POLL } else { SENTINEL_POLL };
        discovery.spawn(discover(Discovery::new(&settings), period, rediscover.clone(), sender));
        let (reporter, reports) = mpsc::unbounded_channel();
        Self {
            settings,
            all: BTreeMap::new(),
            last_id: 0,
            topology: None,
            discovery_health: Health::Unknown,
            installation: watch::Sender::new(Installation { library, newest: true, publish_on: None }),
            reporter,
            reports,
            topologies,
            rediscover,
            _discovery: discovery,
        }
    }

    /// Waits for events. They come in batches, so that a flood of touched keys does not delay a reply.
    pub async fn next_events(&mut self) -> Vec<Event> {
        let mut reports = Vec::new();
        tokio::select! {
            _ = self.reports.recv_many(&mut reports, MOST_REPORTS) => {
                reports.into_iter().filter_map(|(node, report)| self.event_of(node, report)).collect()
            }
            Some(topology) = self.topologies.recv() => self.apply_topology(topology).into_iter().collect(),
        }
    }

    pub fn send(&self, node: NodeId, job: Job) {
        if let Some((jobs, _)) = self.all.get(&node).and_then(|primary| primary.jobs.as_ref()) {
            // If the link has just gone down, its report of that settles this job.
            let _ = jobs.send(job);
        }
    }

    pub fn rediscover(&self) {
        self.rediscover.notify_one();
    }

    pub fn install(&self, library: Arc<Library>) {
        self.installation
            .send_modify(|installation| (installation.library, installation.newest) = (library, true));
    }

    pub fn set_newest(&self, newest: bool) {
        self.installation
            .send_if_modified(|installation| std::mem::replace(&mut installation.newest, newest) != newest);
    }

    pub fn are_up(&self) -> bool {
        !self.all.is_empty() && self.all.values().all(|primary| matches!(primary.health, Health::Up))
    }

    /// `None` if the report is of a primary that has since gone.
    fn event_of(&mut self, node: NodeId, report: Report) -> Option<Event> {
        let Primary { address, jobs, health, .. } = self.all.get_mut(&node)?;
        Some(match report {
            Report::Up { jobs: sender, can_watch, sample } => {
                *jobs = Some((sender, sample.received));
                Event::Up { node, can_watch, sample }
            }
            Report::Down(error) => {
                *jobs = None;
                health.fail(&format!("Redis at {address}"), error);
                self.rediscover.notify_one();
                Event::Down(node)
            }
            Report::Replied { replies, sent, received } => {
                // A server may take heartbeats and refuse commits, and must not pass for mended at each retry.
                let has_lasted = jobs.as_ref().is_some_and(|(_, since)| received - since > STABLE_AFTER);
                let is_first = matches!(health, Health::Unknown)
                    && replies.iter().flatten().any(|reply| matches!(reply.body, Body::Heartbeats(_)));
                if has_lasted || is_first || replies.iter().flatten().any(has_committed) {
                    health.recover(|| format!("Redis at {address}"));
                }
                Event::Replied { node, sent, received, replies }
            }
            Report::Touched(Touch::Key(key)) => Event::Touched(key),
            Report::Touched(Touch::Everything) => Event::Unwatched(node),
        })
    }

    /// Links to new primaries, and drops former ones.
    fn apply_topology(&mut self, topology: Result<Topology, Error>) -> Option<Event> {
        let asked = if self.settings.is_cluster() { "the Cluster" } else { "the Sentinel group" };
        let topology = topology.map_err(|error| self.discovery_health.fail(asked, error)).ok()?;
        if !matches!(self.settings.deployment, Deployment::Single(_)) {
            self.discovery_health.recover(|| asked.into());
        }
        if self.topology.as_ref() == Some(&topology) {
            return None;
        }
        for (_, former) in
            self.all.extract_if(.., |_, primary| !topology.primaries.contains(&primary.address))
        {
            info!("Redis at {} is no longer a primary", former.address);
        }
        let ids: Vec<_> = topology.primaries.iter().map(|address| self.link(address)).collect();
        let node = |slot| ids.get(topology.owner(slot)?).copied();
        let routes = match self.settings.is_cluster() {
            true => Routes::Cluster((0..keys::SLOTS as u16).map(node).collect()),
            false => Routes::Single(node(0)?),
        };
        let publish_on = routes.node(keys::slot(&self.settings.keys.scripts()));
        self.installation.send_modify(|installation| installation.publish_on = publish_on);
        self.topology = Some(topology);
        Some(Event::Routed(routes))
    }

    fn link(&mut self, address: &ConnectionAddr) -> NodeId {
        if let Some((id, _)) = self.all.iter().find(|(_, primary)| primary.address == *address) {
            return *id;
        }
        self.last_id += 1;
        let link = Link {
            node: self.last_id,
            address: address.clone(),
            connector: Connector::new(&self.settings),
            keys: self.settings.keys.clone(),
            in_cluster: self.settings.is_cluster(),
            installation: self.installation.subscribe(),
            reports: self.reporter.clone(),
            flushed: Arc::default(),
        };
        let mut task = JoinSet::new();
        task.spawn(link.run());
        self.all.insert(
            self.last_id,
            Primary { address: address.clone(), jobs: None, health: Health::Unknown, _link: task },
        );
        self.last_id
    }
}

fn has_committed(reply: &Reply) -> bool {
    matches!(&reply.body, Body::Committed(answers) if answers.iter().any(|answer| matches!(answer, Answer::Done(..))))
}

async fn discover(
    mut discovery: Discovery,
    period: Duration,
    rediscover: Arc<Notify>,
    topologies: mpsc::Sender<Result<Topology, Error>>,
) {
    loop {
        let topology = discovery.topology().await;
        let period = if topology.is_ok() { period } else { SENTINEL_POLL };
        if topologies.send(topology).await.is_err() {
            return;
        }
        sleep(LEAST_BETWEEN_POLLS).await;
        // Either an error or the passing of time calls for another.
        let _ = timeout(period, rediscover.notified()).await;
    }
}
