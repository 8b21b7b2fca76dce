//! A decision: where an application should run, and why.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ClusterName, DecisionNumber, Digest, Generation, ObjectKey, RevisionNumber, budget::Budget};

/// The manifests that overrides give one cluster in place of the revision's.
pub type Variants = BTreeMap<ObjectKey, Digest>;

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
    pub workloads: BTreeMap<ObjectKey, Share>,
    /// What the policy asks for and this target does not give. Empty when the policy is met.
    pub shortfalls: Vec<String>,
    /// Nothing can be placed until a manifest changes.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub rejected: bool,
    /// `None` where an override fails. That cluster stays at the revision that it has.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub variants: BTreeMap<ClusterName, Option<Variants>>,
    /// The same for the earlier revisions that a rollout may still give to a cluster.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub earlier_variants: BTreeMap<RevisionNumber, BTreeMap<ClusterName, Option<Variants>>>,
    /// Set after a failover, if the policy fails back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// The PodDisruptionBudgets that hold for the fleet.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub budgets: BTreeMap<ObjectKey, Budget>,
    /// The custom resources that may hold data and are no workloads, each with the clusters that have it.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub homes: BTreeMap<ObjectKey, BTreeSet<ClusterName>>,
    /// The clusters that it left in a failover or a drain, and has not got its share of again.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub vacated: BTreeSet<ClusterName>,
    /// What the user may want to do, although the policy is met.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub advice: String,
}

/// Where an application ran before it failed over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub clusters: BTreeSet<ClusterName>,
    /// Those that it waits for. It is empty only within the decision that goes back.
    pub lost: BTreeSet<ClusterName>,
}

/// How one workload is divided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Share {
    /// The count that the user asked for.
    pub requested: u32,
    /// The workload exists in exactly these clusters. A count is 0 only when `requested` is.
    pub replicas: BTreeMap<ClusterName, u32>,
    pub unplaced: u32,
    /// Fingerprints the rules under which it was divided. When they change, it is divided afresh.
    pub basis: String,
    /// Where a workload that runs whole belongs. It is remembered at 0 replicas, and if the cluster is removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<ClusterName>,
    /// Under `rebalance`, the clusters that it could go to. One that is not among these has joined or recovered.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub offered: BTreeSet<ClusterName>,
    /// Where its pods stayed unschedulable or unready, so that they do not go straight back.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub ceilings: BTreeMap<ClusterName, Ceiling>,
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
    pub bounds: BTreeMap<ClusterName, Bounds>,
    /// Each cluster scales on its part of the metrics that all of them see whole.
    #[serde(default, rename = "dividesMetrics", skip_serializing_if = "crate::is_default")]
    pub divides_metrics: bool,
}

impl Autoscaling {
    /// Among an autoscaler's numbers, the sum of all clusters' `maxReplicas`. It is no field of the object, and is
    /// there only if metrics are divided.
    pub const FLEET_MAX: &str = "fleetMaxReplicas";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

impl Bounds {
    pub fn hold(self, count: u32) -> u32 {
        count.min(self.max).max(self.min)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceiling {
    pub replicas: u32,
    pub until: Timestamp,
    /// The pods had nodes, and were not ready.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub unready: bool,
}

impl Ceiling {
    /// How long a cluster is believed to hold no more than it was seen to.
    pub const LASTS: crate::duration::Duration = crate::duration::Duration::seconds(30 * 60);

    pub fn symptom(&self) -> &'static str {
        if self.unready { "unready" } else { "unschedulable" }
    }
}

impl Share {
    /// Has the next decision divide it afresh. No rules have this fingerprint.
    pub fn void(&mut self) {
        self.basis = "void".into();
    }
    pub fn on(&self, cluster: &ClusterName) -> u32 {
        self.replicas.get(cluster).copied().unwrap_or(0)
    }

    pub fn placed(&self) -> u64 {
        self.replicas.values().map(|n| u64::from(*n)).sum()
    }
}

impl Target {
    pub fn unplaced(&self) -> u64 {
        self.workloads.values().map(|share| u64::from(share.unplaced)).sum()
    }

    /// The replicas that would leave their clusters on the way to `next`.
    pub fn lost_to(&self, next: &Self) -> u64 {
        let lost = self.workloads.iter().flat_map(|(key, before)| {
            let after = |cluster| next.workloads.get(key).map_or(0, |after| after.on(cluster));
            before.replicas.iter().map(move |(cluster, count)| u64::from(count.saturating_sub(after(cluster))))
        });
        lost.sum()
    }

    pub fn variants_of(&self, revision: RevisionNumber, is_latest: bool, cluster: &ClusterName) -> Option<Variants> {
        let all = if is_latest { Some(&self.variants) } else { self.earlier_variants.get(&revision) };
        all.and_then(|all| all.get(cluster)).cloned().unwrap_or(Some(Variants::new()))
    }
    /// Whether both put the same things in the same places, whatever their reasons. What an autoscaler does within
    /// its bounds is no decision of Skerry's.
    pub fn places_like(&self, other: &Self) -> bool {
        let alike = |((key, a), (other, b)): ((&ObjectKey, &Share), (&ObjectKey, &Share))| {
            (key, a.unplaced, &a.autoscaler) == (other, b.unplaced, &b.autoscaler)
                && (a.autoscaler.is_some() || a.replicas == b.replicas)
        };
        (&self.clusters, self.workloads.len()) == (&other.clusters, other.workloads.len())
            && self.workloads.iter().zip(&other.workloads).all(alike)
    }
}
