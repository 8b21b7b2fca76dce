//! Each priority, alone in a profile, wins a replica for the cluster that would otherwise lose.

use serde_json::Value;

use crate::case::*;

/// With no priority, `a` wins, since it has fewer applications.
fn contest(manifests: &[Value], a: &[Value], b: &[Value]) -> Case {
    let case = Case::new(
        manifests,
        &[
            cluster("a", a.to_vec()),
            cluster("b", b.to_vec()).with("snapshot.applications", "1"),
        ],
    );
    assert_eq!(case.clone().profile("priorities: []").shares(), "a=1");
    case
}

#[track_caller]
fn picks_b(entry: &str, manifests: &[Value], a: &[Value], b: &[Value]) {
    assert_eq!(
        contest(manifests, a, b)
            .profile(&format!("priorities: [{{weight: 1, name: {entry}}}]"))
            .shares(),
        "b=1"
    );
}

fn plain() -> Value {
    node("n", 10)
}

/// It has the labels of `web`, and another owner.
fn peer() -> Value {
    pod("older-1", "n", 0).with(
        "metadata",
        "{labels: {app: web}, ownerReferences: [{kind: ReplicaSet, name: older}]}",
    )
}

fn replica_set(name: &str) -> Value {
    yaml("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {uid: u1}, spec: {selector: {matchLabels: {app: web}}}}")
        .with("metadata.name", name)
}

#[test]
fn least_and_most_requested() {
    let (idle, busy) = ([plain()], [plain(), pod("other-1", "n", 7)]);
    picks_b("LeastRequestedPriority", &[web(1)], &busy, &idle);
    picks_b("MostRequestedPriority", &[web(1)], &idle, &busy);
}

#[test]
fn balanced_resource_allocation() {
    let other = pod("other-1", "n", 5);
    let even = other
        .clone()
        .with("spec.containers.0.resources.requests.memory", "38Gi");
    picks_b(
        "BalancedResourceAllocation",
        &[web(1)],
        &[plain(), other],
        &[plain(), even],
    );
}

/// It scores every node alike, so it can only tell a cluster with a free node from one that must first grow.
#[test]
fn equal_priority() {
    let growing = |name: &str, cpu| sized(name, cpu).with("spec.elastic", "true");
    let case = Case::new(&[web(1)], &[growing("a", 0), growing("b", 1)]);
    let scores = |profile: &str| {
        ["a", "b"].map(|name| case.clone().profile(profile).verdict(name).workloads[0].score)
    };
    assert_eq!(
        scores(
            "{predicates: [{name: PodFitsResources}], priorities: [{name: EqualPriority, weight: 3}]}"
        ),
        [0, 3]
    );
    assert_eq!(scores("{predicates: [{name: PodFitsResources}]}"), [0, 0]);
}

#[test]
fn service_spreading() {
    picks_b(
        "ServiceSpreadingPriority",
        &[web(1), service("web")],
        &[plain(), peer()],
        &[plain()],
    );
}

#[test]
fn selector_spread() {
    picks_b(
        "SelectorSpreadPriority",
        &[web(1)],
        &[plain(), peer(), replica_set("older")],
        &[plain()],
    );
}

#[test]
fn node_affinity() {
    let term = "{weight: 5, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}";
    let workload = web(1).pod(&format!(
        "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
    ));
    picks_b(
        "NodeAffinityPriority",
        &[workload],
        &[plain()],
        &[plain().with("metadata.labels.ssd", "x")],
    );
}

#[test]
fn image_locality() {
    let images = "[{names: ['docker.io/library/main:1'], sizeBytes: 500000000}]";
    picks_b(
        "ImageLocalityPriority",
        &[web(1)],
        &[plain()],
        &[plain().with("status.images", images)],
    );
}

#[test]
fn taint_toleration() {
    picks_b(
        "TaintTolerationPriority",
        &[web(1)],
        &[plain().with("spec.taints", "[{key: old, effect: PreferNoSchedule}]")],
        &[plain()],
    );
}

#[test]
fn inter_pod_affinity() {
    let term = "{weight: 5, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}}";
    let workload = |side: &str| {
        [web(1).pod(&format!(
            "affinity: {{{side}: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
        ))]
    };
    let with_db = [plain(), pod("db-1", "n", 0)];
    picks_b(
        "InterPodAffinityPriority",
        &workload("podAffinity"),
        &[plain()],
        &with_db,
    );
    picks_b(
        "InterPodAffinityPriority",
        &workload("podAntiAffinity"),
        &with_db,
        &[plain()],
    );
}

#[test]
fn node_prefer_avoid_pods() {
    let mut avoiding = plain();
    let entries =
        yaml("preferAvoidPods: [{podSignature: {podController: {kind: ReplicaSet, uid: u1}}}]");
    avoiding["metadata"]["annotations"]["scheduler.alpha.kubernetes.io/preferAvoidPods"] =
        entries.to_string().into();
    picks_b(
        "NodePreferAvoidPodsPriority",
        &[web(1)],
        &[avoiding, replica_set("web-5d4f")],
        &[plain()],
    );
}

#[test]
fn service_anti_affinity() {
    let rack = |name: &str| plain().with("metadata.labels.rack", name);
    picks_b(
        "Racks, argument: {serviceAntiAffinity: {label: rack}}",
        &[web(1), service("web")],
        &[rack("r1"), peer()],
        &[rack("r2")],
    );
}

#[test]
fn label_preference() {
    let (bare, labelled) = ([plain()], [plain().with("metadata.labels.spot", "x")]);
    picks_b(
        "Spot, argument: {labelPreference: {label: spot, presence: true}}",
        &[web(1)],
        &bare,
        &labelled,
    );
    picks_b(
        "Spot, argument: {labelPreference: {label: spot, presence: false}}",
        &[web(1)],
        &labelled,
        &bare,
    );
}

#[test]
fn weights_decide_between_priorities() {
    let case = contest(&[web(1)], &[plain()], &[plain(), pod("other-1", "n", 7)]);
    let under = |least: u32, most: u32| {
        let rules = format!(
            "priorities: [{{name: LeastRequestedPriority, weight: {least}}}, {{name: MostRequestedPriority, weight: {most}}}]"
        );
        case.clone().profile(&rules).shares()
    };
    assert_eq!([under(3, 1), under(1, 3)], ["a=1", "b=1"]);
}
