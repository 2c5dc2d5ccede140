//! What the daemon tells systemd, Prometheus and its log.

#[path = "../support/mod.rs"]
mod support;

mod http;
mod logs;
mod metrics;
mod scraper;
mod systemd;

/// A bucket that refills often.
const FAST: &str = "[buckets.fast]\nmax = 5\nevery = '50ms'\n";
/// A schedule that no test lives to see.
const NEVER: &str = "cron = '0 0 29 2 *'";
