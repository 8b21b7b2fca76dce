//! Records what came of each call that one sync makes to a member, and builds the report. It makes
//! no calls itself, so the real sync and a simulated one share it.
//!
//! A sync makes a member cluster match its assignment, which is what it must hold of one
//! application now. The assignment's serial is its version number. A marker is the annotations that
//! say which application owns an object, and which assignment wrote it. A run is one execution of a
//! Job or a Pod, and a test is a hook that runs to check the application.

use serde_json::Value;
use skerry_kinds::{manifest::secret, table::is_crd};
use skerry_member::Error;
use skerry_model::{
    ObjectKey, SmallMap,
    observed::sync_result::{Problem, ProblemKind, SyncResult},
    plan::{marker::Marker, operation::OperationAction, run::RunState},
    spec::{hook::HookEvent, revision::RevisionObject},
    text,
};
use skerry_runtime::Now;

use super::{ApplyOutcome, Expectation, Failure, OtherWriters, SyncReport, SyncRequest};
use crate::dispatcher::ObjectState;

/// Turns a [`SyncRequest`] into a [`SyncReport`], as its caller works on the member.
///
/// 1. Call [`Self::objects_to_apply`], once.
/// 2. For each of those objects call [`Self::begin_apply`], write the object, and then call
///    [`Self::record_apply`] or [`Self::record_apply_failure`].
/// 3. If there are no problems so far, delete what the assignment prunes. For each object call
///    [`Self::record_removed`] or [`Self::record_removal_failure`].
/// 4. Call [`Self::finish`]. Go straight here after a failure that [`Failure::ends_sync`].
pub struct SyncRecorder {
    /// The request's cache of applied objects, and its journal of removals, hooks and runs, are
    /// updated as the sync goes on.
    pub request: SyncRequest,
    result: SyncResult,
    unauthorized: bool,
}

impl SyncRecorder {
    pub fn new(mut request: SyncRequest) -> Self {
        let assignment = &request.desired.assignments.clusters[&request.cluster];
        request.journal.retain_for(assignment);
        let result = SyncResult {
            serial: assignment.serial,
            ..SyncResult::default()
        };
        Self {
            request,
            result,
            unauthorized: false,
        }
    }

    /// The problems that have been recorded so far.
    pub fn problems(&self) -> &[Problem] {
        &self.result.problems
    }

    /// Records that a read has found the object in the member.
    pub fn record_exists(&mut self, key: &ObjectKey) {
        let state = self.request.applied.objects.entry(key.clone());
        state.or_insert(ObjectState::Dirty { last_content: None });
    }

    /// Records that a read has found no such object in the member.
    pub fn record_absent(&mut self, key: &ObjectKey) {
        self.request.possibly_existing.remove(key);
    }

    /// The marker that an apply of this object leaves on it.
    pub fn marker_for(&self, entry: &RevisionObject) -> Marker {
        let assignment = self.request.assignment();
        Marker {
            application: self.request.desired.application.clone(),
            serial: assignment.serial_for(&entry.object.key),
            content: assignment.content_marker(entry),
        }
    }

    /// Returns what is known of an object that is about to be applied. From now on the object
    /// counts as dirty, since a write that times out may still have landed.
    pub fn begin_apply(&mut self, entry: &RevisionObject, now: Now) -> Expectation {
        let key = &entry.object.key;
        let assignment = self.request.assignment();
        let options = assignment.sync_options;
        let content = assignment.content_marker(entry);
        let applied = &mut self.request.applied;
        let state = applied.objects.get(key);
        let expectation = Expectation {
            may_exist: state.is_some() || self.request.possibly_existing.contains(key),
            was_applied: options.applied
                || state.and_then(ObjectState::last_content) == Some(&content),
            may_repair: !options.paused && !options.keep_drift && applied.may_repair(key, now),
        };
        applied.mark_dirty(key);
        expectation
    }

    /// Records an apply that did not fail, and logs any new drift that it found.
    pub fn record_apply(
        &mut self,
        entry: &RevisionObject,
        outcome: ApplyOutcome,
        others: OtherWriters,
        now: Now,
    ) {
        let key = &entry.object.key;
        let content = self.request.assignment().content_marker(entry);
        let applied = &mut self.request.applied;
        match others.lowest_count {
            Some(count) => applied.lowest_counts.insert(key.clone(), count),
            None => applied.lowest_counts.remove(key),
        };
        if let Some(fields) = others.drift {
            let repaired = matches!(outcome, ApplyOutcome::InSync { .. });
            if let Some(drift) = applied.record_drift(key, content.clone(), fields, repaired, now) {
                tracing::warn!(
                    object = %key,
                    drift = text::sanitize(&drift.describe()),
                    drift.repaired,
                    "an object drifted"
                );
            }
        } else {
            applied.record_no_drift(key);
        }
        let state = match outcome {
            ApplyOutcome::InSync {
                marker,
                managed_fields_hash,
            } => ObjectState::Applied {
                marker,
                managed_fields_hash: Some(managed_fields_hash),
            },
            ApplyOutcome::Drifted => ObjectState::Dirty {
                last_content: Some(content),
            },
            ApplyOutcome::Borrowed => {
                self.result.borrowed.insert(key.clone());
                ObjectState::Dirty { last_content: None }
            }
        };
        applied.objects.insert(key.clone(), state);
    }

