//! Make before break: how many replicas above the target must stay, and where.

use std::collections::BTreeMap;

use skerry_model::{ClusterName, ObjectKey, assignment::ReplicaCount, decision::WorkloadTarget};

use super::AdvanceInput;

pub(super) struct Surplus {
    pub kept: BTreeMap<ClusterName, u32>,
    /// Replicas are changing place, rather than only falling in number.
    pub moving: bool,
    /// Some cluster holds replicas for others, or did until this step.
    pub in_flight: bool,
}

impl Surplus {
    pub fn of(workload: &ObjectKey, share: &WorkloadTarget, situation: &AdvanceInput<'_>) -> Self {
        let members = situation
            .present
            .clusters
            .iter()
            .filter(|(name, _)| (situation.is_member)(name));
        let mut held: BTreeMap<&ClusterName, ReplicaCount> = members
            .filter_map(|(name, assignment)| Some((name, *assignment.workloads.get(workload)?)))
            .collect();
        for (cluster, count) in held
            .iter_mut()
            .filter(|(_, it)| share.autoscaler.is_some() && it.assigned > it.target)
        {
            let seen = situation
                .progress
                .get(*cluster)
                .and_then(|progress| progress.counts.get(workload));
            count.assigned = count.assigned.max(seen.copied().unwrap_or(0));
        }
        let assigned = |cluster: &ClusterName| held.get(cluster).map_or(0, |count| count.assigned);
        // Two autoscalers that go opposite ways at once are not moving anything.
        let is_free = |(name, count): (&&ClusterName, &ReplicaCount)| {
            let bounds = share
                .autoscaler
                .as_ref()
                .and_then(|it| it.bounds.get(*name));
            count.assigned == count.target
                && bounds.is_some_and(|bounds| count.assigned <= bounds.max)
        };
        if held.len() == share.replicas.len() && held.iter().all(is_free) {
            return Self {
                kept: BTreeMap::new(),
                moving: false,
                in_flight: false,
            };
        }
        // A report on an earlier assignment may count replicas that have since been cut and asked for again.
        let ready = |cluster: &ClusterName| {
            Some(assigned(cluster).min(*situation.progress(cluster)?.ready.get(workload)?))
        };
        let lacking = |have: &dyn Fn(&ClusterName) -> u32| -> u64 {
            let gaps = share
                .replicas
                .iter()
                .map(|(cluster, target)| u64::from(target.saturating_sub(have(cluster))));
            gaps.sum::<u64>() + u64::from(share.unplaced)
        };

        let carried: u64 = held
            .values()
            .map(|count| u64::from(count.assigned.saturating_sub(count.target)))
            .sum();
        let in_motion = carried + lacking(&assigned);
        // A scale-down too must not cut ready replicas in one cluster to leave unready ones in another.
        let mut needed = lacking(&|cluster| ready(cluster).unwrap_or(0));

        // Skerry cannot lower a count that an autoscaler owns, so a source keeps all of it or none.
        if share.autoscaler.is_some() && needed.min(in_motion) > 0 {
            needed = u64::MAX;
        }
        let mut kept = BTreeMap::<ClusterName, u32>::new();
        let mut keep = |cluster: &ClusterName, among: u32, most: u64| {
            let keeps = kept.entry(cluster.clone()).or_default();
            let more = among
                .saturating_sub(share.replicas_in(cluster) + *keeps)
                .min(most.try_into().unwrap_or(u32::MAX));
            *keeps += more;
            u64::from(more)
        };
        // Those known to be ready are kept first. If they are too few, any of those that may be could be the ones.
        held.keys()
            .for_each(|cluster| needed -= keep(cluster, ready(cluster).unwrap_or(0), needed));
        let unknown = held.keys().filter(|cluster| ready(cluster).is_none());
        needed = needed.saturating_sub(
            unknown
                .map(|cluster| keep(cluster, assigned(cluster), needed))
                .sum(),
        );
        // Those reported unready may have started since, in any cluster. That is worth allowing for only in a move.
        needed = if share.autoscaler.is_some() && in_motion > 0 {
            needed
        } else {
            needed.min(in_motion)
        };
        held.keys()
            .for_each(|cluster| _ = keep(cluster, assigned(cluster), needed));
        let in_flight = carried > 0 || kept.values().any(|kept| *kept > 0);
        Self {
            kept,
            in_flight,
            moving: in_motion > 0 && share.requested > 0,
        }
    }
}
