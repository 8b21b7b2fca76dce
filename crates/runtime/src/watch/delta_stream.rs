//! Keeps a stream of cluster deltas open to each working replica of a service, and merges them.
//!
//! Each replica (process) of the service reports on the member clusters that are leased to it. A
//! delta is either a full listing of one cluster's entries, or the changes since the last delta.

use std::collections::{HashMap, hash_map::Entry};

use async_stream::stream;
use futures::{
    Stream, StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use skerry_api::client::Client;
use skerry_model::{Invalid, feed::ClusterDelta};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{reconnect::wait_to_reconnect, transit_delay::TransitDelay};
use crate::{Backoff, Component, Peers, Reply, ServiceError};

/// The deltas that every replica of a service sends. It feeds a [`super::ClusterViews`].
///
/// A delta that was sent in chunks comes out whole, and its age includes its time in transit.
pub struct DeltaStream<K, V, H> {
    deltas: BoxStream<'static, (ClusterDelta<K, V, H>, StreamHandle)>,
}

/// The connection on which a delta arrived.
pub struct StreamHandle(CancellationToken);

impl StreamHandle {
    /// Reopens the connection, so that its replica lists all its clusters again.
    pub fn list_again(&self) {
        self.0.cancel();
    }
}

/// The messages of one connection to one replica. Each is a delta, or a chunk of one.
type Chunks<K, V, H> = BoxStream<'static, Result<ClusterDelta<K, V, H>, ServiceError>>;

impl<K, V, H> DeltaStream<K, V, H> {
    /// Waits for the next delta. Cancelling this loses nothing.
    pub async fn next(&mut self) -> (ClusterDelta<K, V, H>, StreamHandle) {
        match self.deltas.next().await {
            Some(received) => received,
            None => std::future::pending().await,
        }
    }
}

impl<K, V, H> DeltaStream<K, V, H>
where
    ClusterDelta<K, V, H>: Send + 'static,
{
    /// Watches every working replica of `component`, as they come and go. `open` makes the call to
    /// one of them.
    pub fn new<Wire, Messages, Opening>(
        peers: &Peers,
        component: Component,
        open: impl Fn(Client) -> Opening + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Wire: TryInto<ClusterDelta<K, V, H>, Error = Invalid> + Send + 'static,
        Messages: Stream<Item = Result<Wire, Status>> + Send + Unpin + 'static,
        Opening: Future<Output = Reply<Messages>> + Send + 'static,
    {
        let replica_peers = peers.clone();
        Self::from_all_replicas(peers.clone(), component, move |address| {
            let peers = replica_peers.clone();
            let open = open.clone();
            Self::from_one_replica(component, move || {
                let opening = peers.client_at(&address).map(&open);
                async move {
                    let messages = opening?.await?.into_inner();
                    Ok(messages.map(Self::parse_chunk).boxed())
                }
            })
        })
    }

    fn parse_chunk<Wire>(
        message: Result<Wire, Status>,
    ) -> Result<ClusterDelta<K, V, H>, ServiceError>
    where
        Wire: TryInto<ClusterDelta<K, V, H>, Error = Invalid>,
    {
        Ok(message?.try_into()?)
    }

    /// Merges the streams that `watch_replica` opens, one for the address of each working replica.
    fn from_all_replicas(
        peers: Peers,
        component: Component,
        watch_replica: impl Fn(String) -> Self + Send + 'static,
    ) -> Self {
        let mut replica_list = peers.changes();
        let deltas = stream! {
            let mut streams = SelectAll::new();
            let mut watched = HashMap::<String, AbortHandle>::new();
            loop {
                let working = peers.working_addresses(component);
                for (_, handle) in watched.extract_if(|address, _| !working.contains(address)) {
                    handle.abort();
                }
                for address in working {
                    if let Entry::Vacant(entry) = watched.entry(address) {
                        let replica = watch_replica(entry.key().clone());
                        let (stream, handle) = abortable(replica.deltas);
                        streams.push(stream);
                        entry.insert(handle);
                    }
                }
                loop {
                    let received = tokio::select! {
                        Some(received) = streams.next() => received,
                        _ = replica_list.changed() => break,
                    };
                    yield received;
                }
            }
        };
        Self {
            deltas: deltas.boxed(),
        }
    }

    /// Watches one replica, and calls `connect` again whenever the connection ends.
    pub(super) fn from_one_replica<Connecting>(
        component: Component,
        connect: impl Fn() -> Connecting + Send + 'static,
    ) -> Self
    where
        Connecting: Future<Output = Result<Chunks<K, V, H>, ServiceError>> + Send + 'static,
    {
        let deltas = stream! {
            let mut backoff = Backoff::default();
            loop {
                let mut transit = TransitDelay::new();
                let connecting = connect();
                let mut chunks = match connecting.await {
                    Ok(chunks) => chunks,
                    Err(error) => {
                        wait_to_reconnect(&mut backoff, component, &error).await;
                        continue;
                    }
                };
                let reopen = CancellationToken::new();
                let mut incomplete: Option<ClusterDelta<K, V, H>> = None;
                let error = loop {
                    let mut delta = match next_chunk(&mut chunks, &reopen).await {
                        Ok(chunk) => chunk,
                        Err(error) => break error,
                    };
                    backoff = Backoff::default();
                    if let Some(mut earlier) = incomplete.take() {
                        earlier.changes.append(&mut delta.changes);
                        delta = ClusterDelta { more: delta.more, ..earlier };
                    }
                    if delta.more {
                        incomplete = Some(delta);
                        continue;
                    }
                    if let Some(sent) = delta.stream_time {
                        delta.age += transit.delay(sent);
                    }
                    yield (delta, StreamHandle(reopen.clone()));
                };
                drop(chunks);
                wait_to_reconnect(&mut backoff, component, &error).await;
            }
        };
        Self {
            deltas: deltas.boxed(),
        }
    }
}

/// Reads the next message. It fails if the stream ends, or if `reopen` is cancelled.
async fn next_chunk<K, V, H>(
    chunks: &mut Chunks<K, V, H>,
    reopen: &CancellationToken,
) -> Result<ClusterDelta<K, V, H>, ServiceError> {
    let cause = match reopen.run_until_cancelled(chunks.next()).await {
        Some(Some(chunk)) => return chunk,
        Some(None) => "the stream ended",
        None => "a cluster has to be listed again",
    };
    Err(ServiceError::Unavailable(cause.into()))
}
