//! A decision: where an application's objects and replicas should end up, and what caused that.
//!
//! The planner makes decisions. The end state that a decision names is its target. The member
//! clusters get there in steps, through assignments, each of which says what one cluster must hold
//! now. A revision is a numbered version of the manifests, and an override is a policy's change to
//! them for some clusters. A *grant* is an administrator's list of the clusters and tolerations that
//! a namespace may use.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    fleet_autoscaler::FleetAutoscaler,
    route::Routes,
    sharing::{Preempted, Reserve},
    tenancy::AdmittedPod,
};
use crate::{
    ClusterName, DecisionNumber, Digest, Generation, ObjectKey, RevisionNumber, is_default,
    kubernetes::{duration::Duration, taint::Taint},
    spec::{cause::Cause, disruption_budget::DisruptionBudget},
};

/// For one cluster, the manifests that overrides give it in place of the revision's.
pub type OverrideDigests = BTreeMap<ObjectKey, Digest>;

/// One answer of the planner to where an application should run. It is an immutable entry in the
/// application's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub number: DecisionNumber,
    /// The decision that this one replaced.
    pub parent: Option<DecisionNumber>,
    /// The application's generation that it was made for, like `status.observedGeneration`.
    pub generation: Generation,
    pub revision: RevisionNumber,
    pub cause: Cause,
    pub time: Timestamp,
    pub target: Target,
}

/// Where everything of an application should end up. Assignments take the clusters there in steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Target {
    /// The clusters that hold the application. Objects without replicas go to all of them.
    pub clusters: BTreeSet<ClusterName>,
    pub workloads: BTreeMap<ObjectKey, WorkloadTarget>,
    /// What the policy asks for and this target does not give. It is empty when the policy is met.
    pub shortfalls: Vec<String>,
    /// Whether nothing can be placed until a manifest changes.
    #[serde(skip_serializing_if = "is_default")]
    pub rejected: bool,
    /// Each cluster's overridden manifests for the latest revision. The value is `None` where an
    /// override fails, and that cluster stays at the revision that it has.
    #[serde(rename = "variants", skip_serializing_if = "is_default")]
    pub override_digests: BTreeMap<ClusterName, Option<OverrideDigests>>,
    /// The same for the earlier revisions that a rollout may still give to a cluster.
    #[serde(rename = "earlierVariants", skip_serializing_if = "is_default")]
    pub earlier_override_digests:
        BTreeMap<RevisionNumber, BTreeMap<ClusterName, Option<OverrideDigests>>>,
    /// Where the application returns to after a failover, if its policy fails back.
    #[serde(rename = "origin", skip_serializing_if = "Option::is_none")]
    pub failback: Option<FailbackState>,
    /// The PodDisruptionBudgets that are enforced across all its clusters together.
    #[serde(skip_serializing_if = "is_default")]
    pub budgets: BTreeMap<ObjectKey, DisruptionBudget>,
    /// The custom resources that may hold data and are not workloads, each with the clusters that
    /// have it.
    #[serde(rename = "homes", skip_serializing_if = "is_default")]
    pub data_clusters: BTreeMap<ObjectKey, BTreeSet<ClusterName>>,
    /// The clusters that the application left in a failover or a drain, and that have not had their
    /// replicas back since.
    #[serde(skip_serializing_if = "is_default")]
    pub vacated: BTreeSet<ClusterName>,
    /// What the user may want to do, although the policy is met.
    #[serde(skip_serializing_if = "is_default")]
    pub advice: String,
    /// The objects through which the application gets traffic.
    #[serde(skip_serializing_if = "is_default")]
    pub routes: Routes,
    /// Those of `clusters` that an operator has taken traffic off, if there is a route. It is kept
    /// so that the history shows each change to it.
    #[serde(skip_serializing_if = "is_default")]
    pub diverted: BTreeSet<ClusterName>,
    /// If there is a route, the clusters that the application is leaving and that have been
    /// unreachable for as long as its policy waits before a failover. They get no traffic.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: BTreeSet<ClusterName>,
    /// Whether the namespace's grant or quota refuses the latest revision, so that no cluster gets
    /// it.
    #[serde(rename = "holdsRevision", skip_serializing_if = "is_default")]
    pub is_revision_blocked: bool,
    /// Under a quota, the pods that each workload is charged for.
    #[serde(skip_serializing_if = "is_default")]
    pub admitted_pods: BTreeMap<ObjectKey, AdmittedPod>,
    /// Set if the policy has tolerations that the namespace's grant does not allow. It has the taints
    /// that its clusters had when that was first seen. Those stay tolerated, and new ones are not.
    #[serde(skip_serializing_if = "is_default")]
    pub kept_taints: Option<BTreeMap<ClusterName, BTreeSet<Taint>>>,
    /// Under `failover.reserve`, the spare capacity that is kept for the loss of each cluster or region.
    #[serde(skip_serializing_if = "is_default")]
    pub reserves: Vec<Reserve>,
}

