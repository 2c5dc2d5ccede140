//! Cron expressions in a time zone.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::iter::successors;
use std::sync::{Mutex, MutexGuard, PoisonError};

use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{CALENDAR_CATCH_UP, Millis, NEVER, SECOND};

/// Times sent on each side of now, so that a script finds its place though its clock differs a little.
const MARGIN: usize = 3;

#[derive(Debug)]
pub struct Calendar {
    name: String,
    cron: Cron,
    zone: TimeZone,
    /// The times around the last `now` asked about; `MARGIN` of them are after it.
    around: Mutex<VecDeque<Millis>>,
}

impl Calendar {
    pub fn new(expression: &str, zone: TimeZone) -> Result<Self, CronError> {
        let parser = CronParser::builder()
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ").to_uppercase();
        Ok(Self {
            cron: parser.build().parse(&expression)?,
            name: format!("{expression} {}", zone.iana_name().unwrap_or("UTC")),
            zone,
            around: Mutex::default(),
        })
    }

    /// The expression and the zone. Records know a calendar by this.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The first time after `now`, or [`NEVER`].
    pub fn next(&self, now: Millis) -> Millis {
        self.surround(now, 0).iter().rev().nth(MARGIN - 1).copied().unwrap_or(NEVER)
    }

    /// The times on both sides of `now`, in order, reaching back at least `history` of them.
    pub fn around(&self, now: Millis, history: usize) -> Vec<Millis> {
        let times = self.surround(now, history);
        times.iter().skip(times.len().saturating_sub(history + 2 * MARGIN)).copied().collect()
    }

    /// Every time after `from`.
    pub fn after(&self, from: Millis) -> impl Iterator<Item = Millis> {
        successors(Some(from), |&at| self.search(at, true)).skip(1)
    }

    /// The `n`th time after `from`; for a large `n`, an estimate that errs late.
    pub fn nth(&self, from: Millis, n: i64) -> Millis {
        let known = n.clamp(1, CALENDAR_CATCH_UP);
        match self.after(from).nth(known as usize - 1) {
            Some(at) if known >= n => at,
            Some(at) => from.saturating_add((at - from).saturating_mul(n / known + 1)).min(NEVER),
            None => NEVER,
        }
    }

    /// Many buckets ask about the same moment, so the search is done once for each tick.
    fn surround(&self, now: Millis, history: usize) -> MutexGuard<'_, VecDeque<Millis>> {
        let mut times = self.around.lock().unwrap_or_else(PoisonError::into_inner);
        let first_future = times.partition_point(|&at| at <= now);
        if first_future == 0 || times.len() - first_future != MARGIN {
            *times = self.after(now).take(MARGIN).collect();
        }
        while times.len() < history + 2 * MARGIN {
            match times.front().and_then(|&first| self.search(first, false)) {
                Some(earlier) => times.push_front(earlier),
                None => break,
            }
        }
        times
    }

    fn search(&self, from: Millis, forward: bool) -> Option<Millis> {
        let from = Timestamp::from_second(from.div_euclid(SECOND)).ok()?;
        let from = from.to_zoned_datetime(self.zone.clone());
        let found = if forward {
            self.cron.find_next_occurrence(&from, false)
        } else {
            self.cron.find_previous_occurrence(&from, false)
        };
        Some(found.ok()?.timestamp().as_millisecond())
    }
}

impl PartialEq for Calendar {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Calendar {}

impl Hash for Calendar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Millis {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn daylight_saving_reads_the_same_forwards_and_backwards() {
        let cases = [
            // A time in the gap fires right after it.
            ("30 2 * * *", ["2027-03-27T01:30Z", "2027-03-28T01:00Z", "2027-03-29T00:30Z"]),
            // A time in the overlap fires once, in a list too.
            ("30 2 * * *", ["2027-10-30T00:30Z", "2027-10-31T00:30Z", "2027-11-01T01:30Z"]),
            ("0 2,14 * * *", ["2027-10-30T12:00Z", "2027-10-31T00:00Z", "2027-10-31T13:00Z"]),
            // An interval keeps to real time.
            ("0 * * * *", ["2027-10-31T00:00Z", "2027-10-31T01:00Z", "2027-10-31T02:00Z"]),
            ("0 * * * *", ["2027-03-28T00:00Z", "2027-03-28T01:00Z", "2027-03-28T02:00Z"]),
        ];
        for (expression, times) in cases {
            let calendar = Calendar::new(expression, TimeZone::get("Europe/Berlin").unwrap()).unwrap();
            let times = times.map(at);
            assert_eq!(calendar.after(times[0] - 1).take(3).collect::<Vec<_>>(), times);
            assert_eq!(calendar.around(times[2] + 500, 0)[..3], times);
        }
    }

    #[test]
    fn next_is_right_whichever_way_the_clock_moves() {
        let calendar = Calendar::new("@hourly", TimeZone::UTC).unwrap();
        for (now, next) in [("10:30", "11:00"), ("11:00", "12:00"), ("10:59", "11:00"), ("02:00", "03:00")] {
            let on_the_day = |time| at(&format!("2027-01-01T{time}Z"));
            assert_eq!(calendar.next(on_the_day(now)), on_the_day(next));
        }
    }
}
