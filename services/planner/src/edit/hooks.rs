//! Asking for the test hooks, and for another try at what has failed.

use std::time::Duration;

use skerry_api::internal::GetProgressRequest;
use skerry_model::{
    AppId, access::Caller, application::Application, assignment::Placement, decision::CauseKind,
    hook::HookEvent, operation::OperationAction,
};
use skerry_runtime::{Component, ServiceError};

use super::{missing, refuse_if_deleting};
use crate::Planner;

/// An apply does not depend on the status-aggregator, so it does not wait long for it.
const PROGRESS_PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn has_failed_hook(placement: &Placement) -> bool {
    let mut operations = placement
        .assignments
        .clusters
        .values()
        .filter_map(|it| it.operation.as_ref());
    operations.any(|operation| operation.failed)
}

/// Has the next step try again what a member refused, and the hooks that failed.
pub(super) fn ask_for_retry(application: &mut Application) {
    application.retried = application.generation.next();
}

impl Planner {
    pub(crate) async fn test(
        &self,
        id: &AppId,
        caller: &Caller,
        validate_only: bool,
    ) -> Result<Application, ServiceError> {
        let case = self.planned(id).await?;
        let placement = case.placement.as_ref().ok_or_else(|| missing(id))?;
        let refuse = |why: String| {
            Err(ServiceError::Precondition(format!(
                "{id} cannot be tested, since {why}"
            )))
        };
        let mut has_tests = false;
        for (name, assignment) in placement
            .assignments
            .clusters
            .iter()
            .filter(|(_, it)| !it.leaving)
        {
            if assignment.sync_options.frozen {
                return refuse("the fleet is frozen".into());
            }
            if assignment.sync_options.paused {
                return refuse(format!("writes to {name} are paused"));
            }
            if let Some(operation) = assignment
                .operation
                .as_ref()
                .filter(|it| it.action != OperationAction::Test)
            {
                return refuse(format!(
                    "its {} in {name} has not ended: {}",
                    operation.action.name(),
                    operation.message
                ));
            }
            let mut hooks = placement
                .assignments
                .hooks(assignment)
                .filter_map(|entry| entry.hook.as_ref());
            has_tests |= hooks.any(|hook| hook.events.contains(&HookEvent::Test));
        }
        if !has_tests {
            return refuse(
                "no cluster has an object of it with the annotation `helm.sh/hook: test`".into(),
            );
        }
        self.amend(id, caller, "", validate_only, |application| {
            refuse_if_deleting(application)?;
            application.tested = application.generation.next();
            Ok(Some((CauseKind::Operated, "tested".into())))
        })
        .await
    }

    /// For an apply that changed nothing. Returns the application if there was something to try again.
    pub(crate) async fn retry(
        &self,
        id: &AppId,
        caller: &Caller,
    ) -> Result<Option<Application>, ServiceError> {
        let placement = self.store.get::<Placement>(id).await?;
        let is_due = match placement.as_ref().is_some_and(has_failed_hook) {
            // A hub applies again after any change in Skerry, such as a pause. That is nobody's word to run a hook.
            true => caller.manager.name.is_empty(),
            false => self.is_refused(id).await,
        };
        if !is_due {
            return Ok(None);
        }
        let retried = self.amend(id, caller, "", false, |application| {
            ask_for_retry(application);
            Ok(Some((CauseKind::Updated, "tried again".into())))
        });
        retried.await.map(Some)
    }

    /// If this cannot be told, the reconciler still asks the member again before long.
    async fn is_refused(&self, id: &AppId) -> bool {
        let ask = async {
            let request = GetProgressRequest {
                application: id.to_string(),
            };
            let progress = self
                .peers
                .any(Component::StatusAggregator)
                .await?
                .progress()
                .get_progress(request)
                .await?;
            Ok::<_, ServiceError>(
                progress
                    .into_inner()
                    .clusters
                    .values()
                    .any(|cluster| cluster.refused),
            )
        };
        matches!(
            tokio::time::timeout(PROGRESS_PATIENCE, ask).await,
            Ok(Ok(true))
        )
    }
}
