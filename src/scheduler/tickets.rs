//! Ties the lines of tickets to the buckets that they wait for.

use super::core::Scheduler;
use super::entry::Step;
use super::event::{Action, NodeId, Notice, Refusal, Watch};
use super::line::Serving;
use super::queue::{Id, Lane};
use crate::protocol::serve::Served;
use crate::rule::{Micros, Millis};

const AFTER_MOVE: Micros = 50_000;
const AFTER_DENIAL: Micros = 1_000_000;

impl Scheduler {
    pub(super) fn due_serves(&mut self, node: NodeId, now: Micros) -> Vec<Serving> {
        let nodes = &self.context.nodes;
        let can_watch =
            nodes.all.get(&node).and_then(|node| node.link.as_ref()).is_some_and(|link| link.can_watch);
        self.lines.due(|slot| nodes.routes.node(slot) == Some(node), can_watch, now)
    }

    /// Follows an entry's line for as long as this daemon owns it.
    pub(super) fn follow_line(&mut self, id: Id, was_owned: bool) {
        let Some(entry) = self.table.get_mut(id) else { return };
        if let Some(record) = entry.record.as_ref().filter(|_| entry.flags.owned) {
            let has_slots = entry.plan().slots.is_some();
            if record.state.extras.is_some() || has_slots || !self.lines.is_empty() {
                self.lines.observe(&entry.list, record, entry.plan());
                // A ticket that finds no slot must not wait for the next commit to be heard of.
                if self.lines.contains(&entry.list) || (has_slots && !entry.flags.watched) {
                    self.watch_line(id);
                }
            }
        } else if was_owned {
            // The buckets that stay this daemon's start a group afresh.
            for list in self.lines.forget_group_of(&entry.list) {
                if let Some((id, entry)) = self.table.find(&list).filter(|(_, entry)| entry.flags.owned) {
                    entry.wake();
                    self.context.nodes.schedule_now(id, entry);
                }
            }
        }
    }

    pub(super) fn line_touched(&mut self, list: &str) {
        let Some((id, entry)) = self.table.find(list) else { return };
        entry.flags.line_watched = false;
        if entry.flags.owned {
            self.lines.read(&entry.list);
            self.watch_line(id);
        }
    }

    /// `now` is Redis's time, and `host` the host's.
    pub(super) fn served_tickets(&mut self, serving: Serving, served: Served, now: Millis, host: Micros) {
        for list in self.lines.served(&serving, &served, host) {
            // One daemon must order all of a ticket's lists, and that is the one that loaded its config last.
            if let Some((id, entry)) = self.table.find(&list).filter(|(_, entry)| !entry.flags.owned) {
                entry.flags.wanted = true;
                self.context.nodes.schedule_now(id, entry);
            }
        }
        for (line, record) in serving.serve.lists.iter().zip(served.records) {
            let Some((id, entry)) = self.table.find(&line.list).filter(|(_, entry)| entry.flags.owned) else {
                continue;
            };
            let is_at_rest = entry.in_flight == 0
                && matches!(entry.step, Step::Commit | Step::Peek)
                && !entry.flags.removed;
            let follows =
                |record: &_| entry.record.as_ref().is_some_and(|known| known.is_followed_by(record));
            match record.filter(follows) {
                Some(record) if entry.record.as_ref() == Some(&record) => {}
                Some(record) => {
                    let moved = entry
                        .record
                        .as_ref()
                        .is_some_and(|known| known.state.differs_in_tokens(&record.state));
                    if self.context.book(entry, record, now) || (entry.flags.woken && is_at_rest) {
                        entry.wake();
                        self.context.nodes.schedule(id, entry, Lane::of(entry.plan()), now);
                    } else if moved && is_at_rest {
                        self.context.plan_next(id, entry, now);
                    }
                }
                None if is_at_rest => {
                    entry.step = Step::Read;
                    self.context.nodes.schedule(id, entry, Lane::Background, now + AFTER_MOVE / 1_000);
                }
                None => {}
            }
            self.follow_line(id, true);
        }
    }

    pub(super) fn serve_refused(&mut self, serving: &Serving, refusal: Option<Refusal>, now: Micros) {
        let wait = match refusal {
            Some(Refusal::Denied(cause)) => {
                self.context.notify(Notice::Cannot("serve tickets", cause));
                AFTER_DENIAL
            }
            Some(Refusal::Again) => 0,
            _ => {
                self.context.actions.push(Action::Rediscover);
                AFTER_MOVE
            }
        };
        self.lines.refused(serving, now + wait);
    }

    fn watch_line(&mut self, id: Id) {
        if let Some(entry) = self.table.get_mut(id)
            && let Some(link) = self.context.nodes.link(entry.slot).filter(|link| link.can_watch)
            && !std::mem::replace(&mut entry.flags.line_watched, true)
        {
            link.watches.push(Watch { list: self.context.keys.wake(&entry.list).into(), known: None });
        }
    }
}
