//! The error of a reconcile, and how the errors of Skerry and of Kubernetes are turned into it.

use kube::{ResourceExt, api::DynamicObject};
use skerry_api::client::Client;
use skerry_api::error_reason::ErrorReason;
use skerry_model::Invalid;
use tonic::{Code, Status};

use crate::annotations::{self, CONFIRM, TAKE_OVER};

/// Why the hub could not do what a resource asks.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReconcileError {
    /// Trying again will not help until something else changes.
    #[error("{0}")]
    Refused(String),
    /// Skerry or the API server could not be used, and a retry may succeed.
    #[error("{0}")]
    Unavailable(String),
    /// The cached resource is out of date, and the watch is about to deliver the new version.
    #[error("the resource has changed")]
    Stale,
}

/// Skerry's messages name command-line flags and fields of its API. Each is listed here with the
/// field of a custom resource that does the same.
const RESOURCE_FIELDS: [(&str, &str); 7] = [
    ("--allow-unknown-fields", "spec.allowUnknownFields"),
    ("--adopt", "spec.adopt"),
    ("--overwrite", "spec.overwrite"),
    ("--orphan", "spec.deletionPolicy: Orphan"),
    ("--context", "spec.credential.context"),
    ("application.manifests", "spec.manifests"),
    ("policy.spec.", "spec."),
];

/// Rewrites a message of Skerry's so that it names the fields of a custom resource.
pub(crate) fn with_resource_fields(message: &str) -> String {
    let mut message = message.to_owned();
    for (flag, field) in RESOURCE_FIELDS {
        message = message.replace(flag, field);
    }
    message
}

impl From<Status> for ReconcileError {
    fn from(status: Status) -> Self {
        let message = with_resource_fields(status.message());
        match status.code() {
            Code::FailedPrecondition
                if ErrorReason::of(&status) == Some(ErrorReason::ManagedByOther) =>
            {
                Self::managed_by_other(&message)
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
    fn managed_by_other(why: &str) -> Self {
        Self::Refused(format!(
            "{why}; to take it, add the annotation {TAKE_OVER}: \"true\" afresh"
        ))
    }

    /// Converts Skerry's refusal of a change to `object`. If the change lacks a confirmation, the
    /// message says which annotation gives it.
    pub fn from_update(object: &DynamicObject, status: Status) -> Self {
        match status.into() {
            Self::Refused(why) => {
                let annotation = format!(
                    "the annotation {CONFIRM}={} on {}",
                    annotations::confirmation_code(object),
                    object.name_any()
                );
                let why = why.replace("see how with --dry-run, and ", "");
                Self::Refused(why.replace("--confirm", &annotation))
            }
            other => other,
        }
    }

    /// Fails if Skerry would refuse the client for not being the manager of `what`, which saves
    /// sending the request.
    pub fn check_manager(client: &Client, stored_manager: &str, what: String) -> Result<(), Self> {
        let options = client.bearer.caller_options.clone();
        let manager = options.apply_to(Default::default()).manager;
        manager
            .check(stored_manager, what)
            .map_err(|why| Self::managed_by_other(&why))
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

/// Unwraps a reply of Skerry's, and turns `NotFound` into `None`.
pub(crate) fn optional<T>(
    reply: Result<tonic::Response<T>, Status>,
) -> Result<Option<T>, ReconcileError> {
    match reply {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        reply => Ok(Some(reply?.into_inner())),
    }
}
