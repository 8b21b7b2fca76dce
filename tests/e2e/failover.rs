//! Tests of what happens to replicas when a cluster stops answering.

use serde_json::{Value, json};

use crate::harness::{manifests::*, observer::*, *};

/// A policy that fails over once a cluster has been lost for `time`.
fn after(time: &str) -> Value {
    policy(json!({"failover": {"after": time}, "moveDelay": "0s"}))
}

/// Waits until Skerry reports that `cluster` is not ready.
fn await_loss(skerry: &Skerry, cluster: &str) {
    eventually(false, || {
        skerry.json(&format!("get cluster {cluster}"))["health"]["ready"].clone()
    });
}

#[test]
pub fn a_hung_clusters_replicas_start_elsewhere_and_it_is_cleaned_up_when_it_returns() {
    let skerry = Skerry::start("hang", &["b"]);
    let link = Link::join(&skerry, "a");
    let prefer_a = with(
        with(after("2s"), "spec.clusters.names", json!(["a"])),
        "spec.fallbacks",
        json!([{}]),
    );
    skerry.apply("web", &[deployment("web", 3), prefer_a]);
    skerry.apply(
        "pinned",
        &[
            config_map("pinned", "1"),
            with(
                with(after("2s"), "spec.clusters.names", json!(["a"])),
                "metadata.name",
                "pin",
            ),
        ],
    );
    let uid = skerry
        .member("a")
        .field("configmap/pinned", "/metadata/uid");
    let foreseen = skerry.json("simulate --lose a");
    assert_eq!(
        [
            &foreseen["removed"],
            &foreseen["applications"][0]["strandedIn"]
        ],
        [&json!(3), &json!(["a"])]
    );

    link.hang();
    skerry.await_status("web", "READY", "removal pending on a");
    assert_eq!(
        skerry.target("web"),
        foreseen["applications"][1]["plan"]["workloads"][0]["replicas"]
    );
    assert_eq!(ready_in_each(&skerry), [3, 3, 0]);
    assert_says(skerry.ok("status web"), "ready 3/3, 3 unknown");
    assert_says(skerry.ok("history web"), "failed over from a");
    assert_says(skerry.ok("status"), "1/2 ready; not ready: a\n");

    link.mend();
    eventually([0, 3, 0], || ready_in_each(&skerry));
    eventually("", || skerry.json("status web")["message"].clone());
    skerry.await_status("pinned", "READY", "");
    assert_eq!(
        skerry
            .member("a")
            .field("configmap/pinned", "/metadata/uid"),
        uid
    );
}

#[test]
fn losing_most_of_the_fleet_stops_failover_until_an_operator_says_so() {
    let skerry = Skerry::start("majority", &["c"]);
    let links = ["a", "b"].map(|name| Link::join(&skerry, name));
    skerry.apply("web", &[deployment("web", 6), after("10s")]);
    for link in &links {
        link.cut();
    }
    skerry.await_status(
        "web",
        "DEGRADED",
        "failover from a, b is stopped, since more than half of the fleet is unreachable",
    );
    assert_says(skerry.ok("status"), "Alert: failover from a, b is stopped");

    assert_says(
        skerry.run("failover proceed c", "").unwrap_err(),
        "c is not among the unreachable",
    );
    skerry.ok("failover proceed a");
    eventually(json!({"b": 2, "c": 4}), || skerry.target("web"));
    assert_says(skerry.ok("status"), "Alert: failover from b is stopped");
}

#[test]
fn an_unreachable_cluster_keeps_its_share_and_can_be_removed_but_not_purged() {
    let skerry = Skerry::start("patient", &[]);
    let link = Link::join(&skerry, "a");
    skerry.apply("web", &[deployment("web", 5)]);
    skerry.join("b", "");
    link.cut();
    await_loss(&skerry, "a");
    skerry.ok("scale web --replicas 10");
    eventually([5, 5, 0], || ready_in_each(&skerry));
    assert_eq!(skerry.target("web"), json!({"a": 5, "b": 5}));

    assert_says(
        skerry.run("cluster remove a --purge", "").unwrap_err(),
        "a is unreachable, so nothing in it can be deleted",
    );
    skerry.ok("cluster remove a");
    eventually([5, 10, 0], || ready_in_each(&skerry));
}

#[test]
fn replicas_that_stay_unready_in_one_cluster_move_if_the_policy_says_so() {
    let skerry = Skerry::start("ailing", &["a", "b"]);
    let broken = json!({"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "example:unready"});
    let overrides = json!([{"clusters": {"names": ["b"]}, "jsonPatch": [broken]}]);
    let rules = policy(
        json!({"failover": {"unhealthyAfter": "3s"}, "overrides": overrides, "moveDelay": "0s"}),
    );
    skerry.apply("web", &[deployment("web", 4), rules]);
    assert_eq!(skerry.target("web"), json!({"a": 4}));
    assert_says(
        skerry.ok("history web"),
        "pods of Deployment/web stayed unready in b",
    );
}
