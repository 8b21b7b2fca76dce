//! Applies manifests to the objects in one member cluster as dry runs, to see what would change if
//! an application adopted those objects, which means to take them over.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use skerry_api::internal;
use skerry_kinds::{
    drift::{self, adoption},
    manifest::secret,
};
use skerry_member::{Apply, Error, Member};
use skerry_model::{
    Invalid,
    input::documents,
    plan::marker::Owner,
    spec::{policy::IgnoreDrift, revision::RevisionObject},
    text,
};
use skerry_runtime::ServiceError;

const MAX_CONCURRENT_OBJECTS: usize = 8;
/// The most overwritten fields that are reported for one object.
const MAX_REPORTED_FIELDS: usize = 50;
/// The dry run conflicts if a controller writes the object's status after it was read. It is then
/// tried again, up to this many times in all.
const MAX_ATTEMPTS: usize = 5;

/// Objects that the cluster does not have are left out of the response.
pub(super) async fn compare_objects(
    member: Member,
    installation: &str,
    request: internal::CompareObjectsRequest,
) -> Result<internal::CompareObjectsResponse, ServiceError> {
    let comparer = Comparer {
        member,
        installation,
        ignore_drift: request.ignore_drift.into_iter().map(Into::into).collect(),
    };
    let compared: Vec<Option<internal::ComparedObject>> = stream::iter(request.objects)
        .map(|wanted| comparer.compare(wanted))
        .buffered(MAX_CONCURRENT_OBJECTS)
        .try_collect()
        .await?;
    Ok(internal::CompareObjectsResponse {
        objects: compared.into_iter().flatten().collect(),
    })
}

/// What the comparisons of one request share.
struct Comparer<'a> {
    /// The client for the cluster.
    member: Member,
    /// The ID of this Skerry installation, by which its objects are recognized.
    installation: &'a str,
    /// The fields that the application's policy leaves to others, so that they are not applied.
    ignore_drift: Vec<IgnoreDrift>,
}

impl Comparer<'_> {
    /// Compares one object, and retries on conflicts. Returns `None` if the cluster lacks it.
    async fn compare(
        &self,
        wanted: internal::WantedObject,
    ) -> Result<Option<internal::ComparedObject>, ServiceError> {
        let entry = RevisionObject::try_from(wanted.object.unwrap_or_default())?;
        let manifest = documents::from_json(&wanted.manifest)
            .map_err(|_| Invalid::at("manifest", "expected JSON"))?;
        let mut attempts = 1;
        loop {
            match self.compare_once(&entry, manifest.clone()).await {
                Ok(compared) => return Ok(compared),
                Err(Error::Conflict(_)) if attempts < MAX_ATTEMPTS => attempts += 1,
                Err(error) => {
                    // The cluster's error may quote the values of a Secret.
                    let key = &entry.object.key;
                    let reason = secret::scrub(key, &manifest, &error.to_string());
                    let message = format!("{}: {reason}", key.label());
                    return Err(ServiceError::Unavailable(text::sanitize(&message)));
                }
            }
        }
    }

    /// Reads the object, applies the manifest as a dry run, and reports the fields that would be
    /// overwritten, whether pods would restart, and which application owns the object now.
    async fn compare_once(
        &self,
        entry: &RevisionObject,
        mut manifest: Value,
    ) -> Result<Option<internal::ComparedObject>, Error> {
        let key = &entry.object.key;
        let resource = match self.member.resolve(&entry.object.api_kind()).await {
            Ok(resource) => resource,
            // This is no error, since the kind's CRD may be among the manifests.
            Err(Error::Unserved { .. }) => return Ok(None),
            Err(error) => return Err(error),
        };
        // A manifest that is limited to its namespace must not be used to read a cluster-scoped
        // object.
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
        let dry_run = self.member.apply(
            &resource,
            key,
            manifest.clone(),
            Some(&live.metadata),
            Apply::DryRun,
        );
        let mut differences = match dry_run.await {
            Ok(after) => adoption::differences(entry, &before, &json!(after)),
            // Without the result of a dry run, the manifest is compared as it is written.
            Err(Error::Rejected(_) | Error::Forbidden(_)) => {
                adoption::differences_as_written(entry, &before, &manifest)
            }
            Err(error) => return Err(error),
        };
        differences.overwritten.truncate(MAX_REPORTED_FIELDS);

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
