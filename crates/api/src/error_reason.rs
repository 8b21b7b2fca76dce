//! The reasons that Skerry's errors give in their `google.rpc.ErrorInfo`.
//!
//! A client that must tell two errors apart branches on the reason, and never on the message. The
//! spellings are part of the public API: a release may add one, but never changes one.
//!
//! A replica here is one process of the Skerry service that answers the call.

use std::collections::HashMap;

use skerry_model::text;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// The `domain` of every `ErrorInfo` that Skerry sends.
pub const DOMAIN: &str = "skerry.dev";

/// A status's details repeat its message, and both travel in headers, of which clients accept only
/// a few kilobytes. A message that is longer than this is shortened in the details.
const MAX_REPEATED_MESSAGE_BYTES: usize = 2048;

/// Why a call failed. Each reason always comes with the same gRPC code.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::EnumString, strum::IntoStaticStr,
)]
pub enum ErrorReason {
    /// A field of the request is wrong. A `BadRequest` detail names each such field.
    #[strum(serialize = "INVALID_ARGUMENT")]
    InvalidArgument,
    /// The request is not exactly one protobuf message within the limits on fields and nesting.
    #[strum(serialize = "MALFORMED_REQUEST")]
    MalformedRequest,
    /// The request has too many bytes, or too many JSON values.
    #[strum(serialize = "REQUEST_TOO_LARGE")]
    RequestTooLarge,
    /// The connection broke before the whole request had arrived.
    #[strum(serialize = "REQUEST_INTERRUPTED")]
    RequestInterrupted,
    /// This release has no such method.
    #[strum(serialize = "UNKNOWN_METHOD")]
    UnknownMethod,
    /// The request is compressed, which Skerry does not accept.
    #[strum(serialize = "COMPRESSION_UNSUPPORTED")]
    CompressionUnsupported,
    /// The resource does not exist.
    #[strum(serialize = "NOT_FOUND")]
    NotFound,
    /// A resource with that name or identity exists.
    #[strum(serialize = "ALREADY_EXISTS")]
    AlreadyExists,
    /// The present state of the resource or the fleet does not allow the call.
    #[strum(serialize = "FAILED_PRECONDITION")]
    FailedPrecondition,
    /// The resource has another manager than the caller, who did not ask to take it over.
    #[strum(serialize = "MANAGED_BY_OTHER")]
    ManagedByOther,
    /// A later release wrote a row that this release does not understand.
    #[strum(serialize = "NEWER_RELEASE_REQUIRED")]
    NewerReleaseRequired,
    /// The resource has changed since the caller read it.
    #[strum(serialize = "STALE_ETAG")]
    StaleEtag,
    /// The call has no bearer token.
    #[strum(serialize = "TOKEN_MISSING")]
    TokenMissing,
    /// The token is unknown, has been revoked, or fails verification.
    #[strum(serialize = "TOKEN_INVALID")]
    TokenInvalid,
    /// The token has expired.
    #[strum(serialize = "TOKEN_EXPIRED")]
    TokenExpired,
    /// The caller lacks the role that the call takes.
    #[strum(serialize = "PERMISSION_DENIED")]
    PermissionDenied,
    /// The caller's roles changed during a watch, which must be opened again.
    #[strum(serialize = "ROLES_CHANGED")]
    RolesChanged,
    /// The caller has too many calls, watches or large requests open on this replica.
    #[strum(serialize = "CALLER_QUOTA_EXCEEDED")]
    CallerQuotaExceeded,
    /// All callers together have too many calls, watches or large requests open on this replica.
    #[strum(serialize = "REPLICA_OVERLOADED")]
    ReplicaOverloaded,
    /// The deadline that the client set has passed.
    #[strum(serialize = "DEADLINE_EXCEEDED")]
    DeadlineExceeded,
    /// The reply did not begin within the server's own time limit.
    #[strum(serialize = "SERVER_TIMEOUT")]
    ServerTimeout,
    /// The database did not answer.
    #[strum(serialize = "DATABASE_UNAVAILABLE")]
    DatabaseUnavailable,
    /// The database rolled the call's transaction back in favour of another.
    #[strum(serialize = "DATABASE_CONFLICT")]
    DatabaseConflict,
    /// The OpenID Connect provider's signing keys could not be fetched.
    #[strum(serialize = "IDENTITY_PROVIDER_UNAVAILABLE")]
    IdentityProviderUnavailable,
    /// Something else that the call needs, such as another Skerry process or a member cluster, is
    /// unavailable for now.
    #[strum(serialize = "UNAVAILABLE")]
    Unavailable,
    /// Skerry failed in a way that trying again is unlikely to mend.
    #[strum(serialize = "INTERNAL")]
    Internal,
}

