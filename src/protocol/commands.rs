//! A command that consumers call, as a function and as a script.

use super::keys::Keys;
use super::script::{Modules, Script, bundle, literal};

/// A Lua module that answers a command.
pub struct Command {
    pub name: String,
    pub module: &'static str,
    /// The modules that it may need besides the common ones.
    pub modules: Modules,
    /// A Lua value that it is given after the keys and the arguments.
    pub context: String,
    /// The function's flags, as Lua strings parted by commas.
    pub flags: &'static str,
}

impl Command {
    pub fn on_buckets(keys: &Keys) -> impl Iterator<Item = Self> {
        ["take", "adjust", "backoff", "sync", "acquire", "release", "alive"]
            .into_iter()
            .map(|name| Self::on_bucket(name, keys))
    }

    pub fn on_bucket(module: &'static str, keys: &Keys) -> Self {
        let flags = match module {
            "alive" => "'no-writes'",
            "acquire" => "",
            // Like RPOP, whatever lowers grants must work when Redis is out of memory.
            _ => "'allow-oom'",
        };
        Self { name: module.into(), module, modules: &[], context: literal(keys.prefix()), flags }
    }

    pub fn script(&self) -> Script {
        let Self { module, context, .. } = self;
        let main = format!("return require('fault').guard(require('{module}'), KEYS, ARGV, {context})\n");
        Script::from_source(bundle(&main, self.modules))
    }

    pub(super) fn registration(&self, prefix: &str) -> String {
        let Self { name, module, context, flags, .. } = self;
        format!(
            "do\n  local context, guard, command = {context}, nil, nil\n  \
            redis.register_function({{ function_name = '{prefix}_{name}', flags = {{ {flags} }}, callback = function(keys, args)\n    \
            if not command then guard, command = require('fault').guard, require('{module}') end\n    \
            return guard(command, keys, args, context)\n  end }})\nend\n"
        )
    }
}
