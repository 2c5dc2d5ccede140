//! Joins the `.lua` files into scripts that Redis can run.

use std::collections::BTreeSet;

use redis::Cmd;

use super::keys::Keys;

/// Lua modules: the name that `require` takes, and the source.
pub type Modules = &'static [(&'static str, &'static str)];

const PRELUDE: &str = include_str!("lua/prelude.lua");
/// A function's globals lie behind a metatable, and are not there while its library loads. So the modules
/// get these as locals of the same names, which are set when the first of them runs.
const GLOBALS: &str = "redis, cjson, cmsgpack, struct, math, string, ipairs, pcall, type, unpack";

macro_rules! modules {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("lua/", $name, ".lua")))),*] };
}

macro_rules! ticket_modules {
    ($($name:literal),*) => { &[$((concat!("ticket.", $name), include_str!(concat!("lua/ticket/", $name, ".lua")))),*] };
}

#[rustfmt::skip]
const MODULES: Modules = modules![
    "acquire", "adjust", "alive", "answer", "arguments", "backoff", "batch", "bucket", "change", "clock",
    "definition", "detail", "fault", "keys", "level", "lists", "record", "release", "settle", "store", "sync", "take"
];
const TICKET_MODULES: Modules = ticket_modules!["grant", "line", "request", "slots", "state"];

#[derive(Debug)]
pub struct Script {
    source: String,
    sha: String,
}

impl Script {
    /// A script of `main` and the modules that it needs.
    pub fn new(main: &str) -> Self {
        Self::from_source(bundle(main, &[]))
    }

    pub fn from_source(source: String) -> Self {
        Self { sha: sha1_smol::Sha1::from(&source).hexdigest(), source }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn sha(&self) -> &str {
        &self.sha
    }

    pub fn load(&self) -> Cmd {
        redis::cmd("SCRIPT").arg("LOAD").arg(&self.source).take()
    }

    /// The start of a call: the keys and the arguments come next.
    pub fn call(&self, key_count: usize) -> Cmd {
        redis::cmd("EVALSHA").arg(&self.sha).arg(key_count).take()
    }
}

/// The lists of a call on many buckets, in the form that `lua/batch.lua` reads.
pub(super) struct Batch<'a> {
    pub keys: &'a Keys,
    pub lists: Vec<&'a str>,
    pub declared: bool,
}

impl Batch<'_> {
    /// `arguments` adds those that follow the prefix.
    pub fn call(&self, script: &Script, arguments: impl FnOnce(&mut Cmd)) -> Cmd {
        let add_keys = |call: &mut Cmd| {
            call.arg(&self.lists);
            self.lists.iter().for_each(|list| _ = call.arg(self.keys.record(list)));
        };
        let mut call = script.call(if self.declared { 2 * self.lists.len() } else { 0 });
        if self.declared {
            add_keys(&mut call);
        }
        arguments(call.arg(self.keys.prefix()));
        if !self.declared {
            add_keys(&mut call);
        }
        call
    }
}

/// `main`, after the modules that it needs. `more` are modules besides the common ones.
pub(super) fn bundle(main: &str, more: Modules) -> String {
    let (mut needed, mut unread) = (BTreeSet::new(), vec![main]);
    while let Some(source) = unread.pop() {
        let required = MODULES
            .iter()
            .chain(TICKET_MODULES)
            .chain(more)
            .filter(|(name, _)| source.contains(&format!("require('{name}')")));
        unread.extend(required.filter(|module| needed.insert(*module)).map(|(_, source)| *source));
    }
    // One function for them all, since a script makes each of its functions again at every call.
    let branches: String =
        needed.iter().map(|(name, source)| format!("if name == '{name}' then\n{source}end\n")).collect();
    format!(
        "{PRELUDE}local function globals() return {GLOBALS} end\ndo\nlocal {GLOBALS}\nrun_module = function(name)\n\
        if not redis then {GLOBALS} = globals() end\n{branches}end\nend\n{main}"
    )
}

/// A Lua string literal. All but letters and digits are escaped, so no text can end it early.
pub(super) fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b" /:_-.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03}"),
    };
    format!("'{}'", text.bytes().map(escape).collect::<String>())
}
