//! Tests inter-pod affinity and topology spread: which pods a term selects, and how several terms
//! act together.

use serde_json::Value;

use crate::scenario::*;

const BY_NODE: &str = "topologyKey: kubernetes.io/hostname";
const SELECTS_WEB: &str = "labelSelector: {matchLabels: {app: web}}";

/// Adds required `terms` to `side`, which is podAffinity or podAntiAffinity.
fn requiring(workload: Value, side: &str, terms: &str) -> Value {
    workload.with_pod_spec(&format!(
        "affinity: {{{side}: {{requiredDuringSchedulingIgnoredDuringExecution: [{terms}]}}}}"
    ))
}

/// Adds hard topology spread constraints with a `maxSkew` of 1 and these other fields.
fn spreading(workload: Value, constraints: &[&str]) -> Value {
    let constraints: Vec<String> = constraints
        .iter()
        .map(|fields| format!("{{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, {fields}}}"))
        .collect();
    let constraints = constraints.join(", ");
    workload.with_pod_spec(&format!("topologySpreadConstraints: [{constraints}]"))
}

/// Returns how many replicas of `workload` fit in a cluster that contains `objects`.
fn room(workload: Value, objects: impl IntoIterator<Item = Value>) -> u32 {
    Scenario::new(&[workload], &[cluster("a", objects)])
        .verdict("a")
        .workloads[0]
        .room
        .unwrap()
}

/// Returns a pod of another Deployment that has the same `app` label as `web`.
fn foreign_pod(name: &str, node: &str, labels: &str) -> Value {
    pod(name, node, 0)
        .with("metadata.labels.app", "web")
        .with("metadata.labels", labels)
        .with(
            "metadata.ownerReferences",
            "[{kind: ReplicaSet, name: other-1}]",
        )
}

fn node_in_zone(name: &str, zone: &str, cpu: u32) -> Value {
    node(name, cpu).with("metadata.labels.zone", zone)
}

#[test]
fn mismatch_label_keys_keep_other_tenants_away_and_let_replicas_share_a_node() {
    let blue = web(9).with("spec.template.metadata.labels.tenant", "blue");
    let apart = requiring(
        blue,
        "podAntiAffinity",
        &format!("{{{BY_NODE}, {SELECTS_WEB}, mismatchLabelKeys: [tenant]}}"),
    );
    assert_eq!(room(apart.clone(), [node("n", 4)]), 4);
    assert_eq!(
        room(
            apart.clone(),
            [node("n", 4), foreign_pod("other-1", "n", "{tenant: blue}")]
        ),
        4
    );
    assert_eq!(
        room(
            apart,
            [node("n", 4), foreign_pod("other-1", "n", "{tenant: green}")]
        ),
        0
    );
}

#[test]
fn match_label_keys_narrow_a_term_to_the_revision_and_an_absent_key_is_ignored() {
    let objects = [
        node("n", 4),
        node("m", 4),
        foreign_pod("other-1", "n", "{pod-template-hash: other}"),
    ];
    let apart = |key: &str| {
        requiring(
            web(9),
            "podAntiAffinity",
            &format!("{{{BY_NODE}, {SELECTS_WEB}, matchLabelKeys: [{key}]}}"),
        )
    };
    assert_eq!(room(apart("pod-template-hash"), objects.clone()), 2);
    assert_eq!(room(apart("absent"), objects), 1);
}

#[test]
fn a_running_pods_merged_term_lets_in_the_replicas_that_its_workload_has_reserved() {
    let term = format!("{{{BY_NODE}, {SELECTS_WEB}, mismatchLabelKeys: [pod-template-hash]}}");
    let workload = requiring(web(3), "podAntiAffinity", &term);
    let running = pod("web-1", "n", 1)
        .with("metadata.labels.pod-template-hash", "abc")
        .with(
            "spec.affinity",
            &workload["spec"]["template"]["spec"]["affinity"].to_string(),
        );
    let placed = Scenario::new(&[workload], &[cluster("a", [node("n", 4), running])]).commit();
    let other = Scenario {
        fleet: placed.fleet,
        ..Scenario::new(&[deployment("api", 4, 1)], &[]).named("api")
    };
    assert_eq!(other.replicas(), "a=1 +3");
}

#[test]
fn match_label_keys_leave_other_revisions_out_of_a_spread() {
    let mut objects = Vec::new();
    for index in 0..3 {
        objects.push(foreign_pod(
            &format!("other-{index}"),
            "large",
            "{pod-template-hash: other}",
        ));
    }
    objects.extend([node("small", 2), node("large", 9)]);
    assert_eq!(
        room(
            spreading(web(9), &[&format!("{BY_NODE}, {SELECTS_WEB}")]),
            objects.clone()
        ),
        2
    );
    assert_eq!(
        room(
            spreading(
                web(9),
                &[&format!(
                    "{BY_NODE}, {SELECTS_WEB}, matchLabelKeys: [pod-template-hash]"
                )]
            ),
            objects
        ),
        5
    );
}

#[test]
fn one_pod_must_meet_every_required_affinity_term() {
    let terms = ["app: db", "tier: back"]
        .map(|label| format!("{{{BY_NODE}, labelSelector: {{matchLabels: {{{label}}}}}}}"));
    let near = requiring(web(9), "podAffinity", &terms.join(", "));
    let back = |name: &str| pod(name, "n", 0).with("metadata.labels.tier", "back");
    assert_eq!(
        room(
            near.clone(),
            [node("n", 4), pod("db-1", "n", 0), back("cache-1")]
        ),
        0
    );
    assert_eq!(room(near, [node("n", 4), back("db-1")]), 4);
}

#[test]
fn spreads_over_zones_and_over_nodes_hold_each_other_back() {
    let both = spreading(
        web(99),
        &[
            &format!("topologyKey: zone, {SELECTS_WEB}"),
            &format!("{BY_NODE}, {SELECTS_WEB}"),
        ],
    );
    let uneven = [
        node_in_zone("n1", "p", 9),
        node_in_zone("n2", "q", 9),
        node_in_zone("n3", "q", 9),
        node_in_zone("n4", "q", 9),
    ];
    assert_eq!(room(both.clone(), uneven), 3);
    let even = [
        node_in_zone("n1", "p", 9),
        node_in_zone("n2", "p", 9),
        node_in_zone("n3", "q", 9),
        node_in_zone("n4", "q", 9),
    ];
    assert_eq!(room(both.clone(), even), 36);
    // A node that lacks the zone label does not count as an empty domain of the spread over nodes.
    assert_eq!(room(both, [node_in_zone("n1", "p", 9), node("n2", 9)]), 9);
}

#[test]
fn a_spread_with_an_empty_selector_counts_no_pod() {
    let spread = spreading(web(99), &[&format!("{BY_NODE}, labelSelector: {{}}")]);
    assert_eq!(room(spread, [node("small", 2), node("large", 9)]), 11);
}
