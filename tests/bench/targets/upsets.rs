//! How soon the control plane gets over a restart, and over the loss of a tenth of the fleet.

use std::time::{Duration, Instant, SystemTime};

use skerry_api::v1;
use skerry_sandbox::simulated::Behavior;

use crate::{
    fleet::{COPIES, FAILOVER_AFTER, Fleet},
    harness::{RUNTIME, call},
    plane::Plane,
    report::{Target::AtMost, *},
};

const OFTEN: Duration = Duration::from_millis(20);

/// The resync has ended once every object has been read back for drift, nothing waits, and all is ready.
pub fn restart(plane: &mut Plane, fleet: &mut Fleet) {
    let reads = |fleet: &Fleet| {
        fleet
            .simulated
            .members
            .iter()
            .map(|it| it.traffic().reads)
            .sum::<usize>()
    };
    plane.restart();
    let (started, writes, read, client) = (
        Instant::now(),
        fleet.writes(),
        reads(fleet),
        plane.planner(0),
    );
    let ((), memory) = plane.watching_memory(Duration::from_secs(2), || {
        let changes = [
            (fleet.applications - 1, "an update"),
            (fleet.applications, "a new application"),
        ];
        let (client, changing) = (&client, &*fleet);
        let land = |i| {
            until(OFTEN, || {
                RUNTIME
                    .block_on(changing.apply(client, i, "example:3"))
                    .is_ok()
            });
            until(OFTEN, || changing.holding(i, "example:3") == COPIES);
            started.elapsed().as_secs_f64()
        };
        std::thread::scope(|scope| {
            for (landing, what) in changes.map(|(i, what)| (scope.spawn(move || land(i)), what)) {
                row(
                    &format!("From a restart of everything until {what} lands"),
                    landing.join().unwrap(),
                    "s",
                    AtMost(5.0),
                );
            }
        });
        fleet.applications += 1;
        until(Duration::from_millis(250), || {
            reads(fleet) - read >= (fleet.applications - 1) * COPIES
        });
        fleet.settle(plane);
        until(Duration::from_millis(250), || fleet.is_ready(plane));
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
        (fleet.writes() - writes - 2 * COPIES) as f64,
        "",
        AtMost(0.0),
    );
    row(
        "Peak memory in the resync",
        memory.total(),
        "MiB",
        AtMost(2048.0),
    );
    detail(memory);
}

/// Each cluster is released by its own timer. An application gives up its room in the transaction of its decision.
pub fn failover(plane: &Plane, fleet: &Fleet) {
    let lost = Vec::from_iter(fleet.simulated.members.iter().step_by(10));
    let names = Vec::from_iter(lost.iter().map(|member| member.name.clone()));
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
    lost.iter()
        .for_each(|member| member.set_behavior(Behavior::Hung));
    std::thread::sleep(FAILOVER_AFTER);
    let holding = "SELECT count(*) FROM unnest($1::text[]) lost, LATERAL (SELECT FROM reservations WHERE cluster = lost LIMIT 1) one";
    until(Duration::from_millis(200), || count(holding) == 0);
    let (end, cpu, client) = (
        SystemTime::now(),
        plane.cpu().since(before),
        plane.planner(0),
    );
    let mut waits = Vec::from_iter(names.iter().map(|name| {
        let cluster = call(client.clusters().get_cluster(v1::GetClusterRequest {
            name: format!("clusters/{name}"),
        }));
        let since = cluster.unwrap().health.unwrap().change_time.unwrap();
        let released = SystemTime::UNIX_EPOCH
            + Duration::new(since.seconds as u64, since.nanos as u32)
            + FAILOVER_AFTER;
        end.duration_since(released).unwrap()
    }));
    waits.sort();
    row(
        "From releasing failover for 100 clusters until all is decided",
        waits[0].as_secs_f64(),
        "s",
        AtMost(10.0),
    );
    detail(format!(
        "{affected} applications; the first cluster was released {:.1?} before the last",
        waits[waits.len() - 1] - waits[0]
    ));
    detail(format!("CPU seconds since they hung: {cpu:.1}"));
}
