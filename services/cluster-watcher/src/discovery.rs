//! Follows the kinds that a member serves, and which of them its `edit` role covers.

use std::time::Duration;

use async_stream::stream;
use futures::{
    StreamExt,
    stream::{BoxStream, select},
};
use serde::Deserialize;
use skerry_member::{Decoded, Error, Parts, WATCH_GRACE, WatchEvent, WatchScope};
use skerry_model::{
    edit_role::EditRole,
    inventory::{InventoryObject, ServedApiVersion},
    object::ApiKind,
    text,
};
use skerry_runtime::follow::Backoff;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    inventory::Found,
    persist::{GroupKind, WatchedCluster, keep_watching},
};

/// An aggregated API can come or go with no change to any CRD.
const REDISCOVER: Duration = Duration::from_secs(300);
/// How soon discovery is read again while it marks some API as stale.
const REDISCOVER_STALE: Duration = Duration::from_secs(30);
/// How long the first listing waits for the role, so that the planner takes in both as one change.
const ROLE_PATIENCE: Duration = Duration::from_secs(1);

enum Update {
    Kinds(Result<Vec<ServedApiVersion>, Error>),
    /// `None` while it cannot be read.
    Role(Option<EditRole>),
}

pub(crate) fn follow(source: WatchedCluster) -> BoxStream<'static, WatchEvent<Found>> {
    let mut updates = select(served_kinds(source.clone()), edit_roles(&source));
    let sightings = stream! {
        let mut served = None;
        let mut role = None;
        let mut awaits_role = true;
        loop {
            let update = if awaits_role && served.is_some() {
                timeout(ROLE_PATIENCE, updates.next()).await.unwrap_or(Some(Update::Role(None)))
            } else {
                updates.next().await
            };
            match update {
                Some(Update::Kinds(Ok(kinds))) => served = Some(kinds),
                Some(Update::Kinds(Err(error))) => {
                    served = None;
                    yield WatchEvent::Lost(error);
                }
                Some(Update::Role(found)) => {
                    role = found;
                    awaits_role = false;
                }
                None => break,
            }
            if let Some(served) = served.as_ref().filter(|_| !awaits_role) {
                yield WatchEvent::Listed(served.iter().map(|version| fact(version, role.as_ref()).into()).collect());
                yield WatchEvent::Current;
            }
        }
    };
    sightings.boxed()
}

fn fact(served: &ServedApiVersion, role: Option<&EditRole>) -> InventoryObject {
    let group = ApiKind::new(&served.group_version, "").group;
    let mut served = served.clone();
    for kind in &mut served.resources {
        // The planner has no use for the plural.
        let plural = std::mem::take(&mut kind.name);
        kind.editable = role
            .filter(|_| kind.namespaced)
            .map(|role| role.covers(&group, &plural));
    }
    InventoryObject::Served(served.into())
}

/// Lists the served kinds, and again whenever a CRD changes.
fn served_kinds(source: WatchedCluster) -> BoxStream<'static, Update> {
    let kind = GroupKind {
        group: "apiextensions.k8s.io".into(),
        kind: "CustomResourceDefinition".into(),
    };
    let scope = WatchScope {
        parts: Parts::Metadata,
        ..WatchScope::default()
    };
    let definitions = keep_watching(source.clone(), kind, scope, drop);
    let mut changes = definitions
        .filter(|it| std::future::ready(!matches!(it, WatchEvent::Current)))
        .ready_chunks(4096);
    let listings = stream! {
        let mut backoff = Backoff::default();
        let mut failing_since = None;
        loop {
            match source.member.served().await {
                Ok(served) => {
                    let pause = if served.iter().any(|it| it.stale) { REDISCOVER_STALE } else { REDISCOVER };
                    yield Update::Kinds(Ok(served));
                    backoff = Backoff::default();
                    failing_since = None;
                    _ = timeout(pause, changes.next()).await;
                    // The API server takes a moment to list a new kind.
                    sleep(Duration::from_secs(1)).await;
                }
                Err(error) => {
                    tracing::debug!(cluster = %source.cluster, error = text::sanitize(&error.to_string()), "discovery failed");
                    if failing_since.get_or_insert_with(Instant::now).elapsed() > WATCH_GRACE {
                        yield Update::Kinds(Err(error));
                    }
                    sleep(backoff.pause_for(Duration::from_secs(15))).await;
                }
            }
        }
    };
    listings.boxed()
}

fn edit_roles(source: &WatchedCluster) -> BoxStream<'static, Update> {
    // Only editors need the role, so this watch has a source of its own, and does not count in the cluster's health.
    let source = WatchedCluster::new(source.member.clone(), source.cluster.clone());
    let kind = GroupKind {
        group: EditRole::GROUP.into(),
        kind: EditRole::KIND.into(),
    };
    let scope = WatchScope {
        fields: format!("metadata.name={}", EditRole::NAME),
        ..WatchScope::default()
    };
    let read = |decoded: Decoded| EditRole::deserialize(decoded.object.data).unwrap_or_default();
    let mut sightings = keep_watching(source, kind, scope, read);
    let roles = stream! {
        let mut role = EditRole::default();
        let mut is_current = false;
        while let Some(sighting) = sightings.next().await {
            match sighting {
                WatchEvent::Listed(mut found) => role = found.pop().unwrap_or_default(),
                WatchEvent::Changed(found) => role = found,
                WatchEvent::Gone(_) => role = EditRole::default(),
                WatchEvent::Current => is_current = true,
                WatchEvent::Lost(_) => {
                    is_current = false;
                    yield Update::Role(None);
                }
            }
            if is_current {
                yield Update::Role(Some(role.clone()));
            }
        }
    };
    roles.boxed()
}
