//! The ACLs that docs/acl.md gives, read from there: each is enough, and none has a command to spare.

use std::collections::BTreeSet;

use crate::commands;
use crate::probes::{METER, Meter, NEVER};
use crate::support::{Cluster, Redis, Site, query, sentinel, wait_until};

const DOC: &str = include_str!("../../docs/acl.md");
const ALWAYS: &str = "Always";
const TICKETS: &str = "With tickets, `take --wait` or `exec`";
const FAMILIES: &str = "With members_set";

/// A user's rules under these comments of the doc.
fn rules(user: &str, cases: &[&str]) -> Vec<&'static str> {
    let (mut case, mut rules, lead) = ("", Vec::new(), format!("ACL SETUSER {user} "));
    for line in DOC.lines() {
        case = line.strip_prefix("# ").unwrap_or(case);
        if let Some(line) = line.strip_prefix(&lead).filter(|_| cases.contains(&case)) {
            rules.extend(line.split(' '));
        }
    }
    assert!(!rules.is_empty(), "the doc has no rules for {user}");
    rules
}

fn grant(redis: &Redis, user: &str, cases: &[&str]) -> Vec<&'static str> {
    let functions =
        if redis.has_functions() { "With functions (Redis 7 and later)" } else { "Without functions" };
    let rules = rules(user, &[cases, &[ALWAYS, functions]].concat());
    redis.try_run::<()>(&[&["ACL", "SETUSER", user], &rules[..]].concat()).unwrap();
    rules
}

fn site(user: &str, place: &str, config: &str) -> Site {
    let site = Site::with_redis(&format!("{place}\nusername = '{user}'\npassword_file = 'password'"), config);
    site.add("password", "PASSWORD");
    site
}

#[track_caller]
fn assert_nothing_denied(redis: &Redis) {
    assert_eq!(redis.run::<redis::Value>("ACL LOG"), redis::Value::Array(Vec::new()));
}

/// Since the last call of this, every command of the rules has run. The test's own commands are others.
#[track_caller]
fn assert_all_used(redis: &Redis, rules: &[&str]) {
    let stats: String = redis.run("INFO commandstats");
    // Redis 6 counts a command's subcommands as one.
    let used = |name: &&str| {
        [*name, name.split('|').next().unwrap()]
            .iter()
            .any(|name| stats.contains(&format!("cmdstat_{name}:")))
    };
    let spare: BTreeSet<_> =
        rules.iter().filter_map(|rule| rule.strip_prefix('+')).filter(|name| !used(name)).collect();
    assert_eq!(spare, BTreeSet::new());
    assert_nothing_denied(redis);
    redis.run::<()>("CONFIG RESETSTAT");
}

