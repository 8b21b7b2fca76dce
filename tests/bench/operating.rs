//! Measures what a hung, a huge and a failing member cost. Each service is a process of its own,
//! and the members are simulated.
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
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    for (name, benchmark) in [
        ("hung", hung as fn(&Skerry, &[Served; 4])),
        ("relist", relist),
        ("errors", errors),
    ] {
        if wanted.is_empty() || wanted.iter().any(|argument| argument == name) {
            let skerry = Skerry::bare(name, database());
            let served =
                SERVICES.map(|service| skerry.serve(&format!("{service} SKERRY_LOG=error")));
            skerry.point_at([&served[1]]);
            benchmark(&skerry, &served);
        }
    }
}

/// The most resident memory that each service has had.
fn peak_memory(served: &[Served; 4]) -> String {
    let mut peaks = Vec::new();
    for (service, served) in SERVICES.iter().zip(served) {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", served.daemon.0.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        let kibibytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        peaks.push(format!("{service} {} MB", kibibytes * 1024 / 1_000_000));
    }
    peaks.join(", ")
}

/// Times updates to 49 members, first while the 50th answers and then while it hangs.
fn hung(skerry: &Skerry, served: &[Served; 4]) {
    let fleet = simulated::join(skerry, 50, Fixtures::default());
    let client = skerry.client();
    let (varied, others) = fleet.members.split_first().unwrap();
    let update = async |i: usize| {
        let app = format!("app-{}", i % 20);
        let value = i.to_string();
        let started = Instant::now();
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
    // These updates warm the services up, and are not counted.
    for i in 0..40 {
        RUNTIME.block_on(update(i));
    }
    println!("1,000 updates in turn, each until 49 of 50 simulated members hold it");
    for (behavior, first) in [(Behavior::Normal, 1000), (Behavior::Hung, 2000)] {
        let before = varied.traffic().requests;
        varied.set_behavior(behavior.clone());
        let mut times: Vec<Duration> = (first..first + 1000)
            .map(|i| RUNTIME.block_on(update(i)))
            .collect();
        times.sort();
        let median = times[500];
        let p99 = times[990];
        let requests = varied.traffic().requests - before;
        println!(
            "  the 50th is {behavior:?}: median {median:.0?}, p99 {p99:.0?}, {requests} requests to it; {}",
            peak_memory(served)
        );
    }
}

/// Measures the memory that it takes to list a huge member, and to list it again.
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
    println!("  listed: {}", peak_memory(served));
    for listings in [2, 3] {
        fleet.members[0].expire_watches();
        eventually(listings, || fleet.members[0].traffic().listings);
        eventually(true, is_known);
    }
    println!("  listed twice more: {}", peak_memory(served));
}

/// Measures the size of the replies when every member refuses every object.
fn errors(skerry: &Skerry, served: &[Served; 4]) {
    let fleet = simulated::join(skerry, 1000, Fixtures::default());
    let client = skerry.client();
    for member in fleet.members.iter() {
        member.set_behavior(Behavior::Refusing("no ".repeat(342)));
    }
    let objects: Vec<_> = (0..200)
        .map(|i| config_map(&format!("part-{i}"), "1"))
        .collect();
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
            .filter(|cluster| cluster.state() == v1::State::Failed)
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
    let mut copies = 0;
    let mut pages = 0;
    let mut largest = 0;
    while pages == 0 || !request.page_token.is_empty() {
        let page = call(client.statuses().list_copies(request.clone())).unwrap();
        copies += page
            .copies
            .iter()
            .flat_map(|entry| &entry.copy)
            .filter(|copy| copy.state() == v1::State::Failed)
            .count();
        pages += 1;
        largest = largest.max(page.encoded_len());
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
    println!("  {}", peak_memory(served));
}
