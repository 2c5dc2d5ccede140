//! `refilld check`: what a valid config will do.

use std::iter::successors;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::output::{self, Time, roughly, say};
use crate::config::{Bucket, Config, LimitRate, Members, describe_lists};
use crate::schedule::ceiling::{Ceiling, Ceilings};
use crate::schedule::{DAY, HOUR, History, MINUTE, Millis, Plan, Rate, SECOND, Schedule, Span};
use crate::text::{duration, grouped, printable};

const REFILLS_SHOWN: usize = 3;
const STRETCHES: [&str; 4] = ["second", "minute", "hour", "day"];

#[derive(Serialize)]
struct Report<'a> {
    buckets: Vec<BucketReport<'a>>,
    limits: Vec<LimitReport<'a>>,
}

#[derive(Serialize)]
struct BucketReport<'a> {
    name: &'a str,
    list: String,
    max: i64,
    initial: i64,
    refill: String,
    quotas: Vec<String>,
    next_refills: Vec<Time>,
    #[serde(serialize_with = "by_stretch")]
    most: Ceiling,
    #[serde(skip)]
    plan: &'a Plan,
}

#[derive(Serialize)]
struct LimitReport<'a> {
    name: &'a str,
    /// The subject of an override.
    subject: Option<&'a str>,
    rates: Vec<String>,
    #[serde(serialize_with = "by_stretch")]
    most: Ceiling,
}

fn by_stretch<S: Serializer>(ceiling: &Ceiling, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(STRETCHES.iter().zip(ceiling))
}

pub fn run(config: &Config, path: &Path, json: bool) -> Result<()> {
    let now = Timestamp::now().as_millisecond();
    let report = Report::new(config, now);
    if json {
        return output::json(&report);
    }
    say(format_args!("{} is valid: {}.\n", printable(&path.to_string_lossy()), config.summary()));
    if !report.buckets.is_empty() {
        let rows = report.buckets.iter().map(|bucket| {
            let terms = [&[bucket.refill.clone()][..], &bucket.quotas].concat().join("; ");
            [bucket.name.into(), bucket.list.clone(), grouped(bucket.max), terms, upcoming(bucket, now)]
        });
        say(output::table(["BUCKET", "LIST", ">MAX", "TERMS", "NEXT REFILLS"], rows));
    }
    let buckets = report.buckets.iter().map(|bucket| (bucket.name.to_owned(), bucket.most));
    let limits = report
        .limits
        .iter()
        .map(|limit| (format!("{}:{}", limit.name, limit.subject.unwrap_or("<subject>")), limit.most));
    let rows = buckets.chain(limits).map(|(name, most)| {
        let [second, minute, hour, day] = most.map(grouped);
        [name, second, minute, hour, day]
    });
    let table = output::table(["MOST IN ANY", ">SECOND", ">MINUTE", ">HOUR", ">DAY"], rows);
    say(format_args!(
        "{table}\nA full bucket comes on top of its refills, and a stretch can span a quota's reset."
    ));
    Ok(())
}

impl<'a> Report<'a> {
    fn new(config: &'a Config, now: Millis) -> Self {
        let mut ceilings = Ceilings::new(now);
        let families = config.families.iter().map(|family| (&family.bucket, Some(&family.members)));
        let buckets = config.buckets.iter().map(|bucket| (bucket, None)).chain(families);
        let limits = config.limits.iter().flat_map(|limit| {
            let overrides = limit.overrides.iter().map(|(subject, rates)| (Some(subject.as_str()), rates));
            [(None, &limit.rates)].into_iter().chain(overrides).map(|(subject, rates)| LimitReport {
                name: &limit.name,
                subject,
                rates: rates
                    .iter()
                    .map(|LimitRate { rate, burst, .. }| format!("{}, burst {burst}", rate_text(*rate)))
                    .collect(),
                most: Ceilings::of_rates(rates.iter().map(|limit| (limit.rate, limit.burst))),
            })
        });
        Self {
            buckets: buckets
                .map(|(bucket, members)| BucketReport::new(bucket, members, &mut ceilings, now))
                .collect(),
            limits: limits.collect(),
        }
    }
}

impl<'a> BucketReport<'a> {
    fn new(bucket: &'a Bucket, members: Option<&Members>, ceilings: &mut Ceilings, now: Millis) -> Self {
        let plan = &*bucket.plan;
        let (refill, next_refills) = match &plan.schedule {
            Schedule::Cron { calendar, refill } => {
                let times = calendar.around(now, History::NONE).into_iter().filter(|&at| at > now);
                (format!("+{} at {}", grouped(*refill), calendar.name()), times.collect::<Vec<_>>())
            }
            schedule => {
                let times =
                    successors(Some(now), |&at| Some(plan.next_refill(at))).skip(1).take(REFILLS_SHOWN);
                let text = match schedule {
                    Schedule::Rate(rate) => rate_text(*rate),
                    _ => format!("+{} every {}", grouped(plan.portion()), duration(plan.gap().unwrap_or(0))),
                };
                (text, times.collect())
            }
        };
        let quotas = plan.quotas.iter().map(|quota| match &quota.span {
            Span::Within(window) => format!("{} within {}", grouped(quota.limit), duration(*window)),
            Span::Resets(calendar) => {
                format!("{} until {}", grouped(quota.limit), civil(calendar.next(now), calendar.zone()))
            }
        });
        Self {
            name: &bucket.name,
            list: describe_lists(&bucket.key, members),
            max: plan.max,
            initial: plan.initial,
            refill,
            quotas: quotas.collect(),
            next_refills: next_refills.into_iter().map(Time).collect(),
            most: ceilings.of_bucket(plan),
            plan,
        }
    }
}

/// In the smallest usual unit that holds a whole number of tokens.
fn rate_text(rate: Rate) -> String {
    let units = [(SECOND, "s"), (MINUTE, "min"), (HOUR, "h"), (DAY, "day")];
    match units.into_iter().find(|(unit, _)| unit % rate.period() == 0) {
        Some((unit, name)) => format!("{}/{name}", grouped(rate.tokens_in(unit))),
        None => format!("{}/{}", grouped(rate.tokens()), duration(rate.period())),
    }
}

fn upcoming(bucket: &BucketReport<'_>, now: Millis) -> String {
    let times = bucket.next_refills.iter().take(2);
    match &bucket.plan.schedule {
        Schedule::Cron { calendar, .. } => {
            times.map(|time| civil(time.0, calendar.zone())).collect::<Vec<_>>().join(", ")
        }
        _ => format!("in {}", times.map(|time| roughly(time.0 - now)).collect::<Vec<_>>().join(", ")),
    }
}

fn civil(at: Millis, zone: &jiff::tz::TimeZone) -> String {
    let form = if at % MINUTE == 0 { "%a %-d %b %H:%M %Z" } else { "%a %-d %b %H:%M:%S %Z" };
    Timestamp::from_millisecond(at)
        .map_or_else(|_| "never".into(), |at| at.to_zoned_datetime(zone.clone()).strftime(form).to_string())
}
