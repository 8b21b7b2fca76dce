//! Rolls what is known of each member up into one status.

mod member;
mod outcome;
mod runs;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use member::{Inspected, Member};

use skerry_model::{
    ClusterName, ObjectKey,
    assignment::{Assignment, Assignments, DesiredState},
    budget::BudgetAllocation,
    observation::{ObservedObject, WatchSync},
    outcome::SyncResult,
    rollout::{Rollout, RolloutPhase},
    status::{
        BudgetHolder, BudgetStatus, CopyStatus, Health, ObjectStatus, Replicas, State, Status,
    },
    text,
};

use crate::interpret::{Copies, Interpreter};

/// A status is stored and sent whole, so its per-cluster detail is bounded.
const COPIES_KEPT: usize = 2000;
const MEMBER_STATUS_BYTES: usize = 512 << 10;
/// For the messages of all its clusters, and again for those of all its objects.
const MESSAGE_BYTES: usize = 512 << 10;

/// What has been heard of one member.
#[derive(Clone, Copy, Default)]
pub struct ClusterObservation<'a> {
    pub observed: Option<(&'a WatchSync, &'a BTreeMap<ObjectKey, Arc<ObservedObject>>)>,
    /// The member answered within `Sight::TRUSTED_FOR`.
    pub is_fresh: bool,
    pub outcome: Option<&'a SyncResult>,
    /// Why the cluster is not ready.
    pub not_ready_reason: Option<&'a str>,
}

/// One object, over all clusters.
#[derive(Default)]
struct Tally<'a> {
    health: Health,
    replicas: Replicas,
    interpreter: Option<Interpreter<'a>>,
    workload: bool,
    copies: Vec<(&'a ClusterName, Inspected<'a>)>,
}

/// `previous` remembers which assignments were executed, should the reconciler be away, what ran in a cluster that has
/// fallen silent, and how earlier revisions turned out.
pub fn roll_up<'a>(
    orders: &'a DesiredState,
    evidence: impl Fn(&ClusterName) -> ClusterObservation<'a>,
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
        budgets: Vec::new(),
        rollout: orders
            .assignments
            .rollout
            .as_ref()
            .map(|rollout| rollout.status.clone()),
        hooks: runs::hooks(&orders.assignments),
        advice: orders.advice.clone(),
        track_record: previous
            .filter(|it| it.uid == orders.uid)
            .map(|it| it.track_record.clone())
            .unwrap_or_default(),
        update_time: now,
        observe_time: Timestamp::default(),
    };
    let mut objects = BTreeMap::<&ObjectKey, Tally<'a>>::new();
    for (key, &count) in &orders.unplaced {
        let tally = objects.entry(key).or_default();
        tally.health = Health::new(
            State::Degraded,
            format!("{} unplaced", text::count(count, "replica")),
        );
        tally.replicas += Replicas {
            desired: count.into(),
            unplaced: count.into(),
            ..Replicas::default()
        };
    }
    for run in runs::left_behind(&orders.assignments) {
        objects
            .entry(&run.key)
            .or_default()
            .health
            .worsen(&runs::health(run), &run.cluster);
    }
    status.health = verdict(orders);
    for (name, assignment) in &orders.assignments.clusters {
        let before = previous.and_then(|previous| previous.clusters.get(name));
        let member = Member::new(orders, assignment, evidence(name), before);
        let mut cluster = member.begin();
        let mut awaited = None;
        for entry in orders.assignments.objects(assignment) {
            let (key, interpreter) = (&entry.object.key, Interpreter::of(entry, &orders.rules));
            let (copy, tally) = (
                member.inspect(entry, interpreter, &mut cluster.progress),
                objects.entry(key).or_default(),
            );
            tally.replicas += copy.replicas.unwrap_or_default();
            cluster.replicas += copy.replicas.unwrap_or_default();
            cluster.health.worsen(&copy.health, key.label());
            if copy.health.state == State::Progressing
                && !assignment.holds_back(key)
                && awaited.is_none()
            {
                awaited = Some(key);
            }
            if !assignment.leaving {
                tally.health.worsen(&copy.health, name);
            }
            tally.interpreter = Some(interpreter);
            tally.workload = member::runs_pods(entry);
            tally.copies.push((name, copy));
        }
        let left_behind = Replicas {
            unknown: member.left_behind(cluster.replicas),
            ..Replicas::default()
        };
        cluster.replicas += left_behind;
        status.replicas += left_behind;
        member.finish(&mut cluster, awaited);
        if !assignment.leaving {
            status.health.worsen(&cluster.health, name);
        }
        status.clusters.insert(name.clone(), cluster);
    }
    for (key, tally) in objects {
        let object = tally.conclude(key);
        status.replicas += object.replicas.unwrap_or_default();
        status.health.worsen(&object.health, key.label());
        status.objects.push(object);
    }
    let outcome = outcome::of_latest_revision(orders, &status, |name| {
        evidence(name).not_ready_reason.is_some()
    });
    status.track_record.observe(orders.revision, outcome);
    bound_detail(&mut status.objects);
    bound_messages(
        status
            .clusters
            .values_mut()
            .map(|cluster| &mut cluster.health),
    );
    bound_messages(status.objects.iter_mut().map(|object| &mut object.health));
    let budgets = orders
        .assignments
        .budgets
        .iter()
        .filter(|_| !orders.deleting);
    status.budgets = budgets
        .map(|(key, lending)| budget(key, lending, &status))
        .collect();
    let leaving = text::list_up_to(
        orders
            .assignments
            .clusters
            .iter()
            .filter(|(_, a)| a.leaving)
            .map(|(name, _)| name),
        5,
    );
    if orders.deleting {
        status.health.state = State::Deleting;
    }
    if !leaving.is_empty()
        && matches!(
            status.health.state,
            State::Ready | State::Applied | State::Deleting
        )
    {
        let obstacle = status.clusters.iter().find(|(name, cluster)| {
            let is_seen = cluster.progress.seen;
            let is_waiting =
                cluster.operation.is_some() || cluster.progress.removals_pending.is_some();
            orders.assignments.clusters[*name].leaving
                && is_seen
                && (is_waiting || cluster.progress.refused)
        });
        status.health.message = match obstacle {
            Some((name, cluster)) => format!(
                "removal pending on {leaving}; {name}: {}",
                cluster.health.message
            ),
            None => format!("removal pending on {leaving}"),
        };
    }
    status
}

