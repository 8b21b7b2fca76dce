//! Compares what one member was assigned with what it is seen to hold.

use serde_json::Value;
use skerry_model::{
    ClusterName, ObjectKey, RevisionNumber,
    application::RevisionObject,
    assignment::{Assignment, DesiredState},
    budget::PdbStatus,
    marker::Marker,
    operation::OperationAction,
    outcome::{Drift, ProblemKind, SyncResult},
    run::RunState,
    status::{ClusterStatus, CopyStatus, Health, PendingRemovals, Progress, Replicas, State},
    text,
};

use super::{ClusterObservation, runs};
use crate::{health, interpret::Interpreter, pods, table};

/// One object in one member.
pub(super) struct Inspected<'a> {
    pub health: Health,
    pub revision: Option<RevisionNumber>,
    pub replicas: Option<Replicas>,
    pub object: Option<Value>,
    pub drift: Option<&'a Drift>,
}

/// An observation, with its object parsed.
struct Observed<'a> {
    marker: &'a Marker,
    object: Value,
    trouble: &'a str,
}

impl Inspected<'_> {
    pub fn in_cluster(self, cluster: &ClusterName) -> CopyStatus {
        CopyStatus {
            cluster: cluster.clone(),
            health: self.health,
            revision: self.revision,
            replicas: self.replicas,
            status: self
                .object
                .map(|object| (&object["status"]).into())
                .unwrap_or_default(),
            drift: self.drift.cloned(),
        }
    }
}

pub(super) struct Member<'a> {
    orders: &'a DesiredState,
    assignment: &'a Assignment,
    evidence: ClusterObservation<'a>,
    visible: bool,
    executed: bool,
    removals_pending: Option<PendingRemovals>,
    paused: bool,
    /// The replicas that were ready here, or may have been, in the last status.
    last_known: u64,
}

impl<'a> Member<'a> {
    pub fn new(
        orders: &'a DesiredState,
        assignment: &'a Assignment,
        mut evidence: ClusterObservation<'a>,
        before: Option<&ClusterStatus>,
    ) -> Self {
        evidence
            .outcome
            .take_if(|outcome| outcome.serial != assignment.serial);
        let last_known = before.map_or(0, |before| before.replicas.ready + before.replicas.unknown);
        let before = before.filter(|before| before.progress.serial == assignment.serial);
        let remembered = before.is_some_and(|before| before.progress.executed);
        let executed = evidence
            .outcome
            .map_or(remembered, |outcome| outcome.problems.is_empty());
        let removals_pending = match evidence.outcome {
            Some(outcome) => pending_removals(outcome),
            None => before.and_then(|before| before.progress.removals_pending),
        };
        let paused = assignment.sync_options.paused
            && (evidence.outcome.is_some() || before.is_some_and(|it| it.paused));
        let visible =
            evidence.not_ready_reason.is_none() && evidence.observed.is_some() && evidence.is_fresh;
        Self {
            orders,
            assignment,
            evidence,
            visible,
            executed,
            removals_pending,
            paused,
            last_known,
        }
    }

    fn is_applied(&self) -> bool {
        self.executed || self.removals_pending.is_some()
    }

    /// How many replicas may run here beyond those counted. A cluster that cannot be seen may not have heard that its
    /// share was cut or withdrawn.
    pub fn left_behind(&self, counted: Replicas) -> u64 {
        if self.visible {
            0
        } else {
            self.last_known.saturating_sub(counted.unknown)
        }
    }

    pub fn begin(&self) -> ClusterStatus {
        let Self {
            assignment,
            executed,
            visible,
            paused,
            ..
        } = *self;
        let last_seen = self
            .evidence
            .observed
            .map(|(sight, _)| sight.time)
            .filter(|_| !visible);
        let seen = last_seen.map_or("not seen".into(), |time| format!("last seen {time:.0}"));
        let unknown = self
            .evidence
            .not_ready_reason
            .map_or(seen.clone(), |trouble| format!("{seen}: {trouble}"));
        let operation = assignment
            .operation
            .as_ref()
            .map(|operation| operation.action);
        let problems = self
            .evidence
            .outcome
            .map_or(&[][..], |outcome| &outcome.problems);
        ClusterStatus {
            health: if visible {
                Health::READY
            } else {
                Health::new(State::Unknown, unknown)
            },
            revision: assignment.revision,
            replicas: Replicas::default(),
            last_seen,
            paused,
            operation,
            progress: Progress {
                serial: assignment.serial,
                executed,
                removals_pending: self.removals_pending,
                refused: !assignment.sync_options.paused
                    && problems.iter().any(|it| it.kind >= ProblemKind::Blocked),
                healthy: self.is_applied()
                    && operation.is_none_or(|action| action == OperationAction::Test),
                wave_healthy: self.is_applied() && operation.is_some(),
                runs: self
                    .evidence
                    .outcome
                    .map(|outcome| outcome.runs.clone())
                    .unwrap_or_default(),
                seen: visible,
                unknown_serial: self.evidence.outcome.and_then(|it| it.unknown_serial),
                ..Progress::default()
            },
        }
    }

