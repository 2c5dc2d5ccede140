//! Redis CPU for each granted token of one busy limit, its refill included.

use std::process::Command;

use redis::{Cmd, Value};

use crate::measure::{RUNS, SPELL, cpu, load, medians, script};
use crate::report::Report;
use crate::support::{Outcome, Redis, Site};

const BUCKET: &str = "buckets.hot = { every = '10ms', max = 100_000 }";

/// A command, and the test of whether its reply is a grant.
type Rival = (&'static str, Cmd, fn(&Value) -> bool);

fn command(line: &str) -> Cmd {
    Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).take()
}

fn cost(redis: &Redis, (_, command, is_grant): &Rival, depth: usize) -> f64 {
    let mut pipeline = redis::pipe();
    (0..depth).for_each(|_| _ = pipeline.add_command(command.clone()));
    let ask = |connection: &mut redis::Connection| {
        pipeline.query::<Vec<Value>>(connection).unwrap().into_iter().filter(is_grant).count() as u64
    };
    load(redis, SPELL, ask).cpu_per_grant
}

fn pop() -> Rival {
    ("refilld: RPOP", command("RPOP hot"), |reply| *reply != Value::Nil)
}

pub fn tokens(report: &mut Report) {
    let redis = Redis::start();
    let _daemon = Site::new(&redis, BUCKET).run();
    let gcra = script(&redis, include_str!("rivals/gcra.lua"));
    let tokens = redis::cmd("RPUSH").arg("stock").arg(vec![1; 10_000]).take();
    (0..3_000).for_each(|_| redis.send(&tokens).unwrap());
    let mut rivals: Vec<Rival> = vec![
        pop(),
        ("Lua GCRA", command(&format!("EVALSHA {gcra} 1 gcra 1 1000000000")), |reply| {
            *reply == Value::Int(0)
        }),
        ("RPOP with no refill", command("RPOP stock"), |reply| *reply != Value::Nil),
        ("PING", command("PING"), |_| true),
    ];
    let increx = command("INCREX window BYINT 1 UBOUND 1000000000 EX 60 ENX");
    if redis.send::<Value>(&increx).is_ok() {
        rivals.insert(1, ("INCREX", increx, |_| true));
    }
    let costs = medians(rivals.len(), RUNS, |i| [32, 1].map(|depth| cost(&redis, &rivals[i], depth)));
    report.table(&[
        "Redis CPU per granted token",
        "Pipelined 32, µs",
        "× refilld",
        "Not pipelined, µs",
        "× refilld",
    ]);
    for ((name, ..), [piped, single]) in rivals.iter().zip(&costs) {
        report.row(name, &[*piped, piped / costs[0][0], *single, single / costs[0][1]]);
    }
    report.chart(
        "Redis CPU per granted token, pipelined (µs)",
        rivals.iter().zip(&costs).map(|(rival, cost)| (rival.0, cost[0])).collect(),
    );
}

/// `scripts/bench` installs the libraries, and says where.
pub fn peers(report: &mut Report) {
    let folder = std::env::var("REFILLD_BENCH_PEERS").expect("run this section through scripts/bench");
    let redis = Redis::start();
    let _daemon = Site::new(&redis, BUCKET).run();
    let (node, python) = (["node", "peers.cjs"], ["python3", "peers.py"]);
    let peers = [
        ("refilld: RPOP", node, "refilld"),
        ("rate-limiter-flexible", node, "rate-limiter-flexible"),
        ("Bottleneck", node, "bottleneck"),
        ("refilld: RPOP", python, "refilld"),
        ("limits, fixed window", python, "fixed-window"),
        ("limits, sliding window counter", python, "sliding-window-counter"),
    ];
    let costs = medians(peers.len(), 3, |i| {
        let (_, [program, file], library) = peers[i];
        let mut command = Command::new(program);
        command
            .args([file, library, &redis.url(), "2"])
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/peers"));
        let before = cpu(&redis);
        let outcome = Outcome::of(
            command.env("NODE_PATH", format!("{folder}/node_modules")).env("PYTHONPATH", &folder),
        );
        [(cpu(&redis) - before)
            / outcome.stdout.trim().parse::<f64>().unwrap_or_else(|_| panic!("{outcome:?}"))]
    });
    report.table(&["Through the same client, Redis CPU per grant", "µs", "× refilld"]);
    for (i, ((name, [program, _], _), [cost])) in peers.iter().zip(&costs).enumerate() {
        report.row(&format!("{program}: {name}"), &[*cost, cost / costs[i / 3 * 3][0]]);
    }
}
