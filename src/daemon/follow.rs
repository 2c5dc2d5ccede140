//! Follows the sets that hold families' members. A set is scanned only when it may have changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{error, info};

use crate::config::{Config, Members};
use crate::redis::Error;
use crate::redis::client::Client;
use crate::redis::connect::Touch;
use crate::redis::members::Scan;
use crate::text::printable;

/// How often a set is scanned where Redis reports no changes.
const POLL: Duration = Duration::from_secs(1);
/// Where it does report them, how often to check that the connection is alive.
const KEEPALIVE: Duration = Duration::from_secs(3);
const LEAST_REST: Duration = Duration::from_millis(200);
/// A scan costs Redis about a microsecond a member, so this keeps a busy set under a tenth of a core.
const REST_PER_MEMBER: Duration = Duration::from_micros(15);

pub enum ScanStep {
    Page(Vec<Vec<u8>>),
    End { whole: bool },
}

/// With the name of the family.
type Step = (Arc<str>, ScanStep);

/// Dropping this stops the following.
pub struct Followers {
    steps: mpsc::Receiver<Step>,
    _tasks: JoinSet<()>,
}

struct Follower {
    family: Arc<str>,
    set: String,
    client: Arc<Client>,
    touched: Arc<Touched>,
    size: u32,
    steps: mpsc::Sender<Step>,
}

/// Whether a set may have changed since its last scan began.
#[derive(Default)]
struct Touched {
    flag: AtomicBool,
    wake: Notify,
}

impl Touched {
    fn set(&self) {
        self.flag.store(true, Relaxed);
        self.wake.notify_one();
    }
}

impl Followers {
    pub fn start(config: &Config) -> Self {
        let sets = config.families.iter().filter_map(|family| match &family.members {
            Members::Set(set) => Some((family.bucket.name.as_str(), set.clone(), Arc::<Touched>::default())),
            Members::Listed(_) => None,
        });
        let sets: Vec<_> = sets.collect();
        let mut by_set = HashMap::<String, Vec<Arc<Touched>>>::new();
        for (_, set, touched) in &sets {
            touched.flag.store(true, Relaxed);
            by_set.entry(set.clone()).or_default().push(touched.clone());
        }
        let on_touch = move |touch| match touch {
            Touch::Key(set) => by_set.get(&set).into_iter().flatten().for_each(|touched| touched.set()),
            Touch::Everything => by_set.values().flatten().for_each(|touched| touched.set()),
        };

        let client = Arc::new(Client::new(&config.redis, Some(Arc::new(on_touch))));
        let ((sender, steps), mut tasks) = (mpsc::channel(4), JoinSet::new());
        for (family, set, touched) in sets {
            let (client, steps) = (client.clone(), sender.clone());
            tasks.spawn(Follower { family: family.into(), set, client, touched, size: 0, steps }.run());
        }
        Self { steps, _tasks: tasks }
    }

    /// `None` if there are no sets to follow.
    pub async fn next(&mut self) -> Option<Step> {
        self.steps.recv().await
    }
}

impl Follower {
    async fn run(mut self) {
        let (bucket, mut failing) = (printable(&self.family).into_owned(), false);
        loop {
            match self.look().await {
                Ok(tracked) => {
                    if std::mem::take(&mut failing) {
                        info!("{bucket}: the set of members can be read again");
                    }
                    if tracked {
                        _ = timeout(KEEPALIVE, self.touched.wake.notified()).await;
                    }
                }
                Err(cause) => {
                    // The refill loop reports outages.
                    if !cause.is_outage() && !std::mem::replace(&mut failing, true) {
                        error!(
                            "{bucket}: cannot read the set of members, so they stay as they were: {cause}"
                        );
                    }
                    self.touched.set();
                    self.send(ScanStep::End { whole: false }).await;
                    sleep(POLL / 2).await;
                }
            }
        }
    }

    /// Scans the set unless it is known to be as it was, and says whether Redis will report a change.
    async fn look(&mut self) -> Result<bool, Error> {
        let tracked = self.client.tracks(&self.set).await?;
        let touched = self.touched.flag.swap(false, Relaxed);
        if tracked {
            // Reading the size checks the connection, and keeps the set tracked.
            let size = self.client.query(&self.set, redis::cmd("SCARD").arg(&self.set)).await?;
            if std::mem::replace(&mut self.size, size) == size && !touched {
                return Ok(true);
            }
        }
        let (mut scan, mut read) = (Scan::new(&self.client, &self.set), 0_u32);
        while let Some(members) = scan.next_page().await? {
            read = read.saturating_add(members.len() as u32);
            self.send(ScanStep::Page(members)).await;
        }
        self.send(ScanStep::End { whole: true }).await;
        sleep((REST_PER_MEMBER * read).max(if tracked { LEAST_REST } else { POLL })).await;
        Ok(tracked)
    }

    async fn send(&self, step: ScanStep) {
        // The receiver goes only as this task is ended.
        let _ = self.steps.send((self.family.clone(), step)).await;
    }
}
