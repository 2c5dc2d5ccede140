//! From a name on the command line to the lists or the subject that it means.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use arcstr::ArcStr;

use super::failure::Failure;
use crate::config::{Bucket, Config, Family, Members};
use crate::protocol::definition;
use crate::protocol::record::Record;
use crate::redis::Error;
use crate::redis::client::Client;
use crate::redis::members::Scan;
use crate::rule::Plan;
use crate::rule::limit::Limit;
use crate::text::suggestion;

pub struct Service {
    pub config: Config,
    pub client: Client,
    /// Made on first use, since a command that names a bucket does not need it.
    by_list: OnceLock<HashMap<ArcStr, Arc<Bucket>>>,
}

#[derive(Debug, Clone)]
pub struct List {
    pub key: ArcStr,
    pub bucket: Arc<Bucket>,
}

pub enum Target<'a> {
    List(List),
    Family(&'a Family),
    Limit(&'a Limit),
    Subject(&'a Limit, String),
}

/// The lists that could be named, and a line for each family or member that could not.
#[derive(Default)]
pub struct Listing {
    pub lists: Vec<List>,
    pub troubles: Vec<String>,
    pub empty_families: Vec<String>,
}

impl List {
    pub fn name(&self) -> String {
        self.bucket.name_of(&self.key)
    }

    /// A definition that cannot be read gives way to this config's.
    pub fn plan_in_force(&self, record: &Record) -> Arc<Plan> {
        let ours = &self.bucket.plan;
        let theirs =
            (record.definition != definition::encode(ours)).then(|| definition::decode(&record.definition));
        theirs.flatten().map_or_else(|| ours.clone(), Arc::new)
    }

    fn of(bucket: &Arc<Bucket>) -> Self {
        Self { key: bucket.key.clone(), bucket: bucket.clone() }
    }
}

impl Service {
    pub fn new(config: Config) -> Self {
        Self { client: Client::new(&config.redis, None), config, by_list: OnceLock::new() }
    }

    pub async fn resolve(&self, name: &str) -> Result<Target<'_>> {
        let config = &self.config;
        let (head, tail) = name.split_once(':').map_or((name, None), |(head, tail)| (head, Some(tail)));
        let bucket = config.buckets.iter().find(|bucket| bucket.name == head);
        let family = config.families.iter().find(|family| family.bucket.name == head);
        let limit = config.limits.iter().find(|limit| limit.name == head);
        // A list's own name is as good as its bucket's, where it means nothing else.
        if (family.is_none() && limit.is_none() && (bucket.is_none() || tail.is_some()))
            && let Some(list) = self.by_key(name).await?
        {
            return Ok(Target::List(list));
        }
        let usage = match (bucket, family, limit, tail) {
            (Some(bucket), .., None) => return Ok(Target::List(List::of(bucket))),
            (Some(_), ..) => format!("{head:?} is a plain bucket; leave out the `:` and what follows"),
            (_, Some(family), _, None) => return Ok(Target::Family(family)),
            (_, Some(family), _, Some(member)) => return self.member(family, member).await.map(Target::List),
            (.., Some(limit), None | Some("")) => return Ok(Target::Limit(limit)),
            (.., Some(limit), Some(subject)) => return Ok(Target::Subject(limit, subject.into())),
            _ => {
                let buckets =
                    config.buckets.iter().chain(config.families.iter().map(|family| &family.bucket));
                let hint = suggestion(
                    head,
                    buckets.map(|bucket| &bucket.name).chain(config.limits.iter().map(|limit| &limit.name)),
                );
                format!("the config has no bucket or limit named {head:?}{hint}")
            }
        };
        Err(Failure::Usage(usage).into())
    }

    /// Every list that a daemon with this config serves.
    pub async fn all_lists(&self) -> Listing {
        let mut listing =
            Listing { lists: self.config.buckets.iter().map(List::of).collect(), ..Listing::default() };
        for family in &self.config.families {
            match self.members(family).await {
                Ok(members) => {
                    listing.empty_families.extend(members.empty_families);
                    listing
                        .lists
                        .extend(members.lists.into_iter().filter(|list| list.bucket == family.bucket));
                    listing.troubles.extend(members.troubles);
                }
                Err(error) => listing
                    .troubles
                    .push(format!("{}: cannot read the set of members: {error}", family.bucket.name)),
            }
        }
        listing
    }

    pub async fn members(&self, Family { bucket, members }: &Family) -> Result<Listing, Error> {
        let list = |key| self.list(key, bucket);
        let set = match members {
            Members::Listed(keys) => {
                return Ok(Listing { lists: keys.iter().cloned().map(list).collect(), ..Listing::default() });
            }
            Members::Set(set) => set,
        };
        let (mut scan, mut found, mut listing) =
            (Scan::new(&self.client, set), BTreeSet::new(), Listing::default());
        while let Some(page) = scan.next_page().await? {
            found.extend(page);
        }
        listing.empty_families.extend(found.is_empty().then(|| bucket.name.clone()));
        for member in found {
            match bucket.list_of(&member, &self.config.redis) {
                Ok(key) => listing.lists.push(list(key)),
                Err(why) => listing.troubles.push(format!("{}: {why}", bucket.name)),
            }
        }
        Ok(listing)
    }

    async fn by_key(&self, key: &str) -> Result<Option<List>> {
        if let Some(bucket) = self.bucket_of(key) {
            return Ok(Some(List::of(bucket)));
        }
        match self
            .config
            .families
            .iter()
            .find_map(|family| Some((family, key.strip_prefix(&*family.bucket.key)?)))
        {
            Some((family, member)) => self.member(family, member).await.map(Some),
            None => Ok(None),
        }
    }

    /// The ordinary bucket that fills a list. It takes the place of a family for the member with that list.
    fn bucket_of(&self, list: &str) -> Option<&Arc<Bucket>> {
        let entries = self.config.buckets.iter().map(|bucket| (bucket.key.clone(), bucket.clone()));
        self.by_list.get_or_init(|| entries.collect()).get(list)
    }

    fn list(&self, key: ArcStr, family: &Arc<Bucket>) -> List {
        List { bucket: self.bucket_of(&key).unwrap_or(family).clone(), key }
    }

    async fn member(&self, Family { bucket, members }: &Family, member: &str) -> Result<List> {
        let key = bucket.list_of(member.as_bytes(), &self.config.redis).map_err(Failure::Usage)?;
        let hint = match members {
            _ if self.bucket_of(&key).is_some() => None,
            Members::Listed(keys) if keys.contains(&key) => None,
            Members::Listed(keys) => {
                Some(suggestion(member, keys.iter().filter_map(|key| key.strip_prefix(&*bucket.key))))
            }
            Members::Set(set) => {
                let present: bool =
                    self.client.query(set, redis::cmd("SISMEMBER").arg(set).arg(member)).await?;
                (!present).then(|| format!("; add it to the set {set:?}"))
            }
        };
        match hint {
            None => Ok(self.list(key, bucket)),
            Some(hint) => {
                Err(Failure::Usage(format!("{member:?} is not a member of {:?}{hint}", bucket.name)).into())
            }
        }
    }
}
