//! An Application or a FleetDeployment is an application of Skerry's.

mod manifests;
mod status;

use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::{Deserialize, Serialize};
use serde_json::json;
use skerry_api::{client::Client, v1};
use skerry_model::input::invalid;

use crate::{
    Hub,
    compact::{self, Compact},
    consent, decisions,
    kind::Kind,
    policies,
    report::{Phase, Report},
    trouble::{ReconcileError, found},
};

/// The last apply: a generation of the resource, and what that became in Skerry. It is kept in the status.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Applied {
    generation: i64,
    etag: String,
    /// Adopting needs every cluster to answer, so it is not asked for again.
    adopt: bool,
}

fn name(object: &DynamicObject) -> String {
    format!(
        "namespaces/{}/applications/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

async fn present(
    client: &Client,
    object: &DynamicObject,
) -> Result<Option<v1::Application>, ReconcileError> {
    let request = v1::GetApplicationRequest {
        name: name(object),
        include_manifests: false,
    };
    found(client.applications().get_application(request).await)
}

async fn seen(
    client: &Client,
    object: &DynamicObject,
) -> Result<Option<v1::Status>, ReconcileError> {
    found(
        client
            .statuses()
            .get_status(v1::GetStatusRequest { name: name(object) })
            .await,
    )
}

/// Of two with one name, one that has been applied keeps it, and otherwise the older.
fn rank(kind: Kind, it: &DynamicObject) -> impl Ord + use<> {
    (
        it.data["status"]["applied"].is_null(),
        it.creation_timestamp(),
        kind,
    )
}

fn is_staying(object: &DynamicObject) -> bool {
    object.meta().deletion_timestamp.is_none()
}

/// The resource of the other kind that has the same name.
async fn twin(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Option<(Kind, DynamicObject)>, ReconcileError> {
    let other = if kind == Kind::Application {
        Kind::FleetDeployment
    } else {
        Kind::Application
    };
    let twin = hub
        .api_of::<Compact>(other, object.meta().namespace.as_deref())
        .get_opt(&object.name_any())
        .await?;
    Ok(twin.map(|twin| (other, twin.0)))
}

pub(crate) async fn apply(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Report, ReconcileError> {
    let client = hub.client_for(kind, object)?;
    let mut application = present(&client, object).await?;
    let applied: Applied = invalid::typed(&object.data["status"]["applied"]).unwrap_or_default();
    let (is_new, mut news) = (
        Some(applied.generation) != object.meta().generation,
        Vec::new(),
    );
    // Whatever has changed it in Skerry since, applying again either changes nothing or puts it right.
    if is_new
        || application
            .as_ref()
            .is_none_or(|it| it.etag != applied.etag)
    {
        match send(hub, kind, object, application.as_ref(), &applied).await {
            Ok(v1::ApplyApplicationResponse {
                application: stored,
                change,
                warnings,
            }) => {
                news.extend((!change.is_empty()).then_some((false, change)));
                news.extend(
                    warnings
                        .into_iter()
                        .filter(|_| is_new)
                        .take(5)
                        .map(|warning| (true, warning)),
                );
                application = stored;
            }
            Err(refusal @ ReconcileError::Refused(_)) => {
                let own = application.is_some_and(|it| it.manager == hub.manager(kind));
                let status = if own {
                    seen(&client, object).await?
                } else {
                    None
                };
                return Ok(Report::of(&refusal).with(status::fields(status.as_ref())));
            }
            Err(other) => return Err(other),
        }
    }
    let application = application.unwrap_or_default();
    let mut report = match seen(&client, object).await {
        Ok(status) => status::judge(&application, status.as_ref()),
        Err(trouble) => Report::of(&trouble),
    };
    if let Err(trouble) = decisions::publish(hub, kind, object, &client, &application.name).await {
        news.push((
            true,
            format!("cannot publish its PlacementDecision: {trouble}"),
        ));
    }
    report.news = news;
    let (generation, adopt) = (
        object.meta().generation.unwrap_or_default(),
        object.data["spec"]["adopt"] == true,
    );
    let applied = Applied {
        generation,
        etag: application.etag,
        adopt,
    };
    Ok(report.with(json!({"applied": applied, "selector": manifests::selector(object)})))
}

async fn send(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    present: Option<&v1::Application>,
    applied: &Applied,
) -> Result<v1::ApplyApplicationResponse, ReconcileError> {
    let (client, spec, namespace) = (
        hub.client_for(kind, object)?,
        &object.data["spec"],
        object.namespace().unwrap_or_default(),
    );
    if let Some(present) = present {
        ReconcileError::check_manager(
            &client,
            &present.manager,
            format!("application {}", object.name_any()),
        )?;
    }
    let keeps_name = |(other, it): &(Kind, DynamicObject)| {
        is_staying(it) && rank(*other, it) < rank(kind, object)
    };
    if let Some((other, _)) = twin(hub, kind, object).await?.filter(keeps_name) {
        return Err(ReconcileError::Refused(format!(
            "its name is taken by the {other:?} {}",
            object.name_any()
        )));
    }
    let mut request = v1::ApplyApplicationRequest {
        application: Some(v1::Application {
            name: name(object),
            manifests: manifests::of(kind, object),
            policy: spec["policy"]
                .as_str()
                .map(|policy| policies::name(&namespace, policy))
                .unwrap_or_default(),
            etag: present.map(|it| it.etag.clone()).unwrap_or_default(),
            ..Default::default()
        }),
        clear_policy: spec["policy"].is_null(),
        allow_unknown_fields: spec["allowUnknownFields"] == true,
        adopt: spec["adopt"] == true && (!applied.adopt || present.is_none()),
        overwrite: spec["overwrite"] == true,
        ..Default::default()
    };
    // New manifests must not go out under the stages and overrides that their policy had before.
    let policy = match spec["policy"]
        .as_str()
        .filter(|_| Some(applied.generation) != object.meta().generation)
    {
        Some(policy) => {
            let found = hub
                .api_of::<Compact>(Kind::PlacementPolicy, Some(&namespace))
                .get_opt(policy)
                .await?;
            found.map(|policy| policy.0)
        }
        None => None,
    };
    if let Some(policy) = &policy {
        let blame = |trouble| match trouble {
            ReconcileError::Refused(why) => {
                ReconcileError::Refused(format!("PlacementPolicy {}: {why}", policy.name_any()))
            }
            other => other,
        };
        compact::require_whole(policy).map_err(blame)?;
        request.policy = policies::pending(hub, policy).await.map_err(blame)?;
        (request.update_policy, request.confirm) =
            (request.policy.is_some(), consent::is_confirmed(policy));
    }
    hub.check_current(kind, object).await?;
    let applied = client.applications().apply_application(request).await;
    applied.map(tonic::Response::into_inner).map_err(|status| {
        match consent::refusal(policy.as_ref().unwrap_or(object), status) {
            ReconcileError::Refused(why) if kind == Kind::FleetDeployment => {
                ReconcileError::Refused(
                    why.replace("spec.manifests[0].spec", "spec.deployment")
                        .replace("spec.manifests[0]", "spec"),
                )
            }
            other => other,
        }
    })
}

/// `None` once every member has let go of it.
pub(crate) async fn remove(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Option<Report>, ReconcileError> {
    let client = hub.client_for(kind, object)?;
    let Some(own) = present(&client, object)
        .await?
        .filter(|it| it.manager == hub.manager(kind))
    else {
        return Ok(None);
    };
    // It passes to a twin that stays, with no break. If both go, the one that had it says how.
    let leaves_it = |(other, it): &(Kind, DynamicObject)| match is_staying(it) {
        true => own.delete_time.is_none(),
        false => rank(*other, it) < rank(kind, object),
    };
    if twin(hub, kind, object)
        .await?
        .as_ref()
        .is_some_and(leaves_it)
    {
        return Ok(None);
    }
    // A deletion that is stuck can still be turned into letting go.
    let orphan = object.data["spec"]["deletionPolicy"] == "Orphan";
    if own.delete_time.is_none() || orphan {
        let request = v1::DeleteApplicationRequest {
            name: own.name,
            orphan,
            allow_missing: true,
            ..Default::default()
        };
        client.applications().delete_application(request).await?;
    }
    let status = seen(&client, object).await?;
    let message = status.as_ref().map_or("", |it| &it.message);
    Ok(Some(
        Report::new(Phase::Reconciling, "Deleting", message).with(status::fields(status.as_ref())),
    ))
}
