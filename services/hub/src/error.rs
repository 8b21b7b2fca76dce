//! Why the hub could not do what a resource asks.

use skerry_model::Invalid;
use tonic::{Code, Status};

use crate::consent::TAKE_OVER;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReconcileError {
    /// Trying again will not help until something else changes.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unavailable(String),
    /// The resource has changed, and the watch is about to say so.
    #[error("the resource has changed")]
    Stale,
}

/// Skerry's advice is for the command line.
const ADVICE: [(&str, &str); 7] = [
    ("--allow-unknown-fields", "spec.allowUnknownFields"),
    ("--adopt", "spec.adopt"),
    ("--overwrite", "spec.overwrite"),
    ("--orphan", "spec.deletionPolicy: Orphan"),
    ("--context", "spec.credential.context"),
    ("application.manifests", "spec.manifests"),
    ("policy.spec.", "spec."),
];

pub(crate) fn reworded(message: &str) -> String {
    ADVICE.iter().fold(message.into(), |text, (flag, field)| {
        text.replace(flag, field)
    })
}

impl From<Status> for ReconcileError {
    fn from(status: Status) -> Self {
        let message = reworded(status.message());
        match status.code() {
            Code::FailedPrecondition if message.contains(" is managed by ") => {
                Self::not_managed(&message)
            }
            Code::InvalidArgument
            | Code::NotFound
            | Code::AlreadyExists
            | Code::PermissionDenied
            | Code::FailedPrecondition => Self::Refused(message),
            _ => Self::Unavailable(format!("cannot use Skerry: {message}")),
        }
    }
}

impl ReconcileError {
    fn not_managed(why: &str) -> Self {
        Self::Refused(format!(
            "{why}; to take it, add the annotation {TAKE_OVER}: \"true\" afresh"
        ))
    }

    /// Fails if the client would be refused for not being the manager, so that it need not ask.
    pub fn check_manager(
        client: &skerry_api::client::Client,
        present: &str,
        what: String,
    ) -> Result<(), Self> {
        let manager = client
            .bearer
            .caller_options
            .clone()
            .apply_to(Default::default())
            .manager;
        manager
            .check(present, what)
            .map_err(|why| Self::not_managed(&why))
    }
}

impl From<kube::Error> for ReconcileError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Stale,
            kube::Error::Api(status) => Self::Unavailable(status.message),
            other => Self::Unavailable(format!("cannot use the hub's cluster: {other}")),
        }
    }
}

impl From<Invalid> for ReconcileError {
    fn from(invalid: Invalid) -> Self {
        Self::Refused(invalid.to_string())
    }
}

/// `None` if Skerry has no such thing.
pub(crate) fn found<T>(
    reply: Result<tonic::Response<T>, Status>,
) -> Result<Option<T>, ReconcileError> {
    match reply {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        reply => Ok(Some(reply?.into_inner())),
    }
}
