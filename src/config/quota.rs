//! Quotas as they are written, for buckets and limits alike.

use super::read::{At, Field, Many, Reader, table};
use super::values::{Count, Interval};
use crate::rule::Millis;

const MOST_QUOTAS: usize = 8;

table!(QuotaTable {
    /// The most tokens that may be taken.
    limit: Count,
    /// "minute", "hour", "day", "week", "month", or a cron expression.
    resets: String,
    /// The length of a rolling window, such as "24h".
    within: Interval,
});

/// A quota that has the keys it needs.
pub(super) struct WrittenQuota<'a> {
    pub at: usize,
    pub limit: i64,
    pub span: WrittenSpan<'a>,
}

pub(super) enum WrittenSpan<'a> {
    Within(Millis),
    Resets(&'a At<String>),
}

/// Reports the quotas that lack a key or are too many, and returns the others.
pub(super) fn check<'a>(
    field: &'a Field<Many<QuotaTable>>,
    reader: &mut Reader<'_>,
) -> Vec<WrittenQuota<'a>> {
    let tables = field.get().map_or(&[][..], |many| &many.0);
    if let Some(surplus) = tables.get(MOST_QUOTAS) {
        reader.complain(surplus.at, format!("give at most {MOST_QUOTAS} quotas"));
    }
    tables.iter().take(MOST_QUOTAS).filter_map(|table| check_one(table, reader)).collect()
}

fn check_one<'a>(
    At { at, value: table }: &'a At<QuotaTable>,
    reader: &mut Reader<'_>,
) -> Option<WrittenQuota<'a>> {
    let span = match (&table.resets, &table.within) {
        (Field::Given(text), Field::Absent) => Some(WrittenSpan::Resets(text)),
        (Field::Absent, Field::Given(window)) => Some(WrittenSpan::Within(window.value.0)),
        (Field::Wrong(_), Field::Absent) | (Field::Absent, Field::Wrong(_)) => None,
        _ => reader.wrong(*at, "a quota needs either `resets = \"day\"` or `within = \"24h\"`"),
    };
    match table.limit {
        Field::Given(At { value: Count(limit @ 1..), .. }) => {
            Some(WrittenQuota { at: *at, limit, span: span? })
        }
        Field::Wrong(_) => None,
        _ => reader.wrong(*at, "a quota needs a `limit` of at least 1"),
    }
}
