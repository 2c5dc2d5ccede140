//! Sockets, passwords, databases and prefixes, and servers that refuse some commands.

use crate::commands;
use crate::probes::{METER, Meter, NEVER, pop, wait_for_daemons};
use crate::support::{Redis, Site, wait_for, wait_until};

#[test]
fn every_command_over_a_unix_socket() {
    let redis = Redis::with(&["--unixsocket", "redis.sock"]);
    let url = format!("url = 'unix://{}'", redis.folder().join("redis.sock").display());
    let site = Site::with_redis(&url, &commands::config());
    let _daemon = site.run();
    commands::tour(&site);
}

#[test]
fn a_wrong_password_is_mended_on_either_side_and_never_printed() {
    let redis = Redis::start();
    redis.run::<()>("ACL SETUSER app on >first-secret ~* +@all");
    let setting = format!("url = {:?}\nusername = 'app'\npassword_file = 'password'", redis.url());
    let site = Site::with_redis(&setting, &format!("[buckets.meter]\n{METER}"));
    site.add("password", "wrong-secret\n");
    let (before, daemon) = (redis.now(), site.start());
    let refusal = "refused the user name or the password";
    daemon.wait_for_log(refusal);
    let outcome = site.cli("status");
    assert!(outcome.code == 69 && outcome.stderr.contains(refusal), "{outcome:?}");
    site.add("password", "first-secret\n");
    let mut meter = Meter::start(&redis, "meter", before);

    let rotate = |password: &str| {
        let refusals = daemon.count_in_log(refusal);
        redis.run::<()>(&format!("ACL SETUSER app resetpass >{password}"));
        redis.run::<()>("CLIENT KILL USER app");
        wait_until("the refusal", || daemon.count_in_log(refusal) > refusals);
    };
    daemon.wait_for_log("is back");
    rotate("second-secret");
    site.add("password", "second-secret\r\n");
    meter.assert_recovers(&redis, "wrong password");
    wait_until("word of the return", || daemon.count_in_log("is back") > 1);
    rotate("third-secret");
    redis.run::<()>("ACL SETUSER app >second-secret");
    meter.assert_recovers(&redis, "wrong password");
    assert!(!format!("{}{outcome:?}", daemon.log()).contains("-secret"));
}

#[test]
fn a_password_in_the_url_and_none_at_all() {
    let redis = Redis::with(&["--requirepass", "p@ss/word"]);
    let config = format!("[buckets.a]\nmax = 4\n{NEVER}");
    let without = Site::new(&redis, &config);
    without.start().wait_for_log("NOAUTH");
    assert_eq!(without.cli("status").code, 69);

    let site = Site::with_redis(&format!("url = 'redis://:p%40ss%2Fword@127.0.0.1:{}'", redis.port), &config);
    let daemon = site.run();
    wait_until("the bucket", || site.status("a")["level"] == 4);
    assert!(!daemon.log().contains("word"), "{}", daemon.log());
}

#[test]
fn a_database_is_chosen_by_key_or_by_url_and_kept_across_a_reconnection() {
    let redis = Redis::start();
    let config = |max| format!("[buckets.a]\nmax = {max}\nevery = '50ms'");
    let by_key = Site::with_redis(&format!("url = {:?}\ndatabase = 5", redis.url()), &config(5));
    let by_url = Site::with_redis(&format!("url = '{}/7'", redis.url()), &config(7));
    let _daemons = (by_key.run(), by_url.run());
    redis.run::<()>("CLIENT KILL TYPE normal");
    for (site, database) in [(&by_key, 5), (&by_url, 7)] {
        redis.run::<()>(&format!("SELECT {database}"));
        redis.drain("a");
        redis.wait_for_len("a", database);
        assert_eq!(site.status("a")["level"], database);
    }
    redis.run::<()>("SELECT 0");
    assert_eq!(redis.run::<i64>("DBSIZE"), 0);
}

