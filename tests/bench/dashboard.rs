//! Measures how soon the dashboard is usable with 1,000 simulated members and 10,000 applications.
//!
//! `cargo bench --bench dashboard`. With `SKERRY_HOLD=1` it then prints a link, and keeps the
//! fleet running.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;

use std::{thread::sleep, time::Duration};

use futures::{StreamExt, stream};
use harness::{browser::Browser, manifests::*, served::*, *};
use serde_json::json;
use skerry_api::v1;
use skerry_sandbox::simulated::Behavior;

const CLUSTERS: usize = 1000;
const APPLICATIONS: usize = 10_000;
const REGIONS: usize = 20;

/// A script that returns the milliseconds from the start of the navigation until no section is
/// loading and the page has been drawn, with the number of calls and the bytes fetched.
const MEASURE: &str = "
    const frame = () => new Promise(requestAnimationFrame);
    while (!document.querySelector('main .panel') || document.querySelector('.loading')) await frame();
    await frame();
    const [time, fetched] = [performance.now(), performance.getEntriesByType('resource')];
    if (document.querySelector('.notice.failed[role=status]')) throw document.body.innerText;
    return [time, fetched.filter(entry => entry.name.includes('/v1/')).length, fetched.reduce((n, entry) => n + entry.transferSize, 0)]";

/// What [`MEASURE`] found in one load of a page. Loads are ordered by their time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PageLoad {
    millis: u64,
    calls: u64,
    bytes: u64,
}

fn load_page(browser: &Browser, url: &str) -> PageLoad {
    browser.open("about:blank");
    browser.open(url);
    let [millis, calls, bytes]: [f64; 3] = serde_json::from_value(browser.run(MEASURE)).unwrap();
    PageLoad {
        millis: millis as u64,
        calls: calls as u64,
        bytes: bytes as u64,
    }
}

/// Gives each cluster a provider and a region, and applies the applications.
fn populate(skerry: &Skerry) {
    let client = skerry.client();
    let locate = async |i: usize| {
        let provider = ["aws", "gcp"][i % 2].into();
        let region = format!("region-{:02}", i % REGIONS);
        let spec = Some(v1::ClusterSpec {
            provider,
            region,
            ..Default::default()
        });
        let cluster = Some(v1::Cluster {
            name: format!("clusters/sim-{i}"),
            spec,
            ..Default::default()
        });
        let request = v1::UpdateClusterRequest {
            cluster,
            confirm: true,
            ..Default::default()
        };
        client.clusters().update_cluster(request).await.unwrap();
    };
    RUNTIME.block_on(stream::iter(0..CLUSTERS).for_each_concurrent(4, locate));
    let place = async |i: usize| {
        let namespace = format!("namespaces/team-{}", i % 250);
        let app = format!("app-{i}");
        let workload = with(
            deployment(&app, 6),
            "spec.template.spec.containers.0.resources.requests.cpu",
            "100m",
        );
        let names: Vec<String> = (0..3)
            .map(|offset| format!("sim-{}", (i % 250 * 4 + offset) % CLUSTERS))
            .collect();
        let policy = json!({
            "name": format!("{namespace}/policies/team"),
            "spec": {"clusters": {"names": names}},
        });
        let name = format!("{namespace}/applications/{app}");
        let manifests = vec![workload.to_string().into()];
        let application = Some(v1::Application {
            name,
            manifests,
            ..Default::default()
        });
        let request = v1::ApplyApplicationRequest {
            application,
            policy: serde_json::from_value(policy).ok(),
            ..Default::default()
        };
        client
            .applications()
            .apply_application(request)
            .await
            .unwrap();
    };
    RUNTIME.block_on(stream::iter(0..APPLICATIONS).for_each_concurrent(4, place));
}

fn main() {
    let skerry = Skerry::bare("dashboard", database());
    let served = SERVICES.map(|service| skerry.serve(&format!("{service} SKERRY_LOG=error")));
    skerry.point_at([&served[3]]);
    let fleet = simulated::join(&skerry, CLUSTERS, Default::default());
    populate(&skerry);
    let summary = || get_json(&served[3].public, "/v1/fleet", &skerry.token()).1;
    while summary()["states"] != json!([{"state": "STATE_READY", "applications": APPLICATIONS}]) {
        eprintln!("waiting: {}", summary()["states"]);
        sleep(Duration::from_secs(10));
    }
    for member in fleet.members.iter().step_by(100) {
        member.set_behavior(Behavior::Hung);
    }
    eventually(json!(CLUSTERS - 10), || {
        summary()["clusters"]["ready"].clone()
    });

    let browser = Browser::start(&skerry.home);
    let link = format!("http://{}/#/", served[3].public);
    browser.sign_in(&skerry, &skerry.token(), "");
    println!(
        "1,000 simulated members, 10 of them hung, and 10,000 applications on 3 each (target: 500 ms)"
    );
    for view in [
        "",
        "applications",
        "clusters",
        "applications/team-1/app-1",
        "applications/team-1/app-1?tab=revisions",
        "clusters/sim-4",
        "capacity",
    ] {
        let url = link.replace("#/", &format!("#/{view}"));
        let mut loads: Vec<PageLoad> = (0..7).map(|_| load_page(&browser, &url)).collect();
        let first = loads[0].millis;
        loads.sort();
        let PageLoad {
            millis: median,
            calls,
            bytes,
        } = loads[3];
        let slowest = loads[6].millis;
        println!(
            "  #/{view}: median {median} ms of 7, first {first}, slowest {slowest}; {calls} calls, {} KiB",
            bytes >> 10
        );
    }
    if std::env::var_os("SKERRY_HOLD").is_some() {
        drop(browser);
        println!("{link}?token={}", skerry.token());
        sleep(Duration::MAX);
    }
}