    /// Adds what no single object's health shows. `awaited` is an object that has the revision and is on its way.
    pub fn finish(&self, cluster: &mut ClusterStatus, awaited: Option<&ObjectKey>) {
        for problem in self
            .evidence
            .outcome
            .iter()
            .flat_map(|outcome| &outcome.problems)
        {
            cluster.health.worsen(
                &Health::new(severity(problem.kind), &problem.message),
                problem.object.label(),
            );
        }
        self.assess_operation(cluster, awaited);
        cluster.progress.worst_health =
            Some(cluster.health.clone()).filter(|health| health.state >= State::Degraded);
        let waiting_for = if self.assignment.revision.is_none() {
            "removal pending"
        } else if self.assignment.leaving {
            "leaving, once its replacements are ready and traffic has followed"
        } else if !self.executed {
            "being applied"
        } else if self
            .assignment
            .workloads
            .values()
            .any(|count| count.target > 0 && count.assigned > count.target)
        {
            "keeping extra replicas until their replacements are ready"
        } else if self.assignment.revision != Some(self.orders.revision) {
            "it is held at an earlier revision"
        } else {
            return;
        };
        if cluster.health.state < State::Progressing {
            cluster.health = Health::new(State::Progressing, waiting_for);
        }
    }

    /// Tests say nothing of the application's own health.
    fn assess_operation(&self, cluster: &mut ClusterStatus, awaited: Option<&ObjectKey>) {
        let Some(operation) = &self.assignment.operation else {
            return;
        };
        if operation.action == OperationAction::Test {
            return;
        }
        let state = if operation.failed {
            State::Failed
        } else {
            State::Progressing
        };
        // What the reconciler is held up by says more than the name of the step.
        let problems = self
            .evidence
            .outcome
            .map_or(&[][..], |outcome| &outcome.problems);
        let problem = problems
            .iter()
            .find(|problem| problem.kind != ProblemKind::InUse);
        if cluster.health.state <= state {
            let message = match (problem, awaited) {
                _ if operation.failed => operation.message.clone(),
                (Some(problem), _) => format!("{}: {}", problem.object.label(), problem.message),
                (None, Some(key)) if self.is_applied() => {
                    format!("{}; {} is not ready", operation.message, key.label())
                }
                (None, _) => operation.message.clone(),
            };
            cluster.health = Health::new(state, message);
        }
        for key in operation.hooks().iter().flat_map(|step| &step.hooks) {
            let Some(entry) = self.orders.assignments.hook(self.assignment, key) else {
                continue;
            };
            let health = match self
                .observed(key)
                .filter(|copy| copy.marker.content == self.assignment.content_marker(entry))
            {
                Some(copy) => self.assess(key, Interpreter::of(entry, &self.orders.rules), &copy),
                None => Health::new(State::Progressing, "being made"),
            };
            cluster.progress.wave_healthy &=
                health.state <= State::Applied || table::of(key).runs_once;
            // Whether the hook has failed is for the planner to say, once it has stored that.
            if health.state == State::Degraded {
                cluster
                    .health
                    .worsen(&health, format!("the hook {}", key.label()));
            }
        }
    }

    fn is_watched(&self, key: &ObjectKey) -> bool {
        self.visible
            && self
                .evidence
                .observed
                .is_some_and(|(sight, _)| sight.covers(key))
    }

