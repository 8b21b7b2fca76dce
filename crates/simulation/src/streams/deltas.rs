//! Simulated streams of what a service publishes in memory about each cluster, such as the objects
//! that the cluster-watcher sees there.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use skerry_model::{ClusterName, feed::ClusterDelta};

use super::Table;
use crate::{
    clock::Millis,
    context::Context,
    faults::{Process, Stream},
};

/// What one service publishes, by cluster.
pub struct Publications<K, V, H> {
    clusters: BTreeMap<ClusterName, Publication<K, V, H>>,
    /// It goes up with every change, so that an idle reader need not look at each cluster.
    version: i64,
}

/// The entries that are published for one cluster, and the header that says how complete they are.
pub struct Publication<K, V, H> {
    /// Stands for the lease epoch. It is higher than that of any earlier publication.
    epoch: i64,
    /// The version of all publications when this one last changed.
    version: i64,
    /// Readers see nothing until there is one.
    pub header: Option<H>,
    /// When the cluster last answered.
    pub confirmed: Millis,
    pub entries: Table<K, Arc<V>>,
}

impl<K, V, H> Default for Publications<K, V, H> {
    fn default() -> Self {
        Self {
            clusters: BTreeMap::new(),
            version: 0,
        }
    }
}

impl<K, V, H> Publications<K, V, H> {
    /// Returns the cluster's publication for a change, and starts an empty one if there is none.
    pub fn edit(&mut self, cluster: &ClusterName) -> &mut Publication<K, V, H> {
        self.version += 1;
        let entry = self.clusters.entry(cluster.clone());
        let publication = entry.or_insert_with(|| Publication {
            epoch: self.version,
            version: 0,
            header: None,
            confirmed: 0,
            entries: Table::default(),
        });
        publication.version = self.version;
        publication
    }

    /// Stops publishing a cluster. Its readers are not told.
    pub fn withdraw(&mut self, cluster: &ClusterName) {
        self.clusters.remove(cluster);
    }

    pub fn withdraw_all(&mut self) {
        self.clusters.clear();
    }
}

/// One reader's watch of a service's publications.
pub struct DeltaWatch<K, V, H> {
    reader: Process,
    stream: Stream,
    /// The version of all publications that has been sent.
    sent_version: i64,
    sent: BTreeMap<ClusterName, SentPosition>,
    in_flight: VecDeque<InFlight<K, V, H>>,
}

/// How much of one cluster's publication has been sent.
struct SentPosition {
    epoch: i64,
    revision: i64,
}

/// A delta that has been sent and has not arrived.
struct InFlight<K, V, H> {
    arrival: Millis,
    /// When the cluster had last answered.
    confirmed: Millis,
    delta: ClusterDelta<K, V, H>,
}

impl<K: Ord + Clone, V, H: Clone> DeltaWatch<K, V, H> {
    pub fn new(reader: Process, stream: Stream) -> Self {
        Self {
            reader,
            stream,
            sent_version: 0,
            sent: BTreeMap::new(),
            in_flight: VecDeque::new(),
        }
    }

    /// Reopens the stream, which loses what is on its way and lists every cluster again.
    pub fn list_again(&mut self) {
        *self = Self::new(self.reader, self.stream);
    }

    /// Returns the next delta that has arrived, if any.
    pub fn poll(
        &mut self,
        publications: &Publications<K, V, H>,
        context: &mut Context,
    ) -> Option<ClusterDelta<K, V, H>> {
        if !context.is_connected(self.reader, self.stream) {
            self.list_again();
            return None;
        }
        if self.sent_version != publications.version && self.in_flight.is_empty() {
            self.send_changes(publications, context);
        }
        if !context.clock.has_reached(self.in_flight.front()?.arrival) {
            return None;
        }
        let mut arrived = self.in_flight.pop_front()?;
        // A real reader adds the time in transit to the age, which it works out from `stream_time`.
        arrived.delta.age = Duration::from_millis(context.clock.elapsed - arrived.confirmed);
        Some(arrived.delta)
    }

    fn send_changes(&mut self, publications: &Publications<K, V, H>, context: &mut Context) {
        for (cluster, publication) in &publications.clusters {
            if publication.version <= self.sent_version {
                continue;
            }
            let Some(header) = &publication.header else {
                continue;
            };
            let position = SentPosition {
                epoch: publication.epoch,
                revision: publication.entries.revision,
            };
            let since = match self.sent.insert(cluster.clone(), position) {
                Some(former) if former.epoch == publication.epoch => Some(former.revision),
                _ => None,
            };
            let mut changes = Vec::new();
            if since != Some(publication.entries.revision) {
                for (key, value) in publication.entries.changes_since(since) {
                    changes.push((key.clone(), value.cloned()));
                }
            }
            self.in_flight.push_back(InFlight {
                arrival: context.arrival_time(self.reader, self.stream),
                confirmed: publication.confirmed,
                delta: ClusterDelta {
                    cluster: cluster.clone(),
                    epoch: publication.epoch,
                    reset: since.is_none(),
                    more: false,
                    age: Duration::ZERO,
                    stream_time: None,
                    header: header.clone(),
                    changes,
                },
            });
        }
        self.sent_version = publications.version;
    }
}
