//! Checks that Skerry acts in time while no fault keeps it from doing so: it plans edits, fails
//! over, repairs drift and retries failed syncs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skerry_model::{AppId, ClusterName, spec::cluster::Cluster};

use super::placements::targeted_replicas;
use crate::{
    catalog::{self, Shape},
    clock::{Millis, SECOND},
    database::Database,
    environment::Environment,
    services::Services,
};

/// After a fault has ended, a planner has this long to list the fleet and read its ledgers.
const RECOVERY_TIME: Millis = 3 * SECOND;

/// A member that can be reached again is probed within this time.
const PROBE_INTERVAL: Millis = 5 * SECOND;

/// A member that can be reached again is stored as ready within this time.
const TIME_TO_READY: Millis = 3 * PROBE_INTERVAL;

/// How much later than its policy says a failover may be stored.
const FAILOVER_TOLERANCE: Millis = 5 * SECOND;

/// An edit may wait 10 seconds for one cluster's listing, and then as long for another's.
const MAX_PLANNING_TIME: Millis = 25 * SECOND;

/// The reconciler's longest backoff and the interval of its audits, with a margin.
const MAX_REPAIR_TIME: Millis = 50 * SECOND;

/// For how long each outage and each edit has waited.
#[derive(Default)]
pub struct Deadlines {
    last_check: Millis,
    /// The outage that is being timed. With more than one, failover rightly stops.
    outage: Option<TimedOutage>,
    /// When each application that has an unplanned edit was first seen to have one.
    edited_since: BTreeMap<AppId, Millis>,
}

/// The outage of one cluster.
struct TimedOutage {
    cluster: ClusterName,
    lost_time: Timestamp,
    /// For how long the planners have surely been able to see it.
    seen_for: Millis,
    /// The applications that could not be planned at some time during it. A planner that has no
    /// other application reads no ledgers, and so does not count the outage meanwhile.
    unplannable: BTreeSet<AppId>,
}

impl Deadlines {
    /// Starts the outage's count again if a planner sees any other outage, since that planner may
    /// rightly reset the stored clock.
    pub fn watch_planners(&mut self, services: &Services, env: &Environment) {
        let Some(outage) = &mut self.outage else {
            return;
        };
        let mut lost = services.clusters_lost_to_planners();
        if lost.any(|cluster| !outage.is_of(cluster)) || only_outage(&env.database).is_none() {
            outage.seen_for = 0;
        }
    }

    pub fn check(&mut self, env: &mut Environment) {
        self.check_edits_are_planned(env);
        self.check_failover_is_not_late(env);
        check_members_are_repaired(env);
        self.last_check = env.context.clock.elapsed;
    }

    /// In particular, an application that cannot be read must hold up no other.
    fn check_edits_are_planned(&mut self, env: &mut Environment) {
        let now = env.context.clock.elapsed;
        let database = &env.database;
        for (id, row) in database.applications.iter() {
            if !database.is_edited(&row.application) || cannot_be_planned(id, database) {
                self.edited_since.remove(id);
                continue;
            }
            let edited = *self.edited_since.entry(id.clone()).or_insert(now);
            let start = edited.max(env.context.faults.planning_disturbed_until);
            if now > start + MAX_PLANNING_TIME {
                env.context.fail(format!(
                    "an edit is not planned: {id} has waited {} s, with {} other rows unreadable",
                    (now - edited) / SECOND,
                    database.unreadable.len()
                ));
            }
        }
    }

    fn check_failover_is_not_late(&mut self, env: &mut Environment) {
        let database = &env.database;
        let Some(cluster) = only_outage(database) else {
            self.outage = None;
            return;
        };
        let Some(outage) = self.outage.as_mut().filter(|outage| outage.is_of(cluster)) else {
            self.outage = Some(TimedOutage {
                cluster: cluster.name.clone(),
                lost_time: cluster.health.since,
                seen_for: 0,
                unplannable: BTreeSet::new(),
            });
            return;
        };
        for (id, _) in database.applications.iter() {
            if cannot_be_planned(id, database) {
                outage.unplannable.insert(id.clone());
            }
        }
        let mut visible_since = env.context.faults.planning_disturbed_until + RECOVERY_TIME;
        for (name, member) in &env.members {
            if *name != cluster.name {
                visible_since = visible_since.max(member.unreachable_until + PROBE_INTERVAL);
            }
        }
        let now = env.context.clock.elapsed;
        outage.seen_for += now.saturating_sub(visible_since.max(self.last_check));
        if now < visible_since + RECOVERY_TIME {
            return;
        }
        for (id, row) in database.applications.iter() {
            // A StatefulSet never fails over, and neither does an application whose Job may run.
            let fails_over = !matches!(catalog::find(id).shape, Shape::Stateful | Shape::WithJob);
            if !fails_over
                || outage.unplannable.contains(id)
                || database.is_edited(&row.application)
            {
                continue;
            }
            let is_there = database
                .placement(id)
                .is_some_and(|placement| targeted_replicas(placement).contains_key(&cluster.name));
            let due_time = row.policy.spec.failover.after().after(outage.lost_time);
            let wait = due_time.duration_since(outage.lost_time).as_millis() as Millis;
            if is_there && outage.seen_for > wait + FAILOVER_TOLERANCE {
                env.context.fail(format!(
                    "a failover is late: {id} should leave {} after {} s, and planners have seen \
                     the outage for {} s",
                    cluster.name,
                    wait / SECOND,
                    outage.seen_for / SECOND
                ));
            }
        }
    }
}

impl TimedOutage {
    fn is_of(&self, cluster: &Cluster) -> bool {
        self.cluster == cluster.name && self.lost_time == cluster.health.since
    }
}

/// The cluster that is stored as not ready, if there is exactly one.
fn only_outage(database: &Database) -> Option<&Cluster> {
    let clusters = database.clusters.iter().map(|(_, cluster)| cluster);
    let mut lost = clusters.filter(|cluster| !cluster.health.ready);
    let first = lost.next()?;
    lost.next().is_none().then_some(first)
}

/// Whether the application's row is unreadable, or was and it has yet to be retried.
fn cannot_be_planned(id: &AppId, database: &Database) -> bool {
    database.unreadable.contains(id) || database.planning_failures.get(id).is_some()
}

fn check_members_are_repaired(env: &mut Environment) {
    let now = env.context.clock.elapsed;
    for (name, member) in &env.members {
        let undisturbed_since = (member.unreachable_until + TIME_TO_READY)
            .max(member.flaky_until)
            .max(env.context.faults.disturbed_until);
        let is_overdue = |since: Millis| now > since.max(undisturbed_since) + MAX_REPAIR_TIME;
        for (key, object) in &member.objects {
            if object.drifted_since.is_some_and(is_overdue) {
                env.context
                    .fail(format!("drift is not repaired: {key} in {name}"));
            }
        }
        for (id, failed) in &member.failed_syncs {
            if is_overdue(*failed)
                && let Some(placement) = env.database.placement(id)
                && placement.assignments.clusters.contains_key(name)
            {
                env.context
                    .fail(format!("a failed sync is not retried: {id} in {name}"));
            }
        }
    }
}
