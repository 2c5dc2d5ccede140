//! Checks a per-key limit.

mod quota;
mod rates;

use std::borrow::Cow;

use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use self::quota::Calendars;
use self::rates::Rates;
use super::model::check_name;
use super::problem::quoted;
use super::quota::QuotaTable;
use super::read::{At, Field, Many, Named, Read, Reader, Value, table};
use super::values::{Flag, Interval, is_identifier, schema_of};
use super::zone::Zone;
use crate::rule::limit::{Limit, Override, Rule};
use crate::text::suggestion;

const MOST_PLANS: usize = 32;
/// Each request is entered in the counts of every plan.
const MOST_COUNTS: usize = 32;

table!(LimitTable {
    /// A request must pass all of these, such as ["5/s", "100/m"]; or "unlimited".
    rates: Rates,
    /// Limits on what a subject uses in a calendar period or a rolling window.
    quota: Many<QuotaTable>,
    /// The zone of `resets`, such as "Europe/Berlin". The default is UTC.
    timezone: Zone,
    /// Other rates and quotas, by a name that a call or an override gives.
    plans: Named<PlanTable>,
    /// A plan's name, or other rates, for particular subjects.
    overrides: Named<OverrideEntry>,
    /// After a refusal, refuse the subject for this long, such as "15m".
    block: Interval,
    /// Count what would be refused, and allow it.
    shadow: Flag,
});

table!(PlanTable {
    /// In place of the limit's `rates`; or "unlimited".
    rates: Rates,
    /// In place of the limit's `quota`.
    quota: Many<QuotaTable>,
});

/// A text may be a plan's name or rates, so it is read once the plans are known.
#[derive(Debug)]
pub(super) enum OverrideEntry {
    Text(String),
    Rates(Rates),
}

impl Read for OverrideEntry {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        match value.get_ref().as_str() {
            Some(text) => Some(Self::Text(text.into())),
            None => Rates::read(key, value, reader).map(Self::Rates),
        }
    }
}

schema_of!(OverrideEntry as Rates);

pub(super) fn check(name: At<String>, table: &LimitTable, reader: &mut Reader<'_>) -> Option<Limit> {
    if !is_identifier(&name.value) {
        let why = "it becomes a function's name, so use up to 64 of a-z, 0-9 and _";
        reader.complain(name.at, format!("a limit cannot be named {}: {why}", quoted(&name.value)));
    }
    let calendars = &mut Calendars::new(table.timezone.get().map_or(TimeZone::UTC, |zone| zone.0.clone()));
    let (rules, quotas) = rules("a limit", name.at, (&table.rates, &table.quota), calendars, reader);
    let mut limit = Limit {
        name: name.value,
        rules,
        plans: plans(table, calendars, reader),
        overrides: Vec::new(),
        block: table.block.get().map(|block| block.0),
        shadow: table.shadow.get().is_some_and(|shadow| shadow.0),
    };
    if limit.counts().len() > MOST_COUNTS {
        let what = "different windows, quota periods and rates with a `burst`";
        reader.complain(name.at, format!("a limit and its plans can have at most {MOST_COUNTS} {what}"));
    }
    for (subject, entry) in table.overrides.get().into_iter().flat_map(|named| &named.0) {
        let checked =
            entry.as_ref().and_then(|entry| check_override(subject, entry, &limit, &quotas, reader));
        limit.overrides.extend(checked.map(|terms| (subject.value.clone(), terms)));
    }
    Some(limit)
}

/// All the rules of a limit or a plan, and those that are its quotas.
fn rules(
    what: &str,
    at: usize,
    (rates, quota): (&Field<Rates>, &Field<Many<QuotaTable>>),
    calendars: &mut Calendars,
    reader: &mut Reader<'_>,
) -> (Vec<Rule>, Vec<Rule>) {
    let no_quota = quota.at().is_none() || quota.get().is_some_and(|many| many.0.is_empty());
    if rates.at().is_none() && no_quota {
        reader.complain(at, format!("{what} needs `rates` or a `quota`, as in `rates = [\"60/m\"]`"));
    }
    let rates = rates.get().map_or(&[][..], |rates| &rates.0);
    let quotas = quota::rules(quota, rates, calendars, reader);
    ([rates, &quotas].concat(), quotas)
}

fn plans(table: &LimitTable, calendars: &mut Calendars, reader: &mut Reader<'_>) -> Vec<(String, Vec<Rule>)> {
    let written = table.plans.get().map_or(&[][..], |named| &named.0);
    if let Some((name, _)) = written.get(MOST_PLANS) {
        reader.complain(name.at, format!("a limit can have at most {MOST_PLANS} plans"));
    }
    let plans = written.iter().take(MOST_PLANS).map(|(name, plan)| {
        let is_plain = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        if !(1..=64).contains(&name.value.len()) || !name.value.chars().all(is_plain) {
            let why = "use up to 64 letters, digits, `_`, `-` and `.`";
            reader.complain(name.at, format!("a plan cannot be named {}: {why}", quoted(&name.value)));
        }
        let checked =
            plan.as_ref().map(|plan| rules("a plan", name.at, (&plan.rates, &plan.quota), calendars, reader));
        (name.value.clone(), checked.unwrap_or_default().0)
    });
    plans.collect()
}

fn check_override(
    subject: &At<String>,
    entry: &OverrideEntry,
    limit: &Limit,
    quotas: &[Rule],
    reader: &mut Reader<'_>,
) -> Option<Override> {
    if let Err(why) = check_name(&subject.value) {
        return reader.wrong(subject.at, format!("a subject {why}"));
    }
    let rates = match entry {
        OverrideEntry::Text(name) if limit.plan(name).is_some() => return Some(Override::Plan(name.clone())),
        OverrideEntry::Text(text) => Rates::parse(text).map_or_else(
            |why| {
                let why = match text.trim().starts_with(char::is_alphabetic) {
                    true => {
                        let hint = suggestion(text, limit.plans.iter().map(|(name, _)| name));
                        format!("the limit has no plan of that name{hint}")
                    }
                    false => why,
                };
                reader.wrong(subject.at, format!("an override cannot be {}: {why}", quoted(text)))
            },
            |rates| Some(rates.0),
        )?,
        OverrideEntry::Rates(rates) => rates.0.clone(),
    };
    // The limit's quotas still apply, unless the override is unlimited or has a rate with the same window.
    let is_kept = |quota: &&Rule| !rates.is_empty() && !rates.iter().any(|rate| rate.counts_like(quota));
    Some(Override::Rules(rates.iter().chain(quotas.iter().filter(is_kept)).cloned().collect()))
}
