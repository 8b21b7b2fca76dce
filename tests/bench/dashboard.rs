//! How soon the dashboard is usable with 1,000 simulated members and 10,000 applications.
//!
//! `cargo bench --bench dashboard`. With `SKERRY_HOLD=1` it then prints a link, and keeps the fleet running.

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

/// Milliseconds from the start of the navigation until no section is loading and the page has been drawn, with the
/// number of calls and the bytes fetched.
const MEASURE: &str = "
    const frame = () => new Promise(requestAnimationFrame);
    while (!document.querySelector('main .panel') || document.querySelector('.loading')) await frame();
    await frame();
    const [time, fetched] = [performance.now(), performance.getEntriesByType('resource')];
    if (document.querySelector('.notice.failed[role=status]')) throw document.body.innerText;
    return [time, fetched.filter(it => it.name.includes('/v1/')).length, fetched.reduce((n, it) => n + it.transferSize, 0)]";

fn populate(skerry: &Skerry) {
    let client = skerry.client();
    let locate = async |i: usize| {
        let (provider, region) = (
            ["aws", "gcp"][i % 2].into(),
            format!("region-{:02}", i % REGIONS),
        );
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
        let (namespace, app) = (format!("namespaces/team-{}", i % 250), format!("app-{i}"));
        let workload = with(
            deployment(&app, 6),
            "spec.template.spec.containers.0.resources.requests.cpu",
            "100m",
        );
        let names =
            Vec::from_iter((0..3).map(|it| format!("sim-{}", (i % 250 * 4 + it) % CLUSTERS)));
        let policy = json!({"name": format!("{namespace}/policies/team"), "spec": {"clusters": {"names": names}}});
        let (name, manifests) = (
            format!("{namespace}/applications/{app}"),
            vec![workload.to_string().into()],
        );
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
    fleet
        .members
        .iter()
        .step_by(100)
        .for_each(|member| member.set_behavior(Behavior::Hung));
    eventually(json!(CLUSTERS - 10), || {
        summary()["clusters"]["ready"].clone()
    });

    let (browser, link) = (
        Browser::start(&skerry.home),
        skerry.json("dashboard")["url"].as_str().unwrap().to_owned(),
    );
    println!(
        "1,000 simulated members, 10 of them hung, and 10,000 applications on 3 each (target: about 1,000 ms)"
    );
    for view in [
        "",
        "applications",
        "clusters",
        "applications/team-1/app-1",
        "clusters/sim-4",
    ] {
        let mut runs = Vec::from_iter((0..7).map(|_| {
            browser.open("about:blank");
            browser.open(&link.replace("#/", &format!("#/{view}")));
            serde_json::from_value::<[f64; 3]>(browser.run(MEASURE))
                .unwrap()
                .map(|it| it as u64)
        }));
        let first = runs[0][0];
        runs.sort();
        let ([median, calls, bytes], slowest) = (runs[3], runs[6][0]);
        println!(
            "  #/{view}: median {median} ms of 7, first {first}, slowest {slowest}; {calls} calls, {} KiB",
            bytes >> 10
        );
    }
    if std::env::var_os("SKERRY_HOLD").is_some() {
        drop(browser);
        println!("{link}");
        sleep(Duration::MAX);
    }
}
