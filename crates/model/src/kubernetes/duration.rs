//! A length of time, written as in Kubernetes (`90s`, `5m`, `1h30m`) or in days (`30d`).

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::names::stored_as_text;

/// A length of time in whole seconds, from zero to a year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub SignedDuration);

/// The error for text that is not a [`Duration`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration: write whole seconds up to a year, such as 90s, 5m, 1h30m or 30d")]
pub struct BadDuration(String);

impl Duration {
    const MAX: SignedDuration = SignedDuration::from_hours(366 * 24);

    pub const fn seconds(seconds: i64) -> Self {
        Self(SignedDuration::from_secs(seconds))
    }

    /// The moment that is this long after `time`.
    pub fn after(self, time: Timestamp) -> Timestamp {
        time.saturating_add(self.0).unwrap_or(time)
    }
}

impl FromStr for Duration {
    type Err = BadDuration;

    fn from_str(text: &str) -> Result<Self, BadDuration> {
        let parsed = text.parse().ok().or_else(|| parse_days(text));
        if let Some(duration) = parsed
            && (SignedDuration::ZERO..=Self::MAX).contains(&duration)
            && duration.subsec_nanos() == 0
        {
            return Ok(Self(duration));
        }
        Err(BadDuration(text.into()))
    }
}

/// Reads a number of days, such as `30d`.
fn parse_days(text: &str) -> Option<SignedDuration> {
    let days: u16 = text.strip_suffix('d')?.parse().ok()?;
    Some(SignedDuration::from_hours(i64::from(days) * 24))
}

/// Writes it in seconds, which is also how protobuf writes a duration in JSON.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs())
    }
}

stored_as_text!(Duration);
