//! `refilld status`.

use anyhow::Result;

use super::limit;
use super::output::{self, roughly, say};
use super::snapshot::Snapshot;
use crate::rule::NEVER;
use crate::service::{Listing, Service, Target};
use crate::text::{grouped, printable};

const MOST_TROUBLES: usize = 20;

pub async fn run(service: &Service, name: Option<&str>, json: bool) -> Result<()> {
    let only = match name {
        None => None,
        Some(name) => match service.resolve(name).await? {
            Target::List(list) => Some(Listing { lists: vec![list], ..Listing::default() }),
            Target::Family(family) => Some(service.members(family).await?),
            Target::Limit(terms) => return limit::status(service, terms, None, json).await,
            Target::Subject(terms, subject) => {
                return limit::status(service, terms, Some(&subject), json).await;
            }
        },
    };
    let snapshot = Snapshot::take(service, only).await?;
    if json {
        return output::json(&snapshot);
    }

    let now = snapshot.time.0;
    let number = |number: Option<i64>| number.map_or_else(|| "-".into(), grouped);
    let rows = snapshot.buckets.iter().map(|row| {
        let next = if row.next_refill.0 < NEVER {
            format!("in {}", roughly(row.next_refill.0 - now))
        } else {
            "-".into()
        };
        [
            row.name.clone(),
            number(row.level),
            grouped(row.max),
            number(row.quota_left),
            row.empty_percent.map_or_else(|| "-".into(), |percent| format!("{percent}%")),
            next,
            row.describe(now),
        ]
    });
    if !snapshot.buckets.is_empty() {
        say(output::table(
            ["BUCKET", ">LEVEL", ">MAX", ">QUOTA LEFT", ">EMPTY", "NEXT REFILL", "STATE"],
            rows,
        ));
    }
    snapshot
        .empty_families
        .iter()
        .for_each(|family| say(format_args!("{} has no members.", printable(family))));
    snapshot.troubles.iter().take(MOST_TROUBLES).for_each(|trouble| say(printable(trouble)));
    if let more @ 1.. = snapshot.troubles.len().saturating_sub(MOST_TROUBLES) {
        say(format_args!("and {more} more; --json lists them all"));
    }
    say(snapshot.headline());
    for daemon in snapshot.daemons.iter().flatten() {
        let age = roughly(now.saturating_sub(daemon.loaded));
        say(format_args!(
            "  {}  config {}, loaded {age} ago",
            printable(&daemon.name),
            printable(&daemon.config)
        ));
    }
    Ok(())
}
