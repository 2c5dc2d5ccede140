//! Reads a bucket's `cron` and a quota's `resets`. Each error continues "`key` cannot be …:".

use jiff::tz::TimeZone;

use crate::rule::Calendar;
use crate::rule::limit::Period;
use crate::text::suggestion;

pub(super) const NO_DATE: &str = "no date ever matches it";

pub(super) fn cron(expression: &str, zone: &TimeZone) -> Result<Calendar, String> {
    match Calendar::new(expression, zone.clone()) {
        Ok(_) if numbers_a_quartz_weekday(expression) => {
            let advice = "name the weekday, as in FRI or FRIL";
            Err(format!("with `?` this may be Quartz's, where Sunday is 1 and not 0; {advice}"))
        }
        Ok(calendar) => Ok(calendar),
        // The parser's error would quote a URL, password and all.
        Err(_) if expression.contains("://") => Err("it is not a cron expression".into()),
        Err(error) => {
            Err(format!("{error} (write minute, hour, day, month and weekday, as in \"0 9 * * MON-FRI\")"))
        }
    }
}

/// With the calendar comes the period that the text names, if it names one.
pub(super) fn resets(text: &str, zone: &TimeZone) -> Result<(Calendar, Option<Period>), String> {
    let period = period(text)?;
    Ok((cron(period.map_or(text, |period| period.cron), zone)?, period))
}

/// The period that the text names, or `None` if it is to be read as a cron expression.
fn period(text: &str) -> Result<Option<Period>, String> {
    let word = text.trim().to_lowercase();
    let is_meant = |period: &Period| {
        word == period.noun
            || word.trim_start_matches('@') == period.adverb
            || word == period.cron.to_lowercase()
    };
    let is_cron = !word.contains("://") && (word.starts_with('@') || word.split_whitespace().count() > 3);
    match Period::ALL.into_iter().find(is_meant) {
        None if !is_cron => {
            let hint = suggestion(&word, Period::ALL.map(|period| period.noun));
            Err(format!("write minute, hour, day, week, month or a cron expression{hint}"))
        }
        period => Ok(period),
    }
}

/// A number after `#` or `/` is a count, and the same in both kinds of cron.
fn numbers_a_quartz_weekday(expression: &str) -> bool {
    let weekdays = expression.split_whitespace().next_back().unwrap_or_default().split(',');
    let mut days = weekdays.filter_map(|part| part.split(['#', '/']).next());
    expression.contains('?') && days.any(|day| day.contains(|c: char| c.is_ascii_digit()))
}
