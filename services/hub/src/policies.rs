//! A PlacementPolicy is a policy of Skerry's.

use kube::{ResourceExt, api::DynamicObject};
use skerry_api::v1;
use skerry_model::spec::policy::PolicySpec;

use crate::{
    Hub,
    consent::{self, is_confirmed},
    kind::Kind,
    report::{Phase, Report},
    trouble::{ReconcileError, found},
};

pub(crate) fn name(namespace: &str, policy: &str) -> String {
    format!("namespaces/{namespace}/policies/{policy}")
}

/// What the resource asks for, with the etag of what Skerry has. `None` if those are the same.
pub(crate) async fn pending(
    hub: &Hub,
    object: &DynamicObject,
) -> Result<Option<v1::Policy>, ReconcileError> {
    let spec =
        PolicySpec::parse(object.data["spec"].clone()).map_err(|invalid| invalid.under("spec"))?;
    let name = name(&object.namespace().unwrap_or_default(), &object.name_any());
    let client = hub.client_for(Kind::PlacementPolicy, object)?;
    let present = found(
        client
            .policies()
            .get_policy(v1::GetPolicyRequest { name: name.clone() })
            .await,
    )?;
    let mut wanted = v1::Policy {
        name,
        spec: Some((&spec).try_into()?),
        ..Default::default()
    };
    if let Some(present) = present {
        ReconcileError::check_manager(
            &client,
            &present.manager,
            format!("policy {}", object.name_any()),
        )?;
        if present.spec == wanted.spec && present.manager == hub.manager(Kind::PlacementPolicy) {
            return Ok(None);
        }
        wanted.etag = present.etag;
    }
    Ok(Some(wanted))
}

pub(crate) async fn apply(hub: &Hub, object: &DynamicObject) -> Result<Report, ReconcileError> {
    let mut report = Report::new(Phase::Ready, "Stored", "");
    if let Some(policy) = pending(hub, object).await? {
        hub.check_current(Kind::PlacementPolicy, object).await?;
        let request = v1::UpdatePolicyRequest {
            policy: Some(policy),
            allow_missing: true,
            confirm: is_confirmed(object),
            validate_only: false,
        };
        let stored = hub
            .client_for(Kind::PlacementPolicy, object)?
            .policies()
            .update_policy(request)
            .await;
        stored.map_err(|status| consent::refusal(object, status))?;
        report.news.push((
            false,
            format!(
                "generation {} stored",
                object.metadata.generation.unwrap_or_default()
            ),
        ));
    }
    // Those that were refused for want of it need not wait for their next try.
    for kind in [Kind::Application, Kind::FleetDeployment] {
        hub.queues[&kind].touch_where(|it| {
            it.namespace() == object.namespace() && it.data["spec"]["policy"] == object.name_any()
        });
    }
    Ok(report)
}

/// `None` once it is gone, which waits until no application uses it.
pub(crate) async fn remove(
    hub: &Hub,
    object: &DynamicObject,
) -> Result<Option<Report>, ReconcileError> {
    let name = name(&object.namespace().unwrap_or_default(), &object.name_any());
    let client = hub.client_for(Kind::PlacementPolicy, object)?;
    let present = found(
        client
            .policies()
            .get_policy(v1::GetPolicyRequest { name: name.clone() })
            .await,
    )?;
    if let Some(own) = present.filter(|it| it.manager == hub.manager(Kind::PlacementPolicy)) {
        let request = v1::DeletePolicyRequest {
            name,
            etag: own.etag,
            allow_missing: true,
            validate_only: false,
        };
        match client.policies().delete_policy(request).await {
            Err(used) if used.code() == tonic::Code::FailedPrecondition => {
                return Ok(Some(Report::new(
                    Phase::Reconciling,
                    "Deleting",
                    used.message(),
                )));
            }
            deleted => drop(deleted?),
        }
    }
    Ok(None)
}
