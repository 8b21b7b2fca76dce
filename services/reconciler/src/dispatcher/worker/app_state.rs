//! What the dispatcher knows of one application in one cluster, and when a failed sync is retried.
//!
//! A sync is one attempt to make a member cluster match its assignment, which is what it must hold
//! of the application now.
//!
//! The reconciler holds this state for each pair of application and cluster, so it must stay small.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use skerry_model::{
    ClusterName, ObjectKey, Serial,
    observed::sync_result::{ProblemKind, SyncResult},
    plan::{assignment::Assignment, placement::DesiredState},
};
use skerry_runtime::{Backoff, Now};
use tokio::time::Instant;

use super::{AppliedCache, Journal};
use crate::dispatcher::SyncReport;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// The limit while a deleted object is terminating, which mostly takes its pods' grace period.
const MAX_RETRY_DELAY_WHILE_TERMINATING: Duration = Duration::from_secs(5);
/// A member seldom comes to accept a manifest that it has rejected, so the first resend waits this
/// long. Each further delay is twice the last.
const FIRST_RESEND_DELAY: Duration = Duration::from_secs(5);
const MAX_RESEND_DELAY: Duration = Duration::from_secs(60);

/// The state of one application in one cluster, between its syncs.
pub(super) struct AppState {
    /// The application's assignments, by cluster.
    pub desired: Arc<DesiredState>,
    /// A number that rises when there is something new to apply. It is the assignment's serial, or
    /// version number, unless the cluster's part of a fleet-wide number, such as a disruption
    /// budget's limit, has changed at a later serial.
    pub serial: Serial,
    pub applied: AppliedCache,
    /// The assignment came with a listing, and has not changed since. Only then may the
    /// cluster-watcher's view stand in for `applied`: a later assignment may bring back an object
    /// that was just deleted, and that the view still shows.
    pub may_trust_view: bool,
    /// The removals, hooks and Job outcomes that earlier syncs have dealt with.
    pub journal: Journal,
    /// The objects that may have changed since they were applied. The next sync reads them.
    pub dirty_objects: BTreeSet<ObjectKey>,
    /// The last sync left something undone, and no further sync has started.
    pub awaits_retry: bool,
    backoff: Backoff,
    /// Set once the member has rejected a manifest, until a sync ends with no problem.
    resend: Option<Resend>,
}

/// When a sync may next send the manifests that the member has rejected.
#[derive(Clone, Copy)]
struct Resend {
    time: Instant,
    /// The delay that leads up to `time`.
    delay: Duration,
}

impl Resend {
    fn after(delay: Duration, now: Now) -> Self {
        Self {
            time: now.instant + delay,
            delay,
        }
    }
}

impl AppState {
    pub fn new(desired: Arc<DesiredState>) -> Self {
        Self {
            desired,
            serial: Serial::default(),
            applied: AppliedCache::default(),
            may_trust_view: false,
            journal: Journal::default(),
            dirty_objects: BTreeSet::new(),
            awaits_retry: false,
            backoff: Backoff::default(),
            resend: None,
        }
    }

    pub fn assignment(&self, cluster: &ClusterName) -> Option<&Assignment> {
        self.desired.assignments.clusters.get(cluster)
    }

    /// Whether the object is one of the assignment's objects or hooks.
    pub fn assigns(&self, cluster: &ClusterName, key: &ObjectKey) -> bool {
        let Some(assignment) = self.assignment(cluster) else {
            return false;
        };
        let mut entries = self.desired.assignments.entries(assignment);
        entries.any(|entry| entry.object.key.is_same_object(key))
    }

    /// Whether the assignment asks for the object to be deleted.
    pub fn prunes(&self, cluster: &ClusterName, key: &ObjectKey) -> bool {
        let Some(assignment) = self.assignment(cluster) else {
            return false;
        };
        assignment.prune.iter().any(|object| object.key == *key)
    }

    /// The Jobs and Pods whose end has yet to be reported.
    pub fn unfinished_runs<'a>(
        &'a self,
        cluster: &ClusterName,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        let runs = match self.assignment(cluster) {
            Some(assignment) => assignment.runs.as_slice(),
            None => &[],
        };
        runs.iter()
            .filter(|run| self.journal.awaits_end_of(run))
            .map(|run| &run.key)
    }

    /// Whether a sync that starts now should send the rejected manifests again.
    pub fn is_time_to_resend(&self, now: Now) -> bool {
        self.resend.is_some_and(|resend| resend.time <= now.instant)
    }

    /// Starts the delays over for a new assignment, whose first sync resends what was rejected.
    pub fn reset_retry_delays(&mut self, now: Now) {
        self.backoff = Backoff::default();
        if let Some(resend) = &mut self.resend {
            resend.time = now.instant;
            // Another rejection doubles this to the first delay.
            resend.delay = FIRST_RESEND_DELAY / 2;
        }
    }

    /// Counts a finished sync, and returns when to sync again, if that could help.
    pub fn next_retry(&mut self, report: &SyncReport, now: Now) -> Option<Instant> {
        self.schedule_resend(report, now);
        let mut problems = report.result.problems.iter();
        // Any problem but a rejected manifest may go away by itself, and so is worth a retry.
        let may_pass = problems.any(|problem| problem.kind != ProblemKind::Rejected);
        if !may_pass && !report.applied.has_unverified_objects() {
            self.backoff = Backoff::default();
            return self.resend.map(|resend| resend.time);
        }
        let max_delay = if has_problem(&report.result, ProblemKind::Terminating) {
            MAX_RETRY_DELAY_WHILE_TERMINATING
        } else {
            MAX_RETRY_DELAY
        };
        let jitter_key = (&report.cluster, &report.application);
        Some(now.instant + self.backoff.next_delay(max_delay, jitter_key, now))
    }

    /// Starts the delay at the first rejection, doubles it after each resend that leaves a problem,
    /// and clears it once a sync has no problem.
    fn schedule_resend(&mut self, report: &SyncReport, now: Now) {
        if report.result.problems.is_empty() {
            self.resend = None;
        } else if let Some(last) = self.resend {
            if report.resent_rejected {
                self.resend = Some(Resend::after(MAX_RESEND_DELAY.min(last.delay * 2), now));
            }
        } else if has_problem(&report.result, ProblemKind::Rejected) {
            self.resend = Some(Resend::after(FIRST_RESEND_DELAY, now));
        }
    }
}

fn has_problem(result: &SyncResult, kind: ProblemKind) -> bool {
    result.problems.iter().any(|problem| problem.kind == kind)
}