/// Where an application ran before it failed over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FailbackState {
    /// The clusters of the target before the failover.
    pub clusters: BTreeSet<ClusterName>,
    /// The clusters that must recover before the application returns. This is empty only in the
    /// decision that fails back.
    pub lost: BTreeSet<ClusterName>,
}

/// How the replicas of one workload are divided among clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadTarget {
    /// The count that the user asked for.
    pub requested: u32,
    /// The workload exists in exactly these clusters. A count is 0 only when `requested` is.
    pub replicas: BTreeMap<ClusterName, u32>,
    /// How many of the requested replicas have no cluster.
    pub unplaced: u32,
    /// A hash of the policy's rules under which it was divided. When the rules change, the workload
    /// is divided afresh.
    #[serde(rename = "basis")]
    pub policy_hash: String,
    /// The cluster of a workload that runs whole in one. It is remembered while the workload has 0
    /// replicas, and after the cluster is removed from the fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<ClusterName>,
    /// Under the policy's `rebalance`, the clusters that the workload could have gone to. An
    /// eligible cluster that is not among these has joined or recovered since.
    #[serde(skip_serializing_if = "is_default")]
    pub offered: BTreeSet<ClusterName>,
    /// The clusters in which its pods stayed unschedulable or unready. The caps keep the replicas
    /// that moved away from going straight back.
    #[serde(rename = "ceilings", skip_serializing_if = "is_default")]
    pub replica_caps: BTreeMap<ClusterName, ReplicaCap>,
    /// The workload's autoscaler. If it has one, `requested` and `replicas` follow what the members
    /// were last seen to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<Autoscaling>,
    /// For a divided Job, each cluster's completions; `replicas` then has its parallelism. The map
    /// is empty if the Job states no completions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completions: Option<BTreeMap<ClusterName, u32>>,
    /// Set if the control plane computes the replica count, in place of an autoscaler in each
    /// cluster. `autoscaler` is then `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet_autoscaler: Option<Box<FleetAutoscaler>>,
    /// How many of the `requested` replicas stand in for those in an unreachable cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub overlap: u32,
    /// How many of its replicas in each cluster may be preempted.
    #[serde(skip_serializing_if = "is_default")]
    pub preemptible: BTreeMap<ClusterName, u32>,
    /// The clusters in which it has lately been preempted.
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: BTreeMap<ClusterName, Preempted>,
    /// How many of the `unplaced` replicas were preempted. They stop with no replacement.
    #[serde(skip_serializing_if = "is_default")]
    pub given_up: u32,
}

/// How the bounds of a workload's HorizontalPodAutoscaler are divided among clusters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Autoscaling {
    /// The HorizontalPodAutoscaler.
    pub object: ObjectKey,
    pub bounds: BTreeMap<ClusterName, ReplicaBounds>,
    /// Whether each cluster scales on only its part of the metrics that measure the whole fleet.
    #[serde(default, rename = "dividesMetrics", skip_serializing_if = "is_default")]
    pub divides_metrics: bool,
}

impl Autoscaling {
    /// The key under which an assignment carries the sum of all clusters' `maxReplicas`, beside the
    /// cluster's own bounds. It is not a field of the HorizontalPodAutoscaler, and is present only
    /// if metrics are divided.
    pub const FLEET_MAX: &str = "fleetMaxReplicas";
}

/// An autoscaler's `minReplicas` and `maxReplicas`.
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

/// A temporary limit on a workload's replicas in a cluster that failed to run more of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaCap {
    pub replicas: u32,
    pub until: Timestamp,
    /// Whether the pods were scheduled and stayed unready. Otherwise they were unschedulable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unready: bool,
}

