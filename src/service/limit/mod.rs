//! Asking a per-key limit, through the same Lua that consumers call.

mod refusals;

use serde::{Deserialize, Serialize};

pub use self::refusals::{Entry, Log, Refusals};
use super::failure;
use super::names::Service;
use crate::protocol::limit;
use crate::redis::Error;
use crate::rule::limit::{Limit, Override};
use crate::rule::{Millis, NEVER};

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Verdict {
    pub allowed: bool,
    pub remaining: i64,
    pub retry_after_ms: Millis,
}

#[derive(Debug)]
pub struct SubjectStatus {
    /// That of its override, or else of its last call.
    pub plan: Option<String>,
    /// `None` if it is unlimited.
    pub remaining: Option<i64>,
    /// Until one request can pass.
    pub wait: Millis,
    /// What is left of a block.
    pub blocked_for: Option<Millis>,
}

/// What `status` needs of a subject's state; see `lua/limit/subject.lua`.
#[derive(Default, Deserialize)]
struct Stored {
    rates: String,
    blocked: Option<Millis>,
}

impl Service {
    pub async fn allow(&self, limit: &Limit, subject: &str, cost: i64) -> anyhow::Result<Verdict> {
        self.ask(&for_one(limit, subject), subject, cost, None).await.map_err(failure::of_call)
    }

    /// For a shadow limit, as if it were enforced.
    pub async fn subject_status(&self, limit: &Limit, subject: &str) -> Result<SubjectStatus, Error> {
        let key = self.config.redis.keys.subject(&limit.name, subject);
        let limit = Limit { shadow: false, ..for_one(limit, subject) };
        // An error of GET is ignored, since the script below explains a key that holds something else.
        let json = self.client.query::<Option<Vec<u8>>>(&key, redis::cmd("GET").arg(&key)).await;
        let json = json.or_else(|error| if error.is_outage() { Err(error) } else { Ok(None) })?;
        let stored: Stored = json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();

        let counts = limit.counts();
        let is_stored = |rules: &[_]| limit::rules_text(rules, &counts) == stored.rates;
        let plan = match limit.overrides.first() {
            Some((_, Override::Plan(plan))) => Some(plan),
            None if !is_stored(&limit.rules) => {
                limit.plans.iter().find(|(_, rules)| is_stored(rules)).map(|(plan, _)| plan)
            }
            _ => None,
        };
        let verdict = self.ask(&limit, subject, 0, plan.map(String::as_str)).await?;
        let blocked_for = match stored.blocked.zip(limit.block) {
            Some((began, block)) => Some(began.saturating_add(block) - self.client.time(&key).await?),
            None => None,
        };
        Ok(SubjectStatus {
            plan: plan.cloned(),
            remaining: Some(verdict.remaining).filter(|remaining| *remaining < NEVER),
            wait: verdict.retry_after_ms,
            blocked_for: blocked_for.filter(|left| *left > 0),
        })
    }

    /// Says whether there was anything to forget.
    pub async fn forget(&self, limit: &Limit, subject: &str) -> Result<bool, Error> {
        let key = self.config.redis.keys.subject(&limit.name, subject);
        self.client.query(&key, redis::cmd("DEL").arg(&key)).await
    }

    async fn ask(
        &self,
        limit: &Limit,
        subject: &str,
        cost: i64,
        plan: Option<&str>,
    ) -> Result<Verdict, Error> {
        let keys = &self.config.redis.keys;
        let (key, script) = (keys.subject(&limit.name, subject), limit::allow(keys, limit).script());
        let call =
            script.call(1).arg(&key).arg(cost).arg(plan.map(|plan| ("PLAN", plan))).arg("DETAIL").take();
        let (allowed, remaining, retry_after_ms) = self.client.eval(&key, &script, &call).await?;
        Ok(Verdict { allowed, remaining, retry_after_ms })
    }
}

/// Redis keeps each script that it has run, so this one leaves out the overrides of other subjects.
fn for_one(limit: &Limit, subject: &str) -> Limit {
    let mut limit = limit.clone();
    limit.overrides.retain(|(overridden, _)| overridden == subject);
    limit
}
