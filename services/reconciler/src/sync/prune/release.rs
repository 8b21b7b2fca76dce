//! Releases objects: leaves them in a member cluster, but ends the application's ownership of them.
//! That is done by taking off each object's marker, the annotations that name its owner. The
//! assignment, which is the planner's instructions for this application in this cluster, lists the
//! objects to release.
//!
//! A PodDisruptionBudget needs one more step. Skerry divides the disruptions that a budget allows
//! among the clusters, and this cluster's share may be zero. Nobody would raise that share after
//! the release, so it would block node drains for good. The budget is therefore first patched to
//! allow at least one disruption.

use skerry_kinds::prune::budget_release::budget_patch;
use skerry_model::ObjectKey;

use crate::{
    dispatcher::Failure,
    sync::{app_sync::AppSync, remove::RemovalMode},
};

impl AppSync<'_> {
    /// Takes the application's marker off every object that the assignment releases.
    pub(super) async fn release_all(&mut self) {
        for object in &self.writer.assignment.release {
            if let Err(failure) = self.release(&object.key).await
                && self.on_removal_failure(&object.key, &failure).is_break()
            {
                return;
            }
        }
    }

    /// Releases one object, unless it is a cluster-scoped object that the application still has
    /// under a key with another namespace.
    async fn release(&self, key: &ObjectKey) -> Result<(), Failure> {
        if self.writer.is_assigned_under_another_key(key).await? {
            return Ok(());
        }
        // The budget is patched first, since Skerry may not change it once the marker is off.
        self.write_final_budget(key).await?;
        self.writer.remove(key, RemovalMode::Release).await?;
        Ok(())
    }

    /// Patches a PodDisruptionBudget to allow the cluster's share of disruptions, and at least one.
    /// It does nothing to any other object, or to a budget that allows none in the whole fleet.
    async fn write_final_budget(&self, key: &ObjectKey) -> Result<(), Failure> {
        let writer = &self.writer;
        let assignments = &writer.desired.assignments;
        if !assignments.budgets.contains_key(key) || writer.assignment.sync_options.paused {
            return Ok(());
        }
        let Some(resource) = writer.member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(());
        };
        let Some(live) = writer.member.get(&resource, key).await? else {
            return Ok(());
        };
        let cluster = &self.recorder.request.cluster;
        if writer.own_marker(&live.metadata).is_some()
            && let Some(patch) = budget_patch(assignments, cluster, key, &live.data)
        {
            writer
                .member
                .patch(&resource, key, patch, &live.metadata)
                .await?;
        }
        Ok(())
    }
}
