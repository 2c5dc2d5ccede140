//! The tickets on a set of lists that tickets tie together, and what Redis has said of them.

use std::collections::{BTreeMap, HashMap, VecDeque};

use arcstr::ArcStr;

use super::list::{Lack, List};
use super::queue::{First, Lists, Queue, Ticket};
use super::shares::{Place, Shares};
use crate::protocol::serve::{Arrival, Others, Outcome, PAGE, Serve, Served, TicketName, Turn};
use crate::rule::{Extras, Micros, next_multiple};

/// How often to ask whether a ticket's worker is still there.
const CHECK: Micros = 10_000_000;

#[derive(Default)]
pub struct Group {
    pub lists: BTreeMap<ArcStr, List>,
    pub tickets: HashMap<TicketName, Ticket>,
    pub queues: BTreeMap<Lists, Queue>,
    pub shares: Shares,
    pub checks: VecDeque<(Micros, TicketName)>,
    pub last: LastCall,
}

#[derive(Default)]
pub struct LastCall {
    /// How many tickets it was done with, and how many it found short.
    finished: usize,
    short: usize,
    /// It put off its turns for tickets that were new. The next does not, or a stream of them would stop all.
    pub yielded: bool,
}

impl LastCall {
    /// Each turn costs Redis a little, so a call has about as many as the last could use.
    pub fn next_turns(&self) -> usize {
        match self.short {
            0 => 2 * self.finished + 2,
            short => self.finished.max(1) + 2 * short - 1,
        }
    }
}

impl Group {
    pub fn size(&self) -> usize {
        self.tickets.len()
    }

    pub fn queues(&self) -> usize {
        self.queues.len()
    }

    pub fn next_check(&self) -> Option<Micros> {
        self.checks.front().map(|(at, _)| *at)
    }

    /// The list may have more than it had.
    pub fn changed(&mut self, list: &str) {
        self.try_again(|other, _| other == list);
    }

    /// A lease may have run out, or word of a change been lost.
    pub fn retry(&mut self, can_watch: bool) {
        self.try_again(|_, list| !can_watch || list.is_none_or(|list| list.lack != Some(Lack::Tokens)));
        self.lists.values_mut().for_each(|list| list.wanted |= !can_watch);
    }

    fn try_again(&mut self, is_chosen: impl Fn(&str, Option<&List>) -> bool) {
        for (lists, queue) in &mut self.queues {
            let concerned = match &queue.first {
                First::Short { of, .. } => &of[..],
                _ => lists,
            };
            if concerned.iter().any(|list| is_chosen(list, self.lists.get(list))) {
                queue.first = First::Untried;
            }
        }
    }

