//! Executes one assignment: applies every object in order, makes the hooks that are due and, only if all of that
//! worked, prunes.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use skerry_kinds::{contents::is_definition, order, render, run, secret};
use skerry_member::Error;
use skerry_model::{
    ClusterName, ObjectKey,
    application::RevisionObject,
    assignment::{Assignment, DesiredState},
    documents,
    outcome::{Problem, ProblemKind, SyncResult},
    text,
};
use skerry_runtime::{ServiceError, span};
use tracing::Instrument;

use crate::{
    Reconciler,
    connection::Connection,
    failure::Failure,
    journal::Journal,
    manifests::Fetched,
    marks::Permit,
    memory::{AppliedCache, ObjectState},
    neighbours::Neighbour,
    write::{Applied, Expectation, Writer},
};

pub(crate) struct Execution {
    pub cluster: ClusterName,
    pub orders: Arc<DesiredState>,
    pub member: Arc<Connection>,
    pub memory: AppliedCache,
    pub journal: Journal,
    /// It is time to ask the member again for what it has refused.
    pub asks_again: bool,
    /// `None` until every application's orders have arrived.
    pub neighbours: Option<Vec<Neighbour>>,
    /// The objects that the watcher cannot say to be there or not, until they have been looked for.
    pub unseen: BTreeSet<ObjectKey>,
    pub outcome: SyncResult,
    /// The member refused the token, which the cluster-watcher may have renewed meanwhile.
    pub unauthorized: bool,
}

impl Execution {
    pub async fn run(mut self, reconciler: Reconciler, permit: Permit) -> Self {
        let orders = self.orders.clone();
        let Some(assignment) = orders.assignments.clusters.get(&self.cluster) else {
            return self;
        };
        self.outcome.serial = assignment.serial;
        self.journal.turn_to(assignment);
        if let Err(fault) = self
            .execute(&reconciler, &permit, &orders, assignment)
            .await
        {
            let first = orders
                .assignments
                .entries(assignment)
                .map(|entry| &entry.object)
                .chain(&assignment.prune)
                .chain(&assignment.release)
                .next();
            first.inspect(|object| {
                self.report(&object.key, ProblemKind::Transient, &fault.to_string())
            });
        }
        if self.outcome.problems.is_empty() {
            // If a stale replica makes one of them again, the next execution must look.
            self.journal.removed.clear();
        }
        self.outcome.runs = self.journal.reports.clone();
        let written = |standing: &ObjectState| matches!(standing, ObjectState::Held(marker, _) if marker.serial == assignment.serial);
        let AppliedCache {
            standings,
            drifts,
            lowest_counts,
        } = &self.memory;
        self.outcome.lowest_counts.clone_from(lowest_counts);
        self.outcome.written = standings
            .iter()
            .filter(|(_, it)| written(it))
            .map(|(key, _)| key.clone())
            .collect();
        self.outcome.written.shrink_to_fit();
        self.outcome.drift = drifts
            .iter()
            .map(|(key, drifted)| (key.clone(), drifted.drift.clone()))
            .collect();
        self
    }

    pub(crate) fn report(&mut self, object: &ObjectKey, kind: ProblemKind, message: &str) {
        self.outcome.problems.push(Problem {
            object: object.clone(),
            kind,
            message: text::sanitize(message),
        });
    }

    pub(crate) fn fail(
        &mut self,
        object: &ObjectKey,
        failure: &Failure,
        kind: ProblemKind,
        message: &str,
    ) {
        self.unauthorized |= matches!(failure, Failure::Member(Error::Unauthorized));
        if let Failure::Stranger(serial) = failure {
            self.outcome.unknown_serial = Some(*serial);
        }
        self.report(object, kind, message);
    }

    fn may_be_stranger(
        &self,
        Writer {
            lineage,
            assignment,
            ..
        }: &Writer<'_>,
        key: &ObjectKey,
    ) -> bool {
        !assignment.sync_options.adopt
            && match self.memory.standings.get(key) {
                Some(ObjectState::Held(marker, _)) => !lineage.knows(marker.serial),
                Some(ObjectState::Rejected(..)) => false,
                Some(ObjectState::Doubted(_)) | None => true,
            }
    }

    async fn execute(
        &mut self,
        reconciler: &Reconciler,
        permit: &Permit,
        orders: &DesiredState,
        assignment: &Assignment,
    ) -> Result<(), ServiceError> {
        let pending = self.pending(orders, assignment);
        let hooks = self.unmade_hooks(orders, assignment);
        let has_removals = !assignment.prune.is_empty()
            || !assignment.release.is_empty()
            || assignment
                .operation
                .as_ref()
                .is_some_and(|operation| !operation.cleanup().is_empty());
        let has_runs = assignment
            .runs
            .iter()
            .any(|run| self.journal.awaits_end_of(run) || self.journal.must_let_go_of(run));
        if pending.is_empty() && hooks.is_empty() && !has_removals && !has_runs {
            return Ok(());
        }
        let parent = orders.trace.parent_at(jiff::Timestamp::now());
        let span = span!(parent, "apply", application = %orders.application, cluster = %self.cluster, objects = pending.len());
        Box::pin(self.carry_out(reconciler, permit, orders, assignment, pending, hooks))
            .instrument(span)
            .await
    }

