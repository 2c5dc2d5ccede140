//! The stored form of a bucket. `record.lua` reads and writes the same. Numbers are little-endian.
//!
//! | Part | Fields, with their bytes; `*` is for MessagePack |
//! |---|---|
//! | Head | `RFD` and the format 4, owner 4, `writes` 4, `length` 4, `total` 7, `taken_at` 6, `ceiling` 7 |
//! | Levels | Their size 2; then nothing, or `level` 6, `peak` 6 and any extras * |
//! | Tail's start | The definition's size 2, the definition *, `cursor` 6, `next_tick` less the cursor * |
//! | Notes | `opens` less the cursor *, `reserved` *, `empty` *, `restored_to` *, `birth` 6 |

use rmpv::Value;

use super::definition::{self, Definition, MOST_DEPTH};
use crate::rule::{Ceiling, Extras, Millis, NEVER, State};

const MARK: &[u8; 4] = b"RFD\x02";
/// Lua's numbers are exact up to here.
const LARGEST: i64 = 1 << 53;

/// A random number that a daemon keeps while it runs.
pub type DaemonId = u32;
/// The owner of a record that a command made.
pub const NOBODY: DaemonId = 0;

/// Any write but a commit raises the count by this much, so that no commit that is under way matches it by chance.
pub const OUT_OF_STEP: u32 = 1_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub owner: DaemonId,
    /// Counts commits and claims, and wraps around.
    pub writes: u32,
    pub state: State,
    pub definition: Definition,
}

/// Enough of a record to tell later whether its list has been touched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    owner: DaemonId,
    writes: u32,
    length: i64,
}

/// The end of a record: those fields of its [`State`] that differ from bucket to bucket, and that Lua never changes.
#[derive(Debug, Clone, Copy)]
pub struct Notes {
    pub opens: Millis,
    pub reserved: i64,
    pub empty: u8,
    pub restored_to: Millis,
    pub birth: Millis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    Corrupt,
    Newer(u8),
}

impl Unreadable {
    pub fn describe(self, key: &str) -> String {
        match self {
            Self::Corrupt => {
                format!("the record {key} is corrupt; delete that key, and the daemon makes it again")
            }
            Self::Newer(format) => {
                format!("the record {key} has format {format}, from a newer refilld; upgrade this one")
            }
        }
    }
}

/// What a record of this owner begins with.
pub(super) fn stamp(owner: DaemonId) -> [u8; 8] {
    let [a, b, c, d] = owner.to_le_bytes();
    [MARK[0], MARK[1], MARK[2], MARK[3], a, b, c, d]
}

/// Appends the low `size` bytes of a number.
pub(super) fn put(bytes: &mut Vec<u8>, number: i64, size: usize) {
    bytes.extend(&number.to_le_bytes()[..size]);
}

/// Appends a length of `size` bytes, and then the text.
pub(super) fn put_sized(bytes: &mut Vec<u8>, text: &[u8], size: usize) {
    put(bytes, text.len() as i64, size);
    bytes.extend(text);
}

/// Appends a number as MessagePack, which is short if the number is small.
fn put_short(bytes: &mut Vec<u8>, number: i64) {
    definition::pack_into(bytes, &number.into());
}

/// Appends the start of a record's tail, which the buckets of a batch often share.
pub(super) fn put_tail_start(
    bytes: &mut Vec<u8>,
    definition: &Definition,
    cursor: Millis,
    next_tick: Millis,
) {
    put_sized(bytes, definition, 2);
    put(bytes, cursor, 6);
    put_short(bytes, next_tick - cursor);
}

/// The level and the peak, unless they are just the list's length, and then any extras.
fn levels(state: &State) -> Vec<u8> {
    let mut bytes = Vec::new();
    if state.extras.is_some() || [state.level, state.peak] != [state.length; 2] {
        put(&mut bytes, state.level, 6);
        put(&mut bytes, state.peak, 6);
    }
    if let Some(mut extras) = state.extras.as_deref().copied() {
        let set = fields(&mut extras).into_iter().filter(|(_, value)| **value != 0);
        let map = Value::Map(set.map(|(name, value)| (name.into(), (*value).into())).collect());
        definition::pack_into(&mut bytes, &map);
    }
    bytes
}

impl Notes {
    pub fn under(self, ceiling: &Ceiling) -> Self {
        Self { opens: ceiling.opens.min(NEVER), reserved: ceiling.reserved, ..self }
    }

    pub(super) fn put(&self, bytes: &mut Vec<u8>, cursor: Millis) {
        for number in [self.opens - cursor, self.reserved, self.empty.into(), self.restored_to] {
            put_short(bytes, number);
        }
        put(bytes, self.birth, 6);
    }
}

impl Record {
    /// Whether only consumers' commands can have made `later` from this one.
    pub fn is_followed_by(&self, later: &Record) -> bool {
        (self.owner, self.writes, self.state.birth) == (later.owner, later.writes, later.state.birth)
    }

    pub fn summary(&self) -> Summary {
        Summary { owner: self.owner, writes: self.writes, length: self.state.length }
    }

