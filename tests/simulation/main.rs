//! Several real schedulers against the real scripts, through seeded faults, with the time supplied by the test.
//!
//! `REFILLD_SIMULATION_SEEDS` says how many runs.

#[path = "../support/mod.rs"]
mod support;
#[path = "../support/timed.rs"]
mod timed;

mod consumers;
mod daemons;
mod vendor;
mod world;

use timed::Timed;
use world::World;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("REFILLD_SIMULATION_SEEDS").map_or(8, |seeds| seeds.parse().unwrap())
}

#[test]
fn the_promises_hold_whatever_happens() {
    let timed = Timed::new();
    for seed in seeds() {
        World::new(&timed, seed).run().unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}

#[track_caller]
fn assert_caught(right: &str, wrong: &str, complaint: &str) {
    let timed = Timed::with_mistake(right, wrong);
    let caught = (0..20).find_map(|seed| World::new(&timed, seed).run().err());
    assert!(caught.as_ref().is_some_and(|why| why.contains(complaint)), "{caught:?}");
}

#[test]
fn a_commit_that_does_not_check_its_owner_is_caught() {
    assert_caught("stamp ~= owner or writes ~= expected", "not raw", "too many");
}

#[test]
fn crediting_every_late_tick_is_caught() {
    assert_caught("cap - peak, ceiling - total", "cap, ceiling - total", "too many");
}

#[test]
fn crediting_no_late_tick_is_caught() {
    assert_caught("cap - peak, ceiling - total", "0, ceiling - total", "too few");
}

#[test]
fn a_slot_too_many_is_caught() {
    assert_caught("slots.in_use(b, now) >= concurrent", "slots.in_use(b, now) > concurrent", "holders");
}
