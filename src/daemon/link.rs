//! The connections to one primary. A link reconnects for ever, and tells the refill loop how it fares.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::stream::{FuturesOrdered, FuturesUnordered, StreamExt};
use redis::{ConnectionAddr, Pipeline, Value};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{interval, sleep};

use crate::protocol::keys::Keys;
use crate::protocol::library::Library;
use crate::protocol::record::Record;
use crate::protocol::request::{self, Reply, Request};
use crate::redis::connect::{Connection, Connector, OnTouch, Touch};
use crate::redis::install::Installer;
use crate::redis::{Error, Remedy};
use crate::rule::Micros;
use crate::scheduler::{NodeId, Refusal, Sample, Watch};

const RETRY: Duration = Duration::from_millis(200);
/// An attempt to connect that hangs is joined by another after this long.
const HEDGE: Duration = Duration::from_millis(400);
/// Silence for this long, plus a few round trips, ends a connection.
const PATIENCE: Duration = Duration::from_millis(550);
/// How often to check that the consumers' commands are installed, and that watches still work.
const UPKEEP: Duration = Duration::from_secs(2);

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The scheduler's clock.
pub fn host_time() -> Micros {
    STARTED.elapsed().as_micros() as Micros
}

pub fn instant_of(host: Micros) -> Instant {
    *STARTED + Duration::from_micros(host.max(0).unsigned_abs())
}

pub enum Job {
    Send(Vec<Request>),
    Watch(Vec<Watch>),
}

pub enum Report {
    Up {
        jobs: mpsc::UnboundedSender<Job>,
        can_watch: bool,
        sample: Sample,
    },
    /// Every job since `Up` that has not been answered never will be.
    Down(Error),
    /// To the oldest `Send`.
    Replied {
        replies: Vec<Result<Reply, Refusal>>,
        sent: Micros,
        received: Micros,
    },
    Touched(Touch),
}

/// What consumers call, and where it is to be installed.
#[derive(Clone)]
pub struct Installation {
    pub library: Arc<Library>,
    /// No live daemon has a newer config, as far as this one knows.
    pub newest: bool,
    /// The primary that serves the hash of scripts.
    pub publish_on: Option<NodeId>,
}

pub struct Link {
    pub node: NodeId,
    pub address: ConnectionAddr,
    pub connector: Connector,
    pub keys: Keys,
    pub in_cluster: bool,
    pub installation: watch::Receiver<Installation>,
    pub reports: mpsc::UnboundedSender<(NodeId, Report)>,
    /// Redis has lost scripts or keys, so the consumers' commands may be gone too.
    pub flushed: Arc<Notify>,
}

struct Connections {
    main: Connection,
    /// Tracking slows every read, so only watched keys are read on this second connection.
    tracking: Option<Connection>,
    sample: Sample,
}

impl Link {
    pub async fn run(self) {
        let mut installer = Installer::default();
        loop {
            // Counted from the start, so that a connection which has served a while is replaced at once.
            let retry = sleep(RETRY);
            let Err(error) = self.serve(&mut installer).await;
            self.report(Report::Down(error));
            retry.await;
        }
    }

    fn report(&self, report: Report) {
        // Only a loop that is stopping has hung up.
        let _ = self.reports.send((self.node, report));
    }

    async fn serve(&self, installer: &mut Installer) -> Result<Infallible, Error> {
        let connections = self.connect().await?;
        let (jobs, inbox) = mpsc::unbounded_channel();
        self.report(Report::Up {
            jobs,
            can_watch: connections.tracking.is_some(),
            sample: connections.sample,
        });
        tokio::select! {
            ended = self.work(&connections, inbox) => ended,
            ended = self.keep_up(&connections, installer) => ended,
        }
    }

