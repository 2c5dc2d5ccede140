//! refilld's consumers: pops, tickets and per-key limits.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use redis::{Cmd, Connection, Value};

use super::{Client, Limiter};
use crate::jobs::request::Request;
use crate::jobs::vendor::{Header, Reply};
use crate::support::{Redis, Site, query, wait_until};

const POLL: Duration = Duration::from_millis(20);

/// What a ticket's holder tells refilld of the vendor's reply.
#[derive(Clone, Copy)]
pub enum Feedback {
    None,
    Backoff,
    /// With the time that it passes to `sync`.
    BackoffAndSync(fn(&Header) -> Duration),
}

pub fn waiters(config: &str) -> Limiter {
    with_daemon(config, |redis| Box::new(Waiter(redis.connect())))
}

pub fn pollers(config: &str) -> Limiter {
    with_daemon(config, |redis| Box::new(Poller(redis.connect())))
}

pub fn tickets(config: &str, feedback: Feedback) -> Limiter {
    with_daemon(config, move |redis| {
        let [acquire, release, backoff, sync] =
            ["acquire", "release", "backoff", "sync"].map(|name| call_of(redis, name));
        let (connection, ticket) = (redis.connect(), String::new());
        Box::new(Tickets { connection, ticket, feedback, acquire, release, backoff, sync })
    })
}

/// Asks the limit `api` about the sender, and `site` about everyone.
pub fn limits(config: &str) -> Limiter {
    with_daemon(config, |redis| {
        Box::new(Limits { connection: redis.connect(), allow: call_of(redis, "allow") })
    })
}

fn with_daemon(config: &str, client: impl Fn(&Redis) -> Box<dyn Client> + Copy + Sync + 'static) -> Limiter {
    let config = config.to_owned();
    Box::new(move |redis| {
        let daemon = Site::new(redis, &config).run();
        wait_until("the commands", || redis.run("EXISTS refilld:scripts"));
        Box::new(move |redis, _| {
            let _kept_running = &daemon;
            client(redis)
        })
    })
}

/// The first two words of a call: a function where the server has them, and else a script.
fn call_of(redis: &Redis, name: &str) -> Cmd {
    match redis.has_functions() {
        true => redis::cmd("FCALL").arg(format!("refilld_{name}")).take(),
        false => {
            redis::cmd("EVALSHA").arg(redis.run::<String>(&format!("HGET refilld:scripts {name}"))).take()
        }
    }
}

fn pop(connection: &mut Connection, words: &[&str]) -> Result<bool> {
    Ok(query::<Value>(connection, words)? != Value::Nil)
}

pub struct Waiter(pub Connection);

impl Client for Waiter {
    fn acquire(&mut self, request: &Request) -> Result<bool> {
        pop(&mut self.0, &["BRPOP", &request.charges[0].key, "0"])
    }
}

struct Poller(Connection);

impl Client for Poller {
    fn acquire(&mut self, request: &Request) -> Result<bool> {
        while !pop(&mut self.0, &["RPOP", &request.charges[0].key])? {
            thread::sleep(POLL);
        }
        Ok(true)
    }
}

struct Tickets {
    connection: Connection,
    ticket: String,
    feedback: Feedback,
    acquire: Cmd,
    release: Cmd,
    backoff: Cmd,
    sync: Cmd,
}

fn lists_of(request: &Request) -> Vec<&str> {
    request.charges.iter().map(|charge| charge.key.as_str()).collect()
}

impl Client for Tickets {
    fn acquire(&mut self, request: &Request) -> Result<bool> {
        self.ticket = format!("refilld:ticket:{:x}", fastrand::u128(..));
        let amounts: Vec<_> = request.charges.iter().map(|charge| charge.amount).collect();
        let mut acquire = self.acquire.clone();
        acquire.arg((1 + amounts.len(), &self.ticket, lists_of(request), amounts));
        acquire.arg(("PRIORITY", request.priority, "SHARE", &request.sender));
        while !acquire.query::<bool>(&mut self.connection)? {
            pop(&mut self.connection, &["BRPOP", &self.ticket, "2"])?;
        }
        Ok(true)
    }

    fn release(&mut self, request: &Request, reply: &Reply) -> Result<()> {
        let (lists, refused) = (lists_of(request), reply.verdict.is_refusal());
        let mut calls = redis::pipe();
        if refused && !matches!(self.feedback, Feedback::None) {
            // Stopping the requests stops every worker, and keeps the tokens in store.
            let delay = reply.retry_after.as_millis() as u64 + 1;
            calls.add_command(self.backoff.clone()).arg((1, lists.last(), delay));
        }
        // A ticket that holds no slot needs no release.
        if request.slot.is_some() {
            let used = if refused { vec![0; lists.len()] } else { Vec::new() };
            calls.add_command(self.release.clone()).arg((1, &self.ticket, used));
        }
        if let Feedback::BackoffAndSync(reset) = self.feedback {
            let (remaining, resets): (Vec<_>, Vec<_>) = reply
                .headers
                .iter()
                .map(|header| (header.remaining, reset(header).as_millis() as u64 + 1))
                .unzip();
            calls.add_command(self.sync.clone()).arg((lists.len(), &lists, remaining, resets));
        }
        if !calls.is_empty() {
            calls.exec(&mut self.connection)?;
        }
        Ok(())
    }
}

struct Limits {
    connection: Connection,
    allow: Cmd,
}

impl Client for Limits {
    fn acquire(&mut self, request: &Request) -> Result<bool> {
        let keys = (2, format!("refilld:limit:api:{}", request.sender), "refilld:limit:site:all");
        let reply: Vec<Value> = self
            .allow
            .clone()
            .arg(keys)
            .arg(("PLAN", request.plan, "HEADERS"))
            .query(&mut self.connection)?;
        Ok(reply[0] == Value::Int(1))
    }
}
