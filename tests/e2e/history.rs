//! Tests of an application's history: listing changes, rolling back, and pruning old entries.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

/// The Secret `db` with this password.
fn secret(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": value}})
}

#[test]
fn history_shows_what_changed_and_a_rollback_keeps_the_counts() {
    let skerry = Skerry::start("history", &["a"]);
    let member = skerry.member("a");
    skerry.apply(
        "web",
        &[
            deployment("web", 2),
            deployment("old", 1),
            secret("hunter2"),
        ],
    );
    skerry.ok("scale web old --replicas 3 --wait");
    let then = Timestamp::now();
    skerry.apply(
        "web",
        &[
            image(deployment("web", 4), "example:2"),
            secret("swordfish"),
        ],
    );
    let diff = skerry.ok("history web --diff");
    for expected in [
        "Decision 3, revision 2:",
        "image: example:1\n+",
        "--- Secret/db in history\nthe value of password changed",
    ] {
        assert_says(diff.replace('"', ""), expected);
    }
    assert!(!diff.contains("hunter2") && !diff.contains("swordfish"));
    assert_eq!(
        skerry.json(&format!("get placement web --at {then}"))["workloads"][1]["target"],
        json!({"a": 2})
    );
    assert_eq!(
        skerry.json("get placements --at 1h"),
        json!({"placements": []})
    );

    assert_says(
        skerry.run("rollback web --to 9", "").unwrap_err(),
        "revision 9 of history/web does not exist",
    );
    assert_says(
        skerry.ok("rollback web --to 1 --wait"),
        "rolled back to revision 1, as revision 3",
    );
    assert_eq!(
        member.field("deployment/web", "/spec/template/spec/containers/0/image"),
        "example:1"
    );
    assert_eq!(
        ["web", "old"].map(|name| member.field(&format!("deployment/{name}"), "/spec/replicas")),
        [4, 3]
    );
}

/// The value of `field` in each revision of the application's history.
fn revisions(skerry: &Skerry, app: &str, field: &str) -> Value {
    let history = skerry.json(&format!("history {app}"));
    history["revisions"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|revision| revision[field].clone())
        .collect()
}

/// The message and actor of the last decision in the application's history.
fn last_cause(skerry: &Skerry, app: &str) -> Value {
    let history = skerry.json(&format!("history {app}"));
    let cause = history["decisions"]
        .as_array()
        .and_then(|all| all.last())
        .map(|last| &last["cause"]);
    cause.map_or(Value::Null, |cause| {
        json!([cause["message"], cause["actor"]])
    })
}

