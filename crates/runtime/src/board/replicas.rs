//! Keeps a stream of bulletins open to each replica of a service.

use std::{collections::HashMap, time::Duration};

use async_stream::stream;
use futures::{
    Stream, StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use skerry_api::client::Client;
use skerry_model::{Invalid, feed::ClusterDelta};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{Component, Peers, Reply, ServiceError, follow::Backoff};

/// A whole bulletin, whose age includes the time that it spent on its way.
pub(super) struct Delivery<K, V, H> {
    pub bulletin: ClusterDelta<K, V, H>,
    /// Cancelling it reopens the stream, and the replica then lists all its clusters.
    pub connection: CancellationToken,
}

pub(super) fn follow_all<K, V, H, W, S, F>(
    peers: Peers,
    role: Component,
    open: impl Fn(Client) -> F + Clone + Send + Sync + 'static,
) -> BoxStream<'static, Delivery<K, V, H>>
where
    ClusterDelta<K, V, H>: Send + 'static,
    W: TryInto<ClusterDelta<K, V, H>, Error = Invalid> + Send + 'static,
    S: Stream<Item = Result<W, Status>> + Send + Unpin + 'static,
    F: Future<Output = Reply<S>> + Send + 'static,
{
    let mut directory = peers.changes();
    let addresses = {
        let peers = peers.clone();
        move || peers.addresses(role)
    };
    let follow = move |address: String| {
        let peers = peers.clone();
        let open = open.clone();
        follow_one(role, move || {
            let opening = peers.at(&address).map(&open);
            async move {
                let messages = opening?.await?.into_inner();
                Ok(messages
                    .map(|message| -> Result<ClusterDelta<K, V, H>, ServiceError> {
                        Ok(message?.try_into()?)
                    })
                    .boxed())
            }
        })
    };
    let deliveries = stream! {
        let mut streams = SelectAll::new();
        let mut followed = HashMap::<String, AbortHandle>::new();
        loop {
            let alive = addresses();
            for (_, handle) in followed.extract_if(|address, _| !alive.contains(address)) {
                handle.abort();
            }
            for address in alive {
                followed.entry(address.clone()).or_insert_with(|| {
                    let (stream, handle) = abortable(follow(address));
                    streams.push(stream);
                    handle
                });
            }
            while let Some(delivery) = tokio::select! {
                Some(delivery) = streams.next() => Some(delivery),
                _ = directory.changed() => None,
            } {
                yield delivery;
            }
        }
    };
    deliveries.boxed()
}

/// One replica's bulletins, across broken connections.
pub(super) fn follow_one<K, V, H, F>(
    role: Component,
    open: impl Fn() -> F + Send + 'static,
) -> BoxStream<'static, Delivery<K, V, H>>
where
    ClusterDelta<K, V, H>: Send + 'static,
    F: Future<
            Output = Result<
                BoxStream<'static, Result<ClusterDelta<K, V, H>, ServiceError>>,
                ServiceError,
            >,
        > + Send
        + 'static,
{
    let deliveries = stream! {
        let mut backoff = Backoff::default();
        loop {
            let mut transit = Transit::new();
            let opening = open();
            let mut messages = match opening.await {
                Ok(messages) => messages,
                Err(error) => {
                    backoff.pause(role, &error).await;
                    continue;
                }
            };
            let connection = CancellationToken::new();
            let mut begun: Option<ClusterDelta<K, V, H>> = None;
            let error = loop {
                let mut bulletin = match connection.run_until_cancelled(messages.next()).await {
                    Some(Some(Ok(bulletin))) => bulletin,
                    Some(Some(Err(error))) => break error,
                    Some(None) => break ServiceError::Unavailable("the stream ended".into()),
                    None => break ServiceError::Unavailable("a cluster has to be listed again".into()),
                };
                backoff = Backoff::default();
                if let Some(mut earlier) = begun.take() {
                    earlier.changes.append(&mut bulletin.changes);
                    bulletin = ClusterDelta { more: bulletin.more, ..earlier };
                }
                if bulletin.more {
                    begun = Some(bulletin);
                    continue;
                }
                if let Some(sent) = bulletin.stream_time {
                    bulletin.age += transit.delay(sent);
                }
                yield Delivery { bulletin, connection: connection.clone() };
            };
            drop(messages);
            backoff.pause(role, &error).await;
        }
    };
    deliveries.boxed()
}

/// Measures how long messages wait in buffers, as they do while the follower is busy or paused.
///
/// Both ends count from the opening of the stream. The gap between the two counts is smallest for a message that did
/// not wait, and any excess over that gap is delay.
struct Transit {
    opened: Instant,
    /// In seconds. It is negative if the sender's clock runs fast.
    least_gap: f64,
    last_sent: Duration,
}

impl Transit {
    /// How much faster one machine's clock may run than another's. Quartz is ten times better than this.
    const DRIFT: f64 = 0.001;

    fn new() -> Self {
        Self {
            opened: Instant::now(),
            least_gap: f64::INFINITY,
            last_sent: Duration::ZERO,
        }
    }

    fn delay(&mut self, sent: Duration) -> Duration {
        let gap = self.opened.elapsed().as_secs_f64() - sent.as_secs_f64();
        let drift = sent.saturating_sub(self.last_sent).as_secs_f64() * Self::DRIFT;
        self.least_gap = gap.min(self.least_gap + drift);
        self.last_sent = sent;
        Duration::from_secs_f64(gap - self.least_gap)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn time_in_a_buffer_is_delay_and_a_slow_clock_is_not() {
        let mut transit = Transit::new();
        let mut sent = Duration::ZERO;
        for _ in 0..1000 {
            advance(Duration::from_secs(100)).await;
            sent += Duration::from_millis(99_990);
            assert_eq!(transit.delay(sent), Duration::ZERO);
        }
        advance(Duration::from_secs(60)).await;
        assert_eq!(transit.delay(sent + Duration::from_secs(5)).as_secs(), 54);
        assert_eq!(
            transit.delay(sent + Duration::from_secs(60)),
            Duration::ZERO
        );
    }
}
