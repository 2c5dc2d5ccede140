//! Checks across tables and files: no name or list is used twice, and there are not too many.

use std::collections::{BTreeMap, HashMap};

use arcstr::ArcStr;

use super::model::{MOST_BUCKETS, Members, describe_lists};
use super::problem::{Place, Problems, quoted};
use crate::text::grouped;

/// These keep the function library small enough for Redis to load in a few milliseconds.
const MOST_LIMITS: usize = 1_000;
const MOST_OVERRIDES: usize = 10_000;

#[derive(Default)]
pub(super) struct Overlaps {
    names: HashMap<String, Place>,
    lists: HashMap<ArcStr, Place>,
    stems: BTreeMap<ArcStr, Place>,
    sets: Vec<(String, Place)>,
    overrides: usize,
    buckets: usize,
    limits: usize,
}

impl Overlaps {
    /// Says whether the name is free. Buckets and limits share their names, since commands take either.
    pub fn name(&mut self, name: &str, place: Place, problems: &mut Problems) -> bool {
        let Some(first) = self.names.insert(name.into(), place.clone()) else { return true };
        problems.add(place, format!("the name {} is already used at {first}; choose another", quoted(name)));
        false
    }

    pub fn limit(&mut self, overrides: usize, place: Place, problems: &mut Problems) {
        if self.overrides <= MOST_OVERRIDES && self.overrides + overrides > MOST_OVERRIDES {
            let most = grouped(MOST_OVERRIDES as i64);
            problems.add(
                place.clone(),
                format!("there can be at most {most} overrides; use plans, and name one in each call"),
            );
        }
        self.overrides += overrides;
        self.limits += 1;
        if self.limits == MOST_LIMITS + 1 {
            problems.add(place, format!("there can be at most {} limits", grouped(MOST_LIMITS as i64)));
        }
    }

    pub fn bucket(&mut self, key: &ArcStr, members: Option<&Members>, place: Place, problems: &mut Problems) {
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
        if let Some(Members::Set(set)) = members {
            self.sets.push((set.clone(), place.clone()));
        }
        let rival = match members {
            None => self.lists.insert(key.clone(), place.clone()),
            Some(_) => self.family(key, place.clone()),
        };
        if let Some(first) = rival {
            let list = quoted(&describe_lists(key, members));
            problems.add(
                place,
                format!("the bucket at {first} also fills {list}; give one of them another `key`"),
            );
        }
    }

    /// Once every list is known.
    pub fn check_sets(&self, problems: &mut Problems) {
        for (set, place) in &self.sets {
            if let Some(other) = self.lists.get(set.as_str()) {
                problems.add(
                    place.clone(),
                    format!("`members_set` names the list of the bucket at {other}; choose another key"),
                );
            }
        }
    }

    /// Two families could name the same list if one's stem starts the other's.
    fn family(&mut self, stem: &ArcStr, place: Place) -> Option<Place> {
        let shorter = stem.match_indices(':').find_map(|(at, _)| self.stems.get(&stem[..=at]));
        let longer = self.stems.range(stem.clone()..).next().filter(|(other, _)| other.starts_with(&**stem));
        let rival = shorter.or(longer.map(|(_, place)| place)).cloned();
        self.stems.insert(stem.clone(), place);
        rival
    }
}
