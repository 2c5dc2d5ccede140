//! Builds calls of `lua/commit.lua`, and reads their answers.

use std::sync::LazyLock;

use arcstr::ArcStr;
use redis::{Cmd, Value};

use super::definition::Definition;
use super::keys::Keys;
use super::record::{DaemonId, Notes, Record, put, put_sized, put_tail_start, stamp};
use super::reply::{self, Failure, Malformed};
use super::script::{Batch, Script};
use crate::rule::{Micros, Millis, NEVER, Refill};

pub static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/commit.lua")));

/// One bucket's part of a call.
#[derive(Debug, Clone)]
pub struct Commit {
    pub list: ArcStr,
    /// The commit is refused unless the record has this count.
    pub writes: u32,
    pub refill: Refill,
    pub ceiling: i64,
    pub definition: Definition,
    pub notes: Notes,
    pub change: Option<Change>,
    /// To be saved with the record.
    pub ledgers: Option<Vec<u8>>,
}

/// What a commit does to the record before it refills.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// `expected` is empty where there is no record.
    Replace { expected: Vec<u8>, record: Vec<u8> },
    /// The commit's definition is a new one.
    Define,
    /// Empties the list, and lets the record expire after this long. It needs `ledgers`.
    Retire(Millis),
    /// Writes the list, which makes Redis forget the connections that used to watch it.
    Touch,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Done(Record, Option<Remark>),
    /// The record is not the one expected, and nothing was done.
    Stale,
    Failed(Failure),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remark {
    /// Someone else pushed tokens.
    Rose,
    /// A large fill is under way, and the next commit should follow at once.
    More,
}

/// `now` is the time that the refills were worked out for.
pub fn call(keys: &Keys, owner: DaemonId, commits: &[Commit], declared: bool, now: Millis) -> Cmd {
    let (mut orders, mut options) = (Vec::new(), Vec::<[Vec<u8>; 4]>::new());
    let (mut shared, mut notes) = (None, Vec::new());
    for (number, commit) in (1..).zip(commits) {
        put(&mut orders, commit.writes.into(), 4);
        put(&mut orders, commit.ceiling, 7);
        notes.clear();
        commit.notes.put(&mut notes, commit.refill.cursor);
        put_sized(&mut orders, &notes, 1);
        let refill = (&commit.refill, &commit.definition);
        let is_new = shared.replace(refill) != Some(refill);
        orders.push(is_new.into());
        if is_new {
            put_refill(&mut orders, commit);
        }
        let mut option = |tag: &str, a: &[u8], b: &[u8]| {
            options.push([format!("{number}").into(), tag.into(), a.into(), b.into()]);
        };
        match &commit.change {
            Some(Change::Replace { expected, record }) => option("replace", expected, record),
            Some(Change::Define) => option("define", b"", b""),
            Some(Change::Retire(ttl)) => option("retire", ttl.to_string().as_bytes(), b""),
            Some(Change::Touch) => option("touch", b"", b""),
            None => {}
        }
        commit.ledgers.iter().for_each(|ledgers| option("ledger", ledgers, b""));
    }
    let until = commits.iter().map(|commit| commit.refill.valid_until).min().unwrap_or(now);
    let batch = Batch { keys, lists: commits.iter().map(|commit| &*commit.list).collect(), declared };
    batch.call(&SCRIPT, |call| {
        call.arg(&stamp(owner)).arg(now).arg(until).arg(commits.len()).arg(orders);
        call.arg(options.len()).arg(options.as_flattened());
    })
}

fn put_refill(bytes: &mut Vec<u8>, Commit { refill, definition, .. }: &Commit) {
    for tokens in [refill.late, refill.on_time, refill.max, refill.longest, refill.tick, refill.carry] {
        put(bytes, tokens.clamp(0, u32::MAX.into()), 4);
    }
    let (next_tick, mut tail_start) = (refill.next_tick.min(NEVER), Vec::new());
    put(bytes, next_tick, 6);
    put_tail_start(&mut tail_start, definition, refill.cursor, next_tick);
    put_sized(bytes, &tail_start, 2);
}

/// Redis's time, and an answer for each commit; none if the call came too late or too early to run.
pub fn parse(reply: Value, count: usize) -> Result<(Micros, Option<Vec<Answer>>), Malformed> {
    let (micros, mut fields) = reply::timed(reply)?;
    let answers = fields.next().map(|answers| reply::answers(Some(answers), count, answer));
    Ok((micros, answers.transpose()?))
}

fn answer(value: Value) -> Result<Answer, Malformed> {
    let (record, remark) = match value {
        Value::BulkString(record) => (record, None),
        value => match reply::tagged(value)? {
            (tag, mut fields) if tag == b"rose" => (reply::bytes(fields.next())?, Some(Remark::Rose)),
            (tag, mut fields) if tag == b"more" => (reply::bytes(fields.next())?, Some(Remark::More)),
            (tag, _) if tag == b"stale" => return Ok(Answer::Stale),
            (tag, fields) => return reply::failure(&tag, fields).map(Answer::Failed),
        },
    };
    // Reading it again says what is wrong with it.
    Ok(Record::decode(&record).map_or(Answer::Stale, |record| Answer::Done(record, remark)))
}
