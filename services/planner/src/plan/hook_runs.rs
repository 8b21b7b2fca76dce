//! Counts and logs each hook whose end has just been stored.

use skerry_model::{assignment::Placement, run::RunState};

use super::Scheduler;

impl Scheduler {
    pub(super) fn record_ended_hooks(&self, before: Option<&Placement>, next: &Placement) {
        for (cluster, assignment) in &next.assignments.clusters {
            let former = before.and_then(|before| before.assignments.clusters.get(cluster));
            for run in &assignment.runs {
                let outcome = match run.state {
                    RunState::Pending | RunState::Running => continue,
                    RunState::Succeeded => "succeeded",
                    RunState::Failed => "failed",
                    RunState::Unknown => "unknown",
                };
                let Some(event) = run.event else { continue };
                if former.is_some_and(|former| former.runs.contains(run)) {
                    continue;
                }
                self.planner
                    .hook_runs
                    .with_label_values(&[event.name(), outcome])
                    .inc();
                tracing::info!(application = %next.application, %cluster, hook = %run.key, %event, outcome, "a hook ended");
            }
        }
    }
}
