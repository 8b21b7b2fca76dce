//! Takes one object from an application.

use serde_json::{Value, json};
use skerry_kinds::{
    annotations::{self, Removal},
    drift, table,
};
use skerry_member::{Error, ObjectMeta, Resource};
use skerry_model::{
    ObjectKey,
    marker::{self, Marker, Owner},
};

use crate::{failure::Failure, write::Writer};

/// A controller may update an object between the read and the write.
const ATTEMPTS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum How {
    /// Only take the application's markers off it.
    Release,
    /// Delete it, unless its annotations say to keep it.
    Prune(Removal),
    /// Delete it, as its own delete policy asks.
    CleanUp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removed {
    Gone,
    Terminating,
    /// Its annotations say to keep it.
    Kept,
    /// It is there, and is not the application's.
    Left,
}

impl Writer<'_> {
    /// The object's metadata, at whichever version the member serves it. `None` means that it does not exist.
    pub async fn find(&self, key: &ObjectKey) -> Result<Option<(Resource, ObjectMeta)>, Failure> {
        if let Some(resource) = self.member.resolve_any(key.group(), key.kind()).await? {
            if let Some(seen) = self.member.metadata(&resource, key).await? {
                return Ok(Some((resource, seen)));
            }
            if !table::of(key).is_custom() {
                return Ok(None);
            }
            // A version that its CRD has stopped serving answers 404 too.
            self.member.forget(&resource);
        }
        match self.member.resolve_any(key.group(), key.kind()).await? {
            Some(resource) => Ok(self
                .member
                .metadata(&resource, key)
                .await?
                .map(|seen| (resource, seen))),
            None if self.member.defines(key.group(), key.kind()).await? => {
                Err(Failure::NoVersionServed)
            }
            None => Ok(None),
        }
    }

    /// Whether pruning the object would delete it, and not find it gone, kept or another's.
    pub async fn would_delete(&self, key: &ObjectKey) -> Result<bool, Failure> {
        let Some((_, seen)) = self.find(key).await? else {
            return Ok(false);
        };
        let is_kept = seen
            .annotations
            .as_ref()
            .is_some_and(|it| annotations::is_kept(it, Removal::Prune));
        Ok(self.own_marker(&seen).is_some() && !is_kept)
    }

    /// The marker on an object, if it is this application's.
    pub fn own_marker(&self, seen: &ObjectMeta) -> Option<Marker> {
        match drift::owner(self.installation, seen) {
            Owner::Application(marker) if marker.application == *self.application => Some(marker),
            _ => None,
        }
    }

    pub async fn remove(&self, key: &ObjectKey, how: How) -> Result<Removed, Failure> {
        let mut attempt = 1;
        loop {
            let Some((resource, seen)) = self.find(key).await? else {
                return Ok(Removed::Gone);
            };
            match self.remove_seen(key, how, &resource, &seen).await {
                Err(Failure::Member(Error::Conflict(_))) if attempt < ATTEMPTS => attempt += 1,
                result => return result,
            }
        }
    }

    async fn remove_seen(
        &self,
        key: &ObjectKey,
        how: How,
        resource: &Resource,
        seen: &ObjectMeta,
    ) -> Result<Removed, Failure> {
        let conduct = self.assignment.sync_options;
        // The live annotations count, so that someone can still save an object by annotating it in the member.
        let is_kept = match (how, &seen.annotations) {
            (How::Prune(removal), Some(annotations)) => annotations::is_kept(annotations, removal),
            _ => false,
        };
        let staying = if is_kept {
            Removed::Kept
        } else {
            Removed::Left
        };
        let Some(found) = self.own_marker(seen) else {
            return Ok(staying);
        };
        let is_terminating = seen.deletion_timestamp.is_some();
        if !is_terminating && !self.lineage.knows(found.serial) && !conduct.adopt && !conduct.orphan
        {
            return Err(Failure::Stranger(found.serial));
        }
        if conduct.paused {
            return Err(self.paused());
        }
        if is_terminating {
            self.member.drop_finalizer(resource, key, seen).await?;
            return Ok(if how == How::Release {
                Removed::Left
            } else {
                Removed::Terminating
            });
        }
        if how == How::Release || is_kept {
            self.take_markers_off(key, resource, seen).await?;
            return Ok(staying);
        }
        let is_gone = self.member.delete(resource, key, seen).await?;
        Ok(if is_gone {
            Removed::Gone
        } else {
            Removed::Terminating
        })
    }

    async fn take_markers_off(
        &self,
        key: &ObjectKey,
        resource: &Resource,
        seen: &ObjectMeta,
    ) -> Result<(), Error> {
        let Some(seen) = self.member.drop_finalizer(resource, key, seen).await? else {
            return Ok(());
        };
        let annotations: Value = marker::ANNOTATIONS
            .into_iter()
            .map(|name| (name, Value::Null))
            .collect();
        let mut patch = json!({"metadata": {"annotations": annotations}});
        if self.assignment.sync_options.orphan {
            patch["metadata"]["labels"] = json!({marker::INSTALLATION_LABEL: null});
        }
        self.member
            .patch(resource, key, patch, &seen)
            .await
            .map(drop)
    }
}
