//! What clients that read and watch get.

use std::time::{Duration, Instant};

use futures::future::join_all;
use skerry_api::v1;

use crate::{
    fleet::{COPIES, Fleet},
    harness::RUNTIME,
    plane::Plane,
    report::{Target::*, *},
};

const READERS: usize = 32;
const READING: Duration = Duration::from_secs(10);

/// Placements and statuses in turn, of every application, each from the service that owns it.
pub fn calls(plane: &Plane, fleet: &Fleet) {
    let (planner, aggregator, before, started) = (
        plane.planner(0),
        plane.aggregator(),
        plane.cpu(),
        Instant::now(),
    );
    let reader = async |first: usize| {
        let mut times = Vec::new();
        for i in (first..)
            .step_by(READERS)
            .take_while(|_| started.elapsed() < READING)
        {
            let (application, asked) = (fleet.name(i * 7919 % fleet.applications), Instant::now());
            let request = v1::GetPlacementRequest {
                name: format!("{application}/placement"),
            };
            assert_eq!(
                planner
                    .placements()
                    .get_placement(request)
                    .await
                    .unwrap()
                    .get_ref()
                    .workloads
                    .len(),
                1
            );
            let (between, request) = (
                Instant::now(),
                v1::GetStatusRequest {
                    name: format!("{application}/status"),
                },
            );
            assert_eq!(
                aggregator
                    .statuses()
                    .get_status(request)
                    .await
                    .unwrap()
                    .get_ref()
                    .clusters
                    .len(),
                COPIES
            );
            times.extend([between - asked, between.elapsed()]);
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
        "{} reads by {READERS} clients in {READING:?}; CPU seconds: {cpu:.1}",
        times.len()
    ));
    row("Their p99", quantile(&mut times, 0.99), "ms", AtMost(20.0));

    let (before, started) = (plane.cpu(), Instant::now());
    let caller = async |first: usize| {
        let (client, mut calls) = ([&planner, &aggregator][first % 2], 0);
        while started.elapsed() < READING / 2 {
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

/// Each has a connection of its own, and follows every status. The time starts before the change is sent.
pub fn watchers(plane: &Plane, fleet: &Fleet) {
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
            .apply(&plane.planner(0), 0, "example:2")
            .await
            .unwrap();
        let shows = |status: &v1::Status| {
            status.name.starts_with(&changed.name)
                && status.generation == changed.generation
                && status.state() == v1::State::Ready
        };
        join_all(watches.iter_mut().map(async |watch| {
            while !watch
                .message()
                .await
                .unwrap()
                .unwrap()
                .statuses
                .iter()
                .any(shows)
            {}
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
