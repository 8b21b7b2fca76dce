//! Tests that a new revision is rolled out stage by stage.

use serde_json::{Value, json};

use crate::harness::{manifests::*, observer::*, *};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// The Deployment `web` with six replicas and this image tag.
fn web(tag: &str) -> Value {
    image(deployment("web", 6), &format!("example:{tag}"))
}

/// The image tag of `web` in each member, separated by commas.
fn tags(skerry: &Skerry) -> String {
    skerry
        .fields("deployment/web", IMAGE)
        .to_string()
        .replace("example:", "")
        .replace(['"', '[', ']'], "")
}

/// Two rollout stages: `a` with a soak of one second, then `b` with the settings in `second`.
fn stages(second: Value) -> Value {
    json!([{"clusters": {"names": ["a"]}, "soak": "1s"}, with(second, "clusters.names", json!(["b"]))])
}

#[test]
fn a_bad_image_stops_at_the_first_stage_and_rolls_back() {
    let skerry = Skerry::up("bad-image", &CLUSTERS);
    let rules = policy(
        json!({"rollout": {"stages": stages(json!({})), "timeout": "20s", "rollbackOnFailure": true}}),
    );
    skerry.apply("web", &[web("1"), rules]);
    let fewest = fewest_ready(&skerry, || {
        // Until the aggregator is back, all that the planner has heard of the first stage is that
        // it is healthy.
        let lagging = skerry.pause("status-aggregator");
        skerry.try_apply("web", &[web("missing")]).unwrap();
        eventually("missing,1,1", || tags(&skerry));
        drop(lagging);
        skerry.await_status(
            "web",
            "FAILED",
            "stage 1 of 3: rolled back to revision 1, since it was not healthy in a within 20s",
        );
        eventually("1,1,1", || tags(&skerry));
    });
    assert_eq!(
        (
            fewest,
            skerry.fields("deployment/web", "/metadata/generation")
        ),
        (6, json!([3, 1, 1]))
    );
    assert_says(
        skerry.ok("history web"),
        "cannot pull the image example:missing",
    );

    skerry.apply("web", &[web("3")]);
    assert_eq!(tags(&skerry), "3,3,3");
    assert_says(
        skerry.ok("rollback web --wait"),
        "rolled back to revision 1, as revision 4",
    );
}

#[test]
fn a_stage_waits_for_approval_while_scaling_moves_and_repair_go_on() {
    let skerry = Skerry::start("approval", &["a", "b"]);
    let located = json!([{"target": {"kind": "Deployment"}, "patch": {"metadata": {"labels": {"at": "${cluster.name}"}}}}]);
    let rules = policy(
        json!({"rollout": {"stages": stages(json!({"approval": true}))}, "overrides": located, "moveDelay": "0s"}),
    );
    skerry.apply("web", &[web("1"), rules]);
    assert_says(
        skerry.try_apply("web --wait", &[web("2")]).unwrap_err(),
        "stage 2 of 3: waiting for approval; run `skerry rollout approve web -n ",
    );
    assert_eq!(tags(&skerry), "2,1,null");

    skerry.join("c", "");
    skerry.ok("scale web --replicas 9");
    skerry
        .member("b")
        .kubectl("set image deployment/web main=example:by-hand");
    eventually(([3, 3, 3], "2,1,1".to_owned()), || {
        (ready_in_each(&skerry), tags(&skerry))
    });
    assert_eq!(
        skerry.fields("deployment/web", "/metadata/labels/at"),
        json!(CLUSTERS)
    );

    skerry.ok("rollout pause web");
    skerry.await_status(
        "web",
        "PROGRESSING",
        "paused; `skerry rollout resume` goes on",
    );
    skerry.ok("rollout resume web");
    skerry.ok("rollout approve web --wait");
    assert_eq!(tags(&skerry), "2,2,2");
    assert_says(skerry.ok("history web"), "stage 2 of revision 2 approved");
}

#[test]
fn an_update_with_no_room_to_surge_says_so() {
    let skerry = Skerry::start("surge", &["a"]);
    pool::add_node(&skerry, "a", "full", "2", |node| node);
    let web = pool::pooled(&skerry, "web", 2, json!({"cpu": 1}), json!({}));
    skerry.apply("web", std::slice::from_ref(&web));
    skerry.try_apply("web", &[image(web, "example:2")]).unwrap();
    skerry.await_status(
        "web",
        "DEGRADED",
        "its update is blocked, with no room to surge",
    );
}

#[test]
fn a_restart_waits_for_the_windows_runs_no_hook_and_is_not_undone_by_an_apply() {
    let skerry = Skerry::start("restart-app", &["a", "b"]);
    let always = json!({"kind": "deny", "schedule": "* * * * *", "duration": "1h", "clusters": {"names": ["b"]}});
    let hook = annotated(job(json!({})), json!({"helm.sh/hook": "pre-upgrade"}));
    let objects = [
        web("1"),
        hook,
        policy(json!({"rollout": {"windows": [always]}})),
    ];
    let generations = || skerry.fields("deployment/web", "/metadata/generation");
    skerry.apply("web", &objects);

    assert_says(skerry.ok("restart web"), "as revision 2");
    skerry.await_status("web", "PROGRESSING", "the policy's windows keep it from b");
    assert_eq!(generations(), json!([2, 1, null]));
    skerry.ok("rollout override-windows web --wait");
    assert_eq!(generations(), json!([2, 2, null]));
    assert_says(
        skerry.ok("history web"),
        "the windows are overridden for revision 2",
    );
    assert!(!skerry.member("a").has("job/work"));
    assert_says(skerry.apply("web", &objects), "unchanged");
    assert_says(
        skerry.run("rollback web", "").unwrap_err(),
        "no earlier revision",
    );

    skerry.try_apply("web", &[web("2")]).unwrap();
    let running = || {
        let images = skerry.json("get images")["images"].clone();
        let each = images.as_array().unwrap().iter();
        json!(
            each.map(|one| [&one["image"], &one["clusters"]])
                .collect::<Vec<_>>()
        )
    };
    let three = json!({"ready": 3, "total": 3});
    eventually(
        json!([["example:1", {"b": three}], ["example:2", {"a": three}]]),
        running,
    );
}
