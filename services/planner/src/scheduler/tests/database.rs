//! An in-memory database that answers the scheduler's requests, and fails as a test arranges.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::SignedDuration;
use skerry_model::{
    AppId, ClusterName,
    feed::Cursor,
    plan::{
        failover_clock::{FailoverClock, Outage},
        planning_failure::PlanningFailure,
    },
    spec::{controls::Controls, distances::Distances},
};
use skerry_store::{
    Error,
    planner::{
        planning_inputs::UnreadableInput,
        reservations::{Ledger, Versions},
        settings::StoredKindRules,
    },
};

use super::harness::{SYNCED, deployment};
use crate::scheduler::{
    Commit, ErrorKind, FleetRefresh, ListedApplication, Request, RequestError, Response,
    StoredApplication, StoredApplications,
};

/// What the scheduler has stored, and the errors that a test has arranged.
#[derive(Default)]
pub struct Database {
    pub applications: BTreeMap<AppId, StoredApplication>,
    pub failures: BTreeMap<AppId, PlanningFailure>,
    /// Only the versions of ledgers are kept, and not their reservations.
    pub ledger_versions: Versions,
    clocks: BTreeMap<ClusterName, FailoverClock>,
    /// Every request fails.
    pub is_down: bool,
    /// The head of the feed of clusters. The scheduler is only ever told of revision 0.
    pub clusters_revision: i64,
    /// A newer release has written these applications' rows.
    pub unreadable: BTreeSet<AppId>,
    /// A commit with a placement of one of these fails.
    pub unstorable: BTreeSet<AppId>,
    /// Another replica claims room in these clusters just before the next commit.
    pub competing_claims: Vec<ClusterName>,
    pub conflicts: usize,
}

impl Database {
    pub fn answer(&mut self, request: Request) -> Response {
        match request {
            Request::DrainFleetEvents { .. } => Response::Drained,
            Request::ReadFleetCursor { .. } => Response::FleetCursor(Some(Cursor {
                revision: self.clusters_revision,
                ..SYNCED.cursor
            })),
            Request::ListApplications => Response::ApplicationList(self.if_up(Self::list)),
            Request::ReadControls => Response::Controls(self.if_up(|_| Controls::default())),
            Request::AdvanceFailoverClocks(outages) => {
                Response::FailoverClocks(self.if_up(|database| database.advance_clocks(outages)))
            }
            Request::ListExpiredHistories => Response::ExpiredHistories(self.if_up(|_| Vec::new())),
            Request::ReadRetention => {
                Response::Retention(self.if_up(|_| Controls::default().retention))
            }
            Request::DeleteExpiredRecords | Request::PruneHistory { .. } => {
                Response::Done(self.if_up(|_| ()))
            }
            Request::RefreshFleet(known) => Response::FleetRefreshed(self.refresh(&known)),
            Request::LoadApplications(ids) => {
                Response::Applications(self.if_up(|database| database.load(&ids)))
            }
            Request::MeasureManifests(_) => Response::ManifestBytes(Ok(0)),
            Request::LoadManifests {
                applications,
                ledger_versions,
            } => {
                let ids = applications.iter().map(|stored| stored.id());
                let manifests = ids.map(|id| (id.clone(), Ok(vec![deployment(id)])));
                Response::Manifests {
                    manifests: Ok(manifests.collect()),
                    refresh: self.refresh(&ledger_versions),
                }
            }
            Request::LoadKindRules(_) => Response::KindRules(Ok(StoredKindRules::default())),
            Request::LoadEarlierManifests(_) => Response::EarlierManifests(Ok(BTreeMap::new())),
            Request::Commit(commit) => Response::Committed(self.commit(commit)),
            Request::StoreFailures { failures, .. } => {
                for failure in failures {
                    self.failures.insert(failure.application.clone(), failure);
                }
                Response::Done(Ok(()))
            }
        }
    }

    fn if_up<T>(&mut self, query: impl FnOnce(&mut Self) -> T) -> Result<T, RequestError> {
        if self.is_down {
            return Err(Error::Lapsed.into());
        }
        Ok(query(self))
    }

    fn list(&mut self) -> Vec<ListedApplication> {
        let listed = self.applications.values().map(|stored| ListedApplication {
            id: stored.id().clone(),
            is_edited: stored.is_edited(),
        });
        listed.collect()
    }

    /// The scheduler asks once a second, so each call counts one second.
    fn advance_clocks(&mut self, outages: Vec<Outage>) -> Vec<FailoverClock> {
        for outage in outages {
            let entry = self.clocks.entry(outage.cluster.clone());
            entry
                .and_modify(|clock| clock.counted += SignedDuration::from_secs(1))
                .or_insert(FailoverClock {
                    cluster: outage.cluster,
                    lost_time: outage.lost_time,
                    applications: outage.applications,
                    counted: SignedDuration::ZERO,
                });
        }
        self.clocks.values().cloned().collect()
    }

    fn refresh(&mut self, known: &Versions) -> FleetRefresh {
        let mut ledgers = BTreeMap::new();
        for (cluster, known_version) in known {
            let version = self.ledger_versions.get(cluster).copied().unwrap_or(0);
            if version != *known_version {
                let reservations = BTreeMap::new();
                let ledger = Ledger {
                    version,
                    reservations,
                };
                ledgers.insert(cluster.clone(), ledger);
            }
        }
        FleetRefresh {
            controls: self.if_up(|_| Controls::default()),
            distances: self.if_up(|_| Distances::default()),
            ledgers: self.if_up(|_| ledgers),
        }
    }

    fn load(&self, ids: &[AppId]) -> StoredApplications {
        let mut loaded = StoredApplications::default();
        for id in ids {
            let mut stored = self.applications[id].clone();
            if self.unreadable.contains(id) {
                loaded.unreadable.push(UnreadableInput {
                    id: id.clone(),
                    is_edited: stored.is_edited(),
                    uid: stored.application.uid,
                    generation: stored.application.generation,
                    error: Error::NotUnderstood("it needs a newer release".into()),
                });
            } else {
                stored.has_failure = self.failures.contains_key(id);
                loaded.readable.push(Arc::new(stored));
            }
        }
        loaded
    }

    fn commit(&mut self, commit: Commit) -> Result<BTreeSet<ClusterName>, RequestError> {
        for cluster in self.competing_claims.drain(..) {
            *self.ledger_versions.entry(cluster).or_default() += 1;
        }
        let mut conflicts = BTreeSet::new();
        for (cluster, planned) in &commit.ledger_versions {
            if self.ledger_versions.get(cluster).unwrap_or(&0) != planned {
                conflicts.insert(cluster.clone());
            }
        }
        if !conflicts.is_empty() {
            self.conflicts += 1;
            return Ok(conflicts);
        }
        let mut placements = commit.placements.iter();
        if placements.any(|placement| self.unstorable.contains(&placement.application)) {
            return Err(RequestError {
                kind: ErrorKind::Other,
                message: "the row is too large".into(),
            });
        }
        for (cluster, planned) in commit.ledger_versions {
            self.ledger_versions.insert(cluster, planned + 1);
        }
        for id in &commit.recovered {
            self.failures.remove(id);
        }
        for placement in commit.placements {
            let stored = self.applications.get_mut(&placement.application).unwrap();
            stored.last_decision = placement.decision.number;
            stored.placement = Some(Arc::unwrap_or_clone(placement));
        }
        Ok(BTreeSet::new())
    }
}
