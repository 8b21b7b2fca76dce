//! Works out the status of one object in one member cluster, and what that object proves to the
//! planner about the cluster's progress.
//!
//! A copy is an object as it exists in one cluster. The cluster's assignment is what it must hold
//! now, and each new assignment has a higher number, called its serial. The reconciler writes the
//! objects, and puts on each a marker: annotations that give the serial and identify the content
//! written. A run is the stored record of a Job or a Pod, which outlasts the object.
//!
//! A PodDisruptionBudget holds for the whole fleet, and Skerry lends each cluster a share of the
//! pods that may be down. A share can change within one assignment, so a stamp tells one share from
//! the next.

use serde_json::Value;
use skerry_model::{
    ClusterName, ObjectKey, RevisionNumber,
    observed::{
        status::{CopyStatus, Health, PdbStatus, Progress, Replicas, State},
        sync_result::{Drift, Problem, ProblemKind},
    },
    plan::run::{Run, RunState},
    spec::revision::RevisionObject,
    text,
};

use super::{LiveCopy, Member, problem_health, runs_pods};
use crate::{
    health::{builtin::workloads, pods},
    status::{
        interpreter::Interpreter,
        rollup::{budgets, runs},
    },
};

/// What was found of one object in one member.
pub(in crate::status::rollup) struct InspectedCopy<'a> {
    pub health: Health,
    /// The assigned revision, if the live object is seen to have it.
    pub revision: Option<RevisionNumber>,
    /// The replica counts, if the object's kind has them.
    pub replicas: Option<Replicas>,
    /// The trimmed live object, if it can be seen.
    pub object: Option<Value>,
    /// The change by someone else that the reconciler found in the object, whether or not it was
    /// repaired.
    pub drift: Option<&'a Drift>,
}

impl InspectedCopy<'_> {
    pub fn into_status(self, cluster: &ClusterName) -> CopyStatus {
        let status = match &self.object {
            Some(object) => (&object["status"]).into(),
            None => Default::default(),
        };
        CopyStatus {
            cluster: cluster.clone(),
            health: self.health,
            revision: self.revision,
            replicas: self.replicas,
            status,
            drift: self.drift.cloned(),
        }
    }
}

/// What has been reported of one object in one member, from which its health is told.
struct CopyReports<'a> {
    /// The stored run of a Job or a Pod, if that has ended.
    ended_run: Option<&'a Run>,
    /// The problem that the reconciler had with the object.
    problem: Option<&'a Problem>,
    drift: Option<&'a Drift>,
    /// The live object, if it has the content that is assigned.
    current: Option<&'a LiveCopy<'a>>,
}

impl<'a> Member<'a> {
    /// Works out the status of one of the assignment's objects, and records in `progress` what the
    /// planner may conclude from it: whether it is healthy, how many replicas are ready, the count
    /// that an autoscaler chose, and a budget's pod counts.
    pub fn inspect(
        &self,
        entry: &RevisionObject,
        interpreter: Interpreter<'_>,
        progress: &mut Progress,
    ) -> InspectedCopy<'a> {
        let key = &entry.object.key;
        let live = self.live_copy(key);
        let drift = self
            .observation
            .outcome
            .and_then(|result| result.drift.get(key));
        let reports = CopyReports {
            ended_run: self
                .assignment
                .run_of(key)
                .filter(|run| run.state.has_ended()),
            problem: self
                .problems()
                .iter()
                .find(|problem| problem.object == *key),
            drift,
            current: live.as_ref().filter(|live| self.is_current(entry, live)),
        };

        let mut health = self.reported_health(key, interpreter, &reports);
        let is_held_back = self.assignment.holds_back(key);
        // An object that is held back for a later wave still has its old manifest, and its health
        // says nothing about the new one. It is ready only if the manifest does not change.
        if is_held_back
            && self.is_visible
            && reports.problem.is_none()
            && (health.state != State::Ready || self.awaits_new_manifest(entry))
        {
            health = Health::new(State::Progressing, "waiting for a hook or an earlier wave");
        }
        self.record_health(
            entry,
            health.state,
            reports.ended_run,
            is_held_back,
            progress,
        );

        let count = self.assignment.workloads.get(key);
        let assigned = count.map_or(0, |count| count.assigned);
        let ready = live
            .as_ref()
            .map_or(0, |live| interpreter.ready_replicas(&live.object, assigned));
        if reports.ended_run.is_some() {
            progress.ready.insert(key.clone(), assigned);
        } else if count.is_some()
            && let Some(current) = reports.current
            && interpreter.status_is_current(&current.object)
            && self.reflects_assignment(key, current, reports.problem)
        {
            progress.ready.insert(key.clone(), ready);
        }
        if let Some(live) = &live {
            if self.assignment.autoscaled.contains_key(key)
                && let Some(scaled_to) = interpreter.spec_replicas(&live.object)
            {
                progress.counts.insert(key.clone(), scaled_to);
            }
            if let Some(pdb_status) = self.pdb_status(entry, interpreter, live) {
                progress.budgets.insert(key.clone(), pdb_status);
            }
        }