    fn find(&self, key: &ObjectKey) -> Option<&'a skerry_model::observation::ObservedObject> {
        let (_, objects) = self.evidence.observed?;
        let copy = objects
            .get(key)
            .or_else(|| objects.get(&key.without_namespace()))?;
        if !self.is_watched(key) || copy.marker.application != self.orders.application {
            return None;
        }
        Some(copy)
    }

    fn observed(&self, key: &ObjectKey) -> Option<Observed<'a>> {
        let copy = self.find(key).filter(|copy| copy.unreadable.is_none())?;
        Some(Observed {
            marker: &copy.marker,
            object: copy.object.parse(),
            trouble: &copy.pod_problem,
        })
    }

    fn is_lent(&self, key: &ObjectKey) -> bool {
        self.orders.assignments.budgets.contains_key(key)
    }

    /// A budget's share changes with no change to the application, so any share counts as current.
    fn is_current(&self, entry: &RevisionObject, copy: &Observed) -> bool {
        let (key, content) = (&entry.object.key, self.assignment.content_marker(entry));
        let rewritten = self
            .evidence
            .outcome
            .is_some_and(|outcome| outcome.written.binary_search(key).is_ok());
        match self.is_lent(key) {
            true => copy.marker.content.unstamped() == content.unstamped(),
            false => {
                copy.marker.content == content
                    && (copy.marker.serial >= self.assignment.serial || !rewritten)
            }
        }
    }

    /// A count that was cut and then asked for again has the content that it had, so an old observation looks current.
    /// Only the reconciler can say that nothing was written in between.
    fn is_in_force(&self, copy: &Observed, has_problem: bool) -> bool {
        let is_thorough = |outcome: &SyncResult| {
            outcome
                .problems
                .iter()
                .all(|it| it.kind != ProblemKind::Transient)
        };
        copy.marker.serial >= self.assignment.serial
            || self.is_applied()
            || !has_problem && self.evidence.outcome.is_some_and(is_thorough)
    }

    /// Also enters what it finds in `progress`.
    pub fn inspect(
        &self,
        entry: &RevisionObject,
        kind: Interpreter<'_>,
        progress: &mut Progress,
    ) -> Inspected<'a> {
        let (key, outcome) = (&entry.object.key, self.evidence.outcome);
        let count = self.assignment.workloads.get(key).copied();
        let (assigned, target) = count.map_or((0, 0), |count| (count.assigned, count.target));
        let copy = self.observed(key);
        let current = copy.as_ref().filter(|copy| self.is_current(entry, copy));
        let problem = outcome.and_then(|outcome| {
            outcome
                .problems
                .iter()
                .find(|problem| problem.object == *key)
        });
        let drift = outcome.and_then(|outcome| outcome.drift.get(key));
        let ended = self
            .assignment
            .run_of(key)
            .filter(|run| run.state.has_ended());
        let is_held_back = self.assignment.holds_back(key);
        let mut health = match (problem, drift.filter(|drift| !drift.repaired), current) {
            _ if let Some(run) = ended => runs::health(run),
            _ if !self.visible => Health::new(State::Unknown, "not seen"),
            (Some(problem), ..) => Health::new(severity(problem.kind), &problem.message),
            (_, Some(drift), _) => {
                Health::new(State::Degraded, format!("drifted: {}", drift.describe()))
            }
            _ if outcome.is_some_and(|outcome| outcome.borrowed.contains(key)) => Health::READY,
            _ if !self.is_watched(key) && self.executed => {
                Health::new(State::Unknown, "its kind is not being watched")
            }
            _ if let Some(why) = self.find(key).and_then(|copy| copy.unreadable.as_ref()) => {
                Health::new(
                    State::Unknown,
                    format!("Skerry cannot read it, since {why}"),
                )
            }
            (.., None) => Health::new(State::Progressing, "being applied"),
            (.., Some(copy)) => self.assess(key, kind, copy),
        };
        if is_held_back && self.visible && problem.is_none() {
            // What is seen of it is about the manifest that it is to be rid of, be that good or bad.
            let is_unchanged = self.assignment.digest(entry)
                == self
                    .assignment
                    .override_digests
                    .get(key)
                    .unwrap_or(&entry.digest);
            if !is_unchanged || health.state != State::Ready {
                health = Health::new(State::Progressing, "waiting for a hook or an earlier wave");
            }
        }
        let ready = copy
            .as_ref()
            .map_or(0, |copy| kind.ready_replicas(&copy.object, assigned));
        let is_proof = |copy: &Observed| {
            kind.status_is_current(&copy.object) && self.is_in_force(copy, problem.is_some())
        };
        let proven = count.is_some() && current.is_some_and(is_proof);
        // Nothing more will ever be known of a Job that vanished, so it holds up only the revision that started it.
        let is_past = ended.is_some_and(|run| {
            run.state == RunState::Unknown && run.revision != self.assignment.revision
        });
        progress.healthy &= match health.state {
            State::Ready => true,
            State::Applied => !runs_pods(entry),
            _ => is_past,
        };
        progress.wave_healthy &= health.state <= State::Applied || is_held_back || is_past;
        if health.state == State::Applied {
            progress.unproven.get_or_insert(key.clone());
        }
        if ended.is_some() {
            progress.ready.insert(key.clone(), assigned);
        } else if proven {
            progress.ready.insert(key.clone(), ready);
        }
        if let Some(copy) = &copy {
            let wanted = kind
                .spec_replicas(&copy.object)
                .filter(|_| self.assignment.autoscaled.contains_key(key));
            progress
                .counts
                .extend(wanted.map(|wanted| (key.clone(), wanted)));
            progress.budgets.extend(
                self.census(entry, kind, copy)
                    .map(|census| (key.clone(), census)),
            );
        }
        let unknown = if health.state == State::Unknown {
            assigned
        } else {
            0
        };
        let replicas = Replicas {
            desired: target.into(),
            ready: ready.into(),
            unknown: unknown.into(),
            unplaced: 0,
        };
        Inspected {
            health,
            revision: if is_held_back {
                None
            } else {
                current.and(self.assignment.revision)
            },
            replicas: kind.has_count().then_some(replicas),
            object: copy.map(|copy| copy.object),
            drift,
        }
    }

    fn assess(&self, key: &ObjectKey, kind: Interpreter<'_>, copy: &Observed) -> Health {
        let least =
            self.assignment
                .managed_replicas(key)
                .or(self.assignment.autoscaled.get(key).copied());
        let lowest_allowed = self
            .evidence
            .outcome
            .and_then(|outcome| outcome.lowest_counts.get(key));
        let health = match kind.spec_replicas(&copy.object).zip(least) {
            // At 0 an autoscaler is off, and will not bring it back.
            Some((wanted @ 1.., least))
                if wanted < least && self.assignment.autoscaled.contains_key(key) =>
            {
                Health::new(
                    State::Progressing,
                    format!("its autoscaler has yet to raise it from {wanted} to {least}"),
                )
            }
            Some((wanted, assigned))
                if wanted < assigned && lowest_allowed.is_none_or(|it| wanted < *it) =>
            {
                Health::new(
                    State::Degraded,
                    format!("scaled from {assigned} to {wanted} in the cluster itself"),
                )
            }
            _ if let Some(fault) = count_failure(&copy.object) => Health::new(
                State::Unknown,
                format!(
                    "the member cannot count its pods: {}",
                    text::sanitize(fault)
                ),
            ),
            _ if self.is_lent(key) && is_counted(&copy.object) => health::budget(&copy.object),
            _ => kind.health(&copy.object),
        };
        match health.state {
            state if state == State::Ready || copy.trouble.is_empty() => health,
            state => {
                let count = |field: &str| copy.object["status"][field].as_u64().unwrap_or(0);
                let surges = kind.has_count()
                    && count("replicas") > count("updatedReplicas")
                    && count("updatedReplicas") > 0;
                let is_blocked = surges && copy.trouble.starts_with(pods::UNSCHEDULABLE);
                let what = if is_blocked {
                    "its update is blocked, with no room to surge"
                } else {
                    &health.message
                };
                Health::new(
                    state.max(State::Degraded),
                    format!("{what}; {}", copy.trouble),
                )
            }
        }
    }

    fn census(
        &self,
        entry: &RevisionObject,
        kind: Interpreter<'_>,
        copy: &Observed,
    ) -> Option<PdbStatus> {
        let (key, object) = (&entry.object.key, &copy.object);
        let numbers = self
            .assignment
            .divided_fields
            .get(key)
            .filter(|_| self.is_lent(key) && is_counted(object))?;
        let in_force = copy.marker.content == self.assignment.content_marker(entry)
            && kind.status_is_current(object)
            && numbers
                .spec
                .iter()
                .all(|(field, number)| object["spec"][field] == *number);
        let pods = |field: &str| {
            object["status"][field]
                .as_u64()
                .and_then(|n| n.try_into().ok())
                .unwrap_or(0)
        };
        Some(PdbStatus {
            healthy: pods("currentHealthy"),
            expected: pods("expectedPods"),
            stamp: in_force.then_some(numbers.stamp),
        })
    }
}

