//! What a failed call to a member means for the caller.

use skerry_model::text;

use crate::{DecodeProblem, freeze::Refused};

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
    /// The member cannot go on from this version of a list or a watch.
    #[error("the cluster no longer has the version that was asked for")]
    Expired,
    #[error("Skerry cannot read {name}, since {flaw}")]
    Unreadable { name: String, flaw: DecodeProblem },
    /// The caller's own guard kept a write from being sent.
    #[error("{0}")]
    Withheld(String),
    #[error("the cluster does not serve {kind} in {asked}{}", served.as_ref().map(|v| format!("; it serves {v}")).unwrap_or_default())]
    Unserved {
        kind: String,
        asked: String,
        served: Option<String>,
    },
}

fn unreachable(error: &(dyn std::error::Error + 'static)) -> Error {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last();
    Error::Unreachable(text::sanitize(
        &innermost.map(ToString::to_string).unwrap_or_default(),
    ))
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        unreachable(&error)
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Rejected(error.to_string())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if matches!(&error, kube::Error::Service(error) if error.is::<Refused>()) {
            return Self::Frozen;
        }
        let kube::Error::Api(status) = error else {
            return unreachable(&error);
        };
        // This is not cut short, so that a caller can still find a Secret's whole value in it and scrub it.
        let message = status.message.clone();
        match status.code {
            401 => Self::Unauthorized,
            429 => Self::Throttled,
            403 => Self::Forbidden(message),
            404 => Self::NotFound(message),
            409 => Self::Conflict(message),
            410 => Self::Expired,
            // The version is ahead of the member's own, as after a restore of its etcd.
            504 if message.contains("Too large resource version") => Self::Expired,
            400 | 405 | 413 | 415 | 422 => Self::Rejected(message),
            // This is how server-side apply reports an unknown field, a wrong type or a duplicate list key.
            500 if message.contains("failed to create typed patch object") => {
                Self::Rejected(message)
            }
            500 if message.contains("request is too large") => Self::Rejected(message),
            code => Self::Unreachable(format!("{message} (HTTP {code})")),
        }
    }
}
