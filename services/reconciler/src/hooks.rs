//! Makes and deletes the hooks that an operation's present step names.

use serde_json::{Value, json};
use skerry_kinds::{
    annotations::{self, Removal},
    contents::is_definition,
    drift, run, secret, table,
};
use skerry_member::{Error, LiveObject};
use skerry_model::{
    application::RevisionObject,
    assignment::{Assignment, DesiredState},
    hook::{DeletePolicy, HookEvent},
    marker::Owner,
    operation::OperationAction,
    outcome::ProblemKind,
    run::RunState,
    text,
};

use crate::{
    execute::Execution,
    failure::Failure,
    remove::How,
    write::{Expectation, Writer},
};

impl Execution {
    /// The hooks of the present step that are not known to have been made, in their order.
    pub(crate) fn unmade_hooks<'a>(
        &self,
        orders: &'a DesiredState,
        assignment: &'a Assignment,
    ) -> Vec<&'a RevisionObject> {
        let Some(step) = assignment
            .operation
            .as_ref()
            .and_then(|operation| operation.hooks())
        else {
            return Vec::new();
        };
        let mut unmade = Vec::new();
        for entry in step
            .hooks
            .iter()
            .filter_map(|key| orders.assignments.hook(assignment, key))
        {
            let key = &entry.object.key;
            let run = assignment
                .runs
                .iter()
                .find(|run| run.key == *key && run.event == Some(step.event));
            let has_started = run.is_some_and(|run| {
                run.state != RunState::Pending || self.journal.report_on(run).is_some()
            });
            if !has_started && !self.journal.made.contains(key) {
                unmade.push(entry);
            }
        }
        unmade
    }

    /// A test that the member does not let start has failed, and that is no fault of the application's. Says whether
    /// this is such a test.
    pub(crate) fn fails_test(
        &mut self,
        assignment: &Assignment,
        hook: &RevisionObject,
        manifest: &Value,
        failure: &Failure,
        kind: ProblemKind,
    ) -> bool {
        let is_test = assignment
            .operation
            .as_ref()
            .is_some_and(|operation| operation.action == OperationAction::Test);
        if !is_test || kind < ProblemKind::Blocked || failure.concerns_every_object() {
            return false;
        }
        let key = &hook.object.key;
        let refusal = secret::scrub(key, manifest, &failure.to_string());
        let message = text::sanitize(&format!("{} cannot be made: {refusal}", key.label()));
        for run in &assignment.runs {
            if run.event == Some(HookEvent::Test) && run.state == RunState::Pending {
                self.journal
                    .note(run.report(RunState::Failed, message.clone()));
            }
        }
        true
    }

    /// Says whether the execution may go on.
    pub(crate) async fn clean_up_hooks(&mut self, writer: &Writer<'_>) -> bool {
        for key in writer
            .assignment
            .operation
            .iter()
            .flat_map(|operation| operation.cleanup())
        {
            // As in Helm, no policy deletes a CRD, which would take every resource of its kind with it.
            if is_definition(key) || self.journal.removed.contains(key) {
                continue;
            }
            if let Err(failure) = writer.remove(key, How::CleanUp).await {
                return !self.fail_removal(key, &failure);
            }
            self.journal.removed.insert(key.clone());
        }
        true
    }
}

impl Writer<'_> {
    pub async fn make_hook(&self, entry: &RevisionObject, manifest: &Value) -> Result<(), Failure> {
        let key = &entry.object.key;
        let resource = self.member.resolve(&entry.object.api_kind()).await?;
        if !resource.namespaced && !key.namespace().is_empty() && !entry.may_be_global {
            return Err(Failure::Global);
        }
        if let Some(live) = self.member.get(&resource, key).await? {
            let marker = self.own_marker(&live.metadata);
            if marker.is_some_and(|marker| marker.content == self.assignment.content_marker(entry))
            {
                return Ok(());
            }
            if self.must_replace(entry, &live)?
                && !self.member.delete(&resource, key, &live.metadata).await?
            {
                return Err(Error::Conflict("an earlier one is still being deleted".into()).into());
            }
        }
        let expectation = Expectation {
            may_exist: true,
            was_there: false,
            may_repair: false,
        };
        self.apply(entry, manifest, expectation).await.map(drop)
    }

    /// Whether an earlier object of a hook's name is to be deleted. If not, it is written like any other, or refused.
    fn must_replace(&self, entry: &RevisionObject, live: &LiveObject) -> Result<bool, Failure> {
        let key = &entry.object.key;
        let kind = table::of(key);
        let annotations = live.metadata.annotations.clone().unwrap_or_default();
        let may_hold_data = kind.left_behind
            || kind.is_custom()
            || annotations::is_kept(&annotations, Removal::Move);
        let may_delete = match drift::owner(self.installation, &live.metadata) {
            Owner::Application(marker) => {
                marker.application == *self.application && self.lineage.knows(marker.serial)
            }
            // A move or a deletion has left it here, so coming back must not destroy it.
            Owner::Unclaimed => !may_hold_data || kind.runs_once,
            // Helm or Argo CD left it behind before the application was adopted.
            Owner::Foreign => {
                self.assignment.sync_options.was_adopted && annotations::is_hook(&annotations)
            }
        };
        if !may_delete {
            return Ok(false);
        }
        if self.assignment.sync_options.paused {
            return Err(self.paused());
        }
        if kind.runs_once {
            // A migration is not cut off halfway. One that cannot even start must not block the revision that mends it.
            let object = json!(live);
            let is_working = !run::state(&object).0.has_ended() && run::is_working(&object);
            return if is_working {
                Err(Failure::Running)
            } else {
                Ok(true)
            };
        }
        let Some(hook) = &entry.hook else {
            return Ok(false);
        };
        // What may hold data is deleted only where its manifest says so in as many words.
        let by_default = hook.delete_policies.is_empty() && !kind.left_behind;
        Ok(!is_definition(key) && (by_default || hook.is_deleted_on(DeletePolicy::BeforeCreation)))
    }
}
