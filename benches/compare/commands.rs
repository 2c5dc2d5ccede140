//! The commands and a reload, on a small config and a large one.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measure::{medians, percentile, wait_for_rest};
use crate::report::Report;
use crate::support::{Redis, Signal, Site, wait_until};
use crate::waiting::{PROBE, lateness_during};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];

fn config(buckets: usize, max: impl Fn(usize) -> i64) -> String {
    let buckets =
        (0..buckets).map(|i| format!("[buckets.b{i}]\nevery = \"{}s\"\nmax = {}\n", 1 + i % 50, max(i)));
    format!("{PROBE}{}", buckets.collect::<String>())
}

fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

pub fn commands(report: &mut Report) {
    let lines = ["check", "status", "status b1", "take b1", "add b1 1", "reset b1", "pause b1", "resume b1"];
    let times = SIZES.map(|size| {
        let redis = Redis::start();
        let site = Site::new(&redis, &config(size, |_| 9));
        let _daemon = site.run();
        wait_for_rest(&redis);
        medians(lines.len(), 3, |i| [millis(|| assert_eq!(site.cli(lines[i]).code, 0))])
    });
    report.table(&["Command, ms", "1,000 buckets", "10,000", "100,000"]);
    lines
        .iter()
        .enumerate()
        .for_each(|(i, line)| report.row(&format!("`{line}`"), &times.each_ref().map(|time| time[i][0])));
}

pub fn reload(report: &mut Report) {
    report.table(&[
        "Reload on SIGHUP",
        "Until in force, ms",
        "Another bucket's lateness: p99, ms",
        "worst, ms",
    ]);
    for (size, edited) in [(1_000, 1), (100_000, 0), (100_000, 1), (100_000, 100_000)] {
        let redis = Redis::start();
        let site = Site::new(&redis, &config(size, |_| 9));
        let daemon = site.run();
        wait_for_rest(&redis);
        let mut max = 9;
        let figures = medians(1, 3, |_| {
            max -= 1;
            site.write(&config(size, |i| if i < edited { max } else { 9 }));
            let mut time = 0.0;
            let mut late = lateness_during(&redis, || {
                let lists: Vec<_> = (0..edited).step_by(5_000).map(|i| format!("b{i}")).collect();
                time = millis(|| {
                    lists.first().inspect(|_| daemon.signal(Signal::HUP));
                    wait_until("the edit", || lists.iter().all(|list| redis.len(list) == max));
                });
                sleep(Duration::from_secs(2));
            });
            [time, percentile(&mut late, 99), percentile(&mut late, 100)]
        });
        let [size, edited] = [size, edited].map(|count| refilld::text::grouped(count as i64));
        let label = if edited == "0" {
            format!("No reload, {size} buckets")
        } else {
            format!("{edited} of {size} buckets edited")
        };
        report.row(&label, &figures[0]);
    }
}
