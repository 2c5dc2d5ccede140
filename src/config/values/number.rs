//! Durations and decimal numbers.

use std::borrow::Cow;

use crate::rule::{DAY, Millis};
use crate::text::grouped;

const LONGEST: Millis = 366 * DAY;
pub(super) const LARGEST: i64 = 1_000_000_000_000;

/// Reads `1s`, `1.5 Hours` or `1h 30min` as whole milliseconds, from 1 ms to 366 days.
pub fn parse_duration(text: &str) -> Result<Millis, String> {
    let units = || text.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty());
    if units().any(|unit| unit == "M") {
        return Err("`M` could be a minute or a month; write `min`, or days".into());
    }
    if units().any(|unit| unit.to_lowercase().starts_with("mo") || unit.starts_with(['y', 'Y'])) {
        return Err(
            "months and years differ in length; write days, or use a quota with `resets = \"month\"`".into(),
        );
    }
    if units().next().is_none() {
        return Err("it needs a unit, as in \"500ms\", \"1s\", \"15m\" or \"24h\"".into());
    }
    // humantime panics on some sums near 2⁶⁴ seconds.
    if text.len() > 64 || text.chars().filter(char::is_ascii_digit).count() > 12 {
        return Err("it must be at most 366 days, in at most 12 digits".into());
    }
    let duration = humantime::parse_duration(
        text.to_lowercase().replace("millisecond", "msec").replace("msecs", "ms").trim(),
    )
    .map_err(|_| "write a number and a unit (ms, s, m, h, d or w), as in \"1s\"")?;
    match Millis::try_from(duration.as_millis()) {
        Ok(millis @ 1..=LONGEST) if duration.subsec_nanos() % 1_000_000 == 0 => Ok(millis),
        Ok(0) => Err("it must be at least 1 ms".into()),
        Ok(1..=LONGEST) => Err("it must be a whole number of milliseconds".into()),
        _ => Err("it must be at most 366 days".into()),
    }
}

/// A number as a fraction over a power of ten.
pub(super) fn parse_decimal(text: &str) -> Result<(i64, i64), String> {
    let text = &*without_grouping(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if text.contains(',') || (fraction.len() == 3 && !whole.trim_start_matches('0').is_empty()) {
        return Err("`,` and `.` can each mark thousands or a fraction; write 1500, 1_500 or 1.5".into());
    }
    let digits = format!("{}{fraction}", whole.replace('_', ""));
    match digits.parse::<u64>().map(i64::try_from) {
        Ok(Ok(numerator @ ..=LARGEST)) if fraction.len() <= 6 => {
            Ok((numerator, 10_i64.pow(fraction.len() as u32)))
        }
        _ => Err(format!("the count must be a plain number from 0 to {}", grouped(LARGEST))),
    }
}

/// Drops marks that can only be between thousands: spaces, or two commas or more.
fn without_grouping(text: &str) -> Cow<'_, str> {
    let has_commas = text.matches(',').count() > 1;
    let is_mark = |c: char| c.is_whitespace() || (c == ',' && has_commas);
    match text.split(is_mark).skip(1).all(|group| group.len() == 3) {
        true => text.replace(is_mark, "").into(),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for text in ["90s", "90 S", " 90 seconds ", "1.5m", "1m 30s", "1min30sec", "90000MS"] {
            assert_eq!(parse_duration(text), Ok(90_000), "{text}");
        }
    }
}
