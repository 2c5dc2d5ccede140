//! Prometheus metrics. A scrape only reads single numbers that the refill loop has left, and so cannot delay it.
//!
//! A family has one series for all its members. A counter holds what this daemon's own commits did,
//! so a sum over daemons counts each token once.

mod bucket;
mod refusals;

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

pub use self::bucket::{BucketMetrics, Gauges};
use self::bucket::{COUNTERS, GAUGES};
pub use self::refusals::{Growth, RefusalMetrics};
use super::logs;
use crate::config::Bucket;
use crate::rule::Millis;

const LATENESS_BOUNDS: [f64; 11] = [0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
/// A refill loop that has not run for this long is hung.
const HUNG: Duration = Duration::from_secs(10);

type Registered = Vec<(Arc<Bucket>, Arc<BucketMetrics>)>;

pub struct Metrics {
    started: Instant,
    /// When the refill loop last ran, in ms since `started`.
    loop_ran: AtomicU64,
    redis_up: AtomicBool,
    /// As of the last heartbeat.
    redis_time: AtomicI64,
    reload_good: AtomicBool,
    lateness: Histogram,
    buckets: Mutex<Arc<Registered>>,
    pub refusals: RefusalMetrics,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let lateness = HistogramOpts::new(
            "refilld_refill_lateness_seconds",
            "How long after its deadline each commit ran, on Redis's clock.",
        );
        Ok(Self {
            started: Instant::now(),
            loop_ran: 0.into(),
            redis_up: false.into(),
            redis_time: 0.into(),
            reload_good: true.into(),
            lateness: Histogram::with_opts(lateness.buckets(LATENESS_BOUNDS.into()))?,
            buckets: Mutex::default(),
            refusals: RefusalMetrics::default(),
        })
    }

    pub fn lateness(&self) -> &Histogram {
        &self.lateness
    }

    pub fn register(&self, buckets: impl Iterator<Item = (Arc<Bucket>, Arc<BucketMetrics>)>) {
        *self.buckets.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(buckets.collect());
    }

    pub fn loop_ran(&self, now: Instant, redis_up: bool) {
        self.loop_ran.store((now - self.started).as_millis() as u64, Relaxed);
        self.redis_up.store(redis_up, Relaxed);
    }

    pub fn set_redis_time(&self, now: Millis) {
        self.redis_time.store(now, Relaxed);
    }

    pub fn is_healthy(&self) -> bool {
        self.started.elapsed() < Duration::from_millis(self.loop_ran.load(Relaxed)) + HUNG
    }

    pub fn is_ready(&self) -> bool {
        self.is_healthy() && self.redis_up.load(Relaxed)
    }

    pub fn set_reload_good(&self, good: bool) {
        self.reload_good.store(good, Relaxed);
    }

    pub fn reload_good(&self) -> bool {
        self.reload_good.load(Relaxed)
    }

    /// The text that `/metrics` serves.
    pub fn render(&self) -> prometheus::Result<String> {
        let registry = Registry::new();
        registry.register(Box::new(self.refusals.collect()?))?;
        registry.register(Box::new(self.lateness.clone()))?;
        let dropped =
            IntCounter::new("refilld_log_lines_dropped_total", "Lines that a blocked log did not take.")?;
        dropped.inc_by(logs::dropped_lines());
        registry.register(Box::new(dropped))?;
        for (name, help, flag) in [
            // Not `redis_up` alone: a hung loop would leave it at 1, and silence every alert.
            ("refilld_redis_up", "1 if every primary takes refills.", self.is_ready()),
            (
                "refilld_last_reload_successful",
                "1 unless the config was refused when last read.",
                self.reload_good(),
            ),
        ] {
            let gauge = IntGauge::new(name, help)?;
            gauge.set(flag.into());
            registry.register(Box::new(gauge))?;
        }

        let buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (name, help, read) in COUNTERS {
            let counter = IntCounterVec::new(Opts::new(name, help), &["bucket"])?;
            buckets.iter().for_each(|(bucket, metrics)| {
                counter.with_label_values(&[&bucket.name]).inc_by(read(metrics).load(Relaxed))
            });
            registry.register(Box::new(counter))?;
        }
        for (name, help, read) in GAUGES {
            let gauge = IntGaugeVec::new(Opts::new(name, help), &["bucket"])?;
            let values = buckets.iter().filter_map(|(bucket, metrics)| {
                Some((&bucket.name, read(bucket, metrics, self.redis_time.load(Relaxed))?))
            });
            values.for_each(|(name, value)| gauge.with_label_values(&[name]).set(value));
            registry.register(Box::new(gauge))?;
        }
        TextEncoder.encode_to_string(&registry.gather())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hung_loop_is_not_healthy_ready_or_up() {
        let started = Instant::now() - 2 * HUNG;
        let metrics = Metrics { started, ..Metrics::new().unwrap() };
        let verdicts = |ran| {
            metrics.loop_ran(ran, true);
            (
                metrics.is_healthy(),
                metrics.is_ready(),
                metrics.render().unwrap().contains("\nrefilld_redis_up 1"),
            )
        };
        assert_eq!(verdicts(started), (false, false, false));
        assert_eq!(verdicts(Instant::now()), (true, true, true));
    }
}
