//! Sends single commands to whichever primary serves their key.
//!
//! A command is sent again only when Redis has said that it did not run.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use redis::{Cmd, ConnectionAddr, FromRedisValue};
use tokio::time::{Instant, sleep};

use super::connect::{Connection, Connector, OnTouch, Touch};
use super::discovery::{Discovery, Topology, peer_address};
use super::{Error, Remedy};
use crate::config::RedisSettings;
use crate::protocol::keys;
use crate::protocol::script::Script;

const MOST_REDIRECTS: usize = 40;
const MIGRATION_WAIT: Duration = Duration::from_millis(50);
/// How long a topology, or the failure to connect to a server, is believed.
const FRESH: Duration = Duration::from_millis(500);
/// A Cluster says when a slot has moved, so its topology is believed for longer, until an error.
const CLUSTER_FRESH: Duration = Duration::from_secs(60);

/// A connection being made, which all who need it share; with it, whether it tracks keys.
type Opening = Shared<BoxFuture<'static, Result<(Connection, bool), (Error, Instant)>>>;

pub struct Client {
    connector: Connector,
    on_touch: Option<OnTouch>,
    routing: tokio::sync::Mutex<Routing>,
    /// Set by an error that may mean a new topology.
    misrouted: AtomicBool,
    connections: Mutex<HashMap<String, Opening>>,
}

struct Routing {
    discovery: Discovery,
    lifetime: Duration,
    latest: Option<(Result<Arc<Topology>, Error>, Instant)>,
}

/// A command, and what it needs besides a connection.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub key: &'a str,
    pub command: &'a Cmd,
    pub script: Option<&'a Script>,
    /// How much longer than usual the answer may take.
    pub blocks: Duration,
}

impl Client {
    /// With `on_touch`, each key that is read is tracked, where the server allows it.
    pub fn new(settings: &RedisSettings, on_touch: Option<OnTouch>) -> Self {
        let lifetime = if settings.is_cluster() { CLUSTER_FRESH } else { FRESH };
        Self {
            connector: Connector::new(settings),
            on_touch,
            routing: Routing { discovery: Discovery::new(settings), lifetime, latest: None }.into(),
            misrouted: false.into(),
            connections: Mutex::default(),
        }
    }

    pub async fn query<T: FromRedisValue>(&self, key: &str, command: &Cmd) -> Result<T, Error> {
        self.send(Request { key, command, script: None, blocks: Duration::ZERO }).await
    }

    pub async fn eval<T: FromRedisValue>(
        &self,
        key: &str,
        script: &Script,
        command: &Cmd,
    ) -> Result<T, Error> {
        self.send(Request { key, command, script: Some(script), blocks: Duration::ZERO }).await
    }

    /// The clock of the primary that serves `key`, in milliseconds.
    pub async fn time(&self, key: &str) -> Result<i64, Error> {
        Ok(self.connection(&self.locate(key).await?).await?.0.time().await? / 1_000)
    }

    /// Whether a change to `key` would be reported, once it has been read.
    pub async fn tracks(&self, key: &str) -> Result<bool, Error> {
        Ok(self.connection(&self.locate(key).await?).await?.1)
    }

    pub async fn send<T: FromRedisValue>(&self, request: Request<'_>) -> Result<T, Error> {
        let mut address = self.locate(request.key).await?;
        let mut result = self.send_to(&address, request, false).await;
        for _ in 0..MOST_REDIRECTS {
            let Some(error) = result.as_ref().err().filter(|error| error.remedy() == Remedy::Reroute) else {
                break;
            };
            let asking = error.code() == "ASK";
            address = match redirect(error, &address) {
                Some(target) => target,
                None => {
                    sleep(MIGRATION_WAIT).await;
                    self.locate(request.key).await?
                }
            };
            result = self.send_to(&address, request, asking).await;
        }
        result
    }

