//! Compares what one member was assigned with what it is seen to hold.

use jiff::Timestamp;
use serde_json::Value;
use skerry_model::{
    ClusterName, ObjectKey, RevisionNumber,
    application::RevisionObject,
    assignment::{Assignment, Orders},
    budget::Census,
    marker::Marker,
    outcome::{Drift, Outcome, ProblemKind},
    status::{ClusterStatus, CopyStatus, Health, Progress, Replicas, State},
};

use super::Evidence;
use crate::{health, interpret::Interpreter, pods};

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
            status: self.object.map(|object| (&object["status"]).into()).unwrap_or_default(),
            drift: self.drift.cloned(),
        }
    }
}

pub(super) struct Member<'a> {
    orders: &'a Orders,
    assignment: &'a Assignment,
    evidence: Evidence<'a>,
    visible: bool,
    executed: bool,
    paused: bool,
    /// The replicas that were ready here, or may have been, in the last status.
    last_known: u64,
}

impl<'a> Member<'a> {
    pub fn new(
        orders: &'a Orders,
        assignment: &'a Assignment,
        mut evidence: Evidence<'a>,
        before: Option<&ClusterStatus>,
        now: Timestamp,
    ) -> Self {
        evidence.outcome.take_if(|outcome| outcome.serial != assignment.serial);
        let last_known = before.map_or(0, |before| before.replicas.ready + before.replicas.unknown);
        let before = before.filter(|before| before.progress.serial == assignment.serial);
        let remembered = before.is_some_and(|before| before.progress.executed);
        let executed = evidence.outcome.map_or(remembered, |outcome| outcome.problems.is_empty());
        let paused = assignment.conduct.paused && (evidence.outcome.is_some() || before.is_some_and(|it| it.paused));
        let visible = evidence.trouble.is_none() && evidence.observed.is_some_and(|(sight, _)| sight.is_fresh(now));
        Self { orders, assignment, evidence, visible, executed, paused, last_known }
    }

    /// How many replicas may run here beyond those counted. A cluster that cannot be seen may not have heard that its
    /// share was cut or withdrawn.
    pub fn left_behind(&self, counted: Replicas) -> u64 {
        if self.visible { 0 } else { self.last_known.saturating_sub(counted.unknown) }
    }

    pub fn begin(&self) -> ClusterStatus {
        let Self { assignment, executed, visible, paused, .. } = *self;
        let last_seen = self.evidence.observed.map(|(sight, _)| sight.time).filter(|_| !visible);
        let seen = last_seen.map_or("not seen".into(), |time| format!("last seen {time:.0}"));
        let unknown = self.evidence.trouble.map_or(seen.clone(), |trouble| format!("{seen}: {trouble}"));
        ClusterStatus {
            health: if visible { Health::READY } else { Health::new(State::Unknown, unknown) },
            revision: assignment.revision,
            replicas: Replicas::default(),
            last_seen,
            paused,
            progress: Progress {
                serial: assignment.serial,
                executed,
                healthy: executed,
                seen: visible,
                stranger: self.evidence.outcome.and_then(|it| it.stranger),
                ..Progress::default()
            },
        }
    }

    /// Adds what no single object's health shows.
    pub fn finish(&self, cluster: &mut ClusterStatus) {
        for problem in self.evidence.outcome.iter().flat_map(|outcome| &outcome.problems) {
            cluster.health.worsen(&Health::new(severity(problem.kind), &problem.message), problem.object.label());
        }
        cluster.progress.trouble = Some(cluster.health.clone()).filter(|health| health.state >= State::Degraded);
        let waiting_for = if self.assignment.revision.is_none() {
            "removal pending"
        } else if self.assignment.leaving {
            "leaving, once its replacements are ready and traffic has followed"
        } else if !self.executed {
            "being applied"
        } else if self.assignment.workloads.values().any(|count| count.target > 0 && count.assigned > count.target) {
            "keeping extra replicas until their replacements are ready"
        } else if self.assignment.revision != Some(self.orders.revision) {
            "it is held at an earlier revision"
        } else {
            return;
        };
        if cluster.health.state == State::Ready {
            cluster.health = Health::new(State::Progressing, waiting_for);
        }
    }

    fn is_lent(&self, key: &ObjectKey) -> bool {
        self.orders.assignments.budgets.contains_key(key)
    }

    /// A budget's share changes with no change to the application, so any share counts as current.
    fn is_current(&self, entry: &RevisionObject, copy: &Observed) -> bool {
        let (key, content) = (&entry.object.key, self.assignment.content(entry));
        let rewritten = self.evidence.outcome.is_some_and(|outcome| outcome.written.binary_search(key).is_ok());
        match self.is_lent(key) {
            true => copy.marker.content.unstamped() == content.unstamped(),
            false => copy.marker.content == content && (copy.marker.serial >= self.assignment.serial || !rewritten),
        }
    }

    /// A count that was cut and then asked for again has the content that it had, so an old observation looks current.
    /// Only the reconciler can say that nothing was written in between.
    fn is_in_force(&self, copy: &Observed, has_problem: bool) -> bool {
        let is_thorough = |outcome: &Outcome| outcome.problems.iter().all(|it| it.kind != ProblemKind::Transient);
        copy.marker.serial >= self.assignment.serial
            || self.executed
            || !has_problem && self.evidence.outcome.is_some_and(is_thorough)
    }