#[test]
fn the_documented_users_on_one_server() {
    let redis = Redis::start();
    let extra = [FAMILIES, "With a database other than 0", TICKETS];
    let [daemon_rules, cli_rules, popper_rules, consumer_rules] =
        ["daemon", "operator", "popper", "consumer"].map(|user| grant(&redis, user, &extra));
    let place = format!("url = {:?}\ndatabase = 2", redis.url());
    let config = format!(
        "{}[buckets.foreign]\nkey = 'vendor:foreign'\nmax = 1\n{NEVER}\n\
        [buckets.live]\nkey = 'vendor:live'\nmax = 2\n{NEVER}\nmembers_set = 'vendor:hosts'\n\
        [buckets.one]\nkey = 'vendor:one'\nconcurrent = 1\nlease = '1s'\n",
        commands::config()
    );
    let gone = |max| format!("{config}[buckets.gone]\nkey = 'vendor:gone'\nmax = {max}\n{NEVER}\n");
    let length = |list: &str| redis.run::<Vec<String>>(&format!("LRANGE vendor:{list} 0 -1")).len();
    let expires = || redis.run::<i64>("PTTL refilld:bucket:{vendor:gone}") > 0;
    for line in ["SELECT 2", "APPEND vendor:foreign text", "SADD vendor:hosts a", "CONFIG RESETSTAT"] {
        redis.run::<()>(line);
    }

    let served = site("daemon", &place, &gone(9));
    let daemon = served.run();
    wait_until("the buckets", || ["slow", "crawl:d", "live:a", "gone"].map(length) == [10, 3, 2, 9]);
    daemon.wait_for_log("holds a string");
    for (config, removed) in [(&config, true), (&gone(5), false), (&config, true)] {
        served.reload(&daemon, config);
        wait_until("the edit", || expires() == removed);
    }
    wait_until("the scripts", || redis.run("HEXISTS refilld:scripts acquire"));
    // The second ticket waits for the first one's lease. It never asks again.
    let acquire = |ticket: &str, list: &str| {
        let sha: String = redis.run("HGET refilld:scripts acquire");
        redis.run::<bool>(&format!("EVALSHA {sha} 2 refilld:ticket:{ticket} vendor:{list} 1"))
    };
    redis.run::<()>("ZADD refilld:holders:{vendor:one} 1 expired");
    assert_eq!(["a", "b"].map(|ticket| acquire(ticket, "one")), [true, false]);
    wait_until("an unheard grant to be undone", || !redis.run::<bool>("EXISTS refilld:state:b"));
    daemon.stop();
    assert_all_used(&redis, &daemon_rules);

    let operator = site("operator", &place, &gone(5));
    redis.run::<()>("SCRIPT FLUSH");
    commands::tour_without_daemon(&operator);
    assert_eq!(operator.json("take live:a")["remaining"], 1);
    assert_eq!(operator.json("reset gone")["level"], 5);
    // A refusal asks whether any daemon is alive, once a full bucket's tick is overdue.
    std::thread::sleep(std::time::Duration::from_millis(1_300));
    assert_eq!([(); 2].map(|()| operator.cli("take fast").code), [0, 1]);
    redis.run::<()>("ZADD refilld:holders:{vendor:one} 1 expired");
    let mut holder = operator.spawn(&mut operator.command(&["exec", "one", "--", "sleep", "0.6"]));
    wait_until("the slot", || redis.run("ZCOUNT refilld:holders:{vendor:one} 2 +inf"));
    assert_eq!((operator.cli("exec one -- true").code, holder.wait().code()), (0, Some(0)));
    assert_all_used(&redis, &cli_rules);

    let daemon = served.run();
    let loaded = format!("SCRIPT EXISTS {}", redis.run::<Vec<String>>("HVALS refilld:scripts").join(" "));
    wait_until("the scripts", || !redis.run::<Vec<bool>>(&loaded).contains(&false));
    daemon.stop();
    redis.run::<()>("CONFIG RESETSTAT");
    let sign_in = |user| {
        let mut connection = redis.connect();
        query::<()>(&mut connection, &["AUTH", user, "PASSWORD"]).unwrap();
        query::<()>(&mut connection, &["SELECT", "2"]).unwrap();
        move |line: &str| query::<redis::Value>(&mut connection, &line.split(' ').collect::<Vec<_>>())
    };
    for user in ["popper", "consumer"] {
        let mut run = sign_in(user);
        for line in ["RPOP vendor:slow", "BRPOP vendor:slow 1", "EXISTS refilld:alive"] {
            assert_ne!(run(line).unwrap(), redis::Value::Nil, "{line}");
        }
        if user == "popper" {
            assert_all_used(&redis, &popper_rules);
        }
    }
    let mut run = sign_in("consumer");
    let mut call = |name: &str, rest: &str| match redis.has_functions() {
        true => run(&format!("FCALL refilld_{name} {rest}")),
        false => {
            let sha: String = redis::from_redis_value(run(&format!("HGET refilld:scripts {name}"))?)?;
            run(&format!("EVALSHA {sha} {rest}"))
        }
    };
    for (name, rest) in [
        ("take", "1 vendor:slow 2"),
        ("adjust", "1 vendor:slow 1"),
        ("backoff", "1 vendor:slow 100"),
        ("allow_user", "1 refilld:limit:user:bob"),
        ("acquire", "2 refilld:ticket:c vendor:one 0"),
        ("acquire", "2 refilld:ticket:c vendor:one 0"),
    ] {
        assert_eq!(call(name, rest), Ok(redis::Value::Int(1)), "{name}");
    }
    assert_eq!(call("acquire", "2 refilld:ticket:d vendor:one 0"), Ok(redis::Value::Int(0)));
    redis.run::<()>("ZADD refilld:holders:{vendor:one} 1 expired");
    wait_until("the lease to run out", || {
        call("acquire", "2 refilld:ticket:d vendor:one 0") == Ok(redis::Value::Int(1))
    });
    assert_eq!(call("release", "1 refilld:ticket:c"), Ok(redis::Value::Int(1)));
    assert_eq!(call("alive", "1 refilld:alive"), Ok(redis::Value::Int(0)));
    assert!(call("take", "1 vendor:foreign 1").unwrap_err().to_string().contains("holds a string"));
    assert_all_used(&redis, &consumer_rules);
}

