//! A decision: where an application should run, and why.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    ClusterName, DecisionNumber, Digest, Generation, ObjectKey, RevisionNumber,
    budget::DisruptionBudget,
};

/// The manifests that overrides give one cluster in place of the revision's.
pub type OverrideDigests = BTreeMap<ObjectKey, Digest>;

/// One immutable entry in an application's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub number: DecisionNumber,
    pub parent: Option<DecisionNumber>,
    pub generation: Generation,
    pub revision: RevisionNumber,
    pub cause: Cause,
    pub time: Timestamp,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// A kind that a newer release wrote is shown as the default, beside its message.
    #[serde(default)]
    pub kind: CauseKind,
    pub message: String,
    pub actor: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CauseKind {
    Created,
    #[default]
    Updated,
    Scaled,
    PolicyChanged,
    FleetChanged,
    Deleted,
    /// A pause, an approval, a rebalance or the like. It is kept in history even if it moves nothing.
    Operated,
    RolledBack,
    FailedOver,
}

/// Where everything should end up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Target {
    /// The clusters that hold the application. Objects without replicas go to all of them.
    pub clusters: BTreeSet<ClusterName>,
    pub workloads: BTreeMap<ObjectKey, WorkloadTarget>,
    /// What the policy asks for and this target does not give. Empty when the policy is met.
    pub shortfalls: Vec<String>,
    /// Nothing can be placed until a manifest changes.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub rejected: bool,
    /// `None` where an override fails. That cluster stays at the revision that it has.
    #[serde(rename = "variants", skip_serializing_if = "crate::is_default")]
    pub override_digests: BTreeMap<ClusterName, Option<OverrideDigests>>,
    /// The same for the earlier revisions that a rollout may still give to a cluster.
    #[serde(rename = "earlierVariants", skip_serializing_if = "crate::is_default")]
    pub earlier_override_digests:
        BTreeMap<RevisionNumber, BTreeMap<ClusterName, Option<OverrideDigests>>>,
    /// Set after a failover, if the policy fails back.
    #[serde(rename = "origin", skip_serializing_if = "Option::is_none")]
    pub failback: Option<FailbackState>,
    /// The PodDisruptionBudgets that hold for the fleet.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub budgets: BTreeMap<ObjectKey, DisruptionBudget>,
    /// The custom resources that may hold data and are no workloads, each with the clusters that have it.
    #[serde(rename = "homes", skip_serializing_if = "crate::is_default")]
    pub data_clusters: BTreeMap<ObjectKey, BTreeSet<ClusterName>>,
    /// The clusters that it left in a failover or a drain, and has not got its share of again.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub vacated: BTreeSet<ClusterName>,
    /// What the user may want to do, although the policy is met.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub advice: String,
}

/// Where an application ran before it failed over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FailbackState {
    pub clusters: BTreeSet<ClusterName>,
    /// Those that it waits for. It is empty only within the decision that goes back.
    pub lost: BTreeSet<ClusterName>,
}

/// How one workload is divided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadTarget {
    /// The count that the user asked for.
    pub requested: u32,
    /// The workload exists in exactly these clusters. A count is 0 only when `requested` is.
    pub replicas: BTreeMap<ClusterName, u32>,
    pub unplaced: u32,
    /// Fingerprints the rules under which it was divided. When they change, it is divided afresh.
    #[serde(rename = "basis")]
    pub policy_hash: String,
    /// Where a workload that runs whole belongs. It is remembered at 0 replicas, and if the cluster is removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<ClusterName>,
    /// Under `rebalance`, the clusters that it could go to. One that is not among these has joined or recovered.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub offered: BTreeSet<ClusterName>,
    /// Where its pods stayed unschedulable or unready, so that they do not go straight back.
    #[serde(rename = "ceilings", skip_serializing_if = "crate::is_default")]
    pub replica_caps: BTreeMap<ClusterName, ReplicaCap>,
    /// With one, `requested` and `replicas` follow what the members were last seen to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<Autoscaling>,
    /// Set for a divided Job, whose `replicas` are its parallelism. Empty if it states no completions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completions: Option<BTreeMap<ClusterName, u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Autoscaling {
    pub object: ObjectKey,
    pub bounds: BTreeMap<ClusterName, ReplicaBounds>,
    /// Each cluster scales on its part of the metrics that all of them see whole.
    #[serde(
        default,
        rename = "dividesMetrics",
        skip_serializing_if = "crate::is_default"
    )]
    pub divides_metrics: bool,
}

