//! A bucket's list, or its members'.

use std::collections::HashSet;

use arcstr::ArcStr;

use super::checker::BucketChecker;
use super::table::BucketTable;
use crate::config::model::{Members, check_name, member_list};
use crate::config::problem::quoted;
use crate::config::read::{At, Field};

impl BucketChecker<'_, '_> {
    /// These are known even if the plan is wrong, so that clashes show too.
    pub fn lists(&mut self, name: &At<String>, table: &BucketTable) -> Option<(ArcStr, Option<Members>)> {
        let is_family = table.members.at().or(table.members_set.at()).is_some();
        let key = self.key(name, table, is_family)?;
        let members = if is_family { Some(self.members(&key, table)?) } else { None };
        Some((key, members))
    }

    fn key(&mut self, name: &At<String>, table: &BucketTable, is_family: bool) -> Option<ArcStr> {
        if let Err(why) = check_name(&name.value) {
            return self.reader.wrong(name.at, format!("a bucket's name {why}"));
        }
        if name.value.contains(':') {
            return self.reader.wrong(name.at, "a bucket's name cannot have a `:`; put that in its `key`");
        }
        let key = table.key.get().unwrap_or(&name.value);
        let stem = if is_family { format!("{key}:") } else { key.clone() };
        // Whether a member's list suits a Cluster can depend on the member.
        let usable = if is_family { self.redis.check_prefix(&stem) } else { self.redis.check_list(&stem) };
        match check_name(key).and(usable) {
            Ok(()) => Some(stem.into()),
            Err(why) => self
                .reader
                .wrong(table.key.at().unwrap_or(name.at), format!("the list {} {why}", quoted(key))),
        }
    }

    fn members(&mut self, stem: &str, table: &BucketTable) -> Option<Members> {
        if let (Some(_), Some(at)) = (table.members.at(), table.members_set.at()) {
            return self.reader.wrong(at, "give `members` or `members_set`, not both");
        }
        if let Field::Given(set) = &table.members_set {
            return match check_name(&set.value) {
                Ok(()) => Some(Members::Set(set.value.clone())),
                Err(why) => self.reader.wrong(set.at, format!("`members_set` {why}")),
            };
        }
        let (members, mut seen) = (&table.members.get()?.0, HashSet::new());
        if members.is_empty() {
            return self
                .reader
                .wrong(table.members.at()?, "`members` is empty; name some, or use `members_set`");
        }
        let lists = members.iter().filter_map(|member| {
            let list = match seen.insert(&member.value) {
                true => member_list(stem, member.value.as_bytes(), self.redis),
                false => Err(format!("the member {} is listed twice", quoted(&member.value))),
            };
            list.map_or_else(|why| self.reader.wrong(member.at, why), Some)
        });
        Some(Members::Listed(lists.collect()))
    }
}
