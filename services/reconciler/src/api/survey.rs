//! Serves `SurveyService`, which reads a member cluster's mark and lists Skerry's objects in that
//! cluster. The planner compares both with the database, to find out whether a restore has lost
//! work.
//!
//! The mark is a Lease that records how far the database had come when Skerry last wrote to the
//! cluster. An object's marker is different: it is the annotations that say which application owns
//! the object.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use skerry_api::{
    convert::parse,
    internal::{self, survey_service_server::SurveyService},
};
use skerry_kinds::{drift, table};
use skerry_member::{Error, Member, ObjectMeta, Resource};
use skerry_model::{
    ObjectKey, ObjectRef,
    names::object::ApiKind,
    observed::member_listing::{ListedObject, MemberListing},
    plan::marker::{INSTALLATION_LABEL, MANAGER, Owner},
    text,
};
use skerry_runtime::{Reply, ServiceError, reply};
use tonic::{Code, Request};

use crate::{connection::Connection, sync::SyncContext};

/// Every write in the fleet waits for the marks, so a member that hangs gets no longer than a
/// health probe does.
const MARK_TIMEOUT_SECONDS: u64 = 5;
/// The time for listing all kinds. It is less than the deadline of a call between services.
const LISTING_TIMEOUT_SECONDS: u64 = 45;
/// The time for listing one kind. A kind that hangs leaves time for the others.
const KIND_TIMEOUT_SECONDS: u64 = 25;
const MAX_CONCURRENT_KINDS: usize = 16;

/// The handler of `SurveyService`.
pub(crate) struct SurveyApi {
    pub context: Arc<SyncContext>,
}

#[tonic::async_trait]
impl SurveyService for SurveyApi {
    async fn survey_member(
        &self,
        request: Request<internal::SurveyMemberRequest>,
    ) -> Reply<internal::SurveyMemberResponse> {
        reply(self.survey(request.into_inner())).await
    }
}

impl SurveyApi {
    /// A member that cannot be read is no error of the call. The response then says why.
    async fn survey(
        &self,
        request: internal::SurveyMemberRequest,
    ) -> Result<internal::SurveyMemberResponse, ServiceError> {
        let cluster = parse("cluster", &request.cluster)?;
        let connection = Connection::default();
        let member = match self.context.member(&connection, &cluster).await {
            Ok(member) => member,
            Err(error) if concerns_one_cluster(&error) => {
                return Ok(failure_response(&error.to_string()));
            }
            Err(error) => return Err(error),
        };
        match read_member(member, &self.context.installation, request.list_objects).await {
            Ok(response) => Ok(response),
            Err(error) => Ok(failure_response(&error.to_string())),
        }
    }
}

fn failure_response(reason: &str) -> internal::SurveyMemberResponse {
    internal::SurveyMemberResponse {
        failure: text::sanitize(reason),
        ..Default::default()
    }
}

/// Whether the error is about this cluster's credential. An outage of Skerry's own says nothing
/// about a member.
fn concerns_one_cluster(error: &ServiceError) -> bool {
    match error {
        ServiceError::Invalid(_) => true,
        ServiceError::Peer(status) => matches!(
            status.code(),
            Code::NotFound | Code::FailedPrecondition | Code::Internal
        ),
        _ => false,
    }
}

async fn with_timeout<T>(
    seconds: u64,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(Duration::from_secs(seconds), call)
        .await
        .map_err(|_| Error::Deadline(seconds))?
}

/// Reads the member's mark, and lists its objects first if `list_objects` says so.
async fn read_member(
    member: &Member,
    installation: &str,
    list_objects: bool,
) -> Result<internal::SurveyMemberResponse, Error> {
    let mut survey = MemberListing::default();
    if list_objects {
        survey = with_timeout(
            LISTING_TIMEOUT_SECONDS,
            list_all_kinds(member, installation),
        )
        .await?;
    }
    // Reading the mark last also shows that no kind was passed over because the member had gone
    // away.
    let lease = with_timeout(MARK_TIMEOUT_SECONDS, member.read_mark(installation)).await?;
    let mark = lease
        .and_then(|lease| lease.mark)
        .map(|mark| mark.to_string())
        .unwrap_or_default();
    Ok(internal::SurveyMemberResponse {
        mark,
        ..survey.into()
    })
}

