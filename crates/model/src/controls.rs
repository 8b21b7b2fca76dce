//! The operator's switches for the whole fleet.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ClusterName, duration::Duration, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Controls {
    /// Nothing is written to any member.
    pub frozen: bool,
    /// The outages that may fail over whatever else is lost: each a cluster, and when it stopped answering.
    #[serde(skip_serializing_if = "is_default")]
    pub confirmed_outages: BTreeMap<ClusterName, Timestamp>,
    pub retention: Retention,
}

/// A decision goes once it is outside both of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// Counted from when another took its place.
    pub period: Duration,
    /// So many of an application's newest. It is at least 1.
    pub decisions: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            period: Duration::seconds(90 * 24 * 3600),
            decisions: 20,
        }
    }
}
