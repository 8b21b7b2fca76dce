//! Runs 10,000 simulated members and 100,000 applications, or as much of that as this machine can.
//! `SKERRY_BENCH_CLUSTERS` sets the number of members, as a multiple of 500.

use std::{
    env,
    thread::{available_parallelism, sleep},
    time::{Duration, Instant},
};

use crate::{
    applications::Applications,
    member_processes::{MEMBERS_PER_PROCESS, MemberProcesses},
    plane::{ControlPlane, PLANNER, pss_mib},
    report::{
        Target::{AtLeast, AtMost},
        *,
    },
};

const CLUSTERS: usize = 10_000;
const APPLICATIONS_PER_CLUSTER: usize = 10;
const MIB_PER_CLUSTER: f64 = 12.0 * 1024.0 / CLUSTERS as f64;
const REPLICAS: usize = 4;
/// The members share the machine with the services, and with more the cluster-watchers get too
/// little CPU to keep up.
const CLUSTERS_PER_CORE: usize = 1250;

pub fn run() {
    let cores = available_parallelism().unwrap().get();
    let clusters = match env::var("SKERRY_BENCH_CLUSTERS") {
        Ok(count) => count.parse().unwrap(),
        Err(_) => {
            CLUSTERS.min(cores * CLUSTERS_PER_CORE / MEMBERS_PER_PROCESS * MEMBERS_PER_PROCESS)
        }
    };
    assert_eq!(clusters % MEMBERS_PER_PROCESS, 0);
    heading(
        "The largest fleet, with ten applications for each member and four replicas of each service",
    );
    row("Simulated members", clusters as f64, "", AtLeast(10_000.0));

    let mut members = MemberProcesses::start(clusters);
    let plane = ControlPlane::start("large", REPLICAS);
    let ((), memory) = plane.watching_memory(Duration::from_secs(10), || {
        fill(&plane, &mut members);
        report_churn(&plane, &members);
    });

    // The targets are scaled down with the fleet.
    let allowed = (MIB_PER_CLUSTER * clusters as f64).round();
    row("Peak memory", memory.total(), "MiB", AtMost(allowed));
    detail(memory);
    detail(format!("the members take {:.0} MiB", members.memory_mib()));
    let planners = plane.per_replica(pss_mib)[PLANNER].clone();
    row(
        "The largest planner",
        planners.into_iter().fold(0.0, f64::max),
        "MiB",
        AtMost((allowed / 6.0).round()),
    );
}

/// Joins the members, and places the applications.
fn fill(plane: &ControlPlane, members: &mut MemberProcesses) {
    let settle = || {
        until(Duration::from_secs(1), || {
            plane.metric("skerry_backlog") == Some(0)
        });
    };
    let started = Instant::now();
    let mut applications = Applications::prepare(plane, &members.urls);
    members.await_listings();
    settle();
    let joined = plane.cpu();
    detail(format!(
        "the clusters join in {:.0?}; CPU seconds: {joined:.0}",
        started.elapsed()
    ));

    let time = applications.grow(plane, members.urls.len() * APPLICATIONS_PER_CLUSTER);
    detail(format!(
        "the applications are ready in {time:.0?}; CPU seconds: {:.0}",
        plane.cpu().since(joined)
    ));
    settle();
}

/// Measures the CPU that the fleet takes when nothing is asked of it.
fn report_churn(plane: &ControlPlane, members: &MemberProcesses) {
    let plane_before = plane.cpu();
    let members_before = members.cpu_seconds();
    sleep(Duration::from_secs(60));
    detail(format!(
        "CPU seconds in a minute of churn alone: {:.0}, and the members {:.0}",
        plane.cpu().since(plane_before),
        members.cpu_seconds() - members_before
    ));
}
