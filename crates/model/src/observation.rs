//! What the cluster-watcher sees of Skerry's objects in a member.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::{Json, ObjectKey, marker::Marker};

/// One object that bears an application's marker.
#[derive(Clone, Debug, PartialEq)]
pub struct ObservedObject {
    pub marker: Marker,
    /// The object, trimmed to what health depends on.
    pub object: Json,
    /// Fingerprints who manages which field. It changes when someone else sets or removes one of Skerry's.
    pub managed_fields_hash: u64,
    /// Why one of its pods is not running. Empty if none is known.
    pub pod_problem: String,
    /// Why it could not be read whole. Then only its marker can be believed.
    pub unreadable: Option<String>,
}

/// How well a member is seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchSync {
    /// When it last answered, by the cluster-watcher's clock. It is only for showing to people.
    pub time: Timestamp,
    /// The kinds, as `group/kind`, that are fully listed and being watched. Only for these is "not seen" absence.
    pub kinds: BTreeSet<String>,
}

impl WatchSync {
    /// How long a member may be silent before all in it is unknown. This leaves a third of the 30 seconds that
    /// "ready" promises for the news to reach the stored status.
    pub const TRUSTED_FOR: SignedDuration = SignedDuration::from_secs(20);

    pub fn kind_name(group: &str, kind: &str) -> String {
        format!("{group}/{kind}")
    }

    pub fn covers(&self, key: &ObjectKey) -> bool {
        self.kinds.contains(key.group_and_kind())
    }
}
