//! What a link does besides refills: the heartbeat, and keeping consumers' commands installed.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{info, warn};

use super::link::{Report, Reporter};
use super::nodes::NodeId;
use crate::store::connect::Connection;
use crate::store::keys::Keys;
use crate::store::library::Library;
use crate::store::presence::Heartbeat;
use crate::store::{Error, Remedy};

const PULSE: Duration = Duration::from_millis(500);
/// How long to leave a server alone that has refused the function library.
const REFUSAL_STANDS: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Duties {
    pub keys: Keys,
    pub library: Arc<Library>,
    pub heartbeat: Heartbeat,
    /// Counts the configs that this daemon has loaded.
    pub generation: u64,
    /// No live daemon has a newer config, as far as this one knows.
    pub newest: bool,
    /// The primaries that serve the heartbeat's key and the hash of scripts.
    pub alive_on: Option<NodeId>,
    pub scripts_on: Option<NodeId>,
}

/// The duties that are failing, so that each is logged once.
#[derive(Default)]
pub struct Notices(HashSet<&'static str>);

/// Ends only with an outage. Any other failure is logged, and holds up no refill.
pub async fn perform(
    connection: &Connection,
    mut assigned: watch::Receiver<Duties>,
    reporter: &Reporter,
    notices: &mut Notices,
) -> Result<Infallible, Error> {
    let mut offer_functions = Instant::now();
    loop {
        let mut duties = assigned.borrow_and_update().clone();
        if duties.heartbeat.loaded.is_none() {
            // The engine dates the config as soon as it has Redis's clock.
            let _ = timeout(PULSE, assigned.changed()).await;
            continue;
        }
        if duties.alive_on == Some(reporter.node) {
            let standing = duties.heartbeat.send(connection, &duties.keys).await;
            if let Some(standing) = notices.check("tell other daemons that this one is alive", standing)? {
                duties.newest = standing.newest;
                reporter.send(Report::Standing(duties.generation, standing));
            }
        }
        if duties.newest {
            if offer_functions <= Instant::now() {
                let installed = duties.library.install_functions(connection).await;
                if notices.check(FUNCTIONS, installed)?.is_none() {
                    offer_functions = Instant::now() + REFUSAL_STANDS;
                }
            }
            notices.check("load the consumers' scripts", duties.library.install_scripts(connection).await)?;
            if duties.scripts_on == Some(reporter.node) {
                notices.check("publish the scripts' SHAs", duties.library.publish(connection).await)?;
            }
        }
        // The engine outlives its links, so the sender is always there.
        let _ = timeout(PULSE, assigned.changed()).await;
    }
}

const FUNCTIONS: &str = "install the functions";

impl Notices {
    fn check<T>(&mut self, duty: &'static str, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match &result {
            Ok(_) => _ = self.0.remove(duty),
            Err(error) if error.is_outage() || error.is_out_of_memory() => return result.map(Some),
            Err(error) if error.remedy() == Remedy::Reroute || !self.0.insert(duty) => {}
            Err(error) if duty == FUNCTIONS && error.to_string().contains("unknown command") => {
                info!("this Redis has no functions; consumers can call the same commands with EVALSHA");
            }
            Err(error) => warn!("cannot {duty}: {error}"),
        }
        Ok(result.ok())
    }
}
