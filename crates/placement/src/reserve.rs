//! Keeps room for an application's failover, if its policy has `failover.reserve`.
//!
//! For each failure that would hit the application, this plans the failover now, by the same rules
//! as when it happens. What other clusters would gain becomes *standby* room in their reservations.
//! `skerry_estimate` shares that room among failures, and keeps others out of it.
//!
//! A *target* has each workload's replica count in each cluster.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use skerry_model::{
    plan::{
        decision::Target,
        sharing::{Access, Failure, Purpose, Reserve},
    },
    spec::policy::{Priority, ReserveScope},
    text,
};

use crate::{
    decide::Decider,
    failover,
    filter::policy_allows,
    fleet::{FailoverState, Fleet},
    plan::{PlaceInput, Plan},
    preempt,
    transcript::Unanswered,
};

/// Each failure costs a decision of its own. Room is kept for those that take the most replicas.
const MAX_FAILURES: usize = 32;
const MAX_NAMED: usize = 3;

/// Which standby room of others an application may use.
pub(crate) fn access(input: &PlaceInput<'_>, fleet: &Fleet) -> Access {
    let policy = input.effective_policy();
    let contents = input.contents;
    let mut workloads = contents.workloads.iter();
    let borrows_standby = policy.priority() == Priority::Preemptible
        && contents.budgets.is_empty()
        && !input.tenancy.is_paused
        && workloads.all(|workload| preempt::can_give_way(contents, workload));

    // A failover or a drain is never refused because no room would remain for a second failure.
    let previous = input.previous;
    let mut left: BTreeSet<_> = previous.clusters.iter().collect();
    if previous.unplaced() > 0 {
        left.extend(&previous.vacated);
    }
    let mut failures = Vec::new();
    for snapshot in left
        .into_iter()
        .filter_map(|name| fleet.snapshots.get(name))
    {
        let cluster = &snapshot.cluster;
        let is_drained =
            cluster.no_execute_taints().next().is_some() && !policy_allows(&policy, cluster);
        let deadline = failover::deadline(snapshot, input, &policy);
        // An autoscaler for the fleet grows the survivors before the failover is due.
        let is_escaping = deadline.is_some_and(|deadline| deadline <= input.now)
            || previous.vacated.contains(&cluster.name)
            || contents.overlap.values().any(|replicas| *replicas > 0);
        if (!cluster.health.ready && is_escaping) || is_drained {
            failures.push(Failure::of_cluster(cluster));
        }
    }
    failures.extend(failing_regions(&failures, fleet));
    let purpose = if !failures.is_empty() && input.tenancy.reserve(&policy).is_some() {
        Purpose::ReservedFailover
    } else {
        Purpose::Ordinary
    };
    Access {
        borrows_standby,
        purpose,
        failures,
        ..Access::default()
    }
}

/// The regions of these lost clusters that have lost another cluster too. That one's replicas are on
/// their way as well, so the room that is kept for them is not free.
fn failing_regions(lost: &[Failure], fleet: &Fleet) -> BTreeSet<Failure> {
    let mut regions = BTreeSet::new();
    if lost.iter().all(|failure| failure.region.is_empty()) {
        return regions;
    }
    for cluster in fleet.clusters() {
        let region = &cluster.spec.region;
        let is_beside = |failure: &Failure| failure.region == *region && !failure.includes(cluster);
        if !cluster.health.ready && !region.is_empty() && lost.iter().any(is_beside) {
            regions.insert(Failure::of_region(cluster));
        }
    }
    regions
}

/// Adds the reserves to a finished plan, and advice if one is not held.
pub(crate) fn keep_room(
    input: &PlaceInput<'_>,
    decider: &mut Decider<'_>,
    plan: &mut Plan,
) -> Result<(), Unanswered> {
    let policy = input.effective_policy();
    let Some(scope) = input.tenancy.reserve(&policy) else {
        return Ok(());
    };
    if let Some(transcript) = &mut decider.transcript {
        transcript.begin_failure_cycles();
    }
    let fails_over = failover::fails_over(input.contents, &policy);
    let target = plan.target.clone();
    let fleet = usable_fleet(input, &target, decider.fleet);
    let mut reserves = Vec::new();
    for (index, failure) in failures(&target, scope, &fleet).into_iter().enumerate() {
        if fails_over && index < MAX_FAILURES {
            reserves.push(plan_failover(input, &target, &failure, &fleet, decider)?);
        } else {
            reserves.push(Reserve {
                failure,
                is_held: false,
                replicas: BTreeMap::new(),
            });
        }
    }
    reserves.sort_by(|a, b| a.failure.cmp(&b.failure));

    for reserve in &reserves {
        plan.explanation.notes.extend(describe(reserve, &target));
    }
    let unheld = reserves.iter().filter(|reserve| !reserve.is_held);
    let unheld = text::list_up_to(unheld.map(|reserve| &reserve.failure), MAX_NAMED);
    if !unheld.is_empty() && !fails_over {
        plan.advise("its failover.reserve keeps no room, since it does not fail over");
    } else if !unheld.is_empty() {
        plan.advise(&format!(
            "its failover.reserve is not held for the loss of {unheld}; see `skerry headroom`"
        ));
    }
    plan.target.reserves = reserves;
    Ok(())
}

