//! The commands that consumers call, as a function library and as scripts, from the same Lua.

use std::collections::BTreeMap;

use super::connect::Connection;
use super::keys::Keys;
use super::script::{Script, bundle, literal};
use super::{Error, Remedy};
use crate::config::{Limit, LimitRate};

/// A Lua module that answers a command, and the value that it is given besides keys and arguments.
pub struct Command {
    name: String,
    module: &'static str,
    context: String,
}

impl Command {
    pub fn allow(keys: &Keys, limit: &Limit) -> Self {
        let (stem, rates) = (literal(&keys.subject(&limit.name, "")), literal(&rates_text(&limit.rates)));
        let context = format!("{{ stem = {stem}, rates = {rates}, overrides = {} }}", overrides(keys, limit));
        Self { name: format!("allow_{}", limit.name), module: "allow", context }
    }

    /// `take`, `adjust` or `backoff`.
    pub fn on_buckets(module: &'static str, keys: &Keys) -> Self {
        Self { name: module.into(), module, context: literal(keys.prefix()) }
    }

    pub fn script(&self) -> Script {
        let Self { module, context, .. } = self;
        Script::new(&format!("return require('fault').guard(require('{module}'), KEYS, ARGV, {context})\n"))
    }

    /// Like RPOP, taking and backing off must work when Redis is out of memory.
    fn registration(&self, prefix: &str) -> String {
        let Self { name, module, context } = self;
        let flags = if matches!(*module, "take" | "backoff") { "'allow-oom'" } else { "" };
        format!(
            "do\n  local context = {context}\n  \
            redis.register_function({{ function_name = '{prefix}_{name}', flags = {{ {flags} }}, callback = function(keys, args)\n    \
            return require('fault').guard(require('{module}'), keys, args, context)\n  end }})\nend\n"
        )
    }
}

/// The form that `lua/subject.lua` reads.
fn rates_text(rates: &[LimitRate]) -> String {
    let text = |LimitRate { rate, burst, window }: &LimitRate| {
        format!("{}/{}/{burst}/{window}", rate.tokens(), rate.period())
    };
    rates.iter().map(text).collect::<Vec<_>>().join(" ")
}

/// The form that `lua/overrides.lua` reads.
fn overrides(keys: &Keys, limit: &Limit) -> String {
    if limit.overrides.is_empty() {
        return "nil".into();
    }
    let (mut texts, mut places, mut index) = (String::new(), BTreeMap::new(), Vec::new());
    for (subject, rates) in &limit.overrides {
        let place = places.entry(rates_text(rates)).or_insert_with_key(|text| {
            texts += &format!("{text};");
            texts.len() - text.len()
        });
        let digest = sha1_smol::Sha1::from(keys.subject(&limit.name, subject)).hexdigest();
        index.push(format!("{digest:.24}{place:06x}"));
    }
    index.sort();
    format!("{{ index = {}, texts = {} }}", literal(&index.concat()), literal(&texts))
}

#[derive(Debug)]
pub struct Library {
    keys: Keys,
    scripts: BTreeMap<String, Script>,
    functions: String,
    digest: String,
}

impl Library {
    pub fn new(keys: &Keys, limits: &[Limit]) -> Self {
        let prefix = keys.prefix();
        let on_buckets = ["take", "adjust", "backoff"].map(|module| Command::on_buckets(module, keys));
        let commands: Vec<_> =
            on_buckets.into_iter().chain(limits.iter().map(|limit| Command::allow(keys, limit))).collect();
        let body = bundle(&commands.iter().map(|command| command.registration(prefix)).collect::<String>());
        let digest = sha1_smol::Sha1::from(&body).hexdigest();
        // Loading replaces any library of the same name, so a prefix alone would not do.
        let name = if prefix == "refilld" { prefix.into() } else { format!("refilld_{prefix}") };
        let functions = format!(
            "#!lua name={name}\n{body}redis.register_function({{ function_name = '{prefix}_version', \
            flags = {{ 'no-writes' }}, callback = function() return '{digest}' end }})\n"
        );
        let scripts = commands.iter().map(|command| (command.name.clone(), command.script())).collect();
        Self { keys: keys.clone(), scripts, functions, digest }
    }

    /// Loads the function library, unless the server has this very one.
    pub async fn install_functions(&self, connection: &Connection) -> Result<(), Error> {
        let version = redis::cmd("FCALL").arg(format!("{}_version", self.keys.prefix())).arg(0).take();
        match connection.query::<String>(&version).await {
            Ok(digest) if digest == self.digest => Ok(()),
            // Without leave to ask, the library would be loaded again every second.
            Err(error) if error.is_outage() || error.remedy() == Remedy::Isolate => Err(error),
            _ => {
                connection.query(redis::cmd("FUNCTION").arg("LOAD").arg("REPLACE").arg(&self.functions)).await
            }
        }
    }

    pub async fn install_scripts(&self, connection: &Connection) -> Result<(), Error> {
        let shas: Vec<_> = self.scripts.values().map(Script::sha).collect();
        let present: Vec<bool> = connection.query(redis::cmd("SCRIPT").arg("EXISTS").arg(shas)).await?;
        for (script, _) in self.scripts.values().zip(present).filter(|(_, present)| !present) {
            connection.query::<()>(&script.load()).await?;
        }
        Ok(())
    }

    /// Brings the hash of the scripts' SHAs up to date.
    pub async fn publish(&self, connection: &Connection) -> Result<(), Error> {
        let key = self.keys.scripts();
        let mut published: BTreeMap<String, String> =
            connection.query(redis::cmd("HGETALL").arg(&key)).await?;
        let shas = self.scripts.iter().map(|(name, script)| (name, script.sha()));
        let changed: Vec<_> =
            shas.filter(|(name, sha)| published.remove(*name).as_deref() != Some(sha)).collect();
        if !changed.is_empty() {
            connection.query::<()>(redis::cmd("HSET").arg(&key).arg(changed)).await?;
        }
        if !published.is_empty() {
            connection
                .query::<()>(redis::cmd("HDEL").arg(&key).arg(published.keys().collect::<Vec<_>>()))
                .await?;
        }
        Ok(())
    }
}