impl Autoscaling {
    /// Among an autoscaler's numbers, the sum of all clusters' `maxReplicas`. It is no field of the object, and is
    /// there only if metrics are divided.
    pub const FLEET_MAX: &str = "fleetMaxReplicas";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaBounds {
    pub min: u32,
    pub max: u32,
}

impl ReplicaBounds {
    pub fn clamp_replicas(self, count: u32) -> u32 {
        count.min(self.max).max(self.min)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaCap {
    pub replicas: u32,
    pub until: Timestamp,
    /// The pods had nodes, and were not ready.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub unready: bool,
}

impl ReplicaCap {
    /// How long a cluster is believed to hold no more than it was seen to.
    pub const LIFETIME: crate::duration::Duration = crate::duration::Duration::seconds(30 * 60);

    pub fn symptom(&self) -> &'static str {
        if self.unready {
            "unready"
        } else {
            "unschedulable"
        }
    }
}

impl WorkloadTarget {
    /// Has the next decision divide it afresh. No rules have this fingerprint.
    pub fn reset_policy_hash(&mut self) {
        self.policy_hash = "void".into();
    }
    pub fn replicas_in(&self, cluster: &ClusterName) -> u32 {
        self.replicas.get(cluster).copied().unwrap_or(0)
    }

    pub fn placed(&self) -> u64 {
        self.replicas.values().map(|n| u64::from(*n)).sum()
    }
}

impl Target {
    pub fn unplaced(&self) -> u64 {
        self.workloads
            .values()
            .map(|share| u64::from(share.unplaced))
            .sum()
    }

    /// The replicas that would leave their clusters on the way to `next`.
    pub fn replicas_moved_by(&self, next: &Self) -> u64 {
        let lost = self.workloads.iter().flat_map(|(key, before)| {
            let after = |cluster| {
                next.workloads
                    .get(key)
                    .map_or(0, |after| after.replicas_in(cluster))
            };
            before
                .replicas
                .iter()
                .map(move |(cluster, count)| u64::from(count.saturating_sub(after(cluster))))
        });
        lost.sum()
    }

    pub fn override_digests_of(
        &self,
        revision: RevisionNumber,
        is_latest: bool,
        cluster: &ClusterName,
    ) -> Option<OverrideDigests> {
        let all = if is_latest {
            Some(&self.override_digests)
        } else {
            self.earlier_override_digests.get(&revision)
        };
        all.and_then(|all| all.get(cluster))
            .cloned()
            .unwrap_or(Some(OverrideDigests::new()))
    }
    /// Whether both put the same things in the same places, whatever their reasons. What an autoscaler does within
    /// its bounds is no decision of Skerry's.
    pub fn has_same_placement(&self, other: &Self) -> bool {
        let alike = |((key, a), (other, b)): (
            (&ObjectKey, &WorkloadTarget),
            (&ObjectKey, &WorkloadTarget),
        )| {
            (key, a.unplaced, &a.autoscaler) == (other, b.unplaced, &b.autoscaler)
                && (a.autoscaler.is_some() || a.replicas == b.replicas)
        };
        (&self.clusters, self.workloads.len()) == (&other.clusters, other.workloads.len())
            && self.workloads.iter().zip(&other.workloads).all(alike)
    }
}
