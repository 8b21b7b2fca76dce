//! Injects random user edits and failures into a simulated fleet.
//!
//! The order of the random draws must not change, because a test pins the hash of the plans.

use std::sync::Arc;

use rand::{RngExt, rngs::StdRng};
use skerry_model::{
    kubernetes::taint::{Taint, TaintEffect},
    spec::policy::PolicySpec,
};

use super::Simulation;
use crate::scenario::yaml;

/// A random policy takes one choice from each of these lists.
const POLICY_PARTS: [&[&str]; 5] = [
    &[
        "",
        "",
        "replicas: {strategy: Packed},",
        "replicas: {preferences: [{clusters: {names: [c0]}, weight: 3}, {}]},",
    ],
    &[
        "",
        "",
        "clusters: {count: {max: 2}},",
        "clusters: {exclude: [c1]},",
    ],
    &[
        "failover: {after: 30s},",
        "failover: {after: 1m, failbackAfter: 30s},",
        "failover: {enabled: false},",
    ],
    &["moveDelay: 0s,", "moveDelay: 20s,"],
    &[
        "",
        "rollout: {stages: [{clusters: {names: [c0]}, soak: 15s}, {maxConcurrent: 1}], \
         timeout: 2m}",
        "rollout: {stages: [{clusters: {names: [c2]}}, {approval: true}], timeout: 1m, \
         rollbackOnFailure: true}",
    ],
];

/// Returns a policy as YAML.
pub fn random_policy(rng: &mut StdRng) -> String {
    let mut fields = String::new();
    for choices in POLICY_PARTS {
        fields += choices[rng.random_range(0..choices.len())];
    }
    format!("{{{fields}}}")
}

/// Makes one random thing happen, or none, to one application or member. With `has_evictions`, some
/// members then try to evict one of that application's pods.
pub fn inject_random_event(simulation: &mut Simulation, rng: &mut StdRng, has_evictions: bool) {
    let now = simulation.now;
    let app_index = rng.random_range(0..simulation.apps.len());
    let member_index = rng.random_range(0..simulation.members.len());
    let outage_end = now + rng.random_range(10..150);
    let app = &mut simulation.apps[app_index];
    let member = &mut simulation.members[member_index];
    match rng.random_range(0..60) {
        0..4 if now >= simulation.planner_down_until => {
            scale(simulation, app_index, rng.random_range(1..13));
        }
        4..7 => {
            if rng.random_bool(0.6) {
                app.release_good_revision(now);
            } else {
                app.release_broken_revision(now);
            }
        }
        7 => {
            app.policy = PolicySpec::parse(yaml(&random_policy(rng))).unwrap();
            app.record_edit(now);
        }
        8 => {
            app.application.rebalanced = app.application.generation.next();
            app.record_edit(now);
        }
        9..12 => set_drained(simulation, member_index, rng.random_bool(0.4)),
        12..16 => member.unreachable_until = outage_end,
        16..19 => member.watch_stale_until = now + rng.random_range(5..40),
        19..21 => member.startup_seconds = rng.random_range(1..50),
        21 => restart_planner(simulation, now + rng.random_range(0..40)),
        22..30 => app.approve_rollout(now),
        _ => {}
    }
    if has_evictions {
        for member_index in 0..simulation.members.len() {
            if rng.random_bool(0.3) {
                simulation.evict(member_index, app_index);
            }
        }
    }
}

/// Adds or removes the taint that moves all applications out of a member.
pub fn set_drained(simulation: &mut Simulation, member_index: usize, is_drained: bool) {
    let snapshot = simulation
        .fleet
        .snapshots
        .values_mut()
        .nth(member_index)
        .unwrap();
    let taints = &mut Arc::make_mut(snapshot).cluster.spec.taints;
    taints.clear();
    if is_drained {
        taints.push(Taint {
            key: "drained".into(),
            value: String::new(),
            effect: TaintEffect::NoExecute,
        });
    }
    simulation.requeue_all();
}

/// Stops the planner until `up_at`. All that it keeps across the restart is what it has stored.
fn restart_planner(simulation: &mut Simulation, up_at: i64) {
    simulation.planner_down_until = up_at;
    for snapshot in simulation.fleet.snapshots.values_mut() {
        Arc::make_mut(snapshot).failover_state = None;
    }
    for app in &mut simulation.apps {
        app.placement = serde_json::from_value(serde_json::json!(app.placement)).unwrap();
        app.progress.clear();
    }
    simulation.requeue_all();
}

/// Scales an application, and asserts that no cluster's count moves the opposite way.
fn scale(simulation: &mut Simulation, app_index: usize, replicas: u32) {
    // Planning first keeps the effects of earlier events out of the comparison.
    simulation.requeue_all();
    simulation.plan(app_index);
    let app = &mut simulation.apps[app_index];
    let before = app.target();
    app.contents.workloads[0].replicas = replicas;
    app.record_edit(simulation.now);
    simulation.plan(app_index);

    let app = &simulation.apps[app_index];
    let after = app.target();
    let (Some(old), Some(new)) = (
        before.workloads.values().next(),
        after.workloads.values().next(),
    ) else {
        return;
    };
    // Under `count.max`, clusters that cannot hold the new count must give way to some that can.
    let has_outgrown_clusters = app.policy.clusters.count.max.is_some()
        && replicas > old.requested
        && before.clusters != after.clusters;
    if has_outgrown_clusters || !before.shortfalls.is_empty() || !after.shortfalls.is_empty() {
        return;
    }
    let direction = new.requested.cmp(&old.requested);
    for name in simulation.fleet.snapshots.keys() {
        let change = new.replicas_in(name).cmp(&old.replicas_in(name));
        assert!(
            change.is_eq() || change == direction,
            "invariant 2: {old:?} became {new:?}"
        );
    }
}