        let unknown = if health.state == State::Unknown {
            assigned
        } else {
            0
        };
        let replicas = Replicas {
            desired: count.map_or(0, |count| count.target.into()),
            ready: ready.into(),
            unknown: unknown.into(),
            unplaced: 0,
        };
        let revision = if reports.current.is_some() && !is_held_back {
            self.assignment.revision
        } else {
            None
        };
        InspectedCopy {
            health,
            revision,
            replicas: interpreter.has_count().then_some(replicas),
            object: live.map(|live| live.object),
            drift,
        }
    }

    /// An object's health. An ended run, a cluster that cannot be seen, a problem of the
    /// reconciler's and unrepaired drift each decide it, in that order. The live object is read
    /// last.
    fn reported_health(
        &self,
        key: &ObjectKey,
        interpreter: Interpreter<'_>,
        reports: &CopyReports<'_>,
    ) -> Health {
        if let Some(run) = reports.ended_run {
            return runs::health(run);
        }
        if !self.is_visible {
            return Health::new(State::Unknown, "not seen");
        }
        if let Some(problem) = reports.problem {
            return problem_health(problem);
        }
        if let Some(drift) = reports.drift
            && !drift.repaired
        {
            return Health::new(State::Degraded, format!("drifted: {}", drift.describe()));
        }
        // A borrowed object is a Namespace or a CRD that someone else provides. It has no marker of
        // this application, so it is not among the observed objects.
        if let Some(result) = self.observation.outcome
            && result.borrowed.contains(key)
        {
            return Health::READY;
        }
        if !self.is_watched(key) && self.is_executed {
            return Health::new(State::Unknown, "its kind is not being watched");
        }
        if let Some(observed) = self.observed_object(key)
            && let Some(reason) = &observed.unreadable
        {
            let message = format!("Skerry cannot read it, since {reason}");
            return Health::new(State::Unknown, message);
        }
        match reports.current {
            Some(current) => self.live_health(key, interpreter, current),
            None => Health::new(State::Progressing, "being applied"),
        }
    }

    /// Records in `progress` whether an object in this state lets a rollout, and a sync wave, go
    /// on.
    fn record_health(
        &self,
        entry: &RevisionObject,
        state: State,
        ended_run: Option<&Run>,
        is_held_back: bool,
        progress: &mut Progress,
    ) {
        // Nothing more will ever be known of a Job that vanished before it was seen to end, so it
        // holds up only the revision that started it.
        let vanished_in_earlier_revision = ended_run.is_some_and(|run| {
            run.state == RunState::Unknown && run.revision != self.assignment.revision
        });
        let is_healthy = match state {
            State::Ready => true,
            State::Applied => !runs_pods(entry),
            _ => vanished_in_earlier_revision,
        };
        if !is_healthy {
            progress.healthy = false;
        }
        if state > State::Applied && !is_held_back && !vanished_in_earlier_revision {
            progress.wave_healthy = false;
        }
        if state == State::Applied && progress.unproven.is_none() {
            progress.unproven = Some(entry.object.key.clone());
        }
    }

    /// Whether an object that is held back for a later wave will get a different manifest when that
    /// wave comes.
    fn awaits_new_manifest(&self, entry: &RevisionObject) -> bool {
        let overridden = self.assignment.override_digests.get(&entry.object.key);
        self.assignment.digest(entry) != overridden.unwrap_or(&entry.digest)
    }

    /// Whether the object is a PodDisruptionBudget whose shares Skerry lends to clusters.
    fn is_lent_budget(&self, key: &ObjectKey) -> bool {
        self.desired.assignments.budgets.contains_key(key)
    }

    /// Whether a live object has the content that is assigned, and was observed after the
    /// reconciler last wrote it.
    fn is_current(&self, entry: &RevisionObject, live: &LiveCopy<'_>) -> bool {
        let key = &entry.object.key;
        let assigned_content = self.assignment.content_marker(entry);
        // A budget's share changes with no change to the application, so any share counts as
        // current.
        if self.is_lent_budget(key) {
            return live.marker.content.unstamped() == assigned_content.unstamped();
        }
        let sync_result = self.observation.outcome;
        let last_write = sync_result.and_then(|result| result.written.get(key));
        live.marker.content == assigned_content
            && last_write.is_none_or(|serial| live.marker.serial >= *serial)
    }

    /// Whether an observation that has the assigned content is certain to be of this assignment.
    ///
    /// A count that was cut and then raised again has the content that it had at first, so an
    /// observation from before the cut looks current. If the object's marker is from an earlier
    /// assignment, only the reconciler can say that nothing was written in between.
    fn reflects_assignment(
        &self,
        key: &ObjectKey,
        live: &LiveCopy<'_>,
        problem: Option<&Problem>,
    ) -> bool {
        // The reconciler has not looked at this object, which an earlier assignment may have deleted.
        if self.assignment.leaves_alone(key) {
            return false;
        }
        if live.marker.serial >= self.assignment.serial || self.is_applied() {
            return true;
        }
        // After a transient problem the reconciler may not have come to this object.
        problem.is_none()
            && self.observation.outcome.is_some()
            && self
                .problems()
                .iter()
                .all(|problem| problem.kind != ProblemKind::Transient)
    }

    /// The health of a live object that has the assigned content. A stuck pod makes an object that
    /// is not ready degraded.
    pub(super) fn live_health(
        &self,
        key: &ObjectKey,
        interpreter: Interpreter<'_>,
        live: &LiveCopy<'_>,
    ) -> Health {
        let object = &live.object;
        let health = if let Some(health) = self.scaled_down_health(key, interpreter, object) {
            health
        } else if let Some(error) = budgets::count_failure(object) {
            let error = text::sanitize(error);
            Health::new(
                State::Unknown,
                format!("the member cannot count its pods: {error}"),
            )
        } else if self.is_lent_budget(key) && budgets::has_valid_counts(object) {
            // Each new share raises the budget's generation, so its counts are read even if they
            // are from the generation before.
            workloads::disruption_budget(object)
        } else {
            interpreter.health(object)
        };
        if health.state == State::Ready || live.pod_problem.is_empty() {
            return health;
        }

        let cannot_surge = interpreter.has_count()
            && is_mid_update(object)
            && live.pod_problem.starts_with(pods::UNSCHEDULABLE_PREFIX);
        let summary = if cannot_surge {
            "its update is blocked, with no room to surge"
        } else {
            &health.message
        };
        Health::new(
            health.state.max(State::Degraded),
            format!("{summary}; {}", live.pod_problem),
        )
    }

    /// The health of a workload whose live spec has fewer replicas than it was assigned. It is
    /// `None` if the spec has enough, or if an autoscaler in the member may have chosen that count.
    fn scaled_down_health(
        &self,
        key: &ObjectKey,
        interpreter: Interpreter<'_>,
        object: &Value,
    ) -> Option<Health> {
        let autoscaler_minimum = self.assignment.autoscaled.get(key).copied();
        let assigned = self
            .assignment
            .managed_replicas(key)
            .or(autoscaler_minimum)?;
        let in_spec = interpreter.spec_replicas(object)?;
        if in_spec >= assigned {
            return None;
        }
        // An autoscaler will raise the count to its minimum, except from 0, where it is switched
        // off.
        if autoscaler_minimum.is_some() && in_spec > 0 {
            let message =
                format!("its autoscaler has yet to raise it from {in_spec} to {assigned}");
            return Some(Health::new(State::Progressing, message));
        }
        if let Some(result) = self.observation.outcome
            && let Some(&lowest_allowed) = result.lowest_counts.get(key)
            && in_spec >= lowest_allowed
        {
            return None;
        }
        let message = format!("scaled from {assigned} to {in_spec} in the cluster itself");
        Some(Health::new(State::Degraded, message))
    }

    /// The pod counts of a PodDisruptionBudget whose shares Skerry lends, if they can be trusted.
    /// They carry the stamp of the assigned share only once the member enforces that share.
    fn pdb_status(
        &self,
        entry: &RevisionObject,
        interpreter: Interpreter<'_>,
        live: &LiveCopy<'_>,
    ) -> Option<PdbStatus> {
        let key = &entry.object.key;
        let pdb = &live.object;
        let divided = self.assignment.divided_fields.get(key)?;
        if !self.is_lent_budget(key) || !budgets::has_valid_counts(pdb) {
            return None;
        }
        let enforces_share = live.marker.content == self.assignment.content_marker(entry)
            && interpreter.status_is_current(pdb)
            && divided
                .spec
                .iter()
                .all(|(field, number)| pdb["spec"][field] == *number);
        Some(PdbStatus {
            healthy: status_count(pdb, "currentHealthy").try_into().unwrap_or(0),
            expected: status_count(pdb, "expectedPods").try_into().unwrap_or(0),
            stamp: enforces_share.then_some(divided.stamp),
        })
    }
}

/// Whether a workload has both updated and old replicas.
fn is_mid_update(workload: &Value) -> bool {
    let updated = status_count(workload, "updatedReplicas");
    updated > 0 && status_count(workload, "replicas") > updated
}

fn status_count(object: &Value, field: &str) -> u64 {
    object["status"][field].as_u64().unwrap_or(0)
}
