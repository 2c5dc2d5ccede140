//! Timelines of both kinds of quota.

use refilld::protocol::admin::Operation;

use crate::bench::{Bench, Daemon, START};
use crate::support::at;

/// Drains the list after a commit every `gap` ms, and says how many that gave.
fn consume(bench: &Bench, daemon: &mut Daemon, times: std::ops::Range<i64>, gap: usize) -> i64 {
    let drained = times.step_by(gap).map(|time| {
        bench.set(time).commit(daemon);
        bench.drain()
    });
    drained.sum()
}

#[test]
fn initial_and_adopted_tokens_are_within_the_quota() {
    let terms = "max = 300, every = '1s', quota = { limit = 100, resets = 'day' }";
    let bench = Bench::new();
    assert_eq!(bench.commit(&mut Daemon::new(terms)), 100);
    bench.redis.run::<()>("FLUSHALL");
    bench.redis.run::<()>(&format!("LPUSH b{}", " 1".repeat(250)));
    assert_eq!(bench.commit(&mut Daemon::new(terms)), 100);
}

#[test]
fn a_month_is_the_calendars() {
    let (bench, mut daemon) =
        (Bench::new(), Daemon::new("max = 400, every = '1h', quota = { limit = 1000, resets = 'month' }"));
    bench.set(at("2027-02-01T00:30Z")).commit(&mut daemon);
    bench.drain();
    assert_eq!(bench.set(at("2027-02-28T23:59:58Z")).left(&mut daemon), 600);
    assert_eq!(bench.set(at("2027-03-01T00:00Z")).left(&mut daemon), 1_000);
}

#[test]
fn a_day_is_the_zones() {
    let terms = "max = 5, every = '1s', timezone = 'Asia/Shanghai', quota = { limit = 5, resets = 'day' }";
    let (bench, mut daemon) = (Bench::new(), Daemon::new(terms));
    let start = at("2027-01-01T15:59:00Z");
    assert_eq!(consume(&bench, &mut daemon, start..start + 60_000, 1_000), 5);
    assert_eq!(bench.set(at("2027-01-01T16:00Z")).commit(&mut daemon), 5);
}

#[test]
fn tokens_taken_in_an_outage_count_in_the_new_day() {
    let (bench, mut daemon) =
        (Bench::new(), Daemon::new("max = 100, rate = '10/s', quota = { limit = 1000, resets = 'day' }"));
    let midnight = at("2027-01-02T00:00Z");
    bench.set(midnight - 30_000).commit(&mut daemon);
    let in_the_outage = bench.set(midnight + 10_000).drain();
    assert_eq!(
        in_the_outage + consume(&bench, &mut daemon, midnight + 30_000..midnight + 300_000, 1_000),
        1_000
    );
}

#[test]
fn a_take_within_the_margin_before_a_reset_counts_in_both_periods() {
    for (margin, seen, next_period) in [("1s", 58_999, 10), ("1s", 59_000, 6), ("0s", 59_999, 10)] {
        let terms = format!(
            "max = 10, every = '1s', margin = '{margin}', quota = {{ limit = 10, resets = 'minute' }}"
        );
        let (bench, mut daemon) = Bench::started(&terms);
        bench.pop(4);
        assert_eq!(bench.at(seen).left(&mut daemon), 6);
        assert_eq!(bench.at(60_000).left(&mut daemon), next_period, "{margin}, seen at {seen}");
    }
}

#[test]
fn tokens_left_in_the_list_at_a_reset_count_in_the_new_period() {
    let (bench, mut daemon) =
        Bench::started("max = 10, every = '1s', quota = { limit = 10, resets = 'minute' }");
    bench.at(59_000).commit(&mut daemon);
    let just_after = bench.at(60_010).drain();
    assert_eq!(just_after + consume(&bench, &mut daemon, START + 60_020..START + 118_000, 1_000), 10);
}

#[test]
fn a_quota_that_frees_up_adds_no_tokens() {
    let (bench, mut daemon) =
        Bench::started("max = 50, refill = 5, every = '7s', quota = { limit = 50, resets = 'minute' }");
    bench.drain();
    let tick = START + 60_000 + (7_000 - (START + 60_000) % 7_000);
    assert_eq!([START + 1, START + 60_000, tick].map(|time| bench.set(time).commit(&mut daemon)), [0, 0, 5]);
}

#[test]
fn a_refund_erases_no_other_takes_use() {
    let (bench, mut daemon) = Bench::started("quota = { limit = 100, within = '6s' }");
    for time in [0, 5_000] {
        assert_eq!(bench.at(time).call("take", "50"), Ok(1));
        bench.commit(&mut daemon);
    }
    assert_eq!(bench.call("adjust", "50"), Ok(1));
    assert_eq!([5_000, 6_600].map(|time| bench.at(time).left(&mut daemon)), [50, 50]);
}

#[test]
fn a_refund_after_a_reset_does_not_raise_the_new_period() {
    let (bench, mut daemon) = Bench::started("quota = { limit = 100, resets = 'minute' }");
    for (time, tokens) in [(30_000, 80), (60_000, 100)] {
        bench.at(time).commit(&mut daemon);
        assert_eq!(bench.pop(tokens), tokens);
        bench.commit(&mut daemon);
    }
    assert_eq!(bench.call("adjust", "80"), Ok(1));
    assert_eq!((bench.len(), bench.at(61_000).commit(&mut daemon)), (0, 0));
}

