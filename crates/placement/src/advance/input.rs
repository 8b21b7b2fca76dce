//! Defines everything that `advance` reads to take one step for one application.
//!
//! A step moves the *assignments*, which say what each member cluster must hold now, toward the
//! *target*, which says where the application should end up. Each new assignment has a higher
//! *serial* number, and a cluster's report carries the serial of the assignment that it describes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skerry_model::{
    ClusterName, ObjectKey, Serial,
    observed::status::Progress,
    plan::{
        assignment::SyncOptions, check::Measurement, decision::Target, dependency::Users,
        placement::Assignments, run::RunReport,
    },
    spec::{
        application::RolloutControl,
        disruption_budget::DisruptionBudget,
        policy::{Closure, PolicySpec},
        restore::RestoreChoice,
        revision::Revision,
    },
};

/// The input of one step: where an application should run, what its clusters are assigned now, and
/// what they have reported.
pub struct AdvanceInput<'a> {
    /// Where the application should run. `None` withdraws it from every cluster.
    pub target: Option<&'a Target>,
    /// The application's latest revision.
    pub revision: &'a Revision,
    /// The assignments that the step starts from.
    pub present: &'a Assignments,
    /// Each cluster's last report, which may describe an earlier assignment than its present one.
    pub progress: &'a BTreeMap<ClusterName, Progress>,
    /// Says whether a cluster is still in the fleet. The assignment of a cluster that has been
    /// removed is dropped, and the objects in that cluster are left as they are.
    pub is_member: &'a dyn Fn(&ClusterName) -> bool,
    /// Gives a cluster's sync options. `adopt` is set only in the first step after the user asks.
    pub sync_options: &'a dyn Fn(&ClusterName) -> SyncOptions,
    /// Counts the pods of a PodDisruptionBudget that are on cordoned nodes in a cluster.
    pub draining: &'a dyn Fn(&ClusterName, &ObjectKey, &DisruptionBudget) -> u64,
    /// Gives the index of a cluster's stage in the policy's rollout.
    pub stage: &'a dyn Fn(&ClusterName) -> usize,
    /// Says until when the policy's windows keep new revisions from a cluster, if they do.
    pub closure: &'a dyn Fn(&ClusterName) -> Option<Closure>,
    /// Recent measurements of the rollout's checks. Some may have been counted already.
    pub measurements: &'a [Measurement],
    /// The applications that depend on this one.
    pub users: &'a Users,
    pub policy: &'a PolicySpec,
    /// Whether the user has paused, approved or retried the rollout.
    pub rollout_control: RolloutControl,
    pub requests: Requests,
    pub now: Timestamp,
}

/// What a user has asked for. `skip_hooks` and `suspend` stay set for as long as they apply. The
/// other fields are set only in the first step after the request.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    /// Try again the objects that a member refused, and the hooks that failed.
    pub retry: bool,
    /// Run the test hooks.
    pub test: bool,
    /// Delete the application without running its delete hooks.
    pub skip_hooks: bool,
    /// The clusters in which the application runs already, so that no install hook runs there.
    pub adopted: BTreeSet<ClusterName>,
    /// The members differ from a restored database, and nobody has chosen which side is right.
    pub suspend: bool,
    /// The side that the user has chosen after a restore.
    pub choice: Option<RestoreChoice>,
}

impl<'a> AdvanceInput<'a> {
    /// Whether the namespace's grant or quota refuses the latest revision.
    pub(super) fn is_revision_blocked(&self) -> bool {
        self.target.is_some_and(|target| target.is_revision_blocked)
    }

    /// Returns the cluster's report if it describes the present assignment, and not an earlier one.
    pub(super) fn current_progress(&self, cluster: &ClusterName) -> Option<&'a Progress> {
        let serial = self.present.clusters.get(cluster)?.serial;
        self.progress
            .get(cluster)
            .filter(|progress| progress.serial == serial)
    }

    /// Says whether the cluster reports that it is healthy at its present assignment.
    pub(super) fn is_healthy(&self, cluster: &ClusterName) -> bool {
        self.current_progress(cluster)
            .is_some_and(|progress| progress.healthy)
    }

    /// Says whether the cluster has applied and pruned its present assignment in full.
    pub(super) fn is_executed(&self, cluster: &ClusterName) -> bool {
        self.current_progress(cluster)
            .is_some_and(|progress| progress.executed)
    }

    /// Returns a workload's ready replicas under the cluster's present assignment, if known.
    pub(super) fn ready_replicas(
        &self,
        cluster: &ClusterName,
        workload: &ObjectKey,
    ) -> Option<u32> {
        self.current_progress(cluster)?.ready.get(workload).copied()
    }

    /// Returns what the cluster last reported of its Jobs and Pods, under any assignment.
    pub(super) fn run_reports(&self, cluster: &ClusterName) -> &'a [RunReport] {
        match self.progress.get(cluster) {
            Some(progress) => &progress.runs,
            None => &[],
        }
    }

    /// Returns the serial for everything that changes in this step. It is above the present serial,
    /// and is at least the time in milliseconds.
    pub(super) fn next_serial(&self) -> Serial {
        self.present
            .serial
            .next()
            .max(Serial(self.now.as_millisecond()))
    }
}
