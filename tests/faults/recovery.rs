//! Faults of the server. Refills resume unaided, with every missed tick and no gift.

use std::thread::sleep;
use std::time::Duration;

use crate::probes::{METER, Meter, NEVER, Observed, pop, wait_for_answer, wait_for_refusal};
use crate::proxy::Proxy;
use crate::support::{Redis, query, wait_for_replica, wait_until};

/// A server, and a daemon that reaches it through a proxy.
pub struct Rig {
    pub observed: Observed,
    pub meter: Meter,
    pub proxy: Proxy,
    pub redis: Redis,
}

impl Rig {
    pub fn start() -> Self {
        Self::on(Redis::start())
    }

    fn on(redis: Redis) -> Self {
        let config = format!(
            "[buckets.meter]\n{METER}\n[buckets.idle]\nmax = 5\nevery = '100ms'\n\
            [buckets.slow]\nmax = 10\n{NEVER}\n[limits.user]\nrates = ['1000/s']"
        );
        let (proxy, before) = (Proxy::to(redis.port), redis.now());
        let observed = Observed::start(&proxy.setting(), &config);
        let meter = Meter::start(&redis, "meter", before);
        pop(&redis, "slow", 7);
        observed.wait_for_gauge("level", "slow", 3);
        Self { observed, meter, proxy, redis }
    }

    /// Lets a fault last until the daemon has met it, and end at any point between its retries.
    pub fn suffer(&self) {
        self.observed.daemon.wait_for_log("lost Redis");
        sleep(Duration::from_millis(fastrand::u64(200..800)));
    }

    /// Call this as soon as Redis answers again.
    #[track_caller]
    pub fn assert_recovers(mut self, fault: &str) {
        let redis = &self.redis;
        self.meter.assert_recovers(redis, fault);
        // A full bucket sleeps, and must still wake when it is touched.
        for _ in 0..2 {
            redis.wait_for_len("idle", 5);
            redis.drain("idle");
        }
        wait_until("the heartbeat", || redis.run("EXISTS refilld:alive"));
        wait_until("the consumers' commands", || {
            redis.call("allow_user", &["refilld:limit:user:a"], &[]) == Ok(1)
                && redis.call("take", &["slow"], &["0"]) == Ok(1)
        });
        assert_eq!(redis.len("slow"), 3);
        self.observed.daemon.stop();
    }

    #[track_caller]
    fn assert_unavailable(&self, line: &str, cause: &str) {
        let outcome = self.observed.site.cli(line);
        assert!(outcome.code == 69 && outcome.stderr.contains(cause), "{outcome:?}");
    }
}

#[test]
fn a_restart_with_persistence() {
    let mut rig = Rig::on(Redis::with(&["--appendonly", "yes", "--appendfsync", "no"]));
    rig.meter.drain(&rig.redis);
    assert!(rig.redis.try_run::<()>(&["SHUTDOWN"]).is_err());
    rig.redis.process.as_mut().unwrap().wait();
    rig.suffer();
    rig.assert_unavailable("status", "not available");
    rig.redis.restart();
    wait_for_answer(&rig.redis);
    rig.assert_recovers("restart with persistence");
}

#[test]
fn a_restart_without_persistence_after_script_flush() {
    let mut rig = Rig::start();
    rig.redis.run::<()>("SCRIPT FLUSH");
    rig.meter.assert_exact(&rig.redis);
    rig.redis.kill();
    rig.suffer();
    rig.redis.launch();
    rig.assert_recovers("restart without persistence");
}

#[test]
fn flushall() {
    let rig = Rig::start();
    rig.redis.run::<()>("FLUSHALL");
    rig.assert_recovers("FLUSHALL");
}

#[test]
fn script_flush_and_function_flush() {
    let rig = Rig::start();
    if rig.redis.has_functions() {
        rig.redis.run::<()>("FUNCTION FLUSH");
    }
    rig.redis.run::<()>("SCRIPT FLUSH");
    rig.assert_recovers("SCRIPT FLUSH");
}

#[test]
fn client_kill() {
    let rig = Rig::start();
    assert!(rig.redis.run::<i64>("CLIENT KILL TYPE normal") > 0);
    rig.assert_recovers("CLIENT KILL");
}

