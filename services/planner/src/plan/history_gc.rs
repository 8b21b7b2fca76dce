//! Forgets old history. This runs in the planning loop, so no decision is storing a manifest meanwhile.

use std::{collections::BTreeSet, time::Duration};

use skerry_model::{AppId, Digest, assignment::Placement, controls::Retention, shard::Shard};
use skerry_runtime::{ServiceError, ShardLease};
use skerry_store::{Error, Store};
use tokio::time::Instant;

const EVERY: Duration = Duration::from_secs(600);
/// So many applications in one tick, so that planning goes on.
const APPLICATIONS_PER_STEP: usize = 32;

#[derive(Default)]
pub(super) struct HistoryGc {
    /// With no time, a round is due.
    next_round: Option<Instant>,
    /// The applications that are left in this round.
    expired: Vec<AppId>,
}

impl HistoryGc {
    pub fn start_soon(&mut self) {
        self.next_round = None;
    }

    /// Whatever fails is left for the next round.
    pub async fn step(&mut self, store: &Store, term: &ShardLease) -> Result<(), ServiceError> {
        if self.next_round.is_none_or(|time| time <= Instant::now()) {
            self.next_round = Some(Instant::now() + EVERY);
            self.expired = store
                .expired_histories(store.controls().await?.retention)
                .await?;
            self.expired.retain(|id| term.shards.has(id));
            store.forget_removals().await?;
            store.forget_failover_clocks().await?;
        }
        if self.expired.is_empty() {
            return Ok(());
        }
        let retention = store.controls().await?.retention;
        for _ in 0..APPLICATIONS_PER_STEP {
            let Some(id) = self.expired.pop() else { break };
            match forget(store, term, &id, retention).await {
                // The shard's new holder will see to it.
                Ok(()) | Err(Error::Fenced) => {}
                // What is not understood may refer to the very revisions and manifests that would go.
                Err(error @ Error::NotUnderstood(_)) => {
                    tracing::warn!(application = %id, %error, "its history is kept")
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

async fn forget(
    store: &Store,
    term: &ShardLease,
    id: &AppId,
    retention: Retention,
) -> Result<(), Error> {
    let mut tx = store.begin().await?;
    tx.fence(&term.leases, [Shard::from(id)].into_iter().collect())
        .await?;
    let application = tx.lock_application(id).await?;
    let mut kept = tx.forget_decisions(id, retention).await?;
    if let Some((application, placement)) = application.zip(tx.placement(id).await?) {
        kept.extend(
            placement
                .assignments
                .revisions
                .iter()
                .map(|revision| revision.number),
        );
        let revisions = tx.forget_revisions(id, &kept, application.revision).await?;
        let digests = revisions
            .iter()
            .flat_map(|revision| revision.objects.iter())
            .flat_map(|entry| entry.digests());
        tx.forget_manifests(
            id,
            &BTreeSet::from_iter(digests.chain(variants(&placement))),
        )
        .await?;
    }
    tx.commit().await
}

/// The manifests besides a revision's own that a cluster has, or may yet be given.
fn variants(placement: &Placement) -> Vec<&Digest> {
    let target = &placement.decision.target;
    let mut digests = Vec::new();
    for by_cluster in target
        .earlier_override_digests
        .values()
        .chain([&target.override_digests])
    {
        digests.extend(
            by_cluster
                .values()
                .flatten()
                .flat_map(|variants| variants.values()),
        );
    }
    for assignment in placement.assignments.clusters.values() {
        digests.extend(assignment.override_digests.values());
        if let Some(operation) = &assignment.operation {
            digests.extend(operation.override_digests.values());
            digests.extend(operation.held.values().flatten());
        }
    }
    digests
}
