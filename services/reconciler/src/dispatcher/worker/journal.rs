//! Records the removals, hooks and runs that earlier syncs of one application in one cluster have
//! dealt with, so that the next sync need not read those objects again.
//!
//! An assignment is what one cluster must hold of an application now. A hook is an object that is
//! created at an event such as an upgrade, and an operation is a change that goes in steps because
//! it has hooks or sync waves. A run is one execution of a Job or a Pod. Skerry's finalizer keeps a
//! Job with a TTL until the planner has stored how it ended.

use std::collections::BTreeSet;

use skerry_model::{
    ObjectKey, Serial,
    plan::{
        assignment::Assignment,
        marker::ContentMarker,
        run::{Run, RunReport},
    },
};

/// The steps of an assignment, other than plain applies, that have been carried out.
#[derive(Clone, Default)]
pub struct Journal {
    /// The serial, or version number, of the assignment that `removed` and `created_hooks` are
    /// about.
    serial: Serial,
    /// The objects and hooks that have been pruned or cleaned up.
    pub removed: BTreeSet<ObjectKey>,
    /// The hooks of the operation's present step that have been created.
    pub created_hooks: BTreeSet<ObjectKey>,
    /// The latest state of each run whose end the planner has not stored.
    pub run_reports: Vec<RunReport>,
    /// The ended runs whose Jobs are known not to have Skerry's finalizer.
    finalized_runs: Vec<(ObjectKey, ContentMarker)>,
}

impl Journal {
    /// Forgets everything that is not about this assignment.
    pub(in crate::dispatcher) fn retain_for(&mut self, assignment: &Assignment) {
        if self.serial != assignment.serial {
            self.serial = assignment.serial;
            self.removed.clear();
            self.created_hooks.clear();
        }
        let runs = &assignment.runs;
        self.run_reports.retain(|report| {
            runs.iter()
                .any(|run| run.is_subject_of(report) && !run.state.has_ended())
        });
        self.finalized_runs.retain(|(key, content)| {
            runs.iter()
                .any(|run| run.key == *key && run.content == *content)
        });
    }

    pub fn report_on(&self, run: &Run) -> Option<&RunReport> {
        self.run_reports
            .iter()
            .find(|report| run.is_subject_of(report))
    }

    /// Replaces any earlier report on the same run.
    pub fn record_run(&mut self, report: RunReport) {
        self.run_reports
            .retain(|other| other.key != report.key || other.content != report.content);
        self.run_reports.push(report);
    }

    /// Whether a run's end is neither stored nor reported.
    pub fn awaits_end_of(&self, run: &Run) -> bool {
        !run.state.has_ended()
            && self
                .report_on(run)
                .is_none_or(|report| !report.state.has_ended())
    }

    /// Whether a run's end is stored, and its Job may still have Skerry's finalizer.
    pub fn must_remove_finalizer(&self, run: &Run) -> bool {
        let is_done = self
            .finalized_runs
            .iter()
            .any(|(key, content)| *key == run.key && *content == run.content);
        run.state.has_ended() && run.key.is("batch", "Job") && !is_done
    }

    pub fn record_finalizer_removed(&mut self, run: &Run) {
        self.finalized_runs
            .push((run.key.clone(), run.content.clone()));
    }
}