#[test]
fn spend_counts_in_the_quotas_and_leaves_the_pace_alone() {
    let (bench, mut daemon) = Bench::started("rate = '10/s', quota = { limit = 50_000, within = '24h' }");
    bench.operate(Operation::Spend(12_000));
    assert_eq!((bench.commit(&mut daemon), bench.left_in_stored_ledgers()), (1, 38_000));
    bench.operate(Operation::Spend(38_000));
    assert_eq!((bench.len(), bench.at(5_000).commit(&mut daemon)), (0, 0));
}

#[test]
fn a_new_owner_charges_what_the_stored_ledgers_do_not_cover() {
    let terms = "max = 10, every = '1s', quota = { limit = 500, within = '10m' }";
    let (bench, mut daemon) = Bench::started(terms);
    assert_eq!(consume(&bench, &mut daemon, START..START + 13_000, 1_000), 130);
    assert_eq!(bench.at(20_000).left(&mut Daemon::new(terms)), 370);
}

#[test]
fn a_step_back_does_not_bring_the_last_period_back() {
    let (bench, mut daemon) =
        (Bench::new(), Daemon::new("max = 10, every = '1s', quota = { limit = 10, resets = 'minute' }"));
    let minute = START;
    assert_eq!(consume(&bench, &mut daemon, minute + 2_000..minute + 10_000, 1_000), 10);
    assert_eq!(consume(&bench, &mut daemon, minute - 30_000..minute + 60_000, 1_000), 0);
    // After a step of a year, the wait is for the next reset, not for a year.
    let year = 365 * 86_400_000;
    assert_eq!(consume(&bench, &mut daemon, minute - year + 5_000..minute - year + 70_000, 1_000), 10);
}

#[test]
fn a_rolling_quota_allows_no_double_burst() {
    let (bench, mut daemon) = (
        Bench::new(),
        Daemon::new("max = 5, every = '100ms', margin = 0, quota = { limit = 5, within = '10s' }"),
    );
    let start = START + 9_900;
    assert_eq!(consume(&bench, &mut daemon, start..start + 10_001, 100), 5);
    assert_eq!(consume(&bench, &mut daemon, start + 10_100..start + 10_500, 100), 5);
}

#[test]
fn use_counts_until_it_has_left_the_window_and_the_margin() {
    let (bench, mut daemon) = Bench::started("max = 5, every = '1s', quota = { limit = 5, within = '1m' }");
    bench.drain();
    assert_eq!([999, 61_999, 62_000].map(|time| bench.at(time).left(&mut daemon)), [0, 0, 5]);
}

#[test]
fn use_survives_every_edit_of_a_quota() {
    let with = |quota: &str| format!("max = 60, every = '1h', {quota}");
    let (bench, mut daemon) = (Bench::new(), Daemon::new(&with("quota = { limit = 100, resets = 'day' }")));
    bench.commit(&mut daemon);
    bench.drain();
    let edits = [
        ("quota = { limit = 200, resets = 'day' }", 140),
        ("quota = { limit = 200, resets = 'day' }, timezone = 'Asia/Tokyo'", 140),
        ("quota = { limit = 90, within = '24h' }", 30),
        ("quota = { limit = 90, within = '2h' }", 30),
        ("quota = { limit = 50, resets = 'month' }", 0),
    ];
    for (quota, expected) in edits {
        daemon.edit(&with(quota));
        assert_eq!(bench.left(&mut daemon), expected, "{quota}");
    }
    // As when the first part of a file was read before the rest was written.
    daemon.edit(&with("initial = 0"));
    bench.commit(&mut daemon);
    daemon.edit(&with("quota = { limit = 70, resets = 'month' }"));
    assert_eq!(bench.left(&mut daemon), 10);
}

#[test]
fn a_new_zone_keeps_each_quotas_own_use() {
    let (minute, month) = ("{ limit = 10, resets = 'minute' }", "{ limit = 999, resets = 'month' }");
    let (bench, mut daemon) =
        (Bench::new(), Daemon::new(&format!("max = 10, every = '1s', quota = [{minute}, {month}]")));
    let start = START;
    assert_eq!(consume(&bench, &mut daemon, start..start + 180_000, 1_000), 30);
    daemon.edit(&format!("max = 10, every = '1s', timezone = 'Asia/Tokyo', quota = [{month}, {minute}]"));
    assert_eq!(bench.at(185_000).left(&mut daemon), 10);
}

#[test]
fn an_operator_adds_within_max_and_quota() {
    let terms = "max = 10, every = '1h', initial = 0, quota = { limit = 14, within = '24h' }";
    let (bench, mut daemon) = (Bench::new(), Daemon::new(terms));
    bench.commit(&mut daemon);
    assert_eq!(bench.operate(Operation::Add(99)), 10);
    bench.drain();
    assert_eq!(bench.operate(Operation::Add(99)), 4);
}

/// An empty bucket with a short window gets two commits in a batch.
#[test]
fn the_answer_to_a_later_commit_does_not_put_off_the_one_that_a_refund_needs() {
    let (bench, mut daemon) = Bench::started("max = 5, every = '1h', quota = { limit = 5, within = '1m' }");
    assert_eq!((bench.drain(), bench.left(&mut daemon)), (5, 0));
    assert_eq!(bench.call("adjust", "3"), Ok(true));
    assert_eq!((bench.left(&mut daemon), bench.len()), (3, 3));
}