#[test]
fn the_documented_users_on_a_cluster() {
    let cluster = Cluster::start();
    for node in &cluster.nodes {
        ["daemon", "operator"]
            .iter()
            .for_each(|user| drop(grant(node, user, &["On Cluster", FAMILIES, TICKETS])));
    }
    let [served, operator] =
        ["daemon", "operator"].map(|user| site(user, &cluster.setting(), &commands::config()));
    let _daemon = served.run();
    commands::tour(&operator);

    let from = cluster.nodes.iter().position(|node| node.port == cluster.owner("vendor:slow").port).unwrap();
    cluster.begin_move("vendor:slow", from, (from + 1) % 3);
    cluster.move_keys("vendor:slow", from, (from + 1) % 3);
    assert_eq!(operator.json("take slow")["remaining"], 9);
    cluster.nodes.iter().for_each(assert_nothing_denied);
}

#[test]
fn the_documented_user_on_a_sentinel() {
    let primary = Redis::start();
    let sentinel = sentinel(&primary, "");
    let rules = rules("watcher", &["On each Sentinel"]);
    sentinel.try_run::<()>(&[&["ACL", "SETUSER", "watcher"], &rules[..]].concat()).unwrap();
    let node = format!("redis://watcher:PASSWORD@127.0.0.1:{}", sentinel.port);
    grant(&primary, "daemon", &[]);
    let site =
        site("daemon", &format!("sentinel = {{ master = 'main', nodes = [{node:?}] }}"), &commands::config());
    let _daemon = site.run();
    primary.wait_for_len("vendor:slow", 10);
    assert!(sentinel.run::<String>("CLIENT LIST").contains("user=watcher"));
    [&primary, &sentinel].into_iter().for_each(assert_nothing_denied);
}

#[test]
fn a_missing_command_is_one_outage_and_not_one_for_each_retry() {
    let redis = Redis::start();
    grant(&redis, "daemon", &[]);
    redis.run::<()>("ACL SETUSER daemon -mset");
    let served = site("daemon", &format!("url = {:?}", redis.url()), &commands::config());
    let daemon = served.start();
    daemon.wait_for_log("@user_script");
    let (logged, connections) = (daemon.log(), || redis.info::<i64>("total_connections_received"));
    let before = connections();
    wait_until("many retries", || connections() > before + 10);
    assert_eq!(daemon.count_in_log("Redis at"), logged.matches("Redis at").count(), "{}", daemon.log());
    redis.run::<()>("ACL SETUSER daemon +mset");
    redis.wait_for_len("vendor:slow", 10);
}

#[test]
fn a_forbidden_list_holds_up_no_other() {
    let redis = Redis::start();
    ["daemon", "operator"].iter().for_each(|user| drop(grant(&redis, user, &[])));
    let config = format!("[buckets.meter]\nkey = 'vendor:meter'\n{METER}\n[buckets.secret]\n{METER}");
    let [served, operator] =
        ["daemon", "operator"].map(|user| site(user, &format!("url = {:?}", redis.url()), &config));
    let (before, daemon) = (redis.now(), served.run());
    let mut meter = Meter::start(&redis, "vendor:meter", before);
    daemon.wait_for_log("secret: cannot refill: NOPERM");
    meter.assert_exact(&redis);
    let status = operator.json("status");
    assert!(status["buckets"][0]["state"] == "ok" && status["buckets"][1]["state"] == "fault", "{status}");
    assert_eq!((redis.len("secret"), daemon.count_in_log("cannot refill")), (0, 1));

    redis.run::<()>("ACL SETUSER daemon ~secret");
    wait_until("the bucket", || redis.len("secret") > 0);
    daemon.wait_for_log("secret: the bucket is mended");
    meter.assert_exact(&redis);
}
