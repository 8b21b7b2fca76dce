//! Reads and writes single objects in a member cluster. Each write carries a precondition, so it
//! acts only on what the caller examined.

use kube::api::{DeleteParams, GetParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};
use skerry_model::{
    ObjectKey,
    plan::marker::{MANAGER, OUTCOME_FINALIZER},
};

use crate::{Decoded, Error, LiveObject, Member, ObjectMeta, Resource};

/// The field manager that holds a replica count which Skerry is about to stop sending. With no
/// manager, the count would fall back to its default.
const HANDOVER_MANAGER: &str = "skerry-handover";
/// This is long enough for a slow admission webhook.
const TIMEOUT_SECONDS: u64 = 30;
/// A resource version that no stored object has. An apply that names it can create an object, and
/// cannot change one.
const CREATE_ONLY_VERSION: &str = "1";

/// What a server-side apply is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apply {
    /// It states Skerry's whole intent for the object.
    Intent,
    /// It shows what `Intent` would do, and stores nothing.
    DryRun,
    /// It sets a replica count alone, under another field manager, so that Skerry's next apply can
    /// leave the count out.
    Handover,
}

/// Turns a 404 into `None`.
fn none_if_not_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}

impl Member {
    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Decoded, Error> {
        let text = self
            .with_timeout(TIMEOUT_SECONDS, self.client.request_text(request))
            .await?;
        Ok(Decoded::of_any_size(text.as_bytes()))
    }

    /// Reads an object's metadata, or `None` if there is no such object. That is enough to disown
    /// or delete the object, even one that cannot be decoded whole.
    pub async fn metadata(
        &self,
        resource: &Resource,
        key: &ObjectKey,
    ) -> Result<Option<ObjectMeta>, Error> {
        let request = resource
            .collection(Some(key.namespace()))
            .get_metadata(key.name(), &GetParams::default())?;
        match none_if_not_found(self.send(request).await)? {
            Some(decoded) if decoded.object.metadata.uid.is_some() => {
                Ok(Some(decoded.object.metadata))
            }
            Some(decoded) => Ok(Some(decoded.into_usable()?.metadata)),
            None => Ok(None),
        }
    }

    /// Reads an object, or `None` if there is none.
    pub async fn get(
        &self,
        resource: &Resource,
        key: &ObjectKey,
    ) -> Result<Option<LiveObject>, Error> {
        let request = resource
            .collection(Some(key.namespace()))
            .get(key.name(), &GetParams::default())?;
        none_if_not_found(self.send(request).await)?
            .map(Decoded::into_usable)
            .transpose()
    }

    /// Applies `body` on the server side. It fails with a conflict unless the object is still as
    /// `last_read` has it. With no `last_read`, it can only create the object.
    pub async fn apply(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        mut body: Value,
        last_read: Option<&ObjectMeta>,
        mode: Apply,
    ) -> Result<LiveObject, Error> {
        if mode != Apply::DryRun {
            self.before_write().await?;
        }
        body["metadata"]["resourceVersion"] = last_read
            .and_then(|metadata| metadata.resource_version.as_deref())
            .unwrap_or(CREATE_ONLY_VERSION)
            .into();
        let manager = if mode == Apply::Handover {
            HANDOVER_MANAGER
        } else {
            MANAGER
        };
        let parameters = PatchParams {
            dry_run: mode == Apply::DryRun,
            ..PatchParams::apply(manager).force().validation_strict()
        };
        let request = resource.collection(Some(key.namespace())).patch(
            key.name(),
            &parameters,
            &Patch::Apply(body),
        )?;
        self.send(request).await?.into_usable()
    }

    /// Sends a JSON merge patch, and returns the object unless it has gone. Unlike an apply, a
    /// patch leaves the fields that it does not name.
    pub async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        patch: Value,
        last_read: &ObjectMeta,
    ) -> Result<Option<LiveObject>, Error> {
        self.send_merge_patch(resource, key, patch, last_read)
            .await?
            .map(Decoded::into_usable)
            .transpose()
    }

    async fn send_merge_patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        mut patch: Value,
        last_read: &ObjectMeta,
    ) -> Result<Option<Decoded>, Error> {
        self.before_write().await?;
        patch["metadata"]["resourceVersion"] = last_read.resource_version.clone().into();
        let parameters = PatchParams {
            field_manager: Some(MANAGER.into()),
            ..PatchParams::default()
        };
        let request = resource.collection(Some(key.namespace())).patch(
            key.name(),
            &parameters,
            &Patch::Merge(patch),
        )?;
        none_if_not_found(self.send(request).await)
    }

    /// Deletes an object that is still as `last_read` has it. Says whether the object has gone; if
    /// not, it is terminating.
    pub async fn delete(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        last_read: &ObjectMeta,
    ) -> Result<bool, Error> {
        let Some(last_read) = self.drop_finalizer(resource, key, last_read).await? else {
            return Ok(true);
        };
        self.before_write().await?;
        let preconditions = Preconditions {
            uid: last_read.uid,
            resource_version: last_read.resource_version,
        };
        let parameters = DeleteParams::background().preconditions(preconditions);
        let request = resource
            .collection(Some(key.namespace()))
            .delete(key.name(), &parameters)?;
        // The answer is the object, or a Status, whose metadata has no deletion time either.
        let answer = none_if_not_found(self.send(request).await)?;
        Ok(answer.is_none_or(|answer| answer.object.metadata.deletion_timestamp.is_none()))
    }

    /// Takes Skerry's finalizer off an object that has it. Returns its metadata afterwards, unless
    /// it has gone.
    pub async fn drop_finalizer(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        last_read: &ObjectMeta,
    ) -> Result<Option<ObjectMeta>, Error> {
        let finalizers = last_read.finalizers.as_deref().unwrap_or_default();
        let others: Vec<_> = finalizers
            .iter()
            .filter(|finalizer| *finalizer != OUTCOME_FINALIZER)
            .collect();
        if others.len() == finalizers.len() {
            return Ok(Some(last_read.clone()));
        }
        let patch = json!({"metadata": {"finalizers": others}});
        let patched = self
            .send_merge_patch(resource, key, patch, last_read)
            .await?;
        Ok(patched.map(|patched| patched.object.metadata))
    }
}
