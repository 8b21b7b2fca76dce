//! Tests each scheduler priority: alone in a profile, it wins a replica for the cluster that would
//! otherwise lose.

use serde_json::Value;

use crate::scenario::*;

/// Returns a scenario of two clusters with the objects `a` and `b`. With no priority, cluster a
/// gets the only replica, since it has fewer applications.
fn two_clusters(manifests: &[Value], a: &[Value], b: &[Value]) -> Scenario {
    let scenario = Scenario::new(
        manifests,
        &[
            cluster("a", a.to_vec()),
            cluster("b", b.to_vec()).with("snapshot.applications", "1"),
        ],
    );
    assert_eq!(scenario.clone().profile("priorities: []").replicas(), "a=1");
    scenario
}

/// Asserts that `priority` alone sends the replica to cluster b instead of cluster a.
#[track_caller]
fn assert_prefers_b(priority: &str, manifests: &[Value], a: &[Value], b: &[Value]) {
    assert_eq!(
        two_clusters(manifests, a, b)
            .profile(&format!("priorities: [{{weight: 1, name: {priority}}}]"))
            .replicas(),
        "b=1"
    );
}

fn plain_node() -> Value {
    node("n", 10)
}

/// Returns a pod that has the labels of `web`, and another owner.
fn peer() -> Value {
    pod("older-1", "n", 0).with(
        "metadata",
        "{labels: {app: web}, ownerReferences: [{kind: ReplicaSet, name: older}]}",
    )
}

fn replica_set(name: &str) -> Value {
    yaml(
        "{apiVersion: apps/v1, kind: ReplicaSet, metadata: {uid: u1}, \
        spec: {selector: {matchLabels: {app: web}}}}",
    )
    .with("metadata.name", name)
}

#[test]
fn least_and_most_requested() {
    let idle = [plain_node()];
    let busy = [plain_node(), pod("other-1", "n", 7)];
    assert_prefers_b("LeastRequestedPriority", &[web(1)], &busy, &idle);
    assert_prefers_b("MostRequestedPriority", &[web(1)], &idle, &busy);
}

#[test]
fn balanced_resource_allocation() {
    let other = pod("other-1", "n", 5);
    let even = other
        .clone()
        .with("spec.containers.0.resources.requests.memory", "38Gi");
    assert_prefers_b(
        "BalancedResourceAllocation",
        &[web(1)],
        &[plain_node(), other],
        &[plain_node(), even],
    );
}

/// EqualPriority scores every node alike, so it can only tell a cluster with a free node from one
/// that must first grow.
#[test]
fn equal_priority() {
    let growing = |name: &str, cpu| cpu_cluster(name, cpu).with("spec.elastic", "true");
    let scenario = Scenario::new(&[web(1)], &[growing("a", 0), growing("b", 1)]);
    let scores = |profile: &str| {
        ["a", "b"].map(|name| scenario.clone().profile(profile).verdict(name).workloads[0].score)
    };
    assert_eq!(
        scores(
            "{predicates: [{name: PodFitsResources}], priorities: [{name: EqualPriority, \
             weight: 3}]}"
        ),
        [0, 3]
    );
    assert_eq!(scores("{predicates: [{name: PodFitsResources}]}"), [0, 0]);
}

#[test]
fn service_spreading() {
    assert_prefers_b(
        "ServiceSpreadingPriority",
        &[web(1), service("web")],
        &[plain_node(), peer()],
        &[plain_node()],
    );
}

#[test]
fn selector_spread() {
    assert_prefers_b(
        "SelectorSpreadPriority",
        &[web(1)],
        &[plain_node(), peer(), replica_set("older")],
        &[plain_node()],
    );
}

#[test]
fn node_affinity() {
    let term = "{weight: 5, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}";
    let workload = web(1).with_pod_spec(&format!(
        "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
    ));
    assert_prefers_b(
        "NodeAffinityPriority",
        &[workload],
        &[plain_node()],
        &[plain_node().with("metadata.labels.ssd", "x")],
    );
}

#[test]
fn image_locality() {
    let images = "[{names: ['docker.io/library/main:1'], sizeBytes: 500000000}]";
    assert_prefers_b(
        "ImageLocalityPriority",
        &[web(1)],
        &[plain_node()],
        &[plain_node().with("status.images", images)],
    );
}

#[test]
fn taint_toleration() {
    assert_prefers_b(
        "TaintTolerationPriority",
        &[web(1)],
        &[plain_node().with("spec.taints", "[{key: old, effect: PreferNoSchedule}]")],
        &[plain_node()],
    );
}

#[test]
fn inter_pod_affinity() {
    let term = "{weight: 5, podAffinityTerm: {topologyKey: kubernetes.io/hostname, \
        labelSelector: {matchLabels: {app: db}}}}";
    let workload = |side: &str| {
        [web(1).with_pod_spec(&format!(
            "affinity: {{{side}: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
        ))]
    };
    let with_db = [plain_node(), pod("db-1", "n", 0)];
    assert_prefers_b(
        "InterPodAffinityPriority",
        &workload("podAffinity"),
        &[plain_node()],
        &with_db,
    );
    assert_prefers_b(
        "InterPodAffinityPriority",
        &workload("podAntiAffinity"),
        &with_db,
        &[plain_node()],
    );
}

#[test]
fn node_prefer_avoid_pods() {
    let mut avoiding = plain_node();
    let entries =
        yaml("preferAvoidPods: [{podSignature: {podController: {kind: ReplicaSet, uid: u1}}}]");
    avoiding["metadata"]["annotations"]["scheduler.alpha.kubernetes.io/preferAvoidPods"] =
        entries.to_string().into();
    assert_prefers_b(
        "NodePreferAvoidPodsPriority",
        &[web(1)],
        &[avoiding, replica_set("web-5d4f")],
        &[plain_node()],
    );
}

#[test]
fn service_anti_affinity() {
    let rack = |name: &str| plain_node().with("metadata.labels.rack", name);
    assert_prefers_b(
        "Racks, argument: {serviceAntiAffinity: {label: rack}}",
        &[web(1), service("web")],
        &[rack("r1"), peer()],
        &[rack("r2")],
    );
}

#[test]
fn label_preference() {
    let bare = [plain_node()];
    let labelled = [plain_node().with("metadata.labels.spot", "x")];
    assert_prefers_b(
        "Spot, argument: {labelPreference: {label: spot, presence: true}}",
        &[web(1)],
        &bare,
        &labelled,
    );
    assert_prefers_b(
        "Spot, argument: {labelPreference: {label: spot, presence: false}}",
        &[web(1)],
        &labelled,
        &bare,
    );
}

#[test]
fn weights_decide_between_priorities() {
    let scenario = two_clusters(
        &[web(1)],
        &[plain_node()],
        &[plain_node(), pod("other-1", "n", 7)],
    );
    let under = |least: u32, most: u32| {
        let rules = format!(
            "priorities: [{{name: LeastRequestedPriority, weight: {least}}}, \
             {{name: MostRequestedPriority, weight: {most}}}]"
        );
        scenario.clone().profile(&rules).replicas()
    };
    assert_eq!([under(3, 1), under(1, 3)], ["a=1", "b=1"]);
}
