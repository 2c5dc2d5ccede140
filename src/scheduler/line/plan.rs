//! Which of a group's tickets to try next.

use std::collections::{BTreeSet, HashMap};

use super::group::Group;
use super::queue::{First, Lists};
use super::shares::Place;
use crate::protocol::serve::{Line, Others, Serve, Turn};
use crate::rule::Micros;

const MOST_TURNS: usize = 100;

impl Group {
    /// The next call, if there is anything to try or to read.
    pub fn plan(&mut self, now: Micros) -> Option<Serve> {
        let most = self.last.next_turns().min(MOST_TURNS);
        let mut queues: Vec<_> = self
            .queues
            .iter()
            .filter_map(|(lists, queue)| Some((*queue.tickets.keys().next()?, lists, queue)))
            .collect();
        queues.sort_unstable_by_key(|(first, ..)| *first);

        let (mut held, mut untried) = (HashMap::<&str, Place>::new(), Vec::new());
        for (first, lists, queue) in queues {
            match queue.held(lists) {
                [] if lists.iter().any(|list| held.contains_key(&**list)) => {}
                [] => untried.push((lists, queue)),
                holds => holds.iter().for_each(|list| _ = held.entry(list).or_insert(first)),
            }
        }
        let is_ahead = |place: Place, lists: &Lists| {
            lists.iter().all(|list| held.get(&**list).is_none_or(|holder| place < *holder))
        };
        let mut chosen: Vec<_> = (untried.iter().take(most + 1))
            .flat_map(|&(lists, queue)| {
                queue.tickets.iter().take(most + 1).map(move |(place, name)| (*place, name, lists))
            })
            .filter(|(place, _, lists)| is_ahead(*place, lists))
            .collect();
        chosen.sort_unstable_by_key(|(place, ..)| *place);
        let has_more = chosen.len() > most;
        chosen.truncate(most);

        let due = self.checks.iter().take(MOST_TURNS).take_while(|(at, _)| *at <= now).count();
        let checked: Vec<_> =
            self.checks.drain(..due).filter_map(|(_, name)| self.tickets.get_key_value(&name)).collect();
        let mut lists: BTreeSet<_> =
            self.lists.iter().filter(|(_, list)| list.needs_a_look()).map(|(name, _)| name).collect();
        lists.extend(
            chosen
                .iter()
                .flat_map(|(.., lists)| lists.iter())
                .chain(checked.iter().flat_map(|(_, ticket)| ticket.lists.iter())),
        );
        let lines = lists.into_iter().map(|list| Line {
            list: list.clone(),
            since: self.lists.get(list).map_or(0, |list| list.since),
            others: match held.contains_key(&**list) {
                true => Others::Held,
                false if has_more && untried.len() == 1 => Others::Alike,
                false if has_more => Others::More,
                false => Others::Free,
            },
        });
        let turns = chosen.iter().filter_map(|(place, name, _)| {
            let ticket = self.tickets.get(*name)?;
            Some(match ticket.is_pops {
                true => Turn::Pops { list: ticket.lists.first()?.clone(), amount: ticket.tokens() },
                false => Turn::Ticket {
                    name: (*name).clone(),
                    holds_all: ticket.holds_all(),
                    yields: !self.last.yielded && self.shares.can_be_passed(*place),
                },
            })
        });
        let checks = checked.iter().map(|(name, _)| Turn::Check((*name).clone()));
        let serve = Serve { lists: lines.collect(), turns: turns.chain(checks).collect() };

        let sent: Vec<_> = chosen.into_iter().map(|(.., lists)| lists.clone()).collect();
        sent.iter().for_each(|lists| {
            _ = self.queues.entry(lists.clone()).and_modify(|queue| queue.first = First::Sent)
        });
        self.lists.values_mut().for_each(|list| list.wanted = false);
        (!serve.lists.is_empty()).then_some(serve)
    }
}
