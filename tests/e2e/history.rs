//! What changed, going back, and forgetting.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

fn secret(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": value}})
}

#[test]
fn history_shows_what_changed_and_a_rollback_keeps_the_counts() {
    let skerry = Skerry::start("history", &["a"]);
    let member = skerry.member("a");
    skerry.apply("web", &[deployment("web", 2), deployment("old", 1), secret("hunter2")]);
    skerry.ok("scale web old --replicas 3 --wait");
    let then = Timestamp::now();
    skerry.apply("web", &[image(deployment("web", 4), "example:2"), secret("swordfish")]);
    let diff = skerry.ok("history web --diff");
    for expected in
        ["Decision 3, revision 2:", "image: example:1\n+", "--- Secret/db in history\nits secret values changed"]
    {
        assert_says(diff.replace('"', ""), expected);
    }
    assert!(!diff.contains("hunter2") && !diff.contains("swordfish"));
    assert_eq!(skerry.json(&format!("get placement web --at {then}"))["workloads"][1]["target"], json!({"a": 2}));
    assert_eq!(skerry.json("get placements --at 1h"), json!({"placements": []}));

    assert_says(skerry.run("rollback web --to 9", "").unwrap_err(), "revision 9 of history/web does not exist");
    assert_says(skerry.ok("rollback web --to 1 --wait"), "rolled back to revision 1, as revision 3");
    assert_eq!(member.field("deployment/web", "/spec/template/spec/containers/0/image"), "example:1");
    assert_eq!(["web", "old"].map(|name| member.field(&format!("deployment/{name}"), "/spec/replicas")), [4, 3]);
}

#[test]
fn retention_forgets_the_past_and_never_what_is_in_force() {
    let skerry = Skerry::start("retention", &["a", "b"]);
    let gated = policy(json!({"rollout": {"stages": [{"clusters": {"names": ["a"]}}, {"approval": true}]}}));
    skerry.apply("gone", &[config_map("gone", "1")]);
    skerry.ok("delete gone --wait");
    skerry.apply("web", &[config_map("settings", "1"), gated]);
    for value in ["2", "3"] {
        skerry.try_apply("web --wait", &[config_map("settings", value)]).unwrap_err();
    }
    skerry.ok("retention --period 0s --decisions 1");
    let counts = || {
        ["SELECT count(*) FROM decisions", "SELECT count(*) FROM revisions", "SELECT count(*) FROM manifests"]
            .map(|it| skerry.count(it))
    };
    eventually([1, 2, 2], counts);
    skerry.member("b").kubectl("delete configmap settings");
    eventually(json!(["3", "1", null]), || skerry.fields("configmap/settings", "/data/key"));
}
