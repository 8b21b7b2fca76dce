//! Tests that a policy's `spec` is read, or refused with an error at the right field.

use serde_json::{Value, json};

use super::PolicySpec;

#[track_caller]
fn assert_refused(spec: Value, expected_start: &str) {
    let error = PolicySpec::parse(spec).unwrap_err().to_string();
    assert!(error.starts_with(expected_start), "{error}");
}

#[test]
fn bad_replica_rules_are_refused_at_their_field() {
    let preference = |preference| json!({"replicas": {"preferences": [preference]}});
    assert_refused(
        json!({"replicas": {"stratgy": "Duplicate"}}),
        "replicas.stratgy: unknown field; did you mean strategy?",
    );
    assert_refused(
        json!({"replicas": {"strategy": "weighted"}}),
        "replicas.strategy: unknown value \"weighted\"; did you",
    );
    assert_refused(
        preference(json!({"min": 3, "max": 2})),
        "replicas.preferences[0].min: 3 is above max (2)",
    );
    assert_refused(
        preference(json!({"weight": -1})),
        "replicas.preferences[0].weight: ",
    );
    assert_refused(
        json!({"workloads": [{"name": "a", "replicas": {"together": false}}]}),
        "workloads[0].replicas.together",
    );
}

#[test]
fn bad_cluster_rules_are_refused_at_their_field() {
    assert_refused(
        json!({"clusters": {"names": []}}),
        "clusters.names: an empty list",
    );
    assert_refused(
        json!({"clusters": {"names": ["a b"]}}),
        "clusters.names[0]: \"a b\" is not a valid cluster name",
    );
    assert_refused(
        json!({"clusters": {"count": {"min": 3, "max": 2}}}),
        "clusters.count.min: 3 is above max (2)",
    );
    assert_refused(
        json!({"clusters": {"networks": ["10.0.0.0"]}}),
        "clusters.networks[0]: ",
    );
    assert_refused(
        json!({"clusters": {"near": {"strategy": "Nearest"}}}),
        "clusters.near.strategy: unknown value",
    );
    assert_refused(
        json!({"clusters": {"tolerations": [{"value": "x"}]}}),
        "clusters.tolerations[0].key: required",
    );
    assert_refused(
        json!({"fallbacks": [{"count": {"max": 1}}]}),
        "fallbacks[0].count: ",
    );
}

#[test]
fn bad_durations_and_stages_are_refused_at_their_field() {
    assert_refused(
        json!({"moveDelay": "soon"}),
        "moveDelay: \"soon\" is not a duration",
    );
    assert_refused(
        json!({"rollout": {"stages": [{"maxConcurrent": "0%"}]}}),
        "rollout.stages[0].maxConcurrent: expected a number",
    );
    assert_refused(
        json!({"rollout": {"stages": [{}, {"approval": true}]}}),
        "rollout.stages[0].clusters: required",
    );
}

#[test]
fn a_bad_override_is_refused_at_its_field() {
    assert_refused(
        json!({"overrides": [{"target": {"name": "a"}}]}),
        "overrides[0]: give a patch",
    );
    assert_refused(
        json!({"overrides": [{"patch": {"a": "${cluster.zone}"}}]}),
        "overrides[0]: ${cluster.zone} is not known",
    );
    assert_refused(
        json!({"overrides": [{"patch": {"a": 1e16}}]}),
        "overrides[0]: 1e+16 is past the limit",
    );
    assert_refused(
        json!({"overrides": [{"jsonPatch": [{"op": "set"}]}]}),
        "overrides[0].jsonPatch[0].op: unknown value",
    );
    assert_refused(
        json!({"overrides": [{"registry": {"to": "https://a.example"}}]}),
        "overrides[0].registry.to: ",
    );
}

#[test]
fn bad_drift_rules_are_refused_at_their_field() {
    assert_refused(json!({"drift": "Ignore"}), "drift: unknown value");
    assert_refused(
        json!({"ignoreDrift": [{"target": {"name": "a"}}]}),
        "ignoreDrift[0].fields: required",
    );
    assert_refused(
        json!({"ignoreDrift": [{"fields": ["/spec/x"]}]}),
        "ignoreDrift[0].fields[0]: expected a path",
    );
    assert_refused(
        json!({"ignoreDrift": [{"fields": ["spec.ports[http]"]}]}),
        "ignoreDrift[0].fields[0]: expected a path",
    );
    assert_refused(
        json!({"ignoreDrift": [{"fields": ["metadata"]}]}),
        "ignoreDrift[0].fields[0]: an object's kind",
    );
}

#[test]
fn a_null_is_an_absent_field() {
    assert_eq!(
        PolicySpec::parse(json!({"clusters": null})),
        Ok(PolicySpec::default())
    );
    assert_eq!(PolicySpec::parse(Value::Null), Ok(PolicySpec::default()));
}
