//! Every command that talks to Redis, in one tour that each topology and each way of signing in takes.

use std::process::Command;

use serde_json::json;

use crate::probes::{NEVER, wait_for_daemons};
use crate::support::{Process, Redis, Site, wait_until};

/// On a Cluster, its lists lie on several primaries.
pub fn config() -> String {
    format!(
        "[buckets.slow]\nkey = 'vendor:slow'\nmax = 10\n{NEVER}\nquota = [{{ limit = 50, within = '24h' }}]\n\
        [buckets.fast]\nkey = 'vendor:fast'\nmax = 1\nevery = '200ms'\n\
        [buckets.crawl]\nkey = 'vendor:crawl'\nmax = 3\n{NEVER}\nmembers = ['a', 'b', 'c', 'd']\n\
        [limits.user]\nrates = ['5/100d']\n"
    )
}

/// A daemon must be running on [`config`].
pub fn tour(site: &Site) {
    assert_eq!(site.cli("check").code, 0);
    wait_until("every bucket", || {
        let buckets = wait_for_daemons(site, 1)["buckets"].take();
        let levels: Vec<_> =
            buckets.as_array().unwrap().iter().filter_map(|row| row["level"].as_i64()).collect();
        levels.iter().sum::<i64>() == 10 + 1 + 4 * 3
    });
    tour_without_daemon(site);
    // One of these has to wait in line, unless the machine stalls.
    for _ in 0..3 {
        assert_eq!(site.json("take fast --wait 30s")["allowed"], true);
    }
}

pub fn tour_without_daemon(site: &Site) {
    let steps = [
        ("take slow -n 4", "remaining", json!(6)),
        ("add slow 1", "level", json!(7)),
        ("add slow 9", "added", json!(3)),
        ("take slow -n 2", "remaining", json!(8)),
        ("pause slow", "paused", json!(true)),
        ("resume slow", "level", json!(8)),
        ("reset slow", "level", json!(10)),
        ("take crawl:b", "remaining", json!(2)),
        ("pause crawl --for 1h", "level", json!(11)),
        ("resume crawl", "paused", json!(false)),
        ("reset crawl", "level", json!(12)),
        ("take user:ann -n 5", "remaining", json!(0)),
        ("status user:ann", "remaining", json!(0)),
        ("reset user:ann", "forgotten", json!(true)),
        ("status user:ann", "remaining", json!(5)),
    ];
    for (line, field, expected) in steps {
        assert_eq!(site.json(line)[field], expected, "{line}");
    }
    assert_eq!(site.status("slow")["quota_left"], 44);
    assert_eq!(site.json("take crawl:a -n 3")["remaining"], 0);
    for refused in ["take crawl:a", "take crawl:a --wait 300ms"] {
        let outcome = site.cli(refused);
        assert_eq!(outcome.code, 1, "{outcome:?}");
    }
    top(site);
}

/// `script` lends it a terminal.
fn top(site: &Site) {
    let mut command = Command::new("script");
    command.args(["-qfc", "stty rows 30 cols 120; exec \"$PROGRAM\" top", "/dev/null"]);
    command.env("PROGRAM", env!("CARGO_BIN_EXE_refilld")).env("SHELL", "/bin/sh").env("TERM", "xterm");
    command
        .env("REFILLD_CONFIG", site.path())
        .env_remove("REFILLD_REDIS_URL")
        .env_remove("REFILLD_LOCAL_URL");
    let top = Process::spawn(&mut command, site.folder.path().join("top.log"));
    wait_until("top to draw", || {
        ["slow", "fast", "crawl:d", "ok"].iter().all(|word| top.log().contains(word))
    });
}

#[test]
fn every_command_on_one_server() {
    let redis = Redis::start();
    let site = Site::new(&redis, &config());
    let _daemon = site.run();
    tour(&site);
}
