//! Lets go of an object. A lent PodDisruptionBudget is left with a share that lets its cluster drain.

use skerry_kinds::parting;
use skerry_model::ObjectKey;

use crate::{
    execute::Execution,
    failure::Failure,
    remove::{How, Removed},
    write::Writer,
};

impl Execution {
    /// A budget is settled first, since it is no longer Skerry's to change afterwards.
    pub(super) async fn release(
        &self,
        writer: &Writer<'_>,
        key: &ObjectKey,
    ) -> Result<Removed, Failure> {
        self.settle_budget(writer, key).await?;
        writer.remove(key, How::Release).await
    }

    async fn settle_budget(&self, writer: &Writer<'_>, key: &ObjectKey) -> Result<(), Failure> {
        let assignments = &self.orders.assignments;
        if !assignments.budgets.contains_key(key) || writer.assignment.sync_options.paused {
            return Ok(());
        }
        let Some(resource) = writer.member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(());
        };
        let Some(live) = writer.member.get(&resource, key).await? else {
            return Ok(());
        };
        if writer.own_marker(&live.metadata).is_some()
            && let Some(patch) = parting::budget_patch(assignments, &self.cluster, key, &live.data)
        {
            writer
                .member
                .patch(&resource, key, patch, &live.metadata)
                .await?;
        }
        Ok(())
    }
}