    /// Overlapping attempts let a slow network connect, and a mended one connect soon.
    async fn connect(&self) -> Result<Connections, Error> {
        let (mut attempts, mut hedge) = (FuturesUnordered::new(), interval(HEDGE));
        hedge.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(connections) = attempts.next() => return connections,
                _ = hedge.tick() => attempts.push(self.attempt()),
            }
        }
    }

    async fn attempt(&self) -> Result<Connections, Error> {
        let mut main = self.connector.connect(&self.address).await?;
        // A short command first: without a password, a long one gets a protocol error instead of NOAUTH.
        let first = sample(&main).await?;
        load_scripts(&main).await?;
        let (node, reports, flushed) = (self.node, self.reports.clone(), self.flushed.clone());
        let on_touch: OnTouch = Arc::new(move |touch| {
            if matches!(touch, Touch::Everything) {
                flushed.notify_one();
            }
            let _ = reports.send((node, Report::Touched(touch)));
        });
        let track = || self.connector.connect_tracking(&self.address, on_touch.clone());
        // A server that refuses tracking may just hang up, so only a second failure counts as a refusal.
        let mut tracking = match track().await {
            Ok(tracking) => Some(tracking),
            Err(_) => track().await.ok(),
        };
        let sample = sample(&main).await?;
        let round_trip = (first.received - first.sent).min(sample.received - sample.sent);
        let patience = PATIENCE + 4 * Duration::from_micros(round_trip.unsigned_abs());
        tracking.iter_mut().chain([&mut main]).for_each(|connection| connection.patience = patience);
        Ok(Connections { main, tracking, sample })
    }

    async fn work(
        &self,
        connections: &Connections,
        mut inbox: mpsc::UnboundedReceiver<Job>,
    ) -> Result<Infallible, Error> {
        let (mut batches, mut watches) = (FuturesOrdered::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                Some(watched) = watches.next() => watched?,
                Some(report) = batches.next() => self.report(report?),
                Some(job) = inbox.recv() => match job {
                    Job::Send(requests) => batches.push_back(self.send(&connections.main, requests)),
                    Job::Watch(lists) => watches.push(self.watch(connections, lists)),
                },
                else => return Err(Error::Unexpected),
            }
        }
    }

    async fn send(&self, connection: &Connection, requests: Vec<Request>) -> Result<Report, Error> {
        let mut pipeline = Pipeline::with_capacity(requests.len());
        requests.iter().for_each(|request| _ = pipeline.add_command(request.encode(&self.keys)));
        let sent = host_time();
        let values = connection.pipeline(&pipeline).await?;
        let received = host_time();
        let replies = requests.iter().zip(values).map(|(request, value)| match value {
            Ok(value) => request.decode(&self.keys, value).map(Ok).map_err(|_| Error::Unexpected),
            Err(error) => self.refusal(request, error).map(Err),
        });
        let replies = replies.collect::<Result<Vec<_>, _>>()?;
        if replies.iter().any(|reply| matches!(reply, Err(Refusal::Again))) {
            self.flushed.notify_one();
            load_scripts(connection).await?;
        }
        Ok(Report::Replied { replies, sent, received })
    }

    /// An error where the server is not fit to serve.
    fn refusal(&self, request: &Request, error: Error) -> Result<Refusal, Error> {
        Ok(match error.remedy() {
            _ if error.is_outage() || error.is_out_of_memory() => return Err(error),
            Remedy::Reroute if !self.in_cluster && error.code() == "MOVED" => {
                return Err(Error::Misconfigured(
                    "it is a node of a Cluster; list it under `cluster`, not `url`".into(),
                ));
            }
            Remedy::Reroute => Refusal::Moved,
            Remedy::LoadScript => Refusal::Again,
            _ if error.to_string().contains("CROSSSLOT") => Refusal::CrossSlot,
            Remedy::Reconnect if request.needs_a_fit_server() => return Err(error),
            Remedy::Isolate | Remedy::Reconnect => Refusal::Denied(error.to_string()),
        })
    }

    /// What happened before Redis began to track a list shows in its length or in its record.
    async fn watch(&self, connections: &Connections, watches: Vec<Watch>) -> Result<(), Error> {
        let (mut lengths, mut records) = (Pipeline::with_capacity(watches.len()), Pipeline::new());
        watches.iter().for_each(|watch| _ = lengths.cmd("LLEN").arg(&*watch.list));
        let lengths = connections.tracking.as_ref().unwrap_or(&connections.main).pipeline(&lengths).await?;
        let buckets: Vec<_> = watches
            .iter()
            .zip(lengths)
            .filter_map(|(watch, length)| Some((&watch.list, watch.known?, length)))
            .collect();
        if buckets.is_empty() {
            return Ok(());
        }
        buckets.iter().for_each(|(list, ..)| _ = records.cmd("MGET").arg(self.keys.record(list)));
        for ((list, known, length), stored) in
            buckets.into_iter().zip(connections.main.pipeline(&records).await?)
        {
            let is_untouched = match (length, stored.as_ref().map(Value::as_sequence)) {
                (Ok(Value::Int(length)), Ok(Some([Value::BulkString(raw)]))) => {
                    Record::decode(raw).is_ok_and(|record| record.is_untouched(known, length))
                }
                _ => false,
            };
            if !is_untouched {
                self.report(Report::Touched(Touch::Key(list.to_string())));
            }
        }
        Ok(())
    }

    async fn keep_up(
        &self,
        connections: &Connections,
        installer: &mut Installer,
    ) -> Result<Infallible, Error> {
        let mut installation = self.installation.clone();
        loop {
            let Installation { library, newest, publish_on } = installation.borrow_and_update().clone();
            if newest {
                installer.install(&library, &connections.main, publish_on == Some(self.node)).await?;
            }
            if let Some(tracking) = &connections.tracking {
                tracking.time().await?;
            }
            tokio::select! {
                () = sleep(UPKEEP) => {}
                () = self.flushed.notified() => {}
                Ok(()) = installation.changed() => {}
            }
        }
    }
}

async fn load_scripts(connection: &Connection) -> Result<(), Error> {
    let mut loads = Pipeline::new();
    request::scripts().iter().for_each(|script| _ = loads.add_command(script.load()));
    connection.pipeline(&loads).await?.into_iter().try_for_each(|loaded| loaded.map(drop))
}

async fn sample(connection: &Connection) -> Result<Sample, Error> {
    let sent = host_time();
    let micros = connection.time().await?;
    Ok(Sample { sent, received: host_time(), micros })
}
