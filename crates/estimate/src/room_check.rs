//! Checks, just before a reservation is stored, that it still fits in the cluster. Other
//! reservations may have been stored since it was planned.
//!
//! A *reservation* lists one application's replicas in the cluster. Its *standby* entries say how
//! many it would have after each failure elsewhere.

use std::collections::BTreeSet;

use skerry_model::plan::{
    sharing::{Access, Failure},
    workload::{Reservation, Workload},
};

use crate::{
    cluster_state::ClusterState,
    protocol::RoomCheck,
    session::Session,
    standby::standby_replicas,
    step::{Count, Start},
    subject::PreparedSubject,
};

/// Whether the replicas that a reservation adds to the previous decision's fit in the cluster, and
/// its standby replicas too.
pub(crate) fn fits(state: &ClusterState, check: &RoomCheck, reservation: &Reservation) -> bool {
    let required_kinds = check.subject.required_kinds;
    if !state.inventory_state().has_synced(required_kinds) {
        return false;
    }
    let checker = Checker {
        state,
        check,
        subject: check.subject.prepare(),
        reservation,
    };
    let counts = checker.counts(|workload| workload.replicas);
    let session = checker.session(check.start.clone());
    if !session.has_room_for(&counts, check.is_elastic) {
        return false;
    }

    let entries = reservation.iter().flat_map(|one| &one.sharing.standby);
    let failures: BTreeSet<&Failure> = entries.map(|standby| &standby.failure).collect();
    // Most clusters have room for all failures at once, which is quicker to check.
    if failures.is_empty() || checker.has_standby_room(None) {
        return true;
    }
    let mut failures = failures.into_iter();
    failures.all(|failure| checker.has_standby_room(Some(failure)))
}

/// One reservation, with the cluster that it is checked against.
struct Checker<'a> {
    state: &'a ClusterState,
    check: &'a RoomCheck,
    subject: PreparedSubject<'a>,
    reservation: &'a Reservation,
}

impl Checker<'_> {
    /// Whether the reservation's standby replicas fit after a failure. `None` stands for all
    /// failures at once.
    fn has_standby_room(&self, failure: Option<&Failure>) -> bool {
        let happens = |other: &Failure| failure.is_none_or(|failure| failure == other);
        let counts = self.counts(|workload| {
            standby_replicas(&workload.sharing.standby, happens).max(workload.replicas)
        });
        let reserved = self.counts(|workload| workload.replicas);
        let session = self.session(Start {
            previous: reserved.iter().map(|count| count.replicas).collect(),
            labels: self.check.start.labels.clone(),
            access: Access::for_standby(failure),
        });
        // Nodes that an autoscaler might add are no guarantee.
        let is_elastic = false;
        session.has_room_for(&counts, is_elastic)
    }

    /// A count for each of the application's workloads. It is 0 for one that is not reserved.
    fn counts(&self, replicas_of: impl Fn(&Workload) -> u32) -> Vec<Count> {
        let mut counts = Vec::new();
        for (index, info) in self.subject.workloads.iter().enumerate() {
            let mut reserved = self.reservation.iter();
            let reserved = reserved.find(|workload| workload.key == info.workload.key);
            counts.push(Count {
                workload: index,
                replicas: reserved.map_or(0, &replicas_of).into(),
                is_indivisible: false,
            });
        }
        counts
    }

    fn session(&self, start: Start) -> Session<'_> {
        let mut session = Session::new(self.state, &self.subject, start);
        for step in &self.check.steps {
            session.take(step);
        }
        session
    }
}
