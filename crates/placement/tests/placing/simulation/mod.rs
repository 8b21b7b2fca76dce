//! Seeded runs of random edits, partitions, slow pods, stale status, evictions and restarts, and then of calm.
//! `SKERRY_SEEDS` sets how many there are, and `SKERRY_SEED` picks one.

mod member;
mod world;

use std::{panic, sync::Arc, thread};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use skerry_model::{
    cluster::{Taint, TaintEffect},
    policy::PolicySpec,
    rollout::RolloutPhase,
    status::State,
};
pub use world::World;

use crate::case::yaml;

fn policy(rng: &mut StdRng) -> String {
    let mut pick = |choices: &[&'static str]| choices[rng.random_range(0..choices.len())];
    let parts = [
        pick(&[
            "",
            "",
            "replicas: {strategy: Packed},",
            "replicas: {preferences: [{clusters: {names: [c0]}, weight: 3}, {}]},",
        ]),
        pick(&[
            "",
            "",
            "clusters: {count: {max: 2}},",
            "clusters: {exclude: [c1]},",
        ]),
        pick(&[
            "failover: {after: 30s},",
            "failover: {after: 1m, failbackAfter: 30s},",
            "failover: {enabled: false},",
        ]),
        pick(&["moveDelay: 0s,", "moveDelay: 20s,"]),
        pick(&[
            "",
            "rollout: {stages: [{clusters: {names: [c0]}, soak: 15s}, {maxConcurrent: 1}], timeout: 2m}",
            "rollout: {stages: [{clusters: {names: [c2]}}, {approval: true}], timeout: 1m, rollbackOnFailure: true}",
        ]),
    ];
    format!("{{{}}}", parts.concat())
}

fn approve(world: &mut World, a: usize) {
    let rollout = world.apps[a]
        .placement
        .as_ref()
        .and_then(|it| it.assignments.rollout.as_ref());
    if let Some(standing) = rollout
        .map(|it| it.status.clone())
        .filter(|it| it.phase == RolloutPhase::AwaitingApproval)
    {
        world.edit(a, |app| {
            app.application.rollout_control.approved = Some((standing.revision, standing.stage))
        });
    }
}

fn drain(world: &mut World, m: usize, drained: bool) {
    let taint = drained.then(|| Taint {
        key: "drained".into(),
        value: String::new(),
        effect: TaintEffect::NoExecute,
    });
    Arc::make_mut(world.fleet.snapshots.values_mut().nth(m).unwrap())
        .cluster
        .spec
        .taints = Vec::from_iter(taint);
    world.stir();
}

fn scale(world: &mut World, a: usize, replicas: u32) {
    world.stir();
    world.plan(a);
    let before = world.apps[a].target();
    world.edit(a, |app| app.contents.workloads[0].replicas = replicas);
    world.plan(a);
    let after = world.apps[a].target();
    let (Some(old), Some(new)) = (
        before.workloads.values().next(),
        after.workloads.values().next(),
    ) else {
        return;
    };
    // Under count.max, clusters that cannot hold the new count must give way to some that can.
    let is_outgrown = world.apps[a].policy.clusters.count.max.is_some()
        && replicas > old.requested
        && before.clusters != after.clusters;
    for name in world
        .fleet
        .snapshots
        .keys()
        .filter(|_| before.shortfalls.is_empty() && after.shortfalls.is_empty() && !is_outgrown)
    {
        let change = new.replicas_in(name).cmp(&old.replicas_in(name));
        assert!(
            change.is_eq() || change == new.requested.cmp(&old.requested),
            "invariant 2: {old:?} became {new:?}"
        );
    }
}

fn disturb(world: &mut World, rng: &mut StdRng, evicts: bool) {
    let (a, m) = (
        rng.random_range(0..world.apps.len()),
        rng.random_range(0..world.members.len()),
    );
    let until = world.now + rng.random_range(10..150);
    match rng.random_range(0..60) {
        0..4 if world.now >= world.planner_down_until => scale(world, a, rng.random_range(1..13)),
        4..7 => world.revise(a, rng.random_bool(0.6)),
        7 => world.edit(a, |app| {
            app.policy = PolicySpec::parse(yaml(&policy(rng))).unwrap()
        }),
        8 => world.edit(a, |app| {
            app.application.rebalanced = app.application.generation.next()
        }),
        9..12 => drain(world, m, rng.random_bool(0.4)),
        12..16 => world.members[m].cut_until = until,
        16..19 => world.members[m].lag_until = world.now + rng.random_range(5..40),
        19..21 => world.members[m].startup = rng.random_range(1..50),
        21 => {
            // All that a planner keeps across a restart is what it stored.
            world.planner_down_until = world.now + rng.random_range(0..40);
            world
                .fleet
                .snapshots
                .values_mut()
                .for_each(|site| Arc::make_mut(site).failover_state = None);
            for app in &mut world.apps {
                app.placement = serde_json::from_value(serde_json::json!(app.placement)).unwrap();
                (app.progress, app.settled_until) = Default::default();
            }
        }
        22..30 => approve(world, a),
        _ => {}
    }
    (0..world.members.len())
        .filter(|_| evicts && rng.random_bool(0.3))
        .for_each(|m| world.evict(m, a));
}

fn has_converged(world: &World) -> bool {
    world.apps.iter().enumerate().all(|(a, app)| {
        let (placement, status) = (
            app.placement.as_ref().unwrap(),
            app.status.as_ref().unwrap(),
        );
        let share = placement.decision.target.workloads.values().next().unwrap();
        (status.health.state, status.generation) == (State::Ready, app.application.generation)
            && placement
                .assignments
                .clusters
                .keys()
                .eq(&placement.decision.target.clusters)
            && placement.decision.target.failback.is_none()
            && world
                .fleet
                .snapshots
                .keys()
                .zip(&world.members)
                .all(|(name, it)| it.copies[a].ready(world.now) == share.replicas_in(name) as usize)
    })
}

/// How many failovers and evictions there were, and the hash of the plans.
fn run(seed: u64) -> [usize; 3] {
    let rng = &mut StdRng::seed_from_u64(seed);
    let cpus = Vec::from_iter((0..rng.random_range(3..6)).map(|_| rng.random_range(12..20)));
    let (apps, evicts) = (
        [(); 2].map(|()| (rng.random_range(1..13), policy(rng))),
        rng.random_bool(0.5),
    );
    let mut world = World::new(&cpus, &apps);
    for _ in 0..80 {
        world.tick_with(&mut || rng.random_bool(0.75));
        disturb(&mut world, rng, evicts);
    }

    for m in 0..cpus.len() {
        (
            world.members[m].cut_until,
            world.members[m].lag_until,
            world.members[m].startup,
        ) = (0, 0, 5);
        drain(&mut world, m, false);
    }
    (0..apps.len()).for_each(|a| world.revise(a, true));
    let converges = (0..150).any(|_| {
        (0..apps.len()).for_each(|a| approve(&mut world, a));
        world.tick();
        has_converged(&world)
    });
    let said = Vec::from_iter(
        world
            .apps
            .iter()
            .map(|app| app.status.as_ref().map(|status| &status.health)),
    );
    assert!(converges, "it does not converge: {said:?}");

    let trace = |world: &World| {
        (
            world.writes,
            Vec::from_iter(
                world
                    .apps
                    .iter()
                    .map(|app| app.placement.as_ref().map(|it| it.decision.number)),
            ),
        )
    };
    let before = trace(&world);
    world.stir();
    world.run(4);
    assert_eq!(
        trace(&world),
        before,
        "invariant 1: something changed with nothing to cause it"
    );
    [world.failovers, world.evictions, world.plans_hash as usize]
}

#[test]
fn the_invariants_hold_at_every_step_and_all_converges_once_the_faults_stop() {
    let given = |name| {
        std::env::var(name)
            .ok()
            .map(|number| number.parse::<u64>().unwrap())
    };
    let seeds = given("SKERRY_SEED").map_or(0..given("SKERRY_SEEDS").unwrap_or(200), |seed| {
        seed..seed + 1
    });
    let threads = thread::available_parallelism().unwrap().get();
    let results = thread::scope(|scope| {
        let part = |i| {
            Vec::from_iter(
                seeds
                    .clone()
                    .skip(i)
                    .step_by(threads)
                    .map(|seed| (seed, panic::catch_unwind(|| run(seed)).ok())),
            )
        };
        let parts = Vec::from_iter((0..threads).map(|i| scope.spawn(move || part(i))));
        Vec::from_iter(parts.into_iter().flat_map(|part| part.join().unwrap()))
    });
    let failed = Vec::from_iter(
        results
            .iter()
            .filter(|(_, counts)| counts.is_none())
            .map(|(seed, _)| seed),
    );
    assert!(
        failed.is_empty(),
        "these seeds failed; run one again with SKERRY_SEED: {failed:?}"
    );
    let mut plans_hash = 0_usize;
    for (_, counts) in &results {
        plans_hash = plans_hash.wrapping_add(counts.unwrap()[2]);
    }
    println!("the hash of all plans is {plans_hash:#018x}");
    let (totals, runs) = (
        [0, 1].map(|i| {
            results
                .iter()
                .flat_map(|(_, counts)| counts)
                .map(|it| it[i])
                .sum::<usize>()
        }),
        results.len(),
    );
    assert!(
        runs == 1 || totals.iter().all(|total| *total > runs / 4),
        "too few failovers and evictions: {totals:?}"
    );
}
