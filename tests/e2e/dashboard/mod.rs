//! Tests of the web dashboard, in headless Chromium.

mod actions;
mod finding;
mod outage;
mod sign_in;

use serde_json::json;
use skerry_sandbox::simulated::Behavior;

use crate::harness::{browser::Browser, manifests::*, *};

const REPLICAS: &str = "[aria-label='Replicas by cluster'] .lanes";
const ATTENTION: &str = "[aria-label='Needs attention']";

/// The URL that `skerry dashboard` prints.
fn link(skerry: &Skerry) -> String {
    skerry.json("dashboard")["url"].as_str().unwrap().into()
}

#[test]
fn a_scale_up_a_lost_cluster_and_a_restart_of_the_aggregator_show_with_no_reload() {
    let skerry = Skerry::up("wall", &["a"]);
    let cable = Link::join(&skerry, "b");
    skerry.apply(
        "web",
        &[
            deployment("web", 3),
            budget("maxUnavailable", 1),
            two_to_one(),
        ],
    );
    let browser = Browser::start(&skerry.home);
    let aggregator = skerry.address("status-aggregator");
    browser.open(&format!(
        "http://{aggregator}/#{}",
        link(&skerry).split_once('#').unwrap().1
    ));
    browser.await_text(".totals", "3 of 3 replicas ready");
    browser.await_text(".regions", "2/2 ready CPU");
    browser.await_text(".heading", "All well");
    skerry.ok("freeze");
    browser.await_text(".heading", "Needs attention");
    browser.await_text(".frozen", "The fleet is frozen");
    skerry.ok("unfreeze");
    browser.await_text(ATTENTION, "Nothing needs attention.");
    assert_eq!(
        browser.run("window.first = true; return location.hash"),
        "#/",
        "the token leaves the address bar"
    );

    browser.press("/");
    browser.press("WEB\n");
    browser.await_text(REPLICAS, "a 2/2 rev 1 Ready b 1/1 rev 1 Ready");
    browser.await_text(
        "[aria-label='Disruption budget']",
        "lets 1 pod be down in the whole fleet",
    );
    browser.await_text("[aria-label='Why these clusters']", "a Chosen");
    skerry.ok("scale web --replicas 6");
    browser.await_text(REPLICAS, "a 4/4 rev 1 Ready b 2/2 rev 1 Ready");
    browser.await_text(".timeline", "a 2 → 4 b 1 → 2");

    browser.click(".lanes a[href$='/b']");
    browser.await_text("[aria-label='What runs here']", "wall/web Ready 2/2");
    browser.await_text(
        "[aria-label='If it were lost']",
        "Fails over Deployment/web a 4 → 6 b 2 → 0",
    );
    browser.press("f");
    cable.cut();
    browser.await_text(ATTENTION, "Unreachable b");
    browser.await_text(".totals", "4 ready 2 unknown");

    let paused = skerry.pause("status-aggregator");
    browser.await_text(".outage", "Not live");
    assert_says(browser.text(".totals"), "4 of 6 replicas ready");
    skerry.kill("status-aggregator");
    drop(paused);
    cable.mend();
    skerry.ok("scale web --replicas 9");
    browser.await_text(".totals", "9 of 9 replicas ready");
    browser.await_text(".top .link", "Live");
    eventually("", || browser.text(".outage, .notice"));
    assert_eq!(browser.run("return window.first"), true);
    let asked =
        browser.run("return [...new Set(performance.getEntriesByType('resource').map(entry => new URL(entry.name).host))]");
    assert_eq!(asked, json!([aggregator]));
}

