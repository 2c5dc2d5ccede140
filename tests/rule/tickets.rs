//! Timelines of `acquire` and `release`.

use redis::RedisResult;
use refilld::protocol::admin::Operation;

use crate::bench::{Bench, Daemon};
use crate::timed::Timed;

impl Bench {
    /// `lists` are parted by spaces.
    fn try_acquire(&self, ticket: &str, lists: &str, arguments: &str) -> RedisResult<bool> {
        let ticket = format!("refilld:ticket:{ticket}");
        Timed::call(
            self,
            "acquire",
            &[&*ticket].into_iter().chain(lists.split(' ')).collect::<Vec<_>>(),
            arguments,
        )
    }

    fn acquire(&self, ticket: &str, arguments: &str) -> bool {
        self.try_acquire(ticket, "b", arguments).unwrap()
    }

    fn release(&self, ticket: &str, used: &str) -> bool {
        Timed::call(self, "release", &[&format!("refilld:ticket:{ticket}")], used).unwrap()
    }

    /// The tickets whose workers have been woken since the last call of this.
    fn woken(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.redis.run("KEYS refilld:ticket:*");
        keys.iter().for_each(|key| self.redis.run(&format!("DEL {key}")));
        keys.sort();
        keys.into_iter().map(|key| key["refilld:ticket:".len()..].into()).collect()
    }

    /// Who is woken at each of the next ticks, a second apart.
    fn order(&self, daemon: &mut Daemon, ticks: i64) -> String {
        let start = self.now();
        let turns = (1..=ticks).map(|tick| {
            self.set(start + tick * 1_000).commit(daemon);
            self.woken().join("+")
        });
        turns.collect::<Vec<_>>().join(" ")
    }
}

const SLOT: &str = "concurrent = 1, lease = '30s'";

#[test]
fn asking_again_spends_nothing_and_releasing_again_refunds_nothing() {
    let (bench, mut daemon) = Bench::started("quota = { limit = 100, within = '1h' }");
    assert_eq!([(); 3].map(|()| bench.acquire("a", "40")), [true; 3]);
    assert_eq!((bench.len(), bench.left(&mut daemon)), (60, 60));
    assert_eq!([(); 2].map(|()| bench.release("a", "15")), [true, false]);
    assert_eq!(bench.left(&mut daemon), 85);
    assert!(bench.acquire("over", "5") && bench.release("over", "25"));
    assert_eq!(bench.left(&mut daemon), 60);
}

#[test]
fn a_refund_comes_off_the_tickets_own_take() {
    let (bench, mut daemon) = Bench::started("margin = 0, quota = { limit = 100, within = '6s' }");
    for (time, ticket) in [(0, "early"), (5_000, "late")] {
        assert!(bench.at(time).acquire(ticket, "50"));
        bench.commit(&mut daemon);
    }
    bench.release("late", "0");
    assert_eq!([5_000, 6_600].map(|time| bench.at(time).left(&mut daemon)), [50, 100]);
}

#[test]
fn a_large_ticket_gathers_its_tokens_and_small_ones_wait_behind_it() {
    let (bench, mut daemon) = Bench::started("rate = '100/10s'");
    assert_eq!([bench.acquire("large", "25"), bench.acquire("small", "1")], [false; 2]);
    assert_eq!(bench.commit(&mut daemon), 0);
    let steps = (1..=130).flat_map(|step| {
        bench.at(step * 20).commit(&mut daemon);
        bench.woken().into_iter().map(move |ticket| (ticket, step * 20))
    });
    // Plain pops get 20 ms to take the token after that.
    assert_eq!(steps.collect::<Vec<_>>(), [("large".into(), 2_400), ("small".into(), 2_520)]);
}

#[test]
fn a_strict_rate_keeps_its_pace_while_a_large_ticket_waits_for_the_window() {
    let (bench, mut daemon) = Bench::started("rate = '100/s', initial = 0");
    for (i, amount) in ["10", "90", "90", "10"].repeat(3).into_iter().enumerate() {
        assert!(!bench.acquire(&format!("t{i:02}"), amount));
    }
    let steps = (1..=900).flat_map(|step| {
        bench.at(step * 10).commit(&mut daemon);
        bench.woken().into_iter().map(move |_| step * 10)
    });
    // These are six windows' worth.
    let times: Vec<_> = steps.collect();
    assert!(times.len() == 12 && times[11] < 6_400, "{times:?}");
}

