//! The control thread: everything that could take long enough to delay a refill.

mod evictions;
mod refusals;

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tracing::{error, info};

use super::change::{Change, Setup};
use super::follow::{Followers, ScanStep};
use super::lists::ListTable;
use super::reload::{self, Watch};
use crate::config::{self, Config, Source};
use crate::protocol::library::Library;
use crate::scheduler::Edits;
use crate::telemetry::http::Server;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::systemd;

/// Edits that the refill loop takes in at a time: well under a millisecond of work.
const PIECE: usize = 500;

pub struct Start {
    pub source: Source,
    pub config: Arc<Config>,
    pub watch: Watch,
    pub hangup: Arc<Notify>,
    pub metrics: Arc<Metrics>,
    pub changes: mpsc::Sender<Change>,
}

struct Control {
    lists: ListTable,
    followers: Followers,
    refusals: JoinSet<()>,
    evictions: JoinSet<()>,
    server: Option<Server>,
    metrics: Arc<Metrics>,
    changes: mpsc::Sender<Change>,
    /// Why the files were last refused, so that it is logged once.
    reload_error: Option<String>,
}

impl Start {
    /// Ends only if the daemon cannot start, or has stopped.
    pub fn run(self) -> Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.control())
    }

    async fn control(self) -> Result<()> {
        let Self { source, config, mut watch, hangup, metrics, changes } = self;
        let mut server = None;
        listen(&mut server, &config, &metrics).await?;
        info!("serving {} from {}", config.summary(), source.path.display());
        let (lists, edits) = ListTable::new(config, &metrics);
        let mut control = Control {
            followers: Followers::start(lists.config()),
            refusals: refusals::start(lists.config(), &metrics),
            evictions: evictions::start(&lists.config().redis),
            lists,
            server,
            metrics,
            changes,
            reload_error: None,
        };
        control.announce(edits).await?;
        systemd::ready();

        loop {
            let next = async {
                let asked = watch.changed(&hangup).await;
                (asked, reload::load_again(source.clone()).await)
            };
            let (asked, loaded) = control.follow_until(next).await?;
            watch = loaded.watch;
            control.reload(loaded.config, asked).await?;
        }
    }
}

impl Control {
    async fn follow_until<T>(&mut self, other: impl Future<Output = T>) -> Result<T> {
        tokio::pin!(other);
        loop {
            let (family, step) = tokio::select! {
                result = &mut other => return Ok(result),
                Some(next) = self.followers.next() => next,
            };
            let edits = match step {
                ScanStep::Page(members) => self.lists.add_page(&family, members),
                ScanStep::End { whole } => self.lists.end_scan(&family, whole),
            };
            self.send(edits).await?;
        }
    }

    async fn reload(&mut self, config: Result<Config>, asked: bool) -> Result<()> {
        let usable = async {
            let config = config?;
            // Consumers' calls under the old prefix would go on answering, and stop or charge nothing.
            ensure!(
                config.redis.keys == self.lists.config().redis.keys,
                "`prefix` cannot change while the daemon runs, since consumers still call the old names; restart it"
            );
            listen(&mut self.server, &config, &self.metrics).await.map(|()| config)
        };
        let config = match usable.await {
            Ok(config) => Arc::new(config),
            Err(cause) => {
                let cause = format!("{cause:#}");
                if asked || self.reload_error.as_ref() != Some(&cause) {
                    cause.lines().for_each(|line| error!("reload refused, nothing changed: {line}"));
                }
                self.reload_error = Some(cause);
                self.metrics.set_reload_good(false);
                return Ok(());
            }
        };
        let was_refused = self.reload_error.take().is_some();
        self.metrics.set_reload_good(true);
        if config.digest == self.lists.config().digest {
            if asked || was_refused {
                info!("reloaded: nothing changed");
            }
            return Ok(());
        }
        info!("reloaded: {}", config::describe_changes(self.lists.config(), &config));
        if config.redis != self.lists.config().redis {
            self.evictions = evictions::start(&config.redis);
        }
        self.followers = Followers::start(&config);
        self.refusals = refusals::start(&config, &self.metrics);
        let edits = self.lists.reconfigure(config, &self.metrics);
        self.announce(edits).await
    }

    async fn announce(&self, edits: Edits) -> Result<()> {
        let config = self.lists.config();
        let library = Arc::new(Library::new(&config.redis.keys, &config.limits));
        let setup = Setup { redis: config.redis.clone(), library, digest: config.digest.clone() };
        self.changes.send(Change::Config(setup.into())).await?;
        self.send(edits).await
    }

    async fn send(&self, edits: Edits) -> Result<()> {
        for piece in edits.chunks(PIECE) {
            self.changes.send(Change::Lists(piece.to_vec())).await?;
        }
        Ok(())
    }
}

/// The one part of a valid config that can still fail, so it takes effect first.
async fn listen(server: &mut Option<Server>, config: &Config, metrics: &Arc<Metrics>) -> Result<()> {
    match (server.as_mut(), config.metrics) {
        (_, None) => *server = None,
        (Some(server), Some(address)) => server.move_to(address).await?,
        (None, Some(address)) => *server = Some(Server::start(address, metrics.clone()).await?),
    }
    Ok(())
}
