//! Starts each kind of fault, for a random length of time.

use skerry_model::{AppId, names::shard::Shards};

use crate::{
    clock::{Millis, SECOND},
    context::Context,
    coverage::Occurrence,
    environment::Environment,
    faults::{CrashInHold, HoldStep, Process, Stream},
    member::{Body, Member},
};

/// An outage of the database that is longer than this makes every service's leases lapse.
const LEASE_DURATION: Millis = 10 * SECOND;

/// Something that goes wrong, or that changes in a member without Skerry.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The shards are dealt out afresh between the planners, and each notices that late.
    Handover,
    /// A service other than the planner loses its leases, and takes them again.
    LostLeases,
    Restart(Process),
    /// A planner or the cluster-watcher crashes at some step of the next hold.
    CrashInHold,
    DatabaseOutage,
    DatabaseErrors,
    /// The stream to this reader delivers nothing for a while.
    Stall(Process, Stream),
    StallAnyStream,
    BreakAnyStream,
    MemberOutage,
    /// A member is unreachable for longer than any policy waits before a failover.
    LongMemberOutage,
    /// No agent can reach Skerry, for longer than any policy waits before a failover.
    AgentsCutOff,
    MemberErrors,
    SlowPods,
    Drift,
    /// The load on a member's autoscaled workload changes.
    LoadChange,
    /// A newer release writes an application's row, which stays unreadable until the calm.
    UnreadableRow,
}

impl Fault {
    /// The faults that a run may draw from.
    pub fn choices(context: &mut Context) -> [Self; 14] {
        [
            Self::Handover,
            Self::LostLeases,
            Self::Restart(context.pick(&Process::ALL)),
            Self::Restart(context.pick(&Process::ALL)),
            Self::DatabaseOutage,
            Self::DatabaseErrors,
            Self::StallAnyStream,
            Self::BreakAnyStream,
            Self::MemberOutage,
            Self::MemberErrors,
            Self::SlowPods,
            Self::Drift,
            Self::LoadChange,
            Self::UnreadableRow,
        ]
    }
}

pub fn inject(fault: Fault, env: &mut Environment) {
    let context = &mut env.context;
    match fault {
        Fault::Handover => hand_over_shards(env),
        Fault::LostLeases => {
            let process = context.pick(&[
                Process::ClusterWatcher,
                Process::Reconciler,
                Process::StatusAggregator,
            ]);
            context.faults.has_lost_leases[process as usize] = true;
            context.log(format_args!("fault: {process:?} loses its leases"));
            note_disturbance(process, context.clock.elapsed, context);
        }
        Fault::Restart(process) => {
            let longest = context.pick(&[SECOND, 5 * SECOND, 25 * SECOND]);
            let until = context.after(1..longest);
            stop_process(process, until, context);
        }
        Fault::CrashInHold => {
            context.faults.crash_in_hold = Some(CrashInHold {
                after: context.pick(&HoldStep::ALL),
                is_of_cluster_watcher: context.chance(0.5),
            });
        }
        Fault::DatabaseOutage => stop_database(context),
        Fault::DatabaseErrors => {
            let until = context.after(SECOND..15 * SECOND);
            extend(&mut context.faults.database_flaky_until, until);
            context.log(format_args!("fault: queries fail until {until} ms"));
            note_disturbance(Process::FirstPlanner, until, context);
        }
        Fault::Stall(reader, stream) => stall(reader, stream, context),
        Fault::StallAnyStream => {
            let reader = context.pick(&Process::ALL);
            stall(reader, context.pick(reader.streams()), context);
        }
        Fault::BreakAnyStream => break_any_stream(context),
        Fault::AgentsCutOff => cut_off_agents(env),
        Fault::UnreadableRow => make_row_unreadable(env),
        Fault::MemberOutage
        | Fault::LongMemberOutage
        | Fault::MemberErrors
        | Fault::SlowPods
        | Fault::Drift
        | Fault::LoadChange => {
            let index = context.index(env.members.len());
            if let Some(member) = env.members.values_mut().nth(index) {
                inject_in_member(fault, member, context);
            }
        }
    }
}

/// Stops a process, which loses all that it holds in memory. It starts again at `until`.
pub fn stop_process(process: Process, until: Millis, context: &mut Context) {
    extend(&mut context.faults.down_until[process as usize], until);
    if Process::PLANNERS.contains(&process) {
        context.faults.last_planner_stop = context.clock.elapsed;
    }
    context.log(format_args!("fault: {process:?} is down until {until} ms"));
    note_disturbance(process, until, context);
}

/// Gives each shard to a random planner replica.
pub fn hand_over_shards(env: &mut Environment) {
    let context = &mut env.context;
    let first = context.between(0..u64::MAX);
    let shares = [Shards(first), Shards(!first)];
    for (planner, shards) in Process::PLANNERS.into_iter().zip(shares) {
        let notice_time = context.after(0..3 * SECOND);
        env.database.leases.assign(planner, shards, notice_time);
        note_disturbance(planner, notice_time, context);
    }
    context.log(format_args!("fault: the planners' shards are dealt out"));
}

