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
        let mut held =
            present.iter().flat_map(|it| it.assignments.clusters.values()).filter_map(|it| it.workloads.get(key));
        // In a move both ends run the replicas, which must not be counted twice.
        let Some(autoscaler) = share.autoscaler.as_ref().filter(|_| held.all(|it| it.assigned == it.target)) else {
            continue;
        };
        let before = share.placed();
        for (cluster, count) in &mut share.replicas {
            let seen = progress.get(cluster).and_then(|progress| progress.counts.get(key));
            *count = seen.zip(autoscaler.bounds.get(cluster)).map_or(*count, |(seen, bounds)| bounds.hold(*seen));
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
