//! Taking tokens and holding tickets, through the same Lua that consumers call.

use std::time::{Duration, Instant};

use anyhow::Result;
use redis::FromRedisValue;
use tokio::time::sleep;

use super::failure;
use super::limit::Verdict;
use super::names::{List, Service};
use crate::protocol::commands::Command;
use crate::protocol::script::Script;
use crate::redis::Error;
use crate::redis::client::{Client, Request};
use crate::rule::{Millis, NEVER, SECOND, to_duration};

/// A ticket that waits must ask again well within 10 s.
const ASK_AGAIN: Millis = 2 * SECOND;
const AFTER_OUTAGE: Millis = 200;
/// How long a daemon gets to restore a record that Redis lost, and Redis to come back for a release.
const RECOVERY: Duration = Duration::from_secs(5);

/// A place in a list's line, and then its tokens and its slot.
pub struct Ticket<'a> {
    service: &'a Service,
    name: String,
    list: &'a str,
    amount: i64,
    acquire: Script,
}

impl Service {
    /// Takes them now, or not at all.
    pub async fn take(&self, list: &List, amount: i64) -> Result<Verdict> {
        let script = Command::on_bucket("take", &self.config.redis.keys).script();
        let call = script.call(1).arg(&*list.key).arg(amount).arg("DETAIL").take();
        let (allowed, remaining, retry_after_ms) = self.call(&list.key, &script, &call).await?;
        Ok(Verdict { allowed, remaining, retry_after_ms })
    }

    pub fn ticket<'a>(&'a self, list: &'a List, amount: i64) -> Ticket<'a> {
        let keys = &self.config.redis.keys;
        let name = keys.ticket(&list.key, &format!("{:032x}", fastrand::u128(..)));
        Ticket {
            service: self,
            name,
            list: &list.key,
            amount,
            acquire: Command::on_bucket("acquire", keys).script(),
        }
    }

    async fn call<T: FromRedisValue>(&self, key: &str, script: &Script, call: &redis::Cmd) -> Result<T> {
        self.client.eval(key, script, call).await.map_err(failure::of_call)
    }
}

impl Ticket<'_> {
    /// Says whether the ticket is granted. Asking again renews its place or its lease.
    pub async fn ask(&self) -> Result<bool> {
        let call = self.acquire.call(2).arg(&self.name).arg(self.list).arg(self.amount).take();
        self.service.call(self.list, &self.acquire, &call).await
    }

    /// Waits in line for this long at most. Once it is in line, it waits out an outage too.
    pub async fn wait(&self, wait: Millis) -> Result<bool> {
        // A connection of its own, or a release would have to wait for the BRPOP to end.
        let blocking = Client::new(&self.service.config.redis, None);
        let (started, mut asked) = (Instant::now(), Ok(self.ask().await?));
        let mut last_managed = started;
        loop {
            let left = wait - started.elapsed().as_millis() as Millis;
            match &asked {
                Ok(true) => return asked,
                _ if left <= 0 => return asked,
                Ok(false) if self.sleep_until_woken(&blocking, left).await.is_ok() => {
                    last_managed = Instant::now()
                }
                Err(error) if is_unmanaged(error) && last_managed.elapsed() < RECOVERY => {
                    wait_to_retry(left).await
                }
                Err(error) if !is_transient(error) => return asked,
                _ => {
                    last_managed = Instant::now();
                    wait_to_retry(left).await;
                }
            }
            asked = self.ask().await;
        }
    }

    async fn sleep_until_woken(&self, client: &Client, left: Millis) -> Result<redis::Value, Error> {
        // Redis rounds a timeout down, and 0 means for ever.
        let timeout = left.min(ASK_AGAIN) + 1;
        let command = redis::cmd("BRPOP").arg(&self.name).arg(timeout as f64 / 1e3).take();
        client
            .send(Request { key: &self.name, command: &command, script: None, blocks: to_duration(timeout) })
            .await
    }

    /// Frees its slot. Its tokens stay spent.
    pub async fn release(&self) -> Result<()> {
        self.end(self.amount).await
    }

    /// Takes it out of line, or gives back what it was granted.
    pub async fn abandon(&self) -> Result<()> {
        self.end(0).await
    }

    async fn end(&self, used: i64) -> Result<()> {
        let script = Command::on_bucket("release", &self.service.config.redis.keys).script();
        let (call, started) = (script.call(1).arg(&self.name).arg(used).take(), Instant::now());
        loop {
            match self.service.call(self.list, &script, &call).await {
                Err(error) if is_transient(&error) && started.elapsed() < RECOVERY => {
                    wait_to_retry(NEVER).await
                }
                ended => return ended,
            }
        }
    }
}

async fn wait_to_retry(left: Millis) {
    sleep(to_duration(left.min(AFTER_OUTAGE))).await;
}

fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| error.is_outage() && !error.needs_a_person())
}

fn is_unmanaged(error: &anyhow::Error) -> bool {
    error.to_string().contains("no refilld daemon manages")
}
