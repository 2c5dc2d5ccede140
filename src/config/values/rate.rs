//! Rates, as vendors' pages and other limiters write them.

use super::number::{LARGEST, parse_decimal, parse_duration};
use crate::rule::{Millis, Rate};
use crate::text::grouped;

/// Words that may follow a count, with or without an `s`. Any other might be a multiplier.
const NOUNS: [&str; 20] = [
    "r",
    "req",
    "request",
    "api",
    "call",
    "q",
    "query",
    "querie",
    "token",
    "message",
    "msg",
    "email",
    "op",
    "operation",
    "transaction",
    "event",
    "hit",
    "attempt",
    "time",
    "unit",
];
/// Words that part a count from its period.
const LINKS: [&str; 8] = ["/", "per", "every", "each", "a", "an", "in", "within"];
/// Words that stand for a link and a period.
const ADVERBS: [(&str, &str); 6] = [
    ("minutely", "minute"),
    ("hourly", "hour"),
    ("daily", "day"),
    ("weekly", "week"),
    ("monthly", "month"),
    ("yearly", "year"),
];
const FORM: &str = "write a count and a period, as in \"50/s\", \"60 per minute\" or \"1/5s\"";

#[derive(Debug, Clone, Copy)]
pub(in crate::config) struct WrittenRate {
    pub rate: Rate,
    /// The period as written, and the whole tokens in it.
    pub window: Millis,
    pub count: i64,
}

/// A rate that may be 0.
#[derive(Debug, Clone, Copy)]
pub(in crate::config) enum Allowance {
    Nothing { window: Millis },
    Rate(WrittenRate),
}

/// The rates of a text such as `100 per day, 10 per hour`. A comma between digits parts nothing.
pub(in crate::config) fn split_rates(text: &str) -> Vec<&str> {
    let is_break =
        |&(at, mark): &(usize, &str)| mark != "," || !text[..at].ends_with(|c: char| c.is_ascii_digit());
    let (mut parts, mut from) = (Vec::new(), 0);
    for (at, mark) in text.match_indices([',', ';', '|']).filter(is_break) {
        parts.push(&text[from..at]);
        from = at + mark.len();
    }
    parts.push(&text[from..]);
    let parts = parts.into_iter().flat_map(|part| part.split(" and ")).map(str::trim);
    parts.filter(|part| !part.is_empty()).collect()
}

/// A bucket's one rate.
pub(super) fn parse_rate(text: &str) -> Result<WrittenRate, String> {
    match parse_allowance(text)? {
        Allowance::Rate(written) => Ok(written),
        Allowance::Nothing { .. } => Err("it must be more than 0; `refilld pause` stops a bucket".into()),
    }
}

/// Reads `60/m`, `60 requests per minute`, `1/5s`, `0.5/s`, `10r/s`, `500 rpm` or `90K/min`.
pub(in crate::config) fn parse_allowance(text: &str) -> Result<Allowance, String> {
    let text = match split_rates(text)[..] {
        [one] => one,
        [] => return Err(FORM.into()),
        _ => {
            return Err("that is several rates; give one here, and each other as a quota, as in \
                `quota = [{ limit = 100, within = \"1d\" }]`"
                .into());
        }
    };
    let (number, rest) = text.split_at(text.find(|c: char| c.is_alphabetic() || c == '/').ok_or(FORM)?);
    // `5-S` is the form of ulule/limiter.
    let (number, rest) =
        number.strip_suffix('-').map_or((number, rest.into()), |number| (number, format!("/{rest}")));
    let spaced = rest.replace('/', " / ").replace("per-", "per ");
    let mut words: Vec<&str> = spaced.split_whitespace().collect();
    let period = take_period(&mut words)?;
    let (numerator, denominator) = parse_decimal(number.trim())?;
    let numerator = Some(numerator * multiplier(&words)?)
        .filter(|numerator| numerator / denominator <= LARGEST)
        .ok_or_else(|| format!("the count must be at most {}", grouped(LARGEST)))?;

    let count = numerator / denominator;
    let period = if period.starts_with(char::is_alphabetic) { format!("1{period}") } else { period };
    if ["1mo", "1month", "1months"].contains(&period.to_lowercase().replace(' ', "").as_str()) {
        return Err(format!(
            "months differ in length; in its place write `quota = [{{ limit = {count}, resets = \"month\" }}]`"
        ));
    }
    let window = parse_duration(&period)?;
    if numerator == 0 {
        return Ok(Allowance::Nothing { window });
    }
    let rate = Rate::new(numerator, window * denominator)
        .ok_or("it is too fine to count exactly; round the count")?;
    Ok(Allowance::Rate(WrittenRate { rate, window, count }))
}

