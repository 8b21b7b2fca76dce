//! Tests of drains, cordons and rebalancing. Every move starts the new replicas before it removes
//! the old ones.

use serde_json::{Value, json};

use crate::harness::{manifests::*, observer::*, *};

/// A policy that moves replicas with no delay.
fn prompt() -> Value {
    policy(json!({"moveDelay": "0s"}))
}

#[test]
fn a_drain_never_takes_the_ready_count_below_the_desired_one() {
    let skerry = Skerry::start("drain", &CLUSTERS);
    skerry.apply(
        "web",
        &[
            image(deployment("web", 9), "example:slow"),
            budget("maxUnavailable", 1),
            prompt(),
        ],
    );
    assert_eq!(
        fewest_ready(&skerry, || _ = skerry.ok("cluster drain a --wait")),
        9
    );
    assert_eq!(skerry.member("a").get("deployment/web"), Value::Null);

    skerry.ok("cluster uncordon a");
    skerry.ok("cluster cordon b");
    assert_says(skerry.ok("get clusters"), "Ready, cordoned");
    let foreseen = skerry.json("rebalance web --dry-run")["applications"][0]["plan"]["workloads"]
        [0]["replicas"]
        .take();
    assert_eq!(
        fewest_ready(&skerry, || _ = skerry.ok("rebalance web --wait")),
        9
    );
    assert_eq!(
        [skerry.target("web"), foreseen],
        [
            json!({"a": 3, "b": 3, "c": 3}),
            json!({"a": 3, "b": 3, "c": 3})
        ]
    );

    assert_eq!(
        fewest_ready(&skerry, || _ = skerry.ok("cluster remove c --purge")),
        9
    );
    assert_eq!(
        skerry.member("c").kubectl("get deployments,pdb -o name"),
        ""
    );
}

#[test]
fn a_drain_with_nowhere_to_go_is_blocked_and_says_why() {
    let skerry = Skerry::start("blocked", &["a", "b"]);
    skerry.apply("web", &[deployment("web", 3), only(&["a"])]);
    assert_says(
        skerry.ok("cluster drain a --dry-run"),
        "3 would fit nowhere",
    );
    assert_says(
        skerry
            .run("cluster drain a --wait --timeout 2s", "")
            .unwrap_err(),
        "Still in a: blocked/web",
    );
    skerry.await_status(
        "web",
        "DEGRADED",
        "the move out of a is blocked: no cluster can take it: of 2 clusters, 1 is not named, 1 is tainted",
    );
    assert_eq!(ready_in_each(&skerry), [3, 0, 0]);
}

#[test]
fn a_destination_that_is_never_ready_costs_no_replica() {
    let skerry = Skerry::start("never", &["a", "b"]);
    let broken = json!({"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "example:unready"});
    let rules = with(
        only(&["a"]),
        "spec.overrides",
        json!([{"clusters": {"names": ["b"]}, "jsonPatch": [broken]}]),
    );
    skerry.apply("web", &[deployment("web", 10), rules.clone()]);
    let fewest = fewest_ready(&skerry, || {
        skerry
            .try_apply(
                "web",
                &[with(rules, "spec.clusters.names", json!(["a", "b"]))],
            )
            .unwrap();
        eventually(5, || {
            skerry
                .member("b")
                .field("deployment/web", "/status/unavailableReplicas")
        });
        skerry.await_status("web", "PROGRESSING", "a: keeping extra replicas");
    });
    assert_eq!(
        (fewest, skerry.target("web")),
        (10, json!({"a": 5, "b": 5}))
    );
}

#[test]
fn a_cron_job_beside_a_divided_deployment_runs_in_one_cluster() {
    let skerry = Skerry::start("billing", &CLUSTERS);
    let schedule =
        json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job(json!({}))["spec"]}});
    skerry.apply(
        "shop",
        &[
            deployment("web", 6),
            object("batch/v1", "CronJob", "billing", schedule),
        ],
    );
    assert_eq!(ready_in_each(&skerry), [2, 2, 2]);
    assert_eq!(
        skerry
            .fields("cronjob/billing", "/kind")
            .to_string()
            .matches("CronJob")
            .count(),
        1
    );
}

#[test]
fn deleting_spares_the_namespace_and_others_claims_and_purges_only_when_asked() {
    let skerry = Skerry::start("spared", &["a"]);
    let claim = |name| {
        object(
            "v1",
            "PersistentVolumeClaim",
            name,
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}),
        )
    };
    skerry.apply(
        "web",
        &[
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "spared"}}),
            deployment("web", 1),
        ],
    );
    skerry.apply("db", &[claim("ours")]);
    skerry.member("a").create(&[claim("theirs")]);
    skerry.ok("delete web --wait");
    skerry.ok("delete db --purge --wait");
    eventually("persistentvolumeclaim/theirs\n", || {
        skerry.member("a").kubectl("get deployments,pvc -o name")
    });
    assert_eq!(
        skerry
            .member("a")
            .field("namespace/spared", "/status/phase"),
        "Active"
    );
}
