//! Three daemons and real consumers under random faults. docs/guarantees.md says how to run a long one.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `REFILLD_SOAK_FAULTS` | How many faults | 32 |
//! | `REFILLD_SOAK_SEED` | Chooses their order, lengths and victims | 1 |
//! | `REFILLD_SOAK_KINDS` | Names from `faults.rs`, parted by commas | all |

#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/mod.rs"]
mod support;

mod checker;
mod consumers;
mod doctored;
mod faults;
mod log;
mod world;

use std::collections::BTreeMap;
use std::time::Instant;

use checker::Verdict;
use faults::{Fault, KINDS, SABOTAGE};
use world::World;

/// Faults between two calms. Every other round loses no writes, so that no exception can hide an error in it.
const ROUND: usize = 20;

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// Deals from shuffled decks, so that even a short run meets every kind.
fn deal(kinds: &[Fault], count: usize, random: &mut fastrand::Rng) -> Vec<Fault> {
    let harmless: Vec<_> = kinds.iter().copied().filter(|kind| !kind.loses_writes).collect();
    let mut faults = Vec::new();
    for round in 0..count.div_ceil(ROUND) {
        let deck = if round % 2 == 0 || harmless.is_empty() { kinds } else { &harmless };
        while faults.len() < (round + 1) * ROUND {
            let start = faults.len();
            faults.extend(deck);
            random.shuffle(&mut faults[start..]);
        }
        faults.truncate((round + 1) * ROUND);
    }
    faults.truncate(count);
    faults
}

fn soak(faults: &[Fault], random: fastrand::Rng) -> Verdict {
    let mut world = World::start(random);
    world.calm();
    for round in faults.chunks(ROUND) {
        round.iter().for_each(|fault| fault.inflict(&mut world));
        world.calm();
    }
    checker::check(&world::BUCKETS.map(|bucket| bucket.terms), &world.finish())
}

#[test]
fn the_promises_hold_under_random_faults() {
    let (count, seed) =
        (setting("REFILLD_SOAK_FAULTS").unwrap_or(32), setting("REFILLD_SOAK_SEED").unwrap_or(1));
    let named = |name: &str| {
        *KINDS.iter().find(|kind| kind.name == name).unwrap_or_else(|| panic!("no fault is called {name:?}"))
    };
    let kinds = setting::<String>("REFILLD_SOAK_KINDS")
        .map_or(KINDS.to_vec(), |names| names.split(',').map(named).collect());
    let (mut random, started) = (fastrand::Rng::with_seed(seed), Instant::now());
    let faults = deal(&kinds, count, &mut random);
    let verdict = soak(&faults, random);

    let mut tally = BTreeMap::<_, usize>::new();
    faults.iter().for_each(|fault| *tally.entry(fault.name).or_default() += 1);
    println!("seed {seed}: {count} faults in {} s: {tally:?}\n{verdict:#?}", started.elapsed().as_secs());
    assert!(verdict.grants > 0);
    assert_eq!((verdict.above_max, verdict.excess, verdict.shortfall), (0, 0, 0), "seed {seed}");
}

#[test]
fn sabotage_of_a_real_run_breaks_each_promise() {
    let verdict = soak(&SABOTAGE, fastrand::Rng::with_seed(1));
    assert!(verdict.above_max > 0 && verdict.excess > 0 && verdict.shortfall > 0, "{verdict:#?}");
}
