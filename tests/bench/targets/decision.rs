//! One whole decision, with its explanation, on one core.

#[allow(dead_code)]
#[path = "../../../crates/placement/tests/placing/case.rs"]
mod case;

use std::time::Instant;

use case::{Case, Patch, cluster, deployment, node, pod};

use crate::report::{Target::AtMost, *};

const RUNS: u32 = 200;

pub fn run() {
    let fleet = Vec::from_iter((0..1000).map(|c| {
        let nodes = (0..100).flat_map(|n| {
            let (name, mix) = (format!("n{n}"), c * 31 + n * 17);
            [
                node(&name, 8 + mix % 57),
                pod(&format!("tenant{n}-0"), &name, 1 + mix % 7)
                    .with("metadata.namespace", "tenants"),
            ]
        });
        cluster(&format!("c{c}"), nodes).with("metadata.labels", "{env: prod}")
    }));
    let mut case = Case::new(&[deployment("web", 100, 1)], &fleet).policy(
        "{clusters: {selector: {matchLabels: {env: prod}}}, replicas: {strategy: Capacity}}",
    );
    // Each run is of another application, whose pods ask for this much CPU.
    let mut median = |millicores: fn(u32) -> u32| {
        let mut times = Vec::from_iter((0..RUNS).map(|i| {
            let (name, cpu) = (format!("app-{i}"), format!("{}m", millicores(i)));
            let workload = deployment(&name, 100, 1).with(
                "spec.template.spec.containers.0.resources.requests.cpu",
                &cpu,
            );
            case = case.clone().named(&name).manifests(&[workload]);
            let started = Instant::now();
            let target = case.plan().target;
            let time = started.elapsed();
            assert_eq!((target.unplaced(), target.shortfalls.len()), (0, 0));
            time
        }));
        quantile(&mut times, 0.5)
    };
    heading(
        "One decision: 100 replicas by capacity over 1,000 simulated clusters of 100 uneven nodes (median)",
    );
    row(
        "For a pod shape that has been seen",
        median(|_| 2000),
        "ms",
        AtMost(1.0),
    );
    row(
        "For a pod shape not seen before",
        median(|i| 2001 + i),
        "ms",
        AtMost(10.0),
    );
}
