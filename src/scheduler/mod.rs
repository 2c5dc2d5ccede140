//! Decides what to send to Redis, and when: deadlines, batches, ownership, and the order of tickets.
//!
//! It does no I/O and reads no clock. [`Scheduler::handle`] takes an event, and gives the actions to carry out.

mod activity;
mod answers;
mod clock;
mod commits;
mod core;
mod demand;
mod dispatch;
mod entry;
mod event;
mod handle;
mod line;
mod node;
mod ownership;
mod peers;
mod queue;
mod reads;
mod table;
mod tickets;

pub use self::clock::Sample;
pub use self::core::Scheduler;
pub use self::event::{Action, Edits, Event, NodeId, Notice, Refusal, Routes, Served, Watch};
