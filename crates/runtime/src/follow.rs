//! Follows another service's feed, across broken connections and dead replicas.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_stream::stream;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use skerry_api::{client::Client, internal, v1};
use skerry_model::{
    AppId, ClusterName, Invalid,
    feed::{Batch, Cursor},
    names::shard::Shards,
    plan::placement::DesiredState,
    spec::cluster::Cluster,
};
use tonic::Streaming;

use crate::{Component, Peers, Reply, ServiceError};

/// Waits a little longer after each failure.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn pause_for(&mut self, longest: Duration) -> Duration {
        self.failures += 1;
        (Duration::from_millis(50) * (1 << self.failures.min(12)))
            .min(longest)
            .mul_f64(rand::random_range(0.5..1.0))
    }

    /// Waits before the next attempt. A failure that lasts is logged, once.
    pub(crate) async fn pause(&mut self, role: Component, error: &ServiceError) {
        if self.failures == 5 {
            tracing::warn!(peer = role.name(), %error, "cannot follow another service; still trying");
        }
        tokio::time::sleep(self.pause_for(Duration::from_secs(1))).await;
    }
}

/// A local copy of a feed. A listing replaces it only once complete, so a partial one never looks like deletions.
pub struct Reflector<K, V> {
    pub items: BTreeMap<K, V>,
    /// `None` until the first listing is complete.
    pub cursor: Option<Cursor>,
    /// It is connected and has caught up.
    pub live: bool,
    listing: Option<BTreeMap<K, V>>,
    /// `None` is a broken connection.
    batches: BoxStream<'static, Option<Batch<K, V>>>,
}

