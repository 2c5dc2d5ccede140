//! A bucket's schedule, its size and its slots.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::checker::{BucketChecker, intern};
use super::table::BucketTable;
use crate::config::calendar;
use crate::config::model::MOST_TOKENS;
use crate::config::read::{At, Field};
use crate::config::values::{Count, WrittenRate};
use crate::rule::{HOUR, Millis, Plan, Quota, Rate, Schedule, Slots, Span};
use crate::text::grouped;

/// What a `rate` without `max` holds, as time: enough to ride out a late commit.
const DEFAULT_BURST: Millis = 50;
/// Commits are at least 1 ms apart, and `max` must cover two of them.
const LEAST_BURST: Millis = 2;
/// The longest list that a bucket of quotas alone keeps unasked. It takes 2 MB in Redis.
const LONGEST_UNPACED: i64 = 1_000_000;
const MOST_SLOTS: i64 = 100_000;

impl BucketChecker<'_, '_> {
    pub fn plan(&mut self, at: usize, table: &BucketTable) -> Option<Arc<Plan>> {
        let zone = table.timezone.get().map_or(TimeZone::UTC, |zone| zone.0.clone());
        let (quotas, slots) = (self.quotas(table, &zone), self.slots(table));
        let max = self.tokens("max", &table.max);
        let refill = self.tokens("refill", &table.refill).or(max);
        let calendar = match &table.cron {
            Field::Given(cron) => self.calendar("cron", cron, calendar::cron(&cron.value, &zone)),
            _ => None,
        };
        let has_other_terms = table.quota.at().or(table.concurrent.at()).is_some();
        let (max, schedule) = match (table.every.at(), table.rate.at(), table.cron.at()) {
            (None, Some(_), None) => {
                let rate = table.rate.get()?.rate;
                (self.max_for_rate(rate, max, table)?, Schedule::Rate(rate))
            }
            (Some(_), None, None) | (None, None, Some(_)) if table.max.at().is_none() => {
                return self
                    .reader
                    .wrong(at, "this bucket needs `max`, the most tokens that it holds, as in `max = 100`");
            }
            (Some(_), None, None) => {
                (max?, Schedule::Every { interval: table.every.get()?.0, refill: refill? })
            }
            (None, None, Some(_)) => (max?, Schedule::Cron { calendar: calendar?, refill: refill? }),
            (None, None, None) if has_other_terms => {
                (self.max_unpaced(at, max, &quotas, table)?, Schedule::Unpaced)
            }
            _ => {
                let or_else = "or else a `quota` or `concurrent` alone";
                return self.reader.wrong(at, format!("a bucket needs exactly one of `every`, `rate` and `cron`, as in `rate = \"50/s\"`, {or_else}"));
            }
        };
        let window = match table.rate.get().filter(|_| table.max.at().is_none()) {
            Some(written) => Some(self.window_of(written, table)?),
            None => None,
        };
        let initial = table.initial.get().map_or(max, |initial| initial.0);
        let reserve = table.reserve.get().map_or(0, |percent| percent.0);
        let plan = Plan { max, initial, schedule, window, quotas, slots, reserve };
        self.check_ineffective_keys(&plan, refill, table);
        Some(intern(&mut self.shared.plans, plan))
    }

    /// Keys that would have no effect, or not the one that their writer expects.
    fn check_ineffective_keys(&mut self, plan: &Plan, refill: Option<i64>, table: &BucketTable) {
        for (key, at, tokens) in
            [("refill", table.refill.at(), refill), ("initial", table.initial.at(), Some(plan.initial))]
        {
            if let Some(at) = at.filter(|_| tokens > Some(plan.max)) {
                self.reader.complain(
                    at,
                    format!("`{key}` is more than `max` ({}) can hold; lower it, or raise `max`", plan.max),
                );
            }
        }
        let zone_is_used = plan.quotas.iter().any(|quota| matches!(quota.span, Span::Resets(_)));
        let is_slow = matches!(plan.schedule, Schedule::Every { interval, .. } if interval > HOUR);
        if let Some(at) = table.timezone.at().filter(|_| is_slow && !zone_is_used) {
            self.reader.complain(
                at,
                "`every` keeps to UTC; for a local time write `cron`, as in `cron = \"@daily\"`",
            );
        }
        if let Some(at) = table.margin.at().filter(|_| plan.window.is_none() && table.quota.at().is_none()) {
            self.reader.complain(at, "`margin` goes with a `quota`, or with a `rate` that has no `max`");
        }
    }

