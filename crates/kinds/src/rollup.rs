//! Rolls what is known of each member up into one status.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;
use skerry_model::{
    ClusterName, ObjectKey,
    application::RevisionObject,
    assignment::{Assignment, Orders, Outcome, ProblemKind},
    marker::Content,
    observation::{Observed, Sight},
    status::{ClusterStatus, Health, ObjectStatus, Progress, Replicas, State, Status},
    text,
};

use crate::{health, merge, table};

/// What has been heard of one member.
#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    pub observed: Option<(&'a Sight, &'a BTreeMap<ObjectKey, Arc<Observed>>)>,
    pub outcome: Option<&'a Outcome>,
    /// Why the cluster is not ready.
    pub trouble: Option<&'a str>,
}

/// `previous` remembers which assignments were executed, should the reconciler be away.
pub fn roll_up<'a>(
    orders: &Orders,
    evidence: impl Fn(&ClusterName) -> Evidence<'a>,
    previous: Option<&Status>,
    now: Timestamp,
) -> Status {
    let mut status = Status {
        application: orders.application.clone(),
        uid: orders.uid.clone(),
        generation: orders.generation,
        revision: orders.revision,
        decision: orders.decision,
        health: Health::READY,
        replicas: Replicas::default(),
        objects: Vec::new(),
        clusters: BTreeMap::new(),
        update_time: now,
        observe_time: Timestamp::default(),
    };
    let mut objects = BTreeMap::<&ObjectKey, Tally<'a>>::new();
    for (key, &count) in &orders.unplaced {
        let tally = objects.entry(key).or_default();
        tally.health = Health::new(State::Degraded, format!("{} unplaced", text::count(count, "replica")));
        tally.replicas += Replicas { desired: count.into(), unplaced: count.into(), ..Replicas::default() };
    }
    if !orders.shortfalls.is_empty() {
        let state = if orders.rejected { State::Failed } else { State::Degraded };
        status.health = Health::new(state, text::foreign(&orders.shortfalls.join("; ")));
    }

    for (name, assignment) in &orders.assignments.clusters {
        let before = previous.and_then(|previous| previous.clusters.get(name));
        let member = Member::new(orders, assignment, evidence(name), before, now);
        let mut cluster = member.begin();
        for entry in orders.assignments.objects(assignment) {
            let (key, copy) = (&entry.object.key, member.inspect(entry));
            let tally = objects.entry(key).or_default();
            tally.copies.extend(copy.object);
            tally.replicas += copy.replicas;
            if table::of(key).has_count() {
                cluster.replicas += copy.replicas;
            }
            cluster.progress.ready.extend(copy.proven_ready.map(|ready| (key.clone(), ready)));
            cluster.progress.healthy &= copy.health.state == State::Ready;
            cluster.health.worsen(&copy.health, key.label());
            if !assignment.leaving {
                tally.health.worsen(&copy.health, name);
            }
        }
        member.finish(&mut cluster);
        if !assignment.leaving {
            status.health.worsen(&cluster.health, name);
        }
        status.clusters.insert(name.clone(), cluster);
    }

    for (key, Tally { health, replicas, copies }) in objects {
        let replicas = table::of(key).has_count().then_some(replicas);
        status.replicas += replicas.unwrap_or_default();
        status.health.worsen(&health, key.label());
        status.objects.push(ObjectStatus { key: key.clone(), health, replicas, merged: merge::merge(key, &copies) });
    }
    let leaving = text::some_of(orders.assignments.clusters.iter().filter(|(_, a)| a.leaving).map(|(name, _)| name), 5);
    if orders.deleting {
        status.health.state = State::Deleting;
    }
    if !leaving.is_empty() && matches!(status.health.state, State::Ready | State::Deleting) {
        status.health.message = format!("removal pending on {leaving}");
    }
    status
}

#[derive(Default)]
struct Tally<'a> {
    health: Health,
    replicas: Replicas,
    copies: Vec<&'a Value>,
}

/// One object in one member.
struct Inspected<'a> {
    health: Health,
    replicas: Replicas,
    /// Ready replicas, if the member is known to speak of the present assignment.
    proven_ready: Option<u32>,
    object: Option<&'a Value>,
}

struct Member<'o, 'a> {
    orders: &'o Orders,
    assignment: &'o Assignment,
    evidence: Evidence<'a>,
    visible: bool,
    executed: bool,
}

