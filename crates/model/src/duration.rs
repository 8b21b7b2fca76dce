//! A length of time, written as in Kubernetes: `90s`, `5m`, `1h30m`.

use std::{fmt, str::FromStr};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::names::stored_as_text;

/// Whole seconds, from zero to a year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub SignedDuration);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration: write whole seconds up to a year, such as 90s, 5m, 1h30m or 30d")]
pub struct BadDuration(String);

impl Duration {
    pub const fn seconds(seconds: i64) -> Self {
        Self(SignedDuration::from_secs(seconds))
    }

    /// So long after `time`.
    pub fn after(self, time: jiff::Timestamp) -> jiff::Timestamp {
        time.saturating_add(self.0).unwrap_or(time)
    }
}

impl FromStr for Duration {
    type Err = BadDuration;
    fn from_str(text: &str) -> Result<Self, BadDuration> {
        let range = SignedDuration::ZERO..=SignedDuration::from_hours(366 * 24);
        let days = || {
            Some(SignedDuration::from_hours(
                i64::from(text.strip_suffix('d')?.parse::<u16>().ok()?) * 24,
            ))
        };
        let duration = text
            .parse::<SignedDuration>()
            .ok()
            .or_else(days)
            .filter(|d| range.contains(d) && d.subsec_nanos() == 0);
        duration.map(Self).ok_or_else(|| BadDuration(text.into()))
    }
}

/// In seconds, which is also how protobuf writes a duration in JSON.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs())
    }
}

stored_as_text!(Duration);
