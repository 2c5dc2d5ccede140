//! The metrics port: its probes, its clients, and reloads that change it.

use std::io::{Read, Write};
use std::net::TcpListener;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::scraper::Scraper;
use crate::support::{Redis, Site, wait_until};
use crate::{FAST, NEVER};

#[test]
fn an_outage_is_healthy_but_not_ready() {
    let (mut redis, scraper) = (Redis::stopped(&[]), Scraper::new());
    let site = Site::new(&redis, &scraper.config(FAST));
    let _daemon = site.start();
    let expect = |ready, up| {
        wait_until("/readyz", || scraper.get("/readyz").0 == ready);
        scraper.expect("redis_up", up);
        assert_eq!(scraper.get("/healthz"), (200, "ok\n".into()));
    };
    expect(503, 0);
    redis.launch();
    expect(200, 1);
    redis.kill();
    expect(503, 0);
    assert_eq!(scraper.get("/other").0, 404);
}

#[test]
fn a_scraper_that_never_reads_stops_nothing() {
    let (redis, scraper) = (Redis::start(), Scraper::new());
    let buckets: String = (0..200).map(|n| format!("[buckets.b{n:0200}]\nmax = 1\n{NEVER}\n")).collect();
    let site = Site::new(&redis, &scraper.config(&format!("{FAST}{buckets}")));
    let daemon = site.run();

    // The answers to these are far more than a socket's buffers hold.
    let mut stalled = scraper.connect().unwrap();
    stalled.write_all("GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n".repeat(200).as_bytes()).unwrap();
    stalled.peek(&mut [0]).unwrap();
    // Scrapes take turns, so the buffers fill as these go by.
    for round in 0..30 {
        redis.wait_for_len("fast", 5);
        scraper.expect_of("fast", &[("tokens_taken_total", 5 * round)]);
        redis.drain("fast");
    }
    site.reload(&daemon, &FAST.replace("fast", "other"));
    redis.wait_for_len("other", 5);
    daemon.stop();
}

#[test]
fn idle_clients_cannot_use_up_the_file_descriptors() {
    let (mut redis, scraper) = (Redis::start(), Scraper::new());
    let site = Site::new(&redis, &scraper.config(FAST));
    let daemon = site.run();
    let limit = Rlimit { current: Some(200), maximum: Some(200) };
    prlimit(Pid::from_raw(daemon.pid() as i32), Resource::Nofile, limit).unwrap();

    let mut idle: Vec<_> = (0..250).map(|_| scraper.connect().unwrap()).collect();
    assert_eq!(scraper.get("/healthz").0, 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0, "the oldest is hung up on");
    redis.restart();
    redis.wait_for_len("fast", 5);
}

#[test]
fn a_reload_adds_moves_and_removes_the_port() {
    let (redis, first, second) = (Redis::start(), Scraper::new(), Scraper::new());
    let site = Site::new(&redis, FAST);
    let daemon = site.run();
    redis.wait_for_len("fast", 5);
    assert!(first.connect().is_err());

    site.reload(&daemon, &first.config(FAST));
    // Counting began with the daemon, not with the port.
    first.expect_of("fast", &[("tokens_added_total", 5)]);
    let mut kept_alive = first.connect().unwrap();
    first.expect("redis_up", 1);

    site.reload(&daemon, &second.config(FAST));
    second.expect_of("fast", &[("tokens_added_total", 5)]);
    assert!(first.connect().is_err());
    assert_eq!(kept_alive.read(&mut [0]).unwrap(), 0);

    site.reload(&daemon, FAST);
    wait_until("the port to close", || second.connect().is_err());
}

#[test]
fn a_taken_port_refuses_the_whole_reload() {
    let (redis, old, new) = (Redis::start(), Scraper::new(), Scraper::new());
    let site = Site::new(&redis, &old.config(FAST));
    let daemon = site.run();
    old.expect("last_reload_successful", 1);
    let squatter = TcpListener::bind(("127.0.0.1", new.port)).unwrap();

    let edit = new.config(&FAST.replace("fast", "other"));
    site.reload(&daemon, &edit);
    daemon.wait_for_log(&format!("nothing changed: cannot serve metrics on 127.0.0.1:{}", new.port));
    old.expect("last_reload_successful", 0);
    redis.wait_for_len("fast", 5);
    redis.drain("fast");
    redis.wait_for_len("fast", 5);
    assert_eq!(redis.len("other"), 0);

    drop(squatter);
    site.reload(&daemon, &edit);
    new.expect("last_reload_successful", 1);
    redis.wait_for_len("other", 5);
}
