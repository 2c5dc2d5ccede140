//! The commands of per-key limits.
//!
//! They find their terms in one of three stores; see `lua/limit/store`.

mod fields;

use std::collections::HashMap;

use self::fields::digest;
pub use self::fields::{Fields, fields, rules_text};
use super::commands::Command;
use super::keys::Keys;
use super::script::{Modules, Script, literal};
use crate::rule::limit::Limit;

macro_rules! modules {
    ($($name:literal $(/ $inner:literal)?),*) => {
        &[$((
            concat!("limit.", $name $(, ".", $inner)?),
            include_str!(concat!("../lua/limit/", $name, $("/", $inner,)? ".lua")),
        )),*]
    };
}

pub const MODULES: Modules = modules![
    "allow",
    "amend",
    "detail",
    "headers",
    "older",
    "options",
    "places",
    "refund",
    "refusals",
    "refused",
    "rule" / "bucket",
    "rule" / "period",
    "rule" / "window",
    "rules",
    "store" / "hash",
    "store" / "inline",
    "store" / "library",
    "store" / "log",
    "store" / "place",
    "subject",
    "terms",
    "unreadable"
];

/// What the keys of every limit start with.
pub fn root(keys: &Keys) -> String {
    format!("{}:limit:", keys.prefix())
}

/// A key where scripts may look for the hash of terms. Each number is in another Cluster slot.
pub fn place(keys: &Keys, number: u32) -> String {
    format!("{}{{{number}}}", root(keys))
}

/// A command that carries one limit's terms, and so needs nothing that a daemon has stored.
pub fn allow(keys: &Keys, limit: &Limit) -> Command {
    allow_command(keys, Some(limit), &inline_store(&fields(std::slice::from_ref(limit))))
}

/// The one script of all limits. It is the same whatever the config.
pub fn hash_script(keys: &Keys) -> Script {
    allow_command(keys, None, "require('limit.store.hash')").script()
}

/// The one script of all limits, for a server where it can reach only the keys that it is given.
pub fn inline_script(keys: &Keys, fields: &Fields) -> Script {
    allow_command(keys, None, &inline_store(fields)).script()
}

/// See `lua/limit/places.lua`.
pub fn places_script(keys: &Keys) -> Script {
    command("places", "limit.places", literal(&root(keys))).script()
}

/// See `lua/limit/refused.lua`.
pub fn refused_script(keys: &Keys) -> Script {
    command("refused", "limit.refused", literal(&root(keys))).script()
}

/// The Lua that a library's functions need before them, and the functions that decide requests.
pub(super) fn functions(keys: &Keys, limits: &[Limit], fields: &Fields) -> (String, Vec<Command>) {
    let entries: String =
        fields.iter().map(|(field, value)| format!("[{}] = {},\n", literal(field), literal(value))).collect();
    let lead = format!(
        "local library = {{ root = {}, fields = {{\n{entries}}} }}\n\
        local function open()\n  \
        return not library.is_shared and library.store or require('limit.store.library').open(library)\nend\n",
        literal(&root(keys))
    );
    let served = limits.iter().map(Some).chain([None]);
    (lead, served.map(|limit| allow_command(keys, limit, "open")).collect())
}

/// `store` is a Lua function that opens one.
fn allow_command(keys: &Keys, only: Option<&Limit>, store: &str) -> Command {
    let (name, restriction) = only.map_or_else(
        || ("allow".into(), String::new()),
        |Limit { name, .. }| {
            let stem = literal(&keys.subject(name, ""));
            (format!("allow_{name}"), format!(", name = {}, stem = {stem}", literal(name)))
        },
    );
    command(
        &name,
        "limit.allow",
        format!("{{ root = {}, open = {store}{restriction} }}", literal(&root(keys))),
    )
}

fn command(name: &str, module: &'static str, context: String) -> Command {
    Command { name: name.into(), module, modules: MODULES, context, flags: "" }
}

/// The form that `lua/limit/store/inline.lua` reads.
fn inline_store(fields: &Fields) -> String {
    let (mut values, mut places, mut index) = (String::new(), HashMap::new(), Vec::new());
    for (field, value) in fields {
        let place = places.entry(value).or_insert_with(|| {
            values += &format!("{value}\n");
            values.len() - value.len()
        });
        index.push(format!("{:.24}{place:08x}", digest(field)));
    }
    index.sort();
    let (index, values) = (literal(&index.concat()), literal(&values));
    format!("function() return require('limit.store.inline')({index}, {values}) end")
}
