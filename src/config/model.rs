//! A valid config.

use std::net::SocketAddr;
use std::sync::Arc;

use arcstr::ArcStr;

use super::problem::quoted;
use super::redis::settings::RedisSettings;
use crate::rule::Plan;
use crate::rule::limit::Limit;

/// The largest `max`.
pub const MOST_TOKENS: i64 = 10_000_000;
/// The most buckets, members of families included.
pub const MOST_BUCKETS: usize = 1_000_000;
/// The longest name, key, member or subject, in bytes.
pub const LONGEST_NAME: usize = 512;

#[derive(Debug)]
pub struct Config {
    pub redis: RedisSettings,
    pub metrics: Option<SocketAddr>,
    pub buckets: Vec<Arc<Bucket>>,
    pub families: Vec<Family>,
    pub limits: Vec<Limit>,
    /// Of the files' text and their zones' rules; it tells whether two daemons read the same config.
    pub digest: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Bucket {
    pub name: String,
    /// The list; for a family, what its members' lists start with, colon included.
    pub key: ArcStr,
    pub plan: Arc<Plan>,
}

#[derive(Debug)]
pub struct Family {
    pub bucket: Arc<Bucket>,
    pub members: Members,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Members {
    /// The members' lists.
    Listed(Vec<ArcStr>),
    /// The key of a Redis set.
    Set(String),
}

impl Bucket {
    /// The name that commands know one of this bucket's lists by: `name`, or `family:member`.
    pub fn name_of(&self, list: &str) -> String {
        match list.strip_prefix(&*self.key) {
            Some(member) if !member.is_empty() => format!("{}:{member}", self.name),
            _ => self.name.clone(),
        }
    }

    /// The list of a family's member, or why it cannot have one.
    pub fn list_of(&self, member: &[u8], redis: &RedisSettings) -> Result<ArcStr, String> {
        member_list(&self.key, member, redis)
    }
}

/// A bucket's list, or the form of a family's.
pub fn describe_lists(key: &str, members: Option<&Members>) -> String {
    format!("{key}{}", members.map_or("", |_| "<member>"))
}

pub(super) fn member_list(stem: &str, member: &[u8], redis: &RedisSettings) -> Result<ArcStr, String> {
    let list = str::from_utf8(member).map_err(|_| "is not UTF-8".to_owned()).and_then(|member| {
        let list = [stem, member].concat();
        check_name(member).and_then(|()| redis.check_list(&list)).map(|()| list.into())
    });
    list.map_err(|why| format!("the member {} {why}", quoted(&String::from_utf8_lossy(member))))
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    match name.len() {
        0 => Err("is empty".into()),
        1..=LONGEST_NAME => Ok(()),
        _ => Err(format!("is longer than {LONGEST_NAME} bytes")),
    }
}
