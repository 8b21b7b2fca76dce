//! Reads and writes single objects. Each write carries a precondition, so it acts only on what the caller examined.

use kube::api::{DeleteParams, GetParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};
use skerry_model::{
    ObjectKey,
    marker::{MANAGER, OUTCOME_FINALIZER},
};

use crate::{Decoded, Error, LiveObject, Member, ObjectMeta, Parts, Resource, WatchScope};

/// Holds a count that Skerry is about to stop sending, which would otherwise fall back to its default.
const HANDOVER: &str = "skerry-handover";
/// Long enough for a slow admission webhook.
const DEADLINE: u64 = 30;
/// A version that no stored object has. An apply that names it can create an object, and cannot change one.
const NO_VERSION: &str = "1";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apply {
    /// Skerry's whole intent for the object.
    Intent,
    /// The same, with nothing stored.
    DryRun,
    /// A count alone, under a manager of its own.
    Handover,
}

fn found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}

impl Member {
    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Decoded, Error> {
        let text = self
            .within(DEADLINE, self.client.request_text(request))
            .await?;
        Ok(Decoded::of_any_size(text.as_bytes()))
    }

    /// It is enough to release or delete the object, even one that cannot be read.
    pub async fn metadata(
        &self,
        resource: &Resource,
        key: &ObjectKey,
    ) -> Result<Option<ObjectMeta>, Error> {
        let request = resource
            .collection(Some(key.namespace()))
            .get_metadata(key.name(), &GetParams::default())?;
        match found(self.send(request).await)? {
            Some(decoded) if decoded.object.metadata.uid.is_some() => {
                Ok(Some(decoded.object.metadata))
            }
            Some(decoded) => Ok(Some(decoded.usable()?.metadata)),
            None => Ok(None),
        }
    }

    pub async fn get(
        &self,
        resource: &Resource,
        key: &ObjectKey,
    ) -> Result<Option<LiveObject>, Error> {
        let request = resource
            .collection(Some(key.namespace()))
            .get(key.name(), &GetParams::default())?;
        found(self.send(request).await)?
            .map(Decoded::usable)
            .transpose()
    }

    /// Applies `body` to the object as it was `seen`, or creates it if none was.
    pub async fn apply(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        mut body: Value,
        seen: Option<&ObjectMeta>,
        how: Apply,
    ) -> Result<LiveObject, Error> {
        if how != Apply::DryRun {
            self.before_write().await?;
        }
        body["metadata"]["resourceVersion"] = seen
            .and_then(|seen| seen.resource_version.as_deref())
            .unwrap_or(NO_VERSION)
            .into();
        let manager = if how == Apply::Handover {
            HANDOVER
        } else {
            MANAGER
        };
        let parameters = PatchParams {
            dry_run: how == Apply::DryRun,
            ..PatchParams::apply(manager).force().validation_strict()
        };
        let request = resource.collection(Some(key.namespace())).patch(
            key.name(),
            &parameters,
            &Patch::Apply(body),
        )?;
        self.send(request).await?.usable()
    }

    /// A JSON merge patch. Unlike an apply, it leaves the fields that it does not name.
    pub async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        patch: Value,
        seen: &ObjectMeta,
    ) -> Result<Option<LiveObject>, Error> {
        self.merge(resource, key, patch, seen)
            .await?
            .map(Decoded::usable)
            .transpose()
    }

    async fn merge(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        mut patch: Value,
        seen: &ObjectMeta,
    ) -> Result<Option<Decoded>, Error> {
        self.before_write().await?;
        patch["metadata"]["resourceVersion"] = seen.resource_version.clone().into();
        let parameters = PatchParams {
            field_manager: Some(MANAGER.into()),
            ..PatchParams::default()
        };
        let request = resource.collection(Some(key.namespace())).patch(
            key.name(),
            &parameters,
            &Patch::Merge(patch),
        )?;
        found(self.send(request).await)
    }

    /// Says whether the object has gone. If not, it is terminating.
    pub async fn delete(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        seen: &ObjectMeta,
    ) -> Result<bool, Error> {
        let Some(seen) = self.drop_finalizer(resource, key, seen).await? else {
            return Ok(true);
        };
        self.before_write().await?;
        let preconditions = Preconditions {
            uid: seen.uid,
            resource_version: seen.resource_version,
        };
        let parameters = DeleteParams::background().preconditions(preconditions);
        let request = resource
            .collection(Some(key.namespace()))
            .delete(key.name(), &parameters)?;
        // The answer is the object, or a Status, whose metadata has no deletion time either.
        let answer = found(self.send(request).await)?;
        Ok(answer.is_none_or(|answer| answer.object.metadata.deletion_timestamp.is_none()))
    }

    /// Takes Skerry's finalizer off an object that has it. Returns its metadata afterwards, unless it has gone.
    pub async fn drop_finalizer(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        seen: &ObjectMeta,
    ) -> Result<Option<ObjectMeta>, Error> {
        let finalizers = seen.finalizers.as_deref().unwrap_or_default();
        let others = Vec::from_iter(
            finalizers
                .iter()
                .filter(|finalizer| *finalizer != OUTCOME_FINALIZER),
        );
        if others.len() == finalizers.len() {
            return Ok(Some(seen.clone()));
        }
        let patched = self
            .merge(
                resource,
                key,
                json!({"metadata": {"finalizers": others}}),
                seen,
            )
            .await?;
        Ok(patched.map(|patched| patched.object.metadata))
    }

    /// Whether the member has a CRD for this kind, whether or not that serves any version.
    pub async fn defines(&self, group: &str, kind: &str) -> Result<bool, Error> {
        let Some(resource) = self
            .resolve_any("apiextensions.k8s.io", "CustomResourceDefinition")
            .await?
        else {
            return Ok(false);
        };
        let scope = WatchScope {
            parts: Parts::Metadata,
            ..WatchScope::default()
        };
        let name_of = |json: &[u8]| Decoded::new(json).object.metadata.name;
        for name in self
            .list_all(&resource.collection(None), &scope, name_of)
            .await?
            .items
        {
            if name
                .split_once('.')
                .is_none_or(|(_, suffix)| suffix != group)
            {
                continue;
            }
            let key = ObjectKey::new(&resource.api.group, &resource.api.kind, "", &name);
            let definition = self.get(&resource, &key).await?;
            if definition.is_some_and(|definition| definition.data["spec"]["names"]["kind"] == kind)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
