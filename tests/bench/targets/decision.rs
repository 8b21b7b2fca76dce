//! Times one whole placement decision, with its explanation, on one core.

#[allow(dead_code)]
#[path = "../../../crates/placement/tests/placing/scenario.rs"]
mod scenario;

use std::time::Instant;

use scenario::{Patch, Scenario, cluster, deployment, node, pod};

use crate::report::{Target::AtMost, *};

const RUNS: u32 = 200;

pub fn run() {
    let mut fleet = Vec::new();
    for cluster_index in 0..1000 {
        // The sizes vary from node to node, so that no two clusters are alike.
        let mut objects = Vec::new();
        for node_index in 0..100 {
            let name = format!("n{node_index}");
            let mix = cluster_index * 31 + node_index * 17;
            objects.push(node(&name, 8 + mix % 57));
            let tenant = pod(&format!("tenant{node_index}-0"), &name, 1 + mix % 7);
            objects.push(tenant.with("metadata.namespace", "tenants"));
        }
        fleet.push(
            cluster(&format!("c{cluster_index}"), objects).with("metadata.labels", "{env: prod}"),
        );
    }
    let mut scenario = Scenario::new(&[deployment("web", 100, 1)], &fleet).policy(
        "{clusters: {selector: {matchLabels: {env: prod}}}, replicas: {strategy: Capacity}}",
    );
    // Each run is of another application, whose pods ask for this much CPU.
    let mut median = |millicores: fn(u32) -> u32| {
        let mut times = Vec::new();
        for i in 0..RUNS {
            let name = format!("app-{i}");
            let cpu = format!("{}m", millicores(i));
            let workload = deployment(&name, 100, 1).with(
                "spec.template.spec.containers.0.resources.requests.cpu",
                &cpu,
            );
            scenario = scenario.clone().named(&name).manifests(&[workload]);
            let started = Instant::now();
            let target = scenario.plan().target;
            let time = started.elapsed();
            assert_eq!((target.unplaced(), target.shortfalls.len()), (0, 0));
            times.push(time);
        }
        quantile(&mut times, 0.5)
    };
    heading(
        "One decision: 100 replicas by capacity over 1,000 simulated clusters of 100 uneven nodes (median)",
    );
    row(
        "For a pod shape that has been seen",
        median(|_| 2000),
        "ms",
        AtMost(0.5),
    );
    row(
        "For a pod shape not seen before",
        median(|i| 2001 + i),
        "ms",
        AtMost(10.0),
    );
}