#[test]
fn a_rollback_goes_to_the_last_healthy_revision_and_a_retry_changes_nothing() {
    let skerry = Skerry::start("last-healthy", &["a"]);
    let apply_bad = |app: &str, revision: u32| {
        let bad = with(
            image(deployment(app, 1), "example:missing"),
            "spec.revisionHistoryLimit",
            revision,
        );
        skerry.try_apply(app, &[bad]).unwrap();
        skerry.await_status(app, "DEGRADED", "cannot pull the image");
    };
    skerry.apply("web", &[deployment("web", 1)]);
    for revision in [2, 3] {
        apply_bad("web", revision);
    }
    assert_says(
        skerry.ok("rollback web"),
        "rolled back to revision 1, as revision 4",
    );
    assert_says(skerry.ok("rollback web --wait"), "already as in revision 1");
    assert_says(skerry.ok("rollback web"), "already as in revision 1");
    let outcomes = revisions(&skerry, "web", "outcome")
        .to_string()
        .replace("REVISION_OUTCOME_", "");
    assert_eq!(outcomes, r#"["HEALTHY","UNHEALTHY","UNHEALTHY","HEALTHY"]"#);

    for revision in [1, 2] {
        apply_bad("never", revision);
    }
    assert_says(
        skerry.run("rollback never", "").unwrap_err(),
        "is known to have been healthy",
    );
    assert_says(
        skerry.ok("rollback never --to 1"),
        "rolled back to revision 1, as revision 3",
    );
}

#[test]
fn history_names_whoever_made_a_revision_changed_a_policy_or_drained_a_cluster() {
    let skerry = Skerry::up("authors", &["a", "b"]);
    let ann = skerry.as_bearer(&skerry.create_token("ann", "--role admin"));
    let bob = skerry.as_bearer(&skerry.create_token("bob", "--role admin"));
    let gated = |approval: bool| {
        policy(json!({"moveDelay": "0s", "rollout": {"stages": [{"approval": approval}]}}))
    };
    skerry.apply("web", &[deployment("web", 2), gated(true)]);
    bob.run("policy apply -f -", &gated(false).to_string())
        .unwrap();
    eventually(
        json!(["policy rules changed in rollout", "token:bob"]),
        || last_cause(&skerry, "web"),
    );

    // The planning loop waits for a cluster-watcher that hangs, and so takes two of these changes
    // at once.
    let hanging = skerry.pause("cluster-watcher");
    skerry.ok("scale web --replicas 3");
    ann.try_apply("web", &[image(deployment("web", 3), "example:2")])
        .unwrap();
    bob.ok("scale web --replicas 4");
    drop(hanging);
    skerry.ok("scale web --replicas 4 --wait");
    let history = skerry.json("history web");
    let first_of_second = history["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|revision| revision["revision"] == "2")
        .unwrap();
    assert_eq!(first_of_second["cause"]["actor"], "token:ann");
    assert_eq!(
        revisions(&skerry, "web", "author"),
        json!(["admin", "token:ann"])
    );

    ann.ok("cluster drain a --confirm");
    eventually(json!(["cluster a was drained", "token:ann"]), || {
        last_cause(&skerry, "web")
    });
    skerry.ok("cluster uncordon a");
    eventually(true, || {
        skerry
            .ok("status web")
            .contains("`skerry rebalance web` divides them afresh")
    });
    assert_says(
        skerry.ok("explain web"),
        "the policy would now give a=2, b=2",
    );
}

#[test]
fn a_diff_names_a_changed_secret_key_beside_other_changes_and_no_number_is_used_twice() {
    let skerry = Skerry::start("numbers", &["a"]);
    let labelled = |password, team| {
        with(
            with(secret(password), "stringData.user", "app"),
            "metadata.labels.team",
            team,
        )
    };
    skerry.apply("db", &[labelled("hunter2", "red")]);
    skerry.apply("db", &[labelled("swordfish", "blue")]);
    let diff = skerry.ok("history db --diff");
    assert_says(&diff, "team: blue");
    assert_says(&diff, "the value of password changed");
    assert!(
        !diff.contains("value of user") && !diff.contains("swordfish"),
        "{diff}"
    );

    skerry.ok("delete db --orphan --wait");
    skerry
        .try_apply("db --adopt --wait", &[labelled("swordfish", "blue")])
        .unwrap();
    assert_eq!(skerry.json("status db")["revision"], "3");
}

#[test]
fn retention_forgets_the_past_and_never_what_is_in_force() {
    let skerry = Skerry::start("retention", &["a", "b"]);
    let gated = policy(
        json!({"rollout": {"stages": [{"clusters": {"names": ["a"]}}, {"approval": true}]}}),
    );
    skerry.apply("gone", &[config_map("gone", "1")]);
    skerry.ok("delete gone --wait");
    skerry.apply("web", &[config_map("settings", "1"), gated]);
    for value in ["2", "3"] {
        skerry
            .try_apply("web --wait", &[config_map("settings", value)])
            .unwrap_err();
    }
    skerry.ok("retention --period 0s --decisions 1");
    let counts = || {
        [
            "SELECT count(*) FROM decisions",
            "SELECT count(*) FROM revisions",
            "SELECT count(*) FROM manifests",
        ]
        .map(|query| skerry.count(query))
    };
    eventually([1, 2, 2], counts);
    skerry.member("b").kubectl("delete configmap settings");
    eventually(json!(["3", "1", null]), || {
        skerry.fields("configmap/settings", "/data/key")
    });
}
