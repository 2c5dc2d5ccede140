//! Checks across tables and files: no name or list is used twice, and there are not too many.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::problem::{Place, Problems, quoted};
use super::{Bucket, MOST_BUCKETS, Members};
use crate::text::grouped;

const MOST_LIMITS: usize = 1_000;

#[derive(Default)]
pub(super) struct Claims {
    names: HashMap<String, Place>,
    lists: HashMap<Arc<str>, Place>,
    stems: BTreeMap<Arc<str>, Place>,
    buckets: usize,
    limits: usize,
}

impl Claims {
    /// Buckets and limits share their names, since commands take either.
    pub fn name(&mut self, name: &str, place: Place, problems: &mut Problems) {
        if let Some(first) = self.names.insert(name.into(), place.clone()) {
            problems
                .add(place, format!("the name {} is already used at {first}; choose another", quoted(name)));
        }
    }

    pub fn limit(&mut self, place: Place, problems: &mut Problems) {
        self.limits += 1;
        if self.limits == MOST_LIMITS + 1 {
            problems.add(place, format!("there can be at most {} limits", grouped(MOST_LIMITS as i64)));
        }
    }

    pub fn bucket(
        &mut self,
        bucket: &Bucket,
        members: Option<&Members>,
        place: Place,
        problems: &mut Problems,
    ) {
        let before = self.buckets;
        self.buckets += match members {
            None => 1,
            Some(Members::Listed(lists)) => lists.len(),
            Some(Members::Set(_)) => 0,
        };
        if before <= MOST_BUCKETS && self.buckets > MOST_BUCKETS {
            let most = grouped(MOST_BUCKETS as i64);
            problems.add(place.clone(), format!("there can be at most {most} buckets, members included"));
        }
        let rival = match members {
            None => self.lists.insert(bucket.key.clone(), place.clone()),
            Some(_) => self.family(&bucket.key, place.clone()),
        };
        if let Some(first) = rival {
            let list = quoted(&bucket.name_of_lists(members.is_some()));
            problems.add(
                place,
                format!("the bucket at {first} also fills {list}; give one of them another `key`"),
            );
        }
    }

    /// Two families could name the same list if one's stem starts the other's.
    fn family(&mut self, stem: &Arc<str>, place: Place) -> Option<Place> {
        let shorter = stem.match_indices(':').find_map(|(at, _)| self.stems.get(&stem[..=at]));
        let longer = self.stems.range(stem.clone()..).next().filter(|(other, _)| other.starts_with(&**stem));
        let rival = shorter.or(longer.map(|(_, place)| place)).cloned();
        self.stems.insert(stem.clone(), place);
        rival
    }
}
