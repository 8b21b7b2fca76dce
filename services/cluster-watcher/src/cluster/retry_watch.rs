//! Keeps a kind watched in a member cluster, at whichever version the cluster serves. It retries
//! after any error, and records why a watch keeps failing so that the cluster's health can show it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use async_stream::stream;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use skerry_member::{Decoded, Error, Member, WATCH_GRACE, WatchEvent, WatchScope};
use skerry_model::{ClusterName, text};
use skerry_runtime::{Backoff, Now};
use tokio::time::{Instant, sleep};

use crate::GroupKind;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(15);

/// The events of one watch. The stream never ends, and dropping it stops the watch.
pub(super) type WatchStream<T> = BoxStream<'static, WatchEvent<T>>;

/// The client for one member cluster, and the health of the watches that were started through it.
#[derive(Clone)]
pub(crate) struct WatchedCluster {
    pub member: Member,
    pub name: ClusterName,
    /// Each watch owns its entry, so a watch that has been dropped no longer counts.
    watches: Arc<Mutex<Vec<Weak<WatchHealth>>>>,
}

/// Whether one watch is failing.
struct WatchHealth {
    kind: GroupKind,
    failure: Mutex<Option<WatchFailure>>,
}

/// The first error since a watch last worked. Later errors do not replace it, because errors that
/// alternate would change the stored health at every probe.
struct WatchFailure {
    /// From when it counts against the cluster's health.
    counts_from: Instant,
    message: String,
}

impl WatchHealth {
    /// Records and logs the error, unless the watch is already failing.
    fn record_failure(&self, cluster: &ClusterName, error: &Error, counts_from: Instant) {
        let mut failure = self.failure.lock();
        if failure.is_some() {
            return;
        }
        let message = text::sanitize(&error.to_string());
        tracing::warn!(%cluster, kind = self.kind.kind, error = message, "a watch failed");
        *failure = Some(WatchFailure {
            counts_from,
            message,
        });
    }

    fn clear_failure(&self) {
        *self.failure.lock() = None;
    }
}

impl WatchedCluster {
    pub fn new(member: Member, name: ClusterName) -> Self {
        Self {
            member,
            name,
            watches: Arc::default(),
        }
    }

    /// By kind, why a watch keeps failing.
    pub fn failed_watches(&self) -> BTreeMap<String, String> {
        let mut watches = self.watches.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        let live: Vec<Arc<WatchHealth>> = watches.iter().filter_map(Weak::upgrade).collect();
        let mut failed = BTreeMap::new();
        for watch in &live {
            if let Some(failure) = &*watch.failure.lock()
                && failure.counts_from <= Instant::now()
            {
                let name = watch.kind.name_among(live.iter().map(|other| &other.kind));
                failed.insert(name, failure.message.clone());
            }
        }
        failed
    }

    /// Watches the objects of `kind` that are in `scope`. `read` converts each as it arrives, so
    /// that a listing never holds whole objects.
    pub(super) fn watch<T: Send + 'static>(
        &self,
        kind: GroupKind,
        scope: WatchScope,
        read: impl Fn(Decoded) -> T + Clone + Send + Sync + 'static,
    ) -> WatchStream<T> {
        let member = self.member.clone();
        let cluster = self.name.clone();
        let health = Arc::new(WatchHealth {
            kind: kind.clone(),
            failure: Mutex::default(),
        });
        self.watches.lock().push(Arc::downgrade(&health));

        let events = stream! {
            let mut backoff = Backoff::default();
            loop {
                let unserved = Error::NotFound(format!("the cluster does not serve {kind}"));
                let error = match Box::pin(member.resolve_any(&kind.group, &kind.kind)).await {
                    Ok(Some(resource)) => {
                        let mut events = member.watch(&resource, &scope, read.clone());
                        while let Some(event) = events.next().await {
                            match &event {
                                WatchEvent::Current => {
                                    health.clear_failure();
                                    backoff = Backoff::default();
                                }
                                // This only means that a listing is taking long.
                                WatchEvent::Lost(Error::Expired) => {}
                                WatchEvent::Lost(error) => {
                                    health.record_failure(&cluster, error, Instant::now());
                                }
                                _ => {}
                            }
                            yield event;
                        }
                        // The member's watch ends when this version is no longer served. The next
                        // attempt looks for another.
                        member.forget(&resource);
                        health.record_failure(&cluster, &unserved, Instant::now() + WATCH_GRACE);
                        unserved
                    }
                    // This does not count as a failure, since the kind's CRD may be on its way.
                    Ok(None) => {
                        health.clear_failure();
                        unserved
                    }
                    Err(error) => {
                        health.record_failure(&cluster, &error, Instant::now() + WATCH_GRACE);
                        error
                    }
                };
                yield WatchEvent::Lost(error);
                sleep(backoff.next_delay(MAX_RETRY_DELAY, (&cluster, &kind), Now::read())).await;
            }
        };
        // The cluster's task polls all its watches whenever one has an event. `select_all` passes a
        // poll on only if this watch was the one.
        futures::stream::select_all([events.boxed()]).boxed()
    }
}
