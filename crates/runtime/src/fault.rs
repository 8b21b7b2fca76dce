//! The one mapping from what can go wrong to a gRPC status.

use futures::stream::BoxStream;
use skerry_model::Invalid;
use tonic::{Response, Status};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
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

impl From<Fault> for Status {
    fn from(fault: Fault) -> Self {
        let message = fault.to_string();
        match fault {
            Fault::Invalid(invalid) => skerry_api::client::invalid_argument(&invalid),
            Fault::NotFound(_) => Self::not_found(message),
            Fault::AlreadyExists(_) => Self::already_exists(message),
            Fault::Precondition(_) => Self::failed_precondition(message),
            Fault::Store(skerry_store::Error::NotUnderstood(_)) => Self::failed_precondition(message),
            Fault::Stale(_) => Self::aborted(message),
            Fault::Forbidden(_) => Self::permission_denied(message),
            Fault::Store(skerry_store::Error::Lapsed) => Self::unavailable(message),
            Fault::Unavailable(_) | Fault::Peer(_) => Self::unavailable(message),
            Fault::Store(error) => {
                tracing::error!(%error, "a call failed in the database");
                match error {
                    skerry_store::Error::Database(_) => Self::unavailable("the database did not answer; try again"),
                    _ => Self::internal(message),
                }
            }
        }
    }
}

pub type Reply<T> = Result<Response<T>, Status>;
pub type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// Runs the body of a call.
pub async fn reply<T>(body: impl Future<Output = Result<T, Fault>>) -> Reply<T> {
    Ok(Response::new(body.await?))
}
