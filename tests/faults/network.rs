//! Faults between refilld and a healthy server.

use std::thread::sleep;
use std::time::Duration;

use crate::probes::{METER, Meter, NEVER};
use crate::proxy::{Loss, Proxy};
use crate::recovery::Rig;
use crate::support::{Redis, Site, free_port, wait_until};

#[test]
fn a_network_that_goes_silent_and_returns() {
    let rig = Rig::start();
    rig.proxy.mute();
    rig.suffer();
    rig.proxy.mend();
    rig.assert_recovers("silent network");
}

#[test]
fn connections_that_go_silent_for_ever() {
    let rig = Rig::start();
    rig.proxy.mute();
    rig.proxy.mend();
    rig.assert_recovers("silent connection");
}

#[test]
fn a_silent_connection_is_noticed_while_every_bucket_sleeps() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let site = Site::with_redis(&proxy.setting(), "[buckets.idle]\nmax = 5\nevery = '100ms'");
    let daemon = site.run();
    // The daemon also watches one key of its own.
    wait_until("the bucket to sleep", || redis.info::<i64>("tracking_total_keys") > 1);
    proxy.mute();
    proxy.mend();
    assert_eq!(redis.drain("idle"), 5);
    redis.wait_for_len("idle", 5);
    daemon.wait_for_log("no answer in time");
}

fn lose_a_commits_reply(loss: Loss, fault: &str) {
    let mut rig = Rig::start();
    rig.meter.drain(&rig.redis);
    rig.proxy.lose_reply_to("{meter}", loss);
    wait_until("the loss", || rig.proxy.lost() == 1);
    if loss == Loss::HangUp {
        rig.observed.daemon.wait_for_log("lost Redis");
    } else {
        // The commit itself does reach Redis, and must not pass for the recovery.
        sleep(Duration::from_millis(20));
    }
    rig.assert_recovers(fault);
}

#[test]
fn a_commit_whose_reply_is_lost_counts_once() {
    lose_a_commits_reply(Loss::HangUp, "lost reply, connection closed");
}

#[test]
fn a_commit_whose_reply_never_comes_counts_once() {
    lose_a_commits_reply(Loss::Silence, "lost reply, connection silent");
}

#[test]
fn replies_that_come_too_late_count_once_and_a_slow_network_still_serves() {
    let rig = Rig::start();
    rig.proxy.delay_replies(Duration::from_millis(650));
    rig.observed.daemon.wait_for_log("no answer in time");
    // The old connection is gone, so this refill comes through one that was made on the slow network.
    sleep(Duration::from_millis(100));
    rig.meter.assert_catches_up(&rig.redis);
}

#[test]
fn a_command_that_spends_or_adds_is_never_sent_twice() {
    let redis = Redis::start();
    let config =
        format!("[buckets.slow]\nmax = 100\ninitial = 50\n{NEVER}\n[limits.user]\nrates = ['9/100d']");
    let (direct, proxy) = (Site::new(&redis, &config), Proxy::to(redis.port));
    let (_daemon, site) = (direct.run(), Site::with_redis(&proxy.setting(), &config));
    redis.wait_for_len("slow", 50);
    // The lost reply must be that of the command itself, and not NOSCRIPT.
    for line in ["take slow", "take slow --wait", "add slow 2", "take user:other"] {
        assert_eq!(direct.cli(line).code, 0);
    }
    let cases = [
        ("add slow 7", "\r\nadd\r\n", Loss::HangUp, 57),
        ("take slow -n 3", "EVALSHA", Loss::HangUp, 54),
        ("take slow -n 2 --wait", "EVALSHA", Loss::HangUp, 52),
        ("take user:ann -n 2", "EVALSHA", Loss::HangUp, 52),
        ("add slow 5", "\r\nadd\r\n", Loss::Silence, 57),
    ];
    for (done, (line, request, loss, length)) in cases.into_iter().enumerate() {
        proxy.lose_reply_to(request, loss);
        let outcome = site.cli(line);
        assert_eq!((outcome.code, proxy.lost()), (69, done + 1), "{line}: {outcome:?}");
        assert_eq!(redis.len("slow"), length, "{line}");
    }
    assert_eq!(direct.json("status user:ann")["remaining"], 7);
}

