//! `SurveyService`: reads a member for the planner, which compares it with the database.

use std::time::Duration;

use futures::{StreamExt, stream};
use skerry_api::{
    convert::parse,
    internal::{self, survey_service_server::SurveyService},
};
use skerry_kinds::{drift, table};
use skerry_member::{Error, Member, ObjectMeta, Resource};
use skerry_model::{
    ObjectKey, ObjectRef,
    marker::{INSTALLATION_LABEL, MANAGER, Owner},
    object::ApiKind,
    restore::{ListedObject, MemberListing},
    text,
};
use skerry_runtime::{Reply, ServiceError, reply};
use tonic::{Code, Request};

use crate::{Reconciler, connection::Connection};

/// Every write in the fleet waits for the marks, so a member that hangs gets no longer than a probe does.
const MARK_SECONDS: u64 = 5;
/// Less than the deadline of a call between services.
const SURVEY_SECONDS: u64 = 45;
/// A kind that hangs leaves time for the others.
const KIND_SECONDS: u64 = 25;
const KINDS_AT_ONCE: usize = 16;

#[tonic::async_trait]
impl SurveyService for Reconciler {
    async fn survey_member(
        &self,
        request: Request<internal::SurveyMemberRequest>,
    ) -> Reply<internal::SurveyMemberResponse> {
        let request = request.into_inner();
        let failed = |why: String| internal::SurveyMemberResponse {
            failure: text::sanitize(&why),
            ..Default::default()
        };
        reply(async {
            let connection = Connection::default();
            let member = match connection
                .member(self, &parse("cluster", &request.cluster)?)
                .await
            {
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
fn concerns_one_cluster(fault: &ServiceError) -> bool {
    match fault {
        ServiceError::Invalid(_) => true,
        ServiceError::Peer(status) => matches!(
            status.code(),
            Code::NotFound | Code::FailedPrecondition | Code::Internal
        ),
        _ => false,
    }
}

async fn within<T>(seconds: u64, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(Duration::from_secs(seconds), call)
        .await
        .map_err(|_| Error::Deadline(seconds))?
}

async fn read(
    member: &Member,
    installation: &str,
    list_objects: bool,
) -> Result<internal::SurveyMemberResponse, Error> {
    let mut survey = MemberListing::default();
    if list_objects {
        survey = within(SURVEY_SECONDS, list(member, installation)).await?;
    }
    // Reading this last also shows that no kind was passed over because the member had gone away.
    let lease = within(MARK_SECONDS, member.read_mark(installation)).await?;
    let mark = lease
        .and_then(|lease| lease.mark)
        .map(|mark| mark.to_string())
        .unwrap_or_default();
    Ok(internal::SurveyMemberResponse {
        mark,
        ..survey.into()
    })
}

async fn list(member: &Member, installation: &str) -> Result<MemberListing, Error> {
    let kinds = member.writable_kinds().await?;
    let mut survey = MemberListing {
        unlisted_groups: kinds.silent_groups,
        ..MemberListing::default()
    };
    let listings = Vec::from_iter(
        kinds
            .resources
            .iter()
            .map(|resource| list_kind(member, installation, resource)),
    );
    let mut listings = stream::iter(listings).buffer_unordered(KINDS_AT_ONCE);
    while let Some((kind, listing)) = listings.next().await {
        match listing {
            Ok(objects) => {
                for object in objects {
                    add(&mut survey, &kind, object);
                }
            }
            // Skerry has written no object of a kind that it may not list.
            Err(Error::Forbidden(_) | Error::NotFound(_)) => {}
            Err(error @ (Error::Throttled | Error::Unauthorized)) => return Err(error),
            // A custom kind can be broken for good, as by its conversion webhook, and must not hold up the cluster.
            Err(error) if table::lookup(&kind.group, &kind.kind).is_custom() => {
                tracing::warn!(
                    kind = kind.kind,
                    error = text::sanitize(&error.to_string()),
                    "cannot list"
                );
                survey.unlisted_groups.insert(kind.group);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(survey)
}

/// What a survey needs of one object.
struct Listed {
    key: ObjectKey,
    owner: Owner,
    is_made_by_a_controller: bool,
}

async fn list_kind(
    member: &Member,
    installation: &str,
    resource: &Resource,
) -> (ApiKind, Result<Vec<Listed>, Error>) {
    let kind = resource.api_kind();
    let mut labels = String::new();
    if !table::lookup(&kind.group, &kind.kind).shared {
        labels = format!("{INSTALLATION_LABEL}={installation}");
    }
    let reduce = |seen: ObjectMeta| {
        if seen.deletion_timestamp.is_some() {
            return None;
        }
        let namespace = seen.namespace.as_deref().unwrap_or_default();
        Some(Listed {
            key: ObjectKey::new(
                &kind.group,
                &kind.kind,
                namespace,
                seen.name.as_deref().unwrap_or_default(),
            ),
            owner: drift::owner(installation, &seen),
            is_made_by_a_controller: is_made_by_a_controller(&seen),
        })
    };
    let listing = within(
        KIND_SECONDS,
        member.list_metadata(resource, &labels, reduce),
    )
    .await;
    (kind, listing)
}

fn add(survey: &mut MemberListing, kind: &ApiKind, listed: Listed) {
    if table::of(&listed.key).shared && listed.owner != Owner::Unclaimed {
        survey.provided.insert(listed.key.clone());
    }
    if let Owner::Application(marker) = listed.owner
        && !listed.is_made_by_a_controller
    {
        let object = ObjectRef {
            key: listed.key,
            version: kind.version.clone(),
        };
        let surveyed = ListedObject {
            object,
            serial: marker.serial,
            content: marker.content,
        };
        survey
            .applications
            .entry(marker.application)
            .or_default()
            .push(surveyed);
    }
}

/// Many operators copy the labels and annotations of a resource, and so its marker, to what they make for it.
fn is_made_by_a_controller(seen: &ObjectMeta) -> bool {
    let has_owner = seen
        .owner_references
        .as_ref()
        .is_some_and(|owners| !owners.is_empty());
    let mut managers = seen.managed_fields.iter().flatten();
    has_owner && !managers.any(|entry| entry.manager.as_deref() == Some(MANAGER))
}
