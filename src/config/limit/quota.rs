//! Checks the quotas of a limit or a plan.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::config::calendar::{self, NO_DATE};
use crate::config::problem::quoted;
use crate::config::quota::{self, QuotaTable, WrittenSpan};
use crate::config::read::{Field, Many, Reader};
use crate::rule::DAY;
use crate::rule::limit::{Resets, Rule};

/// Each reset of a cron expression is searched for, years ahead.
const MOST_RESETS_A_DAY: usize = 4;

/// A limit's zone, and the resets that its plans share, since working them out is slow.
pub(super) struct Calendars {
    zone: TimeZone,
    by_text: HashMap<String, Arc<Resets>>,
}

impl Calendars {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, by_text: HashMap::new() }
    }

    fn get(&mut self, text: &str) -> Result<Arc<Resets>, String> {
        if let Some(known) = self.by_text.get(text) {
            return Ok(known.clone());
        }
        let resets = Arc::new(resets(text, &self.zone)?);
        self.by_text.insert(text.into(), resets.clone());
        Ok(resets)
    }
}

pub(super) fn rules(
    field: &Field<Many<QuotaTable>>,
    rates: &[Rule],
    calendars: &mut Calendars,
    reader: &mut Reader<'_>,
) -> Vec<Rule> {
    let mut quotas: Vec<Rule> = Vec::new();
    for written in quota::check(field, reader) {
        let rule = match written.span {
            WrittenSpan::Within(window) => Some(Rule::Window { count: written.limit, window }),
            WrittenSpan::Resets(text) => calendars.get(&text.value).map_or_else(
                |why| reader.wrong(text.at, format!("`resets` cannot be {}: {why}", quoted(&text.value))),
                |resets| Some(Rule::Period { count: written.limit, resets }),
            ),
        };
        match rule {
            Some(quota) if rates.iter().chain(&quotas).any(|other| other.counts_like(&quota)) => {
                reader.complain(
                    written.at,
                    "a rate or another quota covers the same period; keep the lower one",
                );
            }
            quota => quotas.extend(quota),
        }
    }
    quotas
}

fn resets(text: &str, zone: &TimeZone) -> Result<Resets, String> {
    let (calendar, period) = calendar::resets(text, zone)?;
    let now = Timestamp::now().as_millisecond();
    if period.is_none() {
        let first = calendar.after(now).next().ok_or(NO_DATE)?;
        // A few resets to spare, for daylight saving.
        if calendar.after(first).nth(7 * MOST_RESETS_A_DAY + 1).is_some_and(|at| at - first < 7 * DAY) {
            return Err(format!(
                "a limit's cron expression can reset at most {MOST_RESETS_A_DAY} times a day; \
                write \"hour\" or \"minute\", or use `within`"
            ));
        }
    }
    Ok(Resets::new(calendar, period, now))
}
