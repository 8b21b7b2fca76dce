//! Tests of custom resources. No operator runs, so the tests write the status that one would.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

/// Writes the status of `object` in `cluster`, as its operator would.
fn report(skerry: &Skerry, cluster: &str, object: &str, status: Value) {
    let patch = json!({"status": status});
    skerry.member(cluster).kubectl(&format!(
        "patch {object} --subresource status --type merge -p {patch}"
    ));
}

/// A KindRule with this spec.
fn rule(spec: Value) -> Value {
    object("skerry.dev/v1", "KindRule", "rule", spec)
}

#[test]
fn the_scale_subresource_of_a_members_crd_says_what_to_divide() {
    let skerry = Skerry::start("scaled", &["a", "b"]);
    let scale = json!({"scale": {"specReplicasPath": ".spec.pool.size", "statusReplicasPath": ".status.size"}});
    for cluster in ["a", "b"] {
        skerry.member(cluster).create(&[definition(
            "scaled.example.com",
            "Herd",
            "herds",
            scale.clone(),
        )]);
    }
    let herd = object(
        "scaled.example.com/v1",
        "Herd",
        "web",
        json!({"pool": {"size": 9}}),
    );
    let objects = [herd, stateless("scaled.example.com", "Herd"), two_to_one()];
    eventually(json!(["a", "b"]), || {
        skerry.plan("web", &objects)["clusters"].take()
    });
    skerry.try_apply("web", &objects).unwrap();
    let sizes = || ["a", "b"].map(|name| skerry.member(name).field("herd/web", "/spec/pool/size"));
    eventually([6, 3], sizes);
    skerry.await_status("web", "PROGRESSING", "0 of 6 ready");

    report(&skerry, "a", "herd/web", json!({"size": 6}));
    report(
        &skerry,
        "b",
        "herd/web",
        json!({"size": 3, "conditions": [{"type": "Stalled", "status": "True", "message": "no-hay"}]}),
    );
    skerry.await_status("web", "FAILED", "b: Herd/web: no-hay");
    report(
        &skerry,
        "b",
        "herd/web",
        json!({"conditions": [{"type": "Ready", "status": "True"}]}),
    );
    skerry.await_status("web", "APPLIED", "a: Herd/web");
    report(
        &skerry,
        "a",
        "herd/web",
        json!({"conditions": [{"type": "Ready", "status": "True"}]}),
    );
    skerry.await_status("web", "READY", "");
    assert_eq!(
        skerry.object("web", "Herd")["mergedStatus"],
        json!({"size": 9})
    );

    skerry.ok("scale web --replicas 12");
    eventually([8, 4], sizes);
}

#[test]
fn a_kind_rule_gives_the_count_the_pods_the_health_and_the_sums() {
    let skerry = Skerry::start("ruled", &["a", "b"]);
    let spec = json!({
        "group": "ruled.example.com", "kind": "Flock", "replicasPath": ".spec.birds", "templatePath": ".spec.nest",
        "health": {"ready": "self.status.aloft == self.spec.birds", "message": "string(self.status.aloft) + ' aloft'"},
        "sum": [".status.aloft"],
    });
    let flock = |cpu| {
        let pod = json!({"containers": [{"name": "main", "image": "example:1", "resources": {"requests": {"cpu": cpu}}}]});
        object(
            "ruled.example.com/v1",
            "Flock",
            "web",
            json!({"birds": 4, "nest": pod}),
        )
    };
    let objects = |cpu| {
        [
            definition("ruled.example.com", "Flock", "flocks", json!({})),
            flock(cpu),
            rule(spec.clone()),
        ]
    };
    assert_eq!(
        skerry.plan("web", &objects("1000"))["workloads"][0]["unplaced"],
        4
    );
    let mistyped = rule(with(spec.clone(), "replicasPath", ".spec.brids"));
    assert_says(
        skerry
            .try_apply("web", &[flock("1"), mistyped])
            .unwrap_err(),
        "Flock/web: it has no spec.brids",
    );
    assert_eq!(skerry.json("get kind-rules"), json!({"kindRules": []}));

    skerry.try_apply("web", &objects("1m")).unwrap();
    eventually(2, || {
        skerry.object("web", "Flock")["copies"]
            .as_array()
            .map_or(0, |all| {
                all.iter().filter(|copy| copy["revision"] == "1").count()
            })
    });
    report(&skerry, "a", "flock/web", json!({"aloft": 2}));
    report(&skerry, "b", "flock/web", json!({"aloft": 1}));
    skerry.await_status("web", "PROGRESSING", "b: Flock/web: 1 aloft");
    eventually(json!({"aloft": 3}), || {
        skerry.object("web", "Flock")["mergedStatus"].take()
    });

    let store = |ready: &str| {
        skerry.run(
            "kind-rule apply -f -",
            &rule(with(spec.clone(), "health.ready", ready)).to_string(),
        )
    };
    assert_says(
        store("self.a.all(x, self.a.all(y, self.a.all(z, x == z)))").unwrap_err(),
        "spec.health.ready: it could cost more",
    );
    store("self.status.aloft > 0").unwrap();
    skerry.await_status("web", "READY", "");
    skerry.ok("kind-rule delete Flock.ruled.example.com");
    eventually(Value::Null, || {
        skerry.object("web", "Flock")["mergedStatus"].take()
    });
}
