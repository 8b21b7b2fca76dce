//! Tests that the dashboard puts the worst first, and never says that all is well without evidence.

use serde_json::json;
use skerry_sandbox::simulated::Behavior;

use super::ATTENTION;
use crate::harness::{browser::Browser, manifests::*, *};

#[test]
fn the_first_page_of_an_outage_starts_with_the_applications_that_have_lost_everything() {
    let skerry = Skerry::bare("outage", database());
    let [_watcher, planner, reconciler, _aggregator] =
        served::SERVICES.map(|name| skerry.serve(name));
    skerry.point_at([&planner]);
    let fleet = simulated::join(&skerry, 3, Default::default());
    let place = |app: &str, replicas: u32, clusters: &[&str]| {
        let rules = policy(json!({"clusters": {"names": clusters}, "failover": {"after": "1h"}}));
        let objects = [deployment(app, replicas), with(rules, "metadata.name", app)];
        skerry.try_apply(app, &objects).unwrap();
    };
    for i in 1..=7 {
        place(&format!("app-{i}"), 2, &["sim-0", "sim-1"]);
    }
    place(
        "zebra-with-a-very-long-name-that-goes-on-and-on-and-on",
        3,
        &["sim-0"],
    );
    place("zulu", 2, &["sim-0"]);
    let browser = Browser::start(&skerry.home);
    browser.sign_in(&skerry, &skerry.token(), "");
    browser.await_text(".totals", "19 of 19 replicas ready");
    browser.await_text(".heading", "All well");

    drop(reconciler);
    browser.await_text(ATTENTION, "Stopped The reconciler");
    browser.await_text(".heading", "Needs attention");
    let _reconciler = skerry.serve("reconciler");

    place("pinned", 2, &["sim-2"]);
    skerry.await_status("pinned", "READY", "");
    skerry.ok("cluster drain sim-2");
    browser.await_text(".totals", "21 of 21 replicas ready 19 ready 2 blocked");
    browser.go("clusters/sim-2");
    browser.await_text(
        "[aria-label='What runs here']",
        "the move out of sim-2 is blocked",
    );
    browser.go("applications/outage/pinned");
    browser.await_text(".lanes", "Degraded Cluster drained its replicas stay");
    skerry.ok("delete pinned --wait");

    browser.go("");
    fleet.members[0].set_behavior(Behavior::Hung);
    browser.await_text(ATTENTION, "Unreachable sim-0 holds 9 applications");
    browser.await_text(ATTENTION, "All 9 applications in trouble");
    let first =
        "outage/zebra-with-a-very-long-name-that-goes-on-and-on-and-on outage/zulu outage/app-1";
    browser.await_text(&format!("{ATTENTION} .name"), &format!("sim-0 {first}"));
    browser.await_text(ATTENTION, "outage/zulu 0 of 2 ready");
    browser.await_text(".totals", "7 of 19 replicas ready 7 ready 12 unknown");
    browser.await_text(
        ".totals",
        "1 of 3 clusters ready 1 ready 1 cordoned 1 unreachable",
    );
    browser.await_text(".regions", "This is the room of only 1.");
    browser.assert_usable("fleet");

    browser.click(".further a");
    browser.await_text(".pager", "9 applications");
    browser.await_text("tbody a", first);
    browser.assert_usable("applications");

    browser.go("clusters");
    browser.await_text(
        "tbody .name, tbody .badge",
        "sim-0 Unreachable sim-2 Drained sim-1 Ready",
    );
    browser.await_text("tbody tr:first-child", "as last seen");
    browser.assert_usable("clusters");
    for (filter, expected) in [
        ("cordoned", "sim-2"),
        ("schedulable", "sim-1"),
        ("agent", ""),
    ] {
        browser.go(&format!("clusters?only={filter}"));
        eventually(expected, || browser.text("tbody .name"));
    }

    browser.go("clusters/sim-1");
    browser.await_text("[aria-label='If it were lost']", "1 counts as lost");
    browser.assert_usable("cluster");

    browser.sign_in(
        &skerry,
        &skerry.create_token("other", "--role viewer:other"),
        "clusters/sim-1",
    );
    browser.await_text(
        "[aria-label='What runs here']",
        "Nothing that you may see runs here.",
    );
}
