//! When an application gives up on an unreachable cluster, and when it goes back.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    AppId,
    decision::{FailbackState, Target, WorkloadTarget},
    explanation::Rule,
    hash,
    policy::{PolicySpec, Strategy},
    text,
    workload::{Contents, Ended, WorkloadClass},
};

use super::{PlaceInput, Plan};
use crate::fleet::{ClusterSnapshot, FailoverState, Fleet};

/// A lost cluster's applications leave it at about this many a second, so that the others are not swamped.
const PACE: u64 = 20;

/// An unreachable cluster may well be running, so by default only what can safely run twice fails over.
fn fails_over(contents: &Contents, policy: &PolicySpec) -> bool {
    let has_ended = |key| contents.ended.get(key) == Some(&Ended::ThisManifest);
    let is_safe = !contents.recreates
        && contents.data.is_empty()
        && contents
            .workloads
            .iter()
            .all(|workload| workload.class == WorkloadClass::Stateless || has_ended(&workload.key));
    // What is in every cluster already has nowhere to go.
    let is_everywhere = |key| {
        policy.strategy_for(key) == Strategy::Duplicate
            && policy.clusters.count.max.is_none()
            && policy.fallbacks.is_empty()
    };
    policy.failover.enabled.unwrap_or(is_safe)
        && contents
            .workloads
            .iter()
            .any(|it| it.replicas > 0 && !is_everywhere(&it.key))
}

/// Copies are not counted against a total, so nothing would wait for one that has no new place.
pub(super) fn drops_a_copy(request: &PlaceInput<'_>, policy: &PolicySpec, plan: &Plan) -> bool {
    plan.explanation
        .verdicts
        .iter()
        .any(|verdict| verdict.rule == Rule::Lost)
        && plan.target.clusters.len() < request.previous.clusters.len()
        && plan
            .target
            .workloads
            .keys()
            .all(|key| policy.strategy_for(key) == Strategy::Duplicate)
}

/// An application's place, from 0 to 999, in the order of leaving a lost cluster.
pub fn failover_order(id: &AppId) -> u64 {
    hash::stable([id.namespace.as_str(), id.name.as_str()]) % 1000
}

/// When the application leaves a cluster, if that stays unreachable.
pub(crate) fn deadline(
    site: &ClusterSnapshot,
    request: &PlaceInput<'_>,
    policy: &PolicySpec,
) -> Option<Timestamp> {
    let Some(FailoverState::Counted {
        since,
        applications,
    }) = site.failover_state
    else {
        return None;
    };
    if !request.previous.clusters.contains(&site.cluster.name)
        || !fails_over(request.contents, policy)
    {
        return None;
    }
    let wait = failover_order(request.application) * applications as u64 / PACE;
    policy
        .failover
        .after()
        .after(since)
        .checked_add(SignedDuration::from_millis(wait as i64))
        .ok()
}

/// When every cluster that was lost will have been back for long enough.
fn failback_time(origin: &FailbackState, policy: &PolicySpec, fleet: &Fleet) -> Option<Timestamp> {
    let health = || {
        origin
            .lost
            .iter()
            .filter_map(|name| fleet.snapshots.get(name))
            .map(|site| &site.cluster.health)
    };
    let back = health()
        .map(|health| health.since)
        .max()
        .filter(|_| health().all(|health| health.ready))?;
    Some(policy.failover.failback_after?.after(back))
}

/// If it is time to go back, the target to start from: it is divided afresh, with the former clusters ranked first.
pub(super) fn restored(
    request: &PlaceInput<'_>,
    policy: &PolicySpec,
    fleet: &Fleet,
) -> Option<Target> {
    let origin = request.previous.failback.as_ref()?;
    let topics = crate::required_inventory_kinds(request.contents, request.profile);
    let is_read = origin
        .lost
        .iter()
        .filter_map(|name| fleet.snapshots.get(name))
        .all(|site| site.has_synced(topics));
    failback_time(origin, policy, fleet).filter(|time| *time <= request.now && is_read)?;
    let origin = Some(FailbackState {
        clusters: origin.clusters.clone(),
        lost: BTreeSet::new(),
    });
    let mut target = Target {
        failback: origin,
        ..request.previous.clone()
    };
    target
        .workloads
        .values_mut()
        .for_each(WorkloadTarget::reset_policy_hash);
    Some(target)
}

/// Adds to a plan what it must remember, say and wake for.
pub(super) fn conclude(
    request: &PlaceInput<'_>,
    policy: &PolicySpec,
    fleet: &Fleet,
    plan: &mut Plan,
) {
    let PlaceInput { previous, now, .. } = *request;
    let deadlines = previous
        .clusters
        .iter()
        .filter_map(|name| Some((name, deadline(fleet.snapshots.get(name)?, request, policy)?)));
    let (lost, waited_for): (Vec<_>, Vec<_>) = deadlines.partition(|(_, time)| *time <= now);
    let lost = BTreeSet::from_iter(
        lost.into_iter()
            .map(|(name, _)| name)
            .filter(|it| !plan.target.clusters.contains(it))
            .cloned(),
    );

    let first = || {
        (!lost.is_empty()).then(|| FailbackState {
            lost: BTreeSet::new(),
            clusters: previous.clusters.clone(),
        })
    };
    let mut origin = previous
        .failback
        .clone()
        .or_else(first)
        .filter(|_| policy.failover.failback_after.is_some());
    origin
        .iter_mut()
        .for_each(|origin| origin.lost.extend(lost.iter().cloned()));
    plan.target.failback = origin.filter(|origin| {
        origin
            .lost
            .iter()
            .any(|name| fleet.snapshots.contains_key(name))
    });
    let failback = plan
        .target
        .failback
        .as_ref()
        .and_then(|origin| failback_time(origin, policy, fleet))
        .filter(|it| *it > now);
    plan.replan_time = waited_for
        .into_iter()
        .map(|(_, time)| time)
        .chain(failback)
        .chain(plan.replan_time)
        .min();

    let held = Vec::from_iter(
        fleet
            .failover_holds()
            .filter(|(cluster, _)| plan.target.clusters.contains(&cluster.name)),
    );
    if let Some((_, hold)) = held
        .first()
        .filter(|_| fails_over(request.contents, policy))
    {
        let names = text::list_up_to(held.iter().map(|(cluster, _)| &cluster.name), 3);
        let advice = "`skerry failover proceed` overrides that";
        plan.target.shortfalls.push(format!(
            "failover from {names} is stopped, since {}; {advice}",
            hold.reason()
        ));
    }
}
