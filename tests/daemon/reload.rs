//! Edits to a running daemon's config.

use std::fs;
use std::os::unix::fs::symlink;

use refilld::protocol::record::Record;

use crate::support::{Redis, Signal, Site, wait_until};

fn bucket(max: i64) -> String {
    format!("buckets.b = {{ cron = '@yearly', max = {max} }}\n")
}

#[test]
fn every_way_of_saving_is_noticed() {
    let redis = Redis::start();
    let site = Site::new(&redis, &bucket(100));
    let daemon = site.run();
    redis.wait_for_len("b", 100);

    site.write(&bucket(90));
    redis.wait_for_len("b", 90);
    fs::rename(site.add("new", site.text(&bucket(80))), site.path()).unwrap();
    redis.wait_for_len("b", 80);

    // Kubernetes links each file through `..data`, and swaps that link.
    let folder = site.folder.path();
    for (version, max) in [("..v1", 70), ("..v2", 60)] {
        site.add(&format!("{version}/refilld.toml"), site.text(&bucket(max)));
        symlink(version, folder.join("..next")).unwrap();
        fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
        if max == 70 {
            symlink("..data/refilld.toml", folder.join("link")).unwrap();
            fs::rename(folder.join("link"), site.path()).unwrap();
        }
        redis.wait_for_len("b", max);
    }
    assert_eq!(daemon.count_in_log("reloaded: changed b"), 4);
}

#[test]
fn included_files_are_watched_as_they_come_change_and_go() {
    let redis = Redis::start();
    let site = Site::new(&redis, "include = ['conf.d/*.toml']\nbuckets.main = { rate = '1/s' }");
    let daemon = site.run();
    let path = site.add("conf.d/b.toml", bucket(9));
    redis.wait_for_len("b", 9);
    site.add("conf.d/b.toml", "[buckets.b]\nmax = ");
    daemon.wait_for_log("b.toml:2: this is not valid TOML");
    site.add("conf.d/b.toml", bucket(4));
    redis.wait_for_len("b", 4);
    fs::remove_file(path).unwrap();
    daemon.wait_for_log("reloaded: removed b");
}

#[test]
fn a_bad_edit_changes_nothing() {
    let redis = Redis::start();
    let site = Site::new(&redis, "buckets.b = { every = '50ms', max = 9 }");
    let daemon = site.run();
    for (config, cause) in [
        ("", "nothing to serve"),
        ("buckets.b = { every = '50ms', max = 2, mxa = 1 }", "did you mean \"max\""),
    ] {
        site.reload(&daemon, config);
        daemon.wait_for_log(cause);
        redis.drain("b");
        redis.wait_for_len("b", 9);
    }
}

#[test]
fn a_good_edit_keeps_every_other_buckets_level_and_quota() {
    let redis = Redis::start();
    let other = "buckets.other = { cron = '@yearly', max = 50, quota = { limit = 80, within = '24h' } }\n";
    let site = Site::new(&redis, &format!("{other}{}", bucket(100)));
    let daemon = site.run();
    redis.wait_for_len("other", 50);
    redis.run::<()>("RPOP other 20");
    site.reload(&daemon, &format!("{other}{}buckets.new = {{ rate = '1/s' }}", bucket(10)));
    daemon.wait_for_log("reloaded: added new; changed b");
    redis.wait_for_len("b", 10);
    redis.wait_for_len("new", 1);
    let status = site.status("other");
    assert_eq!((&status["level"], &status["quota_left"]), (&30.into(), &60.into()));
}

#[test]
fn a_removed_bucket_is_remembered_until_forgetting_it_is_safe() {
    let redis = Redis::start();
    let (stays, goes) = ("buckets.stays = { rate = '1/s' }\n", "buckets.b = { every = '366d', max = 5 }");
    let site = Site::new(&redis, &format!("{stays}{goes}"));
    let daemon = site.run();
    redis.wait_for_len("b", 5);
    redis.run::<()>("RPOP b 3");
    site.reload(&daemon, stays);
    redis.wait_for_len("b", 0);
    assert!(redis.run::<i64>("TTL refilld:bucket:{b}") >= 366 * 86_400);

    site.reload(&daemon, &format!("{stays}{goes}"));
    redis.wait_for_len("b", 2);
    assert_eq!(
        (redis.run::<i64>("TTL refilld:bucket:{b}"), site.status("b")["total_taken"].as_i64()),
        (-1, Some(3))
    );

    // The key is free for other uses at once.
    site.reload(&daemon, stays);
    redis.wait_for_len("b", 0);
    redis.run::<()>("LPUSH b job");
    assert_eq!(redis.run::<i64>("TTL b"), -1);
}

#[test]
fn a_daemon_that_still_serves_a_removed_bucket_takes_it_back() {
    let redis = Redis::start();
    let config = "buckets.stays.rate = '1/s'\nbuckets.b = { cron = '@yearly', max = 5, initial = 0 }";
    let sites = [Site::new(&redis, config), Site::new(&redis, config)];
    let expires = || redis.run::<i64>("PTTL refilld:bucket:{b}") > 0;
    let owner = sites[0].run();
    wait_until("the record", || redis.run("EXISTS refilld:bucket:{b}"));
    let standby = sites[1].run();
    redis.wait_for_time(redis.now() + 2_100);
    // Frozen, so that the expiry lasts long enough to be seen.
    standby.signal(Signal::STOP);
    sites[0].reload(&owner, "buckets.stays.rate = '1/s'");
    wait_until("the removal", expires);
    standby.signal(Signal::CONT);
    wait_until("the expiry to go", || redis.run::<i64>("PTTL refilld:bucket:{b}") == -1);
}

#[test]
fn a_move_to_another_redis_takes_the_buckets_state_along() {
    let (old, new) = (Redis::start(), Redis::start());
    let config = |redis: &Redis| format!("{}redis.url = '{}'", bucket(10), redis.url());
    let site = Site::verbatim(config(&old));
    let daemon = site.run();
    old.wait_for_len("b", 10);
    old.run::<()>("RPOP b 6");
    wait_until("the daemon to count them", || {
        Record::decode(&old.run::<Vec<u8>>("GET refilld:bucket:{b}")).unwrap().state.level == 4
    });
    site.reload(&daemon, &config(&new));
    daemon.wait_for_log("reloaded: changed [redis]");
    new.wait_for_len("b", 4);
}
