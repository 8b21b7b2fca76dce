//! Finds replicas that a member's scheduler has not been able to place.

use jiff::{SignedDuration, Timestamp};
use skerry_model::{decision::ReplicaCap, policy::PolicySpec};

use super::terms::WorkloadPolicy;
use crate::fleet::ClusterSnapshot;

/// The least that a node autoscaler is given to add a node.
const ELASTIC_PATIENCE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, Default)]
pub(super) struct Stuck {
    pub ceiling: Option<ReplicaCap>,
    /// When another pod will have waited too long.
    pub wake: Option<Timestamp>,
}

impl Stuck {
    pub fn find(
        terms: &WorkloadPolicy<'_>,
        site: &ClusterSnapshot,
        policy: &PolicySpec,
        now: Timestamp,
    ) -> Self {
        let name = &site.cluster.name;
        let remembered = terms
            .before
            .replica_caps
            .get(name)
            .copied()
            .filter(|ceiling| ceiling.until > now);
        let pods = || site.inventory().pods_of(terms.workload);
        let held = terms.before.replicas_in(name);
        // A rollout's surge pods may be pending while every replica runs.
        let missing = (held as usize).saturating_sub(if held > 0 {
            pods().filter(|pod| pod.is_running()).count()
        } else {
            0
        });
        if missing == 0 || terms.pinned {
            return Self {
                ceiling: remembered,
                wake: None,
            };
        }
        let least = if site.cluster.spec.elastic {
            ELASTIC_PATIENCE
        } else {
            SignedDuration::ZERO
        };
        let patience = policy.unschedulable_after().0.max(least);
        let deadlines =
            || pods().filter_map(|pod| pod.unschedulable_since()?.checked_add(patience).ok());
        let overdue = deadlines()
            .filter(|deadline| *deadline < now)
            .count()
            .min(missing) as u32;
        let until = ReplicaCap::LIFETIME.after(now);
        Self {
            ceiling: if overdue > 0 {
                Some(ReplicaCap {
                    replicas: held - overdue,
                    until,
                    unready: false,
                })
            } else {
                remembered
            },
            wake: deadlines().filter(|deadline| *deadline >= now).min(),
        }
    }
}
