//! Builds calls of `lua/serve.lua`, and reads their answers.

use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;
use redis::{Cmd, Value};

use super::keys::Keys;
use super::record::Record;
use super::reply::{self, Malformed};
use super::script::Script;
use crate::rule::Micros;

pub static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/serve.lua")));

/// The most new tickets of one list that a call reports.
pub const PAGE: usize = 100;

/// A ticket's key. Workers choose it, so it need not be UTF-8.
pub type TicketName = Arc<[u8]>;

/// All of its lists lie in one slot.
#[derive(Debug, Clone, Default)]
pub struct Serve {
    pub lists: Vec<Line>,
    pub turns: Vec<Turn>,
}

#[derive(Debug, Clone)]
pub struct Line {
    pub list: ArcStr,
    /// Tickets that came after this are new to the caller.
    pub since: Micros,
    pub others: Others,
}

/// What may hold a list back, besides the turns of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Others {
    /// A ticket that is known to be short of it.
    Held,
    /// Tickets that come after those of the call.
    More,
    /// Later tickets, all for the same lists as the turns. They hold nothing back once a turn is short.
    Alike,
    Free,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Turn {
    Ticket {
        name: TicketName,
        /// If it is short of one list, it holds back the others too.
        holds_all: bool,
        /// A new ticket of another share may come before it, so it waits until that has been read.
        yields: bool,
    },
    Pops {
        list: ArcStr,
        amount: i64,
    },
    /// Only finds out whether the ticket is still in line.
    Check(TicketName),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Granted,
    Gone,
    /// An earlier turn holds back one of its lists, or a new ticket may come first.
    Behind,
    /// It is in line, and nothing else was asked or is to be done.
    Waits,
    /// The places, among its lists, of those that it is short of.
    Short(Vec<usize>),
}

#[derive(Debug, Clone)]
pub struct Arrival {
    pub at: Micros,
    pub name: TicketName,
    /// It needs no turn, only checks.
    pub granted: bool,
    pub priority: i64,
    pub share: Vec<u8>,
    pub lists: Vec<ArcStr>,
    /// Empty if it has its tokens, and wants only slots.
    pub amounts: Vec<i64>,
}

#[derive(Debug, Clone)]
pub struct Served {
    /// For each list.
    pub records: Vec<Option<Record>>,
    pub arrivals: Vec<Vec<Arrival>>,
    /// For each turn.
    pub outcomes: Vec<Outcome>,
}

pub fn call(keys: &Keys, serve: &Serve) -> Cmd {
    let mut call = SCRIPT.call(1);
    call.arg(keys.record(serve.lists.first().map_or("", |line| &line.list)))
        .arg(keys.prefix())
        .arg(serve.lists.len())
        .arg(PAGE);
    for Line { list, since, others } in &serve.lists {
        call.arg(&**list).arg(since).arg(match others {
            Others::Held => "held",
            Others::More => "more",
            Others::Alike => "alike",
            Others::Free => "free",
        });
    }
    for turn in &serve.turns {
        match turn {
            Turn::Ticket { name, holds_all, yields } => {
                call.arg(if *yields { "yielding" } else { "ticket" }).arg(&**name).arg(holds_all)
            }
            Turn::Pops { list, amount } => call.arg("pops").arg(&**list).arg(amount),
            Turn::Check(name) => call.arg("check").arg(&**name).arg(0),
        };
    }
    call
}

pub fn parse(reply: Value, serve: &Serve) -> Result<(Micros, Served), Malformed> {
    let (micros, mut fields) = reply::timed(reply)?;
    let lists = serve.lists.len();
    let records =
        reply::answers(fields.next(), lists, |raw| Ok(Record::decode(&reply::bytes(Some(raw))?).ok()))?;
    let arrivals =
        reply::answers(fields.next(), lists, |page| reply::array(Some(page))?.map(arrival).collect())?;
    let outcomes = reply::answers(fields.next(), serve.turns.len(), outcome)?;
    Ok((micros, Served { records, arrivals, outcomes }))
}

fn arrival(value: Value) -> Result<Arrival, Malformed> {
    let mut fields = reply::array(Some(value))?;
    let (at, name) = (reply::integer(fields.next())?, reply::bytes(fields.next())?.into());
    let (granted, priority) = (reply::integer(fields.next())? == 1, reply::integer(fields.next())?);
    let share = reply::bytes(fields.next())?;
    let list = |list| Ok(String::from_utf8_lossy(&reply::bytes(Some(list))?).into());
    let lists = reply::array(fields.next())?.map(list).collect::<Result<_, _>>()?;
    let amounts =
        reply::array(fields.next())?.map(|amount| reply::integer(Some(amount))).collect::<Result<_, _>>()?;
    Ok(Arrival { at, name, granted, priority, share, lists, amounts })
}

fn outcome(value: Value) -> Result<Outcome, Malformed> {
    let (tag, fields) = reply::tagged(value)?;
    let place = |place| usize::try_from(reply::integer(Some(place))? - 1).map_err(|_| Malformed);
    Ok(match &*tag {
        b"granted" => Outcome::Granted,
        b"gone" => Outcome::Gone,
        b"behind" => Outcome::Behind,
        b"waits" => Outcome::Waits,
        b"short" => Outcome::Short(fields.map(place).collect::<Result<_, _>>()?),
        _ => return Err(Malformed),
    })
}
