//! Gathers what is due into batches.

use std::collections::BTreeMap;

use super::core::{Context, Scheduler};
use super::entry::{Entry, Step};
use super::event::{Action, NodeId, Routes};
use super::node::{BATCH_WEIGHT, Batch, Call, Kind, Operation};
use super::queue::{AT_ONCE, Id, Lane};
use crate::protocol::commit::Commit;
use crate::protocol::keys;
use crate::protocol::read::{Read, Wish};
use crate::protocol::record::Record;
use crate::protocol::request::Request;
use crate::rule::{Micros, Millis, pace};

/// A connection that has nothing else to do is proved this often.
const PING: Micros = 450_000;
/// In plain commits: a call by itself, a read, and a commit that also changes the record.
const CALL_WEIGHT: i64 = 3;
const READ_WEIGHT: i64 = 2;
const CHANGE_WEIGHT: i64 = 3;
const TOKENS_IN_A_WEIGHT: i64 = 80;
const MOST_PIPELINED: Millis = 100;

/// Operations with the same key share a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CallKey {
    /// Second looks come last, when Redis has served the waiters.
    is_second_look: bool,
    is_commit: bool,
    group: Group,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    All,
    Slot(u16),
    Alone(Id),
}

#[derive(Default)]
struct Draft {
    operations: Vec<Operation>,
    commits: Vec<Commit>,
    reads: Vec<Read>,
    slots: Option<(u16, u16)>,
}

#[derive(Default)]
struct Drafts {
    calls: BTreeMap<CallKey, Draft>,
    weight: i64,
    by_slot: bool,
}

impl Scheduler {
    /// The host's time at which [`super::Event::Deadline`] is next wanted.
    pub fn deadline(&self) -> Option<Micros> {
        let Context { nodes, keys, .. } = &self.context;
        let heartbeats_on = nodes.routes.node(keys::slot(&keys.alive()));
        let of_nodes = nodes.all.iter().filter_map(|(&id, node)| {
            let link = node.link.as_ref()?;
            let first = node.queue.first().filter(|_| link.has_room()).map(|at| link.clock.host_time(at));
            let upkeep = match heartbeats_on == Some(id) {
                true => self.next_beat,
                false => link.batches.is_empty().then_some(link.last_sent + PING),
            };
            first.into_iter().chain(upkeep).min()
        });
        of_nodes.chain(self.next_review).chain(self.lines.deadline()).chain(self.stop_by).min()
    }

    pub(super) fn dispatch(&mut self, host: Micros) {
        self.context.size = self.table.len();
        self.lines.fire_timers(host);
        let nodes: Vec<_> = self.context.nodes.all.keys().copied().collect();
        for node in nodes {
            while self.send_batch(node, host).is_some() {}
            if let Some(link) = self.context.nodes.all.get_mut(&node).and_then(|node| node.link.as_mut())
                && !link.watches.is_empty()
            {
                // A watch goes first, so that nothing between a request and its watch is missed.
                self.context
                    .actions
                    .insert(0, Action::Watch { node, watches: std::mem::take(&mut link.watches) });
            }
        }
    }

    /// `None` if there was nothing to send, or no room for it.
    fn send_batch(&mut self, id: NodeId, host: Micros) -> Option<()> {
        let node = self.context.nodes.all.get(&id)?;
        let link = node.link.as_ref()?;
        let (now, has_room, is_idle) =
            (link.clock.now(host), link.has_room(), link.batches.is_empty() && link.last_sent + PING <= host);
        let (mut calls, mut requests) = (Vec::new(), Vec::new());
        let mut drafts = Drafts { by_slot: node.by_slot, ..Drafts::default() };

        let Context { nodes, keys, peers, .. } = &self.context;
        let beats_here = nodes.routes.node(keys::slot(&keys.alive())) == Some(id);
        if beats_here && self.next_beat.take_if(|at| *at <= host || peers.curious).is_some() {
            let mut heartbeat = peers.me.clone();
            heartbeat.stopping &= self.stop_by.is_none();
            calls.push(if heartbeat.stopping { Call::Goodbye } else { Call::Heartbeat(peers.generation) });
            requests.push(Request::Heartbeat(heartbeat));
        }
        while has_room
            && drafts.weight < BATCH_WEIGHT
            && let Some(entry) = self.context.nodes.all.get_mut(&id)?.queue.pop_due(now)
        {
            self.draft(entry, &mut drafts, now);
        }

        let (me, is_cluster) =
            (self.context.peers.me.id, matches!(self.context.nodes.routes, Routes::Cluster(_)));
        for (key, Draft { operations, commits, reads, slots }) in drafts.calls {
            let declared = !is_cluster || slots.is_some_and(|(least, most)| least == most);
            calls.push(Call::Buckets { operations, declared });
            requests.push(match key.is_commit {
                true => Request::Commit { owner: me, commits, declared, now },
                false => Request::Read { caller: me, reads, declared },
            });
        }
        for serving in self.due_serves(id, host) {
            requests.push(Request::Serve(serving.serve.clone()));
            calls.push(Call::Serve(serving));
        }
        if calls.is_empty() && is_idle && !beats_here {
            calls.push(Call::Time);
            requests.push(Request::Time);
        }

        let link = self.context.nodes.all.get_mut(&id)?.link.as_mut().filter(|_| !calls.is_empty())?;
        link.batches.push_back(Batch { calls, weight: drafts.weight });
        link.last_sent = host;
        self.context.actions.push(Action::Send { node: id, requests });
        Some(())
    }

