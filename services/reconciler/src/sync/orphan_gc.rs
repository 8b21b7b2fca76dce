//! Deletes orphans: objects that were removed from a member cluster, and that a replica of the
//! reconciler with outdated instructions has then created again.
//!
//! A replica that is paused with a write in flight can land it at any time, and no precondition can
//! stop a creation. Only the planner's record of the removal tells such an object from one that a
//! restored database has forgotten, so nothing is deleted without that record.

use std::{fmt::Display, sync::Arc};

use skerry_api::{
    convert::parse,
    internal::{FindRemovedRequest, Written},
};
use skerry_kinds::drift;
use skerry_member::{Error, Member};
use skerry_model::{ClusterName, ObjectKey, plan::marker::Owner, text};
use skerry_runtime::{Component, Peers, ServiceError};

use super::SyncContext;
use crate::{
    connection::Connection,
    dispatcher::{Event, OrphanGc},
};

/// The most objects that one call asks the planner about.
const MAX_OBJECTS_PER_CALL: usize = 1000;

/// Deletes those of the unassigned objects whose removal is on record. An unassigned object names
/// an application as its owner, but is not among those that the cluster must hold. Returns an event
/// for the dispatcher if the member refused the token. Other failures are logged, and the next
/// audit tries again.
pub(crate) async fn collect_orphans(
    context: Arc<SyncContext>,
    connection: Arc<Connection>,
    request: OrphanGc,
) -> Option<Event> {
    let cluster = &request.cluster;
    let orphans = find_removed(&context.peers, &request).await;
    let orphans = orphans
        .inspect_err(|error| log_failure(cluster, error))
        .ok()?;
    if orphans.is_empty() {
        return None;
    }
    let member = context.member(&connection, cluster).await;
    let member = member
        .inspect_err(|error| log_failure(cluster, error))
        .ok()?;
    for key in &orphans {
        match delete_if_unchanged(&context, member, &request, key).await {
            Ok(()) => {}
            Err(Error::Unauthorized) => {
                return Some(Event::OrphanGcUnauthorized {
                    cluster: request.cluster,
                    connection: request.connection,
                });
            }
            Err(error @ (Error::Deadline(_) | Error::Unreachable(_))) => {
                log_failure(cluster, &error);
                break;
            }
            Err(error) => log_failure(cluster, &error),
        }
    }
    None
}

fn log_failure(cluster: &ClusterName, error: &impl Display) {
    tracing::warn!(%cluster, error = text::sanitize(&error.to_string()), "cannot sweep");
}

/// Asks the planner which of the unassigned objects it has had removed.
async fn find_removed(peers: &Peers, request: &OrphanGc) -> Result<Vec<ObjectKey>, ServiceError> {
    let unassigned: Vec<_> = request.unassigned.iter().collect();
    let mut removed = Vec::new();
    for chunk in unassigned.chunks(MAX_OBJECTS_PER_CALL) {
        let mut query = FindRemovedRequest {
            cluster: request.cluster.to_string(),
            objects: Default::default(),
        };
        for (key, marker) in chunk {
            let written = Written {
                application: marker.application.to_string(),
                serial: marker.serial.0,
            };
            query.objects.insert(key.to_string(), written);
        }
        let planner = peers.any(Component::Planner).await?;
        let response = planner.assignments().find_removed(query).await?;
        for key in response.into_inner().objects {
            removed.push(parse("objects", &key)?);
        }
    }
    Ok(removed)
}

/// Deletes an object if it still bears the marker, or ownership annotations, that the planner was
/// asked about.
async fn delete_if_unchanged(
    context: &SyncContext,
    member: &Member,
    request: &OrphanGc,
    key: &ObjectKey,
) -> Result<(), Error> {
    let Some(resource) = member.resolve_any(key.group(), key.kind()).await? else {
        return Ok(());
    };
    let Some(metadata) = member.metadata(&resource, key).await? else {
        return Ok(());
    };
    if metadata.deletion_timestamp.is_none()
        && let Owner::Application(marker) = drift::owner(&context.installation, &metadata)
        && request.unassigned.get(key) == Some(&marker)
    {
        member.delete(&resource, key, &metadata).await?;
        context.deleted_orphans.inc();
        tracing::warn!(
            cluster = %request.cluster,
            object = %key,
            "deleted an object that was made again after its removal"
        );
    }
    Ok(())
}