#[test]
fn what_a_ticket_has_gathered_stays_while_it_waits_for_a_slot() {
    let config = format!("buckets.b = {{ rate = '100/s' }}\nbuckets.slot = {{ {SLOT} }}");
    let (bench, mut daemon) = (Bench::new(), Daemon::with_config(&config));
    bench.commit(&mut daemon);
    assert_eq!(bench.try_acquire("holder", "slot", "0"), Ok(true));
    assert_eq!(bench.try_acquire("large", "b slot", "80 0"), Ok(false));
    for step in 1..=100 {
        bench.at(step * 10).commit(&mut daemon);
    }
    bench.release("holder", "");
    bench.commit(&mut daemon);
    assert_eq!(bench.woken(), ["large"]);
}

#[test]
fn priority_comes_first_then_shares_take_turns() {
    let (bench, mut daemon) =
        Bench::started("max = 1, every = '1s', initial = 0, concurrent = 99, lease = '1m'");
    for ticket in ["a1", "a2", "a3", "b1", "b2"] {
        assert!(!bench.acquire(ticket, &format!("1 SHARE {}", &ticket[..1])));
    }
    assert!(!bench.acquire("low", "1 PRIORITY -1") && !bench.acquire("high", "1 priority 5"));
    assert_eq!(bench.order(&mut daemon, 7), "high a1 b1 a2 b2 a3 low");
}

#[test]
fn a_tenant_whose_own_list_is_empty_delays_nobody() {
    let config = "buckets.b = { max = 1, every = '1s', initial = 0 }\nbuckets.own = { max = 1, every = '1h', initial = 0 }";
    let (bench, mut daemon) = (Bench::new(), Daemon::with_config(config));
    bench.commit(&mut daemon);
    (0..50).for_each(|i| assert_eq!(bench.try_acquire(&format!("poor{i}"), "b own", "1 1"), Ok(false)));
    assert!(!bench.acquire("other", "1"));
    assert_eq!(bench.order(&mut daemon, 1), "other");
    assert_eq!(bench.at(2_000).commit(&mut daemon), 1);
    assert!(bench.acquire("newcomer", "1"));
}

#[test]
fn plain_pops_take_turns_with_tickets() {
    let (bench, mut daemon) = Bench::started("max = 1, every = '1s', initial = 0");
    (0..5).for_each(|i| assert!(!bench.acquire(&format!("t{i}"), "1")));
    bench.commit(&mut daemon);
    let turns = (1..=6).map(|tick| {
        bench.at(tick * 1_000).commit(&mut daemon);
        let popped = bench.pop(1);
        bench.commit(&mut daemon);
        (bench.woken().len(), popped)
    });
    assert_eq!(turns.collect::<Vec<_>>(), [(1, 0), (0, 1), (1, 0), (0, 1), (1, 0), (0, 1)]);
}

#[test]
fn a_reserve_is_kept_from_low_priorities_alone() {
    let (bench, _) = Bench::started(
        "quota = { limit = 100, within = '1m' }, reserve = '25%', concurrent = 4, lease = '1m'",
    );
    assert_eq!(
        [("a", 70), ("b", 6), ("c", 5)].map(|(ticket, n)| bench.acquire(ticket, &format!("{n} PRIORITY -1"))),
        [true, false, false]
    );
    assert!(bench.acquire("chat", "30"));
    assert!(
        bench.try_acquire("never", "b", "76 PRIORITY -1").unwrap_err().to_string().contains("at most 75")
    );

    let (bench, _) = Bench::started("reserve = '25%', concurrent = 4, lease = '1m'");
    assert_eq!(
        ["a", "b", "c", "d"].map(|ticket| bench.acquire(ticket, "0 PRIORITY -1")),
        [true, true, true, false]
    );
    assert!(bench.acquire("chat", "0"));
}

