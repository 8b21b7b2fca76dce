//! What earlier executions have done for one application in one cluster, so that they need not look again.

use std::collections::BTreeSet;

use skerry_model::{
    ObjectKey, Serial,
    assignment::Assignment,
    marker::ContentMarker,
    run::{Run, RunReport},
};

#[derive(Clone, Default)]
pub(crate) struct Journal {
    /// The assignment that `removed` and `made` are about.
    serial: Serial,
    pub removed: BTreeSet<ObjectKey>,
    /// The hooks of the present step.
    pub made: BTreeSet<ObjectKey>,
    /// The last that was found of each run whose end is not stored.
    pub reports: Vec<RunReport>,
    /// The ended runs whose objects are known not to have Skerry's finalizer.
    pub let_go: Vec<(ObjectKey, ContentMarker)>,
}

impl Journal {
    /// Forgets what is no longer about this assignment.
    pub fn turn_to(&mut self, assignment: &Assignment) {
        if self.serial != assignment.serial {
            self.serial = assignment.serial;
            self.removed.clear();
            self.made.clear();
        }
        let runs = &assignment.runs;
        self.reports.retain(|report| {
            runs.iter()
                .any(|run| run.is_subject_of(report) && !run.state.has_ended())
        });
        self.let_go.retain(|(key, content)| {
            runs.iter()
                .any(|run| run.key == *key && run.content == *content)
        });
    }

    pub fn report_on(&self, run: &Run) -> Option<&RunReport> {
        self.reports.iter().find(|report| run.is_subject_of(report))
    }

    pub fn note(&mut self, report: RunReport) {
        self.reports
            .retain(|other| other.key != report.key || other.content != report.content);
        self.reports.push(report);
    }

    /// Whether a run's end is neither stored nor on its way to being so.
    pub fn awaits_end_of(&self, run: &Run) -> bool {
        !run.state.has_ended()
            && self
                .report_on(run)
                .is_none_or(|report| !report.state.has_ended())
    }

    /// Whether a run's end is stored, and its object may still have the finalizer.
    pub fn must_let_go_of(&self, run: &Run) -> bool {
        let is_done = self
            .let_go
            .iter()
            .any(|(key, content)| *key == run.key && *content == run.content);
        run.state.has_ended() && run.key.is("batch", "Job") && !is_done
    }
}
