//! What each release stored opens whole.

use refilld::protocol::admin::Operation;

use crate::bench::{Bench, Daemon, START};

const TERMS: &str = "max = 10, refill = 1, every = '1s', quota = [{ limit = 50, within = '1h' }, { limit = 70, resets = 'day' }]";

fn with_record(record: &[u8]) -> Bench {
    let bench = Bench::new();
    bench.redis.send::<()>(redis::cmd("SET").arg("refilld:bucket:{b}").arg(record)).unwrap();
    bench
}

/// A record of format 1 with no quotas, as its layout says.
fn format_1(level: f64, extras: &[(&str, i64)]) -> Vec<u8> {
    let numbers = [START as f64, 9.0, START as f64, level, 4.0, 1.0].map(f64::to_le_bytes);
    let mut record = [b"RFD\x01", numbers.as_flattened(), b"\0[10,1,1000,0]\0"].concat();
    let extras = rmpv::Value::Map(extras.iter().map(|&(name, value)| (name.into(), value.into())).collect());
    rmpv::encode::write_value(&mut record, &extras).unwrap();
    record
}

/// The bytes that 0.1.0 wrote: 4 taken, 6 held, and paused for a minute.
#[test]
fn a_record_of_format_1_keeps_its_level_its_quota_use_and_its_pause() {
    let (bench, mut daemon) = (with_record(include_bytes!("format-1.record")), Daemon::new(TERMS));
    assert_eq!(bench.at(1_000).commit(&mut daemon), 0);
    let state = bench.state();
    assert_eq!(
        (state.level, state.total, state.room(), state.resumes(START)),
        (7, 4, 46, Some(START + 60_000))
    );
    assert_eq!(bench.left_in_stored_ledgers(), 46);
    assert_eq!(bench.at(2 * 3_600_000).left(&mut daemon), 50);
    daemon.edit(&TERMS.replace("limit = 50", "limit = 500"));
    assert_eq!(bench.left(&mut daemon), 66);
}

#[test]
fn a_record_of_format_1_keeps_its_debt_its_back_off_and_its_removed_tokens() {
    let cases = [
        (format_1(-3.0, &[("held", -3)]), [0, 0, 3]),
        (format_1(1.0, &[("held", 1), ("backoff", START + 5_000)]), [0, 0, 1]),
        (format_1(6.0, &[("held", 6), ("retired", START)]), [6, 9, 10]),
    ];
    for (record, lengths) in cases {
        let (bench, mut daemon) = (with_record(&record), Daemon::new("max = 10, refill = 1, every = '1s'"));
        assert_eq!([0, 3_000, 6_000].map(|time| bench.at(time).commit(&mut daemon)), lengths);
    }
}

#[test]
fn what_was_popped_under_format_1_is_counted() {
    let bench = with_record(&format_1(5.0, &[]));
    bench.redis.run::<()>("RPUSH b 1 1");
    assert_eq!(bench.commit(&mut Daemon::new("max = 10, refill = 1, every = '1s'")), 2);
    assert_eq!(bench.state().total, 7);
}

/// The bytes that 0.2.0 writes: 4 taken, 6 held, and paused for a minute, with ledgers that cover 3 of the 4.
#[test]
fn a_record_of_format_2_opens_whole() {
    let bench = with_record(include_bytes!("format-2.record"));
    bench
        .redis
        .send::<()>(redis::cmd("SET").arg("refilld:ledger:{b}").arg(&include_bytes!("format-1.ledgers")[..]))
        .unwrap();
    let mut daemon = Daemon::new(TERMS);
    assert_eq!(bench.at(41_000).left(&mut daemon), 46);
    assert_eq!((bench.state().level, bench.state().resumes(START)), (7, Some(START + 100_000)));
    bench.operate(Operation::Resume);
    assert_eq!(bench.len(), 7);
    // The first three were taken 40 s before the last.
    assert_eq!(bench.at(3_610_000).left(&mut daemon), 49);
}

#[test]
fn an_owner_writes_a_damaged_definition_anew() {
    let (bench, mut daemon) = Bench::started(TERMS);
    bench.pop(4);
    let start: Vec<u8> = bench.redis.run("GETRANGE refilld:bucket:{b} 0 45");
    bench.redis.send::<()>(redis::cmd("SET").arg("refilld:bucket:{b}").arg(start)).unwrap();
    assert_eq!((bench.left(&mut daemon), bench.len()), (46, 6));
}
