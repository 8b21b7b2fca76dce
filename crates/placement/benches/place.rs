//! Measures the cost of one whole decision, with its explanation, on simulated fleets.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/placing/scenario.rs"]
mod scenario;

use divan::Bencher;
use scenario::{Patch, Scenario, cluster, node, web};

const STRATEGIES: [&str; 4] = ["Weighted", "Capacity", "Packed", "KubeFed"];
const NODES_PER_CLUSTER: u32 = 10;
const REGIONS: u32 = 5;

/// Times a decision that spreads replicas over regions, in clusters of three sizes. The fleet has
/// room for twice the replicas, so that every count leads to the same choices.
fn bench_spread(bencher: Bencher<'_, '_>, strategy: &str, clusters: u32, replicas: u32) {
    let mut fleet = Vec::new();
    for index in 0..clusters {
        let size = 1 + index % 3;
        let cpu = (replicas * size / clusters / NODES_PER_CLUSTER).max(1);
        let nodes = (0..NODES_PER_CLUSTER).map(|number| node(&format!("n{number}"), cpu));
        let region = format!("r{}", index % REGIONS);
        fleet.push(cluster(&format!("c{index}"), nodes).with("spec.region", &region));
    }
    let policy =
        format!("{{clusters: {{spread: [{{key: region}}]}}, replicas: {{strategy: {strategy}}}}}");
    bench_plan(
        bencher,
        &Scenario::new(&[web(replicas)], &fleet).policy(&policy),
    );
}

/// Checks that the policy can be met, and then times the decision.
fn bench_plan(bencher: Bencher<'_, '_>, scenario: &Scenario) {
    assert!(scenario.plan().target.shortfalls.is_empty());
    bencher.bench_local(|| scenario.plan());
}

#[divan::bench(args = STRATEGIES, consts = [1_000, 1_000_000])]
fn replicas_over_50_clusters<const REPLICAS: u32>(bencher: Bencher<'_, '_>, strategy: &str) {
    bench_spread(bencher, strategy, 50, REPLICAS);
}

#[divan::bench(args = [10, 100, 1_000], sample_count = 20)]
fn clusters_for_10000_replicas(bencher: Bencher<'_, '_>, clusters: u32) {
    bench_spread(bencher, "Weighted", clusters, 10_000);
}

/// The policy requires half of the fleet, while `Packed` alone would use only a few clusters. So
/// the set of clusters must be found by searching.
#[divan::bench(args = [100, 1_000], sample_count = 10)]
fn clusters_with_a_count_of_half(bencher: Bencher<'_, '_>, clusters: u32) {
    let fleet: Vec<_> = (0..clusters)
        .map(|index| cluster(&format!("c{index}"), [node("n", 10 + index % 90)]))
        .collect();
    let half = clusters / 2;
    let policy =
        format!("{{clusters: {{count: {{min: {half}}}}}, replicas: {{strategy: Packed}}}}");
    bench_plan(
        bencher,
        &Scenario::new(&[web(clusters)], &fleet).policy(&policy),
    );
}

fn main() {
    divan::main();
}
