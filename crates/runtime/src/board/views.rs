//! What was last heard of each cluster. It outlasts the connection that brought it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{Stream, StreamExt, stream::BoxStream};
use skerry_api::{client::Client, internal};
use skerry_model::{
    ClusterName, Invalid, ObjectKey,
    feed::ClusterDelta,
    observed::observation::{ObservedObject, WatchSync},
};
use tokio::time::Instant;
use tonic::Status;

use super::replicas::{
    Delivery, {self},
};
use crate::{Component, Peers, Reply, follow::differences};

const TRUSTED_FOR: Duration = WatchSync::TRUSTED_FOR.unsigned_abs();

/// News of a cluster that was just removed, or has just changed hands, trails off within this time. News that goes on
/// for longer with no view to apply it to calls for a new listing.
const TRAILING: Duration = Duration::from_secs(3);

pub struct ClusterView<K, V, H> {
    epoch: i64,
    /// When the last bulletin arrived, and how long before that the cluster had answered.
    arrived: Instant,
    age_on_arrival: Duration,
    pub header: H,
    pub entries: BTreeMap<K, Arc<V>>,
}

impl<K, V, H> ClusterView<K, V, H> {
    /// How long ago the cluster last answered.
    pub fn age(&self) -> Duration {
        self.age_on_arrival.saturating_add(self.arrived.elapsed())
    }

    pub fn is_fresh(&self) -> bool {
        self.age() <= TRUSTED_FOR
    }
}

pub struct ClusterChanges<K, V, H> {
    pub cluster: ClusterName,
    pub former_header: Option<H>,
    /// Each key that changed, with its former value.
    pub entries: Vec<(K, Option<Arc<V>>)>,
}

pub struct ReceivedDelta<K, V, H> {
    pub cluster: ClusterName,
    pub former_header: Option<H>,
    /// The changes replace all that was known.
    pub reset: bool,
    /// `None` is a removal.
    pub changes: Vec<(K, Option<Arc<V>>)>,
}

pub struct ClusterReflector<K, V, H> {
    /// A view may be removed at any time. If news of its cluster goes on, the cluster is listed again.
    pub clusters: HashMap<ClusterName, ClusterView<K, V, H>>,
    deliveries: BoxStream<'static, Delivery<K, V, H>>,
    /// Since when each cluster's changes have had no view to go into.
    unlisted: HashMap<ClusterName, Instant>,
}

