//! The refill loop's running account of itself. It turns many small events into a few changes of state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::local::LocalHistogram;
use tracing::{info, warn};

use super::metrics::Metrics;
use super::systemd;
use crate::text::{counted, duration};

const REVIEW: Duration = Duration::from_secs(1);
/// Refills later than this, in microseconds, for `PERSISTENCE` reviews in a row, count as behind.
const LATE: i64 = 250_000;
const PERSISTENCE: u32 = 3;

pub struct Journal {
    metrics: Arc<Metrics>,
    lateness: LocalHistogram,
    reviewed: Option<Instant>,
    status: String,
    /// Records restored or merged since the last review.
    pub recalled: usize,
    outranked: usize,
    disagreeing: bool,
    latest: i64,
    behind: bool,
    /// The reviews in a row that contradict `behind`.
    streak: u32,
}

impl Journal {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            lateness: metrics.lateness().local(),
            metrics,
            reviewed: None,
            status: String::new(),
            recalled: 0,
            outranked: 0,
            disagreeing: false,
            latest: 0,
            behind: false,
            streak: 0,
        }
    }

    pub fn lateness(&mut self, micros: i64) {
        self.lateness.observe(micros.max(0) as f64 / 1e6);
        self.latest = self.latest.max(micros);
    }

    /// One bucket was, and now is or is not, under another daemon's definition.
    pub fn outranked(&mut self, was: bool, is: bool) {
        self.outranked = self.outranked + usize::from(is) - usize::from(was);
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
        if let recalled @ 1.. = std::mem::take(&mut self.recalled) {
            warn!(
                "Redis lost or rolled back the records of {}; they were mended from memory",
                counted(recalled, "bucket")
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
        let latest = std::mem::take(&mut self.latest);
        self.streak = if (latest > LATE) == self.behind { 0 } else { self.streak + 1 };
        if self.streak == PERSISTENCE {
            (self.behind, self.streak) = (!self.behind, 0);
            match self.behind {
                true => {
                    warn!("refills run {} late: Redis or this host cannot keep up", duration(latest / 1_000))
                }
                false => info!("refills are on time again"),
            }
        }
    }
}