/// Takes the period off the end of the words.
fn take_period(words: &mut Vec<&str>) -> Result<String, &'static str> {
    if let Some(link) = words.iter().position(|word| LINKS.iter().any(|link| word.eq_ignore_ascii_case(link)))
    {
        let period = words.split_off(link)[1..].join(" ");
        return if period.is_empty() { Err(FORM) } else { Ok(period) };
    }
    let last = words.pop().ok_or(FORM)?.to_lowercase();
    match last.as_bytes() {
        // Requests, queries or tokens per second, minute, hour or day.
        [b'r' | b'q' | b't', b'p', unit @ (b's' | b'm' | b'h' | b'd')] => Ok(char::from(*unit).into()),
        _ => ADVERBS.iter().find(|(adverb, _)| *adverb == last).map(|(_, unit)| (*unit).into()).ok_or(FORM),
    }
}

/// What the words between a count's digits and its period multiply it by.
fn multiplier(words: &[&str]) -> Result<i64, String> {
    let (factor, nouns) = match words {
        ["M", nouns @ ..] => (1_000_000, nouns),
        ["m", ..] => return Err("`m` could be a minute or a million; write `M` for a million".into()),
        [word, nouns @ ..] => match word.to_lowercase().as_str() {
            "k" | "thousand" => (1_000, nouns),
            "million" => (1_000_000, nouns),
            _ => (1, words),
        },
        [] => (1, words),
    };
    let is_noun =
        |word: &&str| NOUNS.iter().any(|noun| word.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(noun));
    match nouns.iter().all(is_noun) {
        true => Ok(factor),
        false => {
            Err("a word after the count is not known; leave it out, as in \"50/s\" or \"90K/min\"".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::{DAY, HOUR, MINUTE, SECOND};

    #[test]
    fn rates_read_as_people_write_them() {
        let cases: [(&[&str], i64, Millis); 11] = [
            (&["60/m", "60/min", "60 per minute", "60 / MIN", "60 Per Minute", "60 reqs/m"], 60, MINUTE),
            (&["60r/m", "60 rpm", "60RPM", "60 queries per-minute", "60 operations each minute"], 60, MINUTE),
            (
                &[
                    "10r/s",
                    "10 rps",
                    "10 QPS",
                    "10 TPS",
                    "10-S",
                    "10 API calls/sec",
                    "10 per 1000 milliseconds",
                ],
                10,
                SECOND,
            ),
            (
                &["90K/min", "90k tokens per minute", "90K TPM", "90 000/min", "90 thousand a minute"],
                90_000,
                MINUTE,
            ),
            (&["2M/day", "2M tokens/day", "2 million per day", "2,000,000 TPD", "2M daily"], 2_000_000, DAY),
            (&["1.5K/h", "1_500 an hour", "1500-H", "1500 requests/hr", "1500 hourly;"], 1_500, HOUR),
            (&["100 requests in 15 minutes", "100/15m", "100 every 15 min"], 100, 15 * MINUTE),
            (&["1/5s"], 1, 5 * SECOND),
            (&["10 per 2 days"], 10, 2 * DAY),
            (&["0.5/s"], 0, SECOND),
            (&["2.5/s"], 2, SECOND),
        ];
        for (texts, count, window) in cases {
            for text in texts {
                assert_eq!(
                    parse_rate(text).map(|read| (read.count, read.window)),
                    Ok((count, window)),
                    "{text}"
                );
            }
        }
        assert_eq!(parse_rate("0.125/s").ok().map(|read| read.rate), Rate::new(1, 8_000));
        assert_eq!(parse_rate("90K/min").ok().map(|read| read.rate), Rate::new(3, 2));
    }

    #[test]
    fn a_rate_that_cannot_be_read_gets_its_cause() {
        let cases: [(&[&str], &str); 10] = [
            (&["60/M", "60-M"], "a minute or a month"),
            (&["2m/day"], "a minute or a million"),
            (&["1,500/s", "1.500/s", "10,000 requests per day", "1,5/s"], "thousands or a fraction"),
            (&["100 per day, 10 per hour", "100/d;10/h", "1/s and 9/m"], "several rates"),
            (&["1000/month", "1K requests monthly", "1000 per 1 Month"], "limit = 1000, resets = \"month\""),
            (&["10 dozen/s", "10B/day", "5 lakh rpd"], "not known"),
            (&["60", "5/", "", ",", "5 requests"], "a count and a period"),
            (&["-1/s", "/s", "é/ü", "1 5/s"], "plain number"),
            (&["0/s"], "more than 0"),
            (&["5/0s", "5/18446744073709551615s 1000ms", "999999999999M/s"], "must be at"),
        ];
        for (texts, cause) in cases {
            for text in texts {
                let why = parse_rate(text).unwrap_err();
                assert!(why.contains(cause), "{text}: {why}");
            }
        }
    }

    #[test]
    fn several_rates_part_where_no_number_does() {
        assert_eq!(split_rates("1,000,000/d,10/h; 5/m | 1/s"), ["1,000,000/d", "10/h", "5/m", "1/s"]);
    }
}
