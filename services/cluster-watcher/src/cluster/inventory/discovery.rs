//! Follows the kinds that a member cluster serves, and which of them its `edit` ClusterRole covers.
//! The two are combined and reported as if they were one watch, as part of the inventory: what the
//! planner knows of the cluster.
//!
//! The role matters because it limits the kinds that a user with Skerry's editor role may apply.

use std::{future::ready, time::Duration};

use async_stream::stream;
use futures::{
    StreamExt,
    stream::{BoxStream, select},
};
use serde::Deserialize;
use skerry_member::{Decoded, Error, Parts, WATCH_GRACE, WatchEvent, WatchScope};
use skerry_model::{
    ClusterName, hash,
    inventory::{InventoryObject, ServedApiVersion},
    kubernetes::edit_role::EditRole,
    names::object::ApiKind,
    text,
};
use skerry_runtime::{Backoff, Now};
use tokio::time::{Instant, sleep, timeout};

use super::item::InventoryItem;
use crate::{
    GroupKind,
    cluster::retry_watch::{WatchStream, WatchedCluster},
};

/// How often discovery is read when no CRD changes, since an aggregated API can still come or go.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(300);
/// How often discovery is read while it marks some API as stale.
const STALE_DISCOVERY_INTERVAL: Duration = Duration::from_secs(30);
/// How long the API server is given to add a new CRD's kind to discovery.
const CRD_PROPAGATION_DELAY: Duration = Duration::from_secs(1);
/// Up to this many changes to CRDs that have already arrived lead to only one read of discovery.
const MAX_COALESCED_CRD_CHANGES: usize = 4096;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(15);
/// How long the first listing waits for the role, so that the planner takes in both as one change.
const MAX_WAIT_FOR_ROLE: Duration = Duration::from_secs(1);

/// A new value from one of the two sources that are combined.
enum Update {
    /// The served APIs, or the error with which discovery keeps failing.
    Served(Result<Vec<ServedApiVersion>, Error>),
    /// The `edit` role. `None` while it cannot be read.
    Role(Option<EditRole>),
}

/// Lists the served APIs, and lists them again whenever they or the `edit` role change.
pub(super) fn watch_served_apis(cluster: &WatchedCluster) -> WatchStream<InventoryItem> {
    let mut updates = select(poll_discovery(cluster.clone()), watch_edit_role(cluster));
    let events = stream! {
        let mut served = None;
        let mut role = None;
        let mut awaits_role = true;
        loop {
            let update = if awaits_role && served.is_some() {
                let update = timeout(MAX_WAIT_FOR_ROLE, updates.next()).await;
                update.unwrap_or(Some(Update::Role(None)))
            } else {
                updates.next().await
            };
            match update {
                Some(Update::Served(Ok(versions))) => served = Some(versions),
                Some(Update::Served(Err(error))) => {
                    served = None;
                    yield WatchEvent::Lost(error);
                }
                Some(Update::Role(found)) => {
                    role = found;
                    awaits_role = false;
                }
                None => break,
            }
            if awaits_role {
                continue;
            }
            if let Some(versions) = &served {
                let items = versions.iter().map(|version| to_item(version, role.as_ref()));
                yield WatchEvent::Listed(items.collect());
                yield WatchEvent::Current;
            }
        }
    };
    events.boxed()
}

/// Makes the inventory's entry for one API version. If the `edit` role is known, the entry says for
/// each namespaced kind whether the role covers it.
fn to_item(version: &ServedApiVersion, role: Option<&EditRole>) -> InventoryItem {
    let group = ApiKind::new(&version.group_version, "").group;
    let mut version = version.clone();
    for kind in &mut version.resources {
        // The plural name is left out of the entry, because the planner has no use for it.
        let plural = std::mem::take(&mut kind.name);
        kind.editable = match role {
            Some(role) if kind.namespaced => Some(role.covers(&group, &plural)),
            _ => None,
        };
    }
    InventoryObject::Served(version.into()).into()
}

/// Reads the cluster's discovery at intervals, and whenever a CRD changes.
fn poll_discovery(cluster: WatchedCluster) -> BoxStream<'static, Update> {
    let crd_kind = GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition");
    let scope = WatchScope {
        parts: Parts::Metadata,
        ..WatchScope::default()
    };
    let mut crd_changes = cluster
        .watch(crd_kind, scope, drop)
        .filter(|event| ready(!matches!(event, WatchEvent::Current)))
        .ready_chunks(MAX_COALESCED_CRD_CHANGES);

    let updates = stream! {
        let mut backoff = Backoff::default();
        let mut failing_since = None;
        loop {
            match Box::pin(cluster.member.served()).await {
                Ok(versions) => {
                    let interval = if versions.iter().any(|version| version.stale) {
                        STALE_DISCOVERY_INTERVAL
                    } else {
                        discovery_interval(&cluster.name)
                    };
                    yield Update::Served(Ok(versions));
                    backoff = Backoff::default();
                    failing_since = None;
                    _ = timeout(interval, crd_changes.next()).await;
                    sleep(CRD_PROPAGATION_DELAY).await;
                }
                Err(error) => {
                    tracing::debug!(
                        cluster = %cluster.name,
                        error = text::sanitize(&error.to_string()),
                        "discovery failed"
                    );
                    // A short failure is not reported, so the last listing stays in use.
                    if failing_since.get_or_insert_with(Instant::now).elapsed() > WATCH_GRACE {
                        yield Update::Served(Err(error));
                    }
                    sleep(backoff.next_delay(MAX_RETRY_DELAY, &cluster.name, Now::read())).await;
                }
            }
        }
    };
    updates.boxed()
}

/// Watches the `edit` ClusterRole. A role that is missing or malformed counts as one with no rules.
fn watch_edit_role(cluster: &WatchedCluster) -> BoxStream<'static, Update> {
    // Only editors need the role, so a failure of this watch must not count against the cluster's
    // health. A separate `WatchedCluster` keeps it out of the failed watches.
    let unreported = WatchedCluster::new(cluster.member.clone(), cluster.name.clone());
    let kind = GroupKind::new(EditRole::GROUP, EditRole::KIND);
    let scope = WatchScope {
        fields: format!("metadata.name={}", EditRole::NAME),
        ..WatchScope::default()
    };
    let mut events = unreported.watch(kind, scope, read_edit_role);

    let updates = stream! {
        let mut role = EditRole::default();
        let mut is_current = false;
        while let Some(event) = events.next().await {
            match event {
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
    updates.boxed()
}

fn read_edit_role(decoded: Decoded) -> EditRole {
    EditRole::deserialize(decoded.object.data).unwrap_or_default()
}

/// Each cluster has its own interval, between half of `DISCOVERY_INTERVAL` and all of it. Clusters
/// that were listed together, as after a restart, then do not all read their discovery together.
fn discovery_interval(cluster: &ClusterName) -> Duration {
    let thousandths = 500 + hash::stable([cluster.as_str()]) % 500;
    DISCOVERY_INTERVAL * thousandths as u32 / 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_read_their_discovery_at_times_that_are_spread_over_half_of_the_interval() {
        let mut by_half_minute = [0; 10];
        for number in 0..1000 {
            let interval = discovery_interval(&format!("c{number}").parse().unwrap());
            by_half_minute[interval.as_secs() as usize / 30] += 1;
        }
        assert_eq!(by_half_minute[..5], [0; 5]);
        assert!(by_half_minute[5..].iter().all(|count| *count > 100));
    }
}
