//! Decides what happens in a run: the fleet, the applications, and a timetable of the user's edits
//! and of faults.

mod faults;
mod user;

use std::collections::VecDeque;

use self::{faults::Fault, user::Edit};
pub use self::{faults::stop_process, user::unblock_rollouts};
use crate::{
    catalog::{CATALOG, CatalogApp},
    clock::{Millis, SECOND},
    context::Context,
    environment::Environment,
    faults::{Process, Stream},
};

/// No edit or fault starts after this.
const LAST_DISTURBANCE: Millis = 100 * SECOND;

/// The size to which every node grows when the calm begins, which has room for everything.
const CPUS_IN_CALM: u32 = 64;
/// The same for a quota.
const PODS_IN_CALM: u64 = 100;

/// What is still to happen in a run, earliest first.
pub struct Scenario {
    timetable: VecDeque<Entry>,
}

/// One entry of the timetable.
struct Entry {
    time: Millis,
    disturbance: Disturbance,
}

/// Something that is done to the system from outside.
#[derive(Clone, Copy)]
enum Disturbance {
    Edit(Edit),
    Fault(Fault),
}

impl Scenario {
    /// Creates the first clusters and the applications, and draws up the timetable.
    pub fn begin(env: &mut Environment) -> Self {
        faults::hand_over_shards(env);
        env.consumer.is_hung = env.context.chance(0.15);
        user::add_cluster(env);
        user::add_cluster(env);
        let mut entries = Vec::new();
        if env.context.chance(0.1) {
            user::add_cluster_with_agent(env);
            user::add_cluster_with_agent(env);
            let time = env.context.between(5 * SECOND..50 * SECOND);
            entries.push(Entry::fault(time, Fault::AgentsCutOff));
        } else if env.context.chance(0.3) {
            schedule_join(&mut entries, &mut env.context);
        } else {
            user::add_cluster(env);
        }
        if env.context.chance(0.3) {
            user::set_quota(env.context.between(8..20), env);
        }
        let mut unused: Vec<&CatalogApp> = CATALOG.iter().collect();
        for _ in 0..env.context.between(2..4) {
            let app = unused.remove(env.context.index(unused.len()));
            user::create_application(app, env);
        }
        if env.context.chance(0.5) {
            schedule_long_outage(&mut entries, &mut env.context);
        }
        schedule_at_random(&mut entries, &mut env.context);
        if env.context.chance(0.7) {
            let time = env.context.between(0..LAST_DISTURBANCE / 2);
            entries.push(Entry::fault(time, Fault::CrashInHold));
        }
        entries.sort_by_key(|entry| entry.time);
        Self {
            timetable: entries.into(),
        }
    }

    /// Carries out the edits and starts the faults that are due.
    pub fn run(&mut self, env: &mut Environment) {
        while let Some(entry) = self.timetable.front()
            && env.context.clock.has_reached(entry.time)
        {
            match entry.disturbance {
                // A user whose edit fails tries again until the database is back.
                Disturbance::Edit(_) if !env.context.is_database_up() => return,
                Disturbance::Edit(edit) => user::edit(edit, env),
                Disturbance::Fault(fault) => faults::inject(fault, env),
            }
            self.timetable.pop_front();
        }
    }

    /// Whether all has been carried out, and every fault that ends by itself has ended.
    pub fn is_over(&self, env: &Environment) -> bool {
        let now = env.context.clock.elapsed;
        let mut members = env.members.values();
        self.timetable.is_empty()
            && env.context.faults.disturbed_until <= now
            && members.all(|member| member.is_reachable(now) && member.flaky_until <= now)
    }
}

/// Removes what could rightly keep an application from becoming ready. It also makes each member
/// drift once more, which shows whether the faults have left the reconciler able to repair that.
pub fn begin_calm(env: &mut Environment) {
    env.context.log(format_args!("the calm begins"));
    env.database.unreadable.clear();
    env.context.faults.crash_in_hold = None;
    user::undo_drains_and_broken_versions(env);
    if env.database.tenancy.hard.is_some() {
        user::set_quota(PODS_IN_CALM, env);
    }
    for member in env.members.values_mut() {
        member.resize_node(CPUS_IN_CALM);
        member.max_pod_startup = 2 * SECOND;
        faults::drift(member, &mut env.context);
    }
}

impl Entry {
    fn edit(time: Millis, edit: Edit) -> Self {
        let disturbance = Disturbance::Edit(edit);
        Self { time, disturbance }
    }

    fn fault(time: Millis, fault: Fault) -> Self {
        let disturbance = Disturbance::Fault(fault);
        Self { time, disturbance }
    }
}

/// Has the third cluster join late. One service may hear of it only long after its observations.
fn schedule_join(entries: &mut Vec<Entry>, context: &mut Context) {
    let time = context.between(10 * SECOND..LAST_DISTURBANCE - 10 * SECOND);
    let reader = context.pick(&[
        Process::Reconciler,
        Process::Reconciler,
        Process::StatusAggregator,
        Process::FirstPlanner,
    ]);
    entries.push(Entry::fault(time, Fault::Stall(reader, Stream::Clusters)));
    entries.push(Entry::edit(time, Edit::AddCluster));
    entries.push(Entry::edit(time + 5 * SECOND, Edit::Rebalance));
}

/// Cuts a member off for long enough to fail over, and may restart the planners during the wait.
fn schedule_long_outage(entries: &mut Vec<Entry>, context: &mut Context) {
    let time = context.between(5 * SECOND..50 * SECOND);
    entries.push(Entry::fault(time, Fault::LongMemberOutage));
    if context.chance(0.5) {
        let restart_time = time + context.between(20 * SECOND..40 * SECOND);
        for planner in Process::PLANNERS {
            entries.push(Entry::fault(restart_time, Fault::Restart(planner)));
        }
    }
}

/// Adds edits and faults throughout. Each run leaves out about half of the kinds of fault, since
/// one fault often hides the effect of another, as a restart hides a corrupt cache.
fn schedule_at_random(entries: &mut Vec<Entry>, context: &mut Context) {
    let mut faults = Vec::new();
    for fault in Fault::choices(context) {
        if context.chance(0.5) {
            faults.push(fault);
        }
    }
    let mut time = context.between(0..10 * SECOND);
    while time < LAST_DISTURBANCE {
        if faults.is_empty() || context.chance(0.4) {
            entries.push(Entry::edit(time, context.pick(&Edit::CHOICES)));
            // Some races need a fault in the moment in which an edit is being carried out.
            if !faults.is_empty() && context.chance(0.4) {
                let fault_time = time + context.between(0..SECOND / 2);
                entries.push(Entry::fault(fault_time, context.pick(&faults)));
            }
        } else {
            entries.push(Entry::fault(time, context.pick(&faults)));
        }
        time += context.between(0..14 * SECOND);
    }
}
