//! Keeps a watch going: after any error it says that sight is lost, waits, and lists again.

use std::{fmt, time::Duration};

use async_stream::stream;
use futures::{StreamExt, stream::BoxStream};
use serde_json::Value;
use skerry_member::{Member, ObjectMeta, Scope, Sighting};
use skerry_model::{ClusterName, ObjectKey, observation::Sight, text};
use skerry_runtime::follow::Backoff;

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

/// `None` means that the kind is unknown until its next listing.
pub(crate) fn keep_watching<T: Send + 'static>(
    member: Member,
    cluster: ClusterName,
    kind: GroupKind,
    scope: Scope,
    reduce: impl Fn(ObjectMeta, Value) -> T + Clone + Send + 'static,
) -> BoxStream<'static, (GroupKind, Option<Sighting<T>>)> {
    let sightings = stream! {
        let (mut backoff, mut logged) = (Backoff::default(), None);
        loop {
            let started = tokio::time::Instant::now();
            let error = match member.resolve_any(&kind.group, &kind.kind).await {
                Ok(Some(resource)) => {
                    let mut sightings = member.watch(&resource, &scope, reduce.clone());
                    let error = loop {
                        match sightings.next().await.transpose() {
                            Ok(Some(sighting)) => yield (kind.clone(), Some(sighting)),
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
            if let Some(error) = error.filter(|error| logged.as_ref() != Some(error)) {
                tracing::warn!(%cluster, %kind, error = text::foreign(&error), "a watch failed");
                logged = Some(error);
            }
            if started.elapsed() > Duration::from_secs(60) {
                backoff = Backoff::default();
            }
            tokio::time::sleep(backoff.pause_for(Duration::from_secs(15))).await;
        }
    };
    sightings.boxed()
}
