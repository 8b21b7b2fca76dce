//! Tests the room that is kept for an application's failover, and what it leaves to others.

use serde_json::Value;

use super::{PREEMPTIBLE, RESERVE, SharedFleet};
use crate::scenario::*;

#[test]
fn reserved_room_is_kept_from_others_lent_to_the_preemptible_and_taken_back_in_a_failover() {
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 6), cpu_cluster("b", 6)]);
    fleet.add("web", 4, 1, RESERVE);
    fleet.add("other", 12, 1, "failover: {enabled: false}");
    assert_eq!(fleet.replicas("other"), "a=2 b=2 +8");
    fleet.add("batch", 12, 1, PREEMPTIBLE);
    assert_eq!(fleet.replicas("batch"), "a=2 b=2 +8");
    assert!(
        fleet
            .app("web")
            .previous
            .reserves
            .iter()
            .all(|reserve| reserve.is_held)
    );

    fleet.lose("a");
    fleet.settle();
    assert_eq!(
        [fleet.replicas("web"), fleet.replicas("batch")],
        ["b=4", "+12"]
    );
}

#[test]
fn failures_that_cannot_happen_together_share_their_room_and_those_that_can_do_not() {
    let with_standby = |region_of_b: &str, scope: &str| {
        let in_region =
            |name, cpu, region| cpu_cluster(name, cpu).with("spec", &format!("region: {region}"));
        let clusters = [
            in_region("a", 4, "east"),
            in_region("b", 4, region_of_b),
            in_region("c", 10, "north"),
        ];
        let mut fleet = SharedFleet::new(&clusters);
        for home in ["a", "b"] {
            let policy = format!(
                "{{clusters: {{names: [{home}]}}, fallbacks: [{{names: [c]}}], failover: {{reserve: {scope}}}}}"
            );
            fleet.add(home, 4, 1, &policy);
        }
        fleet.add("other", 10, 1, "{}");
        fleet.replicas("other")
    };
    assert_eq!(with_standby("east", "cluster"), "c=6 +4");
    assert_eq!(with_standby("west", "region"), "c=6 +4");
    assert_eq!(with_standby("east", "region"), "c=2 +8");
}

#[test]
fn a_reserve_that_is_not_held_says_so_moves_nothing_and_counts_no_elastic_room() {
    let elastic = cpu_cluster("b", 3).with("spec", "elastic: true");
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 8), elastic]);
    fleet.add("web", 4, 1, RESERVE);
    assert_eq!(fleet.replicas("web"), "a=2 b=2");
    assert_contains(
        &fleet.app("web").previous.advice,
        "not held for the loss of cluster a;",
    );
}

/// A policy for an application that runs in `a`, and keeps room in `b`.
const STANDBY_IN_B: &str =
    "{clusters: {names: [a]}, fallbacks: [{names: [b]}], failover: {reserve: cluster}}";

#[test]
fn a_small_pod_is_kept_out_only_if_it_could_take_the_place_of_a_large_one() {
    let small_pods_beside = |nodes: &[u32]| {
        let nodes = nodes.iter().enumerate();
        let nodes = nodes.map(|(i, cpu)| node(&format!("n{i}"), *cpu));
        let mut fleet = SharedFleet::new(&[cpu_cluster("a", 4), cluster("b", nodes)]);
        fleet.add("large", 1, 4, STANDBY_IN_B);
        fleet.add("small", 20, 1, "{}");
        fleet.replicas("small")
    };
    assert_eq!(small_pods_beside(&[7]), "b=3 +17");
    assert_eq!(small_pods_beside(&[4, 3]), "+20");
    assert_eq!(small_pods_beside(&[4, 4]), "b=1 +19");
}

#[test]
fn pods_that_have_no_node_yet_may_each_land_anywhere() {
    let b = cluster("b", [node("x", 7), node("y", 4), node("z", 4)]);
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 8), b]);
    fleet.add("large", 2, 4, STANDBY_IN_B);
    fleet.add("first", 1, 1, "{}");
    fleet.add("second", 1, 1, "{}");
    assert_eq!(
        [fleet.replicas("first"), fleet.replicas("second")],
        ["b=1", "+1"]
    );
}

