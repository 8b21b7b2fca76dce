//! Leaves a cluster that is removed with PodDisruptionBudgets that let it drain.

use std::{sync::Arc, time::Duration};

use skerry_api::internal::WatchFreezeRequest;
use skerry_kinds::{drift, parting};
use skerry_member::{Error, Member};
use skerry_model::{
    ClusterName, ObjectKey,
    assignment::DesiredState,
    marker::Owner,
    shard::{Shard, Shards},
    text,
};
use skerry_runtime::{Component, ServiceError, follow};
use skerry_store::clusters::ClusterRecord;
use tokio::time::{sleep, timeout};

use crate::Watcher;

const PLANNER_PATIENCE: Duration = Duration::from_secs(10);
/// A reconciler that has not heard of the removal yet puts the share back. So the budgets are looked at again after
/// this long, until none has to be changed.
const SETTLING: Duration = Duration::from_secs(2);
const PASSES: usize = 5;

/// The budgets that are lent to one cluster, as they stood before its removal.
pub(crate) struct Parting {
    cluster: ClusterName,
    member: Member,
    installation: String,
    lenders: Vec<Arc<DesiredState>>,
}

impl Watcher {
    /// `None` if the cluster has no lent budget. The planner forgets a cluster that is removed,
    /// so it is asked first.
    pub(crate) async fn prepare_parting(
        &self,
        membership: &ClusterRecord,
    ) -> Result<Option<Parting>, ServiceError> {
        let cluster = membership.cluster.name.clone();
        let mut orders = follow::desired_states(
            &self.peers,
            Shards::ALL,
            [Shard::from(&cluster)].into_iter().collect(),
        );
        let listing = async {
            while orders.cursor.is_none() {
                orders.changed().await;
            }
        };
        timeout(PLANNER_PATIENCE, listing).await.map_err(|_| {
            ServiceError::Unavailable(format!(
                "no planner says which disruption budgets {cluster} has; try again"
            ))
        })?;
        let lends = |orders: &Arc<DesiredState>| {
            orders
                .assignments
                .budgets
                .values()
                .any(|it| it.grants.contains_key(&cluster))
        };
        let lenders = Vec::from_iter(orders.items.into_values().filter(lends));
        if lenders.is_empty() {
            return Ok(None);
        }
        if self.is_frozen().await? {
            return Err(ServiceError::Precondition(format!(
                "the fleet is frozen, and the disruption budgets in {cluster} must be changed as it leaves; run `skerry \
                 unfreeze` first"
            )));
        }
        let member = Member::new(&membership.credential)?;
        Ok(Some(Parting {
            cluster,
            member,
            installation: self.store.installation().to_owned(),
            lenders,
        }))
    }

    pub(crate) async fn is_frozen(&self) -> Result<bool, ServiceError> {
        let mut planner = self.peers.any(Component::Planner).await?.planning();
        let state = planner
            .watch_freeze(WatchFreezeRequest {})
            .await?
            .into_inner()
            .message()
            .await?;
        Ok(state.is_none_or(|state| state.frozen))
    }
}

impl Parting {
    /// For a cluster that has just been removed.
    pub async fn finish(self) -> Result<(), ServiceError> {
        let mut unsettled = Vec::new();
        for pass in 0..PASSES {
            if pass > 0 {
                sleep(SETTLING).await;
            }
            unsettled = self.pass().await;
            if pass > 0 && unsettled.is_empty() {
                return Ok(());
            }
        }
        let message = format!(
            "cluster {} was removed, but these PodDisruptionBudgets there may block its drains: {}; raise or delete \
             them with kubectl",
            self.cluster,
            text::list_up_to(unsettled, 5),
        );
        tracing::warn!(message);
        Err(ServiceError::Precondition(message))
    }

    /// Returns the budgets that were not yet as they should be left.
    async fn pass(&self) -> Vec<String> {
        let mut unsettled = Vec::new();
        let mut is_reachable = true;
        for orders in &self.lenders {
            for key in orders.assignments.budgets.keys() {
                if is_reachable {
                    match self.settle(orders, key).await {
                        Ok(true) => continue,
                        Err(Error::Deadline(_) | Error::Unreachable(_)) => is_reachable = false,
                        Ok(false) | Err(_) => {}
                    }
                }
                unsettled.push(format!("{}/{}", key.namespace(), key.name()));
            }
        }
        unsettled
    }

    /// Says whether the budget needed no change.
    async fn settle(&self, orders: &DesiredState, key: &ObjectKey) -> Result<bool, Error> {
        let Some(resource) = self.member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(true);
        };
        let Some(live) = self.member.get(&resource, key).await? else {
            return Ok(true);
        };
        let owner = drift::owner(&self.installation, &live.metadata);
        let is_own =
            matches!(owner, Owner::Application(marker) if marker.application == orders.application);
        let patch = parting::budget_patch(&orders.assignments, &self.cluster, key, &live.data);
        let Some(patch) = patch.filter(|_| is_own) else {
            return Ok(true);
        };
        self.member
            .patch(&resource, key, patch, &live.metadata)
            .await?;
        Ok(false)
    }
}
