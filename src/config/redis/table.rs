//! The `[redis]` table as it is written, and the checks of its keys against each other.

use std::path::Path;

use super::endpoint::{Credentials, Endpoint};
use super::settings::{Deployment, RedisSettings, TlsFiles};
use crate::config::read::{At, Field, Many, Reader, table};
use crate::config::values::{Count, is_identifier};
use crate::protocol::keys::Keys;

const DEFAULT_URL: &str = "redis://127.0.0.1:6379";
const DEFAULT_PREFIX: &str = "refilld";

table!(RedisTable {
    /// One server: redis://, rediss:// or unix://.
    url: String,
    /// The URLs of some nodes of a Redis Cluster.
    cluster: Many<String>,
    /// A primary that Sentinels watch.
    sentinel: SentinelTable,
    /// The ACL user, in place of the one in the URL.
    username: String,
    /// A file that holds the password. It is read at each connection.
    password_file: String,
    /// The database number, in place of the one in the URL.
    database: Count,
    /// The certificate authority to trust for rediss://, or the server's own certificate, in PEM. The default is the system's.
    ca_file: String,
    /// The client certificate, in PEM.
    cert_file: String,
    /// The key of the client certificate, in PEM.
    key_file: String,
    /// What refilld's own keys and functions start with. The default is "refilld".
    prefix: String,
});

table!(SentinelTable {
    /// The name that the Sentinels know the primary by.
    master: String,
    /// The Sentinels' URLs.
    nodes: Many<String>,
    /// A file that holds the Sentinels' own password.
    password_file: String,
});

/// After a mistake the settings are only good for checking the rest of the file.
pub(in crate::config) fn check(
    table: &RedisTable,
    folder: &Path,
    reader: &mut Reader<'_>,
) -> Option<RedisSettings> {
    let path = |field: &Field<String>| field.get().map(|name| folder.join(name));
    let places = [table.url.at(), table.cluster.at(), table.sentinel.at()];
    if let Some(at) = places.into_iter().flatten().nth(1) {
        reader.complain(at, "give only one of `url`, `cluster` and `sentinel`");
    }
    let deployment = match (&table.url, &table.cluster, &table.sentinel) {
        (Field::Given(url), ..) => endpoint("url", url, reader).map(Deployment::Single),
        (_, Field::Given(nodes), _) => endpoints("cluster", nodes, reader).map(Deployment::Cluster),
        (.., Field::Given(table)) => sentinel(table, folder, reader),
        _ => None,
    };
    let known = deployment.is_some() || places.iter().all(Option::is_none);
    let deployment = deployment.or_else(|| Endpoint::parse(DEFAULT_URL).ok().map(Deployment::Single))?;

    if let (Some(at), None) | (None, Some(at)) = (table.cert_file.at(), table.key_file.at()) {
        reader.complain(at, "`cert_file` and `key_file` go together");
    }
    let plain_text = known && !deployment.endpoints().iter().all(Endpoint::is_tls);
    if let Some(at) = table.ca_file.at().or(table.cert_file.at()).filter(|_| plain_text) {
        reader.complain(at, "certificates need TLS; start the URL with rediss://");
    }
    if let Some(at) =
        table.ca_file.at().filter(|_| deployment.endpoints().iter().any(Endpoint::is_unverified))
    {
        reader.complain(at, "the URL says not to verify the server, so `ca_file` would do nothing; keep one");
    }
    if let Some((at, parts)) = places.into_iter().flatten().next().zip(disagreement(&deployment)) {
        reader.complain(
            at,
            format!("the URLs name different {parts}; give them in the first, or alike in all"),
        );
    }
    let database = table.database.get().map(|number| number.0);
    if let Deployment::Cluster(nodes) = &deployment
        && (database > Some(0) || nodes.iter().any(|node| node.database > Some(0)))
    {
        reader.complain(table.cluster.at()?, "a Cluster has only database 0");
    }
    let prefix = table.prefix.get().map_or(DEFAULT_PREFIX, String::as_str);
    if !is_identifier(prefix) {
        reader.complain(
            table.prefix.at()?,
            "`prefix` starts function names too, so use up to 64 of a-z, 0-9 and _",
        );
    }
    Some(RedisSettings {
        deployment,
        username: table.username.get().cloned(),
        password_file: path(&table.password_file),
        database,
        tls: TlsFiles { ca: path(&table.ca_file), client: path(&table.cert_file).zip(path(&table.key_file)) },
        keys: Keys::new(prefix),
    })
}

/// The servers that hold the data are all reached as the first URL says.
fn disagreement(deployment: &Deployment) -> Option<&'static str> {
    let (first, others) = deployment.endpoints().split_first()?;
    others.iter().find_map(|other| match deployment {
        _ if other.database.is_some_and(|number| number != first.database.unwrap_or(0)) => Some("databases"),
        Deployment::Cluster(_)
            if ![&first.credentials, &Credentials::default()].contains(&&other.credentials) =>
        {
            Some("users or passwords")
        }
        _ => None,
    })
}

fn sentinel(
    At { at, value: table }: &At<SentinelTable>,
    folder: &Path,
    reader: &mut Reader<'_>,
) -> Option<Deployment> {
    if table.master.at().is_none() || table.nodes.at().is_none() {
        return reader
            .wrong(*at, "write `sentinel = { master = \"mymaster\", nodes = [\"redis://host:26379\"] }`");
    }
    let Field::Given(nodes) = &table.nodes else { return None };
    Some(Deployment::Sentinel {
        nodes: endpoints("nodes", nodes, reader)?,
        master: table.master.get()?.clone(),
        password_file: table.password_file.get().map(|name| folder.join(name)),
    })
}

fn endpoint(key: &str, url: &At<String>, reader: &mut Reader<'_>) -> Option<Endpoint> {
    Endpoint::parse(&url.value).map_or_else(|why| reader.wrong(url.at, format!("`{key}` {why}")), Some)
}

fn endpoints(key: &str, urls: &At<Many<String>>, reader: &mut Reader<'_>) -> Option<Vec<Endpoint>> {
    if urls.value.0.is_empty() {
        return reader.wrong(urls.at, format!("`{key}` needs at least one URL"));
    }
    let parsed: Vec<_> = urls.value.0.iter().map(|url| endpoint(key, url, reader)).collect();
    parsed.into_iter().collect()
}
