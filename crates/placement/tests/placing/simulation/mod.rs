//! Runs seeded simulations of a fleet: first random edits, partitions, slow pods, stale status,
//! evictions and restarts, and then a calm period in which everything must converge.
//!
//! `SKERRY_SEEDS` sets the number of runs, and `SKERRY_SEED` picks a single one. The numbered
//! invariants are asserted in the step that could break them.

mod app;
mod events;
mod fleet;
mod member;
mod planner;

use std::{ops::Range, panic, thread};

pub use fleet::Simulation;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use skerry_model::{DecisionNumber, observed::status::State};

const DEFAULT_SEED_COUNT: u64 = 200;
const APP_COUNT: usize = 2;
const TICKS_WITH_FAILURES: usize = 80;
const MAX_TICKS_TO_CONVERGE: usize = 150;

/// What one seed's run did.
struct RunSummary {
    failovers: usize,
    evictions: usize,
    /// A hash of every placement that the run stored.
    plans_hash: u64,
}

#[test]
fn the_invariants_hold_at_every_step_and_all_converges_once_the_faults_stop() {
    let seeds = match number_from_env("SKERRY_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number_from_env("SKERRY_SEEDS").unwrap_or(DEFAULT_SEED_COUNT),
    };
    let mut runs = Vec::new();
    let mut failed = Vec::new();
    for (seed, result) in run_in_parallel(&seeds) {
        match result {
            Ok(summary) => runs.push(summary),
            Err(_) => failed.push(seed),
        }
    }
    assert!(
        failed.is_empty(),
        "these seeds failed; run one again with SKERRY_SEED: {failed:?}"
    );

    let plans_hash = runs
        .iter()
        .map(|run| run.plans_hash)
        .fold(0, u64::wrapping_add);
    println!("the hash of all plans is {plans_hash:#018x}");
    if let Some(expected) = expected_plans_hash(&seeds) {
        assert!(
            plans_hash == expected,
            "the plans have changed: their hash is {plans_hash:#018x}, and not {expected:#018x}; \
             update the values in `expected_plans_hash` only when plans are meant to change"
        );
    }

    let failovers: usize = runs.iter().map(|run| run.failovers).sum();
    let evictions: usize = runs.iter().map(|run| run.evictions).sum();
    assert!(
        runs.len() == 1 || (failovers > runs.len() / 4 && evictions > runs.len() / 4),
        "too few failovers and evictions: {failovers} and {evictions}"
    );
}

/// Returns the hash that all plans must have for these seeds, if it is known. It catches a change
/// to any decision, assignment or stored form, even one that keeps the invariants.
fn expected_plans_hash(seeds: &Range<u64>) -> Option<u64> {
    match (seeds.start, seeds.end) {
        (0, 200) => Some(0x6dc1_1a49_fb9f_3fb4),
        (0, 1000) => Some(0xc20c_7e50_baf8_660a),
        _ => None,
    }
}

fn number_from_env(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap())
}

/// Runs the seeds on all cores, and returns each seed with its summary or its panic.
fn run_in_parallel(seeds: &Range<u64>) -> Vec<(u64, thread::Result<RunSummary>)> {
    let thread_count = thread::available_parallelism().unwrap().get();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for offset in 0..thread_count {
            threads.push(scope.spawn(move || {
                let own_seeds = seeds.clone().skip(offset).step_by(thread_count);
                own_seeds
                    .map(|seed| (seed, panic::catch_unwind(|| run(seed))))
                    .collect::<Vec<_>>()
            }));
        }
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}

fn run(seed: u64) -> RunSummary {
    let rng = &mut StdRng::seed_from_u64(seed);
    let member_count = rng.random_range(3..6);
    let cpus: Vec<u32> = (0..member_count)
        .map(|_| rng.random_range(12..20))
        .collect();
    let mut simulation = Simulation::new(&cpus);
    for _ in 0..APP_COUNT {
        let replicas = rng.random_range(1..13);
        simulation.add_app(replicas, &events::random_policy(rng));
    }
    let has_evictions = rng.random_bool(0.5);

    for _ in 0..TICKS_WITH_FAILURES {
        simulation.tick_with_losses(&mut || rng.random_bool(0.75));
        events::inject_random_event(&mut simulation, rng, has_evictions);
    }
    stop_failures(&mut simulation);
    assert_converges(&mut simulation);
    assert_stays_unchanged(&mut simulation);

    RunSummary {
        failovers: simulation.failovers,
        evictions: simulation.evictions,
        plans_hash: simulation.plans_hash,
    }
}

/// Repairs every member, and gives every application a revision that works.
fn stop_failures(simulation: &mut Simulation) {
    for index in 0..simulation.members.len() {
        let member = &mut simulation.members[index];
        member.unreachable_until = 0;
        member.watch_stale_until = 0;
        member.startup_seconds = 5;
        events::set_drained(simulation, index, false);
    }
    for app in &mut simulation.apps {
        app.release_good_revision(simulation.now);
    }
}

fn assert_converges(simulation: &mut Simulation) {
    for _ in 0..MAX_TICKS_TO_CONVERGE {
        for app in &mut simulation.apps {
            app.approve_rollout(simulation.now);
        }
        simulation.tick();
        if (0..APP_COUNT).all(|index| has_converged(simulation, index)) {
            return;
        }
    }
    let statuses = simulation.apps.iter().filter_map(|app| app.status.as_ref());
    let health: Vec<_> = statuses.map(|status| &status.health).collect();
    panic!("it does not converge: {health:?}");
}

/// Says whether an application is ready, has no move left to make, and runs exactly its target.
fn has_converged(simulation: &Simulation, app_index: usize) -> bool {
    let app = &simulation.apps[app_index];
    let placement = app.placement.as_ref().unwrap();
    let status = app.status.as_ref().unwrap();
    let target = &placement.decision.target;
    let workload = target.workloads.values().next().unwrap();
    let mut members = simulation.fleet.snapshots.keys().zip(&simulation.members);
    status.health.state == State::Ready
        && status.generation == app.application.generation
        && placement.assignments.clusters.keys().eq(&target.clusters)
        && target.failback.is_none()
        && members.all(|(name, member)| {
            member.copies[app_index].ready_pods(simulation.now)
                == workload.replicas_in(name) as usize
        })
}

/// Asserts that placing the converged applications again makes no decision and writes nothing.
fn assert_stays_unchanged(simulation: &mut Simulation) {
    let writes_and_decisions = |simulation: &Simulation| {
        let placements = simulation
            .apps
            .iter()
            .map(|app| app.placement.as_ref().unwrap());
        let decisions: Vec<DecisionNumber> = placements
            .map(|placement| placement.decision.number)
            .collect();
        (simulation.writes, decisions)
    };
    let before = writes_and_decisions(simulation);
    simulation.requeue_all();
    simulation.run(4);
    assert_eq!(
        writes_and_decisions(simulation),
        before,
        "invariant 1: something changed with nothing to cause it"
    );
}
