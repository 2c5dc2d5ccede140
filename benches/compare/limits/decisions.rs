//! What a limit of two rates costs Redis for each decision, and for each subject.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use redis::{Cmd, Connection};

use super::{caller, started};
use crate::measure::{RUNS, SPELL, load, medians, script};
use crate::report::Report;
use crate::support::{Daemon, Redis, Site, query, wait_until};

/// Each a count and a period in seconds.
type Rates = [(&'static str, &'static str); 2];

const ROOMY: Rates = [("100000", "600"), ("1000000", "86400")];
/// A subject soon spends the first of these, or the second.
const TIGHT_FIRST: Rates = [("5", "600"), ROOMY[1]];
const TIGHT_SECOND: Rates = [ROOMY[0], ("5", "86400")];
/// All are slow enough that no key expires during the run.
const CONFIG: &str = "
limits.user.rates = ['100000/10m', '1000000/d']
limits.tight.rates = ['100000/10m', '5/d']
limits.bursty.rates = [{ rate = '100000/170d', burst = 100000 }, { rate = '200000/350d', burst = 200000 }]
limits.brief.rates = ['100000/s', '1000000/m']
limits.busy.rates = ['1000000/s', '1000000/2s']
";
const MANY: u32 = 1_000_000;
const FEW: u32 = 1_000;

type Ask<'a> = Box<dyn Fn(&mut Connection) + Sync + 'a>;

/// The lazy bucket's older form, for one rate. A lost race is a refusal.
fn watch_and_set(connection: &mut Connection, key: &str, (size, period): (&str, &str)) -> bool {
    let (size, period): (f64, f64) = (size.parse().unwrap(), period.parse().unwrap());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    query::<()>(connection, &["WATCH", key]).unwrap();
    let stored = query::<Option<String>>(connection, &["GET", key])
        .unwrap()
        .map(|json| json.parse::<serde_json::Value>().unwrap());
    let tokens = stored.map_or(size, |old| {
        old["num"].as_f64().unwrap() + (now - old["time"].as_f64().unwrap()) * size / period
    });
    query::<()>(connection, &["MULTI"]).unwrap();
    query::<()>(
        connection,
        &["SET", key, &serde_json::json!({ "num": tokens.min(size) - 1.0, "time": now }).to_string()],
    )
    .unwrap();
    query::<Option<Vec<String>>>(connection, &["EXEC"]).unwrap().is_some()
}

/// Asks about one of so many subjects, with more arguments.
fn refilld<'a>(call: [String; 2], limit: &'a str, subjects: u32, more: &'a [&str]) -> Ask<'a> {
    Box::new(move |connection| {
        let key = format!("refilld:limit:{limit}:{}", fastrand::u32(..subjects));
        query::<redis::Value>(connection, &[&[&call[0], &call[1], "1", &key], more].concat()).unwrap();
    })
}

fn rate_key(name: &str, (count, period): (&str, &str), subject: u32) -> String {
    format!("{name}:{subject}:{count}/{period}")
}

/// Asks about each rate in turn, until one refuses.
fn each_rate<'a>(
    (name, rates, subjects): (&'a str, Rates, u32),
    passes: impl Fn(&mut Connection, &str, (&str, &str)) -> bool + Sync + 'a,
) -> Ask<'a> {
    Box::new(move |connection| {
        let subject = fastrand::u32(..subjects);
        _ = rates.into_iter().all(|rate| passes(connection, &rate_key(name, rate, subject), rate));
    })
}

/// The moving window of Python's `limits`, if `scripts/bench` has installed that.
fn moving_window_source() -> Option<String> {
    let folder = std::env::var_os("REFILLD_BENCH_PEERS")?;
    std::fs::read_to_string(
        Path::new(&folder).join("limits/resources/redis/lua_scripts/acquire_moving_window.lua"),
    )
    .ok()
}

/// A call of that script, as its library makes it.
fn moving_window(sha: &str, key: &str, (count, period): (&str, &str)) -> Cmd {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    redis::cmd("EVALSHA").arg((sha, 1, key, now, count, period, 1)).take()
}

/// A server under the earlier build of refilld that `REFILLD_BENCH_EARLIER` names, if it names one.
fn earlier_build() -> Option<(Redis, Daemon)> {
    let (binary, redis) = (std::env::var_os("REFILLD_BENCH_EARLIER")?, Redis::start());
    // In 0.1 these are token buckets, whose keys expire once they are full again.
    let site = Site::new(&redis, "limits.user.rates = ['100000/170d', '200000/350d']");
    let daemon = site.spawn(Command::new(binary).arg("run").env("REFILLD_CONFIG", site.path()));
    wait_until("the commands", || redis.run("EXISTS refilld:scripts"));
    Some((redis, daemon))
}

