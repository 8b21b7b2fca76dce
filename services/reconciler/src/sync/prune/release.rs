//! Releases the objects that stay in a member and are no longer the application's. A
//! PodDisruptionBudget whose share has been lent is first given one that lets its cluster drain.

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

    async fn release(&self, key: &ObjectKey) -> Result<(), Failure> {
        if self.writer.is_assigned_under_another_key(key).await? {
            return Ok(());
        }
        // The budget is patched first, since it is no longer Skerry's to change afterwards.
        self.write_final_budget(key).await?;
        self.writer.remove(key, RemovalMode::Release).await?;
        Ok(())
    }

    /// Does nothing unless the object is a PodDisruptionBudget that the fleet shares.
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
