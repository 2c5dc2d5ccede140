//! Which commands the ACL or the service forbids, and what is lost with each.

use std::sync::Arc;

use redis::{Cmd, ConnectionAddr};

use super::finding::Finding;
use crate::config::{Config, Members};
use crate::redis::Error;
use crate::redis::connect::{Connection, Connector};

const TOPIC: &str = "commands";
const SCRATCH_MILLIS: u32 = 60_000;

#[derive(Clone, Copy)]
enum Need {
    Refills,
    /// Of the families that have `members_set`.
    Sets,
    /// What is lost without it.
    Optional(&'static str),
    /// The daemon's own ACL need not allow it.
    Consumers(&'static str),
}

const NO_FUNCTIONS: Need =
    Need::Optional("consumers must call the same commands with EVALSHA, and not FCALL");

const NO_TICKETS: Need = Need::Optional("tickets that have to wait are never granted");

/// Each is a command as an ACL names it, and arguments with which it changes nothing. `KEY` holds a string.
const PROBES: &[(&str, &str, Need)] = &[
    ("time", "", Need::Refills),
    ("evalsha", "0000000000000000000000000000000000000000 0", Need::Refills),
    ("script|load", "(", Need::Refills),
    ("exists", "KEY", Need::Refills),
    ("type", "KEY", Need::Refills),
    ("mget", "KEY", Need::Refills),
    ("set", "KEY 1 NX PX 1", Need::Refills),
    ("mset", "KEY 1 KEY", Need::Refills),
    ("llen", "KEY", Need::Refills),
    ("lindex", "KEY 0", Need::Refills),
    ("rpush", "KEY 1", Need::Refills),
    ("ltrim", "KEY 0 0", Need::Refills),
    ("hgetall", "KEY", Need::Refills),
    ("hset", "KEY a 1 b", Need::Refills),
    ("hdel", "KEY a", Need::Refills),
    ("scard", "KEY", Need::Sets),
    ("sscan", "KEY 0", Need::Sets),
    ("get", "KEY", Need::Optional("tickets are never granted, and nothing is refilled on a Cluster")),
    ("zadd", "KEY 1 a", NO_TICKETS),
    ("zrem", "KEY a", NO_TICKETS),
    ("zcard", "KEY", NO_TICKETS),
    ("zrange", "KEY 0 0", NO_TICKETS),
    ("zrangebyscore", "KEY 0 0", NO_TICKETS),
    ("zremrangebyscore", "KEY 0 0", NO_TICKETS),
    ("script|exists", "0", Need::Optional("the scripts that consumers call with EVALSHA are not loaded")),
    ("function|load", "(", NO_FUNCTIONS),
    ("fcall", "no-such-function 0", NO_FUNCTIONS),
    ("info", "stats", Need::Optional("evictions are not logged, and the eviction policy is not checked")),
    ("rpop", "KEY", Need::Consumers("consumers cannot pop, and must call `take`")),
    ("brpop", "KEY 1", Need::Consumers("consumers cannot wait in line, and must poll")),
    // Last, since they remove the key.
    ("pexpire", "KEY 1", Need::Refills),
    ("del", "KEY", NO_TICKETS),
];

pub async fn check(config: &Config, connection: &Connection, key: &str) -> Result<Vec<Finding>, Error> {
    let written =
        connection.query::<()>(redis::cmd("SET").arg(key).arg(1).arg("PX").arg(SCRATCH_MILLIS)).await;
    let mut findings: Vec<_> =
        written.as_ref().err().and_then(|error| unwritable(config, error)).into_iter().collect();

    // With no string in the key, RPUSH would leave a list, and BRPOP would wait.
    let probes = PROBES.iter().filter(|(name, ..)| written.is_ok() || !["rpush", "brpop"].contains(name));
    let mut commands = redis::pipe();
    probes.clone().for_each(|(name, arguments, _)| _ = commands.add_command(probe(name, arguments, key)));
    let has_sets = config.families.iter().any(|family| matches!(family.members, Members::Set(_)));
    for ((name, _, need), reply) in probes.zip(connection.pipeline(&commands).await?) {
        let refusal = reply.err().filter(|error| error.is_forbidden() && !is_about_keys(error));
        findings.extend(refusal.and_then(|error| forbidden(name, *need, &error, has_sets)));
    }
    if findings.is_empty() {
        findings
            .push(Finding::ok(TOPIC, "the server takes writes, and allows what refills and functions need"));
    }
    Ok(findings)
}

pub async fn tracking(connector: &Connector, address: &ConnectionAddr) -> Option<Finding> {
    let error = connector.connect_tracking(address, Arc::new(drop)).await.err()?;
    let need = Need::Optional("idle buckets and sets of members are polled, which costs more commands");
    forbidden("client|tracking", need, &error, false)
}

fn probe(name: &str, arguments: &str, key: &str) -> Cmd {
    let mut command = Cmd::new();
    let arguments = arguments.split_whitespace().map(|word| if word == "KEY" { key } else { word });
    name.split('|').chain(arguments).for_each(|word| _ = command.arg(word));
    command
}

fn forbidden(name: &str, need: Need, error: &Error, has_sets: bool) -> Option<Finding> {
    let (by_acl, command) = (error.code() == "NOPERM", name.replace('|', " ").to_uppercase());
    let lead =
        if by_acl { format!("the ACL forbids {command}") } else { format!("the server lacks {command}") };
    let finding = match need {
        Need::Refills => Finding::failure(TOPIC, format!("{lead}, which refills need")),
        Need::Sets if has_sets => Finding::failure(TOPIC, format!("{lead}, which `members_set` needs")),
        Need::Sets => return None,
        Need::Consumers(_) if by_acl => return None,
        Need::Optional(lost) | Need::Consumers(lost) => Finding::warning(TOPIC, format!("{lead}, so {lost}")),
    };
    Some(if by_acl { finding.advise(format!("add +{name} to the daemon's user")) } else { finding })
}

/// `None` for causes that another check reports.
fn unwritable(config: &Config, error: &Error) -> Option<Finding> {
    let advice = match error.code() {
        _ if is_about_keys(error) => format!("add ~{}:* to the daemon's user", config.redis.keys.prefix()),
        _ if error.is_forbidden() => return None,
        "MOVED" | "ASK" => return None,
        "READONLY" => "give the primary's address, not a replica's".into(),
        "OOM" => "free some memory, or raise maxmemory".into(),
        _ => "see the server's log".into(),
    };
    // The reply may name the key or the user, which differ from run to run or may be secret.
    let cause =
        if is_about_keys(error) { "the ACL forbids refilld's keys".into() } else { error.to_string() };
    Some(Finding::failure(TOPIC, format!("the server takes no writes: {cause}")).advise(advice))
}

fn is_about_keys(error: &Error) -> bool {
    error.code() == "NOPERM" && error.to_string().contains("to access")
}
