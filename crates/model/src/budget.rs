//! A PodDisruptionBudget that holds for the whole fleet, and the shares of it that clusters are lent.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ClusterName, ObjectKey, Serial, is_default, selector::Selector};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DisruptionBudget {
    pub limit: BudgetLimit,
    pub selector: Selector,
    /// The application's workloads whose pods it selects.
    pub workloads: BTreeSet<ObjectKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BudgetLimit {
    MaxUnavailable(IntOrPercent),
    MinAvailable(IntOrPercent),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IntOrPercent {
    Pods(u32),
    Percent(u32),
}

impl BudgetLimit {
    pub const FIELDS: [&str; 2] = ["maxUnavailable", "minAvailable"];

    /// How many of `total` pods may be down. Percentages round up, as in Kubernetes.
    pub fn allowance(self, total: u64) -> u64 {
        let pods = |amount| match amount {
            IntOrPercent::Pods(pods) => u64::from(pods),
            IntOrPercent::Percent(percent) => (total * u64::from(percent)).div_ceil(100),
        };
        match self {
            Self::MaxUnavailable(amount) => pods(amount).min(total),
            Self::MinAvailable(amount) => total.saturating_sub(pods(amount)),
        }
    }

    /// A share, in the user's own field. The other field would go wrong if the member scaled while Skerry is down.
    pub fn member_field(self, share: u64, pods: u64) -> (&'static str, u64) {
        match self {
            Self::MaxUnavailable(_) => (Self::FIELDS[0], share),
            Self::MinAvailable(_) => (Self::FIELDS[1], pods.saturating_sub(share)),
        }
    }
}

/// The books of one budget.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetAllocation {
    /// How many pods may be down in the whole fleet.
    pub allowance: u64,
    #[serde(rename = "loans")]
    pub grants: BTreeMap<ClusterName, BudgetGrant>,
    /// When what no drain needs moves on to other clusters. Set only while there is too little for all.
    #[serde(skip_serializing_if = "is_default")]
    pub rotate_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetGrant {
    /// How many of the cluster's pods may be down, counting those that are.
    pub share: u64,
    /// The most that it may be using. This stays above `share` until the member confirms that it was lowered.
    pub held: u64,
    /// Its place in the queue, for as long as it is draining.
    #[serde(skip_serializing_if = "is_default")]
    pub queued: Option<Timestamp>,
    /// When its turn ends, if another cluster is waiting.
    #[serde(skip_serializing_if = "is_default")]
    pub turn_end: Option<Timestamp>,
    /// When it last gave up the idle remainder.
    #[serde(skip_serializing_if = "is_default")]
    pub rested: Option<Timestamp>,
}

/// What a member's own PodDisruptionBudget counts. Unlike a list of pods, it includes evictions in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PdbStatus {
    pub healthy: u32,
    pub expected: u32,
    /// The stamp of the share under which it counted, if that is the one assigned.
    pub stamp: Option<Serial>,
}

#[cfg(test)]
mod tests {
    use super::{BudgetLimit::*, IntOrPercent::*};

    #[test]
    fn percentages_are_of_the_fleet_and_round_up() {
        assert_eq!(MaxUnavailable(Percent(10)).allowance(12), 2);
        assert_eq!(MinAvailable(Percent(80)).allowance(12), 2);
        assert_eq!(MinAvailable(Pods(10)).allowance(12), 2);
        assert_eq!(MinAvailable(Pods(13)).allowance(12), 0);
    }
}
