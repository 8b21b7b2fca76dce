//! Reconciles an Application or a FleetDeployment with the application of the same name in Skerry.
//!
//! A namespace may hold one resource of each kind with the same name. Only one of the two then
//! controls the application, and `precedence` says which.

mod manifests;
mod status;

use kube::{ResourceExt, api::DynamicObject};
use serde::{Deserialize, Serialize};
use serde_json::json;
use skerry_api::{client::Client, v1};
use skerry_model::input::invalid;

use crate::{
    annotations,
    context::Hub,
    decisions,
    error::{ReconcileError, optional},
    kind::Kind,
    policies,
    raw_resource::{self, RawResource},
    report::{Phase, Report, ReportEvent},
};

/// At most this many of an apply's warnings are recorded as Events.
const MAX_WARNING_EVENTS: usize = 5;

/// The hub's record of its last successful apply, which it keeps in `status.applied`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastApplied {
    /// The generation of the resource that was applied.
    generation: i64,
    /// The etag that the application then had in Skerry.
    etag: String,
    /// Whether the resource had `spec.adopt`. Adopting, which takes over objects that already exist
    /// in the clusters, needs every cluster to answer, so the hub does not ask for it again.
    adopt: bool,
}

impl LastApplied {
    fn is_current(&self, object: &DynamicObject) -> bool {
        Some(self.generation) == object.metadata.generation
    }
}

/// The resource of the other kind that has the same namespace and name as the one being reconciled.
struct Duplicate {
    kind: Kind,
    object: DynamicObject,
}

impl Duplicate {
    async fn find(
        hub: &Hub,
        kind: Kind,
        object: &DynamicObject,
    ) -> Result<Option<Self>, ReconcileError> {
        let other_kind = if kind == Kind::Application {
            Kind::FleetDeployment
        } else {
            Kind::Application
        };
        let api = hub.api(other_kind, object.metadata.namespace.as_deref());
        let found = api.get_opt(&object.name_any()).await?;
        Ok(found.map(|RawResource(object)| Self {
            kind: other_kind,
            object,
        }))
    }

