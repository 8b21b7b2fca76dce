//! Times one whole placement decision, with its explanation, on one core. The planner's part and
//! the cluster-watchers' part are timed separately.

#[allow(dead_code)]
#[path = "../../../crates/placement/tests/placing/scenario.rs"]
mod scenario;

use std::time::{Duration, Instant};

use prost::Message;
use scenario::{Patch, Scenario, cluster, deployment, node, pod};
use skerry_api::internal::{EstimateRequest, EstimateResponse};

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
    let scenario = Scenario::new(&[deployment("web", 100, 1)], &fleet);
    let by_capacity = scenario.clone().policy(
        "{clusters: {selector: {matchLabels: {env: prod}}}, replicas: {strategy: Capacity}}",
    );
    let by_weight =
        scenario.policy("{clusters: {selector: {matchLabels: {env: prod}}, count: {max: 10}}}");

    heading(
        "One decision: 100 replicas over 1,000 simulated clusters of 100 uneven nodes (median)",
    );
    for (how, scenario) in [
        ("By capacity", &by_capacity),
        ("On 10 clusters", &by_weight),
    ] {
        let seen = median_cost(scenario, |_| 2000);
        let unseen = median_cost(scenario, |i| 2001 + i);
        row(
            &format!("{how}, for a pod shape that has been seen: the planner"),
            seen.planner,
            "ms",
            AtMost(0.5),
        );
        detail(format!("and the cluster-watchers: {:.2} ms", seen.watchers));
        row(
            &format!("{how}, for a pod shape not seen before: both services"),
            unseen.planner + unseen.watchers,
            "ms",
            AtMost(10.0),
        );
    }
}

/// Milliseconds of work in each service, with the encoding of their messages.
struct Cost {
    planner: f64,
    watchers: f64,
}

/// Each run is of another application, whose pods ask for `millicores` of CPU.
fn median_cost(scenario: &Scenario, millicores: fn(u32) -> u32) -> Cost {
    let mut scenario = scenario.clone();
    let mut planner_times = Vec::new();
    let mut watcher_times = Vec::new();
    for i in 0..RUNS {
        let name = format!("app-{i}");
        let workload = deployment(&name, 100, 1).with(
            "spec.template.spec.containers.0.resources.requests.cpu",
            &format!("{}m", millicores(i)),
        );
        scenario = scenario.named(&name).manifests(&[workload]);

        let mut in_watchers = Duration::ZERO;
        let started = Instant::now();
        let plan = scenario.plan_by_asking(|request| {
            let request = request.encode_to_vec();
            let asked = Instant::now();
            let request = EstimateRequest::decode(request.as_slice()).unwrap();
            let response = scenario.answer(request).encode_to_vec();
            in_watchers += asked.elapsed();
            EstimateResponse::decode(response.as_slice()).unwrap()
        });
        planner_times.push(started.elapsed().saturating_sub(in_watchers));
        watcher_times.push(in_watchers);
        assert_eq!(plan.target.unplaced(), 0);
        assert_eq!(plan.target.shortfalls.len(), 0);
    }
    Cost {
        planner: quantile(&mut planner_times, 0.5),
        watchers: quantile(&mut watcher_times, 0.5),
    }
}
