//! `refilld take`.

use std::time::Instant;

use anyhow::{Result, bail};
use tokio::time::sleep;

use super::output::{self, roughly};
use super::{limit, signals};
use crate::rule::limit::Limit;
use crate::rule::{Millis, NEVER, to_duration};
use crate::service::limit::Verdict;
use crate::service::{Failure, List, Service, Target};
use crate::text::{counted, grouped};

const SHORTEST_RETRY: Millis = 5;
/// A reset or a refund can bring a subject's tokens sooner than its verdict said.
const LONGEST_RETRY: Millis = 500;

pub async fn run(service: &Service, name: &str, amount: i64, wait: Option<Millis>, json: bool) -> Result<()> {
    let verdict = match (service.resolve(name).await?, wait) {
        (Target::List(list), _) if list.bucket.plan.slots.is_some() => {
            bail!(Failure::Usage(format!(
                "{name:?} has `concurrent`, and a take is never released; use `refilld exec`"
            )))
        }
        (Target::List(list), None) => service.take(&list, amount).await?,
        (Target::List(list), Some(wait)) => wait_in_line(service, &list, amount, wait).await?,
        (Target::Subject(limit, subject), _) => {
            ask_until(service, limit, &subject, amount, wait.unwrap_or(0)).await?
        }
        (Target::Limit(terms), _) => bail!(limit::needs_a_subject(terms)),
        (Target::Family(_), _) => bail!(Failure::needs_a_member(name)),
    };
    output::either(json, &verdict, || match verdict {
        Verdict { allowed: true, remaining: NEVER.., .. } => {
            format!("Took {}; there is no limit.", counted(amount as usize, "token"))
        }
        Verdict { allowed: true, remaining, .. } => {
            format!("Took {}; {} left.", counted(amount as usize, "token"), grouped(remaining))
        }
        Verdict { remaining, retry_after_ms, .. } => {
            format!("Refused: {} left; try again in {}.", grouped(remaining), roughly(retry_after_ms))
        }
    })?;
    if verdict.allowed { Ok(()) } else { Err(Failure::Refused.into()) }
}

async fn wait_in_line(service: &Service, list: &List, amount: i64, wait: Millis) -> Result<Verdict> {
    let (ticket, mut signals) = (service.ticket(list, amount), signals::listen()?);
    if signals::acquire(&ticket, wait, &mut signals).await? {
        // The tokens are taken, whether or not Redis can still say how many are left.
        let remaining = service.take(list, 0).await.map_or(0, |after| after.remaining);
        return Ok(Verdict { allowed: true, remaining, retry_after_ms: 0 });
    }
    // A last try says how long to wait, unless the amount is one that only a ticket can gather.
    match service.take(list, amount).await {
        Err(error) if matches!(error.downcast_ref(), Some(Failure::Usage(_))) => {
            Ok(Verdict { allowed: false, remaining: 0, retry_after_ms: list.bucket.plan.gap().unwrap_or(0) })
        }
        verdict => verdict,
    }
}

async fn ask_until(
    service: &Service,
    limit: &Limit,
    subject: &str,
    cost: i64,
    wait: Millis,
) -> Result<Verdict> {
    let started = Instant::now();
    loop {
        let verdict = service.allow(limit, subject, cost).await?;
        let left = wait - started.elapsed().as_millis() as Millis;
        if verdict.allowed || left <= 0 {
            return Ok(verdict);
        }
        sleep(to_duration(verdict.retry_after_ms.clamp(SHORTEST_RETRY, LONGEST_RETRY).min(left))).await;
    }
}