#[test]
fn teams_with_their_own_prefix_share_a_server() {
    let redis = Redis::start();
    let teams = [("red", 2), ("blue", 3)].map(|(team, size)| {
        let config =
            format!("[buckets.{team}list]\nmax = {size}\n{NEVER}\n[limits.user]\nrates = ['{size}/100d']");
        let site = Site::with_redis(&format!("url = {:?}\nprefix = '{team}'", redis.url()), &config);
        (site.run(), site, team, size)
    });
    for (_, site, team, size) in &teams {
        assert_eq!(wait_for_daemons(site, 1)["daemons_disagree"], false);
        redis.wait_for_len(&format!("{team}list"), *size);
        let sha = wait_for("the scripts", || {
            redis.run::<Option<String>>(&format!("HGET {team}:scripts allow_user"))
        });
        let call = match redis.has_functions() {
            true => format!("FCALL {team}_allow_user"),
            false => format!("EVALSHA {sha}"),
        };
        let granted: i64 = (0..5).map(|_| redis.run::<i64>(&format!("{call} 1 {team}:limit:user:ann"))).sum();
        assert_eq!(granted, *size);
        assert_eq!(site.json(&format!("take {team}list"))["remaining"], size - 1);
    }
    let keys: Vec<String> = redis.run("KEYS *");
    assert!(keys.iter().all(|key| key.starts_with("red") || key.starts_with("blue")), "{keys:?}");
}

/// Sleeping buckets and a family's set are then polled, and consumers call scripts.
fn serves_without(redis: &Redis, setting: &str) {
    let config = format!(
        "[buckets.idle]\nmax = 5\nevery = '100ms'\n[buckets.crawl]\nmax = 2\n{NEVER}\nmembers_set = 'hosts'"
    );
    let site = Site::with_redis(&format!("url = {:?}\n{setting}", redis.url()), &config);
    site.add("password", "secret");
    let daemon = site.run();
    redis.run::<()>("SADD hosts a");
    redis.wait_for_len("crawl:a", 2);
    // The set's size stays the same.
    redis
        .try_run::<()>(&["EVAL", "redis.call('DEL', 'hosts') redis.call('SADD', 'hosts', 'b')", "0"])
        .unwrap();
    redis.wait_for_len("crawl:b", 2);
    pop(redis, "idle", 12);
    let sha = wait_for("the scripts", || redis.run::<Option<String>>("HGET refilld:scripts take"));
    assert_eq!(redis.run::<i64>(&format!("EVALSHA {sha} 1 crawl:b 1")), 1);
    assert_eq!(site.json("take crawl:b")["remaining"], 0);
    assert_eq!(redis.info::<i64>("tracking_clients"), 0);
    assert_eq!(daemon.count_in_log("functions"), 1, "{}", daemon.log());
    assert!(!daemon.log().contains("secret"));
}

#[test]
fn a_server_that_lacks_client_hello_and_function() {
    let lacking = ["CLIENT", "HELLO", "CONFIG", "FUNCTION", "FCALL"];
    let known = if Redis::start().has_functions() { &lacking[..] } else { &lacking[..3] };
    let mut redis = Redis::stopped(&[]);
    let config: String = known.iter().map(|name| format!("rename-command {name} \"\"\n")).collect();
    std::fs::write(redis.folder().join("redis.conf"), config).unwrap();
    redis.launch();
    redis.run::<()>("ACL SETUSER app on >secret ~* +@all");
    serves_without(&redis, "username = 'app'\npassword_file = 'password'");
}

#[test]
fn a_user_who_may_not_track_or_load_functions() {
    let redis = Redis::start();
    let functions = if redis.has_functions() { " -function" } else { "" };
    redis.run::<()>(&format!("ACL SETUSER app on >secret ~* +@all -client{functions}"));
    serves_without(&redis, "username = 'app'\npassword_file = 'password'");
}
