//! Tests that no refusal leaves an application permanently stuck.

use serde_json::json;

use crate::harness::{manifests::*, *};

#[test]
fn a_refusal_is_tried_again_by_itself_and_on_apply() {
    let skerry = Skerry::start("refusal", &["a"]);
    let group = "refusal.example.com";
    let kinds = |fields| {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        [with(
            definition(group, "Gizmo", "gizmos", json!({})),
            "spec.versions.0.schema.openAPIV3Schema",
            schema,
        )]
    };
    let gizmo = [object(
        &format!("{group}/v1"),
        "Gizmo",
        "one",
        json!({"size": 1, "colour": "red"}),
    )];
    skerry.apply("kinds", &kinds(json!({"size": {"type": "integer"}})));
    assert_says(
        skerry.try_apply("gizmos --wait", &gizmo).unwrap_err(),
        "colour",
    );
    // A new generation can fail only if the reconciler has tried again.
    assert_says(
        skerry.try_apply("gizmos --wait", &gizmo).unwrap_err(),
        "colour",
    );
    assert_eq!(skerry.json("status gizmos")["generation"], "2");
    assert_eq!(
        skerry.json("history gizmos")["decisions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    skerry.apply(
        "kinds",
        &kinds(json!({"size": {"type": "integer"}, "colour": {"type": "string"}})),
    );
    skerry.await_status("gizmos", "APPLIED", "");
    assert_says(skerry.apply("gizmos", &gizmo), "gizmos: unchanged\n");
}

#[test]
fn a_renamed_service_takes_over_its_node_port() {
    let skerry = Skerry::start("node-port", &["a"]);
    let a = skerry.member("a");
    let service = |name| {
        object(
            "v1",
            "Service",
            name,
            json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}),
        )
    };
    skerry.apply("web", &[service("web")]);
    skerry.apply("web", &[service("front")]);
    assert!(!a.has("service/web"));
    assert_eq!(a.field("service/front", "/spec/ports/0/nodePort"), 30080);
}
