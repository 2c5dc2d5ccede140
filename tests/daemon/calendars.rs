//! Calendars end to end, with Redis's clock far from the daemon's.

use crate::refills::cursor;
use crate::support::{Redis, Site, at, wait_until};

fn has_commit_since(redis: &Redis, time: &str) -> bool {
    cursor(&redis.run::<Vec<u8>>("GET refilld:bucket:{b}")) >= at(time)
}

/// Moves the clock to just before a tick or a reset, and waits for the commit that it calls for.
fn pass(redis: &Redis, time: &str) {
    redis.set_time(at(time) - 300);
    wait_until("a commit", || has_commit_since(redis, time));
}

/// Moves the clock to a time when nothing is due, so the bucket must be touched to get a commit.
fn touch_at(redis: &Redis, time: &str) {
    redis.set_time(at(time));
    wait_until("a commit", || {
        let touch = "redis.call('LPUSH', 'b', 1) redis.call('RPOP', 'b')";
        redis.try_run::<()>(&["EVAL", touch, "1", "b"]).unwrap();
        has_commit_since(redis, time)
    });
}

fn berlin_at_half_past_two(start: &str, steps: &[(&str, i64)]) {
    let redis = Redis::starting_at(at(start));
    let site = Site::new(
        &redis,
        "buckets.b = { cron = '30 2 * * *', timezone = 'Europe/Berlin', refill = 1, max = 9, initial = 0 }",
    );
    let _daemon = site.run();
    wait_until("the record", || redis.run("EXISTS refilld:bucket:{b}"));
    for &(time, length) in steps {
        if length > redis.len("b") {
            pass(&redis, time);
        } else {
            touch_at(&redis, time);
        }
        assert_eq!(redis.len("b"), length, "at {time}");
    }
}

#[test]
fn a_time_in_a_daylight_saving_gap_fires_right_after_it() {
    let steps = [
        ("2031-03-30T00:30Z", 0),
        ("2031-03-30T01:00Z", 1),
        ("2031-03-30T01:30Z", 1),
        ("2031-03-31T00:30Z", 2),
    ];
    berlin_at_half_past_two("2031-03-29T12:00Z", &steps);
}

#[test]
fn a_time_in_an_overlap_fires_once() {
    let steps = [
        ("2031-10-26T00:30Z", 1),
        ("2031-10-26T01:30Z", 1),
        ("2031-10-27T00:30Z", 1),
        ("2031-10-27T01:30Z", 2),
    ];
    berlin_at_half_past_two("2031-10-25T12:00Z", &steps);
}

#[test]
fn a_clock_step_does_not_fire_a_cron_twice() {
    berlin_at_half_past_two(
        "2031-01-01T01:00Z",
        &[("2031-01-01T01:30Z", 1), ("2031-01-01T01:29:58Z", 1), ("2031-01-01T01:30:01Z", 1)],
    );
}

#[test]
fn a_monthly_quota_resets_at_the_months_end() {
    let redis = Redis::starting_at(at("2031-02-10T12:00Z"));
    let site = Site::new(
        &redis,
        "buckets.b = { every = '366d', max = 400, quota = { limit = 1000, resets = 'month' } }",
    );
    let _daemon = site.run();
    redis.wait_for_len("b", 400);
    redis.drain("b");
    touch_at(&redis, "2031-02-28T23:00Z");
    assert_eq!(site.status("b")["quota_left"], 600);
    pass(&redis, "2031-03-01T00:00Z");
    assert_eq!(site.status("b")["quota_left"], 1_000);
}

#[test]
fn an_outage_across_a_reset_grants_one_days_quota() {
    let redis = Redis::starting_at(at("2031-01-01T23:59:00Z"));
    let site = Site::new(
        &redis,
        "buckets.b = { rate = '1000/s', max = 100, quota = { limit = 1000, resets = 'day' } }",
    );
    let daemon = site.run();
    redis.wait_for_len("b", 100);
    daemon.stop();
    redis.set_time(at("2031-01-02T00:00:10Z"));
    let mut granted = redis.drain("b");
    redis.set_time(at("2031-01-02T00:00:30Z"));
    let _daemon = site.run();
    wait_until("the quota to be spent", || {
        granted += redis.drain("b");
        site.status("b")["state"] == "quota_spent"
    });
    assert_eq!(granted + redis.drain("b"), 1_000);
}
