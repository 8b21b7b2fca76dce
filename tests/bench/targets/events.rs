//! Measures what a cluster label that no policy reads costs, and how soon a freeze stops writes.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use skerry_api::{FieldMask, v1};
use skerry_sandbox::simulated::Member;

use crate::{
    fleet::Fleet,
    harness::{RUNTIME, call},
    plane::ControlPlane,
    report::{Target::AtMost, *},
};

/// How many clusters get a label.
const LABELS: usize = 20;
/// How long to wait for the effects of a change. It is longer than the planner gathers events for,
/// and than a cluster-watcher takes to start a listing.
const AFTERMATH: Duration = Duration::from_secs(3);

/// Labels some clusters, and checks that nothing is placed again or sent to them.
pub fn label(plane: &ControlPlane, fleet: &Fleet) {
    let client = plane.planner(0);
    let members = &fleet.simulated.members[..LABELS];
    let placings = plane.metric("skerry_placings_total").unwrap();
    let requests = || members.iter().map(requests_for_objects).sum::<usize>();
    let requests_before = requests();

    let mut times = Vec::new();
    for member in members {
        let name = format!("clusters/{}", member.name);
        let mut cluster = call(
            client
                .clusters()
                .get_cluster(v1::GetClusterRequest { name }),
        )
        .unwrap();
        cluster.labels.insert("team".into(), "blue".into());
        let update_mask = Some(FieldMask {
            paths: vec!["labels".into()],
        });
        let request = v1::UpdateClusterRequest {
            cluster: Some(cluster),
            update_mask,
            ..Default::default()
        };
        let started = Instant::now();
        call(client.clusters().update_cluster(request)).unwrap();
        times.push(started.elapsed());
    }
    thread::sleep(AFTERMATH);

    let median = quantile(&mut times, 0.5);
    row(
        "A label that no policy reads: the slowest of 20 calls",
        times[LABELS - 1].as_secs_f64() * 1000.0,
        "ms",
        AtMost(100.0),
    );
    detail(format!("the median is {median:.1} ms"));
    let placings = plane.metric("skerry_placings_total").unwrap() - placings;
    row(
        "Applications placed again for those labels",
        placings as f64,
        "",
        AtMost(0.0),
    );
    row(
        "Listings, reads and writes in those members",
        (requests() - requests_before) as f64,
        "",
        AtMost(0.0),
    );
}

/// Counts a member's listings, reads and writes. Probes and the renewal of watches go on whatever
/// happens, so they are not counted.
fn requests_for_objects(member: &Member) -> usize {
    let traffic = member.traffic();
    traffic.listings + traffic.reads + traffic.writes
}

/// Times a freeze that comes while every application is being updated, so that the planner and the
/// reconciler are both busy. A freeze must stop every write, so marks count too.
pub fn freeze(plane: &ControlPlane, fleet: &Fleet) {
    let client = plane.planner(0);
    let set_frozen = |frozen| {
        let controls = Some(v1::Controls {
            frozen,
            ..Default::default()
        });
        let update_mask = Some(FieldMask {
            paths: vec!["frozen".into()],
        });
        call(
            client
                .controls()
                .update_controls(v1::UpdateControlsRequest {
                    controls,
                    update_mask,
                }),
        )
        .unwrap()
    };
    let is_done = AtomicBool::new(false);
    let writes_before = fleet.object_writes();
    thread::scope(|scope| {
        scope.spawn(|| {
            let update = async |i| {
                if !is_done.load(Ordering::Relaxed) {
                    fleet
                        .applications
                        .apply(&client, i, "example:4")
                        .await
                        .unwrap();
                }
            };
            RUNTIME.block_on(
                stream::iter(0..fleet.applications.count).for_each_concurrent(24, update),
            );
        });
        until(Duration::from_millis(5), || {
            fleet.object_writes() > writes_before + 10_000
        });

        let started = Instant::now();
        let last_write = scope.spawn(move || time_of_last_write(fleet, started));
        let is_confirmed = set_frozen(true).freeze_confirmed;
        let returned = started.elapsed();
        let writes_then = fleet.writes();
        row(
            "From calling for a freeze until the last write",
            last_write.join().unwrap().as_secs_f64(),
            "s",
            AtMost(1.0),
        );
        let later_writes = fleet.writes() - writes_then;
        detail(format!(
            "the call returned in {returned:.2?}; confirmed: {is_confirmed}; writes after that: {later_writes}"
        ));
        is_done.store(true, Ordering::Relaxed);
    });
    fleet.settle(plane);
    set_frozen(false);
    thread::sleep(AFTERMATH);
    fleet.settle(plane);
    until(Duration::from_millis(250), || {
        fleet.applications.is_ready(plane)
    });
}

/// Waits until the members have had no write for a while, and returns how long after `started` the
/// last one came.
fn time_of_last_write(fleet: &Fleet, started: Instant) -> Duration {
    let mut writes = fleet.writes();
    let mut last = Duration::ZERO;
    while started.elapsed() < last + AFTERMATH {
        thread::sleep(Duration::from_millis(5));
        let now = fleet.writes();
        if now != writes {
            writes = now;
            last = started.elapsed();
        }
    }
    last
}
