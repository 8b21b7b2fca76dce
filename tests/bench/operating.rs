//! What a hung, a huge and a failing member cost. Each service is a process of its own, and the members are simulated.
//!
//! `cargo bench --bench operating [hung|relist|errors]`

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use harness::{manifests::*, served::*, *};
use prost::Message;
use skerry_api::v1;
use skerry_sandbox::simulated::{Behavior, Fixtures};

fn main() {
    let wanted = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|argument| !argument.starts_with('-')),
    );
    for (name, case) in [
        ("hung", hung as fn(&Skerry, &[Served; 4])),
        ("relist", relist),
        ("errors", errors),
    ] {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            let skerry = Skerry::bare(name, database());
            let served =
                SERVICES.map(|service| skerry.serve(&format!("{service} SKERRY_LOG=error")));
            skerry.point_at([&served[1]]);
            case(&skerry, &served);
        }
    }
}

/// The most resident memory that each service has had.
fn peaks(served: &[Served; 4]) -> String {
    let each = SERVICES.iter().zip(served).map(|(service, served)| {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", served.daemon.0.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        format!(
            "{service} {} MB",
            peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024 / 1_000_000
        )
    });
    Vec::from_iter(each).join(", ")
}

fn hung(skerry: &Skerry, served: &[Served; 4]) {
    let (fleet, client) = (
        simulated::join(skerry, 50, Fixtures::default()),
        skerry.client(),
    );
    let (odd, others) = fleet.members.split_first().unwrap();
    let update = async |i: usize| {
        let (app, value, started) = (format!("app-{}", i % 20), i.to_string(), Instant::now());
        simulated::apply(&client, &format!("hung/{app}"), &[config_map(&app, &value)])
            .await
            .unwrap();
        for member in others {
            while member.object("configmaps", "hung", &app)["data"]["key"] != value {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        started.elapsed()
    };
    (0..40).for_each(|i| _ = RUNTIME.block_on(update(i)));
    println!("1,000 updates in turn, each until 49 of 50 simulated members hold it");
    for (mood, first) in [(Behavior::Normal, 1000), (Behavior::Hung, 2000)] {
        let before = odd.traffic().requests;
        odd.set_behavior(mood.clone());
        let mut times = Vec::from_iter((first..first + 1000).map(|i| RUNTIME.block_on(update(i))));
        times.sort();
        let (median, p99, requests) = (times[500], times[990], odd.traffic().requests - before);
        println!(
            "  the 50th is {mood:?}: median {median:.0?}, p99 {p99:.0?}, {requests} requests to it; {}",
            peaks(served)
        );
    }
}

fn relist(skerry: &Skerry, served: &[Served; 4]) {
    let fleet = simulated::join(
        skerry,
        1,
        Fixtures {
            nodes: 1000,
            pods: 100_000,
            pod_bytes: 10_000,
        },
    );
    let is_known = || skerry.plan("web", &[deployment("web", 1)])["workloads"][0]["unplaced"] == 0;
    println!(
        "A simulated member with 1,000 nodes and 100,000 pods of 10 KB (target: under 200 MB)"
    );
    eventually(true, is_known);
    println!("  listed: {}", peaks(served));
    for listings in [2, 3] {
        fleet.members[0].expire_watches();
        eventually(listings, || fleet.members[0].traffic().listings);
        eventually(true, is_known);
    }
    println!("  listed twice more: {}", peaks(served));
}

fn errors(skerry: &Skerry, served: &[Served; 4]) {
    let (fleet, client) = (
        simulated::join(skerry, 1000, Fixtures::default()),
        skerry.client(),
    );
    fleet
        .members
        .iter()
        .for_each(|member| member.set_behavior(Behavior::Refusing("no ".repeat(342))));
    let objects = Vec::from_iter((0..200).map(|i| config_map(&format!("part-{i}"), "1")));
    let name = RUNTIME
        .block_on(simulated::apply(&client, "errors/big", &objects))
        .unwrap()
        .name;
    let status = || {
        call(
            client
                .statuses()
                .get_status(v1::GetStatusRequest { name: name.clone() }),
        )
        .unwrap_or_default()
    };
    let failed = || {
        status()
            .clusters
            .iter()
            .filter(|it| it.state() == v1::State::Failed)
            .count()
    };
    while failed() < 1000 {
        std::thread::sleep(Duration::from_secs(2));
    }
    let mut request = v1::ListCopiesRequest {
        parent: name.clone(),
        page_size: 1000,
        ..Default::default()
    };
    let (mut copies, mut pages, mut largest) = (0, 0, 0);
    while pages == 0 || !request.page_token.is_empty() {
        let page = call(client.statuses().list_copies(request.clone())).unwrap();
        copies += page
            .copies
            .iter()
            .flat_map(|it| &it.copy)
            .filter(|it| it.state() == v1::State::Failed)
            .count();
        (pages, largest) = (pages + 1, largest.max(page.encoded_len()));
        request.page_token = page.next_page_token;
    }
    println!(
        "1,000 simulated members each refuse 200 objects with a 1 KB error (limit: 4,096 KiB in a reply)"
    );
    println!(
        "  the status is {} KiB; {copies} errors come in {pages} pages of at most {} KiB",
        status().encoded_len() >> 10,
        largest >> 10
    );
    println!("  {}", peaks(served));
}
