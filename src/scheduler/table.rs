//! The entries, by id and by list.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use slab::Slab;

use super::entry::Entry;
use super::queue::Id;

#[derive(Default)]
pub struct Table {
    entries: Slab<Entry>,
    /// It finds an entry by the entry's own list, and so takes a fifth of a map's memory.
    ids: HashTable<Id>,
    hasher: RandomState,
}

impl Table {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut Entry> {
        self.entries.get_mut(id as usize)
    }

    pub fn find(&mut self, list: &str) -> Option<(Id, &mut Entry)> {
        let id =
            *self.ids.find(self.hasher.hash_one(list), |&id| *self.entries[id as usize].list == *list)?;
        Some((id, self.get_mut(id)?))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Id, &mut Entry)> {
        self.entries.iter_mut().map(|(id, entry)| (id as Id, entry))
    }

    pub fn insert(&mut self, entry: Entry) -> (Id, &mut Entry) {
        let id = self.entries.insert(entry) as Id;
        let hash = |&id: &Id| self.hasher.hash_one(&*self.entries[id as usize].list);
        self.ids.insert_unique(hash(&id), id, hash);
        (id, &mut self.entries[id as usize])
    }

    pub fn remove(&mut self, id: Id) {
        if let Some(entry) = self.entries.try_remove(id as usize)
            && let Ok(found) = self.ids.find_entry(self.hasher.hash_one(&*entry.list), |&other| other == id)
        {
            found.remove();
        }
    }
}
