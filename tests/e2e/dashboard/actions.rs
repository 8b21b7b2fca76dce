//! Tests each action of the dashboard, with its role and without.

use serde_json::{Value, json};

use crate::harness::{browser::Browser, manifests::*, *};

const WEB: &str = "applications/acting/web";

fn release(tag: u32) -> [Value; 3] {
    let stages = json!([
        {"clusters": {"names": ["a"]}},
        {"clusters": {"names": ["b"]}, "approval": true, "soak": "0s"},
    ]);
    [
        image(deployment("web", 2), &format!("example:{tag}")),
        load_balancer("web", 80),
        policy(json!({"rollout": {"stages": stages}, "moveDelay": "0s"})),
    ]
}

/// Opens an action's dialog, and confirms once it has this preview.
#[track_caller]
fn act(browser: &Browser, label: &str, preview: &str) {
    browser.click_button(".actions >", label);
    confirm(browser, label, preview);
}

#[track_caller]
fn confirm(browser: &Browser, label: &str, preview: &str) {
    browser.await_text("dialog .preview", preview);
    browser.click_button("dialog", label);
    eventually("", || browser.text("dialog"));
}

/// Checks which actions the bearer of a role is offered for the application, a cluster and the fleet.
#[track_caller]
fn assert_offered(browser: &Browser, skerry: &Skerry, role: &str, expected: [&str; 3]) {
    let name = role.replace(':', "-").replace('*', "all");
    browser.sign_in(
        skerry,
        &skerry.create_token(&name, &format!("--role {role}")),
        "",
    );
    let views = [
        (WEB, "Policy rules"),
        ("clusters/a", "acting/web"),
        ("", "Approval"),
    ];
    for ((view, sign), expected) in views.into_iter().zip(expected) {
        browser.go(view);
        browser.await_text("main", sign);
        eventually(expected, || browser.text(".actions button"));
    }
}

#[test]
fn each_action_is_previewed_and_is_offered_only_to_its_role() {
    let skerry = Skerry::start("acting", &["a", "b"]);
    skerry.apply("web", &release(1));
    skerry.try_apply("web", &release(2)).unwrap();
    skerry.await_status(
        "web",
        "PROGRESSING",
        "run `skerry rollout approve web -n acting`",
    );
    let browser = Browser::start(&skerry.home);
    let edits = "Approve Pause rollout Scale Roll back Pause writes";
    assert_offered(&browser, &skerry, "viewer:*", ["", "", ""]);
    assert_offered(&browser, &skerry, "debugger:acting", ["", "", ""]);
    assert_offered(
        &browser,
        &skerry,
        "admin",
        [edits, "Cordon Drain Divert", "Freeze"],
    );
    assert_offered(&browser, &skerry, "editor:acting", [edits, "", ""]);

    let application = || skerry.json("get application web");
    let images = || skerry.fields("deployment/web", "/spec/template/spec/containers/0/image");
    browser.go(WEB);
    browser.await_text(".stages", "Stage 2 Awaiting approval b needs approval");
    assert!(!browser.text(".stages").contains("Stage 3"));
    act(&browser, "Pause rollout", "would be kept from b");
    assert_eq!(application()["rolloutPaused"], true);
    act(
        &browser,
        "Resume rollout",
        "would go on, through its stages, to b",
    );
    act(&browser, "Approve", "image: example:2");
    eventually(json!(["example:2", "example:2", null]), images);
    browser.await_text(
        "[aria-label=Rollout]",
        "Revision 2 has gone to every cluster",
    );

    browser.click_button(".actions >", "Scale");
    browser.run("document.querySelector('dialog input').select()");
    browser.press("6");
    browser.await_text("dialog .preview", "a 1 → 3 b 1 → 3");
    browser.assert_usable("scale");
    assert_eq!(
        application()["workloads"][0]["replicas"],
        2,
        "a preview changes nothing"
    );
    skerry.ok("scale web --replicas 4 --wait");
    browser.click_button("dialog", "Scale");
    browser.await_text("dialog [role=alert]", "Nothing was changed");
    confirm(&browser, "Scale", "a 2 → 3 b 2 → 3");
    eventually(json!({"a": 3, "b": 3}), || skerry.target("web"));

    // The application changes between the preview and the confirmation.
    browser.click_button(".actions >", "Roll back");
    browser.await_text("dialog .diff .added", "example:1");
    skerry.ok("scale web --replicas 4");
    browser.click_button("dialog", "Roll back");
    browser.await_text("dialog [role=alert]", "Nothing was changed");
    confirm(&browser, "Roll back", "Change Deployment/web in a, b");
    eventually(json!(["example:1", "example:1", null]), images);

    act(
        &browser,
        "Pause writes",
        "nothing of this application to a, b",
    );
    assert_eq!(application()["paused"], true);
    browser.click_button(".actions >", "Roll back");
    browser.await_text("dialog", "Writes are paused in every cluster.");
    browser.await_text("dialog [role=alert]", "choose a revision");
    browser.click_button("dialog", "Cancel");
    act(&browser, "Resume writes", "would write to a, b again");
    assert_eq!(application()["paused"], false);
    assert_says(
        skerry.ok("audit --actor token:editor-acting"),
        "RollbackApplication",
    );

    act_as_admin(&browser, &skerry);
}

fn act_as_admin(browser: &Browser, skerry: &Skerry) {
    let cluster = || skerry.json("get cluster b");
    skerry.await_status("web", "READY", "");
    browser.sign_in(skerry, &skerry.token(), "clusters/b");
    act(browser, "Divert", "acting/web Service/web 50% → 0%");
    assert_eq!(cluster()["diverted"], true);
    browser.await_text(".heading .badges", "Diverted");
    act(browser, "Undivert", "0% → 50%");

    act(browser, "Cordon", "Nothing would move.");
    assert_eq!(cluster()["spec"]["taints"][0]["key"], "skerry.dev/cordoned");
    eventually("Cordoned", || browser.text(".heading .badges"));
    act(browser, "Drain", "Moves Deployment/web a 2 → 4 b 2 → 0");
    eventually(0, || skerry.member("b").pods().len());
    act(browser, "Uncordon", "It would take applications again.");
    eventually("Ready", || browser.text(".heading .badges"));

    browser.go("");
    act(browser, "Freeze", "Nothing would be written to any cluster");
    browser.await_text(".frozen", "nothing is written to any member");
    act(browser, "Unfreeze", "Writes would resume");
    eventually("", || browser.text(".frozen"));
}
