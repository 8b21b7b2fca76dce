//! Decides which applications a change in the fleet can affect, so that only those are requeued.
//! kube-scheduler's queueing hints do the same for pods.
//!
//! A *decision* says where an application should run, and its *assignments* are what each cluster
//! must hold now on the way there. *Room* is a cluster's space for pods.

use std::collections::BTreeSet;

use skerry_model::{AppId, ClusterName};
use skerry_placement::{
    ClusterChange,
    fleet::{ClusterSnapshot, Fleet},
};

use super::{app_state::AppState, queue::Priority};
use crate::fleet_cache::FleetChanges;

/// What an application is requeued for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Requeue {
    /// It must be placed again.
    Decide(Priority),
    /// Its decision stands, and only its assignments may change.
    Advance(Priority),
}

/// Tests applications against one tick's changes.
pub(super) struct RequeueFilter<'a> {
    changes: &'a FleetChanges,
    fleet: &'a Fleet,
    /// How each cluster that joined, left or was edited differs from before.
    edits: Vec<(&'a ClusterName, ClusterChange<'a>)>,
}

impl<'a> RequeueFilter<'a> {
    pub fn new(changes: &'a FleetChanges, fleet: &'a Fleet) -> Self {
        let mut edits = Vec::new();
        for edit in &changes.edits {
            let before = edit.before.as_ref();
            let after = edit.after.as_ref();
            if let Some(cluster) = after.or(before) {
                edits.push((&cluster.name, ClusterChange::new(before, after)));
            }
        }
        Self {
            changes,
            fleet,
            edits,
        }
    }

    /// Returns `None` if the changes cannot affect the application.
    pub fn requeue(&self, id: &AppId, app: &AppState) -> Option<Requeue> {
        if app.is_in_any(&self.changes.outages) {
            return Some(Requeue::Decide(Priority::Timer));
        }
        let advance = self.priority_to_advance(app);
        if self.can_alter_decision(id, app) {
            return Some(Requeue::Decide(advance.unwrap_or(Priority::Resync)));
        }
        advance.map(Requeue::Advance)
    }

    /// Whether the room that the application keeps for a failover may have been lost, or found.
    pub fn affects_reserve(&self, app: &AppState) -> bool {
        let changes = self.changes;
        match app.reserve {
            None => false,
            // Replicas that borrowed the room may have stopped being preemptible.
            Some(check) if check.is_held => {
                changes.reservations_changed || app.is_in_any(&changes.room_changed)
            }
            Some(_) => {
                changes.reservations_changed
                    || self.reads_any(app, &changes.room_changed)
                    || self.reads_any(app, &changes.outages)
            }
        }
    }

    /// How urgent the changes are that alter assignments but no decision: a freeze, and a node's
    /// drain, which may alter which cluster is lent a part of the disruptions that the
    /// application's fleet-wide PodDisruptionBudget allows.
    fn priority_to_advance(&self, app: &AppState) -> Option<Priority> {
        let changes = self.changes;
        if app.has_disruption_budget && app.is_in_any(&changes.node_drains) {
            Some(Priority::Timer)
        } else if changes.freeze_changed && app.awaits_progress {
            Some(Priority::Progress)
        } else if changes.freeze_changed {
            Some(Priority::Resync)
        } else {
            None
        }
    }

    fn can_alter_decision(&self, id: &AppId, app: &AppState) -> bool {
        let changes = self.changes;
        if changes.anything_changed
            || changes.with_unschedulable_pods.contains(id)
            || !changes.settings.is_disjoint(&app.dependencies.settings)
            || self.is_affected_by_an_edit(app)
            || self.uses_a_changed_api(app)
        {
            return true;
        }
        if app.lacks_room
            && (changes.reservations_changed || self.reads_any(app, &changes.room_changed))
        {
            return true;
        }
        // An outage of a cluster that the application is not in matters only if it is still
        // looking for room, or rebalances.
        if (app.lacks_room || app.rebalances) && self.reads_any(app, &changes.outages) {
            return true;
        }
        // A cluster that comes back matters only to a decision that was made without it. A decision
        // that was made before the cluster became unavailable has considered it already.
        let Some(missed) = &app.missed_clusters else {
            return false;
        };
        self.snapshots(&changes.became_available).any(|snapshot| {
            missed.contains(&snapshot.cluster.name)
                && snapshot.has_synced(app.dependencies.inventory_kinds)
                && app.reads(&snapshot.cluster)
        })
    }

    fn is_affected_by_an_edit(&self, app: &AppState) -> bool {
        let dependencies = &app.dependencies;
        let policy = dependencies.policy.as_ref();
        for (cluster, change) in &self.edits {
            let is_in = app.is_in(cluster);
            if is_in && dependencies.reads_any_label {
                return true;
            }
            // The message that says why replicas could not be placed also counts the clusters that
            // the policy rules out.
            let matters_if_ruled_out = is_in || app.lacks_room || dependencies.reads_every_cluster;
            if change.affects(policy, &dependencies.labels, matters_if_ruled_out) {
                return true;
            }
        }
        false
    }

    fn uses_a_changed_api(&self, app: &AppState) -> bool {
        for (cluster, groups) in &self.changes.api_groups {
            if !groups.is_disjoint(&app.dependencies.api_groups)
                && let Some(snapshot) = self.fleet.snapshots.get(cluster)
                && app.may_use(&snapshot.cluster)
            {
                return true;
            }
        }
        false
    }

    fn reads_any(&self, app: &AppState, clusters: &BTreeSet<ClusterName>) -> bool {
        self.snapshots(clusters)
            .any(|snapshot| app.reads(&snapshot.cluster))
    }

    /// The snapshots of those of these clusters that are still in the fleet.
    fn snapshots<'s>(
        &'s self,
        clusters: &'s BTreeSet<ClusterName>,
    ) -> impl Iterator<Item = &'s ClusterSnapshot> {
        clusters
            .iter()
            .filter_map(|name| self.fleet.snapshots.get(name))
            .map(|snapshot| &**snapshot)
    }
}

#[cfg(test)]
mod tests;
