//! Carries a trace from the call that made a change to the services that act on it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// A W3C `traceparent`.
    pub parent: String,
    /// When the change was made.
    pub time: Timestamp,
}

impl Trace {
    /// Later work, such as a repair next week, is not part of the change.
    const LASTS: SignedDuration = SignedDuration::from_mins(10);

    pub fn parent_at(&self, now: Timestamp) -> Option<&str> {
        (now.duration_since(self.time) < Self::LASTS).then_some(&self.parent)
    }
}
