//! All groups of tickets: which lists belong together, and when each group next needs a call.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use arcstr::ArcStr;

use super::group::Group;
use super::list::List;
use crate::protocol::keys;
use crate::protocol::record::Record;
use crate::protocol::serve::{Serve, Served};
use crate::rule::{Micros, Plan, State};

/// How often waiting tickets are tried though nothing is known to have changed: leases run out unannounced.
const RETRY: Micros = 1_000_000;
/// The same where Redis cannot say that a slot was freed, for each ten queues.
const POLL: Micros = 20_000;

type GroupId = u64;

#[derive(Default)]
pub struct Lines {
    groups: BTreeMap<GroupId, Tracked>,
    by_list: HashMap<ArcStr, GroupId>,
    /// The groups that may have something to send.
    ready: BTreeSet<GroupId>,
    timers: BTreeSet<(Micros, GroupId)>,
    last_id: GroupId,
}

#[derive(Default)]
struct Tracked {
    group: Group,
    slot: u16,
    in_flight: bool,
    timer: Option<Micros>,
    /// When to try its waiting tickets in any case.
    retry: Micros,
}

/// A call that is under way.
pub struct Serving {
    group: GroupId,
    pub serve: Serve,
}

impl Lines {
    pub fn deadline(&self) -> Option<Micros> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn contains(&self, list: &str) -> bool {
        self.by_list.contains_key(list)
    }

    /// The list may have more tokens than it had.
    pub fn changed(&mut self, list: &str) {
        if let Some((id, tracked)) = self.of(list) {
            tracked.group.changed(list);
            self.ready.insert(id);
        }
    }

    /// A commit that is being sent is to leave this level and this room. Tickets that it may help follow it.
    pub fn committing(&mut self, list: &str, state: &State, level: i64, room: i64) {
        let Some(known) = self.of(list).and_then(|(_, tracked)| tracked.group.lists.get_mut(list)) else {
            return;
        };
        known.expect(state, level, room);
        if known.lack.is_none() {
            self.changed(list);
        }
    }

    /// Tickets may have come to the list or left it.
    pub fn read(&mut self, list: &ArcStr) {
        let id = self.by_list.get(list).copied().unwrap_or_else(|| {
            self.last_id += 1;
            self.groups.insert(self.last_id, Tracked { slot: keys::slot(list), ..Tracked::default() });
            self.last_id
        });
        self.add(id, list);
        self.changed(list);
    }

    /// Takes in the record of a list that this daemon owns.
    pub fn observe(&mut self, list: &ArcStr, record: &Record, plan: &Plan) {
        if record.state.extras.as_ref().is_some_and(|extras| extras.waiting + extras.blocked > 0)
            && !self.contains(list)
        {
            self.read(list);
        }
        let Some((id, Tracked { group, .. })) = self.of(list) else { return };
        let Some(known) = group.lists.get_mut(list) else { return };
        let lacked = known.lack.is_some();
        known.define(plan);
        known.observe(&record.state);
        if lacked && known.lack.is_none() {
            self.changed(list);
        } else if known.needs_a_look() {
            self.ready.insert(id);
        }
    }

    pub fn fire_timers(&mut self, now: Micros) {
        while let Some(&(_, id)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.set_timer(id, None);
            self.ready.insert(id);
        }
    }

    /// The calls to send now to the node that has the chosen slots. `can_watch` is that node's.
    pub fn due(&mut self, is_here: impl Fn(u16) -> bool, can_watch: bool, now: Micros) -> Vec<Serving> {
        let here: Vec<_> = self
            .ready
            .extract_if(.., |id| self.groups.get(id).is_none_or(|tracked| is_here(tracked.slot)))
            .collect();
        let mut calls = Vec::new();
        for id in here {
            let Some(tracked) = self.groups.get_mut(&id).filter(|tracked| !tracked.in_flight) else {
                continue;
            };
            if tracked.retry <= now {
                tracked.group.retry(can_watch);
                tracked.retry =
                    now + if can_watch { RETRY } else { POLL * (1 + tracked.group.queues() as Micros / 10) };
            }
            match tracked.group.plan(now) {
                Some(serve) => {
                    tracked.in_flight = true;
                    calls.push(Serving { group: id, serve });
                }
                None => {
                    // A group outlasts its line until its grants are checked. Meanwhile it is still polled if it
                    // has slots, since the next ticket that waits would hold up all others until it is seen.
                    let is_polled = !can_watch && tracked.group.lists.values().any(List::has_slots);
                    let retry = (tracked.group.queues() > 0 || is_polled).then_some(tracked.retry);
                    let at = retry.into_iter().chain(tracked.group.next_check()).min();
                    self.set_timer(id, at);
                }
            }
        }
        calls
    }

