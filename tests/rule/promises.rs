//! Checks a history against promise 2. It knows nothing of the refill rule.

const GRACE: i64 = 1_000;

/// What happened in one step of a run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Step {
    /// Time that has passed since the run began. A forward step of the clock counts; one back does not.
    pub elapsed: i64,
    /// Numbers the stretches between quota resets; `None` in a reset's second of grace.
    pub period: Option<i64>,
    pub max: i64,
    pub granted: i64,
    pub scheduled: i64,
    /// The size of the last tick, while it may still take effect.
    pub pending: i64,
    pub added: i64,
    pub refunded: i64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Quotas {
    /// A limit and its window.
    pub within: Option<(i64, i64)>,
    pub per_period: Option<i64>,
}

pub fn pending(tick: i64, age: i64) -> i64 {
    if age < GRACE { tick } else { 0 }
}

/// Tries every stretch of the history.
pub fn never_too_many(history: &[Step], quotas: Quotas) -> Result<(), String> {
    for (i, first) in history.iter().enumerate().filter(|(_, step)| step.granted > 0) {
        let (mut granted, mut allowed, mut refunded, mut max) = (0, first.pending, 0, 0);
        for (j, step) in history.iter().enumerate().skip(i) {
            granted += step.granted;
            allowed += step.scheduled + step.added + step.refunded;
            refunded += step.refunded;
            max = max.max(step.max);
            let within = quotas.within.filter(|(_, window)| step.elapsed - first.elapsed <= *window);
            let in_period =
                quotas.per_period.filter(|_| first.period.is_some() && step.period == first.period);
            let bounds = [
                ("the schedule", Some(max + allowed)),
                ("the rolling quota", within.map(|(limit, _)| limit + refunded)),
                ("the resetting quota", in_period.map(|limit| limit + refunded)),
            ];
            if let Some((what, Some(bound))) =
                bounds.into_iter().find(|(_, bound)| bound.is_some_and(|bound| granted > bound))
            {
                return Err(format!(
                    "too many: steps {i} to {j} granted {granted}, and {what} allows {bound}"
                ));
            }
        }
    }
    Ok(())
}
