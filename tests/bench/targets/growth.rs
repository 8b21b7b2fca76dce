//! Measures how cost grows with the fleet, and how it divides among the replicas of a service.

use std::time::Instant;

use crate::{
    fleet::Fleet,
    harness::served::SERVICES,
    plane::{ControlPlane, cpu_seconds, pss_mib},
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
    let placing = fleet.grow(&plane, applications).as_secs_f64();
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
}

pub fn replicas() {
    heading(
        "200 simulated members and 2,000 applications: each replica's CPU seconds, and its MiB",
    );
    for replicas in 1..=3 {
        let plane = ControlPlane::start(&format!("replicas-{replicas}"), replicas);
        let mut fleet = Fleet::join(&plane, 200);
        let time = fleet.grow(&plane, 2000);
        println!(
            "  {replicas} of each service: ready in {time:.1?}; Postgres takes {:.1} s",
            plane.cpu().postgres
        );
        for (service, processes) in SERVICES.iter().zip(&plane.served) {
            let mut usage = Vec::new();
            for process in processes {
                let id = process.daemon.0.id();
                usage.push(format!("{:.1} s, {:.0} MiB", cpu_seconds(id), pss_mib(id)));
            }
            detail(format!("{service}: {}", usage.join("; ")));
        }
    }
}
