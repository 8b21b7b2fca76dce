//! Tells the reconciler which leftover objects in a member cluster it may delete.
//!
//! The database keeps a record of each object that Skerry has removed from a cluster. An object
//! that is still there, and was written no later than that removal, is a leftover.
//!
//! Skerry puts a *marker* on each object that it writes. The marker names the application and a
//! *serial*, which rises with each change to what a cluster must hold, and so dates the write.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{AppId, ClusterName, ObjectKey, Serial, spec::application::Application};
use skerry_runtime::ServiceError;
use skerry_store::{Error, Store};

/// Objects in one cluster, each with the application and the serial that its marker names.
pub(crate) type MarkedObjects = BTreeMap<ObjectKey, (AppId, Serial)>;

/// Those of `objects` that are recorded as removed, and that may be deleted now: the fleet is not
/// frozen, and their application is not paused in this cluster.
pub(crate) async fn find_deletable(
    store: &Store,
    cluster: &ClusterName,
    objects: &MarkedObjects,
) -> Result<Vec<ObjectKey>, ServiceError> {
    let mut removed = store.removed_objects(cluster, objects).await?;
    let is_frozen = store.controls().await?.frozen;
    let owners: BTreeSet<&AppId> = removed.iter().map(|key| owner_of(objects, key)).collect();
    for owner in owners {
        let is_paused = is_paused_in(store, owner, cluster).await?;
        if is_frozen || is_paused {
            removed.retain(|key| owner_of(objects, key) != owner);
        }
    }
    Ok(removed)
}

fn owner_of<'a>(objects: &'a MarkedObjects, key: &ObjectKey) -> &'a AppId {
    let (owner, _serial) = &objects[key];
    owner
}

/// An application that this release cannot read might be paused, so it counts as paused.
async fn is_paused_in(
    store: &Store,
    id: &AppId,
    cluster: &ClusterName,
) -> Result<bool, ServiceError> {
    match store.get::<Application>(id).await {
        Ok(Some(application)) => Ok(application.paused.covers(cluster)),
        Ok(None) => Ok(false),
        Err(Error::NotUnderstood(_)) => Ok(true),
        Err(error) => Err(error.into()),
    }
}
