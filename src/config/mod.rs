//! From TOML text to valid types. `check`, `run` and a reload all come through [`load`].

mod bucket;
mod calendar;
mod changes;
mod files;
mod includes;
mod limit;
mod model;
mod overlap;
mod problem;
mod quota;
mod read;
mod redis;
mod syntax;
mod tables;
mod values;
mod zone;

pub use self::changes::describe_changes;
pub use self::files::{Source, load};
pub use self::includes::Watchlist;
pub use self::model::{
    Bucket, Config, Family, LONGEST_NAME, MOST_BUCKETS, MOST_TOKENS, Members, describe_lists,
};
pub use self::problem::Problems;
pub use self::redis::endpoint::{Credentials, Endpoint};
pub use self::redis::settings::{Deployment, RedisSettings, TlsFiles};
pub use self::tables::json_schema;
pub use self::values::parse_duration;