    fn draft(&mut self, id: Id, drafts: &mut Drafts, now: Millis) -> Option<()> {
        let (entry, context) = (self.table.get_mut(id)?, &mut self.context);
        let due = entry
            .due
            .take()
            .filter(|&(_, lane, at)| lane != Lane::Background && at != AT_ONCE)
            .map(|(.., at)| at);
        let depth = pipeline_depth(entry, context.nodes.link(entry.slot)?.round_trip / 1_000, now);
        if entry.in_flight >= depth {
            entry.flags.again = true;
            return None;
        }
        let wish = match entry.step {
            Step::Read => Wish::Look,
            Step::Peek => Wish::Peek,
            Step::Claim(owner) => Wish::Claim(owner),
            Step::Forget => {
                self.table.remove(id);
                return None;
            }
            Step::Commit | Step::Replace(_) => {
                let was_empty = entry
                    .record
                    .as_ref()
                    .is_some_and(|record| record.state.length == 0 && record.state.extras.is_none());
                let (commit, mut sent) = context.build_commit(entry, now)?;
                sent.due = due;
                let (next_tick, is_plain) = (commit.refill.next_tick, commit.change.is_none());
                match entry.record.as_ref().filter(|_| is_plain) {
                    Some(Record { state, .. }) => {
                        let level = state.level + commit.refill.late + commit.refill.on_time;
                        self.lines.committing(&entry.list, state, level, commit.ceiling - state.total);
                    }
                    None => self.lines.changed(&entry.list),
                }
                drafts.add(id, entry, Kind::Commit(sent), false).commits.push(commit);
                if depth > 1 && is_plain {
                    context.nodes.schedule(id, entry, Lane::of(entry.plan()), next_tick);
                } else if is_plain && was_empty && !sent.woken && pace::wants_second_look(entry.plan()) {
                    let (look, sent) = context.build_commit(entry, now)?;
                    drafts.add(id, entry, Kind::Commit(sent), true).commits.push(look);
                }
                drafts.weigh_commit(entry, is_plain, due.map_or(0, |due| now - due));
                return Some(());
            }
        };
        let kind = if wish == Wish::Peek { Kind::Peek } else { Kind::Read };
        drafts.add(id, entry, kind, false).reads.push(Read { list: entry.list.clone(), wish });
        drafts.weight += READ_WEIGHT;
        Some(())
    }
}

/// How many commits of a bucket may be under way. A distant Redis needs several, or ticks would be missed.
fn pipeline_depth(entry: &Entry, round_trip: Millis, now: Millis) -> u8 {
    let is_plain = matches!(entry.step, Step::Commit) && !entry.flags.removed;
    let is_defined = entry.record.as_ref().is_some_and(|record| record.definition == entry.definition);
    match entry.plan().gap() {
        Some(gap)
            if is_plain
                && round_trip > gap / 2
                && is_defined
                && now - entry.changed_at < 4 * round_trip + gap =>
        {
            (round_trip / gap + 2).min(MOST_PIPELINED) as u8
        }
        _ => 1,
    }
}

impl Drafts {
    fn add(&mut self, id: Id, entry: &mut Entry, kind: Kind, is_second_look: bool) -> &mut Draft {
        let group = match (entry.flags.alone, self.by_slot) {
            (true, _) => Group::Alone(id),
            (false, true) => Group::Slot(entry.slot),
            (false, false) => Group::All,
        };
        let draft = self
            .calls
            .entry(CallKey { is_second_look, is_commit: matches!(kind, Kind::Commit(_)), group })
            .or_default();
        self.weight += if draft.operations.is_empty() { CALL_WEIGHT } else { 0 } + i64::from(is_second_look);
        let (least, most) = draft.slots.unwrap_or((entry.slot, entry.slot));
        draft.slots = Some((least.min(entry.slot), most.max(entry.slot)));
        draft.operations.push(Operation { id, kind });
        entry.in_flight += 1;
        draft
    }

    fn weigh_commit(&mut self, entry: &Entry, is_plain: bool, lateness: Millis) {
        let plan = entry.plan();
        let (held, ticks) = match (&entry.step, &entry.record) {
            (Step::Replace(new), _) => (new.initial + new.record.state.level - new.record.state.length, 0),
            (_, Some(record)) => {
                (record.state.level - record.state.length, 1 + plan.gap().map_or(0, |gap| lateness / gap))
            }
            (_, None) => (0, 0),
        };
        let tokens = plan.portion().saturating_mul(ticks).saturating_add(held).clamp(0, plan.longest());
        self.weight += 1 + tokens / TOKENS_IN_A_WEIGHT + if is_plain { 0 } else { CHANGE_WEIGHT };
    }
}
