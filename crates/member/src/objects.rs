//! Reads and writes single objects. Each write carries a precondition, so it acts only on what the caller examined.

use kube::{
    Api,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use skerry_model::{
    ObjectKey,
    marker::{MANAGER, OUTCOME_FINALIZER},
    object::ApiKind,
};

use crate::{Error, Live, Member, ObjectMeta, Resource};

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
    fn api(&self, resource: &Resource, key: &ObjectKey) -> Api<DynamicObject> {
        if resource.namespaced {
            Api::namespaced_with(self.client.clone(), key.namespace(), &resource.api)
        } else {
            Api::all_with(self.client.clone(), &resource.api)
        }
    }

    pub async fn metadata(&self, resource: &Resource, key: &ObjectKey) -> Result<Option<ObjectMeta>, Error> {
        Ok(found(self.within(DEADLINE, self.api(resource, key).get_metadata(key.name())).await)?
            .map(|object| object.metadata))
    }

    pub async fn get(&self, resource: &Resource, key: &ObjectKey) -> Result<Option<Live>, Error> {
        found(self.within(DEADLINE, self.api(resource, key).get(key.name())).await)
    }

    /// Applies `body` to the object as it was `seen`, or creates it if none was.
    pub async fn apply(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        mut body: Value,
        seen: Option<&ObjectMeta>,
        how: Apply,
    ) -> Result<Live, Error> {
        body["metadata"]["resourceVersion"] =
            seen.and_then(|seen| seen.resource_version.as_deref()).unwrap_or(NO_VERSION).into();
        let manager = if how == Apply::Handover { HANDOVER } else { MANAGER };
        let parameters =
            PatchParams { dry_run: how == Apply::DryRun, ..PatchParams::apply(manager).force().validation_strict() };
        self.within(DEADLINE, self.api(resource, key).patch(key.name(), &parameters, &Patch::Apply(body))).await
    }

    /// A JSON merge patch. Unlike an apply, it leaves the fields that it does not name.
    pub async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        mut patch: Value,
        seen: &ObjectMeta,
    ) -> Result<Option<Live>, Error> {
        patch["metadata"]["resourceVersion"] = seen.resource_version.clone().into();
        let parameters = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        found(self.within(DEADLINE, self.api(resource, key).patch(key.name(), &parameters, &Patch::Merge(patch))).await)
    }

    /// Says whether the object has gone. If not, it is terminating.
    pub async fn delete(&self, resource: &Resource, key: &ObjectKey, seen: &ObjectMeta) -> Result<bool, Error> {
        let Some(seen) = self.drop_finalizer(resource, key, seen).await? else { return Ok(true) };
        let preconditions = Preconditions { uid: seen.uid, resource_version: seen.resource_version };
        let parameters = DeleteParams::background().preconditions(preconditions);
        let deleted = found(self.within(DEADLINE, self.api(resource, key).delete(key.name(), &parameters)).await)?;
        let remains = deleted.and_then(|deleted| deleted.left());
        Ok(remains.is_none_or(|object| object.metadata.deletion_timestamp.is_none()))
    }

    /// Takes Skerry's finalizer off an object that has it. Returns its metadata afterwards, unless it has gone.
    pub async fn drop_finalizer(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        seen: &ObjectMeta,
    ) -> Result<Option<ObjectMeta>, Error> {
        let finalizers = seen.finalizers.as_deref().unwrap_or_default();
        let others = Vec::from_iter(finalizers.iter().filter(|finalizer| *finalizer != OUTCOME_FINALIZER));
        if others.len() == finalizers.len() {
            return Ok(Some(seen.clone()));
        }
        let patched = self.patch(resource, key, json!({"metadata": {"finalizers": others}}), seen).await?;
        Ok(patched.map(|object| object.metadata))
    }

    /// The pods of a namespace that `is_wanted` picks. They are read a page at a time.
    pub async fn pods(&self, namespace: &str, is_wanted: impl Fn(&Value) -> bool) -> Result<Vec<Value>, Error> {
        let resource = self.resolve(&ApiKind::new("v1", "Pod")).await?;
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource.api);
        let mut parameters = ListParams::default().limit(500);
        let mut pods = Vec::new();
        loop {
            let page = self.within(DEADLINE, api.list(&parameters)).await?;
            pods.extend(page.items.iter().map(|pod| json!(pod)).filter(&is_wanted));
            match page.metadata.continue_ {
                Some(token) if !token.is_empty() => parameters.continue_token = Some(token),
                _ => return Ok(pods),
            }
        }
    }

    /// Whether the member has a CRD for this kind, whether or not that serves any version.
    pub async fn defines(&self, group: &str, kind: &str) -> Result<bool, Error> {
        let Some(resource) = self.resolve_any("apiextensions.k8s.io", "CustomResourceDefinition").await? else {
            return Ok(false);
        };
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource.api);
        for listed in self.within(DEADLINE, api.list_metadata(&ListParams::default())).await? {
            let name = listed.metadata.name.unwrap_or_default();
            if name.split_once('.').is_none_or(|(_, suffix)| suffix != group) {
                continue;
            }
            let definition = found(self.within(DEADLINE, api.get(&name)).await)?;
            if definition.is_some_and(|definition| definition.data["spec"]["names"]["kind"] == kind) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
