//! What a limit of two rates costs Redis for each decision, and for each subject.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use redis::{Cmd, Connection};

use super::{caller, started};
use crate::measure::{load, medians, script};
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
limits.first.rates = ['5/10m', '1000000/d']
limits.second.rates = ['100000/10m', '5/d']
limits.bursty.rates = [{ rate = '100000/170d', burst = 100000 }, { rate = '200000/350d', burst = 200000 }]
limits.brief.rates = ['100000/s', '1000000/m']
limits.busy.rates = ['1000000/s', '1000000/2s']
";
/// In 0.1 these are token buckets, whose keys expire once they are full again.
const EARLIER_CONFIG: &str = "
limits.user.rates = ['100000/170d', '200000/350d']
limits.first.rates = ['5/170d', '200000/350d']
limits.second.rates = ['100000/170d', '5/350d']
";
const MANY: u32 = 1_000_000;
const FEW: u32 = 1_000;

/// Rivals differ by less than the machine does from one second to the next, so they take many short turns.
const TURNS: usize = 41;
const TURN: Duration = Duration::from_millis(200);

type Ask<'a> = Box<dyn Fn(&mut Connection) + Sync + 'a>;
type Rival<'a> = (&'a str, &'a Redis, Ask<'a>);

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
    let site = Site::new(&redis, EARLIER_CONFIG);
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

/// Makes one request for each of a million subjects.
fn fill_subjects(redis: &Redis) {
    let [verb, name] = caller(redis, "allow_user", true);
    fill(redis, |subject| redis::cmd(&verb).arg((&name, 1, format!("refilld:limit:user:{subject}"))).take());
}

/// Each ratio is the median of those within a turn.
fn compare(report: &mut Report, case: &str, rivals: &[Rival]) {
    let mut first = 0.0;
    let figures = medians(rivals.len(), TURNS, |i| {
        let (_, redis, ask) = &rivals[i];
        let load = load(redis, TURN, |connection| {
            ask(connection);
            1
        });
        if i == 0 {
            first = load.cpu_per_grant;
        }
        [load.grants_per_second, load.cpu_per_grant, load.cpu_per_grant / first]
    });
    report.table(&[case, "Decisions a second", "Redis CPU each, µs", "CPU ÷ the first row's"]);
    for ((name, ..), figures) in rivals.iter().zip(&figures) {
        report.row(name, figures);
    }
}

/// refilld beside its earlier build and Python's `limits`, where those are at hand.
fn with_peers(report: &mut Report, small: &Redis, large: &Redis) {
    let sha = moving_window_source().map(|source| {
        script(large, &source);
        script(small, &source)
    });
    match &sha {
        Some(sha) => ROOMY.into_iter().for_each(|rate| {
            fill(large, |subject| moving_window(sha, &rate_key("user", rate, subject), rate))
        }),
        None => eprintln!("Python's limits is left out; `scripts/bench peers` installs it."),
    }
    let earlier = earlier_build().zip(earlier_build());
    if let Some((_, (large, _))) = &earlier {
        fill_subjects(large);
    }
    for (case, limit, rates, subjects, as_function) in [
        ("A grant on two rates", "user", ROOMY, FEW, true),
        ("Among 1,000,000 subjects", "user", ROOMY, MANY, true),
        ("A refusal by the second rate", "second", TIGHT_SECOND, FEW, true),
        ("A refusal by the first rate", "first", TIGHT_FIRST, FEW, true),
        ("A grant by EVALSHA", "user", ROOMY, FEW, false),
    ] {
        let ask =
            |redis| refilld(caller(redis, &format!("allow_{limit}"), as_function), limit, subjects, &[]);
        let server = |small, large| if subjects == MANY { large } else { small };
        let redis = server(small, large);
        let mut rivals = vec![("refilld", redis, ask(redis))];
        if let Some(((small, _), (large, _))) = &earlier {
            let redis = server(small, large);
            rivals.push(("The earlier build", redis, ask(redis)));
        }
        if let Some(sha) = &sha {
            let passes = move |connection: &mut Connection, key: &str, rate: (&str, &str)| {
                moving_window(sha, key, rate).query(connection).unwrap()
            };
            rivals.push(("limits, moving window", redis, each_rate((limit, rates, subjects), passes)));
        }
        compare(report, case, &rivals);
    }
}

fn other_grants(report: &mut Report, redis: &Redis) {
    let function = |limit| caller(redis, &format!("allow_{limit}"), true);
    let (lazy, nothing) = (script(redis, include_str!("../rivals/lazy.lua")), script(redis, "return 0"));
    let lazily = |connection: &mut _, key: &str, (size, period): (&str, &str)| {
        query(connection, &["EVALSHA", &lazy, "1", key, size, period]).unwrap()
    };
    let rivals = [
        ("refilld", refilld(function("user"), "user", FEW, &[])),
        // A subject's calls are far enough apart that most end a slice of the first window.
        ("refilld, short windows", refilld(function("brief"), "brief", 10 * FEW, &[])),
        ("refilld, with `HEADERS`", refilld(function("user"), "user", FEW, &["HEADERS"])),
        ("refilld, with `burst`", refilld(function("bursty"), "bursty", FEW, &[])),
        ("A script that does nothing", refilld(["EVALSHA".into(), nothing], "user", FEW, &[])),
        ("Lazy bucket, two Lua calls", each_rate(("lazy", ROOMY, FEW), lazily)),
        ("Lazy bucket, WATCH", each_rate(("watch", ROOMY, FEW), watch_and_set)),
    ];
    compare(report, "Other grants on two rates", &rivals.map(|(name, ask)| (name, redis, ask)));
}

/// The bytes of a subject that has used every slice of both windows: as JSON, and in Redis.
fn busy_subject(redis: &Redis) -> [f64; 2] {
    let ask = refilld(caller(redis, "allow_busy", true), "busy", 1, &[]);
    let (mut connection, began) = (redis.connect(), Instant::now());
    while began.elapsed() < Duration::from_secs(3) {
        ask(&mut connection);
    }
    ["STRLEN", "MEMORY USAGE"].map(|command| redis.run(&format!("{command} refilld:limit:busy:0")))
}

pub fn costs(report: &mut Report) {
    let (small, large) = (Redis::start(), Redis::start());
    let _daemons = [started(&small, CONFIG), started(&large, CONFIG)];
    let empty = large.info::<f64>("used_memory");
    fill_subjects(&large);
    let new_subject = [
        large.run("STRLEN refilld:limit:user:0"),
        (large.info::<f64>("used_memory") - empty) / f64::from(MANY),
    ];

    with_peers(report, &small, &large);
    other_grants(report, &small);
    report.table(&["A subject of two rates", "JSON, bytes", "In Redis, bytes"]);
    report.row("After one request", &new_subject);
    report.row("Busy for all of both windows", &busy_subject(&small));
}
