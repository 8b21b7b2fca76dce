//! Checks how drift is read from `managedFields`, and which fields are claimed or left to others.

use serde_json::{Value, json};

use super::*;

/// The path and the new manager of each drifted field, when Skerry's entry lists the `own` fields
/// of `spec` and kubectl's lists the `other` fields.
fn lost_to(own: Value, other: Value) -> Vec<String> {
    let ports = json!([{"port": 53}, {"port": 53, "protocol": "UDP", "name": "dns"}]);
    let manifest = json!({
        "kind": "X",
        "metadata": {"name": "x"},
        "spec": {"args": ["a"], "ports": ports, "empty": {}},
    });
    let entry = |manager, operation, spec| {
        json!({
            "manager": manager,
            "operation": operation,
            "fieldsV1": {"f:spec": spec},
        })
    };
    let entries = json!({
        "managedFields": [entry("skerry", "Apply", own), entry("kubectl", "Update", other)],
    });
    let lost = drifted_fields(
        &manifest,
        &serde_json::from_value(entries).unwrap(),
        &Value::Null,
    );
    lost.iter()
        .flatten()
        .map(|field| format!("{} {}", field.path, field.manager))
        .collect()
}

#[test]
fn a_field_that_left_skerrys_entry_has_drifted() {
    let tcp = r#"k:{"port":53,"protocol":"TCP"}"#;
    let udp = r#"k:{"port":53,"protocol":"UDP"}"#;
    let plain = json!({".": {}, "f:port": {}});
    let unnamed = json!({".": {}, "f:port": {}, "f:protocol": {}});
    let named = json!({".": {}, "f:port": {}, "f:protocol": {}, "f:name": {}});
    let intact = json!({"f:args": {}, "f:ports": {tcp: plain, udp: named}});
    assert_eq!(
        lost_to(intact, json!({"f:added": {}, "f:args": {}})),
        [""; 0]
    );
    assert_eq!(
        lost_to(
            json!({"f:ports": {udp: unnamed}}),
            json!({"f:args": {}, "f:ports": {udp: {"f:name": {}}}})
        ),
        [
            "spec.args kubectl",
            "spec.ports[0] ",
            "spec.ports[name=dns].name kubectl"
        ],
    );
}

/// Metadata in which Skerry applied `own`, and another manager wrote `other`.
fn managed(own: Value, manager: &str, other: Value) -> ObjectMeta {
    let entries = json!([
        {"manager": "skerry", "operation": "Apply", "fieldsV1": own},
        {"manager": manager, "operation": "Update", "fieldsV1": other},
    ]);
    serde_json::from_value(json!({"managedFields": entries})).unwrap()
}

fn show(paths: &[ManagedPath]) -> Vec<String> {
    paths.iter().map(|path| path.0.join("/")).collect()
}

