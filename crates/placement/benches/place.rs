//! The cost of one whole decision, explanation included, on simulated clusters of ten nodes.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/placing/scenario.rs"]
mod scenario;

use divan::Bencher;
use scenario::{Patch, Scenario, cluster, node, web};

const STRATEGIES: [&str; 4] = ["Weighted", "Capacity", "Packed", "KubeFed"];

/// The fleet has room for twice the replicas, so that every count makes the same choices.
fn decide(bencher: Bencher<'_, '_>, strategy: &str, clusters: u32, replicas: u32) {
    let fleet = Vec::from_iter((0..clusters).map(|c| {
        let cpu = (replicas * (1 + c % 3) / clusters / 10).max(1);
        let nodes = (0..10).map(|n| node(&format!("n{n}"), cpu));
        cluster(&format!("c{c}"), nodes).with("spec.region", &format!("r{}", c % 5))
    }));
    let policy =
        format!("{{clusters: {{spread: [{{key: region}}]}}, replicas: {{strategy: {strategy}}}}}");
    let scenario = Scenario::new(&[web(replicas)], &fleet).policy(&policy);
    assert!(scenario.plan().target.shortfalls.is_empty());
    bencher.bench_local(|| scenario.plan());
}

#[divan::bench(args = STRATEGIES, consts = [1_000, 1_000_000])]
fn replicas_over_50_clusters<const REPLICAS: u32>(bencher: Bencher<'_, '_>, strategy: &str) {
    decide(bencher, strategy, 50, REPLICAS);
}

#[divan::bench(args = [10, 100, 1_000], sample_count = 20)]
fn clusters_for_10000_replicas(bencher: Bencher<'_, '_>, clusters: u32) {
    decide(bencher, "Weighted", clusters, 10_000);
}

/// Half of the fleet must be found by searching, since the strategy alone would use another set.
#[divan::bench(args = [100, 1_000], sample_count = 10)]
fn clusters_with_a_count_of_half(bencher: Bencher<'_, '_>, clusters: u32) {
    let fleet =
        Vec::from_iter((0..clusters).map(|c| cluster(&format!("c{c}"), [node("n", 10 + c % 90)])));
    let policy = format!(
        "{{clusters: {{count: {{min: {}}}}}, replicas: {{strategy: Packed}}}}",
        clusters / 2
    );
    let scenario = Scenario::new(&[web(clusters)], &fleet).policy(&policy);
    assert!(scenario.plan().target.shortfalls.is_empty());
    bencher.bench_local(|| scenario.plan());
}

fn main() {
    divan::main();
}