impl<K, V, H> ClusterReflector<K, V, H>
where
    K: Ord + Clone + Send + 'static,
    V: PartialEq + Send + Sync + 'static,
    H: Send + 'static,
{
    /// Follows every replica of a service, as they come and go.
    pub fn new<W, S, F>(
        peers: &Peers,
        role: Component,
        open: impl Fn(Client) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        W: TryInto<ClusterDelta<K, V, H>, Error = Invalid> + Send + 'static,
        S: Stream<Item = Result<W, Status>> + Send + Unpin + 'static,
        F: Future<Output = Reply<S>> + Send + 'static,
    {
        Self::of(replicas::follow_all(peers.clone(), role, open))
    }

    fn of(deliveries: BoxStream<'static, Delivery<K, V, H>>) -> Self {
        Self {
            clusters: HashMap::new(),
            deliveries,
            unlisted: HashMap::new(),
        }
    }

    /// Follows what `other` would. The views stand until it replaces them.
    pub fn switch_to(&mut self, other: Self) {
        self.deliveries = other.deliveries;
    }

    pub fn is_fresh(&self, cluster: &ClusterName) -> bool {
        self.clusters
            .get(cluster)
            .is_some_and(ClusterView::is_fresh)
    }

    /// Waits for news of one cluster. Cancelling this loses nothing.
    pub async fn changed(&mut self) -> ClusterChanges<K, V, H> {
        let ReceivedDelta {
            cluster,
            former_header,
            reset,
            changes,
        } = self.next_delta().await;
        let mut nothing = BTreeMap::new();
        let entries = self
            .clusters
            .get_mut(&cluster)
            .map_or(&mut nothing, |view| &mut view.entries);
        let changed = if reset {
            let listed = changes
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?)));
            differences(std::mem::replace(entries, listed.collect()), entries)
        } else {
            let put = |(key, value): (K, Option<Arc<V>>)| match value {
                Some(value) => (key.clone(), entries.insert(key, value)),
                None => (key.clone(), entries.remove(&key)),
            };
            changes.into_iter().map(put).collect()
        };
        ClusterChanges {
            cluster,
            former_header,
            entries: changed,
        }
    }

    /// The same, for a reader that keeps the entries in a form of its own. The views then hold only headers.
    pub async fn next_delta(&mut self) -> ReceivedDelta<K, V, H> {
        while let Some(Delivery {
            bulletin,
            connection,
        }) = self.deliveries.next().await
        {
            if self.is_superseded(&bulletin) {
                continue;
            }
            let ClusterDelta {
                cluster,
                epoch,
                reset,
                age,
                header,
                changes,
                ..
            } = bulletin;
            if !reset
                && self
                    .clusters
                    .get(&cluster)
                    .is_none_or(|view| view.epoch != epoch)
            {
                self.unlisted
                    .retain(|_, since| since.elapsed() < TRUSTED_FOR);
                if self
                    .unlisted
                    .entry(cluster)
                    .or_insert_with(Instant::now)
                    .elapsed()
                    > TRAILING
                {
                    connection.cancel();
                }
                continue;
            }
            self.unlisted.remove(&cluster);
            let (former_header, entries) = match self.clusters.remove(&cluster) {
                Some(view) => (Some(view.header), view.entries),
                None => (None, BTreeMap::new()),
            };
            let view = ClusterView {
                epoch,
                arrived: Instant::now(),
                age_on_arrival: age,
                header,
                entries,
            };
            self.clusters.insert(cluster.clone(), view);
            return ReceivedDelta {
                cluster,
                former_header,
                reset,
                changes,
            };
        }
        std::future::pending().await
    }

    /// Whether a bulletin is from a former holder of the cluster's lease. A restored database hands out lower epochs
    /// again, so fresh news with a lower epoch does replace a view that has gone stale.
    fn is_superseded(&self, bulletin: &ClusterDelta<K, V, H>) -> bool {
        let Some(view) = self.clusters.get(&bulletin.cluster) else {
            return false;
        };
        view.epoch > bulletin.epoch && (view.is_fresh() || bulletin.age > TRUSTED_FOR)
    }
}

