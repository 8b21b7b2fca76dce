//! The steps of a reconcile that every kind shares: adding the finalizer, applying or deleting in
//! Skerry, and choosing when to look again.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::Namespace,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::controller::Action,
};
use serde_json::json;
use skerry_api::{convert, v1};
use skerry_model::Name;

use super::{FIELD_MANAGER, publish::publish};
use crate::{
    applications, clusters, context::Hub, error::ReconcileError, kind::Kind, policies, profiles,
    raw_resource, report::Report,
};

const FINALIZER: &str = "skerry.dev/hub";

/// Brings Skerry in line with one resource, and publishes the result on the resource.
pub(super) async fn reconcile(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Action, ReconcileError> {
    let has_finalizer = object.finalizers().iter().any(|name| name == FINALIZER);
    let is_deleting = object.metadata.deletion_timestamp.is_some();
    let result = match (has_finalizer, is_deleting) {
        (false, true) => return Ok(Action::await_change()),
        (false, false) => match check_usable(hub, kind, object).await {
            Ok(()) => {
                let mut finalizers = other_finalizers(object);
                finalizers.push(FINALIZER);
                return set_finalizers(hub, kind, object, finalizers).await;
            }
            Err(error) => Err(error),
        },
        (true, false) => apply(hub, kind, object).await,
        (true, true) => match remove(hub, kind, object).await {
            Ok(None) => return set_finalizers(hub, kind, object, other_finalizers(object)).await,
            Ok(Some(progress)) => Ok(progress),
            Err(error) => Err(error),
        },
    };
    let report = match result {
        Ok(report) => report,
        Err(ReconcileError::Stale) => return Err(ReconcileError::Stale),
        Err(error) => Report::from_error(&error),
    };
    let report = report.with_take_over(object);
    hub.reconciles
        .with_label_values(&[kind.to_string(), report.phase.to_string()])
        .inc();
    publish(hub, kind, object, &report).await?;
    // Every resource is requeued, because nothing tells the hub when the cause of a refusal has
    // gone, or when Skerry's database has been restored.
    let seconds = match report.reason {
        _ if is_deleting => 3,
        "Unavailable" => 5,
        "Refused" => 15,
        _ => 300,
    };
    Ok(Action::requeue(Duration::from_secs(seconds)))
}

/// Fails if the hub could not even ask Skerry about the resource. Such a resource gets no
/// finalizer, because the hub could never remove it again.
async fn check_usable(hub: &Hub, kind: Kind, object: &DynamicObject) -> Result<(), ReconcileError> {
    convert::parse::<Name>("metadata.name", &object.name_any())?;
    let client = hub.client_for(kind, object)?;
    let caller = client
        .access()
        .get_caller(v1::GetCallerRequest {})
        .await?
        .into_inner();
    if caller.grants.is_empty() {
        return Err(ReconcileError::Refused(format!(
            "the hub's {} is no editor of this namespace",
            caller.name
        )));
    }
    Ok(())
}

/// Creates or updates what the resource stands for in Skerry.
async fn apply(hub: &Hub, kind: Kind, object: &DynamicObject) -> Result<Report, ReconcileError> {
    raw_resource::require_complete(object)?;
    match kind {
        Kind::Application | Kind::FleetDeployment => applications::apply(hub, kind, object).await,
        Kind::PlacementPolicy => policies::apply(hub, object).await,
        Kind::Cluster => clusters::apply(hub, object).await,
        Kind::ClusterProfile => profiles::apply(hub, object).await,
    }
}

/// Deletes what the resource stands for in Skerry. Returns a report while that is in progress, and
/// `None` once the finalizer may be removed.
async fn remove(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Option<Report>, ReconcileError> {
    if let Some(cause) = cascading_deletion_cause(hub, kind, object).await? {
        let namespace = object.namespace();
        let name = object.name_any();
        tracing::warn!(
            %kind,
            namespace,
            name,
            "its {cause} is being deleted, so Skerry keeps what it made"
        );
        return Ok(None);
    }
    // This check must follow the one above. If the CRD was deleted and has been installed again,
    // the check above passes, and only this one finds that the cached resource is gone.
    hub.check_current(kind, object).await?;
    match kind {
        Kind::Application | Kind::FleetDeployment => applications::remove(hub, kind, object).await,
        Kind::PlacementPolicy => policies::remove(hub, object).await,
        Kind::Cluster | Kind::ClusterProfile => {
            clusters::remove(hub, kind, object).await?;
            Ok(None)
        }
    }
}

/// Returns "CRD" or "namespace" if the resource's CRD or namespace is gone or being deleted.
/// Deleting either deletes each resource in it, which on the resource looks just like a deliberate
/// deletion.
async fn cascading_deletion_cause(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Option<&'static str>, ReconcileError> {
    let ApiResource { plural, group, .. } = &hub.queues[&kind].resource;
    let crds = Api::<CustomResourceDefinition>::all(hub.kube.clone());
    let crd = crds.get_metadata_opt(&format!("{plural}.{group}")).await?;
    if crd.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()) {
        return Ok(Some("CRD"));
    }
    if let Some(name) = &object.metadata.namespace {
        let namespaces = Api::<Namespace>::all(hub.kube.clone());
        let namespace = namespaces.get_metadata_opt(name).await?;
        if namespace.is_none_or(|namespace| namespace.metadata.deletion_timestamp.is_some()) {
            return Ok(Some("namespace"));
        }
    }
    Ok(None)
}

/// Returns the resource's finalizers without the hub's own.
fn other_finalizers(object: &DynamicObject) -> Vec<&str> {
    object
        .finalizers()
        .iter()
        .map(String::as_str)
        .filter(|name| *name != FINALIZER)
        .collect()
}

/// Replaces the resource's finalizers, unless it has changed since it was cached.
async fn set_finalizers(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    finalizers: Vec<&str>,
) -> Result<Action, ReconcileError> {
    let patch = json!({
        "metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers},
    });
    let params = PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    };
    let api = hub.api(kind, object.metadata.namespace.as_deref());
    match api
        .patch_metadata(&object.name_any(), &params, &Patch::Merge(patch))
        .await
    {
        Ok(_) => Ok(Action::await_change()),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Action::await_change()),
        Err(error) => Err(error.into()),
    }
}
