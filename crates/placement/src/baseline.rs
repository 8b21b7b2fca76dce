//! The target that a decision starts from: the last one, with what has happened or been asked for since.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_model::{
    ClusterName,
    application::Application,
    assignment::Placement,
    decision::{ReplicaCap, Target, WorkloadTarget},
    status::Progress,
};

pub fn baseline(
    application: &Application,
    present: Option<&Placement>,
    progress: &BTreeMap<ClusterName, Progress>,
    now: Timestamp,
) -> Target {
    let mut target = autoscaled(present, progress);
    for (cluster, assignment) in present.iter().flat_map(|it| &it.assignments.clusters) {
        for (key, _) in assignment
            .unhealthy_deadlines
            .iter()
            .filter(|(_, time)| **time <= now)
        {
            let ready = progress
                .get(cluster)
                .and_then(|progress| progress.ready.get(key));
            let Some((share, &ready)) = target.workloads.get_mut(key).zip(ready) else {
                continue;
            };
            let is_known = share
                .replica_caps
                .get(cluster)
                .is_some_and(|it| it.replicas <= ready && it.until > now);
            if ready < share.replicas_in(cluster) && share.home.is_none() && !is_known {
                share.replica_caps.insert(
                    cluster.clone(),
                    ReplicaCap {
                        replicas: ready,
                        until: ReplicaCap::LIFETIME.after(now),
                        unready: true,
                    },
                );
            }
        }
    }
    if present.is_some_and(|present| present.generation < application.rebalanced) {
        target.failback = None;
        for share in target.workloads.values_mut() {
            share.reset_policy_hash();
            share.replica_caps.clear();
        }
    }
    for (key, replicas) in application.adopted_since(present).into_iter().flatten() {
        target.clusters.extend(replicas.keys().cloned());
        let requested = replicas
            .values()
            .fold(0_u32, |sum, count| sum.saturating_add(*count));
        target.workloads.insert(
            key.clone(),
            WorkloadTarget {
                requested,
                replicas: replicas.clone(),
                ..WorkloadTarget::default()
            },
        );
    }
    target
}

/// The last target, with the counts that autoscalers have set.
fn autoscaled(present: Option<&Placement>, progress: &BTreeMap<ClusterName, Progress>) -> Target {
    let mut target = present
        .map(|present| present.decision.target.clone())
        .unwrap_or_default();
    for (key, share) in &mut target.workloads {
        let Some(autoscaler) = &share.autoscaler else {
            continue;
        };
        let seen = |cluster: &ClusterName| {
            progress
                .get(cluster)
                .and_then(|progress| progress.counts.get(key))
                .copied()
        };
        let held = present.iter().flat_map(|it| &it.assignments.clusters);
        let held = held
            .filter_map(|(cluster, assignment)| Some((cluster, assignment.workloads.get(key)?)));
        let sources = Vec::from_iter(held.filter(|(_, count)| count.assigned > count.target));
        if !sources.is_empty() {
            // In a move both ends run the replicas. Only what the sources have gained must be placed as well.
            let gains = sources
                .iter()
                .map(|(cluster, count)| seen(cluster).unwrap_or(0).saturating_sub(count.assigned));
            share.unplaced = gains.fold(share.unplaced, u32::saturating_add);
            continue;
        }
        let before = share.placed();
        for (cluster, count) in &mut share.replicas {
            *count = seen(cluster)
                .zip(autoscaler.bounds.get(cluster))
                .map_or(*count, |(seen, bounds)| bounds.clamp_replicas(seen));
        }
        share.unplaced = share
            .unplaced
            .saturating_sub(share.placed().saturating_sub(before) as u32);
    }

    target
}
