//! Runs the simulation for many seeds, on all cores.
//!
//! `SKERRY_SEEDS` is a count, such as `1000`, or a range, such as `1000..2000`. `SKERRY_SEED` runs
//! one seed, and prints its log.

use std::{
    collections::BTreeMap,
    env,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use skerry_simulation::{Coverage, Logging, Occurrence, simulate};
use strum::IntoEnumIterator;

const DEFAULT_SEEDS: Range<u64> = 0..200;

/// Each `Occurrence` must happen at least once for every so many seeds.
const MAX_SEEDS_PER_OCCURRENCE: u64 = 100;

const MAX_FAILURES_SHOWN: usize = 40;

/// What came of some runs.
#[derive(Default)]
struct Results {
    coverage: Coverage,
    /// By seed.
    violations: BTreeMap<u64, String>,
}

fn parse_seed(text: &str) -> u64 {
    text.parse().expect("a seed is a whole number")
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = env::var("SKERRY_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    match text.split_once("..") {
        Some((start, end)) => parse_seed(start)..parse_seed(end),
        None => 0..parse_seed(&text),
    }
}

/// Takes seeds from `next` and runs them, until they reach `end`.
fn run_seeds(next: &AtomicU64, end: u64) -> Results {
    let mut results = Results::default();
    loop {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        if seed >= end {
            return results;
        }
        let outcome = simulate(seed, Logging::Off);
        results.coverage.add(&outcome.coverage);
        if let Some(violation) = outcome.violation {
            results.violations.insert(seed, violation);
        }
    }
}

fn run_on_all_cores(seeds: &Range<u64>) -> Results {
    let next = AtomicU64::new(seeds.start);
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut all = Results::default();
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores)
            .map(|_| scope.spawn(|| run_seeds(&next, seeds.end)))
            .collect();
        for thread in threads {
            let results = thread.join().expect("a run catches its own panics");
            all.coverage.add(&results.coverage);
            all.violations.extend(results.violations);
        }
    });
    all
}

#[test]
fn the_invariants_hold_through_faults_and_all_converges_afterwards() {
    if let Ok(seed) = env::var("SKERRY_SEED") {
        let outcome = simulate(parse_seed(&seed), Logging::On);
        println!("{}", outcome.log.join("\n"));
        assert_eq!(outcome.violation, None, "seed {seed} failed");
        return;
    }
    let seeds = chosen_seeds();
    let count = seeds.end.saturating_sub(seeds.start);
    let results = run_on_all_cores(&seeds);
    println!("{count} seeds: {:?}", results.coverage);
    for (seed, violation) in results.violations.iter().take(MAX_FAILURES_SHOWN) {
        println!("seed {seed}: {violation}");
    }
    assert!(
        results.violations.is_empty(),
        "{} of {count} seeds failed; set SKERRY_SEED to see the log of one",
        results.violations.len()
    );
    for occurrence in Occurrence::iter() {
        assert!(
            results.coverage.count(occurrence) >= count / MAX_SEEDS_PER_OCCURRENCE,
            "{occurrence:?} is too rare for the checks to mean much"
        );
    }
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for seed in 0..5 {
        let first = simulate(seed, Logging::On);
        assert_eq!(first, simulate(seed, Logging::On), "seed {seed}");
        let unlogged = simulate(seed, Logging::Off);
        assert_eq!(first.coverage, unlogged.coverage, "seed {seed}");
    }
}
