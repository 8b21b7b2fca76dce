//! Checks each placement that is stored: room is spent once, a StatefulSet stays put, and no
//! failover is early or caused by Skerry's own way in for agents.

use std::{collections::BTreeMap, fmt};

use skerry_model::{ClusterName, plan::placement::Placement};

use crate::{
    catalog::{self, Shape},
    clock::{Millis, SECOND},
    coverage::Occurrence,
    database::PlacementWrite,
    environment::Environment,
};

pub fn check(write: &PlacementWrite, env: &mut Environment) {
    let after = &*write.after;
    env.context.log(format_args!("{}", Summary(after)));
    if after.decision.target.unplaced() > 0 {
        env.context.record(Occurrence::LackOfRoom);
    }
    if after.assignments.rollout.is_some() {
        env.context.record(Occurrence::StagedRollout);
    }
    let target = &after.decision.target;
    if target.shortfalls.iter().any(|text| text.contains("quota")) {
        env.context.record(Occurrence::OverQuota);
    }
    if target.reserves.iter().any(|reserve| reserve.is_held) {
        env.context.record(Occurrence::RoomKept);
    }
    check_room_is_spent_once(env);
    check_quota_is_spent_once(env);
    let Some(before) = write.before.as_deref() else {
        return;
    };
    check_stateful_set_stays(before, after, env);
    if before.generation == after.generation {
        check_failover_is_not_early(before, write, env);
    } else if !env.database.unreadable.is_empty() {
        env.context.record(Occurrence::PlanBesideUnreadableRow);
    }
    super::rollouts::check(before, after, env);
}

/// The replicas of the application's Deployment or StatefulSet that its target has in each cluster.
pub fn targeted_replicas(placement: &Placement) -> &BTreeMap<ClusterName, u32> {
    static NONE: BTreeMap<ClusterName, u32> = BTreeMap::new();
    let key = &catalog::find(&placement.application).workload;
    let workload = placement.decision.target.workloads.get(key);
    workload.map_or(&NONE, |workload| &workload.replicas)
}

/// The replicas that the target has in a cluster, less those that have been preempted since.
pub fn replicas_with_room(placement: &Placement, cluster: &ClusterName, env: &Environment) -> u32 {
    let mut replicas = targeted_replicas(placement)
        .get(cluster)
        .copied()
        .unwrap_or(0);
    for preemption in env.database.tenancy.preemptions.values() {
        if preemption.victim.application == placement.application && preemption.cluster == *cluster
        {
            replicas = replicas.min(preemption.victim.kept);
        }
    }
    replicas
}

/// This counts the targets' pods itself, and does not trust the stored charges.
fn check_quota_is_spent_once(env: &mut Environment) {
    let Some(hard) = &env.database.tenancy.hard else {
        return;
    };
    let mut pods = 0;
    for (id, row) in env.database.placements.iter() {
        let target = &row.placement.decision.target;
        let Some(workload) = target.workloads.get(&catalog::find(id).workload) else {
            continue;
        };
        pods += match &workload.autoscaler {
            Some(autoscaler) => autoscaler
                .bounds
                .values()
                .map(|one| u64::from(one.max))
                .sum(),
            None => workload.placed(),
        };
    }
    let limit = hard["pods"].whole_units();
    if pods.cast_signed() > limit {
        env.context.fail(format!(
            "quota is spent twice: the targets have {pods} of {limit} pods"
        ));
    }
}

fn check_room_is_spent_once(env: &mut Environment) {
    for (name, member) in &env.members {
        let mut cpus = 0;
        for (id, row) in env.database.placements.iter() {
            if catalog::find(id).shape.requests_cpu() {
                cpus += replicas_with_room(&row.placement, name, env);
            }
        }
        if cpus > member.cpus {
            env.context.fail(format!(
                "room is spent twice: the targets take {cpus} of the {} CPUs of {name}",
                member.cpus
            ));
        }
    }
}

fn check_stateful_set_stays(before: &Placement, after: &Placement, env: &mut Environment) {
    let id = &after.application;
    if catalog::find(id).shape != Shape::Stateful {
        return;
    }
    let former = targeted_replicas(before);
    let present = targeted_replicas(after);
    if present.len() > 1 || !former.is_empty() && !former.keys().eq(present.keys()) {
        env.context.fail(format!(
            "a StatefulSet does not stay put: {id} goes from {former:?} to {present:?}"
        ));
    }
}

