//! What the scheduler does about each event.

use super::clock::Sample;
use super::core::Scheduler;
use super::entry::{Entry, Step};
use super::event::{Action, Edits, Event, NodeId, Notice, Refusal, Routes, Watch};
use super::node::{Batch, Call, Link, Node};
use super::queue::{AT_ONCE, Lane};
use crate::protocol::definition::Definitions;
use crate::protocol::heartbeat::{Heartbeats, SILENCE};
use crate::protocol::keys;
use crate::protocol::record::DaemonId;
use crate::protocol::request::{Body, Reply};
use crate::rule::{Micros, Millis};

/// How long a stop may spend on saving ledgers.
const SAVING: Micros = 150_000;
/// How long after another daemon's reload its edits are likely to be in the records.
const REVIEW_DELAY: Micros = 500_000;
const BEAT_RETRY: Micros = 200_000;

impl Scheduler {
    /// `now` is on any clock that never goes back.
    pub fn handle(&mut self, now: Micros, events: impl IntoIterator<Item = Event>) -> Vec<Action> {
        events.into_iter().for_each(|event| self.apply(event, now));
        if self.next_review.take_if(|at| *at <= now).is_some() {
            self.reschedule(|entry| !entry.flags.owned && !entry.flags.removed);
        }
        self.finish_saving(now);
        self.dispatch(now);
        std::mem::take(&mut self.context.actions)
    }

    fn apply(&mut self, event: Event, now: Micros) {
        match event {
            Event::Loaded(config) => {
                self.context.peers.reload(config);
                // A zone's data may have changed under its name.
                self.context.definitions = Definitions::default();
                self.next_beat = self.next_beat.map(|_| now);
                self.next_review = Some(now + REVIEW_DELAY);
            }
            Event::Edited(edits) => self.edit(edits),
            Event::Routed(routes) => self.route(routes),
            Event::Up { node, can_watch, sample } => {
                self.lose(node);
                if let Some(node) = self.context.nodes.all.get_mut(&node) {
                    node.link = Some(Link::new(sample, can_watch));
                }
                self.watch_for_stops();
            }
            Event::Down(node) => self.lose(node),
            Event::Replied { node, sent, received, replies } => {
                _ = self.replied(node, sent, received, replies)
            }
            Event::Touched(key) => self.touched(&key, now),
            Event::Unwatched(node) => {
                self.distrust(node);
                self.watch_for_stops();
            }
            Event::Deadline => {}
            Event::Stop => {
                (self.context.peers.me.stopping, self.stop_by) = (true, Some(now + SAVING));
                self.context.nodes.all.values_mut().for_each(|node| node.queue = Default::default());
                self.reschedule(|entry| entry.flags.owned && entry.flags.unsaved && !entry.flags.removed);
            }
        }
    }

    fn edit(&mut self, edits: Edits) {
        let context = &mut self.context;
        for (list, served) in edits {
            let was_served = self.table.find(&list).is_some_and(|(_, entry)| !entry.flags.removed);
            self.served = self.served + usize::from(served.is_some()) - usize::from(was_served);
            let definition = served.as_ref().map(|served| context.definitions.of(&served.bucket.plan));
            let (id, entry) = match (self.table.find(&list), served.zip(definition)) {
                (Some((id, entry)), Some((served, definition))) => {
                    entry.reassign(served, definition);
                    (id, entry)
                }
                (None, Some((served, definition))) => self.table.insert(Entry::new(list, served, definition)),
                (Some((id, entry)), None) if was_served => {
                    context.set_outranked(entry, false);
                    entry.update(|entry| entry.flags.removed = true);
                    (id, entry)
                }
                (_, None) => continue,
            };
            (entry.flags.borrowed, entry.flags.fell_short) = (false, false);
            entry.wake();
            context.nodes.schedule(id, entry, Lane::Background, AT_ONCE);
        }
    }