/// Sends a call for each of a million subjects.
fn fill(redis: &Redis, call: impl Fn(u32) -> Cmd) {
    for first in (0..MANY).step_by(1_000) {
        let mut calls = redis::pipe();
        (first..first + 1_000).for_each(|subject| _ = calls.add_command(call(subject)));
        calls.exec(&mut redis.connect()).unwrap();
    }
}

pub fn costs(report: &mut Report) {
    let (small, large) = (Redis::start(), Redis::start());
    let _daemons = [started(&small, CONFIG), started(&large, CONFIG)];
    let (function, empty) =
        (|limit| caller(&small, &format!("allow_{limit}"), true), large.info::<f64>("used_memory"));
    let [verb, name] = function("user");
    fill(&large, |subject| redis::cmd(&verb).arg((&name, 1, format!("refilld:limit:user:{subject}"))).take());
    let new_subject = [
        large.run("STRLEN refilld:limit:user:0"),
        (large.info::<f64>("used_memory") - empty) / f64::from(MANY),
    ];

    let lazy = script(&small, include_str!("../rivals/lazy.lua"));
    let lazily = |connection: &mut _, key: &str, (size, period): (&str, &str)| {
        query(connection, &["EVALSHA", &lazy, "1", key, size, period]).unwrap()
    };
    let sha = moving_window_source().map(|source| [&small, &large].map(|redis| script(redis, &source)));
    let earlier = earlier_build();
    let mut rivals = vec![
        ("refilld", &small, refilld(function("user"), "user", FEW, &[])),
        ("refilld, 1,000,000 subjects", &large, refilld(function("user"), "user", MANY, &[])),
        // A subject's calls are far enough apart that most end a slice of the first window.
        ("refilld, short windows", &small, refilld(function("brief"), "brief", 10 * FEW, &[])),
        ("refilld, refusing", &small, refilld(function("tight"), "tight", FEW, &[])),
        ("refilld, with `HEADERS`", &small, refilld(function("user"), "user", FEW, &["HEADERS"])),
        ("refilld, with `burst`", &small, refilld(function("bursty"), "bursty", FEW, &[])),
        ("refilld by EVALSHA", &small, refilld(caller(&small, "allow_user", false), "user", FEW, &[])),
        (
            "A script that does nothing",
            &small,
            refilld(["EVALSHA".into(), script(&small, "return 0")], "user", FEW, &[]),
        ),
        ("Lazy bucket, two Lua calls", &small, each_rate(("lazy", ROOMY, FEW), lazily)),
        ("Lazy bucket, WATCH", &small, each_rate(("watch", ROOMY, FEW), watch_and_set)),
    ];
    if let Some((redis, _)) = &earlier {
        let ask = |as_function| refilld(caller(redis, "allow_user", as_function), "user", FEW, &[]);
        rivals.extend([
            ("The earlier build", redis, ask(true)),
            ("The earlier build by EVALSHA", redis, ask(false)),
        ]);
    }
    if let Some([sha, _]) = &sha {
        ROOMY.into_iter().for_each(|rate| {
            fill(&large, |subject| moving_window(sha, &rate_key("roomy", rate, subject), rate))
        });
        let passes = move |connection: &mut Connection, key: &str, rate: (&str, &str)| {
            moving_window(sha, key, rate).query(connection).unwrap()
        };
        rivals.extend([
            ("limits, moving window", &small, each_rate(("roomy", ROOMY, FEW), passes)),
            ("limits, 1,000,000 subjects", &large, each_rate(("roomy", ROOMY, MANY), passes)),
            ("limits, refusing at the second rate", &small, each_rate(("second", TIGHT_SECOND, FEW), passes)),
            ("limits, refusing at the first rate", &small, each_rate(("first", TIGHT_FIRST, FEW), passes)),
        ]);
    } else {
        eprintln!("Python's limits is left out; `scripts/bench peers` installs it.");
    }
    let figures = medians(rivals.len(), 2 * RUNS - 1, |i| {
        let (_, redis, ask) = &rivals[i];
        let load = load(redis, SPELL, |connection| {
            ask(connection);
            1
        });
        [load.grants_per_second, load.cpu_per_grant]
    });
    report.table(&["A limit of two rates", "Decisions a second", "Redis CPU each, µs", "CPU ÷ refilld's"]);
    for ((name, ..), [speed, cost]) in rivals.iter().zip(&figures) {
        report.row(name, &[*speed, *cost, cost / figures[0][1]]);
    }

    let (ask, mut connection, began) =
        (refilld(function("busy"), "busy", 1, &[]), small.connect(), Instant::now());
    while began.elapsed() < Duration::from_secs(3) {
        ask(&mut connection);
    }
    report.table(&["A subject of two rates", "JSON, bytes", "In Redis, bytes"]);
    report.row("After one request", &new_subject);
    let sizes =
        ["STRLEN", "MEMORY USAGE"].map(|command| small.run(&format!("{command} refilld:limit:busy:0")));
    report.row("Busy for all of both windows", &sizes);
}
