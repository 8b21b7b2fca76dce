//! Reports how Jobs and Pods end, and takes Skerry's finalizer off a Job once its end is stored.
//!
//! A run is one execution of a Job or a Pod in a member cluster. The finalizer keeps a Job's TTL
//! from deleting it before the planner has stored how it ended. An object's marker is the
//! annotations that name its application and its content, which tells one run from another of the
//! same name.
//!
//! These objects are read from the API server itself. A watch that lags could make a Job that was
//! just created seem deleted.

use std::ops::ControlFlow;

use serde_json::json;
use skerry_kinds::health::run;
use skerry_model::{
    observed::sync_result::ProblemKind,
    plan::run::{Run, RunState},
};

use super::app_sync::AppSync;
use crate::dispatcher::Failure;

impl AppSync<'_> {
    /// Takes the finalizer off each Job whose end is stored, so that its TTL can delete it.
    pub async fn remove_run_finalizers(&mut self) -> ControlFlow<()> {
        let assignment = self.writer.assignment;
        if assignment.sync_options.paused {
            return ControlFlow::Continue(());
        }
        for run in &assignment.runs {
            // By now the Job of this name may belong to a later run of the same hook.
            let has_later_run = assignment
                .runs
                .iter()
                .any(|other| other.key == run.key && !other.state.has_ended());
            if has_later_run || !self.recorder.request.journal.must_remove_finalizer(run) {
                continue;
            }
            if let Err(failure) = self.remove_finalizer(run).await {
                let kind = failure.problem_kind().min(ProblemKind::Blocked);
                self.recorder.record_failure(&run.key, &failure, kind);
                return ControlFlow::Break(());
            }
            self.recorder.request.journal.record_finalizer_removed(run);
        }
        ControlFlow::Continue(())
    }

    async fn remove_finalizer(&self, run: &Run) -> Result<(), Failure> {
        let writer = &self.writer;
        if let Some((resource, metadata)) = writer.find(&run.key).await?
            && let Some(marker) = writer.own_marker(&metadata)
            && writer.knows_serial(&marker)
        {
            writer
                .member
                .drop_finalizer(&resource, &run.key, &metadata)
                .await?;
        }
        Ok(())
    }

    /// Reads and records the state of each run that is not known to have ended.
    pub async fn report_runs(&mut self) -> ControlFlow<()> {
        for run in &self.writer.assignment.runs {
            if self.recorder.request.journal.awaits_end_of(run)
                && let Err(failure) = self.report_run(run).await
            {
                self.recorder
                    .record_failure(&run.key, &failure, ProblemKind::Transient);
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    /// Reads the run's Job or Pod, and records its state in the journal, from which the sync's
    /// result is made.
    async fn report_run(&mut self, run: &Run) -> Result<(), Failure> {
        let writer = &self.writer;
        let journal = &mut self.recorder.request.journal;
        let key = &run.key;
        let Some(resource) = writer.member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(());
        };
        if let Some(live) = writer.member.get(&resource, key).await?
            && let Some(marker) = writer.own_marker(&live.metadata)
        {
            if marker.content == run.content {
                let (state, message) = run::state(&json!(live));
                journal.record_run(run.report(state, message));
                return Ok(());
            }
            // Someone has deleted an earlier run. Nobody waits for its outcome, so it may go.
            if live.metadata.deletion_timestamp.is_some() && !writer.assignment.sync_options.paused
            {
                writer
                    .member
                    .drop_finalizer(&resource, key, &live.metadata)
                    .await?;
            }
        }
        // The run's object is not there. If it once was, how it ended can no longer be known.
        if run.state == RunState::Running || journal.report_on(run).is_some() {
            journal.record_run(run.report(RunState::Unknown, String::new()));
        }
        Ok(())
    }
}
