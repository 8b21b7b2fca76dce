//! Make before break: how many replicas above the target must stay, and where.

use std::collections::BTreeMap;

use skerry_model::{ClusterName, ObjectKey, assignment::Count, decision::Share};

use super::Situation;

pub(super) struct Surplus {
    pub kept: BTreeMap<ClusterName, u32>,
    /// Replicas are changing place, rather than only falling in number.
    pub moving: bool,
}

impl Surplus {
    pub fn of(workload: &ObjectKey, share: &Share, situation: &Situation<'_>) -> Self {
        let members = situation.present.clusters.iter().filter(|(name, _)| (situation.is_member)(name));
        let held: BTreeMap<&ClusterName, Count> =
            members.filter_map(|(name, assignment)| Some((name, *assignment.workloads.get(workload)?))).collect();
        let assigned = |cluster: &ClusterName| held.get(cluster).map_or(0, |count| count.assigned);
        // A report may predate a cut, so it is believed only up to what is assigned now.
        let ready =
            |cluster: &ClusterName| Some(assigned(cluster).min(*situation.progress.get(cluster)?.ready.get(workload)?));
        let lacking = |have: &dyn Fn(&ClusterName) -> u32| -> u64 {
            let gaps = share.replicas.iter().map(|(cluster, target)| u64::from(target.saturating_sub(have(cluster))));
            gaps.sum::<u64>() + u64::from(share.unplaced)
        };

        let carried: u64 = held.values().map(|count| u64::from(count.assigned.saturating_sub(count.target))).sum();
        let in_motion = carried + lacking(&assigned);
        let mut needed = in_motion.min(lacking(&|cluster| ready(cluster).unwrap_or(0)));

        // Those known to be ready are kept first, then those that may be, then the rest.
        let worth: [&dyn Fn(&ClusterName) -> u32; 3] =
            [&|c| ready(c).unwrap_or(0), &|c| ready(c).unwrap_or_else(|| assigned(c)), &assigned];
        let mut kept = BTreeMap::<ClusterName, u32>::new();
        for count in worth {
            for &cluster in held.keys() {
                let keeps = kept.entry(cluster.clone()).or_default();
                let more = count(cluster)
                    .saturating_sub(share.on(cluster) + *keeps)
                    .min(needed.try_into().unwrap_or(u32::MAX));
                *keeps += more;
                needed -= u64::from(more);
            }
        }
        Self { kept, moving: in_motion > 0 && share.requested > 0 }
    }
}