/// Has someone other than Skerry change one of its objects, or delete it if it is a ConfigMap.
pub fn drift(member: &mut Member, context: &mut Context) {
    let mut keys = Vec::new();
    for (key, object) in &member.objects {
        if !matches!(object.body, Body::Job { .. }) {
            keys.push(key);
        }
    }
    if keys.is_empty() {
        return;
    }
    let key = context.pick(&keys).clone();
    let now = context.clock.elapsed;
    let Some(mut object) = member.take(&key, now) else {
        return;
    };
    if matches!(object.body, Body::ConfigMap) && context.chance(0.5) {
        context.log(format_args!("fault: {key} is deleted in {}", member.name));
        return;
    }
    context.log(format_args!("fault: {key} is changed in {}", member.name));
    object.managed_fields_hash += 1;
    object.drifted_since = Some(now);
    member.put(key, object, context);
}

fn inject_in_member(fault: Fault, member: &mut Member, context: &mut Context) {
    match fault {
        Fault::MemberOutage => {
            let until = context.after(SECOND..45 * SECOND);
            extend(&mut member.unreachable_until, until);
        }
        Fault::LongMemberOutage => {
            let until = context.after(55 * SECOND..80 * SECOND);
            extend(&mut member.unreachable_until, until);
        }
        Fault::MemberErrors => member.flaky_until = context.after(SECOND..20 * SECOND),
        Fault::SlowPods => member.max_pod_startup = context.between(2 * SECOND..40 * SECOND),
        Fault::LoadChange => member.set_load(context.between(1..7) as u32),
        _ => return drift(member, context),
    }
    context.log(format_args!(
        "fault: {fault:?} in {}, which is reachable from {} ms",
        member.name, member.unreachable_until
    ));
}

/// Each agent is back some seconds after the way in is, since each has a backoff of its own.
fn cut_off_agents(env: &mut Environment) {
    let context = &mut env.context;
    let until = context.after(55 * SECOND..80 * SECOND);
    context.log(format_args!("fault: no agent gets in until {until} ms"));
    context.record(Occurrence::AgentsCutOff);
    for (name, cluster) in env.database.clusters.iter() {
        if cluster.has_agent()
            && let Some(member) = env.members.get_mut(name)
        {
            let backoff = context.between(0..5 * SECOND);
            extend(&mut member.unreachable_until, until + backoff);
        }
    }
}

fn stop_database(context: &mut Context) {
    let length = context.between(SECOND..15 * SECOND);
    let until = context.clock.elapsed + length;
    extend(&mut context.faults.database_down_until, until);
    context.log(format_args!("fault: the database is down until {until} ms"));
    note_disturbance(Process::FirstPlanner, until, context);
    if length > LEASE_DURATION {
        for process in Process::ALL {
            stop_process(process, until, context);
        }
    }
}

fn stall(reader: Process, stream: Stream, context: &mut Context) {
    let until = context.after(2 * SECOND..30 * SECOND);
    let faults = &mut context.faults.streams[reader as usize][stream as usize];
    extend(&mut faults.stalled_until, until);
    context.log(format_args!(
        "fault: {stream:?} to {reader:?} is stalled until {until} ms"
    ));
    note_disturbance(reader, until, context);
}

fn break_any_stream(context: &mut Context) {
    let reader = context.pick(&Process::ALL);
    let stream = context.pick(reader.streams());
    let until = context.after(1..15 * SECOND);
    let faults = &mut context.faults.streams[reader as usize][stream as usize];
    extend(&mut faults.broken_until, until);
    context.log(format_args!(
        "fault: {stream:?} to {reader:?} is broken until {until} ms"
    ));
    note_disturbance(reader, until, context);
}

fn make_row_unreadable(env: &mut Environment) {
    let database = &mut env.database;
    if !database.unreadable.is_empty() {
        return;
    }
    let ids: Vec<&AppId> = database.applications.iter().map(|(id, _)| id).collect();
    let id = env.context.pick(&ids).clone();
    env.context
        .log(format_args!("fault: a newer release writes {id}"));
    let row = database.applications.get(&id).cloned();
    database.applications.set(id.clone(), row);
    database.unreadable.insert(id);
}

/// Tells the checks that `process` cannot be expected to do its work before `until`.
fn note_disturbance(process: Process, until: Millis, context: &mut Context) {
    extend(&mut context.faults.disturbed_until, until);
    if !matches!(process, Process::Reconciler | Process::StatusAggregator) {
        extend(&mut context.faults.planning_disturbed_until, until);
    }
}

fn extend(end: &mut Millis, until: Millis) {
    *end = until.max(*end);
}
