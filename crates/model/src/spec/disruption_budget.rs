//! A PodDisruptionBudget from an application's manifests that holds for the whole fleet, and not
//! for each cluster by itself.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    ObjectKey,
    kubernetes::{int_or_percent::IntOrPercent, selector::Selector},
};

/// A PodDisruptionBudget whose limit counts the pods in all clusters together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DisruptionBudget {
    pub limit: BudgetLimit,
    pub selector: Selector,
    /// The application's workloads whose pods it selects.
    pub workloads: BTreeSet<ObjectKey>,
}

/// The one of `spec.maxUnavailable` and `spec.minAvailable` that a budget sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BudgetLimit {
    MaxUnavailable(IntOrPercent),
    MinAvailable(IntOrPercent),
}

impl BudgetLimit {
    const MAX_UNAVAILABLE: &str = "maxUnavailable";
    const MIN_AVAILABLE: &str = "minAvailable";

    /// The fields of a PodDisruptionBudget's `spec` that can state its limit.
    pub const FIELDS: [&str; 2] = [Self::MAX_UNAVAILABLE, Self::MIN_AVAILABLE];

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

    /// The field and value for the PodDisruptionBudget in one member cluster, which has `pods` pods
    /// of which `share` may be down. The field is the one that the user chose, since the other
    /// field would allow the wrong number if the workload scaled in that cluster while Skerry is
    /// down.
    pub fn member_field(self, share: u64, pods: u64) -> (&'static str, u64) {
        match self {
            Self::MaxUnavailable(_) => (Self::MAX_UNAVAILABLE, share),
            Self::MinAvailable(_) => (Self::MIN_AVAILABLE, pods.saturating_sub(share)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{
        BudgetLimit::{MaxUnavailable, MinAvailable},
        IntOrPercent::{Percent, Pods},
    };

    #[test]
    fn percentages_are_of_the_fleet_and_round_up() {
        assert_eq!(MaxUnavailable(Percent(10)).allowance(12), 2);
        assert_eq!(MinAvailable(Percent(80)).allowance(12), 2);
        assert_eq!(MinAvailable(Pods(10)).allowance(12), 2);
        assert_eq!(MinAvailable(Pods(13)).allowance(12), 0);
    }
}
