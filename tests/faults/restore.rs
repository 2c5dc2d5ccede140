//! Records that are lost, rolled back or unreadable.

use redis::Commands;

use crate::probes::{METER, Meter, NEVER, Observed, pop, wait_for_answer};
use crate::support::{Redis, Signal, at, wait_until};

const QUOTA: &str = "[buckets.day]\nmax = 100\nevery = '10ms'\nquota = [{ limit = 100, within = '24h' }]";
const RECORD: &str = "refilld:bucket:{day}";

fn spend(redis: &Redis, observed: &Observed, tokens: usize, left: i64) {
    pop(redis, "day", tokens);
    observed.wait_for_gauge("quota_left", "day", left);
}

/// Waits until the record says this, and the list holds no more than it.
#[track_caller]
fn assert_left(redis: &Redis, observed: &Observed, left: i64) {
    wait_until(&format!("{left} left"), || observed.site.status("day")["quota_left"] == left);
    assert!(redis.len("day") <= left);
}

#[test]
fn a_wiped_redis_does_not_hand_out_a_spent_quota_again() {
    let mut redis = Redis::start();
    let observed = Observed::on(&redis, QUOTA);
    spend(&redis, &observed, 100, 0);
    let wipes: [fn(&mut Redis); 3] =
        [|redis| redis.run("FLUSHALL"), Redis::restart, |redis| redis.run(&format!("DEL {RECORD} day"))];
    for wipe in wipes {
        wipe(&mut redis);
        // A sleeping bucket wakes when its list is touched, but not when only its record is.
        redis.run::<()>("CLIENT KILL TYPE normal");
        assert_eq!(redis.run::<Option<Vec<String>>>("BRPOP day 1"), None);
        assert_left(&redis, &observed, 0);
    }
    observed.daemon.wait_for_log("mended from memory");
}

#[test]
fn a_deleted_record_is_restored_and_what_was_taken_meanwhile_is_counted() {
    let redis = Redis::start();
    let observed = Observed::on(&redis, QUOTA);
    spend(&redis, &observed, 30, 70);
    redis.run::<()>(&format!("DEL {RECORD}"));
    pop(&redis, "day", 5);
    assert_left(&redis, &observed, 65);
}

#[test]
fn a_rolled_back_record_is_merged() {
    let mut redis = Redis::start();
    let observed = Observed::on(&redis, QUOTA);
    spend(&redis, &observed, 10, 90);
    redis.run::<()>("SAVE");
    spend(&redis, &observed, 70, 20);
    redis.restart();
    wait_for_answer(&redis);
    assert_left(&redis, &observed, 20);
    assert_eq!(redis.len("day"), 20);
}

#[test]
fn a_new_daemon_beats_the_restore() {
    for (spent, since, left) in [(100, 0, 0), (60, 15, 25)] {
        let mut redis = Redis::start();
        let old = Observed::on(&redis, QUOTA);
        spend(&redis, &old, spent, 100 - spent as i64);
        old.daemon.signal(Signal::STOP);
        redis.restart();
        let new = Observed::on(&redis, QUOTA);
        redis.wait_for_len("day", 100);
        spend(&redis, &new, since, 100 - since as i64);
        old.daemon.signal(Signal::CONT);
        assert_left(&redis, &new, left);
        new.wait_for_gauge("quota_left", "day", left);
    }
}

#[test]
fn three_daemons_count_a_remembered_quota_once() {
    let redis = Redis::start();
    let all = [(); 3].map(|()| Observed::on(&redis, QUOTA));
    pop(&redis, "day", 30);
    all.iter().for_each(|observed| observed.wait_for_gauge("quota_left", "day", 70));
    redis.run::<()>("FLUSHALL");
    wait_until("the restore", || all.iter().any(|one| one.daemon.log().contains("mended from memory")));
    // By then the standbys have read the record again too.
    redis.wait_for_time(redis.now() + 2_500);
    assert_left(&redis, &all[0], 70);
    assert_eq!(redis.len("day"), 70);
}

#[test]
fn a_restore_from_a_stale_memory_is_put_right_by_a_fresher_one() {
    let mut redis = Redis::start();
    let [stale, fresh] = [(); 2].map(|()| Observed::on(&redis, QUOTA));
    spend(&redis, &stale, 10, 90);
    stale.daemon.signal(Signal::STOP);
    spend(&redis, &fresh, 70, 20);
    fresh.daemon.signal(Signal::STOP);
    redis.restart();
    stale.daemon.signal(Signal::CONT);
    wait_until("the restore", || redis.len("day") > 0);
    fresh.daemon.signal(Signal::CONT);
    assert_left(&redis, &stale, 20);
}

#[test]
fn use_that_two_memories_share_counts_once() {
    let mut redis = Redis::start();
    let [stale, fresh] = [(); 2].map(|()| Observed::on(&redis, QUOTA));
    spend(&redis, &stale, 30, 70);
    fresh.wait_for_gauge("quota_left", "day", 70);
    stale.daemon.signal(Signal::STOP);
    fresh.daemon.wait_for_log("taking over");
    spend(&redis, &fresh, 1, 69);
    fresh.daemon.signal(Signal::STOP);
    redis.restart();
    stale.daemon.signal(Signal::CONT);
    spend(&redis, &stale, 5, 65);
    // The ledgers are saved as a daemon stops.
    stale.daemon.stop();
    fresh.daemon.signal(Signal::CONT);
    fresh.daemon.wait_for_log("mended from memory");
    // The one take that only the frozen daemon knew of may come back.
    let left = fresh.site.status("day")["quota_left"].as_i64().unwrap();
    assert!((64..=65).contains(&left), "{left}");
}

