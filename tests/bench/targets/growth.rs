//! Measures how cost grows with the fleet.

use std::time::Instant;

use crate::{
    fleet::Fleet,
    plane::{ControlPlane, PLANNER},
    report::{Target::AtMost, *},
};

/// Ten times the work may cost about ten times as much.
const TENFOLD: Target = AtMost(11.0);

/// What a fleet of one size costs.
struct Cost {
    /// Seconds until every cluster has been listed.
    joining: f64,
    /// Seconds until every application is ready.
    placing: f64,
    /// MiB in use at the end.
    memory: f64,
}

fn cost(clusters: usize, applications: usize) -> Cost {
    let plane = ControlPlane::start(&format!("growth-{clusters}-{applications}"), 1);
    let started = Instant::now();
    let mut fleet = Fleet::join(&plane, clusters);
    let joining = started.elapsed().as_secs_f64();
    let placing = fleet.applications.grow(&plane, applications).as_secs_f64();
    let memory = plane.memory().total();
    detail(format!(
        "{clusters} clusters join in {joining:.1} s; {applications} applications take {placing:.1} s; {memory:.0} MiB"
    ));
    Cost {
        joining,
        placing,
        memory,
    }
}

pub fn tenfold() {
    heading("Ten times as much, on simulated members");
    let small = cost(100, 1000);
    let busy = cost(100, 10_000);
    let wide = cost(1000, 1000);
    let whole = |cost: &Cost| cost.joining + cost.placing;
    row(
        "Ten times the applications: time until they are ready",
        busy.placing / small.placing,
        "x",
        TENFOLD,
    );
    row(
        "Ten times the applications: memory",
        busy.memory / small.memory,
        "x",
        TENFOLD,
    );
    row(
        "Ten times the clusters: time to join and be ready",
        whole(&wide) / whole(&small),
        "x",
        TENFOLD,
    );
    row(
        "Ten times the clusters: memory",
        wide.memory / small.memory,
        "x",
        TENFOLD,
    );

    let few_pods = planner_memory(1000);
    let many_pods = planner_memory(10_000);
    row(
        "Ten times the pods: the planner's memory",
        many_pods / few_pods,
        "x",
        AtMost(1.1),
    );
    detail(format!("{few_pods:.0} MiB, and then {many_pods:.0} MiB"));
}

/// The planner's MiB with 100 clusters of so many pods, and 1,000 applications.
fn planner_memory(pods_per_member: usize) -> f64 {
    let plane = ControlPlane::start(&format!("pods-{pods_per_member}"), 1);
    let mut fleet = Fleet::join_with_pods(&plane, 100, pods_per_member);
    fleet.applications.grow(&plane, 1000);
    plane.memory().services[PLANNER]
}