    /// Also enters what it finds in `progress`.
    pub fn inspect(&self, entry: &RevisionObject, kind: Interpreter<'_>, progress: &mut Progress) -> Inspected<'a> {
        let (key, outcome) = (&entry.object.key, self.evidence.outcome);
        let count = self.assignment.workloads.get(key).copied();
        let (assigned, target) = count.map_or((0, 0), |count| (count.assigned, count.target));
        let seen =
            self.evidence.observed.filter(|(sight, _)| self.visible && sight.covers(key)).map(|(_, objects)| objects);
        let copy = seen.and_then(|objects| objects.get(key).or_else(|| objects.get(&key.without_namespace())));
        let copy = copy.filter(|copy| copy.marker.application == self.orders.application);
        let copy = copy.map(|it| Observed { marker: &it.marker, object: it.object.parse(), trouble: &it.trouble });
        let current = copy.as_ref().filter(|copy| self.is_current(entry, copy));
        let problem = outcome.and_then(|outcome| outcome.problems.iter().find(|problem| problem.object == *key));
        let drift = outcome.and_then(|outcome| outcome.drift.get(key));
        let finished = seen.is_some() && copy.is_none() && self.assignment.started.contains(key);
        let health = match (problem, drift.filter(|drift| !drift.repaired), current) {
            _ if !self.visible => Health::new(State::Unknown, "not seen"),
            (Some(problem), ..) => Health::new(severity(problem.kind), &problem.message),
            (_, Some(drift), _) => Health::new(State::Degraded, format!("drifted: {}", drift.describe())),
            _ if finished || outcome.is_some_and(|outcome| outcome.borrowed.contains(key)) => Health::READY,
            _ if seen.is_none() && self.executed => Health::new(State::Unknown, "its kind is not being watched"),
            (.., None) => Health::new(State::Progressing, "being applied"),
            (.., Some(copy)) => self.assess(key, kind, copy),
        };
        let ready = copy.as_ref().map_or(0, |copy| kind.ready_replicas(&copy.object, assigned));
        let is_proof = |copy: &Observed| kind.caught_up(&copy.object) && self.is_in_force(copy, problem.is_some());
        let proven = count.is_some() && current.is_some_and(is_proof);
        progress.healthy &= health.state == State::Ready;
        progress
            .ready
            .extend(if finished { Some(assigned) } else { proven.then_some(ready) }.map(|n| (key.clone(), n)));
        if let Some(copy) = &copy {
            let wanted = kind.wanted(&copy.object).filter(|_| self.assignment.autoscaled.contains_key(key));
            progress.counts.extend(wanted.map(|wanted| (key.clone(), wanted)));
            progress.budgets.extend(self.census(entry, kind, copy).map(|census| (key.clone(), census)));
        }
        let unknown = if health.state == State::Unknown { assigned } else { 0 };
        let replicas = Replicas { desired: target.into(), ready: ready.into(), unknown: unknown.into(), unplaced: 0 };
        Inspected {
            health,
            revision: current.and(self.assignment.revision),
            replicas: kind.has_count().then_some(replicas),
            object: copy.map(|copy| copy.object),
            drift,
        }
    }

    fn assess(&self, key: &ObjectKey, kind: Interpreter<'_>, copy: &Observed) -> Health {
        let least = self.assignment.written(key).or(self.assignment.autoscaled.get(key).copied());
        let health = match kind.wanted(&copy.object).zip(least) {
            // At 0 an autoscaler is off, and will not bring it back.
            Some((wanted @ 1.., least)) if wanted < least && self.assignment.autoscaled.contains_key(key) => {
                Health::new(State::Progressing, format!("its autoscaler has yet to raise it from {wanted} to {least}"))
            }
            Some((wanted, assigned)) if wanted < assigned => {
                Health::new(State::Degraded, format!("scaled from {assigned} to {wanted} in the cluster itself"))
            }
            _ if self.is_lent(key) && is_counted(&copy.object) => health::budget(&copy.object),
            _ => kind.assess(&copy.object),
        };
        match health.state {
            state if state == State::Ready || copy.trouble.is_empty() => health,
            state => {
                let count = |field: &str| copy.object["status"][field].as_u64().unwrap_or(0);
                let surges =
                    kind.has_count() && count("replicas") > count("updatedReplicas") && count("updatedReplicas") > 0;
                let is_blocked = surges && copy.trouble.starts_with(pods::UNSCHEDULABLE);
                let what = if is_blocked { "its update is blocked, with no room to surge" } else { &health.message };
                Health::new(state.max(State::Degraded), format!("{what}; {}", copy.trouble))
            }
        }
    }

    fn census(&self, entry: &RevisionObject, kind: Interpreter<'_>, copy: &Observed) -> Option<Census> {
        let (key, object) = (&entry.object.key, &copy.object);
        let numbers = self.assignment.numbers.get(key).filter(|_| self.is_lent(key) && is_counted(object))?;
        let in_force = copy.marker.content == self.assignment.content(entry)
            && kind.caught_up(object)
            && numbers.spec.iter().all(|(field, number)| object["spec"][field] == *number);
        let pods = |field: &str| object["status"][field].as_u64().and_then(|n| n.try_into().ok()).unwrap_or(0);
        Some(Census {
            healthy: pods("currentHealthy"),
            expected: pods("expectedPods"),
            stamp: in_force.then_some(numbers.stamp),
        })
    }
}

/// Whether a budget's controller has ever counted its pods.
fn is_counted(budget: &Value) -> bool {
    budget["status"].get("observedGeneration").is_some()
}

fn severity(kind: ProblemKind) -> State {
    match kind {
        ProblemKind::Transient => State::Progressing,
        ProblemKind::Blocked => State::Degraded,
        ProblemKind::Rejected => State::Failed,
    }
}