impl<K: Ord + Clone + Send + 'static, V: PartialEq + Send + 'static> Reflector<K, V> {
    /// `open` starts the watch at a cursor.
    pub fn new<W, F>(
        peers: &Peers,
        role: Component,
        open: impl Fn(Client, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        W: TryInto<Batch<K, V>, Error = Invalid> + Send + 'static,
        F: Future<Output = Reply<Streaming<W>>> + Send,
    {
        let peers = peers.clone();
        let batches = stream! {
            let (mut cursor, mut backoff) = (String::new(), Backoff::default());
            loop {
                let watch = async { Ok(open(peers.any(role).await?, cursor.clone()).await?.into_inner()) };
                let mut watch: Result<Streaming<W>, ServiceError> = watch.await;
                let error = loop {
                    let batch: Batch<K, V> = match next(watch).await {
                        Ok((batch, rest)) => { watch = Ok(rest); batch }
                        Err(error) => break error,
                    };
                    (cursor, backoff) = (batch.position.cursor.to_string(), Backoff::default());
                    yield Some(batch);
                };
                yield None;
                backoff.pause(role, &error).await;
            }
        };
        Self {
            items: BTreeMap::new(),
            cursor: None,
            live: false,
            listing: None,
            batches: batches.boxed(),
        }
    }

    /// Follows what `other` would. The items stand until its listing is complete, and then only differences are news.
    pub fn switch_to(&mut self, other: Self) {
        *self = Self {
            items: std::mem::take(&mut self.items),
            ..other
        };
    }

    /// Waits for news, and returns each key that changed with its former value. Cancelling this loses nothing.
    pub async fn changed(&mut self) -> Vec<(K, Option<V>)> {
        let Some(Batch { position, changes }) = self.batches.next().await.flatten() else {
            self.live = false;
            return Vec::new();
        };
        self.live = position.synced;
        if position.reset {
            self.listing = Some(BTreeMap::new());
        }
        let items = self.listing.as_mut().unwrap_or(&mut self.items);
        let mut changed = Vec::new();
        for (key, value) in changes {
            let former = match value {
                Some(value) => items.insert(key.clone(), value),
                None => items.remove(&key),
            };
            changed.extend((former.as_ref() != items.get(&key)).then_some((key, former)));
        }
        match self.listing.take_if(|_| position.synced) {
            Some(listing) => {
                changed = differences(std::mem::replace(&mut self.items, listing), &self.items)
            }
            None if self.listing.is_some() => return Vec::new(),
            None => {}
        }
        self.cursor = Some(position.cursor);
        changed
    }
}

/// A watch of another service's feed, which resumes after any error. It feeds a `FeedCache`.
pub struct FeedStream<K, V>(BoxStream<'static, Option<Batch<K, V>>>);

impl<K, V> FeedStream<K, V> {
    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> crate::watch::FeedEvent<K, V> {
        match self.0.next().await.flatten() {
            Some(batch) => crate::watch::FeedEvent::Batch(batch),
            None => crate::watch::FeedEvent::Disconnected,
        }
    }
}

impl<K, V> Reflector<K, V> {
    /// The watch alone, for a driver whose state machine holds the cache.
    pub fn into_stream(self) -> FeedStream<K, V> {
        FeedStream(self.batches)
    }
}

/// The next message of a stream that should never end, and the rest of it.
pub(crate) async fn next<W: TryInto<T, Error = Invalid>, T>(
    stream: Result<Streaming<W>, ServiceError>,
) -> Result<(T, Streaming<W>), ServiceError> {
    let mut stream = stream?;
    let wire = stream
        .message()
        .await?
        .ok_or_else(|| ServiceError::Unavailable("the stream ended".into()))?;
    Ok((wire.try_into()?, stream))
}

/// The keys whose values differ, each with its former value.
pub(crate) fn differences<K: Ord + Clone, V: PartialEq>(
    former: BTreeMap<K, V>,
    present: &BTreeMap<K, V>,
) -> Vec<(K, Option<V>)> {
    let mut changed = Vec::from_iter(
        present
            .keys()
            .filter(|key| !former.contains_key(key))
            .map(|key| (key.clone(), None)),
    );
    changed.extend(
        former
            .into_iter()
            .filter(|(key, value)| present.get(key) != Some(value))
            .map(|(k, v)| (k, Some(v))),
    );
    changed
}

pub fn clusters(peers: &Peers) -> Reflector<ClusterName, Cluster> {
    Reflector::new(
        peers,
        Component::ClusterWatcher,
        |client, cursor| async move {
            client
                .clusters()
                .watch_clusters(v1::WatchClustersRequest { cursor })
                .await
        },
    )
}

/// On a stream of orders: the release of the planner that sends it.
pub const RELEASE_HEADER: &str = "skerry-release";

/// A planner pauses the assignments that it does not wholly understand. So the orders that one release has sent are
/// listed again when the stream resumes on another.
pub fn desired_states(
    peers: &Peers,
    applications: Shards,
    clusters: Shards,
) -> Reflector<AppId, Arc<DesiredState>> {
    let last_release = Arc::new(Mutex::new(None));
    Reflector::new(peers, Component::Planner, move |client, cursor| {
        let last_release = last_release.clone();
        async move {
            let request = |cursor| internal::WatchOrdersRequest {
                application_shards: applications.0,
                cluster_shards: clusters.0,
                cursor,
            };
            let resumes = !cursor.is_empty();
            let mut response = client.assignments().watch_orders(request(cursor)).await?;
            let release = response.metadata().get(RELEASE_HEADER).cloned();
            if resumes && *last_release.lock() != release {
                response = client
                    .assignments()
                    .watch_orders(request(String::new()))
                    .await?;
            }
            *last_release.lock() = release;
            Ok(response)
        }
    })
}

/// Keeps only what `reduce` makes of each application's orders.
pub fn desired_states_as<V: Send + 'static>(
    peers: &Peers,
    applications: Shards,
    clusters: Shards,
    reduce: fn(&DesiredState) -> V,
) -> Reflector<AppId, V> {
    let batches = desired_states(peers, applications, clusters)
        .batches
        .map(move |batch| {
            let Batch { position, changes } = batch?;
            let changes = changes
                .into_iter()
                .map(|(id, orders)| (id, orders.as_deref().map(reduce)));
            Some(Batch {
                position,
                changes: changes.collect(),
            })
        });
    Reflector {
        items: BTreeMap::new(),
        cursor: None,
        live: false,
        listing: None,
        batches: batches.boxed(),
    }
}
