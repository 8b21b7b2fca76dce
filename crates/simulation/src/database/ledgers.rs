//! The simulated ledgers, which hold the room that decisions have reserved in each cluster.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{AppId, ClusterName, plan::workload::Reservation};
use skerry_store::planner::reservations::{Claims, Ledger, Versions};

/// Every cluster's reservations.
#[derive(Default)]
pub struct Ledgers {
    /// A ledger that has never been written has no entry, and is at version 0.
    versions: Versions,
    reservations: BTreeMap<ClusterName, BTreeMap<AppId, Row>>,
}

/// One application's reservation in one cluster.
struct Row {
    /// The ledger's version when this was written.
    version: i64,
    reservation: Reservation,
}

impl Ledgers {
    /// The clusters whose ledgers are at another version than in `known`.
    pub fn changed_since(&self, known: &Versions) -> BTreeSet<ClusterName> {
        let mut changed = BTreeSet::new();
        for (cluster, version) in known {
            if self.version(cluster) != *version {
                changed.insert(cluster.clone());
            }
        }
        changed
    }

    /// Reads the ledgers that have changed. A reservation that the reader has already is `None`.
    pub fn read(&self, known: &Versions) -> BTreeMap<ClusterName, Ledger> {
        let mut ledgers = BTreeMap::new();
        for cluster in self.changed_since(known) {
            let mut ledger = Ledger {
                version: self.version(&cluster),
                reservations: BTreeMap::new(),
            };
            for (id, row) in self.reservations.get(&cluster).into_iter().flatten() {
                let is_new = row.version > known[&cluster] || ledger.version < known[&cluster];
                let reservation = is_new.then(|| row.reservation.clone());
                ledger.reservations.insert(id.clone(), reservation);
            }
            ledgers.insert(cluster, ledger);
        }
        ledgers
    }

    /// Stores the claims, and raises the version of each ledger that they name by one.
    pub fn write(&mut self, claims: Claims) {
        let clusters: BTreeSet<_> = claims.keys().map(|(cluster, _)| cluster).collect();
        for cluster in clusters {
            *self.versions.entry(cluster.clone()).or_default() += 1;
        }
        for ((cluster, id), claim) in claims {
            let version = self.version(&cluster);
            let rows = self.reservations.entry(cluster).or_default();
            if let Some(reservation) = claim {
                let row = Row {
                    version,
                    reservation,
                };
                rows.insert(id, row);
            } else {
                rows.remove(&id);
            }
        }
    }

    fn version(&self, cluster: &ClusterName) -> i64 {
        self.versions.get(cluster).copied().unwrap_or(0)
    }
}
