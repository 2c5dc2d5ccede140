//! A client of the metrics port.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use crate::support::{PATIENCE, free_port, wait_for, wait_until};

pub struct Scraper {
    pub port: u16,
}

impl Scraper {
    pub fn new() -> Self {
        Self { port: free_port() }
    }

    /// The config, with a `[metrics]` table for this port.
    pub fn config(&self, rest: &str) -> String {
        format!("[metrics]\nlisten = '127.0.0.1:{}'\n{rest}\n", self.port)
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    /// The status and the body, once the port answers.
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        wait_for(path, || {
            let (mut stream, mut response) = (self.connect().ok()?, String::new());
            write!(stream, "GET {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n").ok()?;
            stream.read_to_string(&mut response).ok()?;
            let (head, body) = response.split_once("\r\n\r\n")?;
            Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
        })
    }

    pub fn text(&self) -> String {
        self.get("/metrics").1
    }

    /// `series` is as it is printed, without `refilld_`.
    pub fn value(&self, series: &str) -> Option<f64> {
        let lead = format!("refilld_{series} ");
        self.text().lines().find_map(|line| line.strip_prefix(&lead)?.parse().ok())
    }

    pub fn of(&self, bucket: &str, metric: &str) -> Option<f64> {
        self.value(&format!("{metric}{{bucket=\"{bucket}\"}}"))
    }

    #[track_caller]
    pub fn expect(&self, series: &str, value: i32) {
        wait_until(&format!("{series} to be {value}"), || self.value(series) == Some(value.into()));
    }

    #[track_caller]
    pub fn expect_of(&self, bucket: &str, values: &[(&str, i32)]) {
        for (metric, value) in values {
            self.expect(&format!("{metric}{{bucket=\"{bucket}\"}}"), *value);
        }
    }
}
