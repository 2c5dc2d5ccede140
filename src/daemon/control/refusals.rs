//! Reads the refusals of per-key limits from Redis when the metrics are scraped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tracing::warn;

use crate::config::Config;
use crate::redis::client::Client;
use crate::service::limit::{Log, Refusals};
use crate::telemetry::metrics::Metrics;

/// Scrapes that come sooner than this share a reading.
const FRESH: Duration = Duration::from_secs(1);

/// The tasks of one config. Dropping the set ends them.
pub fn start(config: &Arc<Config>, metrics: &Arc<Metrics>) -> JoinSet<()> {
    let mut scrapes =
        metrics.refusals.register(config.limits.iter().map(|limit| (limit.name.as_str(), limit.shadow)));
    let (mut tasks, config, metrics) = (JoinSet::new(), config.clone(), metrics.clone());
    if config.metrics.is_none() || config.limits.is_empty() {
        return tasks;
    }
    tasks.spawn(async move {
        let client = Client::new(&config.redis, None);
        let refusals = Refusals::new(&client, &config.redis.keys);
        let names: Vec<_> = config.limits.iter().map(|limit| limit.name.as_str()).collect();
        let (mut waiting, mut is_failing) = (None, false);
        loop {
            match refusals.read(&names, false).await {
                Ok(logs) => {
                    metrics.refusals.count(logs.iter().map(Log::reading));
                    is_failing = false;
                }
                // An outage is logged where it stops refills.
                Err(error) if error.is_outage() || is_failing => {}
                Err(error) => {
                    warn!("cannot read the refusals of limits: {error}");
                    is_failing = true;
                }
            }
            let read = Instant::now();
            drop(waiting.take());
            while waiting.is_none() {
                let Some(scrape) = scrapes.recv().await else { return };
                waiting = Some(scrape).filter(|_| read.elapsed() >= FRESH);
            }
        }
    });
    tasks
}
