//! What a planner asks of the cluster-watcher that watches a cluster, and what it is told.
//!
//! A cluster's *ledger* is the stored list of its *reservations*: the room, or space for pods, that
//! each application holds there. Only planners read and write ledgers. Each request names a version
//! of the ledger, by which the cluster-watcher keeps its copy current.

use std::sync::Arc;

use skerry_model::{
    AppId, ClusterName,
    plan::{ledger::LedgerVersion, workload::Reservation},
};

use crate::{
    step::{Reply, Start, Step},
    subject::Subject,
};

/// Some steps to take for one application in one cluster. It reserves nothing.
#[derive(Clone)]
pub struct Question {
    pub cluster: ClusterName,
    /// The answer must reflect this version of the ledger, or a later one.
    pub ledger: LedgerVersion,
    /// For a forecast, the reservations to take in place of the stored ones.
    pub supposed: Vec<(AppId, Option<Reservation>)>,
    pub subject: Arc<Subject>,
    pub start: Start,
    pub steps: Vec<Step>,
}

/// What came of a [`Question`].
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// A reply to each step, as of this version of the ledger.
    Replies {
        ledger: LedgerVersion,
        replies: Vec<Reply>,
    },
    /// The cluster-watcher's copy of the ledger is out of date. Ask again, and send the ledger.
    NeedsLedger,
    /// No cluster-watcher answered for the cluster, or its inventory is not current.
    Unavailable,
    /// A bug stopped the estimate. This is the message of the panic.
    Failed(String),
}

/// The changes that one transaction is about to make to one cluster's ledger. The transaction has
/// locked the ledger, so no other can change it until this one ends.
#[derive(Clone)]
pub struct Hold {
    pub cluster: ClusterName,
    /// The version that is locked.
    pub from: LedgerVersion,
    /// The version that the ledger will have if the transaction commits.
    pub to: LedgerVersion,
    /// In the order in which they take room.
    pub claims: Vec<Claim>,
}

/// A change to one application's reservation.
#[derive(Clone)]
pub struct Claim {
    pub application: AppId,
    /// `None` releases the reservation.
    pub reservation: Option<Reservation>,
    /// Set if the claim is to be granted only if its replicas still fit.
    pub check: Option<RoomCheck>,
}

/// What is needed to see whether a claim's replicas fit, by the rules that they were placed by.
#[derive(Clone)]
pub struct RoomCheck {
    pub subject: Arc<Subject>,
    pub start: Start,
    /// The steps to take first, which hold workloads to nodes with some labels.
    pub steps: Vec<Step>,
    /// Whether the decision counted on the cluster's node autoscaler to add room.
    pub is_elastic: bool,
}
