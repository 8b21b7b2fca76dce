//! Loads the traffic weights once the first consumer connects, keeps them current, and runs each
//! consumer's stream.
//!
//! A *weight* is one cluster's share of an application's traffic. A *consumer* is a client that
//! steers traffic by the weights and acknowledges each change. It keeps its last weights while it has
//! no answer, so nothing is sent until all of them are loaded.

use std::{pin::pin, sync::Arc, time::Duration};

use async_stream::stream;
use futures::{Stream, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use skerry_model::{access::Caller, observed::status::Status};
use skerry_runtime::{
    ServiceError,
    telemetry::metrics::{self, GaugeGuard, Gauges, IntCounter},
};
use skerry_store::feed::Feed;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout_at},
};
use tonic::Streaming;

use super::{
    consumers::{Consumer, Consumers, Protocol},
    resolver,
};

/// How often the host names of load balancers are resolved again.
const RESOLVE_INTERVAL: Duration = Duration::from_secs(30);
/// How much of what a client calls itself is kept.
const MAX_NAME_CHARS: usize = 100;

/// The weights and their consumers, shared by the tasks that serve them.
pub(super) struct Publisher {
    /// The connected consumers, and the weights that they are served.
    consumers: Mutex<Consumers>,
    first_consumer: Notify,
    /// Signalled when the first listing of statuses is complete, and never before. After that, it
    /// is signalled when a load balancer has a new host name.
    lookup_wanted: Notify,
    is_loaded: watch::Sender<bool>,
    consumer_count: GaugeGuard<1>,
    rejections: IntCounter,
}

/// How the messages of one protocol go into and out of a consumer's state.
pub(super) trait Exchange: Send + 'static {
    type Request: Send;
    type Response: Send;

    /// Returns whether the request rejects an update.
    fn on_request(consumers: &mut Consumers, consumer_id: u64, request: Self::Request) -> bool;
    fn next_response(consumers: &mut Consumers, consumer_id: u64) -> Option<Self::Response>;
}

/// Removes a consumer when its stream is dropped.
struct Registration {
    publisher: Arc<Publisher>,
    consumer_id: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut consumers = self.publisher.consumers();
        consumers.connected.remove(&self.consumer_id);
        self.publisher
            .consumer_count
            .set([consumers.connected.len()]);
    }
}

impl Publisher {
    pub fn new() -> Self {
        let help = "Connected xDS clients, and callers of FollowTraffic.";
        Self {
            consumers: Mutex::default(),
            first_consumer: Notify::new(),
            lookup_wanted: Notify::new(),
            is_loaded: watch::Sender::new(false),
            consumer_count: Gauges::named([("skerry_traffic_consumers", help)]).guard(),
            rejections: metrics::counter(
                "skerry_traffic_rejections_total",
                "Updates that a consumer rejected, such as xDS NACKs.",
            ),
        }
    }

    pub fn consumers(&self) -> MutexGuard<'_, Consumers> {
        self.consumers.lock()
    }

    /// Runs for as long as the process does.
    pub async fn run(&self, statuses: &Feed<Status>) {
        self.first_consumer.notified().await;
        tokio::join!(self.follow_statuses(statuses), self.resolve_host_names());
    }

    async fn follow_statuses(&self, statuses: &Feed<Status>) {
        let mut batches = pin!(statuses.watch_with_retries(None));
        while let Some(batch) = batches.next().await {
            let ends_first_listing = batch.position.synced && !*self.is_loaded.borrow();
            let needs_lookup = self.consumers().on_statuses(batch);
            if needs_lookup || ends_first_listing {
                self.lookup_wanted.notify_one();
            }
        }
    }

    /// Looks up each new host name at once, and all of them regularly.
    async fn resolve_host_names(&self) {
        self.lookup_wanted.notified().await;
        loop {
            let all = self.consumers().catalog.host_names();
            let found = resolver::resolve(all).await;
            self.consumers().on_resolved(found);
            self.is_loaded.send_replace(true);

            let next_round = Instant::now() + RESOLVE_INTERVAL;
            self.resolve_new_names_until(next_round).await;
        }
    }

    async fn resolve_new_names_until(&self, deadline: Instant) {
        while Instant::now() < deadline {
            let wanted = timeout_at(deadline, self.lookup_wanted.notified()).await;
            if wanted.is_err() {
                return;
            }
            let new = {
                let catalog = &self.consumers().catalog;
                let mut names = catalog.host_names();
                names.retain(|name| !catalog.was_looked_up(name));
                names
            };
            let found = resolver::resolve(new).await;
            self.consumers().on_resolved(found);
        }
    }

    /// Starts the loading of the weights, if it has not begun, and waits for its end.
    pub async fn wait_until_loaded(&self) {
        self.first_consumer.notify_one();
        _ = self.is_loaded.subscribe().wait_for(|loaded| *loaded).await;
    }

    /// Registers a consumer, and returns the responses to it. `initial_state` builds the state of
    /// its protocol. Dropping the returned stream unregisters the consumer.
    pub fn serve<E: Exchange, S: FnOnce(&Consumers) -> Protocol>(
        self: &Arc<Self>,
        caller: &Caller,
        own_name: &str,
        initial_state: S,
        mut requests: Streaming<E::Request>,
    ) -> impl Stream<Item = Result<E::Response, ServiceError>> + Send + use<E, S> {
        let own_name: String = own_name.chars().take(MAX_NAME_CHARS).collect();
        let wake = Arc::new(Notify::new());
        let mut consumers = self.consumers();
        let consumer = Consumer {
            name: format!("{own_name:?} of {}", caller.name),
            protocol: initial_state(&consumers),
            wake: wake.clone(),
        };
        let registration = Registration {
            publisher: self.clone(),
            consumer_id: consumers.add(consumer),
        };
        self.consumer_count.set([consumers.connected.len()]);

        stream! {
            let Registration { publisher, consumer_id } = &registration;
            loop {
                let response = E::next_response(&mut publisher.consumers(), *consumer_id);
                if let Some(response) = response {
                    yield Ok(response);
                    continue;
                }
                tokio::select! {
                    () = wake.notified() => {}
                    request = requests.message() => {
                        let Ok(Some(request)) = request else { break };
                        if E::on_request(&mut publisher.consumers(), *consumer_id, request) {
                            publisher.rejections.inc();
                        }
                    }
                }
            }
        }
    }
}
