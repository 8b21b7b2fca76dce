//! Reports how each of an application's disruption budgets is shared among the clusters, and reads
//! the status of a member's own PodDisruptionBudget.
//!
//! A budget's allowance is how many of its pods may be down in the whole fleet. Skerry lends each
//! member cluster a share of the allowance, by writing that share into the cluster's own
//! PodDisruptionBudget. A grant is the planner's record of one cluster's share.

use std::collections::BTreeMap;

use serde_json::Value;
use skerry_model::{
    ClusterName,
    observed::status::{BudgetHolder, BudgetStatus, ClusterStatus},
    plan::placement::Assignments,
};

use crate::untyped::{items, string};

/// The status of each budget whose shares Skerry lends to clusters.
pub(super) fn statuses(
    assignments: &Assignments,
    clusters: &BTreeMap<ClusterName, ClusterStatus>,
) -> Vec<BudgetStatus> {
    let mut statuses = Vec::new();
    for (key, allocation) in &assignments.budgets {
        let mut holders = BTreeMap::new();
        for (name, grant) in &allocation.grants {
            let observed = clusters
                .get(name)
                .and_then(|cluster| cluster.progress.budgets.get(key));
            let holder = BudgetHolder {
                share: grant.share,
                held: grant.held,
                healthy: observed.map(|pdb| pdb.healthy),
                draining: grant.queue_time.is_some(),
            };
            holders.insert(name.clone(), holder);
        }
        statuses.push(BudgetStatus {
            key: key.clone(),
            allowance: allocation.allowance,
            holders,
        });
    }
    statuses
}

/// Whether the pod counts in the status of a live PodDisruptionBudget can be trusted.
pub(super) fn has_valid_counts(pdb: &Value) -> bool {
    pdb["status"].get("observedGeneration").is_some() && count_failure(pdb).is_none()
}

/// Why the controller of a live PodDisruptionBudget cannot count its pods, if it cannot. It then
/// leaves the last counts in place, however wrong they become.
pub(super) fn count_failure(pdb: &Value) -> Option<&str> {
    let failure = items(&pdb["status"]["conditions"])
        .iter()
        .find(|condition| {
            condition["type"] == "DisruptionAllowed" && condition["reason"] == "SyncFailed"
        })?;
    Some(string(&failure["message"]))
}
