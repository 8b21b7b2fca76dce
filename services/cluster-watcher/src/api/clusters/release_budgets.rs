//! Rewrites the PodDisruptionBudgets in a cluster that has been removed from the fleet, so that
//! each allows at least one disruption, unless it allows none in the whole fleet.
//!
//! Skerry divides the disruptions that an application's budget allows among the member clusters.
//! The part that it lends to one cluster is that cluster's share, and may be zero. Nobody raises a
//! share after the removal, so a budget that was left at zero would block node drains for ever.

use std::{sync::Arc, time::Duration};

use skerry_kinds::{drift, prune::budget_release::budget_patch};
use skerry_member::{Error, Member};
use skerry_model::{
    ClusterName, ObjectKey,
    names::shard::{Shard, Shards},
    plan::{marker::Owner, placement::DesiredState},
    text,
};
use skerry_runtime::{
    Peers, ServiceError,
    watch::{self, FeedCache},
};
use tokio::time::{sleep, timeout};

/// How long the planner is given to list the desired states, which say what each application's
/// clusters must hold.
const PLANNER_TIMEOUT: Duration = Duration::from_secs(10);
/// A reconciler that has not heard of the removal yet writes the cluster's share back. So the
/// budgets are checked again after this long, until none has to be changed.
const PAUSE_BETWEEN_PASSES: Duration = Duration::from_secs(2);
const MAX_PASSES: usize = 5;
const MAX_BUDGETS_IN_MESSAGE: usize = 5;

/// All that is needed to rewrite one cluster's budgets, gathered before the cluster is removed.
pub(super) struct BudgetRelease {
    pub cluster: ClusterName,
    /// The client for the cluster.
    pub member: Member,
    /// The ID of this Skerry installation, by which its objects are recognized.
    pub installation: String,
    /// The applications that lend the cluster a share of a budget.
    pub applications: Vec<Arc<DesiredState>>,
}

/// What one pass found a budget to be.
enum BudgetCheck {
    /// It is as it should be left, it is gone, or it is not the application's.
    NeedsNoChange,
    Patched,
}

/// Asks the planner for the applications that lend the cluster a share of a disruption budget.
pub(super) async fn applications_with_budget_shares(
    peers: &Peers,
    cluster: &ClusterName,
) -> Result<Vec<Arc<DesiredState>>, ServiceError> {
    let cluster_shards = [Shard::from(cluster)].into_iter().collect();
    let mut events = watch::desired_states(peers, Shards::ALL, cluster_shards);
    let mut desired_states = FeedCache::default();
    let listing = async {
        while desired_states.cursor.is_none() {
            desired_states.apply(events.next().await);
        }
    };
    if timeout(PLANNER_TIMEOUT, listing).await.is_err() {
        return Err(ServiceError::Unavailable(format!(
            "no planner says which disruption budgets {cluster} has; try again"
        )));
    }

    let mut applications = Vec::new();
    for desired in desired_states.items.into_values() {
        let mut budgets = desired.assignments.budgets.values();
        if budgets.any(|budget| budget.grants.contains_key(cluster)) {
            applications.push(desired);
        }
    }
    Ok(applications)
}

impl BudgetRelease {
    /// Patches the budgets until a later pass finds nothing to change. Call it after the removal.
    pub async fn run(self) -> Result<(), ServiceError> {
        let mut unconfirmed = self.run_pass().await;
        for _ in 1..MAX_PASSES {
            sleep(PAUSE_BETWEEN_PASSES).await;
            unconfirmed = self.run_pass().await;
            if unconfirmed.is_empty() {
                return Ok(());
            }
        }
        let message = format!(
            "cluster {} was removed, but these PodDisruptionBudgets there may block its drains: \
             {}; raise or delete them with kubectl",
            self.cluster,
            text::list_up_to(unconfirmed, MAX_BUDGETS_IN_MESSAGE),
        );
        tracing::warn!(message);
        Err(ServiceError::Precondition(message))
    }

    /// Returns the names of the budgets that had to be patched, or that could not be checked.
    async fn run_pass(&self) -> Vec<String> {
        let mut unconfirmed = Vec::new();
        let mut is_reachable = true;
        for desired in &self.applications {
            for key in desired.assignments.budgets.keys() {
                if is_reachable {
                    match self.patch_if_needed(desired, key).await {
                        Ok(BudgetCheck::NeedsNoChange) => continue,
                        Err(Error::Deadline(_) | Error::Unreachable(_)) => is_reachable = false,
                        Ok(BudgetCheck::Patched) | Err(_) => {}
                    }
                }
                unconfirmed.push(format!("{}/{}", key.namespace(), key.name()));
            }
        }
        unconfirmed
    }

    async fn patch_if_needed(
        &self,
        desired: &DesiredState,
        key: &ObjectKey,
    ) -> Result<BudgetCheck, Error> {
        let Some(resource) = self.member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(BudgetCheck::NeedsNoChange);
        };
        let Some(live) = self.member.get(&resource, key).await? else {
            return Ok(BudgetCheck::NeedsNoChange);
        };
        match drift::owner(&self.installation, &live.metadata) {
            Owner::Application(marker) if marker.application == desired.application => {}
            _ => return Ok(BudgetCheck::NeedsNoChange),
        }
        let Some(patch) = budget_patch(&desired.assignments, &self.cluster, key, &live.data) else {
            return Ok(BudgetCheck::NeedsNoChange);
        };
        self.member
            .patch(&resource, key, patch, &live.metadata)
            .await?;
        Ok(BudgetCheck::Patched)
    }
}