    /// Every list of the arrivals must be in the group by now.
    pub fn apply(&mut self, serve: &Serve, served: &Served, now: Micros) {
        for (line, arrivals) in serve.lists.iter().zip(&served.arrivals) {
            self.lists
                .entry(line.list.clone())
                .and_modify(|list| list.since = arrivals.last().map_or(list.since, |last| last.at));
            arrivals.iter().for_each(|arrival| self.arrive(arrival, now));
        }
        let short = served.outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Short(_))).count();
        let yielded = short == 0 && served.outcomes.contains(&Outcome::Behind);
        self.last = LastCall { finished: 0, short, yielded };
        for (turn, outcome) in serve.turns.iter().zip(&served.outcomes) {
            let name = match turn {
                Turn::Ticket { name, .. } | Turn::Check(name) => name.clone(),
                Turn::Pops { list, .. } => pops_name(list),
            };
            match (turn, outcome) {
                (_, Outcome::Behind) => {}
                (_, Outcome::Short(places)) => _ = self.fell_short(&name, places, now),
                (Turn::Check(_), Outcome::Waits) => self.checks.push_back((next_check(now), name)),
                (Turn::Ticket { .. }, Outcome::Granted | Outcome::Waits) => {
                    self.dequeue(&name, *outcome == Outcome::Granted)
                }
                (Turn::Pops { list, .. }, Outcome::Granted) => {
                    self.dequeue(&name, true);
                    self.remove(&name);
                    self.lists.entry(list.clone()).and_modify(|list| list.offered(now));
                }
                _ => self.remove(&name),
            }
        }
        self.queues
            .values_mut()
            .filter(|queue| queue.first == First::Sent)
            .for_each(|queue| queue.first = First::Untried);
        for (name, place) in self.shares.close_gaps() {
            self.move_up(name, place);
        }
        // Plain pops need no turns once no ticket waits.
        let waiting = || self.queues.values().flat_map(|queue| queue.tickets.values());
        if waiting().all(|name| self.tickets.get(name).is_none_or(|ticket| ticket.is_pops)) {
            let pops: Vec<_> = waiting().cloned().collect();
            pops.iter().for_each(|name| self.remove(name));
        }

        for ((line, record), arrivals) in serve.lists.iter().zip(&served.records).zip(&served.arrivals) {
            let Some(list) = self.lists.get_mut(&line.list) else { continue };
            let Some(record) = record else {
                list.lose_record();
                continue;
            };
            list.observe(&record.state);
            if arrivals.len() < PAGE {
                // The last to come may have left again.
                list.since = list.since.max(record.state.extras().arrival);
            } else {
                list.wanted = true;
            }
            // The ticket that it held back needs its own `gather` again.
            if line.others == Others::Held && self.last.finished > 0 {
                self.changed(&line.list);
            }
            if line.others != Others::Held {
                self.note_short(&line.list, &record.state.extras(), now);
            }
            // Redis has kept a block for tickets that may turn out not to need it.
            let may_be_stale = line.others != Others::Free || !arrivals.is_empty();
            if record.state.extras().blocked > 0 && may_be_stale && !self.holds(&line.list) {
                self.lists.entry(line.list.clone()).and_modify(|list| list.wanted = true);
            }
        }
    }

    /// A call that was planned did not run.
    pub fn undo(&mut self, serve: &Serve) {
        self.try_again(|_, _| true);
        serve
            .lists
            .iter()
            .for_each(|line| _ = self.lists.entry(line.list.clone()).and_modify(|list| list.wanted = true));
        for turn in &serve.turns {
            if let Turn::Check(name) = turn {
                self.checks.push_front((0, name.clone()));
            }
        }
    }

    /// Takes out the lists that no ticket needs any more.
    pub fn shed(&mut self) -> impl Iterator<Item = ArcStr> {
        self.lists.extract_if(.., |_, list| list.tickets == 0 && !list.needs_a_look()).map(|(name, _)| name)
    }

    fn holds(&self, list: &ArcStr) -> bool {
        self.queues.iter().any(|(lists, queue)| queue.held(lists).contains(list))
    }

    /// A ticket for this list alone need not be tried, if it would only block the list as it is blocked.
    fn note_short(&mut self, list: &ArcStr, block: &Extras, now: Micros) -> Option<()> {
        let known = self.lists.get(list).filter(|known| !known.wanted && known.lack.is_some())?;
        let queue = self.queues.get_mut(std::slice::from_ref(list))?;
        let (place, name) = queue.tickets.first_key_value()?;
        let amount = *self.tickets.get(name).filter(|ticket| !ticket.is_pops)?.amounts.first()?;
        let needs_the_same = amount == block.gather || (block.gather == 0 && known.is_unpaced);
        if queue.first == First::Untried
            && place.priority() == block.priority
            && block.priority >= 0
            && needs_the_same
        {
            let name = name.clone();
            queue.first = First::Sent;
            self.fell_short(&name, &[0], now);
        }
        Some(())
    }

    fn arrive(&mut self, arrival: &Arrival, now: Micros) {
        match self.tickets.get(&arrival.name) {
            // Its lease ran out, and it is back for a slot.
            Some(known) if known.place.is_none() && !arrival.granted => self.remove(&arrival.name),
            Some(_) => return,
            None => self.checks.push_back((next_check(now), arrival.name.clone())),
        }
        let Arrival { lists, amounts, share, .. } = arrival.clone();
        let ticket =
            Ticket { lists: lists.into(), amounts, share, place: None, once_enough: 0, is_pops: false };
        self.insert(arrival.name.clone(), ticket, (!arrival.granted).then_some(arrival.priority));
    }

    /// With a priority, it waits.
    fn insert(&mut self, name: TicketName, mut ticket: Ticket, priority: Option<i64>) {
        ticket.lists.iter().for_each(|list| self.lists.entry(list.clone()).or_default().tickets += 1);
        if let Some(priority) = priority {
            let place = self.shares.join(name.clone(), priority, &ticket.share, ticket.tokens());
            self.queues
                .entry(ticket.lists.clone())
                .or_default()
                .insert(*ticket.place.insert(place), name.clone());
        }
        self.tickets.insert(name, ticket);
    }

    fn move_up(&mut self, name: TicketName, place: Place) -> Option<()> {
        let ticket = self.tickets.get_mut(&name)?;
        let queue = self.queues.get_mut(&ticket.lists)?;
        queue.remove(ticket.place.replace(place)?);
        queue.insert(place, name);
        Some(())
    }

    fn fell_short(&mut self, name: &TicketName, places: &[usize], now: Micros) -> Option<()> {
        let ticket = self.tickets.get_mut(name)?;
        let (place, holds_all) = (ticket.place?, ticket.holds_all());
        let short: Vec<_> = places
            .iter()
            .filter_map(|&i| Some((ticket.lists.get(i)?.clone(), ticket.amounts.get(i).copied())))
            .collect();
        let enough = (0..ticket.lists.len().min(128)).filter(|i| !places.contains(i));
        ticket.once_enough = enough.fold(ticket.once_enough, |bits, i| bits | 1 << i);
        let queue = self.queues.get_mut(&ticket.lists)?;
        if queue.first == First::Sent
            && queue.tickets.keys().next() == Some(&place)
            && holds_all == ticket.holds_all()
        {
            queue.first =
                First::Short { of: short.iter().map(|(list, _)| list.clone()).collect(), holds_all };
        }
        // While it holds a list back, plain pops need a turn of their own, of the same size.
        for (list, amount) in short.into_iter().filter(|_| place.priority() == 0) {
            let (turn, name) = (self.lists.get(&list)?.pops_turn(amount.unwrap_or(0), now), pops_name(&list));
            if let Some(amount) = turn.filter(|_| !self.tickets.contains_key(&name)) {
                let (lists, share) = ([list].into(), name.to_vec());
                self.insert(
                    name,
                    Ticket {
                        lists,
                        amounts: vec![amount],
                        share,
                        place: None,
                        once_enough: 0,
                        is_pops: true,
                    },
                    Some(0),
                );
            }
        }
        Some(())
    }

    fn dequeue(&mut self, name: &TicketName, granted: bool) {
        let Some(ticket) = self.tickets.get_mut(name) else { return };
        let Some(place) = ticket.place.take() else { return };
        self.shares.leave(place, &ticket.share, granted);
        self.last.finished += 1;
        for (list, amount) in ticket.lists.iter().zip(&ticket.amounts).filter(|_| granted && !ticket.is_pops)
        {
            self.lists.entry(list.clone()).and_modify(|list| list.granted(*amount));
        }
        let Some(queue) = self.queues.get_mut(&ticket.lists) else { return };
        queue.remove(place);
        if queue.tickets.is_empty() {
            self.queues.remove(&ticket.lists);
        }
    }

    fn remove(&mut self, name: &TicketName) {
        self.dequeue(name, false);
        for list in self.tickets.remove(name).iter().flat_map(|ticket| ticket.lists.iter()) {
            self.lists.entry(list.clone()).and_modify(|list| list.tickets -= 1);
        }
    }
}

/// On whole seconds, so that checks share their calls.
fn next_check(now: Micros) -> Micros {
    next_multiple(now + CHECK, 1_000_000)
}

/// No ticket's name begins with a zero byte.
fn pops_name(list: &str) -> TicketName {
    [b"\0", list.as_bytes()].concat().into()
}
