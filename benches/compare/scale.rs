//! Many idle buckets, and one huge one: Redis's CPU and slow log, and the daemon's memory.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measure::{add_members, cpu, median, slowest, wait_for_rest};
use crate::report::Report;
use crate::support::{Redis, Site, wait_until};

const IDLE: Duration = Duration::from_secs(10);

pub fn members(report: &mut Report) {
    report.table(&[
        "Full, untouched members at 10/s",
        "Start, s",
        "Longest call, ms",
        "Daemon's peak, MiB",
        "Redis, MiB",
        "Idle, % of a Redis core",
        "Refill after a pop, ms",
        "New member, worst of 9, ms",
    ]);
    for count in [10, 100_000, 1_000_000] {
        let redis = Redis::start();
        // Room is left under the limit for the nine that join.
        let first = count.min(refilld::config::MOST_BUCKETS - 9);
        add_members(&redis, first);
        slowest(&redis);
        let started = Instant::now();
        let daemon = Site::new(&redis, "buckets.crawl = { rate = '10/s', members_set = 'hosts' }").run();
        wait_until("every member's keys", || redis.run::<usize>("DBSIZE") > 2 * first);
        let start = started.elapsed().as_secs_f64();
        wait_for_rest(&redis);
        let (longest, before) = (slowest(&redis), cpu(&redis));
        sleep(IDLE);
        let idle = (cpu(&redis) - before) / IDLE.as_micros() as f64 * 100.0;

        let time_until_stocked = |list: &str, command: &str| {
            let started = Instant::now();
            redis.run::<()>(command);
            redis.wait_for_len(list, 1);
            started.elapsed().as_secs_f64() * 1e3
        };
        let refill = median(
            (0..9).map(|i| time_until_stocked(&format!("crawl:h{i}"), &format!("RPOP crawl:h{i}"))).collect(),
        );
        let joined = (0..9)
            .map(|i| time_until_stocked(&format!("crawl:new{i}"), &format!("SADD hosts new{i}")))
            .fold(0.0, f64::max);
        let (peak, held) =
            (daemon.memory("VmHWM") as f64 / 1024.0, redis.info::<f64>("used_memory") / 1_048_576.0);
        report
            .row(&refilld::text::grouped(count as i64), &[start, longest, peak, held, idle, refill, joined]);
    }
}

pub fn fill(report: &mut Report) {
    let redis = Redis::start();
    let site = Site::new(&redis, "buckets.b = { every = '1h', max = 10_000_000 }");
    report.table(&["A bucket of 10,000,000", "Time, s", "Longest call, ms"]);
    let mut daemon = None;
    for (step, length) in
        [("run", 10_000_000), ("pause b", 0), ("resume b", 10_000_000), ("take b -n 9000000", 1_000_000)]
    {
        slowest(&redis);
        let started = Instant::now();
        match step {
            "run" => _ = daemon.insert(site.start()),
            command => _ = site.json(command),
        }
        redis.wait_for_len("b", length);
        report.row(&format!("`{step}`"), &[started.elapsed().as_secs_f64(), slowest(&redis)]);
    }
}
