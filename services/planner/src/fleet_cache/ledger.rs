//! Keeps what the planner's copy of the fleet knows of reservations in step with the stored ones.
//!
//! A reservation is the room, or space for pods, that one application holds in one cluster, and a
//! cluster's ledger is the stored list of them. The cache has each ledger's version and totals, and
//! the reservations of the applications that this planner process plans. The planner *assumes* a
//! reservation by putting it in the cache before it is stored, as kube-scheduler assumes a pod.

use std::{collections::BTreeMap, sync::Arc};

use skerry_model::{
    AppId, ClusterName,
    plan::{contents::Contents, decision::Target, placement::Placement, workload::Reservation},
};
use skerry_placement::fleet::Fleet;
use skerry_runtime::Now;
use skerry_store::planner::reservations::{Summaries, UNREAD_VERSION, Versions};

use super::FleetCache;

/// A change to one application's reservation in one cluster. `None` is no reservation.
pub(crate) struct ReservationChange {
    pub cluster: ClusterName,
    pub before: Option<Reservation>,
    pub after: Option<Reservation>,
}

impl ReservationChange {
    /// Reserves a placement's room in `fleet` at once, so that the next application in the batch
    /// counts it. `contents` has the workloads of a new decision. If it is `None`, the only possible
    /// change is that a Job has been created, and so no longer needs its reservation.
    pub fn assume(
        fleet: &mut Fleet,
        before: Option<&Placement>,
        next: &Placement,
        contents: Option<&Contents>,
    ) -> Vec<Self> {
        let id = &next.application;
        let no_target = Target::default();
        let former_target = before.map_or(&no_target, |before| &before.decision.target);
        let targets = [former_target, &next.decision.target];

        let mut former_reservations = BTreeMap::new();
        for name in targets.iter().flat_map(|target| target.reserved_clusters()) {
            if let Some(snapshot) = fleet.snapshots.get(name)
                && let Some(reservation) = snapshot.reservations().get(id)
            {
                former_reservations
                    .entry(name)
                    .or_insert_with(|| reservation.clone());
            }
        }
        let workloads = contents.map(|contents| &contents.workloads[..]);
        let changed = fleet.update_reservations(id, targets, workloads, &next.assignments);
        changed
            .into_iter()
            .map(|(cluster, after)| Self {
                before: former_reservations.remove(&cluster),
                cluster,
                after,
            })
            .collect()
    }
}

impl FleetCache {
    /// The cached version of every cluster's ledger, so that the store returns only newer ledgers.
    pub fn versions_to_refresh(&mut self) -> Arc<Versions> {
        let versions = Arc::make_mut(&mut self.ledger_versions);
        for name in self.fleet.snapshots.keys() {
            versions.entry(name.clone()).or_insert(UNREAD_VERSION);
        }
        self.ledger_versions.clone()
    }

    /// Takes in the summaries of ledgers that have changed.
    pub fn apply_ledgers(&mut self, summaries: Summaries, now: Now) {
        for (name, summary) in summaries {
            if let Some(snapshot) = self.fleet.snapshots.get_mut(&name) {
                Arc::make_mut(snapshot).ledger = summary;
                Arc::make_mut(&mut self.ledger_versions).insert(name, summary.version.number);
            }
        }
        self.has_read_ledgers = true;
        self.update_outages(now);
    }

    /// Replaces what is cached of an application's reservations by the `stored` ones. `former_clusters`
    /// must include every cluster in which it has a cached one. The ledgers' totals do not change,
    /// since they count the stored reservations already.
    pub fn set_reservations(
        &mut self,
        id: &AppId,
        former_clusters: &[ClusterName],
        stored: BTreeMap<ClusterName, Reservation>,
    ) {
        let gone = former_clusters.iter().map(|name| (name.clone(), None));
        let present = stored
            .into_iter()
            .map(|(name, reservation)| (name, Some(reservation)));
        for (name, reservation) in gone.chain(present) {
            if let Some(snapshot) = self.fleet.snapshots.get_mut(&name) {
                Arc::make_mut(snapshot).state.reserve(id, reservation);
            }
        }
    }

    /// Forgets the reservations of the applications that this process no longer plans.
    pub fn retain_reservations(&mut self, is_own: impl Fn(&AppId) -> bool) {
        for snapshot in self.fleet.snapshots.values_mut() {
            let reservations = Arc::make_mut(snapshot).state.reservations_mut();
            reservations.retain(|id, _| is_own(id));
        }
    }

    /// Takes back the assumed changes of a placement, and their part of the ledgers' totals, after
    /// its write has failed. If the write did commit, the application's next planning reads them.
    pub fn undo_changes(&mut self, id: &AppId, changes: Vec<ReservationChange>) {
        for change in changes {
            if let Some(snapshot) = self.fleet.snapshots.get_mut(&change.cluster) {
                Arc::make_mut(snapshot).reserve(id, change.before);
            }
        }
    }

    /// Has these clusters' ledgers read again by the next refresh.
    pub fn invalidate_ledgers<'a>(&mut self, clusters: impl IntoIterator<Item = &'a ClusterName>) {
        let versions = Arc::make_mut(&mut self.ledger_versions);
        for name in clusters {
            versions.insert(name.clone(), UNREAD_VERSION);
        }
    }

    /// Has every ledger read again by the next refresh.
    pub fn invalidate_all_ledgers(&mut self) {
        for version in Arc::make_mut(&mut self.ledger_versions).values_mut() {
            *version = UNREAD_VERSION;
        }
    }
}