impl<'o, 'a> Member<'o, 'a> {
    fn new(
        orders: &'o Orders,
        assignment: &'o Assignment,
        mut evidence: Evidence<'a>,
        before: Option<&ClusterStatus>,
        now: Timestamp,
    ) -> Self {
        evidence.outcome.take_if(|outcome| outcome.serial != assignment.serial);
        let remembered =
            before.is_some_and(|before| before.progress.serial == assignment.serial && before.progress.executed);
        let executed = evidence.outcome.map_or(remembered, |outcome| outcome.problems.is_empty());
        let visible = evidence.trouble.is_none() && evidence.observed.is_some_and(|(sight, _)| sight.is_fresh(now));
        Self { orders, assignment, evidence, visible, executed }
    }

    fn begin(&self) -> ClusterStatus {
        let Self { assignment, executed, visible, .. } = *self;
        let last_seen = self.evidence.observed.map(|(sight, _)| sight.time).filter(|_| !visible);
        let seen = last_seen.map_or("not seen".into(), |time| format!("last seen {time:.0}"));
        let unknown = self.evidence.trouble.map_or(seen.clone(), |trouble| format!("{seen}: {trouble}"));
        ClusterStatus {
            health: if visible { Health::READY } else { Health::new(State::Unknown, unknown) },
            revision: assignment.revision,
            replicas: Replicas::default(),
            last_seen,
            progress: Progress { serial: assignment.serial, executed, healthy: executed, ready: BTreeMap::new() },
        }
    }

    /// Adds what no single object's health shows.
    fn finish(&self, cluster: &mut ClusterStatus) {
        for problem in self.evidence.outcome.iter().flat_map(|outcome| &outcome.problems) {
            cluster.health.worsen(&Health::new(severity(problem.kind), &problem.message), problem.object.label());
        }
        let waiting_for = if self.assignment.revision.is_none() {
            "removal pending"
        } else if self.assignment.leaving {
            "leaving, once its replacements are ready and traffic has followed"
        } else if !self.executed {
            "being applied"
        } else if self.assignment.workloads.values().any(|count| count.target > 0 && count.assigned > count.target) {
            "keeping extra replicas until their replacements are ready"
        } else {
            return;
        };
        if cluster.health.state == State::Ready {
            cluster.health = Health::new(State::Progressing, waiting_for);
        }
    }

    fn inspect(&self, entry: &RevisionObject) -> Inspected<'a> {
        let (key, outcome) = (&entry.object.key, self.evidence.outcome);
        let count = self.assignment.workloads.get(key).copied();
        let (assigned, target) = count.map_or((0, 0), |count| (count.assigned, count.target));
        let seen =
            self.evidence.observed.filter(|(sight, _)| self.visible && sight.covers(key)).map(|(_, objects)| objects);
        let copy = seen.and_then(|objects| objects.get(key).or_else(|| objects.get(&key.without_namespace())));
        let copy = copy.filter(|copy| copy.marker.application == self.orders.application);
        let current = copy.filter(|copy| {
            copy.marker.content == Content::new(&entry.digest, self.assignment.assigned(key))
                && (copy.marker.serial >= self.assignment.serial || outcome.is_none_or(|o| !o.written.contains(key)))
        });
        let problem = outcome.and_then(|outcome| outcome.problems.iter().find(|problem| problem.object == *key));
        let finished = seen.is_some() && copy.is_none() && self.assignment.started.contains(key);

        let health = match (problem, current) {
            _ if !self.visible => Health::new(State::Unknown, "not seen"),
            (Some(problem), _) => Health::new(severity(problem.kind), &problem.message),
            _ if finished || outcome.is_some_and(|outcome| outcome.borrowed.contains(key)) => Health::READY,
            _ if seen.is_none() && self.executed => Health::new(State::Unknown, "its kind is not being watched"),
            (None, None) => Health::new(State::Progressing, "being applied"),
            (None, Some(copy)) => match health::wanted(&copy.object) {
                wanted if table::of(key).has_count() && wanted < assigned.into() => {
                    Health::new(State::Degraded, format!("scaled from {assigned} to {wanted} in the cluster itself"))
                }
                _ => health::assess(key, &copy.object),
            },
        };
        let ready = copy.filter(|_| count.is_some()).map_or(0, |copy| health::ready_replicas(key, &copy.object));
        let proven = count.is_some() && current.is_some_and(|copy| health::caught_up(key, &copy.object));
        let unknown = if health.state == State::Unknown { assigned } else { 0 };
        Inspected {
            health,
            replicas: Replicas { desired: target.into(), ready: ready.into(), unknown: unknown.into(), unplaced: 0 },
            proven_ready: if finished { Some(assigned) } else { proven.then_some(ready) },
            object: copy.map(|copy| &copy.object),
        }
    }
}

fn severity(kind: ProblemKind) -> State {
    match kind {
        ProblemKind::Transient => State::Progressing,
        ProblemKind::Blocked => State::Degraded,
        ProblemKind::Rejected => State::Failed,
    }
}

#[cfg(test)]
mod tests;
