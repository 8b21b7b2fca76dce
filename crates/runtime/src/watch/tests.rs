//! Tests a `WatchCache`, a `DeltaStream` and `ClusterViews` together, on virtual time.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use skerry_api::internal;
use skerry_model::{ClusterName, names::shard::Shards};
use tokio::time::{Instant, advance, sleep, timeout};

use super::{ClusterViews, DeltaStream, Received, WatchCache, read_ahead::ReadAhead};
use crate::Component;

type Numbers = WatchCache<u32, u32, ()>;

const PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// A stream and the views that it feeds, joined as a service's driver joins them.
struct Watcher {
    stream: DeltaStream<u32, u32, ()>,
    views: ClusterViews<u32, u32, ()>,
}

impl Watcher {
    fn of(cache: &Arc<Numbers>) -> Self {
        let cache = cache.clone();
        let connect = move || {
            let deltas = cache.read(Shards::ALL, |_, _| true);
            std::future::ready(Ok(deltas.map(Ok).boxed()))
        };
        Self {
            stream: DeltaStream::from_one_replica(Component::ClusterWatcher, connect),
            views: ClusterViews::default(),
        }
    }

    /// Waits until a delta is applied, and returns whether it was a listing.
    async fn apply_next(&mut self) -> bool {
        loop {
            let (delta, connection) = self.stream.next().await;
            let is_listing = delta.reset;
            match self.views.apply(delta, Instant::now()) {
                Received::Applied(_) => return is_listing,
                Received::Ignored => {}
                Received::NeedsListing => connection.list_again(),
            }
        }
    }

    /// Applies the deltas of one interval between probes, and counts the listings among them.
    async fn count_listings(&mut self) -> usize {
        let mut count = 0;
        let apply_all = async {
            loop {
                if self.apply_next().await {
                    count += 1;
                }
            }
        };
        _ = timeout(PROBE_INTERVAL, apply_all).await;
        count
    }
}

fn name() -> ClusterName {
    "a".parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_view_that_was_dropped_is_listed_again_while_its_deltas_go_on() {
    let cache = Arc::new(Numbers::default());
    let mut watcher = Watcher::of(&cache);
    let writer = cache.open(name(), 1);
    writer.set(1, Some(1));
    writer.set_header(());
    watcher.apply_next().await;

    watcher.views.clusters.clear();
    writer.set(2, Some(2));
    assert_eq!(
        watcher.count_listings().await,
        0,
        "one late change may be of a cluster that was removed"
    );
    writer.renew_header((), Instant::now());
    timeout(PROBE_INTERVAL, watcher.apply_next()).await.unwrap();
    assert_eq!(
        watcher.views.clusters[&name()]
            .entries
            .keys()
            .copied()
            .collect::<Vec<_>>(),
        [1, 2]
    );
}

#[tokio::test(start_paused = true)]
async fn a_lower_epoch_replaces_a_view_only_once_that_is_stale() {
    let cache = Arc::new(Numbers::default());
    let mut watcher = Watcher::of(&cache);
    let writer = cache.open(name(), 9);
    writer.set_header(());
    watcher.apply_next().await;

    let writer = cache.open(name(), 2);
    let mut counts = Vec::new();
    for _ in 0..8 {
        writer.renew_header((), Instant::now());
        counts.push(watcher.count_listings().await);
    }
    assert_eq!(counts[..4], [0; 4]);
    assert_eq!(counts.iter().sum::<usize>(), 1);
    assert!(watcher.views.is_fresh(&name(), Instant::now()));
}

#[tokio::test(start_paused = true)]
async fn freshness_counts_on_from_the_age_that_was_sent() {
    let cache = Arc::new(Numbers::default());
    let mut watcher = Watcher::of(&cache);
    let writer = cache.open(name(), 1);
    writer.set_header(());
    advance(Duration::from_secs(15)).await;
    watcher.apply_next().now_or_never().unwrap();

    advance(Duration::from_secs(4)).await;
    assert!(watcher.views.is_fresh(&name(), Instant::now()));
    advance(Duration::from_secs(2)).await;
    assert!(!watcher.views.is_fresh(&name(), Instant::now()));
}

#[tokio::test(start_paused = true)]
async fn deltas_are_read_while_the_consumer_is_busy_and_age_while_they_wait() {
    let cache = Arc::new(Numbers::default());
    let mut deltas = ReadAhead::start(Watcher::of(&cache).stream);
    let writer = cache.open(name(), 1);
    for _ in 0..3 {
        writer.set_header(());
        sleep(PROBE_INTERVAL).await;
    }

    assert_eq!(deltas.buffered(), 3);
    for seconds in [15, 10, 5] {
        let (delta, _) = deltas.next().await;
        assert_eq!(delta.age, Duration::from_secs(seconds));
    }
}

#[test]
fn the_senders_wall_clock_counts_only_when_it_sends_no_age() {
    let age = |age_millis| {
        let frame = internal::Frame {
            cluster: "a".into(),
            age_millis,
            ..Default::default()
        };
        let seen_time =
            skerry_api::convert::to_timestamp(jiff::Timestamp::now() - Duration::from_secs(3600));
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
