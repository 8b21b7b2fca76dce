//! Gives an API call a snapshot, which is a copy of the scheduler's cached fleet, so that a preview
//! need not list the clusters' objects itself.
//!
//! The scheduler first catches up with the watch of clusters, then waits for the inventory (nodes,
//! pods and other objects) that the call needs, and last reads the latest reservations, which are
//! the space for pods that applications hold in each cluster.

use std::collections::BTreeMap;

use skerry_model::{ClusterName, inventory::InventoryKinds};
use skerry_placement::fleet::Fleet;

use super::{Action, FleetRefresh, Request, Scheduler, catch_up::AfterCatchUp, machine::Activity};

/// Tells one request for a snapshot from the others. The scheduler's caller chooses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotId(pub u64);

/// The kinds of inventory that must have been listed before a snapshot is taken.
#[derive(Clone, Debug)]
pub enum InventoryNeeds {
    InEveryCluster(InventoryKinds),
    ByCluster(BTreeMap<ClusterName, InventoryKinds>),
}

impl InventoryNeeds {
    fn by_cluster<'a>(
        &'a self,
        fleet: &'a Fleet,
    ) -> Box<dyn Iterator<Item = (&'a ClusterName, InventoryKinds)> + 'a> {
        match self {
            Self::InEveryCluster(kinds) if kinds.is_empty() => Box::new(std::iter::empty()),
            Self::InEveryCluster(kinds) => {
                Box::new(fleet.snapshots.keys().map(|name| (name, *kinds)))
            }
            Self::ByCluster(needs) => Box::new(needs.iter().map(|(name, kinds)| (name, *kinds))),
        }
    }
}

/// A request for a snapshot that has not been answered yet.
pub(super) struct SnapshotRequest {
    pub id: SnapshotId,
    needs: InventoryNeeds,
}

impl Scheduler {
    pub(super) fn on_snapshot_requested(
        &mut self,
        id: SnapshotId,
        needs: InventoryNeeds,
    ) -> Activity {
        self.start_catch_up(AfterCatchUp::Snapshot(SnapshotRequest { id, needs }))
    }

    /// Asks for the inventory that the request needs, and keeps the request until that is listed.
    pub(super) fn subscribe_for_snapshot(&mut self, request: SnapshotRequest) -> Activity {
        let needs = request.needs.by_cluster(&self.cache.fleet);
        let needs: Vec<_> = needs.map(|(name, kinds)| (name.clone(), kinds)).collect();
        for (name, kinds) in needs {
            if self.cache.subscribe(&name, kinds, self.now) {
                self.subscriptions_reviewed = self.now.instant;
            }
        }
        self.snapshot_requests.push(request);
        self.finish_activity()
    }

    /// Asks for the latest reservations, if any request no longer waits for a cluster.
    pub(super) fn refresh_for_ready_snapshots(&mut self) -> Activity {
        let mut ready = Vec::new();
        self.snapshot_requests.retain(|request| {
            let mut needs = request.needs.by_cluster(&self.cache.fleet);
            let must_wait = needs.any(|(name, kinds)| self.cache.is_awaited(name, kinds, self.now));
            if !must_wait {
                ready.push(request.id);
            }
            must_wait
        });
        if ready.is_empty() {
            return Activity::Idle;
        }
        let versions = self.cache.versions_to_refresh();
        self.request(Request::RefreshFleet(versions));
        Activity::RefreshingForSnapshots(ready)
    }

    pub(super) fn send_snapshots(
        &mut self,
        ids: Vec<SnapshotId>,
        refresh: FleetRefresh,
    ) -> Activity {
        if let Err(error) = self.apply_refresh(refresh) {
            self.report_error(error);
            self.actions
                .extend(ids.into_iter().map(Action::RefuseSnapshot));
            return Activity::Idle;
        }
        for id in ids {
            let fleet = self.cache.fleet.clone();
            self.actions.push(Action::SendSnapshot { id, fleet });
        }
        Activity::Idle
    }
}
