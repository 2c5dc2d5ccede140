//! Consumers that use plain Redis commands, and log each between two readings of Redis's clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use redis::{Connection, ConnectionLike, FromRedisValue, Value};

use crate::log::{Act, Entry, Span};
use crate::support::{Redis, wait_for};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Habit {
    /// RPOP, again and again.
    Poll,
    /// The same, with rests in which the bucket fills.
    Burst,
    /// BRPOP.
    Wait,
    /// `take`, then `adjust`.
    Settle,
    /// The same, and now and then `backoff`.
    Retreat,
}

/// The words that call each of `take`, `adjust` and `backoff`.
pub type Calls = [[String; 2]; 3];

pub struct Consumer {
    grants: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Vec<Entry>>>,
}

struct Worker {
    list: &'static str,
    client: redis::Client,
    connection: Option<Connection>,
    calls: Calls,
    /// The latest reading of Redis's clock.
    now: i64,
    grants: Arc<AtomicUsize>,
    entries: Vec<Entry>,
}

pub fn calls(redis: &Redis) -> Calls {
    ["take", "adjust", "backoff"].map(|name| match redis.has_functions() {
        true => ["FCALL".into(), format!("refilld_{name}")],
        false => {
            let sha = || redis.run::<Option<String>>(&format!("HGET refilld:scripts {name}"));
            ["EVALSHA".into(), wait_for("the scripts", sha)]
        }
    })
}

impl Consumer {
    pub fn start(redis: &Redis, list: &'static str, habit: Habit, mut random: fastrand::Rng) -> Self {
        let (grants, stop) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let mut worker = Worker {
            list,
            client: redis::Client::open(redis.url()).unwrap(),
            connection: None,
            calls: calls(redis),
            now: redis.now(),
            grants: grants.clone(),
            entries: Vec::new(),
        };
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            while !stopped.load(Relaxed) {
                worker.step(habit, &mut random);
            }
            worker.entries
        });
        Self { grants, stop, thread: Some(thread) }
    }

    pub fn grants(&self) -> usize {
        self.grants.load(Relaxed)
    }

    pub fn finish(mut self) -> Vec<Entry> {
        self.stop.store(true, Relaxed);
        self.thread.take().unwrap().join().unwrap()
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

impl Worker {
    fn step(&mut self, habit: Habit, random: &mut fastrand::Rng) {
        let granted = match habit {
            Habit::Poll | Habit::Burst => self.send(&["RPOP", self.list], Act::Grant(1)),
            Habit::Wait => self.send(&["BRPOP", self.list, "0.2"], Act::Grant(1)),
            Habit::Settle | Habit::Retreat => self.work(habit, random),
        };
        if !granted {
            let rests = habit == Habit::Burst && random.u8(..25) == 0;
            thread::sleep(Duration::from_millis(if rests { random.u64(200..900) } else { 15 }));
        }
    }

    fn work(&mut self, habit: Habit, random: &mut fastrand::Rng) -> bool {
        let (cost, error, pause) = (random.i64(1..=3), random.i64(1..=3), random.i64(50..400));
        if !self.call(0, cost, Act::Grant(cost)) {
            return false;
        }
        match random.u8(..16) {
            0..=2 => self.call(1, error.min(cost), Act::Refund(error.min(cost))),
            3..=5 => self.call(1, -error, Act::Overrun(error)),
            6 if habit == Habit::Retreat => self.call(2, pause, Act::Backoff(pause)),
            _ => true,
        }
    }

    fn call(&mut self, which: usize, amount: i64, act: Act) -> bool {
        let [verb, target] = self.calls[which].clone();
        self.send(&[&verb, &target, "1", self.list, &amount.to_string()], act)
    }

    /// Says whether the command surely did `act`.
    fn send(&mut self, words: &[&str], act: Act) -> bool {
        let mut pipeline = redis::pipe();
        pipeline.cmd("TIME").llen(self.list).cmd(words[0]).arg(&words[1..]).llen(self.list).cmd("TIME");
        let packed = pipeline.get_packed_pipeline();
        let replies = self.connect().req_packed_commands(&packed, 0, 5).ok();
        if replies.is_none() {
            self.connection = None;
        }
        let time = |i: usize| replies.as_ref().and_then(|replies| millis(&replies[i]));
        let from = time(0).unwrap_or(self.now);
        self.now = time(4).unwrap_or_else(|| self.wait_for_time());
        let (list, span) = (self.list, Span { from, to: self.now });
        let Some(replies) = replies else {
            self.entries.push(Entry { list, act, span, sure: false });
            return false;
        };

        let length = |i: usize| i64::from_redis_value_ref(&replies[i]).ok().map(Act::Length);
        let done = !matches!(replies[2], Value::Nil | Value::Int(0) | Value::ServerError(_));
        let acts = [length(1), done.then_some(act), length(3)];
        self.entries.extend(acts.into_iter().flatten().map(|act| Entry { list, act, span, sure: true }));
        self.grants.fetch_add(usize::from(done && matches!(act, Act::Grant(_))), Relaxed);
        done
    }

    fn connect(&mut self) -> &mut Connection {
        self.connection.get_or_insert_with(|| wait_for("a connection", || self.client.get_connection().ok()))
    }

    fn wait_for_time(&mut self) -> i64 {
        wait_for("Redis's time", || {
            let reply = self.connect().req_command(&redis::cmd("TIME"));
            if reply.is_err() {
                self.connection = None;
            }
            millis(&reply.ok()?)
        })
    }
}

fn millis(time: &Value) -> Option<i64> {
    let (seconds, micros) = <(i64, i64)>::from_redis_value_ref(time).ok()?;
    Some(seconds * 1_000 + micros / 1_000)
}