/// The deltas that every replica of a service sends. It feeds a `ClusterViews`.
pub struct DeltaStream<K, V, H>(BoxStream<'static, Delivery<K, V, H>>);

/// The connection that brought a delta.
pub struct StreamHandle(tokio_util::sync::CancellationToken);

impl StreamHandle {
    /// Reopens the connection, so that its replica lists all its clusters again.
    pub fn list_again(&self) {
        self.0.cancel();
    }
}

impl<K, V, H> DeltaStream<K, V, H> {
    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> (ClusterDelta<K, V, H>, StreamHandle) {
        match self.0.next().await {
            Some(delivery) => (delivery.bulletin, StreamHandle(delivery.connection)),
            None => std::future::pending().await,
        }
    }
}

impl<K, V, H> ClusterReflector<K, V, H> {
    pub(super) async fn next_unapplied(&mut self) -> (ClusterDelta<K, V, H>, StreamHandle) {
        match self.deliveries.next().await {
            Some(delivery) => (delivery.bulletin, StreamHandle(delivery.connection)),
            None => std::future::pending().await,
        }
    }

    /// The streams alone, for a driver whose state machine holds the views.
    pub fn into_stream(self) -> DeltaStream<K, V, H> {
        DeltaStream(self.deliveries)
    }
}

pub fn observations(
    peers: &Peers,
    request: internal::WatchObservationsRequest,
) -> ClusterReflector<ObjectKey, ObservedObject, WatchSync> {
    ClusterReflector::new(peers, Component::ClusterWatcher, move |client| async move {
        client.fleet().watch_observations(request).await
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::time::{advance, timeout};

    use super::*;
    use crate::board::WatchCache;

    type Numbers = WatchCache<u32, u32, ()>;

    const PROBE: Duration = Duration::from_secs(5);

    fn follow(board: &Arc<Numbers>) -> ClusterReflector<u32, u32, ()> {
        let board = board.clone();
        let open = move || {
            let bulletins = board.read(skerry_model::names::shard::Shards::ALL, |_, _| true);
            std::future::ready(Ok(bulletins.map(Ok).boxed()))
        };
        ClusterReflector::of(replicas::follow_one(Component::ClusterWatcher, open))
    }

    /// Takes the news of one interval between probes, and counts the listings in it.
    async fn listings(views: &mut ClusterReflector<u32, u32, ()>) -> usize {
        let mut count = 0;
        let take = async {
            loop {
                count += usize::from(views.next_delta().await.reset);
            }
        };
        _ = timeout(PROBE, take).await;
        count
    }

    fn name() -> ClusterName {
        "a".parse().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_view_that_was_dropped_is_listed_again_while_its_news_goes_on() {
        let board = Arc::new(Numbers::default());
        let mut views = follow(&board);
        let page = board.open(name(), 1);
        page.set(1, Some(1));
        page.set_header(());
        views.changed().await;

        views.clusters.clear();
        page.set(2, Some(2));
        assert_eq!(
            listings(&mut views).await,
            0,
            "one late change may be of a cluster that was removed"
        );
        page.renew_header((), Instant::now());
        timeout(PROBE, views.changed()).await.unwrap();
        assert_eq!(
            Vec::from_iter(views.clusters[&name()].entries.keys().copied()),
            [1, 2]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_lower_epoch_replaces_a_view_only_once_that_is_stale() {
        let board = Arc::new(Numbers::default());
        let mut views = follow(&board);
        let page = board.open(name(), 9);
        page.set_header(());
        views.changed().await;

        let page = board.open(name(), 2);
        let mut counts = Vec::new();
        for _ in 0..8 {
            page.renew_header((), Instant::now());
            counts.push(listings(&mut views).await);
        }
        assert_eq!(counts[..4], [0; 4]);
        assert_eq!(counts.iter().sum::<usize>(), 1);
        assert!(views.is_fresh(&name()));
    }

    #[tokio::test(start_paused = true)]
    async fn freshness_counts_on_from_the_age_that_was_sent() {
        let board = Arc::new(Numbers::default());
        let mut views = follow(&board);
        let page = board.open(name(), 1);
        page.set_header(());
        advance(Duration::from_secs(15)).await;
        views.changed().now_or_never().unwrap();

        advance(Duration::from_secs(4)).await;
        assert!(views.is_fresh(&name()));
        advance(Duration::from_secs(2)).await;
        assert!(!views.is_fresh(&name()));
    }

    #[test]
    fn the_senders_wall_clock_counts_only_when_it_sends_no_age() {
        let age = |age_millis| {
            let frame = internal::Frame {
                cluster: "a".into(),
                age_millis,
                ..Default::default()
            };
            let seen_time = skerry_api::convert::to_timestamp(
                jiff::Timestamp::now() - Duration::from_secs(3600),
            );
            let wire = internal::WatchObservationsResponse {
                frame: Some(frame),
                seen_time,
                ..Default::default()
            };
            skerry_api::convert::ObservationDelta::try_from(wire)
                .unwrap()
                .age
        };
        assert_eq!(age(Some(1500)), Duration::from_millis(1500));
        assert!(age(None) >= Duration::from_secs(3600));
    }
}
