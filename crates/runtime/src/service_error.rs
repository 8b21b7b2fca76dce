//! The errors that a service's calls and work end with, and their one mapping to a gRPC status.

use std::error::Error;

use futures::stream::BoxStream;
use skerry_api::{client, error_reason::ErrorReason};
use skerry_model::{Invalid, text};
use tonic::{Code, Response, Status, metadata::MetadataValue};
use tonic_types::StatusExt;

/// Why a call, or a piece of a service's work, failed.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    /// Fields of the request are wrong.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The named resource does not exist.
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("{0}")]
    AlreadyExists(String),
    /// The present state does not allow the call.
    #[error("{0}")]
    Precondition(String),
    /// Someone other than the caller manages the resource, such as a hub that applies it from a
    /// custom resource.
    #[error("{0}")]
    ManagedByOther(String),
    /// The named resource no longer has the etag that the caller gave.
    #[error("{0} has changed since it was read; read it again")]
    Stale(String),
    /// The caller lacks a role.
    #[error("{0}")]
    Forbidden(String),
    /// Something that the call needs is away for now, so the client should try again.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] skerry_store::Error),
    /// A call to another of Skerry's services failed.
    #[error("another service answered {}: {}", .0.code(), .0.message())]
    Peer(#[from] Status),
}

impl From<ServiceError> for Status {
    fn from(error: ServiceError) -> Self {
        let reason = match &error {
            ServiceError::Invalid(invalid) => return invalid_status(invalid),
            ServiceError::Store(error) => return store_status(error),
            ServiceError::NotFound(_) => ErrorReason::NotFound,
            ServiceError::AlreadyExists(_) => ErrorReason::AlreadyExists,
            ServiceError::Precondition(_) => ErrorReason::FailedPrecondition,
            ServiceError::ManagedByOther(_) => ErrorReason::ManagedByOther,
            ServiceError::Stale(_) => ErrorReason::StaleEtag,
            ServiceError::Forbidden(_) => ErrorReason::PermissionDenied,
            ServiceError::Peer(status) if is_internal_error(status) => ErrorReason::Internal,
            ServiceError::Unavailable(_) | ServiceError::Peer(_) => ErrorReason::Unavailable,
        };
        reason.status(error.to_string())
    }
}

/// Whether the peer itself answered `INTERNAL`. A status with a source is a failure of the
/// connection, whatever its code.
fn is_internal_error(status: &Status) -> bool {
    status.code() == Code::Internal && status.source().is_none()
}

fn invalid_status(invalid: &Invalid) -> Status {
    let status = client::invalid_argument(invalid);
    ErrorReason::InvalidArgument.status_with_details(status.message(), status.get_error_details())
}

/// Marks the status of a call whose transaction Postgres rolled back in favour of another, so that
/// the API filter makes the call again. The reason `DATABASE_CONFLICT` says the same, but during an
/// upgrade the filter or the service may be of a release that knows only this header.
pub(crate) const CONFLICT_HEADER: &str = "skerry-conflict";

/// `UNAVAILABLE` tells a client to try again, so only errors that pass by themselves get it.
fn store_status(error: &skerry_store::Error) -> Status {
    if matches!(error, skerry_store::Error::NotUnderstood(_)) {
        return ErrorReason::NewerReleaseRequired.status(error.to_string());
    }
    if matches!(error, skerry_store::Error::Lapsed) {
        return ErrorReason::Unavailable.status(error.to_string());
    }
    if error.is_conflict() {
        tracing::warn!(%error, "a call's transaction was rolled back in favour of another");
        let mut status = ErrorReason::DatabaseConflict
            .status("the call kept conflicting with others in the database; try again");
        status
            .metadata_mut()
            .insert(CONFLICT_HEADER, MetadataValue::from_static("true"));
        return status;
    }
    tracing::error!(%error, "a call failed in the database");
    if error.is_outage() {
        return ErrorReason::DatabaseUnavailable.status("the database did not answer; try again");
    }
    ErrorReason::Internal.status(text::sanitize(&error.to_string()))
}

/// What a gRPC handler returns.
pub type Reply<T> = Result<Response<T>, Status>;
/// The messages of a streaming reply.
pub type ReplyStream<T> = BoxStream<'static, Result<T, Status>>;

/// Runs the body of a gRPC handler, and turns its error into a status.
pub async fn reply<T>(body: impl Future<Output = Result<T, ServiceError>>) -> Reply<T> {
    Ok(Response::new(body.await?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_error_has_its_code_its_message_and_a_reason() {
        let text = || "web".to_owned();
        let cases = [
            (ServiceError::NotFound(text()), Code::NotFound, "NOT_FOUND"),
            (
                ServiceError::AlreadyExists(text()),
                Code::AlreadyExists,
                "ALREADY_EXISTS",
            ),
            (
                ServiceError::Precondition(text()),
                Code::FailedPrecondition,
                "FAILED_PRECONDITION",
            ),
            (
                ServiceError::ManagedByOther(text()),
                Code::FailedPrecondition,
                "MANAGED_BY_OTHER",
            ),
            (ServiceError::Stale(text()), Code::Aborted, "STALE_ETAG"),
            (
                ServiceError::Forbidden(text()),
                Code::PermissionDenied,
                "PERMISSION_DENIED",
            ),
            (Status::internal("bug").into(), Code::Internal, "INTERNAL"),
            (
                Status::not_found("gone").into(),
                Code::Unavailable,
                "UNAVAILABLE",
            ),
            (
                skerry_store::Error::Lapsed.into(),
                Code::Unavailable,
                "UNAVAILABLE",
            ),
        ];
        for (error, code, reason) in cases {
            let message = error.to_string();
            let status = Status::from(error);
            assert_eq!(status.code(), code);
            assert_eq!(status.message(), message);
            assert_eq!(ErrorReason::of(&status).unwrap().as_str(), reason);
        }
    }

    #[test]
    fn a_bad_request_names_its_fields_beside_the_reason() {
        let invalid = Invalid::at("ttl", "it is too short");
        let status = Status::from(ServiceError::from(invalid));
        assert_eq!(ErrorReason::of(&status), Some(ErrorReason::InvalidArgument));
        assert_eq!(client::violations(&status)[0].field, "ttl");
    }
}