#[test]
fn a_waiting_take_whose_last_try_gets_no_reply_is_not_reported_as_refused() {
    let redis = Redis::start();
    let config = format!("[buckets.slow]\nmax = 5\ninitial = 1\n{NEVER}");
    let (direct, proxy) = (Site::new(&redis, &config), Proxy::to(redis.port));
    let _daemon = direct.run();
    redis.wait_for_len("slow", 1);
    assert_eq!(direct.cli("take slow").code, 0);
    proxy.lose_reply_to("\r\nDETAIL\r\n", Loss::HangUp);
    let outcome = Site::with_redis(&proxy.setting(), &config).cli("take slow --wait 50ms");
    assert_eq!((outcome.code, proxy.lost()), (69, 1), "{outcome:?}");
}

#[test]
fn a_daemon_started_before_redis_waits_for_it() {
    let mut redis = Redis::stopped(&[]);
    let site = Site::new(&redis, &format!("[buckets.slow]\nmax = 4\n{NEVER}"));
    let daemon = site.start();
    daemon.wait_for_log("waiting for Redis");
    redis.launch();
    redis.wait_for_len("slow", 4);
}

/// `REFILLD_TEST_OUTAGE` makes it last this many seconds.
#[test]
fn memory_stays_flat_through_an_outage() {
    let seconds = std::env::var("REFILLD_TEST_OUTAGE").map_or(6, |seconds| seconds.parse().unwrap());
    let redis = Redis::start();
    let (proxy, before) = (Proxy::to(redis.port), redis.now());
    redis.run::<()>(&format!("SADD hosts{}", (0..500).map(|n| format!(" {n}")).collect::<String>()));
    let config = format!(
        "[buckets.meter]\n{METER}\n\
        [buckets.crawl]\nmax = 100_000\ninitial = 0\nrate = '10/s'\nmembers_set = 'hosts'"
    );
    let site = Site::with_redis(&proxy.setting(), &config);
    let daemon = site.run();
    let mut meter = Meter::start(&redis, "meter", before);
    wait_until("the members", || redis.len("crawl:0") > 2 && redis.len("crawl:499") > 2);

    proxy.mute();
    daemon.wait_for_log("lost Redis");
    let (first, mut highest) = (daemon.memory("VmRSS"), 0);
    for second in 0..seconds {
        // Connections hang in the first half, and are refused in the second.
        if second == seconds / 2 {
            proxy.point_at(free_port());
        }
        sleep(Duration::from_secs(1));
        highest = highest.max(daemon.memory("VmRSS"));
        assert!(proxy.open_connections() <= 20, "connections pile up");
    }
    println!("outage\t{seconds} s\tresident {first} KiB, then at most {highest} KiB");
    assert!(highest <= first + 2_048, "from {first} KiB to {highest} KiB");
    proxy.point_at(redis.port);
    proxy.mend();
    // After a long outage, the missed ticks come in several calls.
    wait_until("the missed ticks", || redis.len("meter") >= 100 * seconds);
    meter.assert_exact(&redis);
}

fn gets_nine_tenths_or_a_warning_at_50_ms(terms: &str) {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    proxy.delay_replies(Duration::from_millis(50));
    let daemon = Site::with_redis(&proxy.setting(), &format!("[buckets.b]\n{terms}")).run();
    let pop_for = |millis: i64| {
        let end = redis.now() + millis;
        std::iter::repeat_with(|| redis.run::<()>("BRPOP b 20")).take_while(|()| redis.now() < end).count()
    };
    pop_for(2_000);
    wait_until("90% of the rate", || {
        pop_for(5_000) >= 450 || daemon.log().contains("steady demand gets only")
    });
}

#[test]
fn a_distant_redis_gets_a_classic_rate() {
    gets_nine_tenths_or_a_warning_at_50_ms("rate = '100/s'\nmax = 5");
}

#[test]
fn a_distant_redis_gets_a_strict_rate() {
    gets_nine_tenths_or_a_warning_at_50_ms("rate = '100/s'");
}

#[test]
fn a_bucket_that_falls_short_of_its_rate_says_so_once() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    proxy.delay_replies(Duration::from_millis(300));
    let daemon = Site::with_redis(&proxy.setting(), "[buckets.b]\nrate = '20/s'").run();
    // A refund leaves its count in the record for good, and is no reason for a shortfall.
    wait_until("the refund", || redis.call::<()>("adjust", &["b"], &["1"]).is_ok());
    wait_until("the warning", || {
        redis.run::<()>("BRPOP b 1");
        daemon.log().contains("b: steady demand gets only")
    });
    assert_eq!(daemon.count_in_log("steady demand"), 1);
}