/// With no edit, a workload leaves an unreachable cluster only after its policy's wait.
fn check_failover_is_not_early(before: &Placement, write: &PlacementWrite, env: &mut Environment) {
    let id = &before.application;
    // A failback divides the application afresh, as an edit does.
    if before.decision.target.failback.is_some() {
        return;
    }
    // So does a return to the cluster that a Job could not leave, since workloads run together.
    let former_clusters = &before.decision.target.clusters;
    let rejoins_its_job = targeted_replicas(&write.after).keys().any(|name| {
        former_clusters.contains(name) && !targeted_replicas(before).contains_key(name)
    });
    if rejoins_its_job {
        return;
    }
    // And so does an earlier edit of the policy, if the quota has held it up until now.
    if before.decision.target.is_revision_blocked
        && policy_hash(before) != policy_hash(&write.after)
    {
        return;
    }
    // The policy that the planner used is no longer known once the user has edited it again.
    let Some(row) = env.database.applications.get(id) else {
        return;
    };
    if row.application.generation != before.generation {
        return;
    }
    let cut_off = cut_off_agents(write, env);
    let context = &mut env.context;
    for (name, lost_time) in &write.lost_clusters {
        let has_left = targeted_replicas(before).contains_key(name)
            && !targeted_replicas(&write.after).contains_key(name);
        let mut workloads = write.after.decision.target.workloads.values();
        let is_preempted = workloads.any(|one| one.preempted.contains_key(name));
        if !has_left || is_preempted || row.application.excluded.contains(name) {
            continue;
        }
        let now = context.clock.now.timestamp;
        let waited = now.duration_since(*lost_time).as_millis() as Millis;
        if now < row.policy.spec.failover.after().after(*lost_time) {
            context.fail(format!(
                "a failover is early: {id} leaves {name} after {} s",
                waited / SECOND
            ));
        }
        if cut_off.contains(&name) {
            context.fail(format!(
                "{id} fails over from {name}, although every agent is cut off"
            ));
        }
        context.record(Occurrence::Failover);
        if context.faults.last_planner_stop + waited > context.clock.elapsed {
            context.record(Occurrence::FailoverAcrossRestart);
        }
    }
}

/// Identifies the rules under which the application's Deployment or StatefulSet was divided.
fn policy_hash(placement: &Placement) -> Option<&str> {
    let key = &catalog::find(&placement.application).workload;
    let workload = placement.decision.target.workloads.get(key)?;
    Some(&workload.policy_hash)
}

/// The clusters with an agent, if all of them are lost and the planners have had time to see that.
fn cut_off_agents<'a>(write: &'a PlacementWrite, env: &Environment) -> Vec<&'a ClusterName> {
    const TIME_TO_SEE: Millis = 5 * SECOND;

    let clock = &env.context.clock;
    if clock.elapsed < env.context.faults.planning_disturbed_until + TIME_TO_SEE {
        return Vec::new();
    }
    let mut names = Vec::new();
    for (_, cluster) in env.database.clusters.iter() {
        if !cluster.has_agent() {
            continue;
        }
        let Some((name, lost_time)) = write.lost_clusters.get_key_value(&cluster.name) else {
            return Vec::new();
        };
        let lost_for = clock.now.timestamp.duration_since(*lost_time);
        if lost_for.as_millis() < TIME_TO_SEE.into() {
            return Vec::new();
        }
        names.push(name);
    }
    names
}

/// Shows a placement in one line of the log.
struct Summary<'a>(&'a Placement);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let placement = self.0;
        let id = &placement.application;
        let decision = &placement.decision;
        write!(out, "{id} is stored with decision {}:", decision.number)?;
        for (name, count) in targeted_replicas(placement) {
            write!(out, " {name}={count}")?;
        }
        write!(out, " ({})", decision.cause.message)?;
        for (name, assignment) in &placement.assignments.clusters {
            let Some(revision) = assignment.revision else {
                write!(out, "; {name} is withdrawn")?;
                continue;
            };
            let count = assignment.assigned(&catalog::find(id).workload);
            write!(out, "; {name} gets {} at {revision}", count.unwrap_or(0))?;
            for run in &assignment.runs {
                write!(out, ", {} {:?}", run.key.name(), run.state)?;
            }
        }
        Ok(())
    }
}