    async fn carry_out(
        &mut self,
        reconciler: &Reconciler,
        permit: &Permit,
        orders: &DesiredState,
        assignment: &Assignment,
        pending: Vec<&RevisionObject>,
        hooks: Vec<&RevisionObject>,
    ) -> Result<(), ServiceError> {
        let connection = self.member.clone();
        let member = connection.member(reconciler, &self.cluster).await?;
        let writer = Writer {
            member: &permit.guard(reconciler, member),
            installation: &reconciler.installation,
            application: &orders.application,
            assignment,
            lineage: &orders.assignments.serial_history,
        };
        // Applying an object makes this check before it writes, so the first needs none of its own.
        let mut to_recognize = Vec::from_iter(pending.iter().skip(1).copied());
        if !hooks.is_empty() {
            to_recognize = orders.assignments.objects(assignment).collect();
        }
        if !self.recognize(&writer, &to_recognize).await {
            return Ok(());
        }
        if let Err((run, failure)) = self.let_go_of_ended(&writer).await {
            self.fail(
                &run.key,
                &failure,
                failure.kind(false).min(ProblemKind::Blocked),
                &failure.to_string(),
            );
            return Ok(());
        }

        let digests = pending
            .iter()
            .chain(&hooks)
            .map(|entry| assignment.digest(entry).0.to_string())
            .collect();
        let manifests = reconciler
            .manifests
            .get(&reconciler.peers, &orders.application, digests)
            .await?;
        let defines_kinds = orders
            .assignments
            .entries(assignment)
            .any(|entry| is_definition(&entry.object.key));
        for entry in pending.iter().chain(&hooks) {
            let json = manifests.get(&*assignment.digest(entry).0);
            let _memory = crate::heavy::reserve(json.map_or(&[], |json| json)).await;
            let body = body(&manifests, entry, assignment)?;
            let Err(failure) = self.write(&writer, entry, &body).await else {
                continue;
            };
            // An object that is held back has a manifest that it is to be rid of. Trouble with that must not keep the
            // operation from reaching the manifest that mends it.
            if assignment.holds_back(&entry.object.key) && !failure.concerns_every_object() {
                continue;
            }
            let kind = failure.kind(defines_kinds);
            if entry.hook.is_some() && self.fails_test(assignment, entry, &body, &failure, kind) {
                break;
            }
            self.refused(assignment, entry, &body, &failure, kind);
            if failure.stops_everything() {
                return Ok(());
            }
            // A hook may need the one before it.
            if entry.hook.is_some() {
                break;
            }
        }
        let is_applied = self.outcome.problems.is_empty();
        if !self.clean_up_hooks(&writer).await {
            return Ok(());
        }
        if let Err((run, failure)) = self.look_at_runs(&writer).await {
            self.fail(
                &run.key,
                &failure,
                ProblemKind::Transient,
                &failure.to_string(),
            );
            return Ok(());
        }
        // A withdrawal applies nothing, so it is never held up here.
        if is_applied {
            self.prune(&writer, orders).await;
        }
        Ok(())
    }

    /// Says whether anything may be written. Nothing may, not even what is missing, if any object is ahead of the
    /// database.
    async fn recognize(&mut self, writer: &Writer<'_>, entries: &[&RevisionObject]) -> bool {
        for entry in entries {
            let key = &entry.object.key;
            if !self.may_be_stranger(writer, key) {
                continue;
            }
            match writer.recognize(entry).await {
                Ok(true) => {
                    _ = self
                        .memory
                        .standings
                        .entry(key.clone())
                        .or_insert(ObjectState::Doubted(None))
                }
                Err(failure) if failure.stops_everything() => {
                    self.fail(key, &failure, failure.kind(false), &failure.to_string());
                    return false;
                }
                Ok(false) => _ = self.unseen.remove(key),
                Err(_) => {}
            }
        }
        true
    }

    async fn write(
        &mut self,
        writer: &Writer<'_>,
        entry: &RevisionObject,
        body: &Value,
    ) -> Result<(), Failure> {
        let key = &entry.object.key;
        // The revision's own manifest of such a Secret holds some cluster's values, and perhaps not this one's.
        if !entry.alternatives.is_empty() && writer.assignment.override_digest(entry).is_none() {
            return Err(Failure::NoValues);
        }
        self.check_editable(writer, entry).await?;
        if entry.hook.is_some() {
            writer.make_hook(entry, body).await?;
            self.journal.made.insert(key.clone());
            return Ok(());
        }
        match self.apply(writer, entry, body).await {
            Err(Failure::Member(Error::Rejected(refusal)))
                if Self::make_way(writer, key, body, &refusal).await? =>
            {
                Err(Failure::MakingWay)
            }
            result => result,
        }
    }

