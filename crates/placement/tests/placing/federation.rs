//! Federation's annotations. The planner's own numbers are tested beside it.

use serde_json::Value;

use crate::case::*;

fn annotated(kind: &str, name: &str, preferences: &str) -> Value {
    let mut workload = web(12).with("kind", kind);
    workload["metadata"]["annotations"][name] = yaml(preferences).to_string().into();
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
        let case = Case::new(&[workload], &["a", "b", "c"].map(roomy));
        assert_eq!(case.shares(), "a=2 b=5 c=5");
        assert_eq!(case.policy("{}").shares(), "a=4 b=4 c=4");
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
        Case::new(
            &[workload],
            &[roomy("a"), roomy("b").with("metadata.labels.env", "prod")]
        )
        .shares(),
        "b=12"
    );
}

#[test]
fn kubefed_keeps_its_own_rounding() {
    let counts = |strategy: &str| {
        let case = Case::new(&[web(4)], &["a", "b", "c"].map(roomy))
            .policy(&format!("replicas: {{strategy: {strategy}}}"));
        case.plan().target.clusters.len()
    };
    assert_eq!(["KubeFed", "Weighted"].map(counts), [2, 3]);
    let mins = prefer("KubeFed", &[("a", "min: 4"), ("b", "min: 0")]);
    assert_eq!(
        Case::new(&[web(12)], &["a", "b"].map(roomy))
            .policy(&mins)
            .shares(),
        "a=8 b=4"
    );
}
