//! Counts, durations and rates, in the spellings that people use.

mod number;
mod rate;

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use toml::de::DeValue;

pub use self::number::parse_duration;
use self::number::{LARGEST, parse_decimal};
use self::rate::parse_rate;
pub(super) use self::rate::{Allowance, WrittenRate, parse_allowance, split_rates};
use super::problem::quoted;
use super::read::{Read, Reader, Value};
use crate::rule::Millis;

#[derive(Debug, Clone, Copy)]
pub(super) struct Count(pub i64);

#[derive(Debug, Clone, Copy)]
pub(super) struct Flag(pub bool);

#[derive(Debug, Clone, Copy)]
pub(super) struct Interval(pub Millis);

/// Whether a name can be part of a Redis function's.
pub(super) fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// Reads a string, and says what is wrong with it. `example` is for a value of another type.
pub(super) fn parsed<T>(
    (key, value, reader): (&str, &Value<'_>, &mut Reader<'_>),
    example: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Option<T> {
    let result = match value.get_ref().as_str() {
        Some(text) => parse(text).map_err(|why| format!("`{key}` cannot be {}: {why}", quoted(text))),
        None => Err(format!("`{key}` must be {example}, not a TOML {}", value.get_ref().type_str())),
    };
    result.map_or_else(|message| reader.wrong(value.span().start, message), Some)
}

impl Read for String {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        parsed((key, value, reader), "text in quotes", |text| Ok(text.into()))
    }
}

impl Read for Flag {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        let spelt = || value.get_ref().as_str()?.trim().to_lowercase().parse().ok();
        let flag = value.get_ref().as_bool().or_else(spelt).map(Self);
        flag.or_else(|| reader.wrong(value.span().start, format!("`{key}` must be true or false")))
    }
}

impl Read for Interval {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        parsed((key, value, reader), "a duration with a unit, such as \"1s\"", parse_duration).map(Self)
    }
}

impl Read for WrittenRate {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        parsed((key, value, reader), "a count and a period, such as \"50/s\"", parse_rate)
    }
}

impl Read for Count {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        let whole =
            |text: &str| parse_decimal(text.trim()).ok().filter(|(n, d)| n % d == 0).map(|(n, d)| n / d);
        let count = match value.get_ref() {
            DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix()).ok(),
            DeValue::Float(float) => whole(float.as_str()),
            DeValue::String(text) => whole(text),
            _ => None,
        };
        count.filter(|count| (0..=LARGEST).contains(count)).map(Self).or_else(|| {
            let message =
                format!("`{key}` must be a whole number, such as 300 or 100_000, and at most 10^12");
            reader.wrong(value.span().start, message)
        })
    }
}

macro_rules! schema_of {
    ($($name:ident as $plain:ty),*) => {$(
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                <$plain>::json_schema(generator)
            }
        }
    )*};
}

pub(super) use schema_of;

schema_of!(Count as u64, Flag as bool, Interval as String, WrittenRate as String);