    fn route(&mut self, routes: Routes) {
        let primaries: Vec<NodeId> = (0..keys::SLOTS as u16).filter_map(|slot| routes.node(slot)).collect();
        let gone: Vec<_> =
            self.context.nodes.all.keys().copied().filter(|id| !primaries.contains(id)).collect();
        for id in gone {
            self.lose(id);
            self.context.nodes.all.remove(&id);
        }
        primaries.into_iter().for_each(|id| self.context.nodes.all.entry(id).or_default().by_slot = false);
        let old = std::mem::replace(&mut self.context.nodes.routes, routes.clone());
        self.reschedule(|entry| {
            let moved = old.node(entry.slot) != routes.node(entry.slot);
            entry.flags.line_watched &= !moved;
            moved
        });
        self.watch_for_stops();
    }

    /// The connection to a node has gone, and with it the answers that were due.
    fn lose(&mut self, id: NodeId) {
        let Some(link) = self.context.nodes.all.get_mut(&id).and_then(|node| node.link.take()) else {
            return;
        };
        for call in link.batches.into_iter().flat_map(|batch| batch.calls) {
            match call {
                Call::Buckets { operations, .. } => operations.into_iter().for_each(|operation| {
                    // A claim puts the record out of step with whatever may still arrive.
                    let me = self.context.peers.me.id;
                    self.unanswered(
                        operation,
                        |entry| if entry.flags.owned { Step::Claim(me) } else { Step::Read },
                        None,
                    );
                }),
                Call::Serve(serving) => self.lines.refused(&serving, 0),
                Call::Heartbeat(_) | Call::Goodbye => self.next_beat = Some(0),
                Call::Time => {}
            }
        }
        self.context.actions.push(Action::Rediscover);
        self.distrust(id);
    }

    /// Nothing that is known of the node's buckets can be trusted any more.
    fn distrust(&mut self, id: NodeId) {
        if self.context.nodes.all.get_mut(&id).is_none_or(|node| std::mem::replace(&mut node.all_due, true)) {
            return;
        }
        let routes = self.context.nodes.routes.clone();
        self.lines.forget(|slot| routes.node(slot) == Some(id));
        self.reschedule(|entry| {
            let is_here = routes.node(entry.slot) == Some(id) && !matches!(entry.step, Step::Forget);
            if is_here {
                entry.flags.line_watched = false;
                entry.activity.interrupt_demand();
                entry.flags.was_watched |= entry.flags.watched;
            }
            is_here
        });
    }

    /// Makes the chosen entries due at once.
    fn reschedule(&mut self, mut chosen: impl FnMut(&mut Entry) -> bool) {
        for (id, entry) in self.table.iter_mut() {
            if chosen(entry) {
                entry.wake();
                self.context.nodes.schedule_now(id, entry);
            }
        }
    }

    fn touched(&mut self, key: &str, now: Micros) {
        if let Some(list) = self.context.keys.woken_by(key) {
            self.line_touched(list);
        } else if self.context.keys.owns(key) {
            self.next_beat = self.next_beat.map(|_| now);
            self.watch_for_stops();
        } else if let Some((id, entry)) = self.table.find(key).filter(|(_, entry)| entry.flags.watched) {
            (entry.flags.watched, entry.flags.woken) = (false, true);
            entry.wake();
            self.context.nodes.schedule_now(id, entry);
        }
    }

    fn watch_for_stops(&mut self) {
        let list = self.context.keys.stops();
        if let Some(link) = self.context.nodes.link(keys::slot(&list)).filter(|link| link.can_watch) {
            link.watches.push(Watch { list: list.into(), known: None });
        }
    }

    /// Once the ledgers are saved, or there is no more time for that, the last heartbeat says goodbye.
    fn finish_saving(&mut self, now: Micros) {
        let is_done = |node: &Node| {
            node.link
                .as_ref()
                .is_none_or(|link| link.batches.is_empty() && node.queue.first() != Some(AT_ONCE))
        };
        if self.stop_by.take_if(|at| *at <= now || self.context.nodes.all.values().all(is_done)).is_some() {
            self.context.nodes.all.values_mut().for_each(|node| node.queue = Default::default());
            (self.lines, self.next_beat) = (Default::default(), Some(now));
        }
    }

