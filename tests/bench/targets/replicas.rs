//! Measures how work divides among the replicas of a service, and how soon the others take over
//! from one that is killed.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use skerry_model::names::shard::Shard;

use crate::{
    applications::COPIES,
    fleet::Fleet,
    harness::{RUNTIME, served::SERVICES},
    plane::{ControlPlane, PLANNER, Usage, cpu_seconds, pss_mib},
    report::{Target::AtMost, *},
};

const CLUSTERS: usize = 200;
const APPLICATIONS: usize = 2000;
/// Every run is measured for at least this long, so that all meet the same amount of churn.
const MEASURED_FOR: Duration = Duration::from_secs(45);
/// How long the processes are measured with no fleet.
const IDLE_FOR: Duration = Duration::from_secs(6);
/// What the busiest of four replicas may use, as a share of what a single one does.
const A_THIRD: Target = AtMost(0.33);

/// What the busiest replica of each service used, beyond what it would have used with no fleet.
/// Postgres is counted whole.
struct Cost {
    cpu: Usage,
    memory: Usage,
}

pub fn run() {
    heading(
        "200 simulated members and 2,000 applications: the busiest replica, above an idle process",
    );
    let one = measure(1).into_cost();
    measure(2);
    let run_of_four = measure(4);
    let takeover = time_takeover(&run_of_four.plane, &run_of_four.fleet);
    let four = run_of_four.into_cost();
    measure(8);

    for (i, service) in SERVICES.iter().enumerate() {
        let cpu_share = four.cpu.services[i] / one.cpu.services[i];
        row(
            &format!("Four replicas against one: {service}, CPU"),
            cpu_share,
            "x",
            A_THIRD,
        );
        let memory_share = four.memory.services[i] / one.memory.services[i];
        row(
            &format!("Four replicas against one: {service}, memory"),
            memory_share,
            "x",
            A_THIRD,
        );
    }
    row(
        "Four replicas against one: Postgres, CPU",
        four.cpu.postgres / one.cpu.postgres,
        "x",
        AtMost(1.3),
    );
    row(
        "From killing a planner until a change to its application lands",
        takeover.as_secs_f64(),
        "s",
        AtMost(5.0),
    );
}

/// A control plane that has placed the applications, and is still running.
struct Run {
    cost: Cost,
    fleet: Fleet,
    plane: ControlPlane,
}

impl Run {
    /// Stops the control plane and the members.
    fn into_cost(self) -> Cost {
        self.cost
    }
}

/// Joins the fleet and places the applications, with so many replicas of each service.
fn measure(replicas: usize) -> Run {
    let plane = ControlPlane::start(&format!("replicas-{replicas}"), replicas);
    let cpu_at_start = plane.per_replica(cpu_seconds);
    sleep(IDLE_FOR);
    let mut idle_cpu = plane.per_replica(cpu_seconds);
    let idle_memory = plane.per_replica(pss_mib);
    let idle_postgres = plane.cpu().postgres;

    let started = Instant::now();
    let mut fleet = Fleet::join(&plane, CLUSTERS);
    let time = fleet.applications.grow(&plane, APPLICATIONS);
    sleep(MEASURED_FOR.saturating_sub(started.elapsed()));

    // An idle process would have gone on renewing its leases and polling meanwhile.
    let idle_periods = started.elapsed().div_duration_f64(IDLE_FOR);
    let at_start = cpu_at_start.iter().flatten();
    for (idle, at_start) in idle_cpu.iter_mut().flatten().zip(at_start) {
        *idle += (*idle - at_start) * idle_periods;
    }
    let cpu = Usage {
        services: greatest_growth(&idle_cpu, &plane.per_replica(cpu_seconds)),
        postgres: plane.cpu().postgres - idle_postgres,
    };
    let memory = Usage {
        services: greatest_growth(&idle_memory, &plane.per_replica(pss_mib)),
        postgres: plane.memory().postgres,
    };
    println!("  {replicas} of each service: ready in {time:.1?}");
    detail(format!("CPU seconds: {cpu:.1}"));
    detail(format!("MiB: {memory}"));
    Run {
        cost: Cost { cpu, memory },
        fleet,
        plane,
    }
}

/// For each service, the most by which the figure of one of its replicas has grown.
fn greatest_growth(before: &[Vec<f64>; 4], after: &[Vec<f64>; 4]) -> [f64; 4] {
    let mut growth = [0.0_f64; 4];
    for service in 0..SERVICES.len() {
        for (before, after) in before[service].iter().zip(&after[service]) {
            growth[service] = growth[service].max(after - before);
        }
    }
    growth
}

/// Kills the last planner, and changes one of its applications through the first. Returns how long
/// the change took to reach all its members.
fn time_takeover(plane: &ControlPlane, fleet: &Fleet) -> Duration {
    let victim = plane.served[PLANNER].last().unwrap();
    let holders = plane.skerry.holders("planner");
    let is_victims =
        |i: &usize| holders[&Shard::from(&fleet.applications.id(*i))] == victim.internal;
    let application = (0..fleet.applications.count).find(is_victims).unwrap();

    victim.signal(Signal::KILL);
    let started = Instant::now();
    let client = plane.planner(0);
    let image = "example:2";
    RUNTIME
        .block_on(fleet.applications.apply(&client, application, image))
        .unwrap();
    until(Duration::from_millis(20), || {
        fleet.holding(application, image) == COPIES
    });
    started.elapsed()
}
