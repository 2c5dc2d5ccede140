//! Turns the scheduler's notices into log lines, metrics and the status that systemd shows.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::local::LocalHistogram;
use tracing::{error, info, warn};

use crate::scheduler::Notice;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::systemd;
use crate::text::{counted, duration, printable};

const REVIEW: Duration = Duration::from_secs(1);
/// Refills later than this, in microseconds, for `PERSISTENCE` reviews in a row, count as behind.
const LATE: i64 = 250_000;
const PERSISTENCE: u32 = 3;

pub struct StatusLog {
    metrics: Arc<Metrics>,
    lateness: LocalHistogram,
    reviewed: Option<Instant>,
    status: String,
    /// Records restored or merged since the last review.
    restored: usize,
    /// What has been warned of, and is not to be again.
    warned: HashSet<String>,
    outranked: usize,
    disagreeing: bool,
    /// Since the last review, in microseconds.
    worst_lateness: i64,
    behind: bool,
    /// The reviews in a row that contradict `behind`.
    streak: u32,
}

impl StatusLog {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            lateness: metrics.lateness().local(),
            metrics,
            reviewed: None,
            status: String::new(),
            restored: 0,
            warned: HashSet::new(),
            outranked: 0,
            disagreeing: false,
            worst_lateness: 0,
            behind: false,
            streak: 0,
        }
    }

    pub fn note(&mut self, notice: Notice) {
        match notice {
            Notice::Lateness(micros) => {
                self.lateness.observe(micros.max(0) as f64 / 1e6);
                self.worst_lateness = self.worst_lateness.max(micros);
            }
            Notice::Time(now) => self.metrics.set_redis_time(now),
            Notice::Restored => self.restored += 1,
            Notice::Outranked(true) => self.outranked += 1,
            Notice::Outranked(false) => self.outranked = self.outranked.saturating_sub(1),
            Notice::Fault(bucket, cause) => error!("{bucket}: cannot refill: {cause}"),
            Notice::Mended(bucket) => info!("{bucket}: the bucket is mended"),
            Notice::Rose(bucket) => warn!(
                "{bucket}: someone else pushes tokens to this list; refilld caps it at `max`, but cannot keep it to the rate"
            ),
            Notice::FallsShort(bucket, percent) => {
                let family = bucket.split(':').next().unwrap_or_default();
                if self.warned.insert(family.into()) {
                    warn!(
                        "{bucket}: steady demand gets only {percent}% of the rate; `refilld check` shows what the terms allow, and `refilld doctor` how far away Redis is"
                    );
                }
            }
            Notice::Cannot(what, cause) => {
                if self.warned.insert(format!(":{what}")) {
                    error!("cannot {what}: {cause}");
                }
            }
            Notice::TakingOver { from, buckets } => {
                info!("taking over {} from {}", counted(buckets, "bucket"), printable(&from))
            }
        }
    }

    /// Called by the refill loop itself, so that the watchdog and `/healthz` notice if it hangs.
    pub fn review(&mut self, now: Instant, buckets: usize, redis_up: bool) {
        self.lateness.flush();
        self.metrics.loop_ran(now, redis_up);
        if self.reviewed.is_none_or(|at| now - at >= REVIEW) {
            self.reviewed = Some(now);
            systemd::feed_watchdog();
            self.log_changes();
        }
        let doing = match (redis_up, self.behind) {
            (false, _) => "Waiting for Redis to refill",
            (true, true) => "Running late in refilling",
            (true, false) => "Refilling",
        };
        let refused = if self.metrics.reload_good() { "" } else { "; the last reload was refused" };
        let status = format!("{doing} {}{refused}", counted(buckets, "bucket"));
        if status != self.status {
            systemd::status(&status);
            self.status = status;
        }
    }

    fn log_changes(&mut self) {
        if let restored @ 1.. = std::mem::take(&mut self.restored) {
            warn!(
                "Redis lost or rolled back the records of {}; they were mended from memory",
                counted(restored, "bucket")
            );
        }
        match (std::mem::replace(&mut self.disagreeing, self.outranked > 0), self.outranked) {
            (false, count @ 1..) => warn!(
                "a daemon with a newer config defines {} differently; its terms are in force",
                counted(count, "bucket")
            ),
            (true, 0) => info!("this daemon's definitions are in force again"),
            _ => {}
        }
        let worst_lateness = std::mem::take(&mut self.worst_lateness);
        self.streak = if (worst_lateness > LATE) == self.behind { 0 } else { self.streak + 1 };
        if self.streak == PERSISTENCE {
            (self.behind, self.streak) = (!self.behind, 0);
            match self.behind {
                true => {
                    warn!(
                        "refills run {} late: Redis or this host cannot keep up",
                        duration(worst_lateness / 1_000)
                    )
                }
                false => info!("refills are on time again"),
            }
        }
    }
}
