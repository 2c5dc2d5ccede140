//! A bucket's quotas, and their margin.

use jiff::tz::TimeZone;

use super::checker::BucketChecker;
use super::table::BucketTable;
use crate::config::calendar;
use crate::config::quota::{self, WrittenSpan};
use crate::rule::{Quota, Span};

impl BucketChecker<'_, '_> {
    pub(super) fn quotas(&mut self, table: &BucketTable, zone: &TimeZone) -> Vec<Quota> {
        let mut quotas: Vec<Quota> = Vec::new();
        for written in quota::check(&table.quota, self.reader) {
            let span = match written.span {
                WrittenSpan::Within(window) => Some(Span::Within(window)),
                WrittenSpan::Resets(text) => {
                    let parsed = calendar::resets(&text.value, zone).map(|(calendar, _)| calendar);
                    self.calendar("resets", text, parsed).map(Span::Resets)
                }
            };
            match span.and_then(|span| self.with_margin(written.limit, span, table)) {
                Some(quota) if quotas.iter().any(|other| other.span == quota.span) => {
                    self.reader
                        .complain(written.at, "another quota covers the same period; keep the lower one");
                }
                quota => quotas.extend(quota),
            }
        }
        quotas
    }

    pub(super) fn with_margin(&mut self, limit: i64, span: Span, table: &BucketTable) -> Option<Quota> {
        let margin = table.margin.get().map_or_else(|| span.default_margin(), |margin| margin.0);
        if span.calendar().is_some_and(|calendar| margin >= calendar.shortest_gap()) {
            return self.reader.wrong(
                table.margin.at()?,
                "`margin` must be shorter than the time between a quota's resets",
            );
        }
        Some(Quota { limit, span, margin })
    }
}