    fn refused(
        &mut self,
        assignment: &Assignment,
        entry: &RevisionObject,
        body: &Value,
        failure: &Failure,
        kind: ProblemKind,
    ) {
        let key = &entry.object.key;
        let message = secret::scrub(key, body, &failure.to_string());
        self.fail(key, failure, kind, &message);
        if kind != ProblemKind::Rejected {
            return;
        }
        let message = text::sanitize(&message);
        if !self.asks_again {
            tracing::warn!(object = %key, reason = message, "the cluster refused an object");
        }
        if entry.hook.is_none() {
            self.memory.standings.insert(
                key.clone(),
                ObjectState::Rejected(assignment.content_marker(entry), message),
            );
        }
    }

    async fn apply(
        &mut self,
        writer: &Writer<'_>,
        entry: &RevisionObject,
        body: &Value,
    ) -> Result<(), Failure> {
        let (key, content, conduct) = (
            &entry.object.key,
            writer.assignment.content_marker(entry),
            writer.assignment.sync_options,
        );
        let standing = self.memory.standings.get(key);
        let expectation = Expectation {
            may_exist: standing.is_some() || self.unseen.contains(key),
            was_there: conduct.applied || standing.and_then(ObjectState::content) == Some(&content),
            may_repair: !conduct.paused && !conduct.keep_drift && self.memory.may_repair(key),
        };
        // A write that times out may still have landed.
        self.memory.doubt(key);
        let (applied, change) = writer.apply(entry, body, expectation).await?;
        if let Some(drift) = self.memory.note(
            key,
            content.clone(),
            change,
            matches!(applied, Applied::Held(..)),
        ) {
            tracing::warn!(object = %key, drift = text::sanitize(&drift.describe()), drift.repaired, "an object drifted");
        }
        let standing = match applied {
            Applied::Held(marker, fields) => ObjectState::Held(marker, Some(fields)),
            Applied::Left => ObjectState::Doubted(Some(content)),
            Applied::Borrowed => {
                self.outcome.borrowed.insert(key.clone());
                ObjectState::Doubted(None)
            }
        };
        self.memory.standings.insert(key.clone(), standing);
        Ok(())
    }

    /// The objects that are not known to be as assigned, in the order of applying. Forgets those that are no longer
    /// assigned.
    fn pending<'a>(
        &mut self,
        orders: &'a DesiredState,
        assignment: &'a Assignment,
    ) -> Vec<&'a RevisionObject> {
        let (mut earlier, mut pending) = (std::mem::take(&mut self.memory), Vec::new());
        for entry in orders.assignments.objects(assignment) {
            let key = &entry.object.key;
            let (standing, content) = (
                earlier.standings.remove(key),
                assignment.content_marker(entry),
            );
            match &standing {
                _ if assignment.started.contains(key) || assignment.leaves_alone(key) => {}
                Some(ObjectState::Held(marker, _))
                    if marker.application == orders.application
                        && marker.content == content
                        && orders.assignments.serial_history.knows(marker.serial) => {}
                // Whether an adoption is refused depends on an object that nobody watches.
                Some(ObjectState::Rejected(refused, why))
                    if *refused == content
                        && !assignment.sync_options.adopt
                        && !self.asks_again
                        && !assignment.holds_back(key) =>
                {
                    self.report(key, ProblemKind::Rejected, why)
                }
                _ => pending.push(entry),
            }
            standing.map(|standing| self.memory.standings.insert(key.clone(), standing));
            self.memory
                .lowest_counts
                .extend(earlier.lowest_counts.remove_entry(key));
            self.memory.drifts.extend(
                earlier
                    .drifts
                    .remove_entry(key)
                    .filter(|(_, it)| it.content == content),
            );
        }
        pending.sort_by_key(|entry| {
            (
                !entry.object.key.is("", "Namespace"),
                entry.wave,
                order::of_applying(&entry.object.key),
            )
        });
        pending
    }
}

/// What a member is sent for an object, but for its markers.
fn body(
    manifests: &Fetched,
    entry: &RevisionObject,
    assignment: &Assignment,
) -> Result<Value, ServiceError> {
    let key = &entry.object.key;
    let body = manifests
        .get(&*assignment.digest(entry).0)
        .and_then(|json| documents::from_json(json).ok());
    let mut body =
        body.ok_or_else(|| ServiceError::NotFound(format!("the manifest of {}", key.label())))?;
    render::set_divided_fields(entry, &mut body, assignment);
    secret::encode(key, &mut body);
    run::hold_until_recorded(key, &mut body);
    Ok(body)
}
