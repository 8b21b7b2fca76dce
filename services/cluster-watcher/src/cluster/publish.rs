//! The in-memory caches in which the clusters' tasks publish what they see, and from which the
//! other services' watches are served.
//!
//! For each cluster, a cache holds entries and a header that says which kinds are fully listed.
//! Readers see nothing of a task's entries until it sets its first header.

use std::time::Duration;

use skerry_model::{
    ObjectKey,
    inventory::{InventoryObject, InventorySync},
    observed::observation::{ObservedObject, WatchSync},
};
use skerry_runtime::watch::WatchCache;
use tokio::time::Instant;

/// How long a new task holds back its first header while its listings are incomplete. Meanwhile
/// readers go on with what the cluster's previous task published.
pub(super) const MAX_FIRST_HEADER_DELAY: Duration = Duration::from_secs(4);

/// Skerry's objects in each cluster.
pub(crate) type ObservationCache = WatchCache<ObjectKey, ObservedObject, WatchSync>;

/// The summary of each cluster's inventory: those few of its nodes, pods and other objects that
/// planners follow.
pub(crate) type InventoryCache = WatchCache<String, InventoryObject, InventorySync>;

/// When a cluster last answered a probe. Headers carry that time, so that readers can tell how
/// fresh the entries are.
#[derive(Clone, Copy)]
pub(super) struct LastContact {
    pub time: Instant,
    /// How many times the cluster has been silent for so long that a watch may have died unnoticed.
    pub outages: u32,
}
