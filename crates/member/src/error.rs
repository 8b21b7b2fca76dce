//! What a failed call to a member means for the caller.

use skerry_model::text;

use crate::write_gate::Refused;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no answer within {0} s")]
    Deadline(u64),
    #[error("{0}")]
    Unreachable(String),
    /// The member is alive, and has asked for a pause.
    #[error("the cluster is too busy (HTTP 429)")]
    Throttled,
    #[error("a change to it waits for `skerry unfreeze`")]
    Frozen,
    #[error("the cluster does not accept the credential")]
    Unauthorized,
    #[error("{0}")]
    NotFound(String),
    /// The object has changed since it was read.
    #[error("{0}")]
    Conflict(String),
    /// The credential, a quota or an admission rule forbids it at present.
    #[error("{0}")]
    Forbidden(String),
    /// The member does not accept this body.
    #[error("{0}")]
    Rejected(String),
    #[error("the cluster does not serve {kind} in {asked}{}", served.as_ref().map(|v| format!("; it serves {v}")).unwrap_or_default())]
    Unserved { kind: String, asked: String, served: Option<String> },
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if matches!(&error, kube::Error::Service(error) if error.is::<Refused>()) {
            return Self::Frozen;
        }
        let kube::Error::Api(status) = error else {
            let innermost =
                std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
            return Self::Unreachable(text::foreign(&innermost.map(ToString::to_string).unwrap_or_default()));
        };
        // This is not cut short, so that a caller can still find a Secret's whole value in it and scrub it.
        let message = status.message.clone();
        match status.code {
            401 => Self::Unauthorized,
            429 => Self::Throttled,
            403 => Self::Forbidden(message),
            404 => Self::NotFound(message),
            409 => Self::Conflict(message),
            400 | 405 | 413 | 415 | 422 => Self::Rejected(message),
            // This is how server-side apply reports an unknown field, a wrong type or a duplicate list key.
            500 if message.contains("failed to create typed patch object") => Self::Rejected(message),
            500 if message.contains("request is too large") => Self::Rejected(message),
            code => Self::Unreachable(format!("{message} (HTTP {code})")),
        }
    }
}
