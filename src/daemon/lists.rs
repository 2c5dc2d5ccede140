//! Which lists there are to serve: the config's buckets, and its families' members.

use std::collections::HashMap;
use std::sync::Arc;

use arcstr::ArcStr;
use tracing::{error, info};

use crate::config::{Bucket, Config, Family, MOST_BUCKETS, Members};
use crate::scheduler::{Edits, Served};
use crate::telemetry::metrics::Metrics;
use crate::text::{counted, grouped, printable};

pub struct ListTable {
    config: Arc<Config>,
    /// Ordinary buckets, by list. They override a family's member that has the same one.
    buckets: HashMap<ArcStr, Arc<Served>>,
    /// By name.
    families: HashMap<String, MemberTable>,
    lists: usize,
}

struct MemberTable {
    served: Arc<Served>,
    /// Each member's list, with the scan that last saw it.
    members: HashMap<ArcStr, u32>,
    scan: u32,
    /// The members that this scan could not serve, with the first one's cause, and how many the last could not.
    unserved: Option<(usize, String)>,
    reported: usize,
}

impl ListTable {
    pub fn new(config: Arc<Config>, metrics: &Metrics) -> (Self, Edits) {
        let mut table =
            Self { config: config.clone(), buckets: HashMap::new(), families: HashMap::new(), lists: 0 };
        let edits = table.reconfigure(config, metrics);
        (table, edits)
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// Moves to another config. Lists whose bucket is unchanged are not among the edits.
    pub fn reconfigure(&mut self, config: Arc<Config>, metrics: &Metrics) -> Edits {
        let known: HashMap<&str, &Arc<Served>> =
            self.served().map(|served| (served.bucket.name.as_str(), served)).collect();
        let serve = |bucket: &Arc<Bucket>| match known.get(bucket.name.as_str()) {
            Some(&served) if served.bucket == *bucket => served.clone(),
            served => {
                let metrics = served.map(|served| served.metrics.clone()).unwrap_or_default();
                Arc::new(Served { bucket: bucket.clone(), metrics })
            }
        };
        let next = Self {
            buckets: config.buckets.iter().map(|bucket| (bucket.key.clone(), serve(bucket))).collect(),
            families: (config.families.iter())
                .map(|family| {
                    (family.bucket.name.clone(), self.member_table(family, serve(&family.bucket), &config))
                })
                .collect(),
            config: config.clone(),
            lists: 0,
        };
        let mut before: HashMap<_, _> = self.lists().collect();
        let changed = next
            .lists()
            .filter(|(list, served)| !before.remove(list).is_some_and(|old| Arc::ptr_eq(old, served)));
        let mut edits: Edits = changed.map(|(list, served)| (list.clone(), Some(served.clone()))).collect();
        edits.extend(before.into_keys().map(|list| (list.clone(), None)));

        *self = Self { lists: next.lists().count(), ..next };
        metrics.register(self.served().map(|served| (served.bucket.clone(), served.metrics.clone())));
        edits
    }

    /// Takes in a page of a scan of a family's set.
    pub fn add_page(&mut self, family: &str, members: Vec<Vec<u8>>) -> Edits {
        let Some(table) = self.families.get_mut(family) else { return Edits::new() };
        let mut edits = Edits::new();
        for member in members {
            match table.served.bucket.list_of(&member, &self.config.redis) {
                Ok(list) if table.members.contains_key(&list) || self.buckets.contains_key(&list) => {
                    table.members.insert(list, table.scan);
                }
                Ok(list) if self.lists < MOST_BUCKETS => {
                    self.lists += 1;
                    table.members.insert(list.clone(), table.scan);
                    edits.push((list, Some(table.served.clone())));
                }
                Ok(_) => table.cannot_serve(format!("the limit is {} buckets", grouped(MOST_BUCKETS as i64))),
                Err(why) => table.cannot_serve(why),
            }
        }
        edits
    }

    /// A scan has ended. If it saw the whole set, the members that it did not see have left.
    pub fn end_scan(&mut self, family: &str, whole: bool) -> Edits {
        let Some(table) = self.families.get_mut(family) else { return Edits::new() };
        let (scan, unserved) = (table.scan, table.unserved.take());
        table.scan = scan.wrapping_add(1);
        if !whole {
            return Edits::new();
        }
        table.report(unserved);
        let left = table.members.extract_if(|_, seen| *seen != scan).map(|(list, _)| list);
        let edits: Edits =
            left.filter(|list| !self.buckets.contains_key(list)).map(|list| (list, None)).collect();
        self.lists -= edits.len();
        edits
    }

    /// A set's members carry over a reload, so that none goes without refills until the next scan.
    fn member_table(&self, family: &Family, served: Arc<Served>, config: &Config) -> MemberTable {
        let old = self.families.get(&family.bucket.name);
        let members = match &family.members {
            Members::Listed(lists) => lists.iter().map(|list| (list.clone(), 0)).collect(),
            Members::Set(_) => {
                let old = old.filter(|old| old.served.bucket.key == family.bucket.key);
                let lists = old.into_iter().flat_map(|old| old.members.keys());
                lists
                    .filter(|list| config.redis.check_list(list).is_ok())
                    .map(|list| (list.clone(), 0))
                    .collect()
            }
        };
        MemberTable { served, members, scan: 1, unserved: None, reported: old.map_or(0, |old| old.reported) }
    }

    fn served(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.buckets.values().chain(self.families.values().map(|table| &table.served))
    }

    fn lists(&self) -> impl Iterator<Item = (&ArcStr, &Arc<Served>)> {
        let members =
            self.families.values().flat_map(|table| table.members.keys().map(|list| (list, &table.served)));
        self.buckets.iter().chain(members.filter(|(list, _)| !self.buckets.contains_key(*list)))
    }
}

impl MemberTable {
    fn cannot_serve(&mut self, why: String) {
        self.unserved.get_or_insert((0, why)).0 += 1;
    }

    fn report(&mut self, unserved: Option<(usize, String)>) {
        let (count, example) = unserved.unwrap_or_default();
        let bucket = printable(&self.served.bucket.name);
        match count {
            _ if count == self.reported => {}
            0 => info!("{bucket}: every member is served again"),
            _ => error!("{bucket}: cannot serve {}: {example}", counted(count, "member")),
        }
        self.reported = count;
        self.served.metrics.set_unserved(count as i64);
    }
}
