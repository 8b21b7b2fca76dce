//! Finds the replicas that a member's scheduler has left unschedulable for too long. The cluster is
//! then capped at the replicas that remain, so that the stuck ones move elsewhere.
//!
//! A *member* is a cluster of the fleet, and it is *elastic* if it has a node autoscaler.

use jiff::{SignedDuration, Timestamp};
use skerry_estimate::PodCounts;
use skerry_model::{
    plan::decision::ReplicaCap,
    spec::{cluster::Cluster, policy::PolicySpec},
};

use super::workload_policy::WorkloadPolicy;

/// A pod in an elastic cluster may wait at least this long, for a node autoscaler to add a node.
const MIN_ELASTIC_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

/// What one workload's unschedulable pods in one cluster mean for a decision.
#[derive(Clone, Copy, Default)]
pub(super) struct StuckPods {
    /// The most replicas that the cluster is believed to run. It is either found now, or remembered
    /// from an earlier decision.
    pub cap: Option<ReplicaCap>,
    /// When another pod will have waited for too long.
    pub next_deadline: Option<Timestamp>,
}

impl StuckPods {
    pub fn find(
        workload: &WorkloadPolicy<'_>,
        cluster: &Cluster,
        count_pods: impl FnOnce() -> PodCounts,
        policy: &PolicySpec,
        now: Timestamp,
    ) -> Self {
        let remembered = workload.previous.replica_caps.get(&cluster.name);
        let mut stuck = Self {
            cap: remembered.copied().filter(|cap| cap.until > now),
            next_deadline: None,
        };
        let assigned = workload.previous.replicas_in(&cluster.name);
        if assigned == 0 || workload.is_pinned {
            return stuck;
        }
        // Only missing replicas count, because a rollout's surge pods may be pending while every
        // replica runs.
        let pods = count_pods();
        let missing = assigned.saturating_sub(pods.running) as usize;
        if missing == 0 {
            return stuck;
        }

        let min_timeout = if cluster.spec.elastic {
            MIN_ELASTIC_TIMEOUT
        } else {
            SignedDuration::ZERO
        };
        let timeout = policy.unschedulable_after().0.max(min_timeout);
        let deadlines = || {
            let times = pods.unschedulable_since.iter();
            times.filter_map(|since| since.checked_add(timeout).ok())
        };
        let overdue = deadlines().filter(|deadline| *deadline < now).count();
        if overdue > 0 {
            stuck.cap = Some(ReplicaCap {
                replicas: assigned - overdue.min(missing) as u32,
                until: ReplicaCap::LIFETIME.after(now),
                unready: false,
            });
        }
        stuck.next_deadline = deadlines().filter(|deadline| *deadline >= now).min();
        stuck
    }
}
