//! A bucket's state as an operator sees it.

use std::sync::Arc;

use serde::Serialize;

use super::names::{List, Service};
use crate::protocol::read::Found;
use crate::rule::{Millis, Plan, Span, State, pace};
use crate::text::{duration, grouped};

pub struct Status {
    /// The one in force.
    pub plan: Arc<Plan>,
    pub state: State,
    pub quotas: Vec<QuotaUse>,
    pub defined_otherwise: bool,
    pub empty_percent: i64,
    pub now: Millis,
}

#[derive(Debug, Clone, Serialize)]
pub struct QuotaUse {
    pub limit: i64,
    pub used: i64,
    /// When some of the use next stops counting.
    #[serde(skip)]
    pub opens: Millis,
    #[serde(skip)]
    pub terms: String,
}

impl QuotaUse {
    pub fn left(&self) -> i64 {
        (self.limit - self.used).max(0)
    }
}

impl Service {
    /// For each list its status, or none if it has no record, or the cause of its fault.
    pub async fn statuses(&self, lists: &[List]) -> Vec<Result<Option<Status>, String>> {
        let readings = lists.iter().zip(self.read_all(lists).await);
        readings.map(|(list, reading)| reading.map(|(found, now)| status(list, &found, now))).collect()
    }
}

fn status(list: &List, found: &Found, now: Millis) -> Option<Status> {
    let record = found.record.as_ref()?;
    let (plan, state) = (list.plan_in_force(record), record.state.clone());
    let mut usage = found.usage(&plan, now);
    usage.ceiling(&plan, state.total, now);
    let quotas = plan.quotas.iter().map(|quota| QuotaUse {
        limit: quota.limit,
        // The stored ledgers can be seconds old, and then overstate a short window's use. The ceiling cannot.
        used: usage.used(quota).min(if state.room() > 0 {
            (quota.limit - state.room()).max(0)
        } else {
            i64::MAX
        }),
        opens: usage.opens(quota, now),
        terms: match &quota.span {
            Span::Within(window) => format!("{} within {}", grouped(quota.limit), duration(*window)),
            Span::Resets(_) => format!("{} until its reset", grouped(quota.limit)),
        },
    });
    // The state is known to have lasted since the last commit only if nothing was taken meanwhile.
    let elapsed = if state.taken_at < now { now - state.cursor } else { 0 };
    let empty =
        pace::empty_share(f32::from(state.empty) / 100.0, state.is_empty(plan.slots.is_some()), elapsed);
    let (quotas, defined_otherwise) = (quotas.collect(), !Arc::ptr_eq(&plan, &list.bucket.plan));
    Some(Status {
        plan,
        state,
        quotas,
        defined_otherwise,
        empty_percent: (empty * 100.0).round() as i64,
        now,
    })
}