    /// Records that an object or a hook could not be written. Any Secret value of `manifest` is
    /// scrubbed from the message.
    pub fn record_apply_failure(
        &mut self,
        entry: &RevisionObject,
        manifest: &Value,
        failure: &Failure,
    ) {
        let key = &entry.object.key;
        let kind = self.apply_problem_kind(failure);
        let message = secret::scrub(key, manifest, &failure.to_string());
        self.record_failure_with_message(key, failure, kind, &message);
        if kind != ProblemKind::Rejected {
            return;
        }
        let reason = text::sanitize(&message);
        if !self.request.resends_rejected {
            tracing::warn!(object = %key, reason, "the cluster refused an object");
        }
        if entry.hook.is_none() {
            let content = self.request.assignment().content_marker(entry);
            let state = ObjectState::Rejected { content, reason };
            self.request.applied.objects.insert(key.clone(), state);
        }
    }

    fn apply_problem_kind(&self, failure: &Failure) -> ProblemKind {
        // A CRD that the same assignment has just applied takes a moment to be served.
        if matches!(failure, Failure::Member(Error::Unserved { .. })) {
            let mut entries = self
                .request
                .desired
                .assignments
                .entries(self.request.assignment());
            if entries.any(|entry| is_crd(&entry.object.key)) {
                return ProblemKind::Transient;
            }
        }
        failure.problem_kind()
    }

    /// Whether a hook's failure means that the member will not let a test start. The test has then
    /// failed, and the application itself has no problem.
    pub fn is_refused_test(&self, failure: &Failure) -> bool {
        let operation = self.request.assignment().operation.as_ref();
        operation.is_some_and(|operation| operation.action == OperationAction::Test)
            && self.apply_problem_kind(failure) >= ProblemKind::Blocked
            && !failure.concerns_every_object()
    }

    /// Reports every test that has not started as failed, because `hook` could not be created.
    pub fn record_refused_test(
        &mut self,
        hook: &RevisionObject,
        manifest: &Value,
        failure: &Failure,
    ) {
        let key = &hook.object.key;
        let refusal = secret::scrub(key, manifest, &failure.to_string());
        let message = text::sanitize(&format!("{} cannot be made: {refusal}", key.label()));
        let request = &mut self.request;
        for run in &request.desired.assignments.clusters[&request.cluster].runs {
            if run.event == Some(HookEvent::Test) && run.state == RunState::Pending {
                request
                    .journal
                    .record_run(run.report(RunState::Failed, message.clone()));
            }
        }
    }

    /// Records that an object has been pruned or a hook cleaned up, so that a retry skips it.
    pub fn record_removed(&mut self, key: &ObjectKey) {
        self.request.journal.removed.insert(key.clone());
    }

    pub fn record_removal_failure(&mut self, key: &ObjectKey, failure: &Failure) {
        // No change to a manifest can cure a refused deletion, so it never counts as rejected.
        let kind = failure.problem_kind().min(ProblemKind::Blocked);
        self.record_failure_with_message(
            key,
            failure,
            kind,
            &format!("cannot remove it: {failure}"),
        );
    }

    /// Records the failure of a call that neither applies nor removes an object.
    pub fn record_failure(&mut self, key: &ObjectKey, failure: &Failure, kind: ProblemKind) {
        self.record_failure_with_message(key, failure, kind, &failure.to_string());
    }

    fn record_failure_with_message(
        &mut self,
        key: &ObjectKey,
        failure: &Failure,
        kind: ProblemKind,
        message: &str,
    ) {
        match failure {
            Failure::Member(Error::Unauthorized) => self.unauthorized = true,
            Failure::UnknownSerial(serial) => self.result.unknown_serial = Some(*serial),
            _ => {}
        }
        self.record_problem(key, kind, message);
    }

    /// Records that another of Skerry's services did not supply the credential or the manifests. A
    /// problem must name an object, so this one names the assignment's first.
    pub fn record_service_error(&mut self, message: &str) {
        let desired = self.request.desired.clone();
        let assignment = &desired.assignments.clusters[&self.request.cluster];
        let assigned = desired
            .assignments
            .entries(assignment)
            .map(|entry| &entry.object);
        let mut objects = assigned.chain(&assignment.prune).chain(&assignment.release);
        if let Some(first) = objects.next() {
            self.record_problem(&first.key, ProblemKind::Transient, message);
        }
    }

    /// Adds a problem to the result, such as an object that is still terminating.
    pub fn record_problem(&mut self, key: &ObjectKey, kind: ProblemKind, message: &str) {
        self.result.problems.push(Problem {
            object: key.clone(),
            kind,
            message: text::sanitize(message),
        });
    }

    /// Completes the result from what the cache and the journal now hold.
    pub fn finish(self) -> SyncReport {
        let Self {
            mut request,
            mut result,
            unauthorized,
        } = self;
        if result.problems.is_empty() {
            // A reconciler with an outdated assignment may create a removed object again, so the
            // next sync must read the removed objects.
            request.journal.removed.clear();
        }
        result.runs = request.journal.run_reports.clone();
        result.lowest_counts = request.applied.lowest_counts.clone();
        result.written = SmallMap::with_capacity(request.applied.objects.len());
        for (key, state) in request.applied.objects.iter() {
            if let ObjectState::Applied { marker, .. } = state
                && marker.serial <= result.serial
            {
                result.written.insert(key.clone(), marker.serial);
            }
        }
        for (key, record) in &request.applied.drifts {
            result.drift.insert(key.clone(), record.drift.clone());
        }
        SyncReport {
            cluster: request.cluster,
            application: request.desired.application.clone(),
            connection: request.connection,
            result,
            applied: request.applied,
            journal: request.journal,
            resent_rejected: request.resends_rejected,
            unauthorized,
        }
    }
}
