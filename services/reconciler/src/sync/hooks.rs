//! Creates and deletes hooks in a member cluster. As in Helm, a hook is an object that is created
//! only at an event such as an upgrade. A change with hooks is an operation, which goes in steps,
//! and the present step names the hooks to create and to delete.
//!
//! An object's marker is the annotations that say which application owns it and what content was
//! written.

use std::ops::ControlFlow;

use serde_json::{Value, json};
use skerry_kinds::{
    drift,
    health::run,
    manifest::annotations::{self, Removal},
    table::{self, is_crd},
};
use skerry_member::{Error, LiveObject};
use skerry_model::{
    plan::marker::{Marker, Owner},
    spec::{hook::DeletePolicy, revision::RevisionObject},
};

use super::{app_sync::AppSync, remove::RemovalMode, writer::Writer};
use crate::dispatcher::{Expectation, Failure};

impl AppSync<'_> {
    /// Deletes the hooks whose delete policy says so, up to the first that cannot be deleted.
    pub async fn clean_up_hooks(&mut self) -> ControlFlow<()> {
        let Some(operation) = &self.writer.assignment.operation else {
            return ControlFlow::Continue(());
        };
        for key in operation.cleanup() {
            // As in Helm, no policy deletes a CRD, which would delete every resource of its kind.
            if is_crd(key) || self.recorder.request.journal.removed.contains(key) {
                continue;
            }
            if let Err(failure) = self.writer.remove(key, RemovalMode::CleanUpHook).await {
                return self.on_removal_failure(key, &failure);
            }
            self.recorder.record_removed(key);
        }
        ControlFlow::Continue(())
    }
}

impl Writer<'_> {
    /// Creates a hook with this marker, unless it exists already. An earlier object of the same
    /// name may be deleted first.
    pub async fn create_hook(
        &self,
        entry: &RevisionObject,
        manifest: &Value,
        marker: Marker,
    ) -> Result<(), Failure> {
        let key = &entry.object.key;
        let resource = self.resolve_for_write(entry).await?;
        if let Some(live) = self.member.get(&resource, key).await? {
            let live_marker = self.own_marker(&live.metadata);
            if live_marker.is_some_and(|live_marker| live_marker.content == marker.content) {
                return Ok(());
            }
            if self.must_replace(entry, &live)? {
                let is_gone = self.member.delete(&resource, key, &live.metadata).await?;
                if !is_gone {
                    return Err(
                        Error::Conflict("an earlier one is still being deleted".into()).into(),
                    );
                }
            }
        }
        let expectation = Expectation {
            may_exist: true,
            was_applied: false,
            may_repair: false,
        };
        self.apply(entry, manifest, marker, expectation).await?;
        Ok(())
    }

    /// Whether an earlier object of a hook's name is to be deleted. If not, the hook is applied
    /// over it like any other object, which may be refused.
    fn must_replace(&self, entry: &RevisionObject, live: &LiveObject) -> Result<bool, Failure> {
        let key = &entry.object.key;
        let kind = table::of(key);
        let annotations = live.metadata.annotations.clone().unwrap_or_default();
        let may_hold_data = kind.left_behind
            || kind.is_custom()
            || annotations::is_kept(&annotations, Removal::Move);
        let may_delete = match drift::owner(self.installation, &live.metadata) {
            Owner::Application(marker) => {
                marker.application == self.desired.application && self.knows_serial(&marker)
            }
            // A move or a deletion of the application left the object here on purpose, so the
            // application's return must not destroy its data.
            Owner::Unclaimed => !may_hold_data || kind.runs_once,
            // Helm or Argo CD may have left it behind before the application was adopted.
            Owner::Foreign => {
                self.assignment.sync_options.was_adopted && annotations::is_hook(&annotations)
            }
        };
        if !may_delete {
            return Ok(false);
        }
        self.check_not_paused()?;
        if kind.runs_once {
            // A migration must not be cut off halfway. But a Job or a Pod that cannot even start
            // must not block the revision that mends it.
            let object = json!(live);
            let (state, _) = run::state(&object);
            if !state.has_ended() && run::is_working(&object) {
                return Err(Failure::StillRunning);
            }
            return Ok(true);
        }
        let Some(hook) = &entry.hook else {
            return Ok(false);
        };
        // A kind that may hold data is deleted only if the hook states that policy.
        let by_default = hook.delete_policies.is_empty() && !kind.left_behind;
        Ok(!is_crd(key) && (by_default || hook.is_deleted_on(DeletePolicy::BeforeCreation)))
    }
}
