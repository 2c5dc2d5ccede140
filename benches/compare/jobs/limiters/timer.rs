//! The least that any limiter made of a list can cost: a timer that pushes one token at a time, and knows nothing.

use std::thread;
use std::time::{Duration, Instant};

use super::refilld::Waiter;
use super::{Limiter, MARGIN};
use crate::support::query;

pub fn pushing(list: &'static str, per_second: u64) -> Limiter {
    let gap = Duration::from_secs_f64(MARGIN / per_second as f64);
    Box::new(move |redis| {
        let mut connection = redis.connect();
        thread::spawn(move || {
            // It starts when the workers do, and ends with the server.
            let start = Instant::now() + Duration::from_secs(1);
            (0..).try_for_each(|tick| {
                thread::sleep((start + gap * tick).saturating_duration_since(Instant::now()));
                query::<()>(&mut connection, &["RPUSH", list, "1"])
            })
        });
        Box::new(|redis, _| Box::new(Waiter(redis.connect())))
    })
}
