//! Says in words what a config holds, and how it differs from another.

use std::collections::BTreeMap;

use super::model::{Bucket, Config, Members};
use crate::rule::limit::Limit;
use crate::text::{counted, grouped, printable};

const MOST_NAMED: usize = 10;

#[derive(PartialEq)]
enum Item<'a> {
    Bucket(&'a Bucket),
    Family(&'a Bucket, &'a Members),
    Limit(&'a Limit),
}

impl Config {
    /// Such as `2 buckets, 1 limit`.
    pub fn summary(&self) -> String {
        let counts =
            [(self.buckets.len(), "bucket"), (self.families.len(), "family"), (self.limits.len(), "limit")];
        let parts =
            counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun));
        parts.collect::<Vec<_>>().join(", ")
    }

    fn items(&self) -> BTreeMap<&str, Item<'_>> {
        let buckets = self.buckets.iter().map(|bucket| (&*bucket.name, Item::Bucket(bucket)));
        let families = self
            .families
            .iter()
            .map(|family| (&*family.bucket.name, Item::Family(&family.bucket, &family.members)));
        let limits = self.limits.iter().map(|limit| (&*limit.name, Item::Limit(limit)));
        buckets.chain(families).chain(limits).collect()
    }
}

/// Such as `added mail; changed api, [redis]`.
pub fn describe_changes(old: &Config, new: &Config) -> String {
    let mut before = old.items();
    let (mut added, mut changed) = (Vec::new(), Vec::new());
    changed.extend((old.redis != new.redis).then_some("[redis]"));
    changed.extend((old.metrics != new.metrics).then_some("[metrics]"));
    for (name, item) in new.items() {
        match before.remove(name) {
            None => added.push(name),
            Some(was) if was != item => changed.push(name),
            Some(_) => {}
        }
    }
    let kinds = [("added", added), ("changed", changed), ("removed", before.into_keys().collect())];
    let parts = kinds.iter().filter(|(_, names)| !names.is_empty()).map(|(verb, names)| {
        let (named, rest) = names.split_at(names.len().min(MOST_NAMED));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", grouped(rest.len() as i64)) };
        format!("{verb} {}{more}", printable(&named.join(", ")))
    });
    Some(parts.collect::<Vec<_>>().join("; "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "nothing changed".into())
}
