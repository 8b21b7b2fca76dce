//! Tests that Skerry writes only what was asked, and only to objects that it owns.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

#[test]
fn someone_elses_object_is_neither_changed_nor_deleted() {
    let skerry = Skerry::start("foreign", &["a"]);
    let member = skerry.member("a");
    member.create(&[config_map("theirs", "precious")]);
    skerry.apply("first", &[config_map("taken", "first")]);
    let before = [
        member.get("configmap/theirs"),
        member.get("configmap/taken"),
    ];

    skerry
        .try_apply("second", &[config_map("theirs", "x")])
        .unwrap();
    skerry.await_status(
        "second",
        "DEGRADED",
        "ConfigMap/theirs: it exists and is not Skerry's",
    );
    skerry
        .try_apply("second", &[config_map("taken", "x")])
        .unwrap();
    skerry.await_status(
        "second",
        "DEGRADED",
        "belongs to the application foreign/first",
    );
    skerry.ok("delete second --wait");
    assert_eq!(
        [
            member.get("configmap/theirs"),
            member.get("configmap/taken")
        ],
        before
    );
}

#[test]
fn a_rejected_change_prunes_nothing_and_a_good_one_does() {
    let skerry = Skerry::start("prune", &["a"]);
    let member = skerry.member("a");
    skerry.apply("web", &[deployment("web", 1), config_map("old", "1")]);
    let uid = member.get("deployment/web")["metadata"]["uid"].clone();

    let reselected = with(deployment("other", 1), "metadata.name", "web");
    assert_says(
        skerry.try_apply("web --wait", &[reselected]).unwrap_err(),
        "spec.selector",
    );
    assert_eq!(member.get("configmap/old")["data"]["key"], "1");

    skerry.apply("web", &[deployment("web", 1)]);
    assert_eq!(member.get("configmap/old"), Value::Null);
    assert_eq!(member.get("deployment/web")["metadata"]["uid"], uid);
}

#[test]
fn definitions_go_first_and_stay_behind_with_claims_and_the_namespace() {
    let skerry = Skerry::start("behind", &["a"]);
    let definition = definition("behind.example.com", "Mouse", "mice", json!({}));
    let mouse = json!({"apiVersion": "behind.example.com/v1", "kind": "Mouse", "metadata": {"name": "one"}});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
    skerry.apply("pets", &[mouse, claim, definition]);
    assert_eq!(
        skerry.member("a").kubectl("get mice -o name"),
        "mouse.behind.example.com/one\n"
    );

    skerry.ok("delete pets --wait");
    assert_eq!(
        skerry.member("a").kubectl("get mice,pvc -o name"),
        "persistentvolumeclaim/data\n"
    );
}

#[test]
fn a_version_that_is_no_longer_served_is_named_with_the_one_that_is() {
    let skerry = Skerry::start("unserved", &["a"]);
    let old = with(deployment("web", 1), "apiVersion", "apps/v1beta1");
    _ = skerry.try_apply("web", &[old]).unwrap();
    eventually(true, || {
        let status = skerry.ok("status web");
        status.contains("Deployment/web") && status.contains("apps/v1beta1; it serves apps/v1")
    });
}
