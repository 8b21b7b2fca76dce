//! Loses each cluster and each region of random fleets, whose pods are bound to random nodes, and
//! checks that every reserve that was held gives its replicas a node.

use std::{collections::BTreeSet, ops::RangeInclusive};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use skerry_model::plan::sharing::Failure;

use super::{PREEMPTIBLE, RESERVE, SharedFleet};
use crate::{random_scheduler::RandomScheduler, scenario::*};

/// The most nodes that a random cluster has, and the CPUs that a random pod may ask for.
struct Sizes {
    nodes: u32,
    cpus: RangeInclusive<u32>,
}

fn random_fleet(random: &mut StdRng, sizes: &Sizes) -> SharedFleet {
    let mut clusters = Vec::new();
    let mut scheduler = RandomScheduler::default();
    for index in 0..random.random_range(3..6) {
        let name = format!("c{index}");
        let member = scheduler.members.entry(name.parse().unwrap()).or_default();
        let mut nodes = Vec::new();
        for i in 0..random.random_range(1..=sizes.nodes) {
            member.free.push(random.random_range(4..13));
            nodes.push(node(&format!("n{i}"), member.free[i as usize]));
        }
        let region = format!("region: r{}", random.random_range(0..3));
        clusters.push(cluster(&name, nodes).with("spec", &region));
    }
    scheduler.seed = random.random_range(0..1 << 60);
    let mut fleet = SharedFleet::new(&clusters);
    fleet.scheduler = scheduler;
    let policies = [
        "{}",
        PREEMPTIBLE,
        PREEMPTIBLE,
        RESERVE,
        "{failover: {reserve: region}, priority: Critical}",
        "{failover: {reserve: cluster}, clusters: {count: {max: 2}}}",
        "{failover: {reserve: region}, replicas: {strategy: Packed}}",
        "priority: Critical",
    ];
    for index in 0..random.random_range(4..9) {
        let policy = policies[random.random_range(0..policies.len())];
        fleet.add(
            &format!("app{index}"),
            random.random_range(1..9),
            random.random_range(sizes.cpus.clone()),
            policy,
        );
    }
    fleet.settle();
    fleet
}

#[test]
fn a_held_reserve_leaves_no_replica_without_a_node_with_one_node() {
    let sizes = Sizes {
        nodes: 1,
        cpus: 1..=3,
    };
    assert_eq!(lose_each_cluster_and_region(&sizes), [""; 0]);
}

#[test]
fn a_held_reserve_leaves_no_replica_without_a_node_with_three_nodes_and_equal_pods() {
    let sizes = Sizes {
        nodes: 3,
        cpus: 2..=2,
    };
    assert_eq!(lose_each_cluster_and_region(&sizes), [""; 0]);
}

#[test]
fn a_held_reserve_leaves_no_replica_without_a_node_with_three_nodes_and_unequal_pods() {
    let sizes = Sizes {
        nodes: 3,
        cpus: 1..=3,
    };
    assert_eq!(lose_each_cluster_and_region(&sizes), [""; 0]);
}

/// Returns the failovers that had a held reserve, and left a replica unplaced or a pod Pending.
fn lose_each_cluster_and_region(sizes: &Sizes) -> Vec<String> {
    let seeds = std::env::var("SKERRY_SHARING_SEEDS").map_or(150, |text| text.parse().unwrap());
    let mut protected = 0;
    let mut preemptions = 0;
    let mut delayed = 0;
    let mut broken = Vec::new();
    for seed in 0..seeds {
        let fleet = random_fleet(&mut StdRng::seed_from_u64(seed), sizes);
        let clusters = fleet.fleet.clusters();
        let mut failures: BTreeSet<Failure> = clusters.map(Failure::of_cluster).collect();
        failures.extend(fleet.fleet.clusters().map(Failure::of_region));
        for failure in failures {
            let mut after = fleet.clone();
            after.scheduler.crowded_out.clear();
            after.scheduler.delayed.clear();
            for cluster in fleet
                .fleet
                .clusters()
                .filter(|cluster| failure.includes(cluster))
            {
                after.lose(cluster.name.as_str());
            }
            after.settle();
            preemptions += after.preemptions.len() - fleet.preemptions.len();
            for before in &fleet.apps {
                let name = before.application.name.as_str();
                let held = before.previous.reserves.iter().filter(|one| one.is_held);
                let held: Vec<&Failure> = held.map(|reserve| &reserve.failure).collect();
                let is_its_region =
                    |kept: &&Failure| kept.cluster.is_none() && kept.overlaps(&failure);
                // The loss of part of a region need not find room for what had none before.
                let may_be_unplaced = if held.contains(&&failure) {
                    0
                } else if held.iter().any(is_its_region) {
                    before.previous.unplaced()
                } else {
                    continue;
                };
                protected += 1;
                delayed += u64::from(after.scheduler.delayed.contains(name));
                let unplaced = after.app(name).previous.unplaced();
                let is_pending = after.scheduler.has_pending_pod(name);
                let was_crowded_out = after.scheduler.crowded_out.contains(name);
                if unplaced > may_be_unplaced || is_pending || was_crowded_out {
                    broken.push(format!(
                        "seed {seed}: {name} after the loss of {failure}: {unplaced} unplaced, \
                         pending: {is_pending}, crowded out: {was_crowded_out}"
                    ));
                }
            }
        }
    }
    println!(
        "{protected} protected failovers, {preemptions} preemptions, {delayed} delayed, {} broken",
        broken.len()
    );
    assert!(protected > seeds * 2 && preemptions as u64 > seeds);
    broken
}
