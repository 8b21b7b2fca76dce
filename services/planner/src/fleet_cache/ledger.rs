//! Keeps the reservations in the planner's copy of the fleet in step with the stored ones.
//!
//! A reservation is the room, or space for pods, that one application holds in one cluster. Each
//! cluster's stored reservations form its ledger, whose version rises with each change, so that
//! planner replicas notice each other's writes. The scheduler assumes a reservation, by putting it
//! in the cache before it is stored, as kube-scheduler assumes a pod before binding.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_model::{
    AppId, ClusterName,
    plan::{contents::Contents, decision::Target, placement::Placement, workload::Reservation},
};
use skerry_placement::fleet::Fleet;
use skerry_runtime::Now;
use skerry_store::planner::reservations::{Ledger, Versions};

use super::FleetCache;

/// No stored ledger has this version, so a ledger that is said to be at it is read in full.
const UNREAD_VERSION: i64 = -1;

/// A change to one application's reservation in one cluster. `None` is no reservation.
pub(crate) struct Claim {
    pub cluster: ClusterName,
    pub before: Option<Reservation>,
    pub after: Option<Reservation>,
}

impl Claim {
    /// Reserves a placement's room in `fleet` at once, so that the next application in the batch
    /// finds it taken. With no `contents` the decision is unchanged, and only a Job that has
    /// started can change a reservation.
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
        for name in targets.iter().flat_map(|target| &target.clusters) {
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
    /// The version that the cache holds of every cluster's ledger, for a read of newer ones.
    pub fn versions_to_refresh(&mut self) -> Arc<Versions> {
        let versions = Arc::make_mut(&mut self.ledger_versions);
        for name in self.fleet.snapshots.keys() {
            versions.entry(name.clone()).or_insert(UNREAD_VERSION);
        }
        self.ledger_versions.clone()
    }

    /// Takes in the ledgers that were found at another version than the cache held.
    pub fn apply_ledgers(&mut self, ledgers: BTreeMap<ClusterName, Ledger>, now: Now) {
        for (name, ledger) in ledgers {
            let Some(snapshot) = self.fleet.snapshots.get_mut(&name).map(Arc::make_mut) else {
                continue;
            };
            let mut reservations = BTreeMap::new();
            for (id, changed) in ledger.reservations {
                let reservation = changed.or_else(|| snapshot.reservations().get(&id).cloned());
                if let Some(reservation) = reservation {
                    reservations.insert(id, reservation);
                }
            }
            snapshot.set_reservations(reservations);
            Arc::make_mut(&mut self.ledger_versions).insert(name, ledger.version);
        }
        self.has_read_ledgers = true;
        self.update_outages(now);
    }

    /// Notes that a commit has raised the version of each of these clusters' ledgers.
    pub fn on_claims_stored(&mut self, clusters: BTreeSet<&ClusterName>) {
        let versions = Arc::make_mut(&mut self.ledger_versions);
        for name in clusters {
            if let Some(version) = versions.get_mut(name) {
                *version += 1;
            }
        }
    }

    /// Gives back the room of a placement that was not stored. If it was stored after all, the
    /// next refresh brings its reservations in.
    pub fn undo_claims(&mut self, id: &AppId, claims: Vec<Claim>) {
        for claim in claims {
            if let Some(snapshot) = self.fleet.snapshots.get_mut(&claim.cluster) {
                Arc::make_mut(snapshot).reserve(id, claim.before);
            }
        }
    }

    /// Has these clusters' ledgers read in full by the next refresh.
    pub fn invalidate_ledgers<'a>(&mut self, clusters: impl IntoIterator<Item = &'a ClusterName>) {
        let versions = Arc::make_mut(&mut self.ledger_versions);
        for name in clusters {
            versions.insert(name.clone(), UNREAD_VERSION);
        }
    }

    /// Has every ledger read in full by the next refresh.
    pub fn invalidate_all_ledgers(&mut self) {
        for version in Arc::make_mut(&mut self.ledger_versions).values_mut() {
            *version = UNREAD_VERSION;
        }
    }
}
