//! Reconciles a PlacementPolicy with the policy of the same name in Skerry.

use kube::{ResourceExt, api::DynamicObject};
use skerry_api::v1;
use skerry_model::spec::policy::PolicySpec;

use crate::{
    annotations::is_confirmed,
    context::Hub,
    error::{ReconcileError, optional},
    kind::Kind,
    report::{Phase, Report, ReportEvent},
};

/// Returns the name of a policy in Skerry's API.
pub(crate) fn resource_name(namespace: &str, policy: &str) -> String {
    format!("namespaces/{namespace}/policies/{policy}")
}

/// Returns the policy that the resource asks for, with the etag of the one that Skerry has. Returns
/// `None` if Skerry already has that policy, under this manager.
pub(crate) async fn pending_update(
    hub: &Hub,
    object: &DynamicObject,
) -> Result<Option<v1::Policy>, ReconcileError> {
    let spec =
        PolicySpec::parse(object.data["spec"].clone()).map_err(|invalid| invalid.under("spec"))?;
    let name = resource_name(&object.namespace().unwrap_or_default(), &object.name_any());
    let client = hub.client_for(Kind::PlacementPolicy, object)?;
    let stored = optional(
        client
            .policies()
            .get_policy(v1::GetPolicyRequest { name: name.clone() })
            .await,
    )?;
    let mut desired = v1::Policy {
        name,
        spec: Some((&spec).try_into()?),
        ..Default::default()
    };
    if let Some(stored) = stored {
        ReconcileError::check_manager(
            &client,
            &stored.manager,
            format!("policy {}", object.name_any()),
        )?;
        if stored.spec == desired.spec && stored.manager == hub.manager(Kind::PlacementPolicy) {
            return Ok(None);
        }
        desired.etag = stored.etag;
    }
    Ok(Some(desired))
}

/// Creates or updates the policy in Skerry.
pub(crate) async fn apply(hub: &Hub, object: &DynamicObject) -> Result<Report, ReconcileError> {
    let mut report = Report::new(Phase::Ready, "Stored", "");
    if let Some(policy) = pending_update(hub, object).await? {
        hub.check_current(Kind::PlacementPolicy, object).await?;
        let request = v1::UpdatePolicyRequest {
            policy: Some(policy),
            allow_missing: true,
            confirm: is_confirmed(object),
            validate_only: false,
        };
        let reply = hub
            .client_for(Kind::PlacementPolicy, object)?
            .policies()
            .update_policy(request)
            .await;
        reply.map_err(|status| ReconcileError::from_update(object, status))?;
        let generation = object.metadata.generation.unwrap_or_default();
        report.events.push(ReportEvent::Applied(format!(
            "generation {generation} stored"
        )));
    }
    // Applications that were refused because this policy was missing need not wait for their retry.
    for kind in [Kind::Application, Kind::FleetDeployment] {
        hub.queues[&kind].enqueue_where(|application| {
            application.namespace() == object.namespace()
                && application.data["spec"]["policy"] == object.name_any()
        });
    }
    Ok(report)
}

/// Deletes the policy from Skerry if this hub manages it. Returns a report while an application
/// still uses the policy, and `None` once it is gone.
pub(crate) async fn remove(
    hub: &Hub,
    object: &DynamicObject,
) -> Result<Option<Report>, ReconcileError> {
    let name = resource_name(&object.namespace().unwrap_or_default(), &object.name_any());
    let client = hub.client_for(Kind::PlacementPolicy, object)?;
    let stored = optional(
        client
            .policies()
            .get_policy(v1::GetPolicyRequest { name: name.clone() })
            .await,
    )?;
    if let Some(stored) = stored
        && stored.manager == hub.manager(Kind::PlacementPolicy)
    {
        let request = v1::DeletePolicyRequest {
            name,
            etag: stored.etag,
            allow_missing: true,
            validate_only: false,
        };
        match client.policies().delete_policy(request).await {
            Err(status) if status.code() == tonic::Code::FailedPrecondition => {
                return Ok(Some(Report::new(
                    Phase::Reconciling,
                    "Deleting",
                    status.message(),
                )));
            }
            Err(status) => return Err(status.into()),
            Ok(_) => {}
        }
    }
    Ok(None)
}
