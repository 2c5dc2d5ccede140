//! Redis CPU for each refill of 20,000 busy buckets. Taking the tokens is not counted.

use std::thread::{self, sleep};
use std::time::Duration;

use refilld::protocol::keys;

use crate::measure::{cpu, median, script, wait_for_rest};
use crate::report::Report;
use crate::support::{Daemon, Redis, Site, wait_until};

const BUCKETS: usize = 20_000;
const MAX: i64 = 5;
/// The tokens that a list has when it is refilled.
const LEFT: [i64; 2] = [0, 2];
const ROUNDS: usize = 15;
const DEPTH: usize = 250;
/// When in each second the two scripts run. refilld ticks at 0, so each has both cores to itself.
const SCRIPT_TICKS: [i64; 2] = [333, 667];
/// How long before a tick the tokens are taken, in ms.
const LEAD: i64 = 170;
const QUOTA: &str = ", quota = { limit = 99999, within = '1h' }";

/// Servers, each with the lists that it holds.
struct Shards(Vec<(Redis, Vec<String>)>);

impl Shards {
    fn start(count: usize) -> Self {
        let slots = keys::SLOTS.div_ceil(count);
        let shards: Vec<_> = (0..count)
            .map(|shard| {
                let lists = (0..BUCKETS)
                    .map(|i| format!("b{i}"))
                    .filter(|list| usize::from(keys::slot(list)) / slots == shard);
                (Redis::with(&["--cluster-enabled", if count > 1 { "yes" } else { "no" }]), lists.collect())
            })
            .collect();
        for (shard, (redis, _)) in shards.iter().enumerate().filter(|_| count > 1) {
            let owned: Vec<_> = (shard * slots..keys::SLOTS.min((shard + 1) * slots)).collect();
            redis.send::<()>(redis::cmd("CLUSTER").arg("ADDSLOTS").arg(owned)).unwrap();
            redis.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {}", shards[0].0.port));
        }
        wait_until("the Cluster", || {
            count == 1
                || shards.iter().all(|(redis, _)| redis.run::<String>("CLUSTER INFO").contains("state:ok"))
        });
        Self(shards)
    }

    fn cpu(&self) -> f64 {
        self.0.iter().map(|(redis, _)| cpu(redis)).sum()
    }

    /// Runs a command for each list, in pipelines.
    fn pipe<T: redis::FromRedisValue>(&self, command: impl Fn(&mut redis::Pipeline, &str)) -> Vec<T> {
        let mut replies = Vec::new();
        for (redis, lists) in &self.0 {
            let mut connection = redis.connect();
            for lists in lists.chunks(DEPTH) {
                let mut pipeline = redis::pipe();
                lists.iter().for_each(|list| command(&mut pipeline, list));
                replies.extend(pipeline.query::<Vec<T>>(&mut connection).unwrap());
            }
        }
        replies
    }

    /// The median cost of a refill at `tick` ms into each second, after all but `left` of each list's tokens
    /// were taken. Every rival is timed for as long before and after, so each meets caches that are as cold.
    fn cost(&self, left: i64, tick: i64, mut refill: impl FnMut()) -> f64 {
        let until = |phase: i64| (tick + phase - self.0[0].0.now()).rem_euclid(1_000);
        let sleep_until = |phase: i64| sleep(Duration::from_millis(until(phase) as u64));
        sleep_until(-LEAD);
        let mut run = || {
            self.pipe::<()>(|pipeline, list| _ = pipeline.cmd("LTRIM").arg(list).arg(MAX - left).arg(-1));
            let before = self.cpu();
            // To wait for the next tick instead would let the buckets fall asleep.
            let wait = Some(until(0)).filter(|&wait| wait <= LEAD);
            sleep(Duration::from_millis(wait.unwrap_or(0) as u64));
            refill();
            sleep_until(-LEAD);
            let used = self.cpu() - before;
            let lengths = self.pipe::<i64>(|pipeline, list| _ = pipeline.llen(list));
            (wait.is_some() && lengths.iter().all(|&length| length == MAX)).then_some(used / BUCKETS as f64)
        };
        // The first round wakes the buckets. One in which a stall let the taking overrun the tick is void.
        run();
        let costs: Vec<_> = (0..3 * ROUNDS).filter_map(|_| run()).take(ROUNDS).collect();
        assert_eq!(costs.len(), ROUNDS, "too few rounds refilled every list");
        median(costs)
    }

