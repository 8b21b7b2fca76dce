//! Reports how Jobs and Pods end, and lets go of a Job once its end is stored.
//!
//! These are read from the API server itself. A watch that lags could make a Job that was just made seem deleted.

use serde_json::json;
use skerry_kinds::run;
use skerry_model::run::{Run, RunState};

use crate::{execute::Execution, failure::Failure, write::Writer};

impl Execution {
    /// Takes the finalizer off each Job whose outcome is stored, so that its TTL can delete it.
    pub(crate) async fn let_go_of_ended(
        &mut self,
        writer: &Writer<'_>,
    ) -> Result<(), (Run, Failure)> {
        let runs = &writer.assignment.runs;
        for run in runs {
            // The object may be that of a later run of the same hook by now.
            let is_made_again = runs
                .iter()
                .any(|other| other.key == run.key && !other.state.has_ended());
            if !self.journal.must_let_go_of(run)
                || is_made_again
                || writer.assignment.sync_options.paused
            {
                continue;
            }
            let_go(writer, run)
                .await
                .map_err(|failure| (run.clone(), failure))?;
            self.journal
                .let_go
                .push((run.key.clone(), run.content.clone()));
        }
        Ok(())
    }

    pub(crate) async fn look_at_runs(&mut self, writer: &Writer<'_>) -> Result<(), (Run, Failure)> {
        for run in &writer.assignment.runs {
            if self.journal.awaits_end_of(run) {
                self.look_at(writer, run)
                    .await
                    .map_err(|failure| (run.clone(), failure))?;
            }
        }
        Ok(())
    }

    async fn look_at(&mut self, writer: &Writer<'_>, run: &Run) -> Result<(), Failure> {
        let key = &run.key;
        let Some(resource) = writer.member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(());
        };
        let live = writer.member.get(&resource, key).await?;
        if let Some(live) = &live
            && let Some(marker) = writer.own_marker(&live.metadata)
        {
            if marker.content == run.content {
                let (state, message) = run::state(&json!(live));
                self.journal.note(run.report(state, message));
                return Ok(());
            }
            // Someone has deleted an earlier run, whose outcome nobody waits for.
            if live.metadata.deletion_timestamp.is_some() && !writer.assignment.sync_options.paused
            {
                writer
                    .member
                    .drop_finalizer(&resource, key, &live.metadata)
                    .await?;
            }
        }
        if run.state == RunState::Running || self.journal.report_on(run).is_some() {
            self.journal
                .note(run.report(RunState::Unknown, String::new()));
        }
        Ok(())
    }
}

async fn let_go(writer: &Writer<'_>, run: &Run) -> Result<(), Failure> {
    let Some((resource, seen)) = writer.find(&run.key).await? else {
        return Ok(());
    };
    if writer
        .own_marker(&seen)
        .is_some_and(|marker| writer.lineage.knows(marker.serial))
    {
        writer
            .member
            .drop_finalizer(&resource, &run.key, &seen)
            .await?;
    }
    Ok(())
}
