//! What was last heard of each cluster from the replica that holds its lease. It does no I/O, and
//! outlasts the connections that feed it.
//!
//! Each member cluster is leased to one replica (process) of a service, which streams deltas about
//! it. A delta is either a full listing of the cluster's entries (`reset`) or the changes since the
//! last delta. It carries the lease's epoch, which rises whenever the cluster changes hands.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use skerry_model::{ClusterName, feed::ClusterDelta, observed::observation::WatchSync};
use tokio::time::Instant;

use super::feed_cache::{Change, differences};

const TRUSTED_FOR: Duration = WatchSync::TRUSTED_FOR.unsigned_abs();
/// Deltas for a cluster that was just removed, or has just changed hands, stop within this time.
/// If they go on for longer with no view to apply them to, the cluster must be listed again.
const LATE_DELTAS_END_WITHIN: Duration = Duration::from_secs(3);

/// One cluster's entries, such as its objects, and a header that says how complete they are.
pub struct ClusterView<K, V, H> {
    /// The lease epoch of the replica that sent it.
    epoch: i64,
    last_delta: Instant,
    /// How long before `last_delta` the cluster had last answered.
    age_at_last_delta: Duration,
    pub header: H,
    pub entries: BTreeMap<K, Arc<V>>,
}

impl<K, V, H> ClusterView<K, V, H> {
    /// How long ago the cluster last answered.
    pub fn age(&self, now: Instant) -> Duration {
        let since_delta = now.saturating_duration_since(self.last_delta);
        self.age_at_last_delta.saturating_add(since_delta)
    }

    /// Whether the cluster answered recently enough for the entries to be believed.
    pub fn is_fresh(&self, now: Instant) -> bool {
        self.age(now) <= TRUSTED_FOR
    }
}

/// What became of a delta.
pub enum Received<T> {
    Applied(T),
    /// It came from a former holder of the cluster's lease, or has no view to go into and may be
    /// one of the last deltas of a cluster that was just removed or handed over.
    Ignored,
    /// There is no view to apply it to. The caller must reopen the stream that it came on, which
    /// lists the cluster again.
    NeedsListing,
}

/// How a delta changed a view's entries.
pub struct ClusterChanges<K, V, H> {
    pub cluster: ClusterName,
    pub former_header: Option<H>,
    pub entries: Vec<Change<K, Arc<V>>>,
}

/// A delta's entries, for a reader that keeps them in a form of its own.
pub struct ReceivedDelta<K, V, H> {
    pub cluster: ClusterName,
    pub former_header: Option<H>,
    /// The changes replace all that was known.
    pub reset: bool,
    /// `None` is a removal.
    pub changes: Vec<(K, Option<Arc<V>>)>,
}

/// The view of every cluster that has been listed.
pub struct ClusterViews<K, V, H> {
    /// The owner may remove a view at any time. If deltas for it go on, it is listed again.
    pub clusters: BTreeMap<ClusterName, ClusterView<K, V, H>>,
    /// Since when each cluster's deltas have had no view to go into.
    unlisted_since: BTreeMap<ClusterName, Instant>,
}

impl<K, V, H> Default for ClusterViews<K, V, H> {
    fn default() -> Self {
        Self {
            clusters: BTreeMap::new(),
            unlisted_since: BTreeMap::new(),
        }
    }
}

impl<K: Ord + Clone, V: PartialEq, H> ClusterViews<K, V, H> {
    pub fn is_fresh(&self, cluster: &ClusterName, now: Instant) -> bool {
        self.clusters
            .get(cluster)
            .is_some_and(|view| view.is_fresh(now))
    }

    /// Applies a delta to its cluster's header and entries.
    pub fn apply(
        &mut self,
        delta: ClusterDelta<K, V, H>,
        now: Instant,
    ) -> Received<ClusterChanges<K, V, H>> {
        let delta = match self.apply_header(delta, now) {
            Received::Applied(delta) => delta,
            Received::Ignored => return Received::Ignored,
            Received::NeedsListing => return Received::NeedsListing,
        };
        let Some(view) = self.clusters.get_mut(&delta.cluster) else {
            return Received::Ignored;
        };
        let entries = if delta.reset {
            view.replace_entries(delta.changes)
        } else {
            view.update_entries(delta.changes)
        };
        Received::Applied(ClusterChanges {
            cluster: delta.cluster,
            former_header: delta.former_header,
            entries,
        })
    }

    /// Applies a delta's header, and hands its entries to the caller.
    pub fn apply_header(
        &mut self,
        delta: ClusterDelta<K, V, H>,
        now: Instant,
    ) -> Received<ReceivedDelta<K, V, H>> {
        let view = self.clusters.get(&delta.cluster);
        if view.is_some_and(|view| view.supersedes(&delta, now)) {
            return Received::Ignored;
        }
        if !delta.reset && view.is_none_or(|view| view.epoch != delta.epoch) {
            return self.on_unlisted_delta(delta.cluster, now);
        }

        self.unlisted_since.remove(&delta.cluster);
        let renewed = ClusterView {
            epoch: delta.epoch,
            last_delta: now,
            age_at_last_delta: delta.age,
            header: delta.header,
            entries: BTreeMap::new(),
        };
        let mut former_header = None;
        if let Some(view) = self.clusters.get_mut(&delta.cluster) {
            let former = std::mem::replace(view, renewed);
            view.entries = former.entries;
            former_header = Some(former.header);
        } else {
            self.clusters.insert(delta.cluster.clone(), renewed);
        }
        Received::Applied(ReceivedDelta {
            cluster: delta.cluster,
            former_header,
            reset: delta.reset,
            changes: delta.changes,
        })
    }

    /// Handles a delta that continues a listing which is not held here. Such deltas are ignored at
    /// first, and call for a new listing if they keep coming.
    fn on_unlisted_delta<T>(&mut self, cluster: ClusterName, now: Instant) -> Received<T> {
        self.unlisted_since
            .retain(|_, since| now - *since < TRUSTED_FOR);
        let since = *self.unlisted_since.entry(cluster).or_insert(now);
        if now - since > LATE_DELTAS_END_WITHIN {
            Received::NeedsListing
        } else {
            Received::Ignored
        }
    }
}

impl<K: Ord + Clone, V: PartialEq, H> ClusterView<K, V, H> {
    /// Whether the delta is from a former holder of the cluster's lease. A restored database hands
    /// out lower epochs again, so a fresh delta with a lower epoch does replace a stale view.
    fn supersedes(&self, delta: &ClusterDelta<K, V, H>, now: Instant) -> bool {
        self.epoch > delta.epoch && (self.is_fresh(now) || delta.age > TRUSTED_FOR)
    }

    fn replace_entries(&mut self, listing: Vec<(K, Option<Arc<V>>)>) -> Vec<Change<K, Arc<V>>> {
        let listed = listing
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)));
        let former = std::mem::replace(&mut self.entries, listed.collect());
        differences(former, &self.entries)
    }

    fn update_entries(&mut self, changes: Vec<(K, Option<Arc<V>>)>) -> Vec<Change<K, Arc<V>>> {
        let mut changed = Vec::new();
        for (key, value) in changes {
            let former = match value {
                Some(value) => self.entries.insert(key.clone(), value),
                None => self.entries.remove(&key),
            };
            changed.push(Change { key, former });
        }
        changed
    }
}
