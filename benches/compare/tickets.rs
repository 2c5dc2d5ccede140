//! Tickets: what they cost Redis, how soon a freed slot is passed on, and whether a long line costs more.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use redis::{Cmd, Connection};
use refilld::text::{counted, grouped};

use crate::measure::{RUNS, cpu, medians, percentile};
use crate::report::Report;
use crate::support::{Daemon, Outcome, Redis, Servers, Site, query, wait_until};

const CONFIG: &str =
    "buckets.roomy = { concurrent = 100, lease = '1m', quota = { limit = 1_000_000_000, within = '1h' } }
    buckets.tight = { concurrent = 8, lease = '1m', quota = { limit = 1_000_000_000, within = '1h' } }
    buckets.b = { concurrent = 1, lease = '1m' }";
const GRANTS: usize = 1_000;

struct Bench {
    _daemon: Daemon,
    servers: Servers,
    acquire: [String; 2],
    release: [String; 2],
}

pub fn tickets(report: &mut Report) {
    beside_bottleneck(report);
    freed_slot(report);
    long_lines(report);
}

impl Bench {
    fn start() -> Self {
        let servers = Servers::single();
        let _daemon = Site::with_redis(&servers.setting(), CONFIG).run();
        let [acquire, release] = ["acquire", "release"].map(|name| servers.command(name, false));
        wait_until("the record", || servers.owner("b").run("EXISTS refilld:bucket:{b}"));
        Self { _daemon, servers, acquire, release }
    }

    fn redis(&self) -> &Redis {
        self.servers.owner("b")
    }

    fn acquire(&self, ticket: usize, share: usize) -> Cmd {
        let [verb, target] = &self.acquire;
        redis::cmd(verb).arg(target).arg(2).arg(name(ticket)).arg(&["b", "1", "SHARE"]).arg(share).take()
    }

    fn release(&self, ticket: usize) -> Cmd {
        redis::cmd(&self.release[0]).arg(&self.release[1]).arg(1).arg(name(ticket)).take()
    }
}

fn name(ticket: usize) -> String {
    format!("refilld:ticket:{ticket}")
}

fn wait_for_grant(connection: &mut Connection, ticket: usize) {
    query::<(String, String)>(connection, &["BRPOP", &name(ticket), "30"]).unwrap();
}

fn beside_bottleneck(report: &mut Report) {
    let folder = std::env::var("REFILLD_BENCH_PEERS").expect("run this section through scripts/bench");
    let loads = [
        ("1 worker, free slots", "roomy", "100", "1"),
        ("50 workers, free slots", "roomy", "100", "50"),
        ("50 workers on 8 slots", "tight", "8", "50"),
    ];
    report.table(&["Redis CPU for a job with a slot and a weight", "refilld, µs", "Bottleneck, µs", "Ratio"]);
    for (label, bucket, slots, workers) in loads {
        let bench = Bench::start();
        let costs = medians(2, RUNS, |rival| {
            let mut command = Command::new("node");
            command
                .args(["tickets.cjs", ["refilld", "bottleneck"][rival], &bench.redis().url(), "1.5"])
                .args([bucket, slots, workers])
                .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/peers"))
                .env("NODE_PATH", format!("{folder}/node_modules"));
            let (before, outcome) = (cpu(bench.redis()), Outcome::of(&mut command));
            let jobs: f64 = outcome.stdout.trim().parse().unwrap_or_else(|_| panic!("{outcome:?}"));
            [(cpu(bench.redis()) - before) / jobs]
        });
        report.row(label, &[costs[0][0], costs[1][0], costs[0][0] / costs[1][0]]);
    }
}

/// From just before the release is sent until the next worker's `acquire` has answered 1.
fn freed_slot(report: &mut Report) {
    let bench = Bench::start();
    let (redis, mut waiter) = (bench.redis(), bench.redis().connect());
    assert_eq!(redis.send(&bench.acquire(0, 0)), Ok(true));
    let delays = (1..=GRANTS).map(|ticket| {
        assert_eq!(bench.acquire(ticket, 0).query(&mut waiter), Ok(false));
        thread::scope(|scope| {
            let releaser = scope.spawn(|| {
                // The daemon has nothing left to do by then.
                thread::sleep(Duration::from_millis(3));
                (Instant::now(), redis.send::<()>(&bench.release(ticket - 1)).unwrap()).0
            });
            wait_for_grant(&mut waiter, ticket);
            assert_eq!(bench.acquire(ticket, 0).query(&mut waiter), Ok(true));
            (Instant::now() - releaser.join().unwrap()).as_secs_f64() * 1e3
        })
    });
    let mut delays: Vec<_> = delays.collect();
    report.table(&["A freed slot", "Median, ms", "p99, ms", "Longest, ms"]);
    report.row(
        "Until the next waiter holds it",
        &[50, 99, 100].map(|percent| percentile(&mut delays, percent)),
    );
}

/// One slot, and a line that keeps its length. A grant is a ticket's whole life: it joins, is woken, asks
/// again and releases.
fn long_lines(report: &mut Report) {
    let lines = [(10, 1), (1_000, 1), (10_000, 1), (99_000, 1), (1_000, 10), (1_000, 1_000), (10_000, 1_000)];
    report.table(&["A grant from a line", "Redis CPU, µs", "× the first", "Grants a second"]);
    let rounds = medians(lines.len(), 3, |i| {
        let ((waiting, shares), bench) = (lines[i], Bench::start());
        let (redis, mut connection) = (bench.redis(), bench.redis().connect());
        // Shares join in turn, and so are served in the order of arrival.
        let joins = |ticket: usize| bench.acquire(ticket, ticket % shares);
        for first in (0..=waiting).step_by(1_000) {
            let mut pipeline = redis::pipe();
            (first..=waiting.min(first + 999)).for_each(|ticket| _ = pipeline.add_command(joins(ticket)));
            pipeline.exec(&mut connection).unwrap();
        }
        wait_until_read(redis);
        let (before, started) = (cpu(redis), Instant::now());
        for ticket in 1..=GRANTS {
            bench.release(ticket - 1).exec(&mut connection).unwrap();
            wait_for_grant(&mut connection, ticket);
            assert_eq!(joins(ticket).query(&mut connection), Ok(true));
            assert_eq!(joins(ticket + waiting).query(&mut connection), Ok(false));
        }
        [(cpu(redis) - before) / GRANTS as f64, GRANTS as f64 / started.elapsed().as_secs_f64()]
    });
    for ((waiting, shares), [cost, pace]) in lines.iter().zip(&rounds) {
        let label = format!("{} waiting in {}", grouped(*waiting as i64), counted(*shares, "share"));
        report.row(&label, &[*cost, cost / rounds[0][0], *pace]);
    }
}

/// Until the daemon has read the whole line.
fn wait_until_read(redis: &Redis) {
    wait_until("the daemon to read the line", || {
        let reads = redis.calls_of("zrangebyscore");
        thread::sleep(Duration::from_millis(50));
        redis.calls_of("zrangebyscore") == reads
    });
}