    fn tokens(&mut self, key: &str, field: &Field<Count>) -> Option<i64> {
        match field.get()?.0 {
            tokens @ 1..=MOST_TOKENS => Some(tokens),
            _ => {
                self.reader.wrong(field.at()?, format!("`{key}` must be from 1 to {}", grouped(MOST_TOKENS)))
            }
        }
    }

    fn max_for_rate(&mut self, rate: Rate, max: Option<i64>, table: &BucketTable) -> Option<i64> {
        if let Some(at) = table.refill.at() {
            return self
                .reader
                .wrong(at, "`refill` goes with `every` or `cron`; a `rate` already says how many");
        }
        let least = rate.most_in(LEAST_BURST);
        match table.max.at() {
            _ if least > MOST_TOKENS => {
                let most = grouped(MOST_TOKENS);
                self.reader
                    .wrong(table.rate.at()?, format!("this rate needs a `max` above the limit of {most}"))
            }
            None => Some(
                rate.tokens_in(DEFAULT_BURST).min(table.rate.get()?.count).max(least).clamp(1, MOST_TOKENS),
            ),
            Some(_) if max? >= least => max,
            Some(at) => self.reader.wrong(
                at,
                format!("`max` is too small to sustain this rate; write at least {least}, or leave it out"),
            ),
        }
    }

    /// A count with a fraction, such as `1.5/s`, stands for the shortest whole one: 3 in any 2 s.
    fn window_of(
        &mut self,
        &WrittenRate { rate, window, count }: &WrittenRate,
        table: &BucketTable,
    ) -> Option<Quota> {
        let is_whole = Rate::new(count, window) == Some(rate);
        let (limit, window) = if is_whole { (count, window) } else { (rate.tokens(), rate.period()) };
        self.with_margin(limit, Span::Within(window), table)
    }

    fn max_unpaced(
        &mut self,
        at: usize,
        max: Option<i64>,
        quotas: &[Quota],
        table: &BucketTable,
    ) -> Option<i64> {
        if let Some(at) =
            table.refill.at().or(table.initial.at()).or(table.max.at().filter(|_| table.quota.at().is_none()))
        {
            return self
                .reader
                .wrong(at, "this key needs a schedule: add `every`, `rate` or `cron`, or leave it out");
        }
        if table.quota.get().is_some_and(|written| written.0.is_empty()) && table.concurrent.at().is_none() {
            return self.reader.wrong(
                at,
                "`quota` is empty, and there is no `every`, `rate` or `cron`, so nothing limits this bucket",
            );
        }
        Some(max.or(quotas.iter().map(|quota| quota.limit.min(LONGEST_UNPACED)).min()).unwrap_or(0))
    }

    fn slots(&mut self, table: &BucketTable) -> Option<Slots> {
        match (&table.concurrent, table.lease.at()) {
            (Field::Given(At { value: Count(count @ 1..=MOST_SLOTS), .. }), Some(_)) => Some(Slots { count: *count, lease: table.lease.get()?.0 }),
            (Field::Given(given), Some(_)) => self.reader.wrong(given.at, format!("`concurrent` must be from 1 to {}", grouped(MOST_SLOTS))),
            (Field::Given(given), None) => self.reader.wrong(given.at, "`concurrent` needs a `lease`, the time after which a silent holder loses its slot, as in `lease = \"2m\"`"),
            (Field::Absent, Some(at)) => self.reader.wrong(at, "`lease` goes with `concurrent`"),
            _ => None,
        }
    }
}
