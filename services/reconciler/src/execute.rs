//! Executes one assignment: applies every object in order and, only if all of that worked, prunes.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use skerry_api::internal::GetCredentialRequest;
use skerry_kinds::{render, secret};
use skerry_member::{Error, Member};
use skerry_model::{
    ClusterName, ObjectKey,
    application::RevisionObject,
    assignment::{Assignment, Orders},
    documents,
    outcome::{Outcome, Problem, ProblemKind},
    text,
};
use skerry_runtime::{Fault, Role, span};
use tokio::sync::OnceCell;
use tracing::Instrument;

use crate::{
    Reconciler,
    failure::Failure,
    memory::{Memory, Standing},
    write::{Applied, Expectation, Writer},
};

pub(crate) struct Execution {
    pub cluster: ClusterName,
    pub orders: Arc<Orders>,
    pub member: Arc<OnceCell<Member>>,
    pub memory: Memory,
    /// The objects that the watcher cannot say to be there or not, until they have been looked for.
    pub unseen: BTreeSet<ObjectKey>,
    pub outcome: Outcome,
    /// The member refused the token, which the cluster-watcher may have renewed meanwhile.
    pub unauthorized: bool,
}

impl Execution {
    pub async fn run(mut self, reconciler: Reconciler) -> Self {
        let orders = self.orders.clone();
        let Some(assignment) = orders.assignments.clusters.get(&self.cluster) else { return self };
        self.outcome.serial = assignment.serial;
        if let Err(fault) = self.execute(&reconciler, &orders, assignment).await {
            let first = orders
                .assignments
                .objects(assignment)
                .map(|entry| &entry.object)
                .chain(&assignment.prune)
                .chain(&assignment.release)
                .next();
            first.inspect(|object| self.report(&object.key, ProblemKind::Transient, &fault.to_string()));
        }
        let written =
            |standing: &Standing| matches!(standing, Standing::Held(marker, _) if marker.serial == assignment.serial);
        let Memory { standings, drifts } = &self.memory;
        self.outcome.written = standings.iter().filter(|(_, it)| written(it)).map(|(key, _)| key.clone()).collect();
        self.outcome.written.shrink_to_fit();
        self.outcome.drift = drifts.iter().map(|(key, drifted)| (key.clone(), drifted.drift.clone())).collect();
        self
    }

    fn report(&mut self, object: &ObjectKey, kind: ProblemKind, message: &str) {
        self.outcome.problems.push(Problem { object: object.clone(), kind, message: text::foreign(message) });
    }

    fn fail(&mut self, object: &ObjectKey, failure: &Failure, kind: ProblemKind, message: &str) {
        self.unauthorized |= matches!(failure, Failure::Member(Error::Unauthorized));
        if let Failure::Stranger(serial) = failure {
            self.outcome.stranger = Some(*serial);
        }
        self.report(object, kind, message);
    }

    fn may_be_stranger(&self, Writer { lineage, assignment, .. }: &Writer<'_>, key: &ObjectKey) -> bool {
        !assignment.conduct.adopt
            && match self.memory.standings.get(key) {
                Some(Standing::Held(marker, _)) => !lineage.knows(marker.serial),
                Some(Standing::Rejected(..)) => false,
                Some(Standing::Doubted(_)) | None => true,
            }
    }

    async fn execute(
        &mut self,
        reconciler: &Reconciler,
        orders: &Orders,
        assignment: &Assignment,
    ) -> Result<(), Fault> {
        let pending = self.pending(orders, assignment);
        if pending.is_empty() && assignment.prune.is_empty() && assignment.release.is_empty() {
            return Ok(());
        }
        let parent = orders.trace.parent_at(jiff::Timestamp::now());
        let span =
            span!(parent, "apply", application = %orders.application, cluster = %self.cluster, objects = pending.len());
        Box::pin(self.carry_out(reconciler, orders, assignment, pending)).instrument(span).await
    }

