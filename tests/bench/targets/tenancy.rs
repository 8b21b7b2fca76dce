//! Measures what a quota and a reserve for failover add to the cost of a fleet.

use std::{thread::sleep, time::Duration};

use crate::{
    fleet::Fleet,
    plane::ControlPlane,
    report::{Target::AtMost, *},
};

const CLUSTERS: usize = 200;
const APPLICATIONS: usize = 400;
/// How long churn alone is measured. A planner checks five reserves a second, so this covers one
/// check of each.
const IDLE: Duration = Duration::from_secs(100);
const WITHIN_A_TENTH: Target = AtMost(1.1);

/// What every namespace and every application of a fleet has.
#[derive(Clone, Copy, PartialEq)]
enum Setup {
    Plain,
    Quota,
    QuotaAndReserve,
}

struct Cost {
    /// Seconds until every application is ready.
    placing: f64,
    /// CPU seconds for that.
    placing_cpu: f64,
    /// CPU seconds afterwards, with churn alone.
    idle_cpu: f64,
    /// MiB in use at the end.
    memory: f64,
}

pub fn run() {
    heading(
        "200 simulated members and 400 applications, against the same with no quota or reserve",
    );
    let plain = cost("plain", Setup::Plain);
    let quota = cost("quota", Setup::Quota);
    let reserve = cost("reserve", Setup::QuotaAndReserve);
    compare("A quota", &quota, &plain);
    compare("A quota and a reserve", &reserve, &plain);
}

fn cost(name: &str, setup: Setup) -> Cost {
    let plane = ControlPlane::start(&format!("tenancy-{name}"), 1);
    let mut fleet = Fleet::join(&plane, CLUSTERS);
    if setup != Setup::Plain {
        fleet.applications.set_quotas(&plane);
    }
    if setup == Setup::QuotaAndReserve {
        fleet.applications.store_policies(&plane, Some("cluster"));
    }

    let before = plane.cpu();
    let placing = fleet.applications.grow(&plane, APPLICATIONS).as_secs_f64();
    let ready = plane.cpu();
    sleep(IDLE);
    let idle_cpu = plane.cpu().since(ready);
    let placing_cpu = ready.since(before);
    let memory = plane.memory();
    detail(format!(
        "{name}: ready in {placing:.1} s; CPU seconds: {placing_cpu:.1}"
    ));
    detail(format!(
        "{name}: CPU seconds in {IDLE:?} of churn: {idle_cpu:.1}"
    ));
    detail(format!("{name}: MiB: {memory}"));
    Cost {
        placing,
        placing_cpu: placing_cpu.total(),
        idle_cpu: idle_cpu.total(),
        memory: memory.total(),
    }
}

fn compare(name: &str, cost: &Cost, plain: &Cost) {
    let ratios = [
        ("time until ready", cost.placing / plain.placing),
        ("CPU for that", cost.placing_cpu / plain.placing_cpu),
        ("CPU with churn alone", cost.idle_cpu / plain.idle_cpu),
        ("memory", cost.memory / plain.memory),
    ];
    for (figure, ratio) in ratios {
        row(&format!("{name}: {figure}"), ratio, "x", WITHIN_A_TENTH);
    }
}