#[test]
fn markup_from_users_and_from_members_shows_as_text() {
    let skerry = Skerry::start("markup", &[]);
    let markup = "<img src=x onerror=alert(1)><u>&lt;</u>";
    let fleet = simulated::join(&skerry, 1, Default::default());
    skerry.apply("web", &[deployment("web", 1)]);
    fleet.members[0].set_behavior(Behavior::Refusing(format!("member {markup}")));
    let marked = with(
        deployment("web", 1),
        "metadata.annotations.note",
        format!("annotation {markup}"),
    );
    skerry
        .try_apply(
            "web",
            &[with(
                marked,
                "spec.template.metadata.labels.tier",
                format!("label {markup}"),
            )],
        )
        .unwrap();
    let error = skerry.run("cluster label sim-0 tier=<u>", "").unwrap_err();
    assert_says(error, "label");

    let browser = Browser::start(&skerry.home);
    let shows = |selector: &str, text: &str| {
        browser.await_text(selector, &format!("{text} {markup}"));
        assert_eq!(
            browser.run("return document.querySelectorAll('main img, main u').length"),
            0
        );
    };
    browser.open(&link(&skerry));
    shows(ATTENTION, "member");
    browser.click("a[href='#/applications/markup/web']");
    shows(REPLICAS, "member");
    browser.click(".timeline summary");
    shows(".diff .added", "annotation");
    shows(".diff .added", "label");
    browser.run(&format!(
        "location.hash = '/clusters?region=' + encodeURIComponent({})",
        json!(format!("link {markup}"))
    ));
    shows(".filters", "link");

    let forced = "try { document.body.innerHTML = '<u>' } catch (error) { return error.name }";
    assert_eq!(
        browser.run(forced),
        "TypeError",
        "the page's policy would stop a mistake too"
    );
}

#[test]
fn a_reader_signs_in_sees_only_their_namespace_and_is_signed_out_when_the_token_is_revoked() {
    let skerry = Skerry::up("reader", &[]);
    let browser = Browser::start(&skerry.home);
    let origin = format!("http://{}/", skerry.address("planner"));
    browser.open(&format!("{origin}#/applications?q=app-"));
    browser.await_text("h1", "Sign in");
    browser.press("skerry_wrong\n");
    browser.await_text(
        "[role=alert]",
        "Not signed in: the token is not valid; was it revoked?",
    );
    assert!(!browser.text("[role=alert]").contains("?."));
    // The focus is still in the field, with the wrong token selected.
    browser.press(&format!(
        " {} \n",
        skerry.create_token("reader", "--role viewer:reader")
    ));
    browser.await_text("main", "No application matches.");

    let _fleet = simulated::join(&skerry, 1, Default::default());
    let client = skerry.client();
    for app in (10..70)
        .map(|i| format!("reader/app-{i}"))
        .chain(["bank/app-0".into()])
    {
        RUNTIME
            .block_on(simulated::apply(
                &client,
                &app,
                &[config_map(app.split_once('/').unwrap().1, "1")],
            ))
            .unwrap();
    }
    eventually(
        json!([{"state": "STATE_READY", "applications": 61}]),
        || skerry.json("status")["states"].clone(),
    );
    let listed = |range: std::ops::Range<i32>| {
        range
            .map(|i| format!("reader/app-{i}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    eventually(listed(10..60), || browser.text("tbody a"));
    browser.await_text(".pager", "60 applications · page 1");
    browser.click(".pager [rel=next]");
    eventually(listed(60..70), || browser.text("tbody a"));
    assert_eq!(
        browser.run("return document.activeElement.ariaLabel"),
        "Applications"
    );
    browser.click(".pager [rel=prev]");
    eventually(listed(10..60), || browser.text("tbody a"));

    browser.click("a[href$='/app-55']");
    browser.await_text("h1", "app-55");
    browser.run("history.back()");
    let is_in_view = "const link = document.querySelector('a[href$=\"/app-55\"]');
        return scrollY > 0 && link?.getBoundingClientRect().top < innerHeight";
    eventually(json!(true), || browser.run(is_in_view));

    browser.open(&format!("{origin}#/applications/bank/app-0"));
    browser.await_text("main", "this takes the role viewer in the namespace bank");
    browser.await_text(".top .link", "No access");
    assert_eq!(browser.text(".outage"), "");

    browser.open(&format!("{origin}#/?token=skerry_wrong"));
    browser.await_text(".outage", "You are still signed in as before");
    browser.await_text(".heading", "All well in your namespaces");

    skerry.ok("token revoke reader");
    browser.await_text("[role=alert]", "Not signed in");
    assert_eq!(
        browser.run("return localStorage.getItem('skerry.token')"),
        json!(null)
    );
}
