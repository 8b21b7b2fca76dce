//! Deletes what a stale replica has made again.
//!
//! A replica that is paused with a write in flight can land it at any time, and no precondition can stop a creation.
//! Only the planner's record of the deletion tells such an object from one that a restored database has forgotten.

use std::{collections::BTreeMap, sync::Arc};

use skerry_api::{
    convert::parse,
    internal::{FindRemovedRequest, Written},
};
use skerry_kinds::drift;
use skerry_member::Member;
use skerry_model::{
    ClusterName, ObjectKey,
    marker::{Marker, Owner},
    text,
};
use skerry_runtime::{Component, ServiceError};

use crate::{Reconciler, connection::Connection};

const ASKED_AT_ONCE: usize = 1000;

pub(crate) struct OrphanGc {
    pub cluster: ClusterName,
    pub member: Arc<Connection>,
    /// Objects that bear a marker, and that no assignment speaks of.
    pub unassigned: BTreeMap<ObjectKey, Marker>,
}

impl OrphanGc {
    /// The next audit tries again after a failure. Returns the client if the member refused its token.
    pub async fn run(self, reconciler: Reconciler) -> Option<(ClusterName, Arc<Connection>)> {
        let cluster = &self.cluster;
        let warn = |error: &dyn ToString| tracing::warn!(%cluster, error = text::sanitize(&error.to_string()), "cannot sweep");
        for key in self
            .removed(&reconciler)
            .await
            .inspect_err(|fault| warn(fault))
            .ok()?
        {
            let member = self.member.member(&reconciler, cluster).await;
            match self
                .delete(
                    &reconciler,
                    member.inspect_err(|fault| warn(fault)).ok()?,
                    &key,
                )
                .await
            {
                Ok(()) => {}
                Err(skerry_member::Error::Unauthorized) => {
                    return Some((self.cluster, self.member));
                }
                Err(
                    error @ (skerry_member::Error::Deadline(_)
                    | skerry_member::Error::Unreachable(_)),
                ) => {
                    warn(&error);
                    break;
                }
                Err(error) => warn(&error),
            }
        }
        None
    }

    async fn removed(&self, reconciler: &Reconciler) -> Result<Vec<ObjectKey>, ServiceError> {
        let mut removed = Vec::new();
        for some in Vec::from_iter(&self.unassigned).chunks(ASKED_AT_ONCE) {
            let written = |it: &Marker| Written {
                application: it.application.to_string(),
                serial: it.serial.0,
            };
            let objects = some
                .iter()
                .map(|(key, marker)| (key.to_string(), written(marker)))
                .collect();
            let request = FindRemovedRequest {
                cluster: self.cluster.to_string(),
                objects,
            };
            let found = reconciler
                .peers
                .any(Component::Planner)
                .await?
                .assignments()
                .find_removed(request)
                .await?;
            for key in found.into_inner().objects {
                removed.push(parse("objects", &key)?);
            }
        }
        Ok(removed)
    }

    async fn delete(
        &self,
        reconciler: &Reconciler,
        member: &Member,
        key: &ObjectKey,
    ) -> Result<(), skerry_member::Error> {
        let Some(resource) = member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(());
        };
        let Some(seen) = member.metadata(&resource, key).await? else {
            return Ok(());
        };
        let judged = self.unassigned.get(key).cloned().map(Owner::Application);
        if seen.deletion_timestamp.is_none()
            && Some(drift::owner(&reconciler.installation, &seen)) == judged
        {
            member.delete(&resource, key, &seen).await?;
            reconciler.swept.inc();
            tracing::warn!(cluster = %self.cluster, object = %key, "deleted an object that was made again after its removal");
        }
        Ok(())
    }
}
