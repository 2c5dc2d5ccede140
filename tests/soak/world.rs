//! One server, three daemons that each have a clock and a network of their own, and the consumers.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::checker::{Quota, Terms};
use crate::consumers::{Consumer, Habit};
use crate::log::{Log, Span};
use crate::proxy::Proxy;
use crate::support::{Clock, Daemon, Redis, Site, wait_until};

pub struct Bucket {
    /// What the daemons are told, and beside it what the checker is told.
    config: &'static str,
    pub terms: Terms,
    consumers: &'static [Habit],
}

const fn terms(list: &'static str, max: i64, tick: i64, ticks: i64) -> Terms {
    Terms { list, max, tick, ticks, quota: None, steady: false }
}

pub const BUCKETS: [Bucket; 8] = [
    Bucket {
        config: "max = 10\nrefill = 5\nevery = '200ms'",
        terms: terms("bursts", 10, 5, 5),
        consumers: &[Habit::Burst],
    },
    Bucket {
        config: "max = 8\nrate = '25/s'",
        terms: terms("queue", 8, 1, 25),
        consumers: &[Habit::Wait, Habit::Wait],
    },
    Bucket {
        config: "max = 5\nrate = '40/s'\nquota = [{ limit = 50, within = '3s' }]",
        terms: Terms { quota: Some(Quota::Within(50, 3_000)), ..terms("window", 5, 1, 40) },
        consumers: &[Habit::Poll],
    },
    Bucket {
        config: "max = 8\nrefill = 4\nevery = '100ms'\nquota = [{ limit = 40, resets = '*/3 * * * * *' }]",
        terms: Terms { quota: Some(Quota::Resets(40, 3_000)), ..terms("period", 8, 4, 10) },
        consumers: &[Habit::Burst],
    },
    Bucket {
        config: "max = 10\nrate = '40/s'\nquota = [{ limit = 60, within = '3s' }]",
        terms: Terms { quota: Some(Quota::Within(60, 3_000)), ..terms("vendor", 10, 1, 40) },
        consumers: &[Habit::Retreat],
    },
    Bucket {
        config: "max = 2000\ninitial = 0\nrate = '23/s'",
        terms: Terms { steady: true, ..terms("even", 2_000, 1, 23) },
        consumers: &[Habit::Wait],
    },
    Bucket {
        config: "max = 2000\ninitial = 0\nrefill = 3\nevery = '100ms'",
        terms: Terms { steady: true, ..terms("steps", 2_000, 3, 10) },
        consumers: &[Habit::Poll],
    },
    Bucket {
        config: "max = 2000\ninitial = 0\nrate = '20/s'",
        terms: Terms { steady: true, ..terms("weighted", 2_000, 1, 20) },
        consumers: &[Habit::Settle],
    },
];

pub struct Host {
    pub daemon: Daemon,
    pub proxy: Proxy,
    pub site: Site,
    clock: Clock,
    /// Holds a link to the binary, so that a build during a long run does not swap it.
    program: TempDir,
}

pub struct World {
    consumers: Vec<(Terms, Consumer)>,
    pub hosts: [Host; 3],
    pub redis: Redis,
    pub random: fastrand::Rng,
    pub log: Log,
}

pub fn config() -> String {
    BUCKETS.map(|bucket| format!("[buckets.{}]\n{}\n", bucket.terms.list, bucket.config)).concat()
}

fn spawn(program: &TempDir, site: &Site, clock: &Clock) -> Daemon {
    let mut command = Command::new(program.path().join("refilld"));
    command.env_clear().env("REFILLD_CONFIG", site.path()).arg("run");
    clock.apply(&mut command);
    site.spawn(&mut command)
}

impl Host {
    fn start(redis: &Redis, skew: i64) -> Self {
        let (proxy, clock) = (Proxy::to(redis.port), Clock::ahead_by(skew));
        let site = Site::with_redis(&proxy.setting(), &config());
        let program = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::hard_link(env!("CARGO_BIN_EXE_refilld"), program.path().join("refilld")).unwrap();
        Self { daemon: spawn(&program, &site, &clock), proxy, site, clock, program }
    }

    pub fn respawn(&mut self) {
        self.daemon = spawn(&self.program, &self.site, &self.clock);
    }
}

impl World {
    pub fn start(mut random: fastrand::Rng) -> Self {
        let redis = Redis::with(&["--lua-time-limit", "20"]);
        let hosts = [0, 3_600_000, -7_500].map(|skew| Host::start(&redis, skew));
        let habits =
            BUCKETS.iter().flat_map(|bucket| bucket.consumers.iter().map(|habit| (bucket.terms, *habit)));
        let consumers = habits
            .map(|(terms, habit)| (terms, Consumer::start(&redis, terms.list, habit, random.fork())))
            .collect();
        Self { consumers, hosts, redis, random, log: Log::default() }
    }

    /// Waits until each daemon has been in touch with Redis again, and says from when.
    pub fn settle(&mut self) -> i64 {
        let since = self.redis.now();
        wait_until("three daemons in touch", || {
            let alive: HashMap<String, String> = self.redis.run("HGETALL refilld:alive");
            self.hosts.iter_mut().all(|host| {
                assert!(!host.daemon.has_ended(), "a daemon ended by itself");
                let ours = format!("/{}/", host.daemon.pid());
                let seen =
                    |beat: &str| serde_json::from_str::<serde_json::Value>(beat).unwrap()["seen"].as_i64();
                alive.iter().any(|(name, beat)| name.contains(&ours) && seen(beat) > Some(since))
            })
        });
        since
    }

    /// No faults, until every steady consumer has been served for a while.
    pub fn calm(&mut self) {
        let from = self.settle();
        // In steps, so that a backlog of tokens does not pass for a stretch of time.
        for _ in 0..12 {
            let steady = self.consumers.iter().filter(|(terms, _)| terms.steady);
            let counts: Vec<_> = steady.map(|(_, consumer)| (consumer, consumer.grants())).collect();
            std::thread::sleep(Duration::from_millis(50));
            wait_until("grants", || counts.iter().all(|(consumer, before)| consumer.grants() > *before));
        }
        self.log.calms.push(Span { from, to: self.redis.now() });
    }

    pub fn finish(mut self) -> Log {
        for (terms, consumer) in self.consumers {
            assert!(consumer.grants() > 0, "{} granted nothing", terms.list);
            self.log.entries.extend(consumer.finish());
        }
        self.log
    }
}
