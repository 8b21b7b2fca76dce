//! Works out which objects and hooks a sync has to read or write, from what earlier syncs have left
//! in the cache and the journal.
//!
//! An assignment is what one cluster must hold of an application now. Its serial is its version
//! number, and the marker, or ownership annotations, on each object names the serial that wrote it.
//! An operation is a change that goes in steps, and a step may create hooks. The cache holds each
//! object's last known state, and the journal holds the hooks that have been created.

use skerry_kinds::table::order;
use skerry_model::{
    ObjectKey,
    observed::sync_result::ProblemKind,
    plan::{
        marker::{ContentMarker, Marker},
        placement::DesiredState,
        run::RunState,
    },
    spec::revision::RevisionObject,
};

use super::SyncRecorder;
use crate::dispatcher::ObjectState;

impl SyncRecorder {
    /// The objects that are not known to be as assigned, in the order of applying. It also drops
    /// from the cache what is no longer assigned, and reports again the rejections that stand.
    ///
    /// `desired` is the request's own, passed in so that the result does not borrow the recorder.
    pub fn objects_to_apply<'a>(&mut self, desired: &'a DesiredState) -> Vec<&'a RevisionObject> {
        let assignment = &desired.assignments.clusters[&self.request.cluster];
        let mut former = std::mem::take(&mut self.request.applied);
        let mut to_apply = Vec::new();
        for entry in desired.assignments.objects(assignment) {
            let key = &entry.object.key;
            let content = assignment.content_marker(entry);
            let state = former.objects.remove(key);
            let is_skipped = assignment.started.contains(key) || assignment.leaves_alone(key);
            if !is_skipped {
                match &state {
                    Some(ObjectState::Applied { marker, .. })
                        if is_current(marker, &content, desired) => {}
                    Some(ObjectState::Rejected {
                        content: rejected,
                        reason,
                    }) if *rejected == content && !self.must_resend(key) => {
                        self.record_problem(key, ProblemKind::Rejected, reason);
                    }
                    _ => to_apply.push(entry),
                }
            }

            let applied = &mut self.request.applied;
            if let Some(state) = state {
                applied.objects.insert(key.clone(), state);
            }
            if let Some((key, count)) = former.lowest_counts.remove_entry(key) {
                applied.lowest_counts.insert(key, count);
            }
            if let Some((key, drift)) = former.drifts.remove_entry(key)
                && drift.content == content
            {
                applied.drifts.insert(key, drift);
            }
        }
        // Namespaces go first, whatever their wave.
        to_apply.sort_by_key(|entry| {
            let key = &entry.object.key;
            (!key.is("", "Namespace"), entry.wave, order::apply_rank(key))
        });
        to_apply
    }

    /// Whether to send a manifest although the member has rejected the same one before.
    fn must_resend(&self, key: &ObjectKey) -> bool {
        let assignment = self.request.assignment();
        // An adoption is always tried again. Whether it is refused depends on the existing object,
        // which is not Skerry's yet and so is not watched.
        self.request.resends_rejected || assignment.sync_options.adopt || assignment.holds_back(key)
    }

    /// The hooks of the operation's present step that are not known to have been created, in their
    /// order. `desired` is the request's own.
    pub fn hooks_to_create<'a>(&self, desired: &'a DesiredState) -> Vec<&'a RevisionObject> {
        let assignment = &desired.assignments.clusters[&self.request.cluster];
        let Some(step) = assignment
            .operation
            .as_ref()
            .and_then(|operation| operation.hooks())
        else {
            return Vec::new();
        };
        let journal = &self.request.journal;
        let mut to_create = Vec::new();
        for key in step.hooks.iter() {
            let Some(entry) = desired.assignments.hook(assignment, key) else {
                continue;
            };
            let run = assignment
                .runs
                .iter()
                .find(|run| run.key == *key && run.event == Some(step.event));
            let has_started = run.is_some_and(|run| {
                run.state != RunState::Pending || journal.report_on(run).is_some()
            });
            if !has_started && !journal.created_hooks.contains(key) {
                to_create.push(entry);
            }
        }
        to_create
    }

    /// Whether the object may bear a serial that the database does not know, as after a restore. If
    /// so, it must be read before the sync writes anything.
    pub fn may_have_unknown_serial(&self, key: &ObjectKey) -> bool {
        if self.request.assignment().sync_options.adopt {
            return false;
        }
        let history = &self.request.desired.assignments.serial_history;
        match self.request.applied.objects.get(key) {
            Some(ObjectState::Applied { marker, .. }) => !history.knows(marker.serial),
            Some(ObjectState::Rejected { .. }) => false,
            Some(ObjectState::Dirty { .. }) | None => true,
        }
    }
}

/// Whether a marker shows that one of this application's known assignments wrote this content.
fn is_current(marker: &Marker, content: &ContentMarker, desired: &DesiredState) -> bool {
    marker.application == desired.application
        && marker.content == *content
        && desired.assignments.serial_history.knows(marker.serial)
}
