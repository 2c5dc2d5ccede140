//! Timelines of the refill rule. Times are in ms after `START`.

use refilld::protocol::admin::Operation;
use refilld::rule::NEVER;
use refilld::scheduler::Notice;

use crate::bench::{Bench, Daemon};
use crate::support::at;

const HOUR: i64 = 3_600_000;

/// Each step is a time, the tokens to pop before the commit, and the length after it.
#[track_caller]
fn timeline(terms: &str, steps: &[(i64, i64, i64)]) {
    let (bench, mut daemon) = (Bench::new(), Daemon::new(terms));
    for &(time, pops, length) in steps {
        if pops > 0 {
            assert_eq!(bench.at(time).pop(pops), pops);
        }
        assert_eq!(bench.at(time).commit(&mut daemon), length, "at {time}");
    }
}

#[test]
fn ticks_fall_on_the_epoch_and_stop_at_max() {
    let steps = [
        (400, 0, 0),
        (999, 0, 0),
        (1_000, 0, 50),
        (1_000, 0, 50),
        (2_300, 0, 100),
        (3_000, 0, 120),
        (4_000, 30, 120),
    ];
    timeline("max = 120, refill = 50, every = '1s', initial = 0", &steps);
}

#[test]
fn an_outage_gives_back_only_the_room_last_seen() {
    // Last seen at 6 of 10; 5 were popped at some time in 20 missed ticks.
    timeline("max = 10, refill = 1, every = '1s', initial = 6", &[(0, 0, 6), (20_500, 5, 1 + 4 + 1)]);
    // The newest tick is 5 s old, so it is late too.
    timeline("max = 10, refill = 1, every = '10s'", &[(0, 0, 10), (95_000, 10, 0)]);
}

#[test]
fn time_spent_full_is_not_banked() {
    timeline("max = 5, refill = 1, every = '1s'", &[(0, 0, 5), (30_000, 5, 1), (30_500, 1, 0)]);
}

#[test]
fn a_rate_does_not_drift() {
    let (bench, mut daemon, mut taken) =
        (Bench::new(), Daemon::new("rate = '115/s', max = 200, initial = 0"), 0);
    for time in (0..600_000).step_by(377).chain([600_000]) {
        bench.at(time).commit(&mut daemon);
        taken += bench.drain();
    }
    assert_eq!(taken, 69_000);
}

#[test]
fn a_fine_ratio_stays_exact_far_from_the_epoch() {
    let (bench, mut daemon) = (Bench::new(), Daemon::new("rate = '49999991/d', max = 10000, initial = 0"));
    // Tokens this fast come every 10 ms.
    let tokens_by = |time: i64| (i128::from(time / 10 * 10) * 49_999_991 / 86_400_000) as i64;
    let from = at("2199-12-31T23:59:55Z");
    bench.set(from).commit(&mut daemon);
    for time in (from..from + 10_000).step_by(997) {
        assert_eq!(bench.set(time).commit(&mut daemon), tokens_by(time) - tokens_by(from));
    }
}

#[test]
fn a_large_fill_comes_in_pieces() {
    let (bench, _) = Bench::started("max = 100_000, every = '1h'");
    assert_eq!(bench.len(), 100_000);
    assert!(bench.redis.calls_of("evalsha") >= 2 + 5);
}

#[test]
fn a_foreign_push_in_an_outage_is_capped() {
    let (bench, mut daemon) =
        (Bench::new(), Daemon::new("max = 100, refill = 10, every = '1s', initial = 0"));
    bench.commit(&mut daemon);
    bench.redis.run::<()>(&format!("LPUSH b{}", " 1".repeat(100)));
    assert_eq!(bench.at(5_000).commit(&mut daemon), 100);
    assert!(daemon.notices.contains(&Notice::Rose("b".into())));
}

#[test]
fn a_list_that_turns_into_a_queue_is_left_whole() {
    for queue in ["job 1 1", "1 1 job", "job", "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 job"] {
        let (bench, mut daemon) = (Bench::new(), Daemon::new("max = 3, every = '1s'"));
        bench.commit(&mut daemon);
        bench.drain();
        bench.redis.run::<()>(&format!("RPUSH b {queue}"));
        bench.at(1_000).commit(&mut daemon);
        assert!(
            daemon
                .notices
                .iter()
                .any(|notice| matches!(notice, Notice::Fault(_, cause) if cause.contains("other things")))
        );
        assert_eq!(bench.redis.run::<Vec<String>>("LRANGE b 0 -1").join(" "), queue);
    }
}

#[test]
fn an_edit_gives_no_gift() {
    let (bench, mut daemon) = (Bench::new(), Daemon::new("max = 10, refill = 1, every = '1s'"));
    bench.commit(&mut daemon);
    daemon.edit("max = 100, refill = 1, every = '1s'");
    assert_eq!(bench.at(HOUR).commit(&mut daemon), 10);
    assert_eq!(bench.at(HOUR + 1_000).commit(&mut daemon), 11);
    daemon.edit("max = 4, rate = '1000/s'");
    assert_eq!(bench.commit(&mut daemon), 4);
}