#[test]
fn roles_swapped_behind_one_address() {
    let mut rig = Rig::on(Redis::with(&["--repl-diskless-sync-delay", "0"]));
    let successor = Redis::with(&["--replicaof", "127.0.0.1", &rig.redis.port.to_string()]);
    wait_for_replica(&successor);
    successor.run::<()>("REPLICAOF NO ONE");
    // The daemon's connections stay open, to what is now a replica.
    rig.redis.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", successor.port));
    rig.suffer();
    rig.assert_unavailable("add slow 1", "");
    rig.proxy.point_at(successor.port);
    let _demoted = std::mem::replace(&mut rig.redis, successor);
    rig.assert_recovers("READONLY");
}

#[test]
fn loading() {
    let mut rig =
        Rig::on(Redis::with(&["--appendonly", "yes", "--appendfsync", "no", "--key-load-delay", "100"]));
    rig.redis.try_run::<()>(&["EVAL", "for i = 1, 20000 do redis.call('INCR', 'ballast') end", "0"]).unwrap();
    rig.redis.restart();
    wait_for_refusal(&rig.redis, "LOADING");
    // Loading takes at least two seconds, and Redis 6 lets nobody make it longer or shorter.
    let outcome = rig.observed.site.cli("status");
    let refused = outcome.code == 69 && outcome.stderr.contains("LOADING");
    assert!(refused || rig.redis.info::<i64>("loading") == 0, "{outcome:?}");
    wait_for_answer(&rig.redis);
    rig.assert_recovers("LOADING");
}

#[test]
fn busy() {
    let rig = Rig::start();
    rig.redis.run::<()>("CONFIG SET lua-time-limit 100");
    let mut connection = rig.redis.connect();
    let hog = std::thread::spawn(move || query::<()>(&mut connection, &["EVAL", "while true do end", "0"]));
    wait_until("BUSY", || rig.redis.try_run::<()>(&["DBSIZE"]).is_err());
    rig.suffer();
    rig.assert_unavailable("take slow", "BUSY");
    rig.redis.run::<()>("SCRIPT KILL");
    assert!(hog.join().unwrap().is_err());
    rig.assert_recovers("BUSY");
}

#[test]
fn out_of_memory() {
    let rig = Rig::start();
    rig.redis.wait_for_len("idle", 5);
    rig.redis.run::<()>("CONFIG SET maxmemory 1");
    rig.observed.daemon.wait_for_log("OOM");
    rig.suffer();
    // Consumers can still spend what is there.
    assert_eq!(rig.redis.run::<String>("RPOP idle"), "1");
    rig.redis.run::<()>("CONFIG SET maxmemory 0");
    rig.assert_recovers("OOM");
}

#[test]
fn a_disk_that_takes_no_snapshot() {
    let rig = Rig::start();
    std::fs::create_dir(rig.redis.folder().join("dump.rdb")).unwrap();
    rig.redis.try_run::<()>(&["CONFIG", "SET", "save", "3600 1000000"]).unwrap();
    rig.redis.run::<()>("BGSAVE");
    rig.observed.daemon.wait_for_log("MISCONF");
    rig.suffer();
    rig.assert_unavailable("add slow 1", "MISCONF");
    rig.redis.run::<()>("CONFIG SET stop-writes-on-bgsave-error no");
    rig.assert_recovers("MISCONF");
}

#[test]
fn a_long_outage_is_logged_once() {
    let mut rig = Rig::start();
    // Counting starts here, since a stalled machine may already have cost a connection.
    let lines = |rig: &Rig| rig.observed.daemon.count_in_log("Redis at");
    rig.redis.run::<()>("CONFIG SET maxmemory 1");
    rig.observed.daemon.wait_for_log("OOM");
    let (logged, connections) = (lines(&rig), rig.redis.info::<i64>("total_connections_received"));
    wait_until("many retries", || rig.redis.info::<i64>("total_connections_received") > connections + 10);
    assert_eq!(lines(&rig), logged, "{}", rig.observed.daemon.log());
    rig.redis.run::<()>("CONFIG SET maxmemory 0");
    rig.meter.assert_exact(&rig.redis);
    wait_until("word of the return", || lines(&rig) > logged);
}
