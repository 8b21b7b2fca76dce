//! `SurveyService`: reads a member for the planner, which compares it with the database.

use std::time::Duration;

use skerry_api::{
    convert::parse,
    internal::{self, survey_service_server::SurveyService},
};
use skerry_kinds::{drift, table};
use skerry_member::{Error, Member, ObjectMeta};
use skerry_model::{
    ObjectKey, ObjectRef,
    marker::{INSTALLATION_LABEL, MANAGER, Owner},
    object::ApiKind,
    restore::{Survey, Surveyed},
    text,
};
use skerry_runtime::{Fault, Reply, reply};
use tonic::{Code, Request};

use crate::{Reconciler, connection::Connection};

/// Every write in the fleet waits for the marks, so a member that hangs gets no longer than a probe does.
const MARK_SECONDS: u64 = 5;
/// Less than the deadline of a call between services.
const SURVEY_SECONDS: u64 = 45;

#[tonic::async_trait]
impl SurveyService for Reconciler {
    async fn survey_member(
        &self,
        request: Request<internal::SurveyMemberRequest>,
    ) -> Reply<internal::SurveyMemberResponse> {
        let request = request.into_inner();
        let failed =
            |why: String| internal::SurveyMemberResponse { failure: text::foreign(&why), ..Default::default() };
        reply(async {
            let connection = Connection::default();
            let member = match connection.member(self, &parse("cluster", &request.cluster)?).await {
                Ok(member) => member,
                Err(fault) if concerns_one_cluster(&fault) => return Ok(failed(fault.to_string())),
                Err(fault) => return Err(fault),
            };
            let response = read(member, &self.installation, request.list_objects).await;
            Ok(response.unwrap_or_else(|error| failed(error.to_string())))
        })
        .await
    }
}

/// Whether the trouble is with this cluster's credential. An outage of Skerry's own says nothing about a member.
fn concerns_one_cluster(fault: &Fault) -> bool {
    match fault {
        Fault::Invalid(_) => true,
        Fault::Peer(status) => matches!(status.code(), Code::NotFound | Code::FailedPrecondition | Code::Internal),
        _ => false,
    }
}

async fn within<T>(seconds: u64, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(Duration::from_secs(seconds), call).await.map_err(|_| Error::Deadline(seconds))?
}

async fn read(
    member: &Member,
    installation: &str,
    list_objects: bool,
) -> Result<internal::SurveyMemberResponse, Error> {
    let mut survey = Survey::default();
    if list_objects {
        survey = within(SURVEY_SECONDS, list(member, installation)).await?;
    }
    // Reading this last also shows that no kind was passed over because the member had gone away.
    let lease = within(MARK_SECONDS, member.read_mark(installation)).await?;
    let mark = lease.and_then(|lease| lease.mark).map(|mark| mark.to_string()).unwrap_or_default();
    Ok(internal::SurveyMemberResponse { mark, ..survey.into() })
}

async fn list(member: &Member, installation: &str) -> Result<Survey, Error> {
    let selector = format!("{INSTALLATION_LABEL}={installation}");
    let mut survey = Survey::default();
    for resource in member.writable_kinds().await? {
        let kind = resource.api_kind();
        let labels = if table::lookup(&kind.group, &kind.kind).shared { "" } else { &selector };
        match member.visit_metadata(&resource, labels, |seen| note(&mut survey, installation, &kind, &seen)).await {
            Ok(()) | Err(Error::Forbidden(_)) => {}
            Err(error @ (Error::Throttled | Error::Unauthorized)) => return Err(error),
            // One broken kind must not hold up the cluster. Its objects count as missing, which suspends their owners.
            Err(error) => tracing::warn!(kind = kind.kind, error = text::foreign(&error.to_string()), "cannot list"),
        }
    }
    Ok(survey)
}

fn note(survey: &mut Survey, installation: &str, kind: &ApiKind, seen: &ObjectMeta) {
    if seen.deletion_timestamp.is_some() {
        return;
    }
    let namespace = seen.namespace.as_deref().unwrap_or_default();
    let key = ObjectKey::new(&kind.group, &kind.kind, namespace, seen.name.as_deref().unwrap_or_default());
    let owner = drift::owner(installation, seen);
    if table::of(&key).shared && owner != Owner::Unclaimed {
        survey.provided.insert(key.clone());
    }
    if let Owner::Application(marker) = owner
        && !is_made_by_a_controller(seen)
    {
        let object = ObjectRef { key, version: kind.version.clone() };
        let surveyed = Surveyed { object, serial: marker.serial, content: marker.content };
        survey.applications.entry(marker.application).or_default().push(surveyed);
    }
}

/// Many operators copy the labels and annotations of a resource, and so its marker, to what they make for it.
fn is_made_by_a_controller(seen: &ObjectMeta) -> bool {
    let has_owner = seen.owner_references.as_ref().is_some_and(|owners| !owners.is_empty());
    let mut managers = seen.managed_fields.iter().flatten();
    has_owner && !managers.any(|entry| entry.manager.as_deref() == Some(MANAGER))
}
