//! Logs and counts what planning an application did, once the result has been stored: a new
//! decision on where it runs, and the hooks that have ended. A hook is an object that is created at
//! an event, as in Helm, and a *run* records one execution of a hook or a Job.

use skerry_model::plan::{placement::Placement, run::RunState};

use super::{HookOutcome, Metric, Scheduler, decide::PlanResult};

impl Scheduler {
    pub(super) fn report_stored(&mut self, result: &PlanResult) {
        let application = &result.next.application;
        let decision = &result.next.decision;
        if result.changes_placement() {
            self.report_ended_hooks(result.stored.placement.as_ref(), &result.next);
        }
        if result.is_new_decision() {
            self.record(Metric::DecisionStored(decision.cause.kind));
            let _entered = result.span.enter();
            tracing::info!(
                %application,
                decision = %decision.number,
                cause = decision.cause.message,
                "decided"
            );
        }
        if result.stored.has_failure {
            tracing::info!(%application, "the application can be planned again");
        }
    }

    /// Reports each hook that has ended in `next`, and had not in `before`.
    fn report_ended_hooks(&mut self, before: Option<&Placement>, next: &Placement) {
        for (cluster, assignment) in &next.assignments.clusters {
            let former = before.and_then(|before| before.assignments.clusters.get(cluster));
            for run in &assignment.runs {
                let outcome = match run.state {
                    RunState::Pending | RunState::Running => continue,
                    RunState::Succeeded => HookOutcome::Succeeded,
                    RunState::Failed => HookOutcome::Failed,
                    RunState::Unknown => HookOutcome::Unknown,
                };
                let Some(event) = run.event else { continue };
                if former.is_some_and(|former| former.runs.contains(run)) {
                    continue;
                }
                self.record(Metric::HookEnded {
                    event: event.name(),
                    outcome,
                });
                tracing::info!(
                    application = %next.application,
                    %cluster,
                    hook = %run.key,
                    %event,
                    outcome = outcome.name(),
                    "a hook ended"
                );
            }
        }
    }
}