    async fn carry_out(
        &mut self,
        reconciler: &Reconciler,
        orders: &Orders,
        assignment: &Assignment,
        pending: Vec<&RevisionObject>,
    ) -> Result<(), Fault> {
        let cell = self.member.clone();
        let member = cell.get_or_try_init(|| Box::pin(connect(reconciler, &self.cluster))).await?;
        let writer = Writer {
            member,
            installation: &reconciler.installation,
            application: &orders.application,
            assignment,
            lineage: &orders.assignments.lineage,
        };
        // Nothing may be written, not even what is missing, if any object is ahead of the database.
        // The first is left out, since applying it makes the same check before it writes.
        for entry in pending.iter().skip(1) {
            let key = &entry.object.key;
            if !self.may_be_stranger(&writer, key) {
                continue;
            }
            match writer.recognize(entry).await {
                Ok(true) => _ = self.memory.standings.entry(key.clone()).or_insert(Standing::Doubted(None)),
                Err(failure) if failure.stops_everything() => {
                    self.fail(key, &failure, failure.kind(false), &failure.to_string());
                    return Ok(());
                }
                Ok(false) => _ = self.unseen.remove(key),
                Err(_) => {}
            }
        }
        let defines_kinds =
            orders.assignments.objects(assignment).any(|entry| entry.object.key.kind() == "CustomResourceDefinition");
        let digest = |entry| assignment.digest(entry).0.to_string();
        let digests = pending.iter().map(|entry| digest(entry)).collect();
        let manifests = reconciler.manifests.get(&reconciler.peers, &orders.application, digests).await?;
        for entry in pending {
            let key = &entry.object.key;
            let body = manifests.get(&digest(entry)).and_then(|json| documents::from_json(json).ok());
            let mut body = body.ok_or_else(|| Fault::NotFound(format!("the manifest of {}", key.label())))?;
            render::set_numbers(entry, &mut body, assignment);
            secret::encode(key, &mut body);
            let Err(failure) = self.apply(&writer, entry, &body).await else { continue };
            let (kind, message) = (failure.kind(defines_kinds), secret::scrub(key, &body, &failure.to_string()));
            self.fail(key, &failure, kind, &message);
            if kind == ProblemKind::Rejected {
                let message = text::foreign(&message);
                tracing::warn!(object = %key, reason = message, "the cluster refused an object");
                self.memory.standings.insert(key.clone(), Standing::Rejected(assignment.content(entry), message));
            }
            if failure.stops_everything() {
                return Ok(());
            }
        }
        // A withdrawal applies nothing, so it is never held up here.
        if !self.outcome.problems.is_empty() {
            return Ok(());
        }
        let removals = assignment
            .prune
            .iter()
            .map(|object| (object, true))
            .chain(assignment.release.iter().map(|object| (object, false)));
        for (object, delete) in removals {
            if let Err(failure) = writer.remove(object, delete).await {
                // No change to a manifest can cure a refused deletion, so it is tried again.
                self.fail(
                    &object.key,
                    &failure,
                    failure.kind(false).min(ProblemKind::Blocked),
                    &format!("cannot remove it: {failure}"),
                );
                if failure.stops_everything() {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn apply(&mut self, writer: &Writer<'_>, entry: &RevisionObject, body: &Value) -> Result<(), Failure> {
        let (key, content, conduct) = (&entry.object.key, writer.assignment.content(entry), writer.assignment.conduct);
        let standing = self.memory.standings.get(key);
        let expectation = Expectation {
            may_exist: standing.is_some() || self.unseen.contains(key),
            was_there: conduct.applied || standing.and_then(Standing::content) == Some(&content),
            may_repair: !conduct.paused && !conduct.keep_drift && self.memory.may_repair(key),
        };
        // A write that times out may still have landed.
        self.memory.doubt(key);
        let (applied, change) = writer.apply(entry, body, expectation).await?;
        if let Some(drift) = self.memory.note(key, content.clone(), change, matches!(applied, Applied::Held(..))) {
            tracing::warn!(object = %key, drift = text::foreign(&drift.describe()), drift.repaired, "an object drifted");
        }
        let standing = match applied {
            Applied::Held(marker, fields) => Standing::Held(marker, Some(fields)),
            Applied::Left => Standing::Doubted(Some(content)),
            Applied::Borrowed => {
                self.outcome.borrowed.insert(key.clone());
                Standing::Doubted(None)
            }
        };
        self.memory.standings.insert(key.clone(), standing);
        Ok(())
    }

    /// The objects that are not known to be as assigned. Forgets those that are no longer assigned.
    fn pending<'a>(&mut self, orders: &'a Orders, assignment: &'a Assignment) -> Vec<&'a RevisionObject> {
        let (mut earlier, mut pending) = (std::mem::take(&mut self.memory), Vec::new());
        for entry in orders.assignments.objects(assignment) {
            let key = &entry.object.key;
            let (standing, content) = (earlier.standings.remove(key), assignment.content(entry));
            match &standing {
                _ if assignment.started.contains(key) => {}
                Some(Standing::Held(marker, _))
                    if marker.application == orders.application
                        && marker.content == content
                        && orders.assignments.lineage.knows(marker.serial) => {}
                // Whether an adoption is refused depends on an object that nobody watches.
                Some(Standing::Rejected(refused, why)) if *refused == content && !assignment.conduct.adopt => {
                    self.report(key, ProblemKind::Rejected, why)
                }
                _ => pending.push(entry),
            }
            standing.map(|standing| self.memory.standings.insert(key.clone(), standing));
            self.memory.drifts.extend(earlier.drifts.remove_entry(key).filter(|(_, it)| it.content == content));
        }
        pending
    }
}

pub(crate) async fn connect(reconciler: &Reconciler, cluster: &ClusterName) -> Result<Member, Fault> {
    let request = GetCredentialRequest { cluster: cluster.to_string() };
    let credential = reconciler.peers.any(Role::ClusterWatcher).await?.fleet().get_credential(request).await?;
    Ok(Member::new(&credential.into_inner().try_into()?)?)
}