    /// Takes in the answer to a call, and gives the lists that it has shown to belong to the group.
    pub fn served(
        &mut self,
        Serving { group: id, serve }: &Serving,
        served: &Served,
        now: Micros,
    ) -> Vec<ArcStr> {
        let mut met = Vec::new();
        for list in served.arrivals.iter().flatten().flat_map(|arrival| &arrival.lists) {
            let size = |id| self.groups.get(id).map(|tracked| tracked.group.size());
            match self.by_list.get(list).copied() {
                _ if size(id).is_none() => return met,
                Some(other) if other == *id => {}
                // The smaller group is read again into the larger.
                Some(other) => {
                    let (kept, dropped) = if size(&other) > size(id) { (other, *id) } else { (*id, other) };
                    self.remove(dropped).iter().for_each(|list| self.add(kept, list));
                }
                None => {
                    self.add(*id, list);
                    met.push(list.clone());
                }
            }
        }
        let Some(tracked) = self.groups.get_mut(id) else { return met };
        tracked.in_flight = false;
        tracked.group.apply(serve, served, now);
        tracked.group.shed().for_each(|list| _ = self.by_list.remove(&list));
        if tracked.group.lists.is_empty() {
            self.remove(*id);
        }
        self.ready.insert(*id);
        met
    }

    /// A call was refused, so its group tries all over again at `at`.
    pub fn refused(&mut self, Serving { group: id, serve }: &Serving, at: Micros) {
        let Some(tracked) = self.groups.get_mut(id) else { return };
        tracked.in_flight = false;
        tracked.group.undo(serve);
        self.ready.remove(id);
        self.set_timer(*id, Some(at));
    }

    /// Drops the group of a list, and gives all its lists.
    pub fn forget_group_of(&mut self, list: &str) -> Vec<ArcStr> {
        self.by_list.get(list).copied().map(|id| self.remove(id)).unwrap_or_default()
    }

    /// Drops the groups in the chosen slots.
    pub fn forget(&mut self, is_chosen: impl Fn(u16) -> bool) {
        let chosen: Vec<_> =
            self.groups.iter().filter(|(_, tracked)| is_chosen(tracked.slot)).map(|(id, _)| *id).collect();
        chosen.into_iter().for_each(|id| _ = self.remove(id));
    }

    fn of(&mut self, list: &str) -> Option<(GroupId, &mut Tracked)> {
        let id = *self.by_list.get(list)?;
        Some((id, self.groups.get_mut(&id)?))
    }

    fn add(&mut self, id: GroupId, list: &ArcStr) {
        if let Some(tracked) = self.groups.get_mut(&id) {
            tracked.group.lists.entry(list.clone()).or_default().wanted = true;
            self.by_list.insert(list.clone(), id);
            self.ready.insert(id);
        }
    }

    fn remove(&mut self, id: GroupId) -> Vec<ArcStr> {
        self.set_timer(id, None);
        let lists: Vec<_> =
            self.groups.remove(&id).into_iter().flat_map(|tracked| tracked.group.lists.into_keys()).collect();
        lists.iter().for_each(|list| _ = self.by_list.remove(list));
        lists
    }

    fn set_timer(&mut self, id: GroupId, at: Option<Micros>) {
        let Some(tracked) = self.groups.get_mut(&id) else { return };
        std::mem::replace(&mut tracked.timer, at).inspect(|old| _ = self.timers.remove(&(*old, id)));
        self.timers.extend(at.map(|at| (at, id)));
    }
}
