//! Runs the benchmarks that need 1,000 simulated members and 10,000 applications, on one fleet.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    applications::COPIES,
    events,
    fleet::Fleet,
    plane::{ControlPlane, Usage},
    reads,
    report::{Target::AtMost, *},
    upsets,
};

/// How long the idle control plane is measured. It is long enough for every watch to be renewed,
/// and for four audits.
const IDLE: Duration = Duration::from_secs(60);

pub fn run() {
    heading(
        "1,000 simulated members of 100 nodes and 1,000 pods, and 10,000 applications on 10 each",
    );
    let mut plane = ControlPlane::start("scale", 1);
    let (mut fleet, memory) = plane.watching_memory(Duration::from_secs(2), || {
        let started = Instant::now();
        let before = plane.cpu();
        let mut fleet = Fleet::join(&plane, 1000);
        let joined = plane.cpu();
        detail(format!(
            "the clusters join in {:.1?}; CPU seconds: {:.1}",
            started.elapsed(),
            joined.since(before)
        ));
        detail(format!("MiB with no application: {}", plane.memory()));
        let time = fleet.applications.grow(&plane, 10_000);
        detail(format!(
            "the applications are ready in {time:.1?}; CPU seconds: {:.1}",
            plane.cpu().since(joined)
        ));
        assert_eq!(
            fleet.object_writes(),
            fleet.applications.count * COPIES,
            "one write for each object"
        );
        detail(format!("writes of marks: {}", fleet.mark_writes()));
        fleet.settle(&plane);
        sleep(Duration::from_secs(10));
        fleet
    });
    row("Peak memory", memory.total(), "MiB", AtMost(1200.0));
    detail(memory);

    let writes = fleet.writes();
    let cpu = cpu_while_idle(&plane);
    detail(format!("CPU seconds in a minute of churn alone: {cpu:.2}"));
    fleet.stop_churn();
    let cpu = cpu_while_idle(&plane);
    fleet.start_churn();
    row(
        "Idle, with no churn: CPU",
        cpu.total() / IDLE.as_secs_f64(),
        "cores",
        AtMost(0.1),
    );
    detail(format!("seconds in a minute: {cpu:.2}"));
    row(
        "Idle, with churn or without: writes to members",
        (fleet.writes() - writes) as f64,
        "",
        AtMost(0.0),
    );

    reads::calls(&plane, &fleet);
    reads::watchers(&plane, &fleet);
    upsets::restart(&mut plane, &mut fleet);
    events::label(&plane, &fleet);
    events::freeze(&plane, &fleet);
    upsets::failover(&plane, &fleet);
}

fn cpu_while_idle(plane: &ControlPlane) -> Usage {
    let before = plane.cpu();
    sleep(IDLE);
    plane.cpu().since(before)
}
