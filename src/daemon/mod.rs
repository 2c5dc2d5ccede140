//! `refilld run`.
//!
//! Two threads share the work. The refill loop ([`engine`]) does only what is quick. The control
//! thread ([`control`]) reads configs, follows families and serves metrics, and tells the loop
//! what changed in small pieces.

mod change;
mod control;
mod engine;
mod follow;
mod health;
mod link;
mod lists;
mod primaries;
mod reload;
mod status_log;

use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use tokio::sync::{Notify, mpsc, oneshot};
use tracing::info;

use self::change::Change;
use self::engine::Engine;
use crate::config::{Config, Source};
use crate::telemetry::{metrics::Metrics, systemd};

/// Pieces of change that may wait for the refill loop.
const CHANGE_BACKLOG: usize = 4;

/// Runs until SIGTERM or SIGINT. `started` is called once the config has been read.
pub async fn run(source: Source, started: impl FnOnce(&Config)) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).context("cannot listen for signals")?;
    let hangup = Arc::new(Notify::new());
    let stopped = async {
        while signals.next().await == Some(SIGHUP) {
            hangup.notify_one();
        }
    };

    let metrics = Arc::new(Metrics::new()?);
    let (changes, mut changed) = mpsc::channel(CHANGE_BACKLOG);
    let mut engine = None;
    let serve = async {
        let loaded = reload::load(source.clone()).await;
        let config = Arc::new(loaded.config?);
        started(&config);
        let (ended, control_ended) = oneshot::channel();
        let (watch, hangup) = (loaded.watch, hangup.clone());
        let control = control::Start { source, config, watch, hangup, metrics: metrics.clone(), changes };
        std::thread::Builder::new().name("control".into()).spawn(|| ended.send(control.run()))?;
        if let Some(Change::Config(setup)) = changed.recv().await {
            engine.insert(Engine::new(*setup, metrics)).run(changed).await;
        }
        control_ended.await?
    };
    let result = tokio::select! {
        result = serve => result,
        () = stopped => {
            info!("stopping");
            Ok(())
        }
    };

    systemd::stopping();
    if let Some(engine) = engine {
        engine.stop().await;
    }
    result
}
