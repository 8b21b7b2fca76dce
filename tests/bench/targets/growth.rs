//! How cost grows with the fleet, and how it divides among replicas.

use std::time::Instant;

use crate::{
    fleet::Fleet,
    harness::served::{SERVICES, Served},
    plane::{Plane, cpu_seconds, pss_mib},
    report::{Target::AtMost, *},
};

/// "About ten times".
const TENFOLD: Target = AtMost(11.0);

struct Cost {
    joining: f64,
    placing: f64,
    memory: f64,
}

fn cost(clusters: usize, applications: usize) -> Cost {
    let plane = Plane::start(&format!("growth-{clusters}-{applications}"), 1);
    let started = Instant::now();
    let mut fleet = Fleet::join(&plane, clusters);
    let (joining, placing) = (
        started.elapsed().as_secs_f64(),
        fleet.grow(&plane, applications).as_secs_f64(),
    );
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
    let [small, busy, wide] =
        [(100, 1000), (100, 10_000), (1000, 1000)].map(|(clusters, apps)| cost(clusters, apps));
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
        let plane = Plane::start(&format!("replicas-{replicas}"), replicas);
        let mut fleet = Fleet::join(&plane, 200);
        let time = fleet.grow(&plane, 2000);
        println!(
            "  {replicas} of each service: ready in {time:.1?}; Postgres takes {:.1} s",
            plane.cpu().0[4]
        );
        for (service, all) in SERVICES.iter().zip(&plane.served) {
            let used = |it: &Served| {
                format!(
                    "{:.1} s, {:.0} MiB",
                    cpu_seconds(it.daemon.0.id()),
                    pss_mib(it.daemon.0.id())
                )
            };
            detail(format!(
                "{service}: {}",
                Vec::from_iter(all.iter().map(used)).join("; ")
            ));
        }
    }
}