    fn is_deleting(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    fn precedes(&self, kind: Kind, object: &DynamicObject) -> bool {
        precedence(self.kind, &self.object) < precedence(kind, object)
    }
}

/// Orders two resources of one name, and the lesser controls the application. A resource that has
/// been applied comes first, and otherwise the older resource does.
fn precedence(kind: Kind, object: &DynamicObject) -> impl Ord + use<> {
    let never_applied = object.data["status"]["applied"].is_null();
    (never_applied, object.creation_timestamp(), kind)
}

/// Returns the name of the resource's application in Skerry's API.
fn resource_name(object: &DynamicObject) -> String {
    format!(
        "namespaces/{}/applications/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

async fn get_application(
    client: &Client,
    object: &DynamicObject,
) -> Result<Option<v1::Application>, ReconcileError> {
    let request = v1::GetApplicationRequest {
        name: resource_name(object),
        include_manifests: false,
    };
    optional(client.applications().get_application(request).await)
}

async fn get_status(
    client: &Client,
    object: &DynamicObject,
) -> Result<Option<v1::Status>, ReconcileError> {
    let request = v1::GetStatusRequest {
        name: resource_name(object),
    };
    optional(client.statuses().get_status(request).await)
}

/// Applies the resource to Skerry if the resource, or the application in Skerry, has changed since
/// the last apply, and reports the application's status.
pub(crate) async fn apply(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Report, ReconcileError> {
    let client = hub.client_for(kind, object)?;
    let mut application = get_application(&client, object).await?;
    let last_applied: LastApplied =
        invalid::typed(&object.data["status"]["applied"]).unwrap_or_default();
    let is_new_generation = !last_applied.is_current(object);
    // Whatever changed the application in Skerry, applying again either changes nothing or puts it
    // right.
    let changed_in_skerry = application
        .as_ref()
        .is_none_or(|stored| stored.etag != last_applied.etag);
    let mut events = Vec::new();
    if is_new_generation || changed_in_skerry {
        match send_apply(hub, kind, object, application.as_ref(), &last_applied).await {
            Ok(response) => {
                if !response.change.is_empty() {
                    events.push(ReportEvent::Applied(response.change));
                }
                if is_new_generation {
                    let warnings = response.warnings.into_iter().take(MAX_WARNING_EVENTS);
                    events.extend(warnings.map(ReportEvent::Warning));
                }
                application = response.application;
            }
            Err(refusal @ ReconcileError::Refused(_)) => {
                // What the hub applied earlier keeps running, so its counts are still reported.
                let is_managed =
                    application.is_some_and(|stored| stored.manager == hub.manager(kind));
                let status = if is_managed {
                    get_status(&client, object).await?
                } else {
                    None
                };
                let fields = status::fields(status.as_ref());
                return Ok(Report::from_error(&refusal).with_fields(fields));
            }
            Err(other) => return Err(other),
        }
    }
    let application = application.unwrap_or_default();
    let mut report = match get_status(&client, object).await {
        Ok(status) => status::report(&application, status.as_ref()),
        Err(error) => Report::from_error(&error),
    };
    if let Err(error) = decisions::publish(hub, kind, object, &client, &application.name).await {
        events.push(ReportEvent::Warning(format!(
            "cannot publish its PlacementDecision: {error}"
        )));
    }
    report.events = events;
    let applied = LastApplied {
        generation: object.metadata.generation.unwrap_or_default(),
        etag: application.etag,
        adopt: object.data["spec"]["adopt"] == true,
    };
    Ok(report.with_fields(json!({"applied": applied, "selector": manifests::selector(object)})))
}

/// Sends the resource to Skerry, with any change to its PlacementPolicy that Skerry lacks.
async fn send_apply(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    stored: Option<&v1::Application>,
    last_applied: &LastApplied,
) -> Result<v1::ApplyApplicationResponse, ReconcileError> {
    let client = hub.client_for(kind, object)?;
    let spec = &object.data["spec"];
    let namespace = object.namespace().unwrap_or_default();
    if let Some(stored) = stored {
        let what = format!("application {}", object.name_any());
        ReconcileError::check_manager(&client, &stored.manager, what)?;
    }
    if let Some(duplicate) = Duplicate::find(hub, kind, object).await?
        && !duplicate.is_deleting()
        && duplicate.precedes(kind, object)
    {
        return Err(ReconcileError::Refused(format!(
            "its name is taken by the {} {}",
            duplicate.kind,
            object.name_any()
        )));
    }
    let policy_name = spec["policy"].as_str();
    let mut request = v1::ApplyApplicationRequest {
        application: Some(v1::Application {
            name: resource_name(object),
            manifests: manifests::to_json(kind, object),
            policy: policy_name
                .map(|name| policies::resource_name(&namespace, name))
                .unwrap_or_default(),
            etag: stored.map(|stored| stored.etag.clone()).unwrap_or_default(),
            ..Default::default()
        }),
        clear_policy: spec["policy"].is_null(),
        allow_unknown_fields: spec["allowUnknownFields"] == true,
        adopt: spec["adopt"] == true && (!last_applied.adopt || stored.is_none()),
        overwrite: spec["overwrite"] == true,
        ..Default::default()
    };
    // New manifests must not go out under the stages and overrides that their policy had before, so
    // a new generation carries its policy in the same request.
    let mut policy = None;
    if let Some(name) = policy_name
        && !last_applied.is_current(object)
    {
        let api = hub.api(Kind::PlacementPolicy, Some(&namespace));
        policy = api.get_opt(name).await?.map(|RawResource(policy)| policy);
    }
    if let Some(policy) = &policy {
        let name_policy = |error| match error {
            ReconcileError::Refused(why) => {
                ReconcileError::Refused(format!("PlacementPolicy {}: {why}", policy.name_any()))
            }
            other => other,
        };
        raw_resource::require_complete(policy).map_err(name_policy)?;
        request.policy = policies::pending_update(hub, policy)
            .await
            .map_err(name_policy)?;
        request.update_policy = request.policy.is_some();
        request.confirm = annotations::is_confirmed(policy);
    }
    hub.check_current(kind, object).await?;
    let status = match client.applications().apply_application(request).await {
        Ok(response) => return Ok(response.into_inner()),
        Err(status) => status,
    };
    match ReconcileError::from_update(policy.as_ref().unwrap_or(object), status) {
        // Skerry names the fields of the manifest that the hub built, which the user never wrote.
        ReconcileError::Refused(why) if kind == Kind::FleetDeployment => {
            let why = why
                .replace("spec.manifests[0].spec", "spec.deployment")
                .replace("spec.manifests[0]", "spec");
            Err(ReconcileError::Refused(why))
        }
        other => Err(other),
    }
}

/// Deletes the application from Skerry if this resource controls it. Returns a report while a
/// member cluster still holds it, and `None` once there is nothing to wait for.
pub(crate) async fn remove(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Option<Report>, ReconcileError> {
    let client = hub.client_for(kind, object)?;
    let stored = match get_application(&client, object).await? {
        Some(stored) if stored.manager == hub.manager(kind) => stored,
        _ => return Ok(None),
    };
    // The application passes without a break to a duplicate that is not being deleted. If both
    // resources are being deleted, the one that controlled it decides how it is deleted.
    if let Some(duplicate) = Duplicate::find(hub, kind, object).await? {
        let is_left_to_duplicate = if duplicate.is_deleting() {
            duplicate.precedes(kind, object)
        } else {
            stored.delete_time.is_none()
        };
        if is_left_to_duplicate {
            return Ok(None);
        }
    }
    // A request to orphan the objects is sent even during a deletion, so that the user can end a
    // stuck deletion by switching to `deletionPolicy: Orphan`.
    let orphan = object.data["spec"]["deletionPolicy"] == "Orphan";
    if stored.delete_time.is_none() || orphan {
        let request = v1::DeleteApplicationRequest {
            name: stored.name,
            orphan,
            allow_missing: true,
            ..Default::default()
        };
        client.applications().delete_application(request).await?;
    }
    let status = get_status(&client, object).await?;
    let message = status.as_ref().map_or("", |status| &status.message);
    let report = Report::new(Phase::Reconciling, "Deleting", message);
    Ok(Some(report.with_fields(status::fields(status.as_ref()))))
}