impl ReplicaCap {
    /// How long a cap holds after it is set.
    pub const LIFETIME: Duration = Duration::seconds(30 * 60);

    /// What was wrong with the pods, as a word for messages.
    pub fn symptom(&self) -> &'static str {
        if self.unready {
            "unready"
        } else {
            "unschedulable"
        }
    }
}

impl WorkloadTarget {
    /// Sets a hash that no rules have, so that the next decision divides the workload afresh.
    pub fn reset_policy_hash(&mut self) {
        self.policy_hash = "void".into();
    }

    pub fn replicas_in(&self, cluster: &ClusterName) -> u32 {
        self.replicas.get(cluster).copied().unwrap_or(0)
    }

    /// How many replicas have a cluster.
    pub fn placed(&self) -> u64 {
        self.replicas.values().copied().map(u64::from).sum()
    }

    /// Whether both divide the workload alike. The counts of an autoscaled workload are not
    /// compared, since what an autoscaler does within its bounds is not a decision of Skerry's.
    fn has_same_placement(&self, other: &Self) -> bool {
        self.unplaced == other.unplaced
            && self.autoscaler == other.autoscaler
            && (self.autoscaler.is_some() || self.replicas == other.replicas)
    }
}

impl Target {
    /// Whether traffic reaches the workload through one of the application's routes.
    pub fn is_behind_a_route(&self, workload: &ObjectKey) -> bool {
        let routes = self.routes.values();
        let mut backends = routes.flat_map(|route| route.backends.values());
        backends.any(|workloads| workloads.contains(workload))
    }

    /// How many replicas of a workload it puts in a cluster.
    pub fn replicas_of(&self, workload: &ObjectKey, cluster: &ClusterName) -> u32 {
        let target = self.workloads.get(workload);
        target.map_or(0, |target| target.replicas_in(cluster))
    }

    /// The clusters in which it has a reservation: its own, those with room kept for a failover,
    /// and those that preempted pods may still be leaving.
    pub fn reserved_clusters(&self) -> BTreeSet<&ClusterName> {
        let mut clusters: BTreeSet<&ClusterName> = self.clusters.iter().collect();
        for reserve in &self.reserves {
            clusters.extend(reserve.replicas.values().flat_map(BTreeMap::keys));
        }
        for workload in self.workloads.values() {
            clusters.extend(workload.preempted.keys());
        }
        clusters
    }

    /// How many replicas, of all workloads together, have no cluster.
    pub fn unplaced(&self) -> u64 {
        self.workloads
            .values()
            .map(|workload| u64::from(workload.unplaced))
            .sum()
    }

    /// How many replicas would leave their clusters if `next` replaced this target.
    pub fn replicas_moved_by(&self, next: &Self) -> u64 {
        let mut moved = 0;
        for (key, before) in &self.workloads {
            let after = next.workloads.get(key);
            for (cluster, count) in &before.replicas {
                let remaining = after.map_or(0, |after| after.replicas_in(cluster));
                moved += u64::from(count.saturating_sub(remaining));
            }
        }
        moved
    }

    /// The overridden manifests that a cluster gets with a revision, or `None` if an override fails
    /// there. `is_latest` says whether the revision is the one that this target was made for.
    pub fn override_digests_of(
        &self,
        revision: RevisionNumber,
        is_latest: bool,
        cluster: &ClusterName,
    ) -> Option<OverrideDigests> {
        let by_cluster = if is_latest {
            Some(&self.override_digests)
        } else {
            self.earlier_override_digests.get(&revision)
        };
        match by_cluster.and_then(|by_cluster| by_cluster.get(cluster)) {
            Some(digests) => digests.clone(),
            None => Some(OverrideDigests::new()),
        }
    }

    /// Whether both targets put the same workloads in the same clusters, whatever their reasons.
    pub fn has_same_placement(&self, other: &Self) -> bool {
        if self.clusters != other.clusters || self.workloads.len() != other.workloads.len() {
            return false;
        }
        for ((key, workload), (other_key, other_workload)) in
            self.workloads.iter().zip(&other.workloads)
        {
            if key != other_key || !workload.has_same_placement(other_workload) {
                return false;
            }
        }
        true
    }
}
