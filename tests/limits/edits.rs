//! Stored subjects under other terms than they were counted under, and in other formats.

use refilld::protocol::limit;

use crate::bench::{ALICE, Bench, config};

/// Token buckets, each with a burst of its count.
fn buckets(rates: &[&str]) -> String {
    let tables = rates
        .iter()
        .map(|rate| format!("{{ rate = '{rate}', burst = {} }}", rate.split('/').next().unwrap()));
    format!("rates = [{}]", tables.collect::<Vec<_>>().join(", "))
}

#[test]
fn a_window_keeps_its_use_and_a_new_one_takes_over_what_it_replaces() {
    let cases = [("'100/h'", 96), ("'3/h'", 0), ("'20/d'", 16), ("'20/m'", 19), ("['9/d', '30/h']", 9)];
    let bench = Bench::new("rates = '1/s'");
    for (rates, left) in cases {
        bench.edit("rates = '10/h'").redis.run::<()>(&format!("DEL {ALICE}"));
        bench.at(0).ask("3");
        bench.at(600_000).ask("1");
        assert_eq!(bench.edit(&format!("rates = {rates}")).ask("0").1, left, "{rates}");
    }
}

#[test]
fn a_buckets_edit_applies_at_once_and_gives_no_gift() {
    let bench = Bench::new(&buckets(&["60/m", "1000/d"]));
    bench.ask("40");
    // Ten seconds at the old pace, though the rates have swapped places and one has grown.
    assert_eq!(bench.edit(&buckets(&["1000/d", "600/m"])).at(10_000).ask("1").1, 29);
    assert_eq!(bench.at(11_000).ask("1").1, 38);
    assert_eq!(bench.edit(&buckets(&["1000/d", "5/m"])).ask("1").1, 4);
    // A new window starts with what was spent of the one that it replaces.
    assert_eq!(bench.edit(&buckets(&["100/h"])).ask("1").1, 100 - 43 - 1);
}

#[test]
fn an_edit_that_is_undone_gives_no_gift() {
    for (without, with) in [
        ("rates = '100/m'".into(), "rates = ['100/m', '3/d']".into()),
        (buckets(&["100/m"]), buckets(&["100/m", "3/d"])),
    ] {
        let bench = Bench::new(&without);
        let passed = (0..10).map(|minute| {
            [&without, &without, &with].map(|terms| bench.edit(terms).at(minute * 60_000).one())[2]
        });
        assert_eq!(passed.sum::<i64>(), 3, "{with}");
        bench.edit(&without).one();
        assert!(bench.seconds_to_live() > 80_000);
    }
}

#[test]
fn a_subject_of_format_1_opens_with_what_it_has_used() {
    let one = r#"{"v":1,"num":[7],"part":[500],"time":1800000000000,"rates":"1/1000/60/60000"}"#;
    let two = r#"{"v":1,"num":[0,9997],"part":[7,7],"time":1800000000000,"rates":"1/3000/3/60000 1/8640/10000/86400000"}"#;
    let kept = r#"{"v":1,"num":[99],"part":[0],"time":1800000000000,"rates":"1/600/100/60000","kept":{"time":1800000000000,"part":[0],"num":[1],"rates":"1\/28800000\/3\/86400000","ends":1800057600000}}"#;
    let cases = [
        (one, buckets(&["60/m"]), vec![7]),
        (one, "rates = '60/m'".into(), vec![6]),
        (two, "rates = [{ rate = '20/m', burst = 3 }, '10000/d']".into(), vec![0, 9_997]),
        (kept, "rates = ['100/m', '3/d']".into(), vec![98, 0]),
    ];
    let bench = Bench::new("rates = '1/s'");
    for (state, terms, left) in cases {
        bench.redis.try_run::<()>(&["SET", ALICE, state]).unwrap();
        bench.edit(&terms).at(500).one();
        assert_eq!(
            (bench.stored()["v"].take(), bench.stored()["num"].take()),
            (3.into(), left.into()),
            "{terms}"
        );
    }
}

#[test]
fn a_subject_of_format_2_or_3_opens_whole() {
    let bench = Bench::new("rates = '10/m'\nblock = '5s'");
    let two = r#"{"v":2,"num":[1],"part":[2],"time":1800000020000,"rates":"10/60000","past":["0:3,10000:4,"],"blocked":1800000020000}"#;
    let three = r#"{"v":3,"num":[1],"time":1800000020000,"rates":"10/60000","past":["7,0:3,10000:4"],"blocked":1800000020000}"#;
    for state in [two, three] {
        bench.redis.try_run::<()>(&["SET", ALICE, state]).unwrap();
        let left = [24_999, 25_000, 60_001, 70_001, 80_001].map(|time| bench.at(time).ask("0").1);
        assert_eq!(left, [0, 1, 4, 8, 10], "{state}");
    }
}

#[test]
fn converting_a_subject_does_not_put_off_its_next_request() {
    let bench = Bench::new("rates = '1/h'");
    let state = r#"{"v":2,"num":[0],"part":[1],"time":1800000000000,"rates":"1/3600000","past":[""]}"#;
    bench.redis.try_run::<()>(&["SET", ALICE, state]).unwrap();
    assert_eq!(bench.at(140_000).ask("1"), (0, 0, 3_460_001));
    assert_eq!(bench.at(3_600_001).one(), 1);
}

#[test]
fn a_key_that_is_not_a_subjects_is_left_alone() {
    let bench = Bench::new("rates = '60/m'");
    for (value, cause) in [
        ("hello", "does not hold"),
        ("7", "does not hold"),
        (r#"{"v":1}"#, "does not hold"),
        (r#"{"v":3,"num":[5],"time":1800000000000,"rates":"60/60000","past":[]}"#, "does not hold"),
        (r#"{"v":4}"#, "newer refilld"),
    ] {
        bench.redis.run::<()>(&format!("SET {ALICE} {value}"));
        let error = bench.eval::<i64>(&[ALICE], "").unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(bench.redis.run::<String>(&format!("GET {ALICE}")), value);
    }
}

#[test]
fn a_script_that_carries_many_overrides_finds_each() {
    let overrides: Vec<_> = (0..10_000).map(|i| format!("s{i} = '{}/h'", 2 + i % 700)).collect();
    let config =
        config(&format!("limits.l = {{ rates = '1/h', overrides = {{ {} }} }}", overrides.join(", ")));
    let (redis, script) =
        (Bench::new("rates = '1/s'").redis, limit::allow(&config.redis.keys, &config.limits[0]).script());
    redis.send::<()>(&script.load()).unwrap();
    let mut calls = redis::pipe();
    (0..10_100).for_each(|i| {
        _ = calls.add_command(script.call(1)).arg(format!("refilld:limit:l:s{i}")).arg(0).arg("DETAIL")
    });
    let left =
        calls.query::<Vec<(i64, i64, i64)>>(&mut redis.connect()).unwrap().into_iter().map(|detail| detail.1);
    assert!(left.eq((0..10_100).map(|i| if i < 10_000 { 2 + i % 700 } else { 1 })));
}
