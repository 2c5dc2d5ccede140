//! Takes a token with the redis crate. Usage: cargo run --example rust -- LIST [wait]

use std::env;
use std::time::Duration;

use anyhow::{Context, Result};
use redis::{Client, Commands, Connection, RedisResult};

fn take_or_refuse(redis: &mut Connection, bucket: &str) -> RedisResult<bool> {
    let token: Option<String> = redis.rpop(bucket, None)?;
    Ok(token.is_some())
}

fn wait_in_line(redis: &mut Connection, bucket: &str) -> RedisResult<bool> {
    loop {
        let token: Option<(String, String)> = redis.brpop(bucket, 2.0)?; // below the read timeout
        if token.is_some() {
            return Ok(true);
        }
    }
}

fn main() -> Result<()> {
    let mut redis = Client::open(env::var("REDIS_URL").context("set REDIS_URL")?)?.get_connection()?;
    redis.set_read_timeout(Some(Duration::from_secs(5)))?;

    let bucket = env::args().nth(1).context("name a list")?;
    let take = if env::args().nth(2).as_deref() == Some("wait") { wait_in_line } else { take_or_refuse };
    println!("{}", if take(&mut redis, &bucket)? { "granted" } else { "refused" });
    Ok(())
}
