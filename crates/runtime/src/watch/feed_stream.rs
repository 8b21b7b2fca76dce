//! Watches another service's feed, across broken connections and dead replicas.
//!
//! A feed is a list-and-watch of one table in Skerry's database. It arrives in batches, each with a
//! cursor from which any replica (process) of the service can resume, as from a `resourceVersion`.
//! An expired cursor is not an error, unlike Kubernetes' `410 Gone`: the server lists everything
//! again, and sets `reset` on the first batch. The [`FeedCache`] replaces its items once that
//! listing is complete.

use async_stream::stream;
use futures::{StreamExt, stream::BoxStream};
use skerry_api::client::Client;
use skerry_model::{Invalid, feed::Batch};
use tonic::Streaming;

use super::{Change, FeedCache, FeedEvent, reconnect::wait_to_reconnect};
use crate::{Backoff, Component, Peers, Reply, ServiceError};

/// A watch of another service's feed, which resumes after any error. The caller applies its events
/// to a [`FeedCache`].
pub struct FeedStream<K, V> {
    events: BoxStream<'static, FeedEvent<K, V>>,
}

impl<K: Send + 'static, V: Send + 'static> FeedStream<K, V> {
    /// Watches any working replica of `component`. `open` makes the call, and is given the cursor
    /// to resume from, which is empty at first.
    pub fn new<Wire, Opening>(
        peers: &Peers,
        component: Component,
        open: impl Fn(Client, String) -> Opening + Send + Sync + 'static,
    ) -> Self
    where
        Wire: TryInto<Batch<K, V>, Error = Invalid> + Send + 'static,
        Opening: Future<Output = Reply<Streaming<Wire>>> + Send,
    {
        let peers = peers.clone();
        let events = stream! {
            let mut cursor = String::new();
            let mut backoff = Backoff::default();
            loop {
                let connect = async {
                    let client = peers.any(component).await?;
                    let response = open(client, cursor.clone()).await?;
                    Ok::<_, ServiceError>(response.into_inner())
                };
                let error = match connect.await {
                    Err(error) => error,
                    Ok(mut messages) => loop {
                        let batch = match next_batch(&mut messages).await {
                            Ok(batch) => batch,
                            Err(error) => break error,
                        };
                        cursor = batch.position.cursor.to_string();
                        backoff = Backoff::default();
                        yield FeedEvent::Batch(batch);
                    },
                };
                yield FeedEvent::Disconnected;
                wait_to_reconnect(&mut backoff, component, &error).await;
            }
        };
        Self {
            events: events.boxed(),
        }
    }

    /// Replaces each value of the feed with what `convert` makes of it.
    pub(super) fn map_values<T>(
        self,
        convert: impl Fn(V) -> T + Send + 'static,
    ) -> FeedStream<K, T> {
        let events = self.events.map(move |event| {
            let FeedEvent::Batch(Batch { position, changes }) = event else {
                return FeedEvent::Disconnected;
            };
            let changes = changes
                .into_iter()
                .map(|(key, value)| (key, value.map(&convert)))
                .collect();
            FeedEvent::Batch(Batch { position, changes })
        });
        FeedStream {
            events: events.boxed(),
        }
    }
}

impl<K, V> FeedStream<K, V> {
    /// Waits for the next event. Cancelling this loses nothing.
    pub async fn next(&mut self) -> FeedEvent<K, V> {
        self.events.next().await.unwrap_or(FeedEvent::Disconnected)
    }
}

/// Reads the next batch. A watch should never end, so its end is an error too.
async fn next_batch<Wire, K, V>(messages: &mut Streaming<Wire>) -> Result<Batch<K, V>, ServiceError>
where
    Wire: TryInto<Batch<K, V>, Error = Invalid>,
{
    match messages.message().await? {
        Some(message) => Ok(message.try_into()?),
        None => Err(ServiceError::Unavailable("the stream ended".into())),
    }
}

/// A watch together with the cache that it fills, like client-go's reflector.
///
/// Choose this when one async loop both waits for changes and reads the cache. A state machine that
/// does no I/O owns only the [`FeedCache`], and the loop that drives it keeps the [`FeedStream`]
/// and passes the events in.
pub struct Reflector<K, V> {
    pub cache: FeedCache<K, V>,
    stream: FeedStream<K, V>,
}

impl<K: Ord + Clone, V: PartialEq> Reflector<K, V> {
    pub fn new(stream: FeedStream<K, V>) -> Self {
        Self {
            cache: FeedCache::default(),
            stream,
        }
    }

    /// Applies the next event to the cache, and returns the keys that changed. Cancelling this
    /// loses nothing.
    pub async fn changed(&mut self) -> Vec<Change<K, V>> {
        let event = self.stream.next().await;
        self.cache.apply(event)
    }
}
