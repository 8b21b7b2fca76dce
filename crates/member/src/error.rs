//! Sorts the failures of calls to a member cluster by what they mean for the caller.

use skerry_model::{limits, text};

/// The deepest nesting that is decoded. It allows for the deepest manifest that Skerry accepts, and
/// for the levels that `managedFields` puts above it.
pub(crate) const MAX_DEPTH: usize = limits::NESTING + 8;
/// The most values that are decoded of one object in a list or a watch. A decoded value takes up to
/// a hundred times the memory of its text. The largest CRDs have a quarter of this many.
pub(crate) const MAX_VALUES: usize = 250_000;

/// Why a call to a member has failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no answer within {0} s")]
    Deadline(u64),
    /// The connection failed, or the member answered with an error of its own.
    #[error("{0}")]
    Unreachable(String),
    /// The member is alive, and has asked for a pause.
    #[error("the cluster is too busy (HTTP 429)")]
    Throttled,
    /// The fleet is frozen, which stops all writes, so the write was not sent.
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
    /// The member sent an object that cannot be decoded.
    #[error("Skerry cannot read {name}, since {problem}")]
    Unreadable {
        name: String,
        problem: DecodeProblem,
    },
    /// The caller's own guard kept a write from being sent.
    #[error("{0}")]
    Withheld(String),
    #[error("the cluster does not serve {kind} in {asked}{}", mention_served(served.as_deref()))]
    Unserved {
        kind: String,
        /// The `apiVersion` that was asked for.
        asked: String,
        /// Another `apiVersion` at which the kind is served, if there is one.
        served: Option<String>,
    },
}

fn mention_served(api_version: Option<&str>) -> String {
    match api_version {
        Some(api_version) => format!("; it serves {api_version}"),
        None => String::new(),
    }
}

/// Why an object could not be decoded whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeProblem {
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("it has more than {MAX_VALUES} values")]
    TooLarge,
    /// The parser's own message is left out, since it can quote a Secret.
    #[error("it does not have the form of a Kubernetes object")]
    Malformed,
}

/// The error with which the HTTP client refuses to send a write during a freeze. The caller sees it
/// as [`Error::Frozen`].
#[derive(Debug, thiserror::Error)]
#[error("the fleet is frozen")]
pub(crate) struct RefusedByFreeze;

/// Reports a failure of the connection by its innermost cause, which says the most.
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
        if matches!(&error, kube::Error::Service(error) if error.is::<RefusedByFreeze>()) {
            return Self::Frozen;
        }
        let kube::Error::Api(status) = error else {
            return unreachable(&error);
        };
        // The message is not cut short, so that a caller can still find a Secret's whole value in
        // it and scrub it.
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
            // This is how server-side apply reports an unknown field, a wrong type or a duplicate
            // list key.
            500 if message.contains("failed to create typed patch object") => {
                Self::Rejected(message)
            }
            500 if message.contains("request is too large") => Self::Rejected(message),
            code => Self::Unreachable(format!("{message} (HTTP {code})")),
        }
    }
}
