//! Tests that the status reports what the members run, and says so when that is unknown.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

#[test]
fn every_kind_has_its_merged_status_and_its_detail() {
    let skerry = Skerry::start("kinds", &["a", "b"]);
    let like = |kind: &str, name| with(deployment(name, 4), "kind", kind);
    let daemon = with(like("DaemonSet", "agent"), "spec.replicas", Value::Null);
    let daemon = with(
        daemon,
        "spec.template.spec.nodeSelector",
        json!({"kubernetes.io/hostname": "one"}),
    );
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let schedule =
        json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job(json!({}))["spec"]}});
    let divided = policy(
        json!({"workloads": [{"kind": "StatefulSet", "divide": true}, {"kind": "Job", "divide": true}]}),
    );
    let objects = [
        deployment("web", 4),
        like("ReplicaSet", "set"),
        like("StatefulSet", "db"),
        daemon,
        job(json!({"parallelism": 2, "completions": 6})),
        object("batch/v1", "CronJob", "yearly", schedule),
        object(
            "v1",
            "Service",
            "web",
            json!({"type": "LoadBalancer", "ports": [{"port": 80}]}),
        ),
        object(
            "networking.k8s.io/v1",
            "Ingress",
            "web",
            json!({"defaultBackend": backend}),
        ),
        budget("minAvailable", 4),
        divided,
    ];
    skerry.apply("all", &objects);
    let expected = [
        ("Deployment", "availableReplicas", 4),
        ("ReplicaSet", "readyReplicas", 4),
        ("StatefulSet", "updatedReplicas", 4),
        ("DaemonSet", "numberReady", 2),
        ("Job", "succeeded", 6),
        ("PodDisruptionBudget", "desiredHealthy", 4),
    ];
    for (kind, field, sum) in expected {
        eventually(sum, || {
            skerry.object("all", kind)["mergedStatus"][field].take()
        });
    }
    assert!(skerry.object("all", "Job")["mergedStatus"]["completionTime"].is_string());
    assert_eq!(
        skerry.fields("job/work", "/spec/completions"),
        json!([3, 3, null])
    );
    for kind in ["Service", "Ingress"] {
        let object = skerry.object("all", kind);
        let address = &object["copies"][1]["status"]["loadBalancer"]["ingress"][0];
        assert!(
            object["mergedStatus"]["loadBalancer"]["ingress"]
                .as_array()
                .unwrap()
                .contains(address),
            "{object}"
        );
    }
    let tree = skerry
        .ok("status all")
        .split_whitespace()
        .map(String::from)
        .collect::<Vec<_>>()
        .join(" ");
    assert_says(
        tree,
        "Deployment/web Ready 4/4 ├─ a Ready 2/2 1 └─ b Ready 2/2 1",
    );
}

#[test]
fn status_says_why_pods_do_not_run() {
    let skerry = Skerry::start("reasons", &["a"]);
    skerry
        .try_apply("pull", &[image(deployment("pull", 1), "example:missing")])
        .unwrap();
    skerry.await_status(
        "pull",
        "DEGRADED",
        "0 of 1 available; a pod cannot pull the image example:missing",
    );

    skerry.apply("web", &[deployment("web", 1)]);
    skerry
        .try_apply(
            "web",
            &[with(
                deployment("web", 1),
                "spec.template.spec.nodeSelector.disk",
                "none",
            )],
        )
        .unwrap();
    skerry.await_status("web", "DEGRADED", "a pod is unschedulable: 0/");

    skerry.apply("capped", &[deployment("capped", 1)]);
    skerry
        .member("a")
        .kubectl("create quota none --hard pods=0");
    eventually("0", || {
        skerry.member("a").field("quota/none", "/status/hard/pods")
    });
    skerry.member("a").kubectl("delete pods -l app=capped");
    skerry.await_status("capped", "DEGRADED", "exceeded quota: none");
}

#[test]
fn ready_means_this_revision_in_every_cluster() {
    let skerry = Skerry::start("revision", &["a", "b"]);
    skerry.apply("web", &[deployment("web", 6)]);
    for i in 0..5 {
        skerry
            .member("a")
            .kubectl(&format!("annotate deployment web --overwrite note={i}"));
    }
    skerry.ok("pause web --cluster b");
    skerry
        .try_apply("web", &[image(deployment("web", 6), "example:2")])
        .unwrap();
    let copies = || {
        (0..2)
            .map(|i| {
                let copy = skerry.object("web", "Deployment")["copies"][i].take();
                json!([copy["state"], copy["revision"], copy["replicas"]["ready"]])
            })
            .collect::<Value>()
    };
    eventually(
        json!([["STATE_READY", "2", 3], ["STATE_DEGRADED", "0", 3]]),
        copies,
    );
    assert_ne!(skerry.json("status web")["state"], "STATE_READY");
    assert!(
        skerry
            .member("a")
            .field("deployment/web", "/metadata/generation")
            .as_u64()
            >= Some(7)
    );

    skerry.ok("resume web --cluster b");
    skerry.await_status("web", "READY", "");
    assert_eq!(
        copies(),
        json!([["STATE_READY", "2", 3], ["STATE_READY", "2", 3]])
    );
}

#[test]
fn what_cannot_be_seen_is_unknown_and_is_not_removed() {
    let skerry = Skerry::up("blind", &["a", "b"]);
    let link = Link::join(&skerry, "c");
    skerry.apply("web", &[deployment("web", 9)]);
    link.cut();
    skerry.await_status("web", "UNKNOWN", "c: last seen 20");
    assert_says(skerry.ok("status web"), "ready 6/9, 3 unknown");
    let object = skerry.object("web", "Deployment");
    assert_eq!(
        [
            &object["clusters"],
            &object["unknownClusters"],
            &object["mergedStatus"]["readyReplicas"]
        ],
        [3, 1, 6]
    );

    let stopped = skerry.pause("cluster-watcher");
    eventually(
        json!({"desired": 9, "ready": 0, "unknown": 9, "unplaced": 0}),
        || {
            skerry.ok("status web");
            skerry.json("status web")["replicas"].take()
        },
    );
    drop(stopped);
    skerry.ok("status web");
    eventually(6, || skerry.json("status web")["replicas"]["ready"].take());
    assert_eq!(
        skerry.fields("deployment/web", "/metadata/generation"),
        json!([1, 1, 1])
    );
}
