//! Looks up workloads in one member cluster, to tell the planner how many replicas each already has
//! there and which application owns it.

use skerry_api::internal;
use skerry_kinds::{drift, status::interpreter::Interpreter};
use skerry_member::{Error, Member};
use skerry_model::{plan::marker::Owner, spec::revision::RevisionObject, text};
use skerry_runtime::ServiceError;

/// Workloads that the cluster does not have are left out of the response. `installation` is the ID
/// by which this Skerry installation's objects are recognized.
pub(super) async fn find_workloads(
    member: &Member,
    installation: &str,
    request: internal::FindWorkloadsRequest,
) -> Result<internal::FindWorkloadsResponse, ServiceError> {
    let mut response = internal::FindWorkloadsResponse::default();
    for message in request.workloads {
        let workload = RevisionObject::try_from(message)?;
        let found = find_workload(member, installation, &workload)
            .await
            .map_err(|error| ServiceError::Unavailable(text::sanitize(&error.to_string())))?;
        if let Some(found) = found {
            let key = workload.object.key.to_string();
            response.workloads.insert(key, found);
        }
    }
    Ok(response)
}

async fn find_workload(
    member: &Member,
    installation: &str,
    workload: &RevisionObject,
) -> Result<Option<internal::FoundWorkload>, Error> {
    let key = &workload.object.key;
    let Some(resource) = member.resolve_any(key.group(), key.kind()).await? else {
        return Ok(None);
    };
    let Some(live) = member.get(&resource, key).await? else {
        return Ok(None);
    };
    let interpreter = Interpreter::new(key, workload.workload_paths.as_deref(), None);
    let mut found = internal::FoundWorkload {
        replicas: interpreter.spec_replicas(&live.data).unwrap_or(1),
        ..Default::default()
    };
    if let Owner::Application(marker) = drift::owner(installation, &live.metadata) {
        found.application = marker.application.to_string();
        found.serial = marker.serial.0;
    }
    Ok(Some(found))
}
