//! The calls that the scheduler has its caller make, mostly to the database, and their results.
//!
//! *Shards* are the fixed parts of the applications that planner replicas lease. A cluster's
//! *ledger* is the stored, versioned list of the space for pods that applications have reserved
//! there. A *failover clock* counts how long a cluster has been unreachable.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use skerry_estimate::{Answer, Question};
use skerry_kinds::manifest::Manifest;
use skerry_model::{
    AppId, Digest, RevisionNumber,
    feed::Cursor,
    names::shard::Shards,
    plan::{
        failover_clock::{FailoverClock, Outage},
        planning_failure::PlanningFailure,
    },
    spec::{
        controls::{Controls, Retention},
        distances::Distances,
    },
};
use skerry_runtime::ServiceError;
use skerry_store::{
    Error,
    planner::{
        reservations::{ReservationsByApplication, Summaries, Versions},
        settings::StoredKindRules,
    },
};
use tokio::time::Instant;

use super::{Commit, StoredApplication, StoredApplications};

/// A call that the scheduler waits for. Each names the [`Response`] that answers it.
pub enum Request {
    /// List the applications of all shards, in the order of their names. Answer `ApplicationList`.
    ListApplications,
    /// Read the fleet-wide switches. Answer `Controls`.
    ReadControls,
    /// Add the time that has passed to these outages' stored clocks. Answer `FailoverClocks`.
    AdvanceFailoverClocks(Vec<Outage>),

    /// List the applications with history beyond the stored retention. Answer `ExpiredHistories`.
    ListExpiredHistories,
    /// Delete old records of removed objects, old failover clocks, and unused lists of clusters.
    /// Answer `Done`.
    DeleteExpiredRecords,
    /// Read how much history is kept. Answer `Retention`.
    ReadRetention,
    /// Delete one application's expired history, if its shard is still held. Answer `Done`.
    PruneHistory { id: AppId, retention: Retention },

    /// Send the `Event::Clusters` and `Event::Inventory` that have already arrived. Go on with those
    /// that arrive meanwhile for no longer than this. Then answer `Drained`.
    DrainFleetEvents { at_most: Duration },
    /// Ask a cluster-watcher for the position of the latest change to clusters. Answer
    /// `FleetCursor` by the deadline.
    ReadFleetCursor { deadline: Instant },
    /// Read the controls, the region distances, and the summaries of those of these ledgers that
    /// are at another version. Answer `FleetRefreshed`.
    RefreshFleet(Arc<Versions>),

    /// Read all that bears on these applications' next placements. Answer `Applications`.
    LoadApplications(Vec<AppId>),
    /// Add up the sizes of these stored manifests. Answer `ManifestBytes`.
    MeasureManifests(Vec<(AppId, Digest)>),
    /// Read these applications' reservations and the manifests of their latest revisions, and
    /// meanwhile do as for `RefreshFleet`. Answer `Manifests`.
    LoadManifests {
        applications: Vec<Arc<StoredApplication>>,
        ledger_versions: Arc<Versions>,
    },
    /// Read the kind rules with these names, if they exist. Answer `KindRules`.
    LoadKindRules(BTreeSet<String>),
    /// Read the manifests of the application's `earlier_revisions`. Answer `EarlierManifests`.
    LoadEarlierManifests(Arc<StoredApplication>),
    /// Put these questions to the cluster-watchers, and send any ledger that they ask for. Answer
    /// `Estimates`.
    Estimate(Vec<Question>),
    /// Store a batch's results in one transaction, which holds their room as [`PlannedClaims`]
    /// describes. Answer `Committed`.
    ///
    /// [`PlannedClaims`]: super::PlannedClaims
    Commit(Box<Commit>),
    /// Store why these applications cannot be planned, if `shards` are still held. Answer `Done`.
    StoreFailures {
        shards: Shards,
        failures: Vec<PlanningFailure>,
    },
}

type Result<T> = std::result::Result<T, RequestError>;

/// The result of a [`Request`].
pub enum Response {
    Done(Result<()>),
    ApplicationList(Result<Vec<ListedApplication>>),
    Controls(Result<Controls>),
    FailoverClocks(Result<Vec<FailoverClock>>),
    ExpiredHistories(Result<Vec<AppId>>),
    Retention(Result<Retention>),
    Drained,
    /// `None` if no cluster-watcher answered in time.
    FleetCursor(Option<Cursor>),
    FleetRefreshed(FleetRefresh),
    Applications(Result<StoredApplications>),
    ManifestBytes(Result<usize>),
    Manifests {
        /// An inner error, such as a missing manifest, concerns only that application.
        manifests: Result<BTreeMap<AppId, Result<Vec<Manifest>>>>,
        reservations: Result<ReservationsByApplication>,
        refresh: FleetRefresh,
    },
    KindRules(Result<StoredKindRules>),
    EarlierManifests(Result<BTreeMap<RevisionNumber, Vec<Manifest>>>),
    /// An answer to each question, in order.
    Estimates(Result<Vec<Answer>>),
    /// After an error, the commit may or may not have been stored.
    Committed(Result<CommitOutcome>),
}

/// How a commit ended.
pub enum CommitOutcome {
    /// With the new summaries of the ledgers that it changed.
    Stored(Summaries),
    /// Nothing was stored, because the charge or some claim of each of these applications was refused.
    Refused(BTreeSet<AppId>),
}

/// One entry in the list of all applications.
#[derive(Clone, Debug)]
pub struct ListedApplication {
    pub id: AppId,
    /// A user's last change to it has not been planned.
    pub is_edited: bool,
}

/// The stored state of the fleet that other replicas may have changed. Each part is its own query.
pub struct FleetRefresh {
    pub controls: Result<Controls>,
    /// Empty if none are stored.
    pub distances: Result<Distances>,
    /// Whether any reservation has replicas that may be preempted.
    pub has_preemptible: Result<bool>,
    /// Only the ledgers that are at another version than the request gave.
    pub ledgers: Result<Summaries>,
}

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestError {
    pub kind: ErrorKind,
    pub message: String,
}

/// The kinds of failure that the scheduler treats differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Another replica has taken over one of the shards.
    Fenced,
    /// The database is unreachable, or rolled the transaction back in favour of another. That
    /// passes by itself, and says nothing about what was asked.
    Transient,
    /// A row holds something that this release does not know.
    NotUnderstood,
    /// Anything else, which the data in the request may have caused.
    Other,
}

impl From<ServiceError> for RequestError {
    fn from(error: ServiceError) -> Self {
        let kind = match &error {
            ServiceError::Store(Error::Fenced) => ErrorKind::Fenced,
            ServiceError::Store(Error::Lapsed) => ErrorKind::Transient,
            ServiceError::Store(Error::NotUnderstood(_)) => ErrorKind::NotUnderstood,
            ServiceError::Store(error) if error.is_outage() || error.is_conflict() => {
                ErrorKind::Transient
            }
            _ => ErrorKind::Other,
        };
        Self {
            kind,
            message: error.to_string(),
        }
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        ServiceError::Store(error).into()
    }
}