    fn replied(
        &mut self,
        id: NodeId,
        sent: Micros,
        received: Micros,
        replies: Vec<Result<Reply, Refusal>>,
    ) -> Option<()> {
        let node = self.context.nodes.all.get_mut(&id)?;
        let link = node.link.as_mut()?;
        let (Batch { calls, .. }, mut stepped) = (link.batches.pop_front()?, false);
        link.time_round_trip(received - sent);
        for reply in replies.iter().flatten() {
            stepped |= link.clock.observe(Sample { sent, received, micros: reply.micros });
        }
        let estimate = link.clock.now(received);
        node.all_due = false;

        let mut replies = replies.into_iter();
        for call in calls {
            match (call, replies.next().unwrap_or(Err(Refusal::Again))) {
                (Call::Buckets { operations, declared }, reply) => {
                    self.answered(id, &operations, declared, reply, estimate)
                }
                (Call::Serve(serving), Ok(Reply { micros, body: Body::Served(served) })) => {
                    self.served_tickets(serving, served, micros / 1_000, received);
                }
                (Call::Serve(serving), refused) => self.serve_refused(&serving, refused.err(), received),
                (Call::Goodbye, _) => self.context.actions.push(Action::Stopped),
                (Call::Heartbeat(generation), Ok(Reply { micros, body: Body::Heartbeats(heartbeats) })) => {
                    stepped |= self.heard(heartbeats, generation, micros / 1_000, sent);
                }
                (Call::Heartbeat(_), refused) => {
                    (self.next_beat, self.context.peers.curious) = (Some(received + BEAT_RETRY), false);
                    match refused {
                        Err(Refusal::Denied(cause)) => self
                            .context
                            .notify(Notice::Cannot("tell other daemons that this one is alive", cause)),
                        _ => self.context.actions.push(Action::Rediscover),
                    }
                }
                (Call::Time, _) => {}
            }
        }
        if stepped {
            self.distrust(id);
        }
        Some(())
    }

    /// Says whether Redis has lost writes.
    fn heard(&mut self, heartbeats: Heartbeats, generation: u64, now: Millis, sent: Micros) -> bool {
        let peers = &mut self.context.peers;
        let news = peers.observe(heartbeats, generation, now);
        let soon = generation != peers.generation || (peers.me.stopping && self.stop_by.is_none());
        self.next_beat = Some(if soon { sent } else { sent + peers.interval(now) * 1_000 });
        self.context.actions.push(Action::Newest(peers.is_newest()));
        if news.reloaded && peers.has_company() {
            self.next_review = Some(sent + REVIEW_DELAY);
        }
        self.context.notify(Notice::Time(now));
        news.died.into_iter().for_each(|daemon| self.take_over(daemon, now));
        news.lost_writes
    }

    fn take_over(&mut self, owner: DaemonId, now: Millis) {
        let peers = &self.context.peers;
        if peers.me.stopping {
            return;
        }
        let daemon = peers.daemon(owner).cloned();
        let borrowed = peers.may_return_as_newer(owner, now);
        if let Some(daemon) = daemon.as_ref().filter(|_| borrowed) {
            self.context.borrowed_until = daemon.seen + SILENCE;
        }
        let mut buckets = 0;
        self.reschedule(|entry| {
            let is_next = !entry.flags.owned && matches!(entry.step, Step::Read);
            if is_next && entry.record.as_ref().is_some_and(|record| record.owner == owner) {
                (entry.step, entry.flags.borrowed, buckets) = (Step::Claim(owner), borrowed, buckets + 1);
            }
            // The others may have changed hands since they were last read.
            is_next
        });
        if let Some(daemon) = daemon.filter(|_| buckets > 0) {
            self.context.notify(Notice::TakingOver { from: daemon.name, buckets });
        }
    }
}
