//! Tests of overrides, which make a manifest differ from cluster to cluster.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

const CONTAINER: &str = "/spec/template/spec/containers/0";

/// A patch that sets `fields` in the container `main`.
fn in_container(fields: Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [with(fields, "name", "main")]}}}})
}

#[test]
fn each_cluster_gets_what_render_shows() {
    let skerry = Skerry::start("overrides", &[]);
    skerry.join("a", "--region north --label cloud=one");
    skerry.join("b", "--region south");
    let hostile = "\"}]\n- {{.Values}} $(x) ${HOME}";
    let overrides = json!([
        {"target": {"kind": "Deployment"}, "patch": in_container(json!({"args": ["${cluster.name}/${cluster.region}", hostile]}))},
        {"clusters": {"selector": {"matchLabels": {"cloud": "one"}}}, "registry": {"to": "${cluster.labels.cloud}.example"}},
        {"clusters": {"names": ["b"]}, "target": {"name": "web"}, "patch": {"spec": {"minReadySeconds": null, "revisionHistoryLimit": 3}}},
        {"target": {"kind": "ConfigMap"}, "jsonPatch": [{"op": "add", "path": "/data/where", "value": "${cluster.region}"}]},
    ]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"a": "hunter2"}});
    let web = with(deployment("web", 4), "spec.minReadySeconds", 1);
    skerry.apply(
        "web",
        &[
            web,
            config_map("settings", "1"),
            secret,
            policy(json!({"overrides": overrides})),
        ],
    );
    let field = |pointer: &str| skerry.fields("deployment/web", pointer);
    assert_eq!(
        field(&format!("{CONTAINER}/args")),
        json!([["a/north", hostile], ["b/south", hostile], null])
    );
    assert_eq!(
        field(&format!("{CONTAINER}/image")),
        json!(["one.example/library/example:1", "example:1", null])
    );
    assert_eq!(
        [
            field("/spec/minReadySeconds"),
            field("/spec/revisionHistoryLimit")
        ],
        [json!([1, null, null]), json!([10, 3, null])]
    );

    let rendered = &skerry.json("render web --cluster a")["items"][2];
    assert_eq!(rendered["spec"]["replicas"], 2);
    let expected = json!({"name": "main", "image": "one.example/library/example:1", "args": ["a/north", hostile]});
    assert_eq!(rendered.pointer(CONTAINER), Some(&expected));
    assert!(!skerry.ok("render web --cluster b").contains("hunter2"));

    skerry.ok("cluster update b --region east");
    eventually(json!(["north", "east", null]), || {
        skerry.fields("configmap/settings", "/data/where")
    });
}

#[test]
fn a_change_of_overrides_is_a_revision_and_a_bad_one_is_refused() {
    let skerry = Skerry::start("overrides-bad", &["a", "b"]);
    let store = |entry: Value| {
        skerry.run(
            "policy apply -f -",
            &policy(json!({"overrides": [entry]})).to_string(),
        )
    };
    skerry.apply("web", &[deployment("web", 2), policy(json!({}))]);
    let refusal = store(json!({"patch": {"metadata": {"name": "other"}}})).unwrap_err();
    assert_says(
        refusal,
        "overrides[0]: in web, Deployment/web: metadata.name: an override cannot change an object's identity",
    );

    skerry.ok("cluster update a --label tag=two");
    store(json!({"patch": in_container(json!({"image": "example:${cluster.labels.tag}"}))}))
        .unwrap();
    skerry.await_status(
        "web",
        "DEGRADED",
        "b keeps the revision that it has: overrides[0]: the cluster has no label tag",
    );
    let images = || skerry.fields("deployment/web", &format!("{CONTAINER}/image"));
    eventually(json!(["example:two", "example:1", null]), images);
    assert_says(
        skerry.run("render web --cluster b", "").unwrap_err(),
        "has no label tag",
    );

    skerry.ok("cluster update b --label tag=three");
    skerry.await_status("web", "READY", "");
    assert_eq!(
        (images(), skerry.json("status web")["revision"].take()),
        (json!(["example:two", "example:three", null]), json!("2"))
    );
}

#[test]
fn room_is_counted_for_the_pods_that_a_cluster_would_get() {
    let skerry = Skerry::start("overrides-room", &["a", "b"]);
    let huge = json!({"clusters": {"names": ["b"]}, "patch": in_container(json!({"resources": {"requests": {"cpu": 1000}}}))});
    let plan = skerry.plan(
        "web",
        &[deployment("web", 4), policy(json!({"overrides": [huge]}))],
    );
    assert_eq!(plan["workloads"][0]["replicas"], json!({"a": 4}));
}
