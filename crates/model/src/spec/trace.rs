//! Carries a distributed trace from the API call that made a change to the services that act on it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// The trace context of a change, which is stored with what it changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// A W3C `traceparent`.
    pub parent: String,
    /// When the change was made.
    pub time: Timestamp,
}

impl Trace {
    /// How long after a change work still joins its trace. Later work, such as a repair next week,
    /// is not part of the change.
    const LIFETIME: SignedDuration = SignedDuration::from_mins(10);

    /// The `traceparent` for work that is done at `now`, unless the change is too old.
    pub fn parent_at(&self, now: Timestamp) -> Option<&str> {
        if now.duration_since(self.time) < Self::LIFETIME {
            Some(&self.parent)
        } else {
            None
        }
    }
}