/// The failures that would take replicas from the target, with the largest first.
fn failures(target: &Target, scope: ReserveScope, fleet: &Fleet) -> Vec<Failure> {
    let mut replicas: BTreeMap<Failure, u64> = BTreeMap::new();
    for workload in target.workloads.values() {
        for (name, &count) in &workload.replicas {
            let Some(snapshot) = fleet.snapshots.get(name) else {
                continue;
            };
            let failure = match scope {
                ReserveScope::Cluster => Failure::of_cluster(&snapshot.cluster),
                ReserveScope::Region => Failure::of_region(&snapshot.cluster),
            };
            *replicas.entry(failure).or_default() += u64::from(count);
        }
    }
    replicas.retain(|_, count| *count > 0);
    let mut failures: Vec<Failure> = replicas.keys().cloned().collect();
    failures.sort_by_key(|failure| Reverse(replicas[failure]));
    failures
}

/// Plans what would follow one failure.
///
/// Most clusters have room for all failures at once. The first try asks only for that room, because
/// the answers then serve for every failure, and the clusters are asked just once.
fn plan_failover(
    input: &PlaceInput<'_>,
    target: &Target,
    failure: &Failure,
    usable: &Fleet,
    decider: &mut Decider<'_>,
) -> Result<Reserve, Unanswered> {
    let fleet = after_failure(usable, failure);
    let mut supposing = Decider {
        fleet: &fleet,
        transcript: decider.transcript.as_deref_mut(),
        access: Access {
            preempts_all: fleet.has_preemptible,
            ..Access::for_standby(None)
        },
        max_clusters: decider.max_clusters,
    };
    let beside_all_failures = plan_reserve(input, target, failure, &mut supposing)?;
    if beside_all_failures.is_held {
        return Ok(beside_all_failures);
    }
    supposing.access.failures.push(failure.clone());
    plan_reserve(input, target, failure, &mut supposing)
}

/// `supposing` has the fleet after the failure.
fn plan_reserve(
    input: &PlaceInput<'_>,
    target: &Target,
    failure: &Failure,
    supposing: &mut Decider<'_>,
) -> Result<Reserve, Unanswered> {
    let fleet = supposing.fleet;
    let previous = target;
    let after = supposing.decide_keeping_copies(&PlaceInput { previous, ..*input })?;

    let mut reserve = Reserve {
        is_held: after.target.unplaced() == 0,
        failure: failure.clone(),
        replicas: BTreeMap::new(),
    };
    for (key, workload) in &after.target.workloads {
        for (name, &count) in &workload.replicas {
            let snapshot = fleet.snapshots.get(name);
            if snapshot.is_some_and(|snapshot| failure.includes(&snapshot.cluster)) {
                reserve.is_held &= count == 0;
            } else if count > target.replicas_of(key, name) {
                let by_cluster = reserve.replicas.entry(key.clone()).or_default();
                by_cluster.insert(name.clone(), count);
            }
        }
    }
    Ok(reserve)
}

/// The clusters that matter to the application's failovers, so that the others are not filtered anew
/// for each failure. None is elastic, since nodes that an autoscaler may add are no guarantee.
fn usable_fleet(input: &PlaceInput<'_>, target: &Target, fleet: &Fleet) -> Fleet {
    let policy = input.effective_policy();
    let mut usable = fleet.clone();
    if !input.profile.uses_service_affinity() {
        let failback = target.failback.as_ref();
        usable.snapshots.retain(|name, snapshot| {
            policy_allows(&policy, &snapshot.cluster)
                || target.clusters.contains(name)
                || failback.is_some_and(|failback| failback.lost.contains(name))
        });
    }
    for snapshot in usable.snapshots.values_mut() {
        if snapshot.cluster.spec.elastic {
            Arc::make_mut(snapshot).cluster.spec.elastic = false;
        }
    }
    usable
}

/// The fleet once a failure has lasted for longer than any policy waits.
fn after_failure(fleet: &Fleet, failure: &Failure) -> Fleet {
    let mut fleet = fleet.clone();
    for snapshot in fleet.snapshots.values_mut() {
        if failure.includes(&snapshot.cluster) {
            let lost = Arc::make_mut(snapshot);
            lost.cluster.health.ready = false;
            lost.failover_state = Some(FailoverState::Counted {
                since: Timestamp::UNIX_EPOCH,
                applications: 0,
            });
        }
    }
    fleet
}

/// For example: "For the loss of cluster a, room is kept for Deployment/web: 2 more in b."
fn describe(reserve: &Reserve, target: &Target) -> Vec<String> {
    let mut notes = Vec::new();
    for (key, by_cluster) in &reserve.replicas {
        let gains = by_cluster.iter().map(|(name, count)| {
            format!("{} more in {name}", count - target.replicas_of(key, name))
        });
        notes.push(format!(
            "For the loss of {}, room is kept for {}: {}.",
            reserve.failure,
            key.label(),
            text::list_up_to(gains, MAX_NAMED)
        ));
    }
    notes
}
