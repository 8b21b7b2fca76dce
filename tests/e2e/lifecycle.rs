//! Tests of an application's lifecycle, from the first apply to its deletion.

use serde_json::{Value, json};
use skerry_sandbox::UNREADY_TAG;

use crate::harness::{manifests::*, *};

/// The value at the JSON pointer `field` of the Deployment `web` in each cluster.
fn counts(skerry: &Skerry, field: &str) -> [Value; 3] {
    ["a", "b", "c"].map(|name| {
        skerry
            .member(name)
            .get("deployment/web")
            .pointer(field)
            .cloned()
            .unwrap_or_default()
    })
}

/// `disturb` runs right after each change is acknowledged, while the services are at work on it.
fn nine_then_twelve_then_none(name: &str, disturb: impl Fn(&Skerry)) {
    let skerry = Skerry::up(name, &["a", "b", "c"]);
    let application = [
        deployment("web", 9),
        config_map("settings", "1"),
        two_to_one(),
    ];

    skerry.try_apply("web", &application).unwrap();
    disturb(&skerry);
    assert_says(skerry.apply("web", &application), "web: unchanged");
    assert_eq!(
        counts(&skerry, "/status/readyReplicas"),
        [json!(6), json!(3), json!(null)]
    );

    skerry.ok("scale web --replicas 12");
    disturb(&skerry);
    skerry.ok("scale web --replicas 12 --wait");
    assert_eq!(
        counts(&skerry, "/status/readyReplicas"),
        [json!(8), json!(4), json!(null)]
    );
    assert_eq!(
        counts(&skerry, "/metadata/generation"),
        [json!(2), json!(2), json!(null)],
        "each was written twice"
    );
    let status = skerry.json("status web");
    assert_eq!(
        status["replicas"],
        json!({"desired": 12, "ready": 12, "unknown": 0, "unplaced": 0})
    );
    assert_eq!(status["objects"][1]["mergedStatus"]["readyReplicas"], 12);

    let history = skerry.json("history web");
    let decisions = history["decisions"].as_array().unwrap().iter();
    let decisions = decisions.map(|d| {
        json!([
            d["cause"]["message"],
            d["cause"]["actor"],
            d["workloads"][0]["target"]
        ])
    });
    let scaled = json!(["Deployment/web scaled from 9 to 12", "admin", {"a": 8, "b": 4}]);
    assert_eq!(
        decisions.collect::<Vec<_>>(),
        [json!(["created", "admin", {"a": 6, "b": 3}]), scaled]
    );

    skerry.ok("delete web");
    disturb(&skerry);
    skerry.ok("delete web --ignore-not-found --wait");
    for member in ["a", "b"].map(|name| skerry.member(name)) {
        assert_eq!(
            member.kubectl("get deployment/web configmap/settings --ignore-not-found"),
            ""
        );
        eventually("", || member.kubectl("get pods -o name"));
    }
    assert_eq!(skerry.json("get applications"), json!({"applications": []}));
    assert_eq!(
        skerry.json("history web")["decisions"][2]["cause"]["kind"],
        "KIND_DELETED"
    );
}

#[test]
fn replicas_divide_scale_and_go() {
    nine_then_twelve_then_none("undisturbed", |_| {});
}

#[test]
fn killing_the_planner_changes_nothing() {
    nine_then_twelve_then_none("kill-planner", |skerry| skerry.kill("planner"));
}

#[test]
fn killing_the_reconciler_changes_nothing() {
    nine_then_twelve_then_none("kill-reconciler", |skerry| skerry.kill("reconciler"));
}

#[test]
fn killing_the_cluster_watcher_changes_nothing() {
    nine_then_twelve_then_none("kill-watcher", |skerry| skerry.kill("cluster-watcher"));
}

#[test]
fn killing_the_status_aggregator_changes_nothing() {
    nine_then_twelve_then_none("kill-aggregator", |skerry| skerry.kill("status-aggregator"));
}

#[test]
fn a_restart_and_a_reordered_policy_move_nothing_and_write_nothing() {
    let mut skerry = Skerry::up_on(None, "stable", &["a", "b"]);
    skerry.apply("web", &[deployment("web", 3), only(&["a", "b"])]);
    let before = (
        counts(&skerry, "/metadata/resourceVersion"),
        skerry.json("history web"),
    );

    skerry.restart();
    skerry.apply("web", &[only(&["b", "a"])]);
    skerry.apply("later", &[config_map("later", "1")]);
    assert_eq!(
        (
            counts(&skerry, "/metadata/resourceVersion"),
            skerry.json("history web")
        ),
        before
    );
}

#[test]
fn a_move_keeps_the_old_replicas_until_the_new_ones_are_ready() {
    let skerry = Skerry::start("move", &["a", "b"]);
    skerry.apply("web", &[deployment("web", 2), only(&["a"])]);

    let bad = with(
        deployment("web", 2),
        "spec.template.spec.containers.0.image",
        format!("example{UNREADY_TAG}"),
    );
    let error = skerry
        .try_apply("web --wait --timeout 3s", &[bad, only(&["b"])])
        .unwrap_err();
    assert_says(error, "gave up waiting");
    skerry.await_status("web", "PROGRESSING", "b: Deployment/web: 0 of 2 available");
    assert_eq!(counts(&skerry, "/status/readyReplicas")[0], 2);

    skerry.apply("web", &[deployment("web", 2)]);
    eventually([json!(null), json!(2), json!(null)], || {
        counts(&skerry, "/status/readyReplicas")
    });
}

#[test]
fn stateful_workloads_run_whole_and_duplicates_extend_to_a_new_cluster() {
    let skerry = Skerry::start("whole", &["a", "b"]);
    skerry.apply("db", &[with(deployment("db", 5), "kind", "StatefulSet")]);
    let home = skerry.target("db");
    assert_eq!(home.as_object().unwrap().values().collect::<Vec<_>>(), [5]);

    skerry.apply(
        "web",
        &[
            deployment("web", 2),
            policy(json!({"replicas": {"strategy": "Duplicate"}})),
        ],
    );
    skerry.join("c", "");
    eventually([2, 2, 2], || counts(&skerry, "/status/readyReplicas"));
    assert_eq!(
        skerry.json("history web")["decisions"][1]["cause"]["message"],
        "cluster c joined"
    );
    assert_eq!(skerry.target("db"), home);
}

#[test]
fn a_removed_cluster_keeps_its_objects_and_its_replicas_are_placed_again() {
    let skerry = Skerry::start("removed", &["a", "b"]);
    skerry.apply("web", &[deployment("web", 4)]);
    skerry.ok("cluster remove b");
    eventually([json!(4), json!(2), json!(null)], || {
        counts(&skerry, "/status/readyReplicas")
    });
    skerry.ok("delete web --wait");
    assert_eq!(
        counts(&skerry, "/spec/replicas"),
        [json!(null), json!(2), json!(null)]
    );
}

#[test]
fn a_finished_job_is_not_run_again_when_it_disappears() {
    let skerry = Skerry::up("job", &["a"]);
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "example:1"}]});
    let spec = json!({"ttlSecondsAfterFinished": 1, "template": {"spec": pod}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}, "spec": spec});
    skerry.apply("web", &[job.clone(), config_map("settings", "1")]);
    eventually(Value::Null, || skerry.member("a").get("job/migrate"));

    skerry.kill("reconciler");
    skerry.apply("web", &[job, config_map("settings", "2")]);
    let events = skerry
        .member("a")
        .kubectl("get events --field-selector reason=SuccessfulCreate -o name");
    assert_eq!(events.lines().count(), 1);
}
