//! Per-key limits and weighted takes, one call at a time from 50 connections.

use std::time::SystemTime;

use redis::Connection;

use crate::measure::{RUNS, SPELL, load, medians, script};
use crate::report::Report;
use crate::support::{Daemon, Redis, Site, query, wait_until};

/// Roomy enough never to refuse, and slow enough that no key expires during the run.
const RATES: [(&str, &str); 2] = [("100000", "15000000"), ("200000", "30000001")];

fn started(redis: &Redis, config: &str) -> Daemon {
    let daemon = Site::new(redis, config).run();
    wait_until("the commands", || redis.run("EXISTS refilld:scripts"));
    daemon
}

/// The way that consumers call a command: the first two words.
fn caller(redis: &Redis, name: &str, as_function: bool) -> [String; 2] {
    match as_function && redis.has_functions() {
        true => ["FCALL".into(), format!("refilld_{name}")],
        false => ["EVALSHA".into(), redis.run(&format!("HGET refilld:scripts {name}"))],
    }
}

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

pub fn limits(report: &mut Report) {
    let config = format!("limits.user.rates = {:?}", RATES.map(|(size, period)| format!("{size}/{period}s")));
    let (small, large) = (Redis::start(), Redis::start());
    let _daemons = [started(&small, &config), started(&large, &config)];
    let (function, by_sha) = (caller(&small, "allow_user", true), caller(&small, "allow_user", false));
    for first in (0..1_000_000).step_by(1_000) {
        let mut calls = redis::pipe();
        (first..first + 1_000).for_each(|i| {
            _ = calls
                .cmd(&function[0])
                .arg(&function[1])
                .arg(1)
                .arg(format!("refilld:limit:user:{i}"))
                .arg(100)
        });
        calls.exec(&mut large.connect()).unwrap();
    }
    let lazy = script(&small, include_str!("rivals/lazy.lua"));

    let allow = |connection: &mut _, [verb, name]: &[String; 2], subjects: u32| {
        query(connection, &[verb, name, "1", &format!("refilld:limit:user:{}", fastrand::u32(..subjects))])
            .unwrap()
    };
    let each_rate = |pass: &mut dyn FnMut(&str, (&str, &str)) -> bool| {
        let subject = fastrand::u32(..1_000);
        u64::from(RATES.into_iter().all(|rate| pass(&format!("lazy:{}:{subject}", rate.1), rate)))
    };
    let names = [
        "refilld, 1,000 subjects",
        "refilld, 1,000,000 subjects",
        "refilld by EVALSHA",
        "Lazy bucket, two Lua calls",
        "Lazy bucket, WATCH",
    ];
    let figures = medians(names.len(), RUNS, |rival| {
        let load = load(if rival == 1 { &large } else { &small }, SPELL, |connection| match rival {
            0 => allow(connection, &function, 1_000),
            1 => allow(connection, &function, 1_000_000),
            2 => allow(connection, &by_sha, 1_000),
            3 => each_rate(&mut |key, (size, period)| {
                query(connection, &["EVALSHA", &lazy, "1", key, size, period]).unwrap()
            }),
            _ => each_rate(&mut |key, rate| watch_and_set(connection, key, rate)),
        });
        [load.grants_per_second, load.cpu_per_grant]
    });
    report.table(&["A limit of two rates", "Decisions a second", "refilld ÷ this", "Redis CPU each, µs"]);
    for (name, [speed, cost]) in names.iter().zip(&figures) {
        report.row(name, &[*speed, figures[0][0] / speed, *cost]);
    }
}

pub fn take(report: &mut Report) {
    let redis = Redis::start();
    let _daemon = started(
        &redis,
        &["a", "b"]
            .map(|name| format!("buckets.{name} = {{ every = '100ms', max = 10_000_000 }}\n"))
            .concat(),
    );
    let [take, adjust] = ["take", "adjust"].map(|name| caller(&redis, name, true));
    let calls = [
        ("take 1", &take, "1 a 1"),
        ("take 1 and 10, from two lists", &take, "2 a b 1 10"),
        ("take 4,000", &take, "1 a 4000"),
        ("adjust −1", &adjust, "1 a -1"),
    ];
    let costs = medians(calls.len(), 3, |i| {
        ["a", "b"].iter().for_each(|list| redis.wait_for_len(list, 10_000_000));
        let (_, caller, arguments) = calls[i];
        let words: Vec<_> = caller.iter().map(String::as_str).chain(arguments.split(' ')).collect();
        // Refusals would cost more than the grants, so a worker that gets one rests.
        let ask = |connection: &mut _| {
            Some(query(connection, &words).unwrap()).filter(|&granted| granted == 1).unwrap_or_else(|| {
                std::thread::sleep(SPELL / 10);
                0
            })
        };
        [load(&redis, SPELL, ask).cpu_per_grant]
    });
    report.table(&["Redis CPU per granted call, refills included", "µs"]);
    calls.iter().zip(&costs).for_each(|((name, ..), cost)| report.row(name, cost));
}
