//! Turns a decision's target, which is its replica count for each workload in each cluster, into
//! reservations.
//!
//! A *reservation* lists one application's workloads and replica counts in one cluster. It holds
//! *room*, or space on the nodes, even before the pods run, so that the next decision does not give
//! the same room away.

use std::sync::Arc;

use skerry_model::{
    AppId, ClusterName,
    plan::{
        decision::Target,
        placement::Assignments,
        sharing::{Sharing, Standby},
        workload::{Reservation, Workload},
    },
};

use super::Fleet;

impl Fleet {
    /// Reserves the room of an application's new `target`, and releases that of its `previous` one.
    /// If `workloads` is `None`, the pods are those that the application has reserved already.
    ///
    /// Returns each cluster whose reservation changed, with the new one, or `None` if it has none.
    pub fn update_reservations(
        &mut self,
        application: &AppId,
        [previous, target]: [&Target; 2],
        workloads: Option<&[Workload]>,
        assignments: &Assignments,
    ) -> Vec<(ClusterName, Option<Reservation>)> {
        let mut changes = Vec::new();
        let reserved = target.reserved_clusters();
        let mut targets = target.workloads.values();
        self.has_preemptible |= targets.any(|workload| !workload.preemptible.is_empty());
        for &name in previous.reserved_clusters().union(&reserved) {
            let Some(snapshot) = self.snapshots.get_mut(name) else {
                if !reserved.contains(name) {
                    changes.push((name.clone(), None));
                }
                continue;
            };
            let current = snapshot.reservations().get(application);
            if !reserved.contains(name) {
                Arc::make_mut(snapshot).reserve(application, None);
                changes.push((name.clone(), None));
                continue;
            }
            // A planner that has yet to place the application has not read its reservations.
            let Some(workloads) = workloads.or(current.map(Vec::as_slice)) else {
                continue;
            };
            let wanted = reservation(target, workloads, name, has_started(assignments, name));
            if wanted.as_ref() != current {
                Arc::make_mut(snapshot).reserve(application, wanted.clone());
                changes.push((name.clone(), wanted));
            }
        }
        changes
    }

    /// Fills in the reservations that an application must have under its `target`, wherever this
    /// fleet lacks them. The ledgers' totals count them already.
    pub fn infer_reservations(
        &mut self,
        application: &AppId,
        target: &Target,
        workloads: &[Workload],
        assignments: &Assignments,
    ) {
        let mut clusters = target.reserved_clusters();
        clusters.extend(assignments.clusters.keys());
        for name in clusters {
            if let Some(snapshot) = self.snapshots.get_mut(name)
                && !snapshot.reservations().contains_key(application)
            {
                let inferred = reservation(target, workloads, name, has_started(assignments, name));
                Arc::make_mut(snapshot).state.reserve(application, inferred);
            }
        }
    }

    /// How many replicas all applications together have reserved room for.
    pub fn reserved_replicas(&self) -> u64 {
        let snapshots = self.snapshots.values();
        snapshots.map(|snapshot| snapshot.ledger.replicas).sum()
    }
}

/// Tells whether a workload is a Job or a Pod that has started in the cluster.
fn has_started(assignments: &Assignments, cluster: &ClusterName) -> impl Fn(&Workload) -> bool {
    let assignment = assignments.clusters.get(cluster);
    move |workload| assignment.is_some_and(|assignment| assignment.started.contains(&workload.key))
}

/// The room that a target takes in one cluster, or `None` if it does not use the cluster.
///
/// `has_started` says whether a workload is a Job or a Pod that has started there, and so needs no
/// more room than its pods have.
pub fn reservation(
    target: &Target,
    workloads: &[Workload],
    cluster: &ClusterName,
    has_started: impl Fn(&Workload) -> bool,
) -> Option<Reservation> {
    let mut reservation = Reservation::new();
    for workload in workloads {
        let Some(workload_target) = target.workloads.get(&workload.key) else {
            continue;
        };
        let replicas = workload_target.replicas_in(cluster);
        let sharing = Sharing {
            preemptible: workload_target
                .preemptible
                .get(cluster)
                .copied()
                .unwrap_or(0),
            is_preempted: workload_target.preempted.contains_key(cluster),
            is_protected: replicas > 0 && !target.reserves.is_empty(),
            standby: standby(target, workload, cluster),
        };
        let takes_room = replicas > 0 || sharing != Sharing::default();
        if takes_room && reserves_room(workload) && !has_started(workload) {
            reservation.push(Workload {
                sharing,
                ..workload.reserved_in(cluster, replicas)
            });
        }
    }
    if reservation.is_empty() && !target.clusters.contains(cluster) {
        return None;
    }
    // A reservation is kept in memory for every application in every cluster, so the vector's spare
    // capacity would add up.
    reservation.shrink_to_fit();
    Some(reservation)
}

/// How many replicas of a workload a cluster would have after each failure that adds some there.
fn standby(target: &Target, workload: &Workload, cluster: &ClusterName) -> Vec<Standby> {
    let mut standby = Vec::new();
    for reserve in &target.reserves {
        if let Some(by_cluster) = reserve.replicas.get(&workload.key)
            && let Some(&replicas) = by_cluster.get(cluster)
        {
            let failure = reserve.failure.clone();
            standby.push(Standby { failure, replicas });
        }
    }
    standby
}

/// Whether room is reserved for a workload. A CronJob gets none, because it mostly has no pods.
pub(crate) fn reserves_room(workload: &Workload) -> bool {
    !workload.key.is("batch", "CronJob")
}
