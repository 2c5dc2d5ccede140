//! Mail: eight workers share an account that allows 14 a second.

use std::time::Duration;

use super::compare::together;
use super::limiters::local::queued;
use super::limiters::{gcra, library, refilld, timer};
use super::play::Job;
use super::request::{Charge, Request, SECOND};
use super::table::show;
use crate::report::Report;

pub const CONFIG: &str = "buckets.mail.rate = '14/s'";
/// The same terms with no pace.
const AS_QUOTA: &str = "buckets.mail.quota = { limit = 14, within = '1s' }";
const RATE: u64 = 14;
const SECONDS: u64 = 30;

pub fn message(sender: &str) -> Request {
    Request {
        sender: sender.into(),
        charges: vec![Charge::one("mail", RATE, SECOND)],
        duration: Duration::from_millis(20),
        ..Request::default()
    }
}

pub fn job() -> Job {
    Job {
        span: Duration::from_secs(SECONDS),
        workers: 8,
        stagger: Duration::ZERO,
        allowance: (RATE * SECONDS) as f64,
        traffic: Box::new(|_, _| message("all")),
    }
}

pub fn section(report: &mut Report) {
    let limiters = vec![
        ("refilld", refilld::waiters(CONFIG)),
        ("refilld, as a quota", refilld::waiters(AS_QUOTA)),
        ("A bare timer and BRPOP", timer::pushing("mail", RATE)),
        ("Bottleneck", library::bottleneck()),
        ("Bottleneck, tuned", library::tuned_bottleneck()),
        ("rate-limiter-flexible", library::flexible()),
        ("limits", queued(library::limits())),
        ("Lua GCRA", queued(gcra::retrying())),
        ("Lua GCRA, tuned", gcra::booking()),
    ];
    show(report, "Mail", &together(&job(), limiters), &[]);
}
