//! What the cluster-watcher sees of the objects that Skerry has written to a member cluster.
//!
//! Each such object has a marker: a label, and annotations that say which application owns the
//! object and what Skerry last wrote to it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::{Json, ObjectKey, plan::marker::Marker};

/// One object in a member that has an application's marker.
#[derive(Clone, Debug, PartialEq)]
pub struct ObservedObject {
    pub marker: Marker,
    /// The object, trimmed to what health depends on.
    pub object: Json,
    /// A hash of which field manager owns which field. It changes when someone else sets or removes
    /// one of Skerry's fields.
    pub managed_fields_hash: u64,
    /// Why one of its pods is not running. It is empty if no problem is known.
    pub pod_problem: String,
    /// Why the object could not be read in full. If this is set, only its marker can be trusted.
    pub unreadable: Option<String>,
}

/// Which of the cluster-watcher's watches of a member are synced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchSync {
    /// When the member last answered, by the cluster-watcher's clock. It is only shown to people.
    pub time: Timestamp,
    /// The kinds, as `group/kind`, that are fully listed and being watched. Only for these kinds is
    /// an object that was not seen known to be absent.
    pub kinds: BTreeSet<String>,
}

impl WatchSync {
    /// How long a member may be silent before everything in it counts as unknown. A status of
    /// "ready" may be 30 seconds old at most, and this leaves 10 of those for updating it.
    pub const TRUSTED_FOR: SignedDuration = SignedDuration::from_secs(20);

    /// The form in which `kinds` names a kind.
    pub fn kind_name(group: &str, kind: &str) -> String {
        format!("{group}/{kind}")
    }

    /// Whether the watch of this object's kind is synced.
    pub fn covers(&self, key: &ObjectKey) -> bool {
        self.kinds.contains(key.group_and_kind())
    }
}
