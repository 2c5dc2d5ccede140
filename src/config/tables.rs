//! The tables of a config file as they are written, before their keys are checked against each other.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::read::{At, Field, Many, Named, Read, Reader, Value, canonical, table};
use super::values::{Count, Interval, WrittenRate, Zone};

table!(File {
    /// More files of buckets and limits: paths or patterns, relative to this file.
    include: Many<String>,
    /// Where Redis is. The default is redis://127.0.0.1:6379.
    redis: RedisTable,
    /// Serves /metrics, /healthz and /readyz. Off without this table.
    metrics: MetricsTable,
    /// Lists to keep stocked with tokens, by name.
    buckets: Named<BucketTable>,
    /// Per-key limits, by name.
    limits: Named<LimitTable>,
});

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
    /// The certificate authority to trust for rediss://, in PEM. The default is the system's.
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

table!(MetricsTable {
    /// An IP address and a port, such as "127.0.0.1:9713".
    listen: String,
});

table!(BucketTable {
    /// The list. The default is the bucket's name.
    key: String,
    /// The most tokens that the bucket holds. With `rate`, the default is 50 ms of tokens.
    max: Count,
    /// Refill at this interval, such as "1s".
    every: Interval,
    /// Refill evenly at this rate, such as "50/s".
    rate: WrittenRate,
    /// Refill at the times of this cron expression.
    cron: String,
    /// Tokens added at each `every` or `cron` tick. The default is `max`.
    refill: Count,
    /// Tokens in a new bucket. The default is `max`.
    initial: Count,
    /// The zone of `cron` and `resets`, such as "Europe/Berlin". The default is UTC.
    timezone: Zone,
    /// Limits on what is taken in a calendar period or a rolling window.
    quota: Many<QuotaTable>,
    /// Makes this a family, with a list <key>:<member> for each of these.
    members: Many<String>,
    /// Makes this a family of the members of this Redis set.
    members_set: String,
});

table!(QuotaTable {
    /// The most tokens that may be taken.
    limit: Count,
    /// "minute", "hour", "day", "week", "month", or a cron expression.
    resets: String,
    /// The length of a rolling window, such as "24h".
    within: Interval,
});

table!(LimitTable {
    /// A request must pass all of these, such as ["60/m", "10000/d"].
    rates: Many<RateEntry>,
    /// Other rates for particular subjects.
    overrides: Named<Many<RateEntry>>,
});

table!(RateTable {
    /// Such as "1/5s".
    rate: WrittenRate,
    /// The most that a subject may spend at once. The default is the rate's count.
    burst: Count,
});

/// A rate, or a table with a rate and a burst.
#[derive(Debug)]
pub(super) struct RateEntry(pub RateTable);

impl Read for RateEntry {
    fn read(key: &str, value: &Value<'_>, reader: &mut Reader<'_>) -> Option<Self> {
        if value.get_ref().is_table() {
            return RateTable::read(key, value, reader).map(Self);
        }
        Some(Self(RateTable { rate: Field::Given(At::read(key, value, reader)?), burst: Field::Absent }))
    }
}

impl JsonSchema for RateEntry {
    fn schema_name() -> Cow<'static, str> {
        "RateEntry".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<WrittenRate>(), generator.subschema_for::<RateTable>()] })
    }
}

/// The JSON Schema of a config file, for editors.
pub fn json_schema() -> Schema {
    let mut schema = schemars::schema_for!(File);
    schema.insert("title".into(), "refilld configuration".into());
    schema
}
