//! One list for each member.

use crate::support::{Redis, Site, wait_until};

#[test]
fn a_set_is_followed_and_a_removed_member_is_cleaned_up() {
    let redis = Redis::start();
    let site = Site::new(&redis, "buckets.crawl = { rate = '10/s', max = 2, members_set = 'hosts' }");
    let _daemon = site.run();
    redis.run::<()>("SADD hosts a b");
    redis.wait_for_len("crawl:a", 2);
    // The size stays the same, so only a look at the members shows this.
    redis
        .try_run::<()>(&[
            "EVAL",
            "redis.call('SREM', 'hosts', 'a') redis.call('SADD', 'hosts', 'c')",
            "1",
            "hosts",
        ])
        .unwrap();
    redis.wait_for_len("crawl:c", 2);
    wait_until("the keys of the removed member to go", || {
        redis.run::<i64>("EXISTS crawl:a refilld:bucket:{crawl:a}") == 0
    });
    assert_eq!(redis.len("crawl:b"), 2);
}

#[test]
fn a_large_set_is_read_in_pages_and_only_when_it_changes() {
    let redis = Redis::start();
    redis.run::<()>(&format!(
        "SADD hosts {}",
        (0..5_000).map(|i| format!("h{i}")).collect::<Vec<_>>().join(" ")
    ));
    let _daemon = Site::new(&redis, "buckets.crawl = { rate = '1/s', members_set = 'hosts' }").run();
    wait_until("every member's keys", || redis.run::<i64>("DBSIZE") >= 10_003);
    wait_until("a second with no scan", || {
        let scans = redis.calls_of("sscan");
        redis.wait_for_time(redis.now() + 1_100);
        redis.calls_of("sscan") == scans
    });
    assert!(redis.calls_of("sscan") >= 4 && redis.calls_of("smembers") == 0);
}

#[test]
fn an_ordinary_bucket_overrides_a_member_until_it_is_removed() {
    let redis = Redis::start();
    let family = "buckets.crawl = { rate = '50/s', max = 2, members = ['a', 'b'] }\n";
    let site =
        Site::new(&redis, &format!("{family}buckets.vip = {{ key = 'crawl:b', rate = '50/s', max = 7 }}"));
    let daemon = site.run();
    redis.wait_for_len("crawl:a", 2);
    redis.wait_for_len("crawl:b", 7);
    assert_eq!(site.status("crawl:b")["max"], 7);
    site.reload(&daemon, family);
    redis.wait_for_len("crawl:b", 2);
    assert_eq!(redis.run::<i64>("TTL crawl:b"), -1);
}

#[test]
fn members_stay_text_and_a_bad_one_stops_no_other() {
    let redis = Redis::start();
    let members = [
        "two words",
        "it's \"q\"",
        "{tag}",
        "a}b",
        "{}",
        "日本語",
        "]] return 1 --",
        "x:y",
        "\u{1b}[2J\nforged",
    ];
    redis.try_run::<()>(&[&["SADD", "hosts", "", "queue"], &members[..]].concat()).unwrap();
    redis.send::<()>(redis::cmd("SADD").arg("hosts").arg(b"\xff")).unwrap();
    redis.run::<()>("RPUSH crawl:queue job");
    let site = Site::new(&redis, "buckets.crawl = { cron = '@yearly', max = 2, members_set = 'hosts' }");
    let daemon = site.run();
    daemon.wait_for_log("crawl: cannot serve 2 members");
    daemon.wait_for_log("crawl:queue: cannot refill");
    for member in members {
        redis.wait_for_len(&format!("crawl:{member}"), 2);
        assert!(
            site.command(&["take", &format!("crawl:{member}"), "-n", "2"]).output().unwrap().status.success(),
            "{member}"
        );
    }
    let status = site.cli("status").stdout;
    assert!(
        status.contains(r"crawl:\u{1b}[2J\nforged")
            && status.contains("is not UTF-8")
            && !status.contains('\u{1b}'),
        "{status}"
    );
}

#[test]
fn a_set_that_cannot_be_read_leaves_the_members_as_they_were() {
    let redis = Redis::start();
    redis.run::<()>("SADD hosts a");
    let daemon = Site::new(&redis, "buckets.crawl = { rate = '50/s', max = 2, members_set = 'hosts' }").run();
    redis.wait_for_len("crawl:a", 2);
    redis.run::<()>("SET hosts oops");
    daemon.wait_for_log("cannot read the set of members");
    redis.drain("crawl:a");
    redis.wait_for_len("crawl:a", 2);
}

#[test]
fn a_familys_name_means_only_its_members() {
    let redis = Redis::start();
    let config = "buckets.api = { cron = '@yearly', max = 2, members = ['a', 'b'] }
        buckets.vip = { key = 'api:b', cron = '@yearly', max = 7 }
        buckets.search = { key = 'api:search', cron = '@yearly', max = 50 }";
    assert_eq!(Site::new(&redis, config).json("reset api")["level"], 2 + 7);
}