    /// Whether nobody has touched its list, which now has `length` tokens, since its owner saw `known`.
    pub fn is_untouched(&self, known: Summary, length: i64) -> bool {
        self.summary() == known && known.length == length && self.state.extras().touched == 0
    }

    pub fn encode(&self) -> Vec<u8> {
        let (state, mut bytes) = (&self.state, stamp(self.owner).to_vec());
        put(&mut bytes, self.writes.into(), 4);
        for (number, size) in [(state.length, 4), (state.total, 7), (state.taken_at, 6), (state.ceiling, 7)] {
            put(&mut bytes, number, size);
        }
        put_sized(&mut bytes, &levels(state), 2);
        put_tail_start(&mut bytes, &self.definition, state.cursor, state.next_tick);
        self.notes().put(&mut bytes, state.cursor);
        bytes
    }

    pub fn notes(&self) -> Notes {
        let State { opens, reserved, empty, restored_to, birth, .. } = self.state;
        Notes { opens, reserved, empty, restored_to, birth }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        match bytes {
            [b'R', b'F', b'D', format @ (3..), ..] => Err(Unreadable::Newer(*format)),
            _ => bytes.strip_prefix(MARK).and_then(|rest| Fields(rest).record()).ok_or(Unreadable::Corrupt),
        }
    }
}

/// What is still to be read of a record.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn record(mut self) -> Option<Record> {
        let (owner, writes) = (self.unsigned(4)? as u32, self.unsigned(4)? as u32);
        let (length, total) = (self.unsigned(4)?, self.unsigned(7)?);
        let (taken_at, ceiling) = (self.unsigned(6)?, self.signed(7)?);
        let mut state =
            State { length, level: length, peak: length, total, taken_at, ceiling, ..State::default() };
        let mut levels = Fields(self.sized()?);
        if !levels.0.is_empty() {
            (state.level, state.peak) = (levels.signed(6)?, levels.signed(6)?);
        }
        if !levels.0.is_empty() {
            state.extras = Some(levels.extras()?.into());
        }
        let definition = Definition::new(self.sized()?.into());
        state.cursor = self.unsigned(6)?;
        (state.next_tick, state.opens) = (state.cursor + self.short()?, state.cursor + self.short()?);
        (state.reserved, state.empty) = (self.short()?, self.short()?.try_into().ok()?);
        (state.restored_to, state.birth) = (self.short()?, self.unsigned(6)?);
        let is_exact = total.max(ceiling.abs()) <= LARGEST;
        (is_exact && self.0.is_empty()).then_some(Record { owner, writes, state, definition })
    }

    fn unsigned(&mut self, size: usize) -> Option<i64> {
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(self.0.split_off(..size)?);
        Some(i64::from_le_bytes(bytes))
    }

    fn signed(&mut self, size: usize) -> Option<i64> {
        let unused = 64 - 8 * size;
        Some(self.unsigned(size)? << unused >> unused)
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let size = self.unsigned(2)? as usize;
        self.0.split_off(..size)
    }

    fn short(&mut self) -> Option<i64> {
        rmp::decode::read_int(&mut self.0).ok().filter(|number| (-NEVER..=NEVER).contains(number))
    }

    fn extras(&mut self) -> Option<Extras> {
        let rmpv::ValueRef::Map(entries) =
            rmpv::decode::read_value_ref_with_max_depth(&mut self.0, MOST_DEPTH).ok()?
        else {
            return None;
        };
        let mut extras = Extras::default();
        let mut fields = fields(&mut extras);
        for entry in entries {
            let (rmpv::ValueRef::String(name), rmpv::ValueRef::Integer(value)) = entry else { return None };
            let (_, field) = fields.iter_mut().find(|(known, _)| name.as_str() == Some(known))?;
            **field = value.as_i64().filter(|value| (-LARGEST..=LARGEST).contains(value))?;
        }
        Some(extras)
    }
}

fn fields(extras: &mut Extras) -> [(&'static str, &mut i64); 23] {
    macro_rules! named {
        ($($field:ident),*) => { [$((stringify!($field), &mut extras.$field)),*] };
    }
    named![
        paused,
        backoff,
        retired,
        refunded,
        refund_since,
        refund_writes,
        spent,
        sync_total,
        sync_until,
        touched,
        waiting,
        arrival,
        oldest,
        blocked,
        priority,
        gather,
        catches_up,
        offered,
        holding,
        leases_end,
        exact_until,
        lost_slots,
        lost_until
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Record {
        let mut state = State {
            level: -3_000_000_000,
            total: 1 << 50,
            ceiling: -4,
            opens: NEVER,
            ..State::new(7, 1 << 41)
        };
        state.set_extras(Extras { paused: NEVER, priority: -5, ..Extras::default() });
        Record { owner: u32::MAX, writes: 9, state, definition: vec![1, 0, 2].into() }
    }

    #[test]
    fn a_record_comes_back_whole() {
        assert_eq!(Record::decode(&sample().encode()), Ok(sample()));
    }

    #[test]
    fn a_cut_record_is_corrupt() {
        let bytes = sample().encode();
        assert!((0..bytes.len()).all(|length| Record::decode(&bytes[..length]) == Err(Unreadable::Corrupt)));
    }
}
