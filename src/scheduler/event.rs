//! What the scheduler is told, and what it asks for.

use std::sync::Arc;

use arcstr::ArcStr;

use super::clock::Sample;
use crate::config::Bucket;
use crate::protocol::record::Summary;
use crate::protocol::request::{Reply, Request};
use crate::rule::{Micros, Millis};
use crate::telemetry::metrics::BucketMetrics;

/// A primary.
pub type NodeId = u32;

/// A bucket or a family, with the metrics that all its lists add to.
#[derive(Debug)]
pub struct Served {
    pub bucket: Arc<Bucket>,
    pub metrics: Arc<BucketMetrics>,
}

/// Lists with their new buckets, or with none if they were removed.
pub type Edits = Vec<(ArcStr, Option<Arc<Served>>)>;

/// Which primary serves which keys.
#[derive(Debug, Clone, Default)]
pub enum Routes {
    #[default]
    Unknown,
    Single(NodeId),
    /// For each slot.
    Cluster(Vec<Option<NodeId>>),
}

#[derive(Debug)]
pub enum Event {
    /// A config with this digest was loaded. Its edits follow.
    Loaded(String),
    Edited(Edits),
    Routed(Routes),
    Up {
        node: NodeId,
        can_watch: bool,
        sample: Sample,
    },
    /// No request that has yet to be answered ever will be.
    Down(NodeId),
    /// The replies to the oldest `Send`.
    Replied {
        node: NodeId,
        sent: Micros,
        received: Micros,
        replies: Vec<Result<Reply, Refusal>>,
    },
    /// A watched key was written, or was not as expected.
    Touched(String),
    /// Nothing is watched on this node any more.
    Unwatched(NodeId),
    /// The time that [`super::Scheduler::deadline`] gave has come.
    Deadline,
    Stop,
}

/// Why a request did not run, on a server that is otherwise fit.
#[derive(Debug, Clone)]
pub enum Refusal {
    /// The script was not loaded, and now is.
    Again,
    /// The slot is elsewhere, or on its way.
    Moved,
    /// The server has shards, and the keys lie in several.
    CrossSlot,
    /// Other keys in the request may be fine.
    Denied(String),
}

#[derive(Debug)]
pub enum Action {
    /// In one pipeline.
    Send {
        node: NodeId,
        requests: Vec<Request>,
    },
    Watch {
        node: NodeId,
        watches: Vec<Watch>,
    },
    /// The routes may be out of date.
    Rediscover,
    /// Whether no live daemon has loaded its config later, so that this one is to install the commands.
    Newest(bool),
    Notify(Notice),
    /// All that a clean stop sends has been answered.
    Stopped,
}

/// Asks for [`Event::Touched`] when a list is next written.
#[derive(Debug, Clone)]
pub struct Watch {
    pub list: ArcStr,
    /// For a bucket's list, its record as last seen. That shows up a touch that came before the watch.
    pub known: Option<Summary>,
}

/// What the log and the metrics are to hear of. A string is a bucket's printable name, and then a cause.
#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    Fault(String, String),
    Mended(String),
    /// Someone else pushes tokens to its list.
    Rose(String),
    /// Steady demand got only this percentage of its schedule.
    FallsShort(String, i64),
    /// Something besides refills is refused.
    Cannot(&'static str, String),
    /// A record was restored or merged from memory.
    Restored,
    /// Redis's time at a heartbeat.
    Time(Millis),
    /// One more bucket, or one fewer, is under a newer daemon's different definition.
    Outranked(bool),
    /// How long after its deadline a commit ran.
    Lateness(Micros),
    /// A daemon that served buckets has stopped or gone silent, and this one takes them over.
    TakingOver {
        from: String,
        buckets: usize,
    },
}

impl Routes {
    pub fn node(&self, slot: u16) -> Option<NodeId> {
        match self {
            Routes::Unknown => None,
            Routes::Single(node) => Some(*node),
            Routes::Cluster(nodes) => *nodes.get(usize::from(slot))?,
        }
    }
}