/// Whether an object has a count, or is a custom resource that runs pods.
pub(super) fn runs_pods(entry: &RevisionObject) -> bool {
    let is_custom_workload = entry
        .workload_paths
        .as_ref()
        .is_some_and(|it| it.replicas.is_some() || it.template.is_some());
    is_custom_workload || table::of(&entry.object.key).has_count()
}

fn pending_removals(outcome: &SyncResult) -> Option<PendingRemovals> {
    match outcome.problems.iter().map(|problem| problem.kind).max()? {
        ProblemKind::InUse => Some(PendingRemovals::InUse),
        ProblemKind::Terminating => Some(PendingRemovals::Terminating),
        _ => None,
    }
}

/// Whether the counts in a budget's status mean anything.
fn is_counted(budget: &Value) -> bool {
    budget["status"].get("observedGeneration").is_some() && count_failure(budget).is_none()
}

/// Why a budget's controller cannot count its pods. It then leaves the last counts in place, however wrong they become.
fn count_failure(budget: &Value) -> Option<&str> {
    let conditions = budget["status"]["conditions"].as_array()?;
    let failure = conditions
        .iter()
        .find(|it| it["type"] == "DisruptionAllowed" && it["reason"] == "SyncFailed")?;
    Some(failure["message"].as_str().unwrap_or_default())
}

fn severity(kind: ProblemKind) -> State {
    match kind {
        ProblemKind::InUse | ProblemKind::Terminating | ProblemKind::Transient => {
            State::Progressing
        }
        ProblemKind::Blocked => State::Degraded,
        ProblemKind::Rejected => State::Failed,
    }
}