#[test]
fn an_edit_does_not_fire_a_cron() {
    let (bench, mut daemon) = (Bench::new(), Daemon::new("max = 5, cron = '0 9 * * *', initial = 0"));
    bench.set(at("2027-03-01T09:30Z")).commit(&mut daemon);
    daemon.edit("max = 5, cron = '0 10 * * *', initial = 0");
    for (time, length) in [("01T15:00", 0), ("02T09:00", 0), ("02T09:59:59", 0), ("02T10:00", 5)] {
        assert_eq!(bench.set(at(&format!("2027-03-{time}Z"))).commit(&mut daemon), length, "{time}");
    }
}

#[test]
fn a_cron_makes_up_for_missed_ticks() {
    timeline(
        "max = 100, refill = 2, cron = '@hourly', initial = 0",
        &[(0, 0, 0), (30 * HOUR + 5_000, 0, 60)],
    );
}

#[test]
fn a_small_step_back_fires_no_tick_twice() {
    for schedule in ["cron = '@hourly'", "every = '1h'"] {
        let steps = [(-5, 0, 0), (100, 0, 1), (-1_900, 0, 1), (100, 0, 1), (HOUR, 0, 2)];
        timeline(&format!("max = 9, refill = 1, initial = 0, {schedule}"), &steps);
    }
}

#[test]
fn a_large_step_back_stops_no_refill() {
    for schedule in ["cron = '@hourly'", "every = '1h'", "rate = '1/h'"] {
        let max = if schedule.starts_with("rate") { "max = 9" } else { "max = 9, refill = 1" };
        timeline(
            &format!("{max}, initial = 0, {schedule}"),
            &[(0, 0, 0), (-900 * HOUR, 0, 0), (-899 * HOUR, 0, 1)],
        );
    }
}

#[test]
fn a_paused_bucket_keeps_its_ticks_for_later() {
    let (bench, mut daemon) = (Bench::new(), Daemon::new("max = 10, refill = 2, every = '1s', initial = 3"));
    bench.commit(&mut daemon);
    bench.operate(Operation::Pause(2_500));
    assert_eq!([0, 1_000, 2_499, 2_500].map(|time| bench.at(time).commit(&mut daemon)), [0, 0, 0, 7]);
}

#[test]
fn a_removed_bucket_is_remembered_for_as_long_as_it_is_stopped_or_in_debt() {
    type Stop = fn(&Bench);
    let stops: [(Stop, i64); 4] = [
        (|bench| bench.call("backoff", "3600000").unwrap(), HOUR),
        (|bench| bench.call("adjust", "-3605").unwrap(), HOUR),
        (|bench| bench.call("sync", "0 3600000").unwrap(), HOUR),
        (|bench| _ = bench.operate(Operation::Pause(NEVER)), 100_000 * HOUR),
    ];
    for (stop, ends) in stops {
        // Just before the removal, and just after it, when a worker may still be at work.
        for is_before in [true, false] {
            let (bench, mut daemon) = Bench::started("max = 5, refill = 1, every = '1s'");
            is_before.then(|| stop(&bench));
            daemon.remove();
            assert_eq!(bench.commit(&mut daemon), 0);
            (!is_before).then(|| stop(&bench));
            bench.at(6_000).commit(&mut daemon);
            assert!(bench.redis.run::<i64>("PTTL refilld:bucket:{b}") > ends - 10_000);
        }
    }
}

#[test]
fn an_unused_bucket_is_gone_seconds_after_its_removal() {
    let (bench, mut daemon) = Bench::started("rate = '1/s', quota = { limit = 99, resets = 'month' }");
    daemon.remove();
    [0, 5_001].into_iter().for_each(|time| _ = bench.at(time).commit(&mut daemon));
    crate::support::wait_until("its keys to go", || bench.redis.run::<Vec<String>>("KEYS *{b}").is_empty());
}

#[test]
fn an_unrelated_edit_revives_no_older_config() {
    let (old, new) = ("buckets.b = { max = 5, every = '1s' }", "buckets.b = { max = 1000, every = '1s' }");
    let (bench, mut older, mut newer) = (Bench::new(), Daemon::with_config(old), Daemon::with_config(new));
    bench.commit(&mut older);
    bench.at(1).commit(&mut newer);
    for time in (200..3_000).step_by(200) {
        if time == 1_400 {
            newer.load(&format!("{new}\nbuckets.other.rate = '1/s'"));
        }
        let lengths = [&mut older, &mut newer].map(|daemon| bench.at(time).commit(daemon));
        assert!(time <= 1_000 || lengths == [1_000; 2], "{lengths:?} at {time}");
    }
}

#[test]
fn a_commit_that_was_held_up_and_the_one_after_it_grant_one_tick_over_max_at_most() {
    let (bench, mut daemon) = Bench::started("max = 5, refill = 1, every = '100ms', initial = 0");
    assert_eq!(bench.at(100).commit(&mut daemon), 1);
    let mut taken = 0;
    let left = bench.at(200).commit_after(&mut daemon, || taken += bench.at(950).drain());
    assert_eq!(taken + left, 6);
}
