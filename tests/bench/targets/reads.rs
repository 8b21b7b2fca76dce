//! Measures the cost and the latency of reads, and how soon watchers see a change.

use std::time::{Duration, Instant};

use futures::future::join_all;
use skerry_api::v1;

use crate::{
    applications::COPIES,
    fleet::Fleet,
    harness::RUNTIME,
    plane::ControlPlane,
    report::{
        Target::{AtLeast, AtMost},
        *,
    },
};

const READERS: usize = 32;
const READ_DURATION: Duration = Duration::from_secs(10);

/// Reads the placements and statuses of the applications in turn, each from the service that owns
/// it.
pub fn calls(plane: &ControlPlane, fleet: &Fleet) {
    let planner = plane.planner(0);
    let aggregator = plane.aggregator();
    let before = plane.cpu();
    let started = Instant::now();
    let reader = async |first: usize| {
        let mut times = Vec::new();
        let mut i = first;
        while started.elapsed() < READ_DURATION {
            // Multiplying by a prime scatters the reads over the applications.
            let application = fleet.applications.name(i * 7919 % fleet.applications.count);
            let asked = Instant::now();
            let request = v1::GetPlacementRequest {
                name: format!("{application}/placement"),
            };
            let placement = planner.placements().get_placement(request).await.unwrap();
            assert_eq!(placement.into_inner().workloads.len(), 1);

            let between = Instant::now();
            let request = v1::GetStatusRequest {
                name: format!("{application}/status"),
            };
            let status = aggregator.statuses().get_status(request).await.unwrap();
            assert_eq!(status.into_inner().clusters.len(), COPIES);
            times.extend([between - asked, between.elapsed()]);
            i += READERS;
        }
        times
    };
    let mut times = RUNTIME
        .block_on(join_all((0..READERS).map(reader)))
        .concat();
    let cpu = plane.cpu().since(before);
    row(
        "Placement and status reads",
        times.len() as f64 / cpu.total(),
        "per CPU-s",
        AtLeast(10_000.0),
    );
    detail(format!(
        "{} reads by {READERS} clients in {READ_DURATION:?}; CPU seconds: {cpu:.1}",
        times.len()
    ));
    row("Their p99", quantile(&mut times, 0.99), "ms", AtMost(20.0));

    let before = plane.cpu();
    let started = Instant::now();
    let caller = async |first: usize| {
        let client = [&planner, &aggregator][first % 2];
        let mut calls = 0;
        while started.elapsed() < READ_DURATION / 2 {
            client
                .access()
                .get_caller(v1::GetCallerRequest {})
                .await
                .unwrap();
            calls += 1;
        }
        calls
    };
    let calls: u32 = RUNTIME
        .block_on(join_all((0..READERS).map(caller)))
        .into_iter()
        .sum();
    let rate = f64::from(calls) / plane.cpu().since(before).total();
    detail(format!(
        "a call that reads nothing from Postgres: {rate:.0} per CPU-s"
    ));
}

/// Times one change until 1,000 watchers have seen it ready. Each has a connection of its own, and
/// follows every status. The time starts before the change is sent.
pub fn watchers(plane: &ControlPlane, fleet: &Fleet) {
    let slowest = RUNTIME.block_on(async {
        let mut watches = Vec::new();
        for _ in 0..1000 {
            let request = v1::WatchStatusesRequest {
                parent: "namespaces/-".into(),
                changes_only: true,
                ..Default::default()
            };
            watches.push(
                plane
                    .aggregator()
                    .statuses()
                    .watch_statuses(request)
                    .await
                    .unwrap()
                    .into_inner(),
            );
        }
        let started = Instant::now();
        let changed = fleet
            .applications
            .apply(&plane.planner(0), 0, "example:2")
            .await
            .unwrap();
        let shows_change = |status: &v1::Status| {
            status.name.starts_with(&changed.name)
                && status.generation == changed.generation
                && status.state() == v1::State::Ready
        };
        join_all(watches.iter_mut().map(async |watch| {
            loop {
                let batch = watch.message().await.unwrap().unwrap();
                if batch.statuses.iter().any(shows_change) {
                    break;
                }
            }
        }))
        .await;
        started.elapsed()
    });
    row(
        "Until the last of 1,000 watchers sees a change ready",
        slowest.as_secs_f64(),
        "s",
        AtMost(1.0),
    );
}
