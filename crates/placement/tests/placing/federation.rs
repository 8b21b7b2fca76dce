//! Tests that placement honours Kubernetes Federation's annotations. The arithmetic of the KubeFed
//! strategy has unit tests beside its code.

use serde_json::Value;

use crate::scenario::*;

/// Returns 12 replicas of `web` as this `kind`, with an annotation that holds `value` as JSON.
fn annotated(kind: &str, annotation: &str, value: &str) -> Value {
    let mut workload = web(12).with("kind", kind);
    workload["metadata"]["annotations"][annotation] = yaml(value).to_string().into();
    workload
}

#[test]
fn annotations_hold_unless_a_policy_is_given() {
    for (kind, name) in [("Deployment", "deployment"), ("ReplicaSet", "replica-set")] {
        let preferences = "{clusters: {a: {weight: 1, maxReplicas: 2}, '*': {Weight: 1}}}";
        let workload = annotated(
            kind,
            &format!("federation.kubernetes.io/{name}-preferences"),
            preferences,
        );
        let scenario = Scenario::new(&[workload], &["a", "b", "c"].map(unlimited_cluster));
        assert_eq!(scenario.replicas(), "a=2 b=5 c=5");
        assert_eq!(scenario.policy("{}").replicas(), "a=4 b=4 c=4");
    }
}

#[test]
fn the_cluster_selector_annotation_narrows_the_clusters() {
    let workload = annotated(
        "Deployment",
        "federation.alpha.kubernetes.io/cluster-selector",
        "[{key: env, operator: '=', values: [prod]}]",
    );
    assert_eq!(
        Scenario::new(
            &[workload],
            &[
                unlimited_cluster("a"),
                unlimited_cluster("b").with("metadata.labels.env", "prod")
            ]
        )
        .replicas(),
        "b=12"
    );
}

#[test]
fn kubefed_keeps_its_own_rounding() {
    let clusters_used = |strategy: &str| {
        let scenario = Scenario::new(&[web(4)], &["a", "b", "c"].map(unlimited_cluster))
            .policy(&format!("replicas: {{strategy: {strategy}}}"));
        scenario.plan().target.clusters.len()
    };
    assert_eq!(clusters_used("KubeFed"), 2);
    assert_eq!(clusters_used("Weighted"), 3);
    let mins = preferences_policy("KubeFed", &[("a", "min: 4"), ("b", "min: 0")]);
    assert_eq!(
        Scenario::new(&[web(12)], &["a", "b"].map(unlimited_cluster))
            .policy(&mins)
            .replicas(),
        "a=8 b=4"
    );
}
