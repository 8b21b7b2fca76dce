//! Watches the inventory of one member cluster, and keeps it for the planners' estimates. The
//! inventory is what scheduling depends on: nodes, pods, quotas, the served APIs and so on, each
//! trimmed.

mod admission;
mod discovery;
mod item;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures::StreamExt;
use skerry_estimate::{ClusterState, InventoryState};
use skerry_member::{Parts, WatchEvent, WatchScope};
use skerry_model::inventory::{InventoryKind, InventoryKinds, InventorySync};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_stream::StreamMap;

use self::item::{InventoryItem, ItemReader, published_kind};
pub(super) use self::store::InventoryStore;
use super::{
    list_limiter::{ListLimiter, ListPermit},
    pod_problems::PodProblems,
    publish::{LastContact, MAX_FIRST_HEADER_DELAY},
    retry_watch::{WatchStream, WatchedCluster},
    rooms::PendingRooms,
    subscriptions::Subscriptions,
};
use crate::GroupKind;

/// Keeps one watch for each wanted kind of inventory in one cluster, and stores what the watches
/// report.
pub(super) struct InventoryWatcher {
    cluster: WatchedCluster,
    store: InventoryStore,
    /// The kinds that the planners want.
    subscriptions: Subscriptions,
    /// The kinds that this cluster's own objects call for, whatever the planners want.
    implied_kinds: InventoryKinds,
    /// Where the cluster's room, or free capacity, goes to be stored.
    rooms: PendingRooms,
    /// Nothing has changed since the room was last counted.
    is_room_current: bool,
    /// Where the watch on pods records why a pod is not running.
    pod_problems: PodProblems,
    /// Wakes each time that the cluster answers a probe.
    contact_updates: watch::Receiver<LastContact>,
    /// The last value that was taken from `contact_updates`.
    last_contact: LastContact,
    /// Held until all kinds are listed, at first or after an outage, or until it expires.
    list_permit: Option<ListPermit>,
    watches: StreamMap<InventoryKind, WatchStream<InventoryItem>>,
    /// The header as it should be now.
    header: InventorySync,
    /// `None` until the first header is published.
    published: Option<PublishedHeader>,
    started: Instant,
}

/// The header as readers have it.
struct PublishedHeader {
    header: InventorySync,
    /// When the cluster had last answered, as readers were told.
    confirmed: Instant,
}

impl InventoryWatcher {
    pub fn new(
        cluster: WatchedCluster,
        store: InventoryStore,
        subscriptions: Subscriptions,
        rooms: PendingRooms,
        pod_problems: PodProblems,
        contact_updates: watch::Receiver<LastContact>,
        list_permit: ListPermit,
    ) -> Self {
        let last_contact = *contact_updates.borrow();
        Self {
            cluster,
            store,
            subscriptions,
            implied_kinds: InventoryKinds::new(),
            rooms,
            is_room_current: false,
            pod_problems,
            contact_updates,
            last_contact,
            list_permit: Some(list_permit),
            watches: StreamMap::new(),
            header: InventorySync::default(),
            published: None,
            started: Instant::now(),
        }
    }

    /// Never returns. The first watches start when the cluster first answers a probe.
    pub async fn run(mut self, list_limiter: &ListLimiter) {
        let mut growth = self.subscriptions.watch_growth();
        let estimator = self.store.registration.estimator.clone();
        loop {
            let permit_expires = self.list_permit.as_ref().map(|permit| permit.expires);
            tokio::select! {
                Ok(()) = self.contact_updates.changed() => self.on_contact(list_limiter).await,
                Ok(()) = growth.changed(), if !self.watches.is_empty() => {
                    self.sync_watches(&mut estimator.lock().await.state);
                }
                () = wait_until(permit_expires) => self.list_permit = None,
                Some((kind, event)) = self.watches.next() => {
                    self.on_watch_event(&mut estimator.lock().await.state, kind, event);
                }
            }
        }
    }

    /// Takes in that the cluster has answered a probe.
    async fn on_contact(&mut self, list_limiter: &ListLimiter) {
        let estimator = self.store.registration.estimator.clone();
        let mut contact = *self.contact_updates.borrow();
        // After an outage a watch may be dead without knowing it, so all are started again. An
        // outage often ends for many clusters at once, so they take turns.
        if contact.outages != self.last_contact.outages {
            self.stop_watches(&mut estimator.lock().await.state);
            self.list_permit = Some(list_limiter.acquire(&self.cluster.name).await);
            contact = *self.contact_updates.borrow();
        }
        self.last_contact = contact;
        self.sync_watches(&mut estimator.lock().await.state);
    }

    /// Ends every watch, and tells the readers that nothing is synced.
    fn stop_watches(&mut self, state: &mut ClusterState) {
        self.watches.clear();
        self.list_permit = None;
        self.header.synced_kinds.clear();
        state.set_inventory_state(InventoryState::Synced(self.header.synced_kinds));
        self.publish_header(false);
    }

    fn on_watch_event(
        &mut self,
        state: &mut ClusterState,
        kind: InventoryKind,
        event: WatchEvent<InventoryItem>,
    ) {
        // What such a quota covers depends on the cluster's default PriorityClass.
        if kind == InventoryKind::Quotas && has_quota_scoped_by_priority(&event) {
            self.implied_kinds |= InventoryKind::PriorityClasses;
        }

        match event {
            WatchEvent::Changed(item) => self.on_changed(state, item),
            WatchEvent::Gone(item) => {
                self.pod_problems.set(&item.key, None);
                if self.store.set(state, item.key, None) {
                    self.on_inventory_changed();
                }
            }
            WatchEvent::Listed(items) => {
                self.on_listed(state, kind, items);
                self.sync_watches(state);
            }
            WatchEvent::Current => {
                self.header.synced_kinds |= kind | published_kind(kind);
                self.sync_watches(state);
            }
            WatchEvent::Lost(_) => {
                self.header.synced_kinds -= kind | published_kind(kind);
                self.sync_watches(state);
            }
        }
    }