#[test]
fn a_pause_outlives_a_wipe() {
    let mut redis = Redis::start();
    let observed = Observed::on(&redis, QUOTA);
    spend(&redis, &observed, 1, 99);
    assert_eq!(observed.site.cli("pause day").code, 0);
    observed.wait_for_gauge("paused", "day", 1);
    redis.restart();
    wait_until("the pause", || observed.site.status("day")["state"] == "paused");
    assert_eq!(redis.len("day"), 0);
    assert_eq!(observed.site.json("resume day")["level"], 99);
}

const MORNING: &str = "[buckets.cron]\nmax = 50\ninitial = 0\ncron = '0 9 * * *'\n\
    [buckets.hourly]\nmax = 50\ninitial = 0\nrefill = 20\nevery = '1h'";

#[test]
fn a_second_daemons_memory_does_not_take_back_the_ticks_of_an_outage() {
    let redis = Redis::starting_at(at("2030-01-01T08:30:00Z"));
    let both =
        [(); 2].map(|()| Observed::on(&redis, &format!("{MORNING}\n[buckets.slow]\nmax = 4\n{NEVER}")));
    for observed in &both {
        observed.wait_for_gauge("level", "slow", 4);
        observed.daemon.signal(Signal::STOP);
    }
    redis.run::<()>("FLUSHALL");
    redis.set_time(at("2030-01-01T09:30:00Z"));
    for observed in &both {
        observed.daemon.signal(Signal::CONT);
        observed.wait_for_gauge("level", "cron", 50);
        observed.wait_for_gauge("level", "hourly", 20);
    }
    assert_eq!((redis.len("cron"), redis.len("hourly")), (50, 20));
}

#[test]
fn a_merge_keeps_the_ticks_that_a_daemon_unaware_of_the_rollback_credited() {
    let mut redis = Redis::starting_at(at("2030-01-01T08:30:00Z"));
    let config = MORNING.replace("initial = 0", "initial = 5");
    let knowing = Observed::on(&redis, &config);
    knowing.wait_for_gauge("level", "hourly", 5);
    redis.run::<()>("SAVE");
    for left in (0..5).rev() {
        // Each is a write, so that the record stays behind the remembered one.
        assert_eq!(knowing.site.json("resume hourly")["level"], left + 1);
        pop(&redis, "hourly", 1);
    }
    knowing.wait_for_gauge("level", "hourly", 0);
    knowing.daemon.signal(Signal::STOP);
    redis.restart();
    redis.set_time(at("2030-01-01T09:30:00Z"));
    Observed::on(&redis, &config).wait_for_gauge("level", "hourly", 25);
    knowing.daemon.signal(Signal::CONT);
    knowing.daemon.wait_for_log("mended from memory");
    redis.wait_for_len("hourly", 20);
}

#[test]
fn a_rollback_keeps_the_ticks_since_the_snapshot_but_not_what_was_taken() {
    let mut redis = Redis::starting_at(at("2030-01-01T08:30:00Z"));
    let observed = Observed::on(&redis, MORNING);
    wait_until("the records", || {
        redis.run::<i64>("EXISTS refilld:bucket:{cron} refilld:bucket:{hourly}") == 2
    });
    redis.run::<()>("SAVE");
    redis.set_time(at("2030-01-01T09:30:00Z"));
    for (list, level) in [("cron", 47), ("hourly", 17)] {
        pop(&redis, list, 3);
        observed.wait_for_gauge("level", list, level);
    }
    redis.restart();
    observed.daemon.wait_for_log("mended from memory");
    redis.wait_for_len("cron", 47);
    redis.wait_for_len("hourly", 17);
}

#[test]
fn when_redis_and_every_daemon_forget_a_bucket_starts_as_new() {
    let mut redis = Redis::start();
    spend(&redis, &Observed::on(&redis, QUOTA), 100, 0);
    redis.restart();
    let _new = Observed::on(&redis, QUOTA);
    redis.wait_for_len("day", 100);
}

#[test]
fn an_unreadable_record_stops_its_bucket_alone_and_says_what_to_do() {
    type Damage = fn(&mut Vec<u8>);
    let corrupt = "is corrupt; delete that key";
    let cases: [(Damage, &str); 4] = [
        (|record| *record = b"junk".into(), corrupt),
        (|record| record.truncate(30), corrupt),
        (|record| record[4..52].fill(0xff), corrupt),
        (|record| record[3] += 1, "from a newer refilld; upgrade this one"),
    ];
    let redis = Redis::start();
    let (before, mut connection) = (redis.now(), redis.connect());
    let observed = Observed::on(&redis, &format!("{QUOTA}\n[buckets.meter]\n{METER}"));
    let mut meter = Meter::start(&redis, "meter", before);
    for (done, (damage, advice)) in (1..).zip(cases) {
        let mut record: Vec<u8> = connection.get(RECORD).unwrap();
        damage(&mut record);
        let told = observed.daemon.count_in_log(advice);
        connection.set::<_, _, ()>(RECORD, &record).unwrap();
        pop(&redis, "day", 1);
        observed.wait_for_gauge("fault", "day", 1);
        assert_eq!(observed.daemon.count_in_log(advice), told + 1);
        let fault = observed.site.status("day")["fault"].to_string();
        assert!(fault.contains(advice) && fault.contains(RECORD), "{fault}");
        let take = observed.site.cli("take day");
        assert!(take.code == 70 && take.stderr.contains(advice), "{take:?}");
        meter.assert_exact(&redis);
        assert_eq!(connection.get::<_, Vec<u8>>(RECORD).unwrap(), record);

        // Following the advice forgets nothing.
        redis.run::<()>(&format!("DEL {RECORD}"));
        observed.wait_for_gauge("fault", "day", 0);
        assert_left(&redis, &observed, 100 - done);
    }
}