impl ErrorReason {
    /// Reads a status's reason. It is `None` if the status is not Skerry's, is from a release that
    /// sends no reasons, or has a reason that only a later release knows.
    pub fn of(status: &Status) -> Option<Self> {
        let info = status.get_details_error_info()?;
        if info.domain != DOMAIN {
            return None;
        }
        info.reason.parse().ok()
    }

    /// The reason as it is spelled on the wire.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The gRPC code of every status that has this reason.
    pub fn code(self) -> Code {
        match self {
            Self::InvalidArgument | Self::MalformedRequest | Self::RequestTooLarge => {
                Code::InvalidArgument
            }
            Self::RequestInterrupted => Code::Cancelled,
            Self::UnknownMethod | Self::CompressionUnsupported => Code::Unimplemented,
            Self::NotFound => Code::NotFound,
            Self::AlreadyExists => Code::AlreadyExists,
            Self::FailedPrecondition | Self::ManagedByOther | Self::NewerReleaseRequired => {
                Code::FailedPrecondition
            }
            Self::StaleEtag => Code::Aborted,
            Self::TokenMissing | Self::TokenInvalid | Self::TokenExpired => Code::Unauthenticated,
            Self::PermissionDenied => Code::PermissionDenied,
            Self::RolesChanged
            | Self::DatabaseUnavailable
            | Self::DatabaseConflict
            | Self::IdentityProviderUnavailable
            | Self::Unavailable => Code::Unavailable,
            Self::CallerQuotaExceeded | Self::ReplicaOverloaded => Code::ResourceExhausted,
            Self::DeadlineExceeded | Self::ServerTimeout => Code::DeadlineExceeded,
            Self::Internal => Code::Internal,
        }
    }

    /// Builds a status with this reason and its code.
    pub fn status(self, message: impl Into<String>) -> Status {
        self.status_with_details(message, ErrorDetails::new())
    }

    /// Builds a status that has other details beside this reason.
    pub fn status_with_details(
        self,
        message: impl Into<String>,
        mut details: ErrorDetails,
    ) -> Status {
        let message = message.into();
        details.set_error_info(self.as_str(), DOMAIN, HashMap::new());
        if message.len() <= MAX_REPEATED_MESSAGE_BYTES {
            return Status::with_error_details(self.code(), message, details);
        }
        let shortened = Status::with_error_details(self.code(), text::sanitize(&message), details);
        Status::with_details(self.code(), message, shortened.details().to_vec().into())
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn every_reason_is_read_back_from_its_status() {
        for reason in ErrorReason::iter() {
            assert_eq!(ErrorReason::of(&reason.status("it failed")), Some(reason));
        }
    }

    #[test]
    fn a_foreign_or_unknown_reason_is_none() {
        assert_eq!(ErrorReason::of(&Status::not_found("it is gone")), None);
        for (reason, domain) in [("NOT_FOUND", "example.com"), ("ADDED_LATER", DOMAIN)] {
            let details = ErrorDetails::with_error_info(reason, domain, HashMap::new());
            let status = Status::with_error_details(Code::NotFound, "it is gone", details);
            assert_eq!(ErrorReason::of(&status), None);
        }
    }

    #[test]
    fn a_long_message_is_kept_whole_but_not_repeated_whole() {
        let message = "word ".repeat(2000);
        let status = ErrorReason::FailedPrecondition.status(&message);
        assert_eq!(status.message(), message);
        assert!(status.details().len() < message.len() / 2);
        assert_eq!(
            ErrorReason::of(&status),
            Some(ErrorReason::FailedPrecondition)
        );
    }
}