    fn on_changed(&mut self, state: &mut ClusterState, item: InventoryItem) {
        // If the object can no longer be read, its last readable version stays.
        let Some(object) = item.object else {
            return;
        };
        self.pod_problems.set(&item.key, item.pod_problem);
        if self.store.set(state, item.key, Some(object)) {
            self.on_inventory_changed();
        }

        let mut implied_kinds = self.implied_kinds.iter();
        if implied_kinds.any(|kind| !self.watches.contains_key(&kind)) {
            self.sync_watches(state);
        }
    }

    fn on_listed(
        &mut self,
        state: &mut ClusterState,
        kind: InventoryKind,
        items: Vec<InventoryItem>,
    ) {
        if kind == InventoryKind::Pods {
            self.pod_problems.clear();
        }
        let mut objects = Vec::with_capacity(items.len());
        for item in items {
            self.pod_problems.set(&item.key, item.pod_problem);
            objects.extend(item.object);
        }
        if self
            .store
            .replace_kind(state, published_kind(kind), objects)
        {
            self.on_inventory_changed();
        }
    }

    /// Tells the planners, within a second, that room may have changed.
    fn on_inventory_changed(&mut self) {
        self.is_room_current = false;
        self.header.revision += 1;
        if let Some(published) = &mut self.published {
            published.header.revision = self.header.revision;
            let header = published.header.clone();
            self.store.summary.renew_header(header, published.confirmed);
        }
    }

    /// Starts and stops watches to match the wanted kinds, and then brings the published header and
    /// the cluster's room up to date.
    fn sync_watches(&mut self, state: &mut ClusterState) {
        let wanted = self.subscriptions.wanted_in(&self.cluster.name) | self.implied_kinds;
        let mut to_watch = wanted;
        // The watch for images reports whole nodes, so it takes the place of the watch on nodes.
        if wanted.contains(InventoryKind::Images) {
            to_watch.remove(InventoryKind::Nodes);
        }
        let watched: InventoryKinds = self.watches.keys().copied().collect();
        let stopped = watched - to_watch;
        for kind in stopped {
            self.watches.remove(&kind);
        }
        for kind in to_watch - watched {
            self.watches.insert(kind, start_watch(&self.cluster, kind));
        }

        self.header.synced_kinds &= wanted;
        state.set_inventory_state(InventoryState::Synced(self.header.synced_kinds));
        let is_complete = self.header.synced_kinds == wanted;
        if is_complete {
            self.list_permit = None;
        }
        self.publish_header(is_complete);
        self.count_room(state);
        for kind in stopped - wanted {
            self.store.replace_kind(state, kind, Vec::new());
        }
    }

    /// Publishes the header if it has changed or the cluster has answered again. The first one
    /// waits a while for `is_complete`, which says that all the wanted kinds are listed.
    fn publish_header(&mut self, is_complete: bool) {
        let confirmed = self.last_contact.time;
        let summary = &self.store.summary;
        match &self.published {
            None if !is_complete && self.started.elapsed() <= MAX_FIRST_HEADER_DELAY => return,
            Some(published) if published.header == self.header => {
                if published.confirmed == confirmed {
                    return;
                }
                summary.renew_header(self.header.clone(), confirmed);
            }
            _ => summary.set_header_as_of(self.header.clone(), confirmed),
        }
        self.published = Some(PublishedHeader {
            header: self.header.clone(),
            confirmed,
        });
    }

    /// Adds up the cluster's nodes and pods, if any may have changed. This is not called for a
    /// change to a single node or pod. Such a change is counted at the next health probe, which
    /// bounds how often the count runs.
    fn count_room(&mut self, state: &ClusterState) {
        let needed = InventoryKind::Nodes | InventoryKind::Pods;
        if self.is_room_current || !self.header.synced_kinds.is_superset(needed) {
            return;
        }
        let room = state.inventory().total_room();
        self.rooms.set(self.cluster.name.clone(), room);
        self.is_room_current = true;
    }
}

/// Waits until the deadline, or for ever if there is none.
async fn wait_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Whether an event from the watch on quotas has one that is scoped by priority class.
fn has_quota_scoped_by_priority(event: &WatchEvent<InventoryItem>) -> bool {
    match event {
        WatchEvent::Listed(quotas) => quotas.iter().any(InventoryItem::is_priority_scoped_quota),
        WatchEvent::Changed(quota) => quota.is_priority_scoped_quota(),
        _ => false,
    }
}

fn start_watch(cluster: &WatchedCluster, kind: InventoryKind) -> WatchStream<InventoryItem> {
    let mut scope = WatchScope {
        parts: Parts::All,
        ..WatchScope::default()
    };
    match kind {
        InventoryKind::Discovery => return discovery::watch_served_apis(cluster),
        InventoryKind::AdmissionPlugins => return admission::probe_plugins(cluster.clone()),
        InventoryKind::Pods => scope.fields = "status.phase!=Succeeded,status.phase!=Failed".into(),
        InventoryKind::Namespaces => scope.parts = Parts::Metadata,
        _ => {}
    }
    let api_kind = kind.api_kind();
    let group_kind = GroupKind::new(api_kind.group, api_kind.kind);
    let reader = Arc::new(ItemReader::new(cluster.name.clone(), kind));
    cluster.watch(group_kind, scope, move |decoded| reader.read(decoded))
}
