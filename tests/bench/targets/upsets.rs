//! Measures how soon the control plane recovers from a restart, and from the loss of a tenth of the
//! fleet.

use std::time::{Duration, Instant, SystemTime};

use skerry_api::v1;
use skerry_sandbox::simulated::{Behavior, Traffic};

use crate::{
    applications::{COPIES, FAILOVER_AFTER},
    fleet::Fleet,
    harness::{RUNTIME, call},
    plane::ControlPlane,
    report::{Target::AtMost, *},
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The image of the two changes that are made just after the restart.
const CHANGED_IMAGE: &str = "example:3";

/// Restarts everything, and at once updates one application and creates another. The resync has
/// ended once every object has been read back for drift, no work waits, and all is ready.
pub fn restart(plane: &mut ControlPlane, fleet: &mut Fleet) {
    plane.restart();
    let started = Instant::now();
    let traffic_before: Vec<Traffic> = fleet.traffic().collect();
    let reads_before = fleet.reads();
    let client = plane.planner(0);
    let updated = fleet.applications.count - 1;
    let created = fleet.applications.count;
    let ((), memory) = plane.watching_memory(Duration::from_secs(2), || {
        let land = |i| {
            until(POLL_INTERVAL, || {
                RUNTIME
                    .block_on(fleet.applications.apply(&client, i, CHANGED_IMAGE))
                    .is_ok()
            });
            until(POLL_INTERVAL, || fleet.holding(i, CHANGED_IMAGE) == COPIES);
            started.elapsed().as_secs_f64()
        };
        std::thread::scope(|scope| {
            let update = scope.spawn(|| land(updated));
            let creation = scope.spawn(|| land(created));
            for (landing, what) in [(update, "an update"), (creation, "a new application")] {
                row(
                    &format!("From a restart of everything until {what} lands"),
                    landing.join().unwrap(),
                    "s",
                    AtMost(5.0),
                );
            }
        });
        fleet.applications.count += 1;
        until(Duration::from_millis(250), || {
            fleet.reads() - reads_before >= (fleet.applications.count - 1) * COPIES
        });
        fleet.settle(plane);
        until(Duration::from_millis(250), || {
            fleet.applications.is_ready(plane)
        });
        row(
            "Until the resync ends",
            started.elapsed().as_secs_f64(),
            "s",
            AtMost(60.0),
        );
        detail(format!("CPU seconds: {:.1}", plane.cpu()));
    });
    row(
        "Writes to members beyond those two changes",
        writes_beyond_changes(fleet, &traffic_before, &[updated, created]) as f64,
        "",
        AtMost(0.0),
    );
    row(
        "Peak memory in the resync",
        memory.total(),
        "MiB",
        AtMost(1200.0),
    );
    detail(memory);
}

/// Counts the writes since `before` that the `changed` applications do not account for. In each
/// member, a changed copy accounts for one write of its object and at most one of the mark. Any
/// other write of a mark counts, such as one to a member that holds no changed copy.
fn writes_beyond_changes(fleet: &Fleet, before: &[Traffic], changed: &[usize]) -> usize {
    let mut extra_writes = 0;
    for (member, before) in fleet.simulated.members.iter().zip(before) {
        let copies = changed
            .iter()
            .filter(|&&i| fleet.holds(member, i, CHANGED_IMAGE))
            .count();
        let now = member.traffic();
        let object_writes = now.object_writes() - before.object_writes();
        let mark_writes = now.mark_writes - before.mark_writes;
        extra_writes += object_writes.saturating_sub(copies) + mark_writes.saturating_sub(copies);
    }
    extra_writes
}

/// Hangs every tenth member, and times the failover. Each cluster is released by its own timer. An
/// application gives up its reservations in the transaction of its decision, so all is decided once
/// the lost clusters have none.
pub fn failover(plane: &ControlPlane, fleet: &Fleet) {
    let lost: Vec<_> = fleet.simulated.members.iter().step_by(10).collect();
    let names: Vec<String> = lost.iter().map(|member| member.name.clone()).collect();
    let pool = RUNTIME
        .block_on(sqlx::PgPool::connect(
            plane.skerry.database.as_ref().unwrap(),
        ))
        .unwrap();
    let count = |query| {
        RUNTIME
            .block_on(
                sqlx::query_scalar::<_, i64>(query)
                    .bind(&names)
                    .fetch_one(&pool),
            )
            .unwrap()
    };
    let affected =
        count("SELECT count(DISTINCT application) FROM reservations WHERE cluster = ANY($1)");
    let before = plane.cpu();
    for member in &lost {
        member.set_behavior(Behavior::Hung);
    }
    std::thread::sleep(FAILOVER_AFTER);
    let holding = "SELECT count(*) FROM unnest($1::text[]) lost, \
        LATERAL (SELECT FROM reservations WHERE cluster = lost LIMIT 1) one";
    until(Duration::from_millis(200), || count(holding) == 0);
    let end = SystemTime::now();
    let cpu = plane.cpu().since(before);
    let client = plane.planner(0);
    let mut waits = Vec::new();
    for name in &names {
        let cluster = call(client.clusters().get_cluster(v1::GetClusterRequest {
            name: format!("clusters/{name}"),
        }));
        let since = cluster.unwrap().health.unwrap().change_time.unwrap();
        let released = SystemTime::UNIX_EPOCH
            + Duration::new(since.seconds as u64, since.nanos as u32)
            + FAILOVER_AFTER;
        waits.push(end.duration_since(released).unwrap());
    }
    waits.sort();
    row(
        "From releasing failover for 100 clusters until all is decided",
        waits[0].as_secs_f64(),
        "s",
        AtMost(5.0),
    );
    detail(format!(
        "{affected} applications; the first cluster was released {:.1?} before the last",
        waits[waits.len() - 1] - waits[0]
    ));
    detail(format!("CPU seconds since they hung: {cpu:.1}"));
}
