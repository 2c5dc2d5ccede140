//! A bucket as it is written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::config::quota::QuotaTable;
use crate::config::read::{Many, Read, Reader, Value, table};
use crate::config::values::{Count, Interval, WrittenRate, parse_duration, parsed, schema_of};
use crate::config::zone::Zone;
use crate::rule::{Millis, WHOLE};

table!(BucketTable {
    /// The list. The default is the bucket's name.
    key: String,
    /// The most tokens that the bucket holds. With `rate`, they come on top of it.
    max: Count,
    /// Refill at this interval, such as "1s".
    every: Interval,
    /// Refill evenly at this rate, such as "50/s". Without `max`, no window of its period passes it.
    rate: WrittenRate,
    /// Refill at the times of this cron expression.
    cron: String,
    /// Tokens added at each `every` or `cron` tick. The default is `max`.
    refill: Count,
    /// Tokens in a new bucket. The default is `max`.
    initial: Count,
    /// The zone of `cron` and `resets`, such as "Europe/Berlin". The default is UTC.
    timezone: Zone,
    /// Limits on what is taken in a calendar period or a rolling window.
    quota: Many<QuotaTable>,
    /// The longest that a request takes to reach the vendor. The default is 2% of a window, at most 1 s.
    margin: Margin,
    /// The most tickets that hold this bucket at once.
    concurrent: Count,
    /// How long a silent holder keeps its slot, such as "2m".
    lease: Interval,
    /// The share that tickets below priority 0 leave free, such as "25%".
    reserve: Percent,
    /// Makes this a family, with a list <key>:<member> for each of these.
    members: Many<String>,
    /// Makes this a family of the members of this Redis set.
    members_set: String,
});

/// A duration that may be 0.
#[derive(Debug, Clone, Copy)]
pub struct Margin(pub Millis);

/// A part of [`WHOLE`].
#[derive(Debug, Clone, Copy)]
pub struct Percent(pub i64);

impl Read for Margin {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        // Zero is the one duration that needs no unit.
        let is_zero =
            |text: &str| text.trim().trim_end_matches(char::is_alphabetic).trim().parse() == Ok(0.0);
        if value.get_ref().as_integer().is_some_and(|integer| is_zero(integer.as_str())) {
            return Some(Self(0));
        }
        let parse = |text: &str| if is_zero(text) { Ok(0) } else { parse_duration(text) };
        parsed((key, value, reader), "a duration with a unit, such as \"50ms\"", parse).map(Self)
    }
}

impl Read for Percent {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        parsed((key, value, reader), "a percentage in quotes, such as \"25%\"", |text| {
            let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
            let share =
                percent.filter(|percent| *percent >= 0.0).map(|percent| (percent * 100.0).round() as i64);
            share
                .filter(|&share| share < WHOLE)
                .map(Self)
                .ok_or_else(|| "write a percentage below 100, as in \"25%\"".into())
        })
    }
}

schema_of!(Margin as String, Percent as String);