/// Every object in every cluster, with no bound, in order from the first after `after`.
pub fn copies<'a>(
    orders: &'a DesiredState,
    evidence: impl Fn(&ClusterName) -> ClusterObservation<'a>,
    previous: Option<&'a Status>,
    after: Option<(&'a ClusterName, &'a ObjectKey)>,
) -> impl Iterator<Item = (&'a ObjectKey, CopyStatus)> {
    let clusters = orders
        .assignments
        .clusters
        .iter()
        .filter(move |(name, _)| after.is_none_or(|(it, _)| *name >= it));
    clusters.flat_map(move |(name, assignment)| {
        let before = previous.and_then(|previous| previous.clusters.get(name));
        let member = Member::new(orders, assignment, evidence(name), before);
        let entries = BTreeMap::from_iter(
            orders
                .assignments
                .objects(assignment)
                .map(|it| (&it.object.key, it)),
        );
        entries
            .into_iter()
            .filter(move |(key, _)| Some((name, *key)) > after)
            .map(move |(key, entry)| {
                (
                    key,
                    member
                        .inspect(
                            entry,
                            Interpreter::of(entry, &orders.rules),
                            &mut Default::default(),
                        )
                        .in_cluster(name),
                )
            })
    })
}

/// What the planner has to say, whatever the members report.
fn verdict(orders: &DesiredState) -> Health {
    let Assignments {
        clusters,
        rollout,
        suspended,
        ..
    } = &orders.assignments;
    if *suspended {
        let why = "writes are suspended: the members have seen work that the database has lost. See `skerry restore \
                   status`; then apply what runs with --adopt, delete it, or run `skerry restore accept`";
        return Health::new(State::Failed, why);
    }
    let last_hooks = match orders
        .assignments
        .fleet_operation
        .as_ref()
        .and_then(|operation| operation.after)
    {
        Some(event) if !orders.deleting && !clusters.values().any(|it| it.operation.is_some()) => {
            Health::new(
                State::Progressing,
                format!("the fleet's {event} hooks wait for every cluster to be healthy"),
            )
        }
        _ => Health::READY,
    };
    let rollout = rollout.as_ref().map_or(
        last_hooks,
        |Rollout {
             status: standing, ..
         }| {
            let has_failed = matches!(
                standing.phase,
                RolloutPhase::Failed | RolloutPhase::RolledBack
            );
            Health::new(
                if has_failed {
                    State::Failed
                } else {
                    State::Progressing
                },
                &standing.message,
            )
        },
    );
    if orders.shortfalls.is_empty() || rollout.state == State::Failed {
        return rollout;
    }
    let keeps = |assignment: &Assignment| {
        assignment
            .workloads
            .values()
            .any(|count| count.assigned > count.target)
    };
    let sources = text::list_up_to(
        clusters
            .iter()
            .filter(|(_, it)| keeps(it) && !orders.unplaced.is_empty())
            .map(|(name, _)| name),
        3,
    );
    let blocked = if sources.is_empty() {
        sources
    } else {
        format!("the move out of {sources} is blocked: ")
    };
    let state = if orders.rejected {
        State::Failed
    } else {
        State::Degraded
    };
    Health::new(
        state,
        text::sanitize(&(blocked + &orders.shortfalls.join("; "))),
    )
}

