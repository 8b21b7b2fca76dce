//! Keeps the reservations in the planner's copy of the fleet in step with the stored ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_model::{
    AppId, ClusterName,
    assignment::Placement,
    decision::Target,
    setting::{Setting, SettingValue},
    workload::{Contents, Reservation},
};
use skerry_placement::fleet::Fleet;
use skerry_runtime::ServiceError;
use skerry_store::{Error, Store, reservations::Ledger};

use super::FleetCache;

/// No stored ledger has this version, so one that is said to be at it is read in full.
const UNREAD: i64 = -1;

/// A change to one application's reservation in one cluster. `None` is no reservation.
pub(in crate::plan) struct Claim {
    pub cluster: ClusterName,
    pub before: Option<Reservation>,
    pub after: Option<Reservation>,
}

impl Claim {
    /// Takes a placement's room at once, so that the next application in the batch finds it taken. With no `contents`
    /// the decision is the one before, and a Job that has started is all that can change.
    pub fn take(
        fleet: &mut Fleet,
        before: Option<&Placement>,
        next: &Placement,
        contents: Option<&Contents>,
    ) -> Vec<Self> {
        let id = &next.application;
        let nothing = Target::default();
        let targets = [
            before.map_or(&nothing, |before| &before.decision.target),
            &next.decision.target,
        ];
        let mut held = BTreeMap::new();
        for name in targets.iter().flat_map(|target| &target.clusters) {
            if let Some(reservation) = fleet
                .snapshots
                .get(name)
                .and_then(|site| site.reservations().get(id))
            {
                held.entry(name).or_insert_with(|| reservation.clone());
            }
        }
        let changed = fleet.claim(
            id,
            targets,
            contents.map(|contents| &contents.workloads[..]),
            &next.assignments,
        );
        changed
            .into_iter()
            .map(|(cluster, after)| Self {
                before: held.remove(&cluster),
                cluster,
                after,
            })
            .collect()
    }
}

impl FleetCache {
    /// Reads what other replicas have written.
    pub async fn refresh(&mut self, store: &Store) -> Result<(), ServiceError> {
        for name in self.fleet.snapshots.keys() {
            self.versions.entry(name.clone()).or_insert(UNREAD);
        }
        let key = SettingValue::DISTANCES_KEY.to_owned();
        let (ledgers, distances, controls) = tokio::join!(
            store.ledgers(&self.versions),
            store.get::<Setting>(&key),
            store.controls()
        );
        self.set_controls(controls?);
        match distances {
            Err(Error::NotUnderstood(message)) => self.distances_error = Some(message),
            distances => {
                self.fleet.distances = distances?.map(Setting::into_distances).unwrap_or_default();
                self.distances_error = None;
            }
        }
        for (
            name,
            Ledger {
                version,
                reservations,
            },
        ) in ledgers?
        {
            let Some(site) = self.fleet.snapshots.get_mut(&name).map(Arc::make_mut) else {
                continue;
            };
            let mut all = BTreeMap::new();
            for (id, changed) in reservations {
                if let Some(reservation) = changed.or_else(|| site.reservations().get(&id).cloned())
                {
                    all.insert(id, reservation);
                }
            }
            site.set_reservations(all);
            self.versions.insert(name, version);
        }
        self.has_read_ledgers = true;
        self.update_outages();
        Ok(())
    }

    /// Notes that a commit has raised the version of each of these clusters' ledgers.
    pub fn on_claims_stored(&mut self, clusters: BTreeSet<&ClusterName>) {
        for name in clusters {
            if let Some(version) = self.versions.get_mut(name) {
                *version += 1;
            }
        }
    }

    /// Gives back the room of a step that was not stored. If it was stored after all, the next refresh brings it in.
    pub fn undo_claims(&mut self, id: &AppId, claims: Vec<Claim>) {
        for claim in claims {
            if let Some(site) = self.fleet.snapshots.get_mut(&claim.cluster) {
                Arc::make_mut(site).reserve(id, claim.before);
            }
        }
    }

    /// Has these clusters' ledgers read in full by the next refresh.
    pub fn distrust_ledgers<'a>(&mut self, clusters: impl IntoIterator<Item = &'a ClusterName>) {
        for name in clusters {
            self.versions.insert(name.clone(), UNREAD);
        }
    }
}
