//! Checks a per-key limit.

use super::problem::quoted;
use super::read::{At, Field, Many, Reader};
use super::tables::{LimitTable, RateEntry};
use super::{Limit, LimitRate, check_name};
use crate::schedule::Rate;
use crate::text::grouped;

const MOST_RATES: usize = 8;

/// Whether a name can be part of a Redis function's.
pub(super) fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

pub(super) fn check(name: At<String>, table: &LimitTable, reader: &mut Reader<'_>) -> Option<Limit> {
    if !is_identifier(&name.value) {
        let why = "it becomes a function's name, so use up to 64 of a-z, 0-9 and _";
        reader.complain(name.at, format!("a limit cannot be named {}: {why}", quoted(&name.value)));
    }
    let own = match &table.rates {
        Field::Given(given) => rates(given.at, &given.value, reader),
        Field::Wrong(_) => None,
        Field::Absent => reader.wrong(name.at, "a limit needs `rates`, as in `rates = [\"60/m\"]`"),
    };
    let written = table.overrides.get().map_or(&[][..], |named| &named.0);
    let overrides = written.iter().filter_map(|(subject, entries)| match check_name(&subject.value) {
        Ok(()) => Some((subject.value.clone(), rates(subject.at, entries.as_ref()?, reader)?)),
        Err(why) => reader.wrong(subject.at, format!("a subject {why}")),
    });
    Some(Limit { overrides: overrides.collect(), name: name.value, rates: own? })
}

fn rates(at: usize, entries: &Many<RateEntry>, reader: &mut Reader<'_>) -> Option<Vec<LimitRate>> {
    if !(1..=MOST_RATES).contains(&entries.0.len()) {
        return reader.wrong(at, format!("give from 1 to {MOST_RATES} rates"));
    }
    let mut rates: Vec<LimitRate> = Vec::new();
    for entry in &entries.0 {
        match rate(entry, reader) {
            Some(rate) if rates.iter().any(|other| other.window == rate.window) => {
                reader.complain(entry.at, "another rate has the same period; keep the lower one");
            }
            rate => rates.extend(rate),
        }
    }
    Some(rates)
}

fn rate(At { at, value: RateEntry(table) }: &At<RateEntry>, reader: &mut Reader<'_>) -> Option<LimitRate> {
    if table.rate.at().is_none() {
        return reader.wrong(*at, "this needs a `rate`, as in `{ rate = \"1/5s\", burst = 1 }`");
    }
    let written = table.rate.get()?;
    let burst = table.burst.get().map_or(written.count.max(1), |burst| burst.0);
    let most = Rate::EXACT / written.rate.period();
    if !(1..=most).contains(&burst) {
        return reader.wrong(*at, format!("`burst` must be from 1 to {} at this rate", grouped(most)));
    }
    Some(LimitRate { rate: written.rate, burst, window: written.window })
}
