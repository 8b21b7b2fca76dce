//! The one mapping from what can go wrong to a gRPC status.

use std::error::Error;

use futures::stream::BoxStream;
use skerry_model::{Invalid, text};
use tonic::{Code, Response, Status, metadata::MetadataValue};

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("{0}")]
    AlreadyExists(String),
    #[error("{0}")]
    Precondition(String),
    #[error("{0} has changed since it was read; read it again")]
    Stale(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] skerry_store::Error),
    #[error("another service answered {}: {}", .0.code(), .0.message())]
    Peer(#[from] Status),
}

impl From<ServiceError> for Status {
    fn from(fault: ServiceError) -> Self {
        let message = fault.to_string();
        match fault {
            ServiceError::Invalid(invalid) => skerry_api::client::invalid_argument(&invalid),
            ServiceError::NotFound(_) => Self::not_found(message),
            ServiceError::AlreadyExists(_) => Self::already_exists(message),
            ServiceError::Precondition(_) => Self::failed_precondition(message),
            ServiceError::Store(skerry_store::Error::NotUnderstood(_)) => {
                Self::failed_precondition(message)
            }
            ServiceError::Stale(_) => Self::aborted(message),
            ServiceError::Forbidden(_) => Self::permission_denied(message),
            // A status with a source is a failure of the connection, whatever its code.
            ServiceError::Peer(status)
                if status.code() == Code::Internal && status.source().is_none() =>
            {
                Self::internal(message)
            }
            ServiceError::Unavailable(_) | ServiceError::Peer(_) => Self::unavailable(message),
            ServiceError::Store(error) => store_status(&error),
        }
    }
}

/// Marks the status of a call whose transaction Postgres rolled back in favour of another. The gate makes it again.
pub(crate) const CONFLICT_HEADER: &str = "skerry-conflict";

/// `UNAVAILABLE` tells a client to try again, so it is kept for what passes by itself.
fn store_status(error: &skerry_store::Error) -> Status {
    if matches!(error, skerry_store::Error::Lapsed) {
        return Status::unavailable(error.to_string());
    }
    if error.is_conflict() {
        tracing::warn!(%error, "a call's transaction was rolled back in favour of another");
        let mut status =
            Status::unavailable("the call kept conflicting with others in the database; try again");
        status
            .metadata_mut()
            .insert(CONFLICT_HEADER, MetadataValue::from_static("true"));
        return status;
    }
    tracing::error!(%error, "a call failed in the database");
    if error.is_outage() {
        return Status::unavailable("the database did not answer; try again");
    }
    Status::internal(text::sanitize(&error.to_string()))
}

pub type Reply<T> = Result<Response<T>, Status>;
pub type ReplyStream<T> = BoxStream<'static, Result<T, Status>>;

/// Runs the body of a call.
pub async fn reply<T>(body: impl Future<Output = Result<T, ServiceError>>) -> Reply<T> {
    Ok(Response::new(body.await?))
}
