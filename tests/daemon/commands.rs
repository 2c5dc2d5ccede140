//! The operator's commands.

use serde_json::json;

use crate::support::{Daemon, Redis, Site, wait_until};

const CONFIG: &str = "
buckets.api = { key = 'vendor:api', cron = '@yearly', max = 10, quota = { limit = 25, within = '24h' } }
buckets.crawl = { cron = '@yearly', max = 2, members = ['a.example', 'b.example'] }
limits.user = { rates = ['3/h'], overrides.root = 'unlimited' }";

fn started() -> (Redis, Site, Daemon) {
    let redis = Redis::start();
    let site = Site::new(&redis, CONFIG);
    let daemon = site.run();
    for (list, length) in [("vendor:api", 10), ("crawl:a.example", 2), ("crawl:b.example", 2)] {
        redis.wait_for_len(list, length);
    }
    (redis, site, daemon)
}

#[test]
fn a_session_of_commands_says_and_does_the_right_things() {
    let (_redis, site, _daemon) = started();
    let session = [
        ("take api -n 7", 0, "Took 7 tokens; 3 left."),
        ("take api -n 4", 1, "Refused: 3 left"),
        ("take api -n 11", 2, "can never be granted"),
        ("add api 100", 0, "Added 7 to api, which now has 10."),
        ("pause api", 0, "Paused api until it is resumed."),
        ("take api", 1, "Refused: 0 left"),
        ("status api", 0, "api        10   10"),
        ("resume api", 0, "Resumed api with 10 tokens."),
        ("take api -n 10", 0, "0 left"),
        ("reset api", 0, "Reset api to 8."),
        ("take crawl:a.example -n 2", 0, "0 left"),
        ("reset crawl", 0, "Reset crawl (2 members) to 4."),
        ("take user:alice -n 3", 0, "0 left"),
        ("take user:alice", 1, "try again in "),
        ("take user:alice -n 4", 2, "can never be granted"),
        ("take user:root", 0, "Took 1 token; there is no limit."),
        ("reset user", 2, "name a subject"),
        ("pause user", 2, "has only"),
        ("reset user:alice", 0, "Reset user:alice."),
        ("status user:alice", 0, "user:alice has 3 left."),
        ("take apo", 2, "did you mean \"api\"?"),
        ("take vendor:api", 0, "7 left"),
        ("spend api 5", 0, "Counted 5 in the quotas of api."),
        ("take crawl", 2, "name a member"),
        ("pause crawl:a.exmaple", 2, "did you mean \"a.example\"?"),
        ("pause user:alice", 2, "has only"),
        ("take api -n 0", 2, "invalid value"),
        ("pause api --for 5", 2, "needs a unit"),
    ];
    for (line, code, text) in session {
        let outcome = site.cli(line);
        assert!(
            outcome.code == code && format!("{}{}", outcome.stdout, outcome.stderr).contains(text),
            "{line}: {outcome:?}"
        );
    }
}

#[test]
fn status_says_when_no_daemon_is_alive_and_when_redis_is_not() {
    let (mut redis, site, daemon) = started();
    wait_until("the heartbeat", || site.cli("status").stdout.contains("1 daemon is alive"));
    redis.run::<()>("RPOP vendor:api 4");
    daemon.stop();
    wait_until("the heartbeat to go", || site.cli("status").stdout.contains("NO DAEMON IS ALIVE"));
    let status = site.json("status");
    assert_eq!((&status["daemons"], status["buckets"].as_array().unwrap().len()), (&json!([]), 3));
    assert_eq!(status["buckets"][0]["quotas"], json!([{ "limit": 25, "used": 4 }]));
    redis.kill();
    assert_eq!(["status", "take api", "add api 1", "pause api"].map(|line| site.cli(line).code), [69; 4]);
}

#[test]
fn a_pause_outlives_a_restart_and_ends_on_time() {
    let (redis, site, daemon) = started();
    site.json("pause api");
    daemon.stop();
    let _daemon = site.run();
    assert_eq!((site.status("api")["state"].clone(), redis.len("vendor:api")), ("paused".into(), 0));
    let before = redis.now();
    site.json("pause api --for 1500ms");
    redis.wait_for_len("vendor:api", 10);
    assert!(redis.now() >= before + 1_500);
}

#[test]
fn a_waiting_take_keeps_its_place_and_a_time_out_loses_nothing() {
    let (redis, site, _daemon) = started();
    redis.drain("vendor:api");
    assert_eq!(site.cli("take api --wait 100ms").code, 1);

    let mut waiters = [1, 2].map(|place| {
        let waiter = site.spawn(&mut site.command(&["take", "api", "--wait"]));
        wait_until("a place in line", || redis.info::<i64>("blocked_clients") == place);
        waiter
    });
    for waiter in &mut waiters {
        assert!(!waiter.has_ended());
        assert_eq!(site.json("add api 1")["added"], 1);
        assert_eq!(waiter.wait().code(), Some(0));
    }
    let mut several = site.spawn(&mut site.command(&["take", "api", "-n", "3", "--wait", "30s"]));
    site.json("add api 4");
    assert_eq!((several.wait().code(), redis.len("vendor:api")), (Some(0), 1));
}

#[test]
fn a_large_reset_is_delivered_with_no_daemon() {
    let redis = Redis::start();
    let site = Site::new(&redis, "buckets.b = { cron = '@yearly', max = 70_000, initial = 0 }");
    assert_eq!(site.json("reset b")["added"], 70_000);
    assert_eq!(redis.len("b"), 70_000);
}

#[test]
fn status_shows_a_tagged_list_a_spent_quota_and_a_family_with_no_members() {
    let redis = Redis::start();
    let config = "buckets.words = { key = '{llm}:tokens', quota = { limit = 5, within = '2h' } }
        buckets.crawl = { rate = '1/s', members_set = 'hosts' }";
    let site = Site::new(&redis, config);
    let _daemon = site.run();
    redis.wait_for_len("{llm}:tokens", 5);
    site.json("take words -n 5");
    let status = site.cli("status {llm}:tokens").stdout;
    assert!(status.contains("words") && status.contains("quota spent (5 within 2h) for 2h"), "{status}");
    assert!(
        ["status", "status crawl"].iter().all(|line| site.cli(line).stdout.contains("crawl has no members"))
    );
    redis.try_run::<()>(&["SADD", "hosts", ""]).unwrap();
    for status in ["status", "status crawl"].map(|line| site.cli(line).stdout) {
        assert!(status.contains("is empty") && !status.contains("no members"), "{status}");
    }
}

#[test]
fn spend_counts_in_a_strict_rate() {
    let redis = Redis::start();
    let site = Site::new(&redis, "buckets.b.rate = '100/100h'\nbuckets.classic = { rate = '1/s', max = 5 }");
    let _daemon = site.run();
    redis.wait_for_len("b", 1);
    site.json("spend b 100");
    redis.wait_for_len("b", 0);
    assert_eq!(site.cli("spend classic 1").code, 2);
}
