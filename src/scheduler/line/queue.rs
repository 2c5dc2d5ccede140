//! Tickets for the same lists wait in one queue, of which only the first can be short of anything.
//! So a call to Redis tries a few tickets, however many wait.

use std::collections::BTreeMap;
use std::sync::Arc;

use arcstr::ArcStr;

use super::shares::Place;
use crate::protocol::serve::TicketName;

pub type Lists = Arc<[ArcStr]>;

pub struct Ticket {
    pub lists: Lists,
    pub amounts: Vec<i64>,
    pub share: Vec<u8>,
    /// `None` once it is granted.
    pub place: Option<Place>,
    /// A bit for each list that has had enough for it at some time.
    pub once_enough: u128,
    /// It stands for the plain pops of its list.
    pub is_pops: bool,
}

#[derive(Default)]
pub struct Queue {
    pub tickets: BTreeMap<Place, TicketName>,
    pub first: First,
}

/// What is known of a queue's first ticket.
#[derive(Default, PartialEq)]
pub enum First {
    #[default]
    Untried,
    Sent,
    Short {
        of: Vec<ArcStr>,
        holds_all: bool,
    },
}

impl Queue {
    pub fn insert(&mut self, place: Place, name: TicketName) {
        self.tickets.insert(place, name);
        self.note_change_at(place);
    }

    pub fn remove(&mut self, place: Place) {
        self.note_change_at(place);
        self.tickets.remove(&place);
    }

    /// The lists that its first ticket is known to hold back, of the queue's `lists`.
    pub fn held<'a>(&'a self, lists: &'a Lists) -> &'a [ArcStr] {
        match &self.first {
            First::Short { holds_all: true, .. } => lists,
            First::Short { of, .. } => of,
            _ => &[],
        }
    }

    fn note_change_at(&mut self, place: Place) {
        if self.first != First::Sent && self.tickets.keys().next() == Some(&place) {
            self.first = First::Untried;
        }
    }
}

impl Ticket {
    pub fn tokens(&self) -> i64 {
        self.amounts.iter().fold(0, |sum: i64, amount| sum.saturating_add(*amount)).max(1)
    }

    /// Others could drain its lists by turns for ever, so then it holds them all back.
    pub fn holds_all(&self) -> bool {
        self.once_enough.count_ones() as usize == self.lists.len()
    }
}