    async fn send_to<T: FromRedisValue>(
        &self,
        address: &ConnectionAddr,
        request: Request<'_>,
        asking: bool,
    ) -> Result<T, Error> {
        let (mut connection, _) = self.connection(address).await?;
        connection.patience = connection.patience.saturating_add(request.blocks);
        let result = match request.script {
            _ if asking => send_asking(&connection, request).await,
            Some(script) => connection.eval(script, request.command).await,
            None => connection.query(request.command).await,
        };
        if result.as_ref().is_err_and(|error| error.is_outage() || error.code() == "MOVED") {
            self.misrouted.store(true, Relaxed);
        }
        if result.as_ref().is_err_and(Error::is_outage) {
            self.connections.lock().unwrap_or_else(PoisonError::into_inner).remove(&address.to_string());
            self.report_tracking_lost();
        }
        result.map_err(|error| with_address(address, error))
    }

    /// Sends a command that has no key to one server.
    pub async fn query_at<T: FromRedisValue>(
        &self,
        address: &ConnectionAddr,
        command: &Cmd,
    ) -> Result<T, Error> {
        self.send_to(address, Request { key: "", command, script: None, blocks: Duration::ZERO }, false).await
    }

    pub async fn topology(&self) -> Result<Arc<Topology>, Error> {
        let mut routing = self.routing.lock().await;
        let lifetime = if self.misrouted.load(Relaxed) { FRESH } else { routing.lifetime };
        match routing.latest.clone() {
            Some((topology, at)) if at.elapsed() < lifetime => topology,
            stale => {
                let topology = routing.discovery.topology().await.map(Arc::new);
                self.misrouted.store(topology.is_err(), Relaxed);
                if stale.is_some_and(|(old, _)| old != topology) {
                    self.report_tracking_lost();
                }
                routing.latest.insert((topology, Instant::now())).0.clone()
            }
        }
    }

    async fn locate(&self, key: &str) -> Result<ConnectionAddr, Error> {
        let topology = self.topology().await?;
        let owner = topology.owner(keys::slot(key)).and_then(|index| topology.primaries.get(index));
        owner.cloned().ok_or_else(|| {
            self.misrouted.store(true, Relaxed);
            Error::Unreachable("no node of the Cluster serves this key's slot".into())
        })
    }

    async fn connection(&self, address: &ConnectionAddr) -> Result<(Connection, bool), Error> {
        let opening = {
            let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
            let opening = connections.entry(address.to_string()).or_insert_with(|| self.open(address));
            if matches!(opening.peek(), Some(Err((_, at))) if at.elapsed() > FRESH) {
                *opening = self.open(address);
            }
            opening.clone()
        };
        opening.await.map_err(|(error, _)| {
            self.misrouted.store(true, Relaxed);
            with_address(address, error)
        })
    }

    fn open(&self, address: &ConnectionAddr) -> Opening {
        let (connector, address, on_touch) = (self.connector.clone(), address.clone(), self.on_touch.clone());
        let opening = async move {
            let plain = connector.connect(&address).await.map_err(|error| (error, Instant::now()))?;
            Ok(match on_touch {
                Some(on_touch) => connector
                    .connect_tracking(&address, on_touch)
                    .await
                    .map_or((plain, false), |tracking| (tracking, true)),
                None => (plain, false),
            })
        };
        opening.boxed().shared()
    }

    fn report_tracking_lost(&self) {
        if let Some(on_touch) = &self.on_touch {
            on_touch(Touch::Everything);
        }
    }
}

/// Runs a command on the node that a slot is moving to. `ASKING` covers only the next command.
async fn send_asking<T: FromRedisValue>(connection: &Connection, request: Request<'_>) -> Result<T, Error> {
    let mut pipeline = redis::pipe();
    if let Some(script) = request.script {
        pipeline.add_command(script.load());
    }
    pipeline.cmd("ASKING").add_command(request.command.clone());
    let reply = connection.pipeline(&pipeline).await?.pop().ok_or(Error::Unexpected)??;
    Ok(T::from_redis_value(reply)?)
}

/// Where `MOVED 3999 host:port` or `ASK 3999 host:port` points.
fn redirect(error: &Error, from: &ConnectionAddr) -> Option<ConnectionAddr> {
    let Error::Refused { message, .. } = error else { return None };
    let (host, port) = message.split_once(' ')?.1.rsplit_once(':')?;
    Some(peer_address(from, host, port.parse().ok()?))
}

fn with_address(address: &ConnectionAddr, error: Error) -> Error {
    match error {
        Error::Unreachable(why) => Error::Unreachable(format!("{address}: {why}")),
        error => error,
    }
}