#[test]
fn a_released_slot_goes_to_the_next_in_line_and_the_list_stays_empty() {
    let (bench, mut daemon) = Bench::started(&format!("rate = '100/s', {SLOT}"));
    assert_eq!(["a", "b", "c"].map(|ticket| bench.acquire(ticket, "1")), [true, false, false]);
    assert!(bench.release("a", "") && !bench.acquire("late", "1"));
    assert_eq!((bench.commit(&mut daemon), bench.woken()), (0, vec!["b".into()]));
    assert_eq!(["c", "b"].map(|ticket| bench.acquire(ticket, "1")), [false, true]);
    assert!(bench.call::<i64>("take", "1").unwrap_err().to_string().contains("call acquire"));
}

#[test]
fn a_holder_whose_lease_ran_out_stays_charged_and_waits_for_a_slot() {
    let (bench, mut daemon) = Bench::started(&format!("quota = {{ limit = 100, within = '1h' }}, {SLOT}"));
    assert!(bench.acquire("slow", "10") && bench.at(29_000).acquire("slow", "10"));
    assert_eq!([58_999, 59_000].map(|time| bench.at(time).acquire("next", "1")), [false, true]);
    assert!(!bench.acquire("slow", "10") && bench.release("next", ""));
    assert_eq!((bench.left(&mut daemon), bench.acquire("slow", "10")), (89, true));
}

#[test]
fn a_silent_ticket_leaves_the_line_and_its_grant_is_undone() {
    let (bench, mut daemon) = Bench::started(&format!("quota = {{ limit = 100, within = '1h' }}, {SLOT}"));
    assert_eq!(["a", "dead", "dead-too"].map(|ticket| bench.acquire(ticket, "10")), [true, false, false]);
    bench.release("a", "");
    bench.commit(&mut daemon);
    assert_eq!((bench.woken(), bench.left(&mut daemon)), (vec!["dead".into()], 80));
    (1..=12).for_each(|second| _ = bench.at(second * 1_000).commit(&mut daemon));
    assert_eq!((bench.left(&mut daemon), bench.state().extras().waiting), (90, 0));
    assert!(bench.acquire("new", "1"));
}

#[test]
fn the_line_outlasts_a_handover() {
    let terms = "max = 1, every = '1s', initial = 0, concurrent = 9, lease = '1m'";
    let (bench, mut first) = Bench::started(terms);
    ["a", "b", "c"].iter().for_each(|ticket| assert!(!bench.acquire(ticket, "1")));
    assert_eq!(bench.order(&mut first, 1), "a");
    assert_eq!(bench.order(&mut Daemon::new(terms), 2), "b c");
}

#[test]
fn stops_bind_tickets() {
    let stops: [fn(&Bench); 3] = [
        |bench| _ = bench.operate(Operation::Pause(2_000)),
        |bench| bench.call("backoff", "2000").unwrap(),
        |bench| bench.call("sync", "0 2000").unwrap(),
    ];
    for stop in stops {
        let (bench, mut daemon) = Bench::started("max = 5, every = '1s', concurrent = 9, lease = '1m'");
        stop(&bench);
        assert!(!bench.acquire("a", "1"));
        assert_eq!(bench.order(&mut daemon, 2), " a");
    }
}

#[test]
fn slots_that_a_wipe_lost_stay_taken_for_a_lease() {
    let (bench, mut daemon) = Bench::started(SLOT);
    assert!(bench.acquire("holder", "0"));
    bench.commit(&mut daemon);
    bench.redis.run::<()>("FLUSHALL");
    bench.at(1_000).commit(&mut daemon);
    assert!(!bench.release("holder", ""));
    assert_eq!([30_999, 31_000].map(|time| bench.at(time).acquire("next", "0")), [false, true]);
}

#[test]
fn a_member_that_has_no_record_yet_is_waited_for() {
    let (bench, mut daemon) = Bench::started("rate = '1/s'");
    assert_eq!(bench.try_acquire("a", "crawl:new", "1"), Ok(false));
    assert_eq!(bench.try_acquire("typo", "crawl:nwe", "1"), Ok(false));
    daemon.load("buckets.new = { key = 'crawl:new', rate = '1/s' }");
    bench.commit(&mut daemon);
    assert_eq!(bench.woken(), ["a"]);
    // A set of a million that keeps changing is read again after 15 s.
    assert_eq!(bench.at(17_000).try_acquire("typo", "crawl:nwe", "1"), Ok(false));
    assert!(
        bench
            .at(31_000)
            .try_acquire("typo", "crawl:nwe", "1")
            .unwrap_err()
            .to_string()
            .contains("no refilld daemon manages")
    );
}

