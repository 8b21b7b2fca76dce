//! Deletes one application's expired decisions, and the revisions and manifests that nothing
//! refers to any more.
//!
//! A decision is a stored answer to where the application should run, and a revision is a numbered
//! version of its manifests. Manifests are stored apart, and referred to by digest.

use std::collections::BTreeSet;

use skerry_model::{
    AppId, Digest, names::shard::Shard, plan::placement::Placement, spec::controls::Retention,
};
use skerry_store::{Error, Store, leases::Leases};

/// Prunes the history in one transaction, which fails unless this process still holds the lease on
/// the application's shard, the part of all applications that it belongs to.
pub(crate) async fn prune(
    store: &Store,
    leases: &Leases,
    id: &AppId,
    retention: Retention,
) -> Result<(), Error> {
    let mut tx = store.begin().await?;
    let shards = [Shard::from(id)].into_iter().collect();
    tx.fence(leases, shards).await?;
    let application = tx.lock_application(id).await?;
    let mut revisions_in_use = tx.forget_decisions(id, retention).await?;
    let placement = tx.placement(id).await?;
    if let (Some(application), Some(placement)) = (application, placement) {
        let assigned = placement.assignments.revisions.iter();
        revisions_in_use.extend(assigned.map(|revision| revision.number));
        let kept_revisions = tx
            .forget_revisions(id, &revisions_in_use, application.revision)
            .await?;

        let mut digests_in_use = override_digests(&placement);
        for revision in &kept_revisions {
            for entry in revision.objects.iter() {
                digests_in_use.extend(entry.digests());
            }
        }
        tx.forget_manifests(id, &digests_in_use).await?;
    }
    tx.commit().await
}

/// The overridden manifests that a cluster has, or may yet be given.
fn override_digests(placement: &Placement) -> BTreeSet<&Digest> {
    let target = &placement.decision.target;
    let mut digests = BTreeSet::new();
    let earlier = target.earlier_override_digests.values();
    for by_cluster in earlier.chain([&target.override_digests]) {
        for by_object in by_cluster.values().flatten() {
            digests.extend(by_object.values());
        }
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
