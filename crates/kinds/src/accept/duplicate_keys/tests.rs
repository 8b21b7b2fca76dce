//! Checks how a Pod's lists with duplicate keys are rewritten when it is accepted.

use serde_json::{Value, json};

use crate::accept::accept;

/// The accepted spec of a Pod, and the warnings.
fn accepted(spec: Value) -> Result<(Value, String), String> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
    let mut accepted = accept(&"default".parse().unwrap(), &[pod.to_string()], false)
        .map_err(|invalid| invalid.to_string())?;
    Ok((
        accepted.manifests[0].body["spec"].take(),
        accepted.warnings.join("\n"),
    ))
}

/// Accepts a Pod whose container has this list, and returns the accepted list and the warnings.
fn container_list(field: &str, items: Value) -> Result<(Value, String), String> {
    let (mut spec, warnings) =
        accepted(json!({"containers": [{"name": "main", "image": "example:1", field: items}]}))?;
    Ok((spec["containers"][0][field].take(), warnings))
}

/// Accepts a container's `env` and returns the result. Both are written as `NAME=VALUE`, separated
/// by spaces.
fn env(given: &str) -> String {
    let mut variables = Vec::new();
    for pair in given.split(' ') {
        let (name, value) = pair.split_once('=').unwrap();
        variables.push(json!({"name": name, "value": value}));
    }
    let (kept, _) = container_list("env", variables.into()).unwrap();
    let mut pairs = Vec::new();
    for variable in kept.as_array().unwrap() {
        let name = variable["name"].as_str().unwrap();
        let value = variable["value"].as_str().unwrap();
        pairs.push(format!("{name}={value}"));
    }
    pairs.join(" ")
}

#[test]
fn the_last_definition_counts_and_the_warning_has_no_value() {
    let given = json!([{"name": "MODE", "value": "default"}, {"name": "MODE", "value": "mine"}]);
    let (kept, warning) = container_list("env", given).unwrap();
    assert_eq!(kept, json!([{"name": "MODE", "value": "mine"}]));
    assert_eq!(
        warning,
        "Pod/web: env MODE is given more than once (the last one counts)"
    );
}

#[test]
fn a_reference_keeps_meaning_the_definition_before_it() {
    assert_eq!(env("A=1 B=$(A) A=2 C=$(A)"), "B=1 A=2 C=$(A)");
    assert_eq!(env("P=x P=$(P):y P=$(P):z"), "P=x:y:z");
    assert_eq!(
        env("B=$(A) A=1 C=$$(A)$(D)$( A=2"),
        "B=$(A) C=$$(A)$(D)$( A=2"
    );
    assert_eq!(
        env("P=$(HOME) P=$(P):y"),
        "SKERRY_0_P=$(HOME) P=$(SKERRY_0_P):y"
    );
    assert_eq!(env("P=$(HOME) P=$(P):y P=z"), "P=z");
}

#[test]
fn a_replaced_value_from_a_secret_stays_for_its_references() {
    let source = json!({"secretKeyRef": {"name": "db", "key": "url"}});
    let given =
        json!([{"name": "URL", "valueFrom": source}, {"name": "URL", "value": "$(URL)?ssl"}]);
    let expected = json!([
        {"name": "SKERRY_0_URL", "valueFrom": source},
        {"name": "URL", "value": "$(SKERRY_0_URL)?ssl"},
    ]);
    assert_eq!(container_list("env", given).unwrap().0, expected);
}

#[test]
fn a_repeated_port_keeps_each_of_its_names() {
    let named = |name| json!({"containerPort": 80, "name": name});
    let udp = json!({"containerPort": 80, "protocol": "UDP"});
    let (kept, _) = container_list(
        "ports",
        json!([{"containerPort": 80}, named("http"), udp, named("metrics")]),
    )
    .unwrap();
    assert_eq!(
        kept,
        json!([named("http"), udp, {"containerPort": 80, "name": "metrics", "protocol": ""}])
    );
    assert_eq!(container_list("ports", kept.clone()).unwrap().0, kept);
    let refusal = container_list("ports", json!([named("a"), named("b"), named("c")])).unwrap_err();
    assert!(
        refusal.contains("Pod/web: containerPort 80 has more entries"),
        "{refusal}"
    );
}

#[test]
fn pull_secrets_and_host_aliases_are_merged() {
    let (spec, _) = accepted(json!({
        "containers": [{"name": "main", "image": "example:1"}],
        "imagePullSecrets": [{"name": "a"}, {"name": "b"}, {"name": "a"}],
        "hostAliases": [
            {"ip": "192.0.2.1", "hostnames": ["a"]},
            {"ip": "192.0.2.1", "hostnames": ["b"]},
        ],
    }))
    .unwrap();
    assert_eq!(
        spec["imagePullSecrets"],
        json!([{"name": "a"}, {"name": "b"}])
    );
    assert_eq!(
        spec["hostAliases"],
        json!([{"ip": "192.0.2.1", "hostnames": ["a", "b"]}])
    );
}
