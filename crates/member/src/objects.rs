//! Reads and writes single objects. Each write carries a precondition, so it acts only on what the caller examined.

use kube::{
    Api,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use serde_json::Value;
use skerry_model::{ObjectKey, marker::MANAGER};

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

    pub async fn delete(&self, resource: &Resource, key: &ObjectKey, seen: &ObjectMeta) -> Result<(), Error> {
        let preconditions = Preconditions { uid: seen.uid.clone(), resource_version: seen.resource_version.clone() };
        let parameters = DeleteParams::background().preconditions(preconditions);
        found(self.within(DEADLINE, self.api(resource, key).delete(key.name(), &parameters)).await).map(drop)
    }
}