#[test]
fn a_wrong_call_names_its_cause_and_changes_nothing() {
    let (bench, _) = Bench::started("rate = '10/s'");
    assert!(bench.acquire("held", "1") && bench.acquire("done", "0") && bench.release("done", ""));
    let stored = || {
        let mut keys: Vec<String> = bench.redis.run("KEYS *");
        keys.sort();
        keys.into_iter()
            .map(|key| (bench.redis.run::<Vec<u8>>(&format!("DUMP {key}")), key))
            .collect::<Vec<_>>()
    };
    let before = stored();
    let calls = [
        ("a", "b", "", "an amount for each list"),
        ("a", "b", "11", "can never be granted"),
        ("a", "b", "-1", "whole number"),
        ("a", "b", "1 PRIORITY", "PRIORITY <number>"),
        ("a", "b", "1 PRIORITY high", "the priority must be"),
        ("a", "b", "1 COLOUR red", "SHARE <name>"),
        ("a", "b b", "1 1", "named twice"),
        ("a", "b typo", "1 1", "manages the list 'typo'"),
        ("", "b", "1", "must be a ticket"),
        ("held", "b", "2", "other lists or amounts"),
        ("done", "b", "0", "has been released"),
    ];
    for (ticket, lists, arguments, cause) in calls {
        let error = bench.try_acquire(ticket, lists, arguments).unwrap_err().to_string();
        assert!(error.contains(cause), "{ticket} {lists} {arguments}: {error}");
    }
    assert!(
        Timed::call::<i64>(&bench, "acquire", &["mine", "b"], "1")
            .unwrap_err()
            .to_string()
            .contains("refilld:ticket:")
    );
    assert!(Timed::call::<i64>(&bench, "release", &["refilld:ticket:held"], "1 2").is_err());
    assert_eq!(stored(), before);
}

#[test]
fn a_full_line_refuses_at_once() {
    let (bench, _) = Bench::started("max = 1, every = '1h', initial = 0");
    bench
        .redis
        .try_run::<()>(&[
            "EVAL",
            "for i = 1, 100000 do redis.call('ZADD', 'refilld:line:{b}', i, i) end",
            "0",
        ])
        .unwrap();
    assert!(
        bench.try_acquire("a", "b", "1").unwrap_err().to_string().contains("is full, with 100000 tickets")
    );
}

#[test]
fn holders_that_redis_evicted_keep_their_slots_for_their_lease() {
    let (bench, mut daemon) = Bench::started("concurrent = 2, lease = '30s'");
    assert!(bench.acquire("a", "1") && bench.at(20_000).acquire("b", "1"));
    bench.redis.run::<()>("DEL refilld:holders:{b}");
    for time in [21_000, 29_000, 35_000, 43_000, 49_000] {
        assert!(!bench.at(time).acquire("c", "1"), "at {time}");
        bench.commit(&mut daemon);
    }
    assert!(bench.at(50_000).acquire("c", "1"));
}

#[test]
fn a_pop_that_a_release_has_counted_still_shows_to_a_watch() {
    let (bench, mut daemon) = Bench::started("max = 5, every = '1h'");
    assert!(bench.acquire("a", "1"));
    bench.commit(&mut daemon);
    let known = bench.record("b").unwrap().summary();
    let is_untouched = || bench.record("b").unwrap().is_untouched(known, bench.len());
    assert!(is_untouched());
    assert!(bench.drain() == 4 && bench.release("a", ""));
    assert!(!is_untouched());
}

#[test]
fn without_tracking_a_line_that_has_emptied_is_still_polled() {
    let (bench, mut daemon) = Bench::started(SLOT);
    assert!(bench.acquire("a", "1") && !bench.acquire("b", "1"));
    bench.commit(&mut daemon);
    assert!(bench.release("a", ""));
    bench.at(100).wake(&mut daemon);
    assert!(bench.woken() == ["b"] && bench.acquire("b", "1"));
    (2..=21).for_each(|tenth| bench.at(100 * tenth).wake(&mut daemon));
    assert!(!bench.acquire("c", "1") && bench.release("b", ""));
    bench.at(2_130).wake(&mut daemon);
    assert_eq!(bench.woken(), ["c"]);
}
