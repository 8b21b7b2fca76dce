//! Runs 10,000 simulated members and 100,000 applications, or as much of that as this machine can.

use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};

use crate::{
    fleet::Fleet,
    plane::{ControlPlane, PLANNER, pss_mib},
    report::{
        Target::{AtLeast, AtMost},
        *,
    },
};

const CLUSTERS: usize = 10_000;
const APPLICATIONS_PER_CLUSTER: usize = 10;
const MIB_PER_CLUSTER: f64 = 12.0 * 1024.0 / CLUSTERS as f64;
/// Simulated members speak HTTP/1.1, so each watch and each write in flight is a connection. This
/// process serves them all.
const OPEN_FILES_PER_MEMBER: usize = 14;

pub fn run() {
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize;
    let clusters = CLUSTERS.min(open_files / OPEN_FILES_PER_MEMBER / 100 * 100);
    heading(
        "The largest fleet, with ten applications for each member and two replicas of each service",
    );
    row("Simulated members", clusters as f64, "", AtLeast(10_000.0));
    if clusters < CLUSTERS {
        detail(format!("a process may open only {open_files} files"));
    }

    let plane = ControlPlane::start("large", 2);
    let (_fleet, memory) = plane.watching_memory(Duration::from_secs(5), || {
        let started = Instant::now();
        let mut fleet = Fleet::join(&plane, clusters);
        detail(format!("the clusters join in {:.0?}", started.elapsed()));
        let time = fleet.grow(&plane, clusters * APPLICATIONS_PER_CLUSTER);
        detail(format!(
            "the applications are ready in {time:.0?}; CPU seconds in all: {:.0}",
            plane.cpu()
        ));
        fleet.settle(&plane);
        fleet
    });
    let in_use = std::fs::read_dir("/proc/self/fd").unwrap().count();
    detail(format!("the members keep {in_use} files open"));

    // The targets are scaled down with the fleet.
    let allowed = (MIB_PER_CLUSTER * clusters as f64).round();
    row("Peak memory", memory.total(), "MiB", AtMost(allowed));
    detail(memory);
    let planners = plane.per_replica(pss_mib)[PLANNER].clone();
    row(
        "The larger planner",
        planners.into_iter().fold(0.0, f64::max),
        "MiB",
        AtMost((allowed / 6.0).round()),
    );
}
