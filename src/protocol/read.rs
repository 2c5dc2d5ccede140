//! Builds calls of `lua/read.lua`, and reads their answers.

use std::sync::LazyLock;

use arcstr::ArcStr;
use redis::{Cmd, Value};

use super::keys::Keys;
use super::record::{DaemonId, Record, Unreadable, stamp};
use super::reply::{self, Failure, Malformed};
use super::script::{Batch, Script};
use super::{format_1, ledgers};
use crate::rule::{Micros, Millis, Plan, Usage};

pub static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/read.lua")));

#[derive(Debug, Clone)]
pub struct Read {
    pub list: ArcStr,
    pub wish: Wish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    Look,
    /// Only the record as it is stored, and the list's length.
    Peek,
    /// Also take the bucket over, if this is still its owner.
    Claim(DaemonId),
}

#[derive(Debug, Clone)]
pub struct Found {
    pub length: i64,
    /// As stored; empty if there is none.
    pub raw: Vec<u8>,
    /// With what was taken since it was written counted.
    pub record: Option<Record>,
    ledgers: Ledgers,
}

#[derive(Debug, Clone)]
enum Ledgers {
    Stored(Vec<u8>),
    /// From a record of format 1.
    Converted(Usage),
}

pub type Answer = Result<Found, Failure>;

impl Found {
    /// It must be stored again before a commit can work on it.
    pub fn is_outdated(&self) -> bool {
        matches!(self.ledgers, Ledgers::Converted(_))
    }

    /// `plan` is the record's own.
    pub fn usage(&self, plan: &Plan, now: Millis) -> Usage {
        match (&self.ledgers, &self.record) {
            (Ledgers::Stored(bytes), Some(record)) => ledgers::load(bytes, record, plan, now),
            (Ledgers::Converted(usage), _) => usage.clone(),
            (_, None) => Usage::default(),
        }
    }
}

pub fn call(keys: &Keys, caller: DaemonId, reads: &[Read], declared: bool) -> Cmd {
    let wishes = reads.iter().flat_map(|read| match read.wish {
        Wish::Look => *b"LOOK    ",
        Wish::Peek => *b"PEEK    ",
        Wish::Claim(owner) => stamp(owner),
    });
    let batch = Batch { keys, lists: reads.iter().map(|read| &*read.list).collect(), declared };
    batch.call(&SCRIPT, |call| _ = call.arg(&stamp(caller)).arg(reads.len()).arg(wishes.collect::<Vec<u8>>()))
}

pub fn parse(reply: Value, keys: &Keys, reads: &[Read]) -> Result<(Micros, Vec<Answer>), Malformed> {
    let (micros, mut fields) = reply::timed(reply)?;
    let mut lists = reads.iter().map(|read| &*read.list);
    let answers = reply::answers(fields.next(), reads.len(), |value| {
        let (list, (tag, mut fields)) = (lists.next().unwrap_or_default(), reply::tagged(value)?);
        if tag != b"found" {
            return reply::failure(&tag, fields).map(Err);
        }
        let length = reply::integer(fields.next())?.clamp(0, u32::MAX.into());
        let [raw, counted, ledgers] = [(); 3].map(|()| reply::bytes(fields.next()));
        let found = open(length, raw?, &counted?, ledgers?, micros / 1_000);
        Ok(found
            .map_err(|why| Failure::Fault(crate::text::printable(&why.describe(&keys.record(list))).into())))
    })?;
    Ok((micros, answers))
}

fn open(
    length: i64,
    raw: Vec<u8>,
    counted: &[u8],
    ledgers: Vec<u8>,
    now: Millis,
) -> Result<Found, Unreadable> {
    let (record, ledgers) = if raw.starts_with(format_1::MARK) {
        let (record, usage) = format_1::open(&raw, length, now).ok_or(Unreadable::Corrupt)?;
        (Some(record), Ledgers::Converted(usage))
    } else {
        let stored = if counted.is_empty() { &raw } else { counted };
        ((!raw.is_empty()).then(|| Record::decode(stored)).transpose()?, Ledgers::Stored(ledgers))
    };
    Ok(Found { length, raw, record, ledgers })
}