#[test]
fn an_item_under_another_key_is_told_from_one_that_was_added() {
    let manifest = json!({"env": [{"name": "A", "value": "1"}]});
    let rekeyed = |live: Value| {
        let theirs = json!({"f:env": {r#"k:{"name":"B"}"#: {".": {}}}});
        show(&rekeyed_items(
            &manifest,
            &managed(json!({}), "kubectl-edit", theirs),
            &json!({"env": live}),
        ))
    };
    assert_eq!(
        rekeyed(json!([{"name": "B", "value": "1"}])),
        [r#"f:env/k:{"name":"B"}"#]
    );
    assert_eq!(rekeyed(json!([{"name": "B", "value": "2"}])), [""; 0]);
    assert_eq!(
        rekeyed(json!([{"name": "B", "value": "1"}, {"name": "A", "value": "1"}])),
        [""; 0]
    );
}

#[test]
fn a_refusal_names_only_what_cannot_stay_beside_the_manifest() {
    let manifest = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let live = json!({
        "spec": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}, "minReadySeconds": 9},
    });
    let metadata = managed(
        json!({}),
        "kubectl-edit",
        json!({"f:spec": {"f:minReadySeconds": {}}}),
    );
    let found = |causes: &str| {
        show(&blocking_fields(
            &format!("X \"x\" is invalid: [{causes}]"),
            &manifest,
            &metadata,
            &live,
        ))
    };
    let default = "spec.strategy.rollingUpdate: Forbidden: may not be specified when \
        strategy `type` is 'Recreate'";
    assert_eq!(found(default), ["f:spec/f:strategy/f:rollingUpdate"]);
    assert_eq!(
        found(&format!(
            "{default}, spec.selector: Invalid value: {{}}: field is immutable"
        )),
        [""; 0]
    );
    assert_eq!(
        found("spec.minReadySeconds: Invalid value: 9: must be less than 5"),
        [""; 0]
    );
    assert_eq!(
        found("spec.strategy.type: Unsupported value: \"x\""),
        [""; 0]
    );
}

#[test]
fn a_refusal_counts_list_items_that_others_added() {
    let main = r#"k:{"name":"main"}"#;
    let sidecar = r#"k:{"name":"sidecar"}"#;
    let metadata = managed(
        json!({"f:all": {main: {".": {}}}}),
        "injector",
        json!({"f:all": {sidecar: {".": {}}}}),
    );
    let manifest = json!({"all": [{"name": "main", "probe": {"tcpSocket": {}}}]});
    let probed = |name| json!({"name": name, "probe": {"exec": {}, "periodSeconds": 5}});
    let live = json!({"all": [probed("sidecar"), probed("main")]});
    let refusal = "X \"x\" is invalid: all[1].probe.tcpSocket: Forbidden: may not specify \
        more than 1 handler type";
    assert_eq!(
        show(&blocking_fields(refusal, &manifest, &metadata, &live)),
        [format!("f:all/{main}/f:probe/f:exec")]
    );
}

#[test]
fn a_claim_moves_a_field_to_skerry_and_leaves_no_empty_parent() {
    let metadata = managed(
        json!({"f:a": {"f:x": {}}}),
        "kubectl",
        json!({"f:a": {"f:y": {"f:z": {}}}, "f:b": {}}),
    );
    let paths = [ManagedPath(vec!["f:a".into(), "f:y".into()])];
    let expected = managed(
        json!({"f:a": {"f:x": {}, "f:y": {}}}),
        "kubectl",
        json!({"f:b": {}}),
    );
    assert_eq!(claim(&metadata, &paths), expected.managed_fields);
    assert_eq!(claim(&expected, &paths), None);
}

#[test]
fn a_blank_value_is_left_to_a_controller_and_not_to_an_edit_by_hand() {
    let sent = |manager| {
        let mut manifest = json!({"data": {"filled": "", "open": "", "stated": "eA=="}});
        let theirs = json!({"f:data": {"f:filled": {}, "f:stated": {}}});
        let metadata = managed(json!({"f:data": {"f:open": {}}}), manager, theirs);
        let live = json!({"data": {"filled": "eQ==", "open": "", "stated": "eQ=="}});
        omit_placeholders(
            &"/Secret/default/x".parse().unwrap(),
            &mut manifest,
            &metadata,
            &live,
        );
        manifest["data"].take()
    };
    assert_eq!(sent("certgen"), json!({"open": "", "stated": "eA=="}));
    assert_eq!(
        sent("kubectl-edit"),
        json!({"filled": "", "open": "", "stated": "eA=="})
    );
}

#[test]
fn an_ignored_field_is_sent_until_another_changes_it() {
    let main = r#"k:{"name":"main"}"#;
    let own = json!({"f:all": {main: {".": {}, "f:name": {}, "f:limits": {"f:memory": {}}}}});
    let theirs = json!({"f:all": {main: {"f:limits": {"f:cpu": {}}}}, "f:rules": {}});
    let metadata = managed(own, "tuner", theirs);
    let live = json!({
        "all": [{"name": "main", "limits": {"cpu": 9, "memory": 1}}],
        "rules": [{"a.b": 9, "c": 9}],
    });
    let sent = |pattern, was_applied| {
        let limits = json!({"cpu": 2, "memory": 2, "gpu": 2});
        let mut manifest =
            json!({"all": [{"name": "main", "limits": limits}], "rules": [{"a.b": 2, "c": 2}]});
        omit_ignored(
            skerry_model::spec::policy::FieldPattern::new(pattern),
            &mut manifest,
            &metadata,
            &live,
            was_applied,
        );
        manifest
    };
    assert_eq!(
        sent("all[name=main].limits", false)["all"][0]["limits"],
        json!({"memory": 2, "gpu": 2})
    );
    assert_eq!(
        sent("all[*].limits", true)["all"][0]["limits"],
        json!({"memory": 2}),
        "gpu was removed"
    );
    assert_eq!(
        sent("all[name=other].limits", true)["all"][0]["limits"]["cpu"],
        2
    );
    assert_eq!(
        sent("rules[0].a.b", true)["rules"],
        json!([{"a.b": 9, "c": 2}]),
        "an atomic list is sent whole"
    );
}
