//! Decides when an application leaves an unreachable cluster, and when it goes back.
//!
//! `clock` decides from when each cluster's outage counts. `deadline` turns that into the time at
//! which one application leaves, after which it may no longer be in the cluster. `failback` returns
//! the application if its policy says so, and otherwise `vacated` tells the user when it could.
//!
//! A *plan* has the target, which is the chosen clusters and replica counts, and a *shortfall* for
//! each part of the policy that is not met. Under the `Duplicate` strategy, each cluster gets a
//! *copy* of a workload with the full replica count. A failover is *held* while Skerry doubts the
//! outage, as when most of the fleet is unreachable at once. Users are told that it is stopped.

mod clock;
mod deadline;
mod failback;
mod vacated;

use std::collections::BTreeSet;

pub use deadline::failover_order;
pub(crate) use deadline::{deadline, fails_over};
pub(crate) use failback::failback_start;
use skerry_model::{
    plan::{decision::Target, explanation::Rule},
    spec::policy::{PolicySpec, Strategy},
    text,
};
pub(crate) use vacated::track_vacated_clusters;

use crate::{
    fleet::Fleet,
    plan::{PlaceInput, Plan},
};

/// Whether a plan fails over a copy under `Duplicate` without giving it a new cluster. Copies are
/// not counted against a total, so the lost one would never show as unplaced.
pub(crate) fn drops_a_copy(input: &PlaceInput<'_>, policy: &PolicySpec, plan: &Plan) -> bool {
    let mut verdicts = plan.explanation.verdicts.iter();
    let mut workloads = plan.target.workloads.keys();
    let has_failed_over = verdicts.any(|verdict| verdict.rule == Rule::Lost);
    has_failed_over
        && plan.target.clusters.len() < input.previous.clusters.len()
        && workloads.all(|key| policy.strategy_for(key) == Strategy::Duplicate)
}

/// Adds to a plan the clusters to fail back to, the time of the next failover or failback, and a
/// shortfall if a failover is being held.
pub(crate) fn add_to_plan(
    input: &PlaceInput<'_>,
    policy: &PolicySpec,
    fleet: &Fleet,
    plan: &mut Plan,
) {
    let mut failed_over = BTreeSet::new();
    let mut future_times = Vec::new();
    for name in &input.previous.clusters {
        let Some(snapshot) = fleet.snapshots.get(name) else {
            continue;
        };
        let Some(deadline) = deadline(snapshot, input, policy) else {
            continue;
        };
        if deadline > input.now {
            future_times.push(deadline);
        } else if !plan.target.clusters.contains(name) {
            failed_over.insert(name.clone());
        }
    }

    plan.target.failback = failback::next_state(input.previous, policy, fleet, failed_over);
    if let Some(state) = &plan.target.failback
        && let Some(time) = failback::failback_time(state, policy, fleet)
        && time > input.now
    {
        future_times.push(time);
    }
    plan.replan_time = future_times.into_iter().chain(plan.replan_time).min();
    report_held_failover(input, policy, fleet, &mut plan.target);
}

/// Adds a shortfall if the application would leave some unreachable cluster but for a hold.
fn report_held_failover(
    input: &PlaceInput<'_>,
    policy: &PolicySpec,
    fleet: &Fleet,
    target: &mut Target,
) {
    let held: Vec<_> = fleet
        .failover_holds()
        .filter(|(cluster, _)| target.clusters.contains(&cluster.name))
        .collect();
    let Some((_, hold)) = held.first() else {
        return;
    };
    if !deadline::fails_over(input.contents, policy) {
        return;
    }
    let names = text::list_up_to(held.iter().map(|(cluster, _)| &cluster.name), 3);
    target.shortfalls.push(format!(
        "failover from {names} is stopped, since {}; `skerry failover proceed` overrides that",
        hold.reason()
    ));
}
