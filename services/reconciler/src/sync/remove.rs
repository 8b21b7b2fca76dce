//! Takes one object in a member cluster away from an application, by deleting it or by taking the
//! marker off it. The marker is the annotations that say which application owns the object, and
//! give the serial, or version number, of the assignment that wrote it.

use serde_json::{Value, json};
use skerry_kinds::manifest::annotations::{self, Removal};
use skerry_member::{Error, ObjectMeta, Resource};
use skerry_model::{ObjectKey, plan::marker};

use super::writer::Writer;
use crate::dispatcher::Failure;

/// A controller may update an object between the read and the write, which is then tried again.
const MAX_ATTEMPTS: usize = 5;

/// How an object is to be taken from its application.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RemovalMode {
    /// Leave the object in the cluster, and only take the application's marker off it.
    Release,
    /// Delete it, unless its annotations say to keep it at this kind of removal.
    Prune(Removal),
    /// Delete a hook, as its own delete policy asks.
    CleanUpHook,
}

/// The state in which a removal has left its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RemovalOutcome {
    Gone,
    Terminating,
    /// It stays, because its annotations say to keep it.
    Kept,
    /// It stays, and is not the application's, or no longer.
    NotOwned,
}

impl Writer<'_> {
    /// Whether pruning the object would delete it, and not find it gone, kept or another's.
    pub async fn would_delete(&self, key: &ObjectKey) -> Result<bool, Failure> {
        let Some((_, metadata)) = self.find(key).await? else {
            return Ok(false);
        };
        Ok(self.own_marker(&metadata).is_some() && !is_kept(&metadata, Removal::Prune))
    }

    /// Reads the object, and removes it if it is the application's.
    pub async fn remove(
        &self,
        key: &ObjectKey,
        mode: RemovalMode,
    ) -> Result<RemovalOutcome, Failure> {
        let mut attempt = 1;
        loop {
            let Some((resource, metadata)) = self.find(key).await? else {
                return Ok(RemovalOutcome::Gone);
            };
            match self
                .remove_if_unchanged(key, mode, &resource, &metadata)
                .await
            {
                Err(Failure::Member(Error::Conflict(_))) if attempt < MAX_ATTEMPTS => attempt += 1,
                result => return result,
            }
        }
    }

    /// Deletes or releases the object, if it is the application's. It fails with a conflict if the
    /// object has changed since `metadata` was read.
    async fn remove_if_unchanged(
        &self,
        key: &ObjectKey,
        mode: RemovalMode,
        resource: &Resource,
        metadata: &ObjectMeta,
    ) -> Result<RemovalOutcome, Failure> {
        let is_kept = matches!(mode, RemovalMode::Prune(removal) if is_kept(metadata, removal));
        let outcome_if_staying = if is_kept {
            RemovalOutcome::Kept
        } else {
            RemovalOutcome::NotOwned
        };
        let Some(marker) = self.own_marker(metadata) else {
            return Ok(outcome_if_staying);
        };
        let options = self.assignment.sync_options;
        let is_terminating = metadata.deletion_timestamp.is_some();
        // A serial that the database does not know may mean newer work, which must not be undone.
        if !is_terminating && !self.knows_serial(&marker) && !options.adopt && !options.orphan {
            return Err(Failure::UnknownSerial(marker.serial));
        }
        self.check_not_paused()?;

        if is_terminating {
            self.member.drop_finalizer(resource, key, metadata).await?;
            return Ok(match mode {
                RemovalMode::Release => RemovalOutcome::NotOwned,
                RemovalMode::Prune(_) | RemovalMode::CleanUpHook => RemovalOutcome::Terminating,
            });
        }
        if mode == RemovalMode::Release || is_kept {
            self.remove_marker(key, resource, metadata).await?;
            return Ok(outcome_if_staying);
        }
        let is_gone = self.member.delete(resource, key, metadata).await?;
        Ok(if is_gone {
            RemovalOutcome::Gone
        } else {
            RemovalOutcome::Terminating
        })
    }

    /// Takes off Skerry's finalizer and annotations. If the user has asked to orphan the object, so
    /// that it is no longer Skerry's at all, it loses Skerry's label too.
    async fn remove_marker(
        &self,
        key: &ObjectKey,
        resource: &Resource,
        metadata: &ObjectMeta,
    ) -> Result<(), Error> {
        let Some(metadata) = self.member.drop_finalizer(resource, key, metadata).await? else {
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
        self.member.patch(resource, key, patch, &metadata).await?;
        Ok(())
    }
}

/// Whether an object's annotations say to keep it. The live annotations count, and not the
/// manifest's, so that someone can still save an object by annotating it in the member.
fn is_kept(metadata: &ObjectMeta, removal: Removal) -> bool {
    metadata
        .annotations
        .as_ref()
        .is_some_and(|live| annotations::is_kept(live, removal))
}
