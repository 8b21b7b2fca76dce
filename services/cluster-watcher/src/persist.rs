//! Keeps a kind watched at whichever version the member serves, and notes why its watch fails.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use async_stream::stream;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use skerry_member::{Decoded, Error, Member, WATCH_GRACE, WatchEvent, WatchScope};
use skerry_model::{ClusterName, ObjectKey, observation::WatchSync, text};
use skerry_runtime::follow::Backoff;
use tokio::time::Instant;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn of(&self, key: &ObjectKey) -> bool {
        key.is(&self.group, &self.kind)
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&WatchSync::kind_name(&self.group, &self.kind))
    }
}

/// One member, and how its watches are faring.
#[derive(Clone)]
pub(crate) struct WatchedCluster {
    pub member: Member,
    pub cluster: ClusterName,
    watches: Arc<Mutex<Vec<Weak<WatchHealth>>>>,
}

struct WatchHealth {
    kind: String,
    failure: Mutex<Option<Failure>>,
}

struct Failure {
    /// From when it counts against the cluster's health.
    counts_from: Instant,
    /// The first, since errors that alternate would change the stored health each time.
    message: String,
}

impl WatchHealth {
    fn fail(&self, cluster: &ClusterName, error: &Error, counts_from: Instant) {
        self.failure.lock().get_or_insert_with(|| {
            let message = text::sanitize(&error.to_string());
            tracing::warn!(%cluster, kind = self.kind, error = message, "a watch failed");
            Failure {
                counts_from,
                message,
            }
        });
    }
}

impl WatchedCluster {
    pub fn new(member: Member, cluster: ClusterName) -> Self {
        Self {
            member,
            cluster,
            watches: Arc::default(),
        }
    }

    /// By kind, why a watch keeps failing.
    pub fn failed_watches(&self) -> BTreeMap<String, String> {
        let mut watches = self.watches.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        let failed = watches
            .iter()
            .filter_map(Weak::upgrade)
            .filter_map(|watch| {
                let failure = watch.failure.lock();
                let failure = failure
                    .as_ref()
                    .filter(|it| it.counts_from <= Instant::now())?;
                Some((watch.kind.clone(), failure.message.clone()))
            });
        failed.collect()
    }
}

/// It never ends.
pub(crate) fn keep_watching<T: Send + 'static>(
    WatchedCluster {
        member,
        cluster,
        watches,
    }: WatchedCluster,
    kind: GroupKind,
    scope: WatchScope,
    reduce: impl Fn(Decoded) -> T + Clone + Send + Sync + 'static,
) -> BoxStream<'static, WatchEvent<T>> {
    let faring = Arc::new(WatchHealth {
        kind: kind.kind.clone(),
        failure: Mutex::default(),
    });
    watches.lock().push(Arc::downgrade(&faring));
    let sightings = stream! {
        let mut backoff = Backoff::default();
        loop {
            let unserved = Error::NotFound(format!("the cluster does not serve {kind}"));
            let error = match member.resolve_any(&kind.group, &kind.kind).await {
                Ok(Some(resource)) => {
                    let mut sightings = member.watch(&resource, &scope, reduce.clone());
                    while let Some(sighting) = sightings.next().await {
                        match &sighting {
                            WatchEvent::Current => {
                                *faring.failure.lock() = None;
                                backoff = Backoff::default();
                            }
                            // A long listing is no failure.
                            WatchEvent::Lost(Error::Expired) => {}
                            WatchEvent::Lost(error) => faring.fail(&cluster, error, Instant::now()),
                            _ => {}
                        }
                        yield sighting;
                    }
                    member.forget(&resource);
                    faring.fail(&cluster, &unserved, Instant::now() + WATCH_GRACE);
                    unserved
                }
                // Its CRD may be on its way.
                Ok(None) => {
                    *faring.failure.lock() = None;
                    unserved
                }
                Err(error) => {
                    faring.fail(&cluster, &error, Instant::now() + WATCH_GRACE);
                    error
                }
            };
            yield WatchEvent::Lost(error);
            tokio::time::sleep(backoff.pause_for(Duration::from_secs(15))).await;
        }
    };
    sightings.boxed()
}
