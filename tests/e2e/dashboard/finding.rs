//! Tests that what on-call looks for can be found, on real clusters.

use serde_json::json;
use skerry_sandbox::CRASH_ANNOTATION;

use super::REPLICAS;
use crate::harness::{browser::Browser, manifests::*, *};

#[test]
fn traffic_pods_events_logs_quota_headroom_and_any_two_revisions_are_shown() {
    let skerry = Skerry::start("finding", &["a"]);
    skerry.make_join_token("add b", "b");
    let agent = skerry.start_agent("b", "");
    eventually(true, || agent.is_ready());
    skerry.ok("quota set finding --hard pods=10");
    for tag in 1..=3 {
        let workload = image(deployment("web", 3), &format!("example:{tag}"));
        skerry.apply(
            "web",
            &[
                workload,
                load_balancer("web", 80),
                budget("maxUnavailable", 1),
                two_to_one(),
            ],
        );
    }
    skerry.ok("scale web --replicas 6 --wait");
    let client = skerry.client();
    for i in 1..=8 {
        let objects = [config_map(&format!("web-{i}"), "1")];
        RUNTIME
            .block_on(simulated::apply(
                &client,
                &format!("a-finding/web-{i}"),
                &objects,
            ))
            .unwrap();
    }

    let browser = Browser::start(&skerry.home);
    browser.sign_in(
        &skerry,
        &skerry.create_token("on-call", "--role debugger:*"),
        "applications",
    );
    browser.await_text(".pager", "9 applications");
    browser.go("applications?namespace=finding");
    eventually("finding/web", || browser.text("tbody a"));
    browser.press("/");
    browser.press("web");
    browser.await_text("#matches", "All 9 applications");
    browser.press("\n");
    browser.await_text(REPLICAS, "67% of the traffic to Service/web");
    browser.await_text("[aria-label='Quota of finding']", "pods 6 of 10");
    browser.await_text("[aria-label='Replicas over time'] .axis.values", "6 0");

    skerry
        .member("b")
        .kubectl(&format!("annotate pods --all {CRASH_ANNOTATION}=true"));
    browser.await_text(REPLICAS, "keeps crashing");
    browser.await_text(REPLICAS, "100% of the traffic to Service/web");
    browser.assert_usable("application");

    browser.click(".tabs a[href$='pods']");
    browser.await_text(
        "tbody tr:first-child",
        "b CrashLoopBackOff 0/1 1 main: OOMKilled",
    );
    browser.assert_usable("pods");
    browser.click("tbody a");
    browser.click_button(".filters", "Before the last restart");
    browser.await_text(".logs", "fatal error: out of memory");
    browser.assert_usable("logs");
    browser.click(".tabs a[href$='events']");
    browser.click_button(".filters", "Warnings");
    browser.await_text("tbody", "BackOff");
    browser.assert_usable("events");

    browser.go("applications/finding/web?tab=revisions&from=1");
    browser.await_text(".diff .removed", "example:1");
    browser.await_text(".diff .added", "example:3");
    browser.assert_usable("revisions");

    browser.go("capacity");
    browser.await_text("[aria-label='Headroom'] tbody", "a cluster Fits");
    browser.await_text("[aria-label='Quotas']", "finding pods 6 of 10 60%");
    browser.assert_usable("capacity");
    browser.go("clusters?only=agent");
    browser.await_text("tbody", "b by agent");

    browser.go("applications/finding/web");
    browser.await_text(REPLICAS, "rev 3");
    skerry.ok("delete web --orphan --wait");
    browser.await_text("main", "It has been deleted.");
    browser.await_text(".timeline > li:first-child", "Deleted");
    assert_eq!(
        browser.run("return document.querySelector('.timeline > li:first-child .move')"),
        json!(null)
    );
    browser.go("applications/finding/never");
    eventually(
        "Applications / finding never There is no such application.",
        || browser.text("main"),
    );
}
