//! Tries manifests against the objects in one member with dry runs, to see what adopting them would change.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use skerry_api::{convert::parse, internal};
use skerry_kinds::{adoption, drift};
use skerry_member::{Apply, Error, Member};
use skerry_model::{
    Invalid, application::RevisionObject, documents, marker::Owner, policy::IgnoreDrift, text,
};
use skerry_runtime::ServiceError;

use crate::Watcher;

const OBJECTS_AT_ONCE: usize = 8;
const FIELDS_NAMED: usize = 50;
/// A controller may write an object's status between the read and the dry run.
const ATTEMPTS: usize = 5;

impl Watcher {
    pub(crate) async fn compare(
        &self,
        request: internal::CompareObjectsRequest,
    ) -> Result<internal::CompareObjectsResponse, ServiceError> {
        let membership = self
            .store
            .cluster_record(&self.vault, &parse("cluster", &request.cluster)?)
            .await?;
        let membership = membership
            .ok_or_else(|| ServiceError::NotFound(format!("cluster {}", request.cluster)))?;
        let comparer = Comparer {
            member: Member::new(&membership.credential)?,
            installation: self.store.installation(),
            ignore_drift: request.ignore_drift.into_iter().map(Into::into).collect(),
        };
        let compared = stream::iter(request.objects)
            .map(|wanted| comparer.compare(wanted))
            .buffered(OBJECTS_AT_ONCE);
        let compared: Vec<_> = compared.try_collect().await?;
        Ok(internal::CompareObjectsResponse {
            objects: compared.into_iter().flatten().collect(),
        })
    }
}

struct Comparer<'a> {
    member: Member,
    installation: &'a str,
    ignore_drift: Vec<IgnoreDrift>,
}

impl Comparer<'_> {
    /// `None` if the member has no such object.
    async fn compare(
        &self,
        wanted: internal::WantedObject,
    ) -> Result<Option<internal::ComparedObject>, ServiceError> {
        let entry = RevisionObject::try_from(wanted.object.unwrap_or_default())?;
        let manifest = documents::from_json(&wanted.manifest)
            .map_err(|_| Invalid::at("manifest", "expected JSON"))?;
        let mut attempts = 1;
        loop {
            match self.try_once(&entry, manifest.clone()).await {
                Err(Error::Conflict(_)) if attempts < ATTEMPTS => attempts += 1,
                Err(error) => {
                    let why = skerry_kinds::secret::scrub(
                        &entry.object.key,
                        &manifest,
                        &error.to_string(),
                    );
                    return Err(ServiceError::Unavailable(text::sanitize(&format!(
                        "{}: {why}",
                        entry.object.key.label()
                    ))));
                }
                Ok(compared) => return Ok(compared),
            }
        }
    }

    async fn try_once(
        &self,
        entry: &RevisionObject,
        mut manifest: serde_json::Value,
    ) -> Result<Option<internal::ComparedObject>, Error> {
        let key = &entry.object.key;
        let resource = match self.member.resolve(&entry.object.api_kind()).await {
            // Its CRD may be among the manifests.
            Err(Error::Unserved { .. }) => return Ok(None),
            resource => resource?,
        };
        if !resource.namespaced && !key.namespace().is_empty() && !entry.may_be_global {
            return Ok(None);
        }
        let Some(live) = self.member.get(&resource, key).await? else {
            return Ok(None);
        };
        let before = json!(live);
        drift::omit_placeholders(key, &mut manifest, &live.metadata, &live.data);
        for pattern in IgnoreDrift::patterns(&self.ignore_drift, key) {
            drift::omit_ignored(pattern, &mut manifest, &live.metadata, &before, false);
        }
        let tried = self
            .member
            .apply(
                &resource,
                key,
                manifest.clone(),
                Some(&live.metadata),
                Apply::DryRun,
            )
            .await;
        let mut differences = match tried {
            Ok(after) => adoption::differences(entry, &before, &json!(after)),
            Err(Error::Rejected(_) | Error::Forbidden(_)) => {
                adoption::differences_as_written(entry, &before, &manifest)
            }
            Err(error) => return Err(error),
        };
        differences.overwritten.truncate(FIELDS_NAMED);
        let mut compared = internal::ComparedObject {
            key: key.to_string(),
            overwritten: differences.overwritten,
            restarts: differences.restarts.unwrap_or_default(),
            ..Default::default()
        };
        if let Owner::Application(marker) = drift::owner(self.installation, &live.metadata) {
            compared.application = marker.application.to_string();
            compared.serial = marker.serial.0;
        }
        Ok(Some(compared))
    }
}