    fn recipe(&self, left: i64) -> f64 {
        self.cost(left, 0, || {
            for (redis, list) in
                self.0.iter().flat_map(|(redis, lists)| lists.iter().map(move |list| (redis, list)))
            {
                let tokens = vec![1; (MAX - redis.len(list)) as usize];
                redis.send::<()>(redis::cmd("LPUSH").arg(list).arg(tokens)).unwrap();
            }
        })
    }

    fn load(&self, source: &str) -> String {
        self.0.iter().map(|(redis, _)| script(redis, source)).last().unwrap()
    }

    fn piped_script(&self, left: i64) -> f64 {
        let sha = self.load(include_str!("rivals/top_up.lua"));
        self.cost(left, SCRIPT_TICKS[0], || {
            _ = self
                .pipe::<()>(|pipeline, list| _ = pipeline.cmd("EVALSHA").arg(&sha).arg(1).arg(list).arg(MAX))
        })
    }

    fn with_record(&self, left: i64, record_size: usize) -> f64 {
        let sha = self.load(include_str!("rivals/with_record.lua"));
        self.cost(left, SCRIPT_TICKS[1], || {
            for (redis, lists) in &self.0 {
                let mut connection = redis.connect();
                for lists in lists.chunks(DEPTH) {
                    let records: Vec<_> = lists.iter().map(|list| record_key(list)).collect();
                    let arguments = (&sha, 0, MAX, record_size, self.0.len() > 1, lists, records);
                    redis::cmd("EVALSHA").arg(arguments).exec(&mut connection).unwrap();
                }
            }
        })
    }

    fn record_size(&self) -> usize {
        let (redis, lists) = &self.0[0];
        redis.run(&format!("STRLEN {}", record_key(&lists[0])))
    }

    /// They tick on the whole second. Their heartbeats count too.
    fn run_daemons(&self, daemons: usize, terms: &str) -> Vec<Daemon> {
        let first = &self.0[0].0;
        self.0.iter().for_each(|(redis, _)| redis.run("FLUSHALL"));
        let config: String = (0..BUCKETS)
            .map(|i| format!("buckets.b{i} = {{ every = '1s', max = {MAX}{terms} }}\n"))
            .collect();
        let site = Site::with_redis(
            &format!("{} = '{}'", if self.0.len() > 1 { "cluster" } else { "url" }, first.url()),
            &config,
        );
        let daemons = (0..daemons).map(|_| site.run()).collect();
        wait_for_rest(first);
        daemons
    }
}

fn record_key(list: &str) -> String {
    format!("refilld:bucket:{{{list}}}")
}

/// The set-up that the docs recommend comes first.
fn compare(report: &mut Report, heading: &str, nodes: usize) -> Vec<(&'static str, f64)> {
    let [ours, theirs, bare] = [nodes; 3].map(Shards::start);
    let refilld = || LEFT.map(|left| ours.cost(left, 0, || ()));
    let daemons = ours.run_daemons(2, QUOTA);
    let record_size = ours.record_size();
    // In the same seconds, so that a noisy spell hits all alike.
    let (recommended, piped, with_record) = thread::scope(|scope| {
        let piped = scope.spawn(|| LEFT.map(|left| theirs.piped_script(left)));
        let with_record = scope.spawn(|| LEFT.map(|left| bare.with_record(left, record_size)));
        (refilld(), piped.join().unwrap(), with_record.join().unwrap())
    });
    drop(daemons);
    let recipe = LEFT.map(|left| theirs.recipe(left));
    let _daemon = ours.run_daemons(1, "");
    let costs = [
        ("refilld: two daemons, a quota", recommended),
        ("Piped script", piped),
        ("The recipe", recipe),
        ("A bare script with records", with_record),
        ("refilld: one daemon, no quota", refilld()),
    ];
    report.table(&[heading, "Drained, µs", "× refilld", "2 of 5 left, µs", "× refilld"]);
    for (name, [drained, partly]) in costs {
        report.row(name, &[drained, drained / costs[0].1[0], partly, partly / costs[0].1[1]]);
    }
    costs[..3].iter().map(|(name, cost)| (*name, cost[0])).collect()
}

pub fn single(report: &mut Report) {
    let bars = compare(report, "Redis CPU per bucket refill", 1);
    report.chart("Redis CPU per bucket refill, 20,000 buckets (µs)", bars);
}

pub fn cluster(report: &mut Report) {
    compare(report, "On a three-node Cluster", 3);
}
