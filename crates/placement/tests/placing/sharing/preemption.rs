//! Tests which preemptible replicas give way to another application, and what becomes of them.

use jiff::SignedDuration;

use super::{PREEMPTIBLE, SharedFleet};
use crate::scenario::*;

#[test]
fn free_room_comes_first_and_then_only_as_many_preemptible_replicas_as_are_needed() {
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 8), cpu_cluster("b", 2)]);
    fleet.add("steady", 2, 1, "clusters: {names: [a]}");
    fleet.add(
        "batch",
        6,
        1,
        "{priority: Preemptible, clusters: {names: [a]}}",
    );
    fleet.add("web", 2, 1, "{}");
    assert_eq!(fleet.preemptions, []);

    fleet.add("api", 2, 2, "priority: Critical");
    assert_eq!(
        ["api", "batch", "steady"].map(|name| fleet.replicas(name)),
        ["a=2", "a=2 +4", "a=2"]
    );
    assert_contains(
        &fleet.app("batch").previous.shortfalls[0],
        "was preempted by default/api",
    );
}

#[test]
fn a_victim_gets_no_replica_back_when_its_cluster_becomes_unreachable() {
    let job = yaml(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: export},
          spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: main}]}}}}",
    );
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 4)]);
    fleet.add_manifests("batch", &[deployment("batch", 4, 1), job], PREEMPTIBLE);
    fleet.add("web", 4, 1, "{}");
    assert_eq!(fleet.replicas("batch"), "+4");

    let mut batch = fleet.app("batch").clone().losing("a", false);
    batch.now += SignedDuration::from_secs(10);
    assert_eq!(batch.replicas(), "+4 | a=1");
}

#[test]
fn a_victim_moves_if_it_can() {
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 4), cpu_cluster("b", 8)]);
    fleet.add("batch", 4, 1, PREEMPTIBLE);
    fleet.add("web", 4, 1, "clusters: {names: [a]}");
    assert_eq!(
        [fleet.replicas("web"), fleet.replicas("batch")],
        ["a=4", "b=4"]
    );
}

#[test]
fn nothing_is_taken_for_a_pod_that_would_still_not_fit_and_it_blocks_no_other() {
    let mut fleet = SharedFleet::new(&[cluster("a", [node("one", 4), node("two", 4)])]);
    fleet.add("batch", 8, 1, PREEMPTIBLE);
    fleet.add("huge", 1, 5, "priority: Critical");
    fleet.add("other", 1, 1, PREEMPTIBLE);
    assert_eq!(fleet.preemptions, []);
    fleet.add("web", 1, 1, "{}");
    assert_eq!(fleet.replicas("web"), "a=1");
}

#[test]
fn a_victim_keeps_to_its_disruption_budget_and_a_stateful_one_gives_up_nothing() {
    let budget = yaml(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: batch},
          spec: {minAvailable: 3, selector: {matchLabels: {app: batch}}}}",
    );
    let mut fleet = SharedFleet::new(&[cpu_cluster("a", 6)]);
    fleet.add_manifests("batch", &[deployment("batch", 4, 1), budget], PREEMPTIBLE);
    let database = deployment("db", 2, 1).with("", "{kind: StatefulSet, spec: {serviceName: db}}");
    fleet.add_manifests("db", &[database], PREEMPTIBLE);
    fleet.add("web", 6, 1, "priority: Critical");
    assert_eq!(
        ["web", "batch", "db"].map(|name| fleet.replicas(name)),
        ["a=1 +5", "a=3 +1", "a=2"]
    );
}

#[test]
fn a_budget_that_counts_each_cluster_by_itself_holds_in_each() {
    let budget = yaml(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: batch},
          spec: {minAvailable: 3, selector: {matchLabels: {app: batch}}}}",
    );
    let mut fleet = SharedFleet::new(&["a", "b", "c"].map(|name| cpu_cluster(name, 4)));
    let policy = "{priority: Preemptible, replicas: {strategy: Duplicate}}";
    fleet.add_manifests("batch", &[deployment("batch", 4, 1), budget], policy);
    fleet.add("web", 4, 1, "clusters: {names: [a]}");
    assert_eq!(fleet.replicas("web"), "a=1 +3");
    assert_contains(fleet.replicas("batch"), "a=3 b=4 c=4");
}

#[test]
fn victims_are_chosen_by_the_nodes_that_their_pods_are_on() {
    // Each node has one CPU free, and `batch` runs on both.
    let pods = ["one", "one", "one", "two", "two", "two"];
    let pods = pods
        .iter()
        .enumerate()
        .map(|(i, node)| pod(&format!("batch-{i}"), node, 1));
    let mut fleet = SharedFleet::new(&[cluster("a", pods.chain([node("one", 4), node("two", 4)]))]);
    fleet.add("batch", 6, 1, PREEMPTIBLE);
    fleet.add("web", 1, 3, "{}");
    // One more replica would fit on the other node, but only once the preempted pods have gone.
    assert_eq!(
        [fleet.replicas("web"), fleet.replicas("batch")],
        ["a=1", "a=4 +2"]
    );
    assert_eq!(fleet.preemptions[0].victim.taken, 2);
}