#[test]
fn a_reserve_of_every_gpu_leaves_the_spare_cpus_to_others() {
    let gpus = |name| node(name, 64).with("status.allocatable", "nvidia.com/gpu: 8");
    let mut fleet = SharedFleet::new(&[cluster("a", [gpus("n")]), cluster("b", [gpus("n")])]);
    let limits = "limits: {nvidia.com/gpu: 1}";
    let model = deployment("model", 8, 1).with("spec.template.spec.containers.0.resources", limits);
    fleet.add_manifests("model", &[model], STANDBY_IN_B);
    fleet.add("web", 60, 1, "clusters: {names: [b]}");
    assert_eq!(fleet.replicas("web"), "b=56 +4");
}

#[test]
fn a_reserve_on_tainted_nodes_holds_up_no_pod_that_cannot_run_there() {
    let tainted = node("kept", 4).with("spec", "taints: [{key: kept, effect: NoSchedule}]");
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 4), cluster("b", [tainted, node("n", 3)])]);
    let tolerant = deployment("large", 1, 4).with_pod_spec("tolerations: [{operator: Exists}]");
    fleet.add_manifests("large", &[tolerant], STANDBY_IN_B);
    let ports = "ports: [{containerPort: 80, hostPort: 80}]";
    let edge = deployment("edge", 1, 1).with("spec.template.spec.containers.0", ports);
    fleet.add_manifests("edge", &[edge], "{}");
    assert_eq!(fleet.replicas("edge"), "b=1");
}

#[test]
fn a_division_by_capacity_does_not_count_reserved_room() {
    let mut fleet = SharedFleet::new(&[
        cpu_cluster("a", 90),
        cpu_cluster("b", 100),
        cpu_cluster("c", 20),
    ]);
    fleet.add("large", 90, 1, STANDBY_IN_B);
    fleet.add("web", 6, 1, "replicas: {strategy: Capacity}");
    assert_eq!(fleet.replicas("web"), "b=2 c=4");
}

#[test]
fn one_workload_of_a_failover_leaves_the_standby_room_of_its_siblings_and_of_others() {
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 15), cpu_cluster("b", 15)]);
    let pair = [deployment("one", 5, 1), deployment("two", 5, 1)];
    fleet.add_manifests("pair", &pair, STANDBY_IN_B);
    fleet.add("other", 5, 1, STANDBY_IN_B);
    fleet.apps[0].contents.workloads[0].replicas = 10;
    fleet.lose("a");
    fleet.settle();
    assert_eq!(
        [fleet.replicas("pair"), fleet.replicas("other")],
        ["b=5 +5", "b=5"]
    );
}

#[test]
fn room_is_kept_from_a_pod_that_would_take_the_host_port() {
    let with_port = |name, replicas| {
        let ports = "ports: [{containerPort: 80, hostPort: 80}]";
        [deployment(name, replicas, 1).with("spec.template.spec.containers.0", ports)]
    };
    let b = cluster("b", ["x", "y", "z"].map(|name| node(name, 64)));
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 1), b]);
    fleet.add_manifests("edge", &with_port("edge", 1), STANDBY_IN_B);
    fleet.add_manifests("other", &with_port("other", 3), "{}");
    assert_eq!(fleet.replicas("other"), "b=2 +1");
}

#[test]
fn the_reserves_for_ten_failures_take_three_rounds_of_questions() {
    let clusters: Vec<Value> = (0..12).map(|i| cpu_cluster(&format!("c{i}"), 8)).collect();
    let scenario = Scenario::new(&[web(10)], &clusters).policy(RESERVE);
    let mut rounds = 0;
    let plan = scenario.plan_by_asking(|request| {
        rounds += 1;
        scenario.answer(request)
    });
    let reserves = plan.target.reserves.iter();
    assert_eq!(reserves.filter(|reserve| reserve.is_held).count(), 10);
    assert_eq!(rounds, 3);
}

#[test]
fn an_outage_that_is_no_failover_opens_no_reserved_room() {
    let mut fleet = SharedFleet::new(&[
        cpu_cluster("a", 6),
        cpu_cluster("b", 6),
        cpu_cluster("c", 1),
    ]);
    fleet.add(
        "web",
        4,
        1,
        "{failover: {reserve: cluster}, clusters: {names: [a, b]}}",
    );
    fleet.add("other", 12, 1, "failover: {enabled: false}");
    let before = fleet.replicas("other");
    fleet.lose("c");
    fleet.settle();
    assert_eq!(fleet.replicas("other"), before);
}
