//! The target that a decision starts from: the last one, with what autoscalers and adoption have made of its counts.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName,
    application::Distribution,
    assignment::Placement,
    decision::{Share, Target},
    status::Progress,
};

pub fn baseline(
    present: Option<&Placement>,
    progress: &BTreeMap<ClusterName, Progress>,
    adopted: Option<&Distribution>,
) -> Target {
    let mut target = present.map(|present| present.decision.target.clone()).unwrap_or_default();
    for (key, share) in &mut target.workloads {
        let Some(autoscaler) = &share.autoscaler else { continue };
        let seen = |cluster: &ClusterName| progress.get(cluster).and_then(|progress| progress.counts.get(key)).copied();
        let held = present.iter().flat_map(|it| &it.assignments.clusters);
        let held = held.filter_map(|(cluster, assignment)| Some((cluster, assignment.workloads.get(key)?)));
        let sources = Vec::from_iter(held.filter(|(_, count)| count.assigned > count.target));
        if !sources.is_empty() {
            // In a move both ends run the replicas. Only what the sources have gained must be placed as well.
            let gains =
                sources.iter().map(|(cluster, count)| seen(cluster).unwrap_or(0).saturating_sub(count.assigned));
            share.unplaced = gains.fold(share.unplaced, u32::saturating_add);
            continue;
        }
        let before = share.placed();
        for (cluster, count) in &mut share.replicas {
            *count =
                seen(cluster).zip(autoscaler.bounds.get(cluster)).map_or(*count, |(seen, bounds)| bounds.hold(seen));
        }
        share.unplaced = share.unplaced.saturating_sub(share.placed().saturating_sub(before) as u32);
    }
    for (key, replicas) in adopted.into_iter().flatten() {
        target.clusters.extend(replicas.keys().cloned());
        let requested = replicas.values().fold(0_u32, |sum, count| sum.saturating_add(*count));
        target.workloads.insert(key.clone(), Share { requested, replicas: replicas.clone(), ..Share::default() });
    }
    target
}