impl Tally<'_> {
    fn conclude(self, key: &ObjectKey) -> ObjectStatus {
        let Self {
            health,
            replicas,
            interpreter,
            workload,
            copies,
        } = self;
        let seen = Vec::from_iter(
            copies
                .iter()
                .filter_map(|(name, copy)| Some((*name, copy.object.as_ref()?))),
        );
        let merged = interpreter.and_then(|it| {
            it.merge(&Copies {
                complete: seen.len() == copies.len(),
                seen,
            })
        });
        let has_count = interpreter.map_or(
            crate::table::of(key).class.is_none_or(|it| it.has_count()),
            |it| it.has_count(),
        );
        let (clusters, unknown) = (
            copies.len(),
            copies
                .iter()
                .filter(|(_, it)| it.health.state == State::Unknown)
                .count(),
        );
        let copies = copies.into_iter().map(|(name, copy)| copy.in_cluster(name));
        ObjectStatus {
            key: key.clone(),
            health,
            replicas: has_count.then_some(replicas),
            merged,
            copies: copies.collect(),
            clusters: clusters as u32,
            unknown_clusters: unknown as u32,
            workload,
        }
    }
}

fn bound_messages<'a>(all: impl Iterator<Item = &'a mut Health>) {
    let mut bytes = 0;
    for health in all.filter(|health| !health.message.is_empty()) {
        bytes += health.message.len();
        if bytes > MESSAGE_BYTES {
            health.message = "see its copies".into();
        }
    }
}

fn bound_detail(objects: &mut [ObjectStatus]) {
    let mut copies = Vec::from_iter(objects.iter_mut().flat_map(|object| &mut object.copies));
    let rank = |copy: &CopyStatus| {
        (
            Reverse(copy.health.state),
            copy.drift.is_none(),
            copy.replicas.is_none(),
        )
    };
    copies.sort_by_key(|copy| rank(copy));
    let mut bytes = 0;
    for copy in copies.iter_mut().take(COPIES_KEPT) {
        bytes += copy.status.text().len();
        if bytes > MEMBER_STATUS_BYTES {
            copy.status = Default::default();
        }
    }
    let Some(last) = copies.get(COPIES_KEPT).map(|copy| rank(copy)) else {
        return;
    };
    let mut left = copies[..COPIES_KEPT]
        .iter()
        .filter(|copy| rank(copy) == last)
        .count();
    for object in objects {
        object.copies.retain(|copy| {
            rank(copy) < last
                || rank(copy) == last && left.checked_sub(1).map(|n| left = n).is_some()
        });
    }
}

fn budget(key: &ObjectKey, lending: &BudgetAllocation, status: &Status) -> BudgetStatus {
    let holders = lending.grants.iter().map(|(name, loan)| {
        let healthy = status
            .clusters
            .get(name)
            .and_then(|cluster| Some(cluster.progress.budgets.get(key)?.healthy));
        (
            name.clone(),
            BudgetHolder {
                share: loan.share,
                held: loan.held,
                healthy,
                draining: loan.queued.is_some(),
            },
        )
    });
    BudgetStatus {
        key: key.clone(),
        allowance: lending.allowance,
        holders: holders.collect(),
    }
}

#[cfg(test)]
mod tests;