/// Lists Skerry's objects of every kind that it could have written to the member.
async fn list_all_kinds(member: &Member, installation: &str) -> Result<MemberListing, Error> {
    let kinds = member.writable_kinds().await?;
    let mut survey = MemberListing {
        unlisted_groups: kinds.silent_groups,
        ..MemberListing::default()
    };
    let resources = kinds.resources.iter();
    let listings: Vec<_> = resources
        .map(|resource| list_kind(member, installation, resource))
        .collect();
    let mut listings = stream::iter(listings).buffer_unordered(MAX_CONCURRENT_KINDS);
    while let Some((kind, listing)) = listings.next().await {
        match listing {
            Ok(objects) => {
                for object in objects {
                    add_object(&mut survey, &kind, object);
                }
            }
            // Skerry has written no object of a kind that it may not list.
            Err(Error::Forbidden(_) | Error::NotFound(_)) => {}
            Err(error @ (Error::Throttled | Error::Unauthorized)) => return Err(error),
            // A custom kind can be broken for good, as by its conversion webhook, and must not hold
            // up the cluster.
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
struct ObjectSummary {
    key: ObjectKey,
    owner: Owner,
    is_made_by_a_controller: bool,
}

/// Lists the objects of one kind that bear the installation label, or all of them if the kind can
/// be shared. Objects that are terminating are left out.
async fn list_kind(
    member: &Member,
    installation: &str,
    resource: &Resource,
) -> (ApiKind, Result<Vec<ObjectSummary>, Error>) {
    let kind = resource.api_kind();
    let mut labels = String::new();
    if !table::lookup(&kind.group, &kind.kind).shared {
        labels = format!("{INSTALLATION_LABEL}={installation}");
    }
    let summarize = |metadata: ObjectMeta| {
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        let namespace = metadata.namespace.as_deref().unwrap_or_default();
        Some(ObjectSummary {
            key: ObjectKey::new(
                &kind.group,
                &kind.kind,
                namespace,
                metadata.name.as_deref().unwrap_or_default(),
            ),
            owner: drift::owner(installation, &metadata),
            is_made_by_a_controller: is_made_by_a_controller(&metadata),
        })
    };
    let listing = with_timeout(
        KIND_TIMEOUT_SECONDS,
        member.list_metadata(resource, &labels, summarize),
    )
    .await;
    (kind, listing)
}

/// Files an object under its application, and notes it if other applications could borrow it, which
/// means to use it without owning it, as with a shared Namespace.
fn add_object(survey: &mut MemberListing, kind: &ApiKind, summary: ObjectSummary) {
    if table::of(&summary.key).shared && summary.owner != Owner::Unclaimed {
        survey.provided.insert(summary.key.clone());
    }
    if let Owner::Application(marker) = summary.owner
        && !summary.is_made_by_a_controller
    {
        let object = ObjectRef {
            key: summary.key,
            version: kind.version.clone(),
        };
        let listed = ListedObject {
            object,
            serial: marker.serial,
            content: marker.content,
        };
        survey
            .applications
            .entry(marker.application)
            .or_default()
            .push(listed);
    }
}

/// Whether a controller made the object, and Skerry never wrote it. Many operators copy the labels
/// and annotations of a resource, and so its marker, to what they make for it.
fn is_made_by_a_controller(metadata: &ObjectMeta) -> bool {
    let has_owner = metadata
        .owner_references
        .as_ref()
        .is_some_and(|owners| !owners.is_empty());
    let mut managers = metadata.managed_fields.iter().flatten();
    has_owner && !managers.any(|entry| entry.manager.as_deref() == Some(MANAGER))
}
