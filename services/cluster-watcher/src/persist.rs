//! Keeps a watch going: after any error it says that sight is lost, waits, and lists again.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use async_stream::stream;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use serde_json::Value;
use skerry_member::{Member, ObjectMeta, Scope, Sighting};
use skerry_model::{ClusterName, ObjectKey, observation::Sight, text};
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
        f.write_str(&Sight::kind_name(&self.group, &self.kind))
    }
}

/// A watch that has been failing for this long counts against its cluster's health.
const FAILING_FOR: Duration = Duration::from_secs(8);
/// A listing can work where a watch is refused, so it has recovered only once it has gone this long without an error.
const SOUND_FOR: Duration = Duration::from_secs(3);

/// One member, and how its watches are faring.
#[derive(Clone)]
pub(crate) struct Source {
    pub member: Member,
    pub cluster: ClusterName,
    watches: Arc<Mutex<Vec<Weak<Faring>>>>,
}

struct Faring {
    kind: String,
    failure: Mutex<Option<Failure>>,
}

struct Failure {
    since: Instant,
    /// The first, since errors that alternate would change the stored health each time.
    message: String,
    listed: Option<Instant>,
}

impl Failure {
    fn stands(&self) -> bool {
        self.listed.is_none_or(|time| time.elapsed() < SOUND_FOR)
    }
}

impl Source {
    pub fn new(member: Member, cluster: ClusterName) -> Self {
        Self { member, cluster, watches: Arc::default() }
    }

    /// By kind, why a watch keeps failing.
    pub fn failed_watches(&self) -> BTreeMap<String, String> {
        let mut watches = self.watches.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        let failed = watches.iter().filter_map(Weak::upgrade).filter_map(|watch| {
            let failure = watch.failure.lock();
            let failure = failure.as_ref().filter(|it| it.stands() && it.since.elapsed() > FAILING_FOR)?;
            Some((watch.kind.clone(), failure.message.clone()))
        });
        failed.collect()
    }
}

/// `None` means that the kind is unknown until its next listing.
pub(crate) fn keep_watching<T: Send + 'static>(
    Source { member, cluster, watches }: Source,
    kind: GroupKind,
    scope: Scope,
    reduce: impl Fn(ObjectMeta, Value) -> T + Clone + Send + 'static,
) -> BoxStream<'static, (GroupKind, Option<Sighting<T>>)> {
    let faring = Arc::new(Faring { kind: kind.kind.clone(), failure: Mutex::default() });
    watches.lock().push(Arc::downgrade(&faring));
    let sightings = stream! {
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            let error = match member.resolve_any(&kind.group, &kind.kind).await {
                Ok(Some(resource)) => {
                    let mut sightings = member.watch(&resource, &scope, reduce.clone());
                    let error = loop {
                        match sightings.next().await.transpose() {
                            Ok(Some(sighting)) => {
                                faring.failure.lock().iter_mut().for_each(|it| _ = it.listed.get_or_insert_with(Instant::now));
                                yield (kind.clone(), Some(sighting));
                            }
                            ended => break ended.err().map(|error| error.to_string()),
                        }
                    };
                    member.forget(&resource);
                    error
                }
                // Its CRD may be on its way.
                Ok(None) => None,
                Err(error) => Some(error.to_string()),
            };
            yield (kind.clone(), None);
            let earlier = faring.failure.lock().take().filter(Failure::stands);
            *faring.failure.lock() = error.map(|error| match earlier {
                Some(earlier) => Failure { listed: None, ..earlier },
                None => {
                    let message = text::foreign(&error);
                    tracing::warn!(%cluster, %kind, error = message, "a watch failed");
                    Failure { since: Instant::now(), message, listed: None }
                }
            });
            if started.elapsed() > Duration::from_secs(60) {
                backoff = Backoff::default();
            }
            tokio::time::sleep(backoff.pause_for(Duration::from_secs(15))).await;
        }
    };
    sightings.boxed()
}
