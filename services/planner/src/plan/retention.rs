//! Forgets old history. This runs in the planning loop, so no decision is storing a manifest meanwhile.

use std::{collections::BTreeSet, time::Duration};

use skerry_model::{AppId, Digest, assignment::Placement, controls::Retention, shard::Shard};
use skerry_runtime::Fault;
use tokio::time::Instant;

use super::Planning;

const EVERY: Duration = Duration::from_secs(600);
/// So many applications in one tick, so that planning goes on.
const AT_ONCE: usize = 32;

#[derive(Default)]
pub(super) struct Sweep {
    /// With no time, one is due.
    pub next: Option<Instant>,
    left: Vec<AppId>,
}

/// The manifests besides a revision's own that a cluster has, or may yet be given.
fn variants(placement: &Placement) -> Vec<&Digest> {
    let target = &placement.decision.target;
    let mut digests = Vec::new();
    for by_cluster in target.earlier_variants.values().chain([&target.variants]) {
        digests.extend(by_cluster.values().flatten().flat_map(|variants| variants.values()));
    }
    for assignment in placement.assignments.clusters.values() {
        digests.extend(assignment.variants.values());
        if let Some(operation) = &assignment.operation {
            digests.extend(operation.variants.values());
            digests.extend(operation.held.values().flatten());
        }
    }
    digests
}

impl Planning {
    pub(super) async fn sweep(&mut self) -> Result<(), Fault> {
        if self.sweep.next.is_none_or(|next| next <= Instant::now()) {
            let expired = self.planner.store.expired_histories(self.planner.store.controls().await?.retention).await?;
            self.planner.store.forget_removals().await?;
            let left = expired.into_iter().filter(|id| self.term.shards.has(id)).collect();
            self.sweep = Sweep { next: Some(Instant::now() + EVERY), left };
        }
        if !self.sweep.left.is_empty() {
            let retention = self.planner.store.controls().await?.retention;
            for id in self.sweep.left.split_off(self.sweep.left.len().saturating_sub(AT_ONCE)) {
                match self.forget(&id, retention).await {
                    // Its new holder will see to it.
                    Err(Fault::Store(skerry_store::Error::Fenced)) => {}
                    forgotten => forgotten?,
                }
            }
        }
        Ok(())
    }

    async fn forget(&mut self, id: &AppId, retention: Retention) -> Result<(), Fault> {
        let mut tx = self.planner.store.begin().await?;
        tx.fence(&self.term.leases, [Shard::from(id)].into_iter().collect()).await?;
        let application = tx.lock_application(id).await?;
        let mut kept = tx.forget_decisions(id, retention).await?;
        if let Some((application, placement)) = application.zip(tx.placement(id).await?) {
            kept.extend(placement.assignments.revisions.iter().map(|revision| revision.number));
            let revisions = tx.forget_revisions(id, &kept, application.revision).await?;
            let digests =
                revisions.iter().flat_map(|revision| revision.objects.iter()).flat_map(|entry| entry.digests());
            tx.forget_manifests(id, &BTreeSet::from_iter(digests.chain(variants(&placement)))).await?;
        }
        Ok(tx.commit().await?)
    }
}
