//! What has happened in the fleet since the last tick, and which applications it can affect.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{AppId, ClusterName, cluster::Cluster, inventory::InventoryObject};
use skerry_placement::{
    ClusterChange,
    fleet::{ClusterSnapshot, Fleet},
};

use super::{app_state::AppState, queue::Priority};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Events {
    /// Some changes were missed, so every decision is in doubt.
    pub anything_changed: bool,
    pub freeze_changed: bool,
    /// The keys of the settings that changed.
    pub settings: BTreeSet<String>,
    /// Some replica has stored a placement, which may have freed room.
    pub reservations_changed: bool,
    /// Clusters that have stopped or started answering, or whose failover clock has changed.
    pub outages: BTreeSet<ClusterName>,
    /// Clusters that answer again, or of which more topics are now known.
    pub became_available: BTreeSet<ClusterName>,
    edits: Vec<ClusterEdit>,
    room_changed: BTreeSet<ClusterName>,
    /// Clusters in which a node's drain has begun, gone on or ended.
    node_drains: BTreeSet<ClusterName>,
    /// By cluster, the API groups in which the served kinds changed.
    api_groups: BTreeMap<ClusterName, BTreeSet<String>>,
    with_unschedulable_pods: BTreeSet<AppId>,
}

/// A cluster that joined, left or was edited.
#[derive(Debug, PartialEq)]
struct ClusterEdit {
    before: Option<Cluster>,
    after: Option<Cluster>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Requeue {
    /// Place it again.
    Decide(Priority),
    /// Its decision stands, and only its assignments may change.
    Advance(Priority),
}

impl Events {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn on_cluster_changed(&mut self, before: Option<&Cluster>, after: Option<&Cluster>) {
        let (Some(before), Some(after)) = (before, after) else {
            self.edits.push(ClusterEdit {
                before: before.cloned(),
                after: after.cloned(),
            });
            return;
        };
        if before.health.ready != after.health.ready {
            self.outages.insert(after.name.clone());
        }
        if after.health.ready && !before.health.ready {
            self.became_available.insert(after.name.clone());
        }
        // The rest of its health, such as which watches fail, bears on no decision.
        let before = Cluster {
            health: after.health.clone(),
            ..before.clone()
        };
        if before.labels != after.labels
            || before.spec != after.spec
            || before.unreadable != after.unreadable
        {
            self.edits.push(ClusterEdit {
                before: Some(before),
                after: Some(after.clone()),
            });
        }
    }

    /// `site` is the cluster as it was before the change.
    pub fn on_object_changed(
        &mut self,
        site: &ClusterSnapshot,
        before: Option<&InventoryObject>,
        after: Option<&InventoryObject>,
    ) {
        let cluster = &site.cluster.name;
        for fact in before.into_iter().chain(after) {
            let concerns_a_drain = match fact {
                InventoryObject::Node(node) => node.spec.unschedulable,
                InventoryObject::Pod(pod) => site.inventory().is_cordoned(&pod.node),
                _ => false,
            };
            if concerns_a_drain {
                self.node_drains.insert(cluster.clone());
            }
            match fact {
                InventoryObject::Served(served) => {
                    let group = served
                        .group_version
                        .rsplit_once('/')
                        .map_or("", |(group, _)| group);
                    self.api_groups
                        .entry(cluster.clone())
                        .or_default()
                        .insert(group.into());
                }
                InventoryObject::Pod(pod) if pod.unschedulable_since().is_some() => {
                    for (id, workloads) in site.reservations() {
                        if workloads.iter().any(|workload| workload.owns(pod)) {
                            self.with_unschedulable_pods.insert(id.clone());
                        }
                    }
                }
                // A pod that has not found a node changes nobody's room.
                InventoryObject::Pod(pod) if after.is_some() && !pod.is_running() => {}
                _ => _ = self.room_changed.insert(cluster.clone()),
            }
        }
    }

    pub fn filter<'a>(&'a self, fleet: &'a Fleet) -> EventFilter<'a> {
        let mut edits = Vec::new();
        for edit in &self.edits {
            let (before, after) = (edit.before.as_ref(), edit.after.as_ref());
            if let Some(cluster) = after.or(before) {
                edits.push((&cluster.name, ClusterChange::new(before, after)));
            }
        }
        EventFilter {
            events: self,
            fleet,
            edits,
        }
    }
}

/// Tests applications against one tick's events.
pub(super) struct EventFilter<'a> {
    events: &'a Events,
    fleet: &'a Fleet,
    edits: Vec<(&'a ClusterName, ClusterChange<'a>)>,
}

impl EventFilter<'_> {
    pub fn requeue(&self, id: &AppId, app: &AppState) -> Option<Requeue> {
        let events = self.events;
        if events.outages.iter().any(|cluster| app.is_in(cluster)) {
            return Some(Requeue::Decide(Priority::Timer));
        }
        // Neither of these alters a decision. A node's drain may alter which cluster holds a disruption budget.
        let advance = if app.has_disruption_budget
            && events.node_drains.iter().any(|cluster| app.is_in(cluster))
        {
            Some(Priority::Timer)
        } else if events.freeze_changed && app.awaits_progress {
            Some(Priority::Progress)
        } else if events.freeze_changed {
            Some(Priority::Resync)
        } else {
            None
        };
        if self.can_alter_decision(id, app) {
            return Some(Requeue::Decide(advance.unwrap_or(Priority::Resync)));
        }
        advance.map(Requeue::Advance)
    }

    fn can_alter_decision(&self, id: &AppId, app: &AppState) -> bool {
        let events = self.events;
        if events.anything_changed
            || events.with_unschedulable_pods.contains(id)
            || !events.settings.is_disjoint(&app.dependencies.settings)
            || self.is_affected_by_an_edit(app)
            || self.uses_a_changed_api(app)
        {
            return true;
        }
        if app.lacks_room
            && (events.reservations_changed || self.reads_any(app, &events.room_changed))
        {
            return true;
        }
        // A cluster that is away offers nothing, so it cannot move an application that is content elsewhere.
        if (app.lacks_room || app.rebalances) && self.reads_any(app, &events.outages) {
            return true;
        }
        // One that was decided before the cluster went away has considered it already.
        app.missed_a_cluster
            && self
                .sites(&events.became_available)
                .any(|site| site.has_synced(app.dependencies.topics) && app.reads(&site.cluster))
    }

    fn is_affected_by_an_edit(&self, app: &AppState) -> bool {
        let dependencies = &app.dependencies;
        self.edits.iter().any(|(cluster, change)| {
            let is_in = app.is_in(cluster);
            // The words of a shortfall count the clusters that the policy rules out, too.
            let cares = is_in || app.lacks_room || dependencies.reads_every_cluster;
            (is_in && dependencies.reads_any_label)
                || change.affects(dependencies.policy.as_ref(), &dependencies.labels, cares)
        })
    }

    fn uses_a_changed_api(&self, app: &AppState) -> bool {
        self.events.api_groups.iter().any(|(cluster, groups)| {
            !groups.is_disjoint(&app.dependencies.api_groups)
                && self
                    .fleet
                    .snapshots
                    .get(cluster)
                    .is_some_and(|site| app.may_use(&site.cluster))
        })
    }

    fn reads_any(&self, app: &AppState, clusters: &BTreeSet<ClusterName>) -> bool {
        self.sites(clusters).any(|site| app.reads(&site.cluster))
    }

    fn sites<'s>(
        &'s self,
        clusters: &'s BTreeSet<ClusterName>,
    ) -> impl Iterator<Item = &'s ClusterSnapshot> {
        clusters
            .iter()
            .filter_map(|name| self.fleet.snapshots.get(name))
            .map(|site| &**site)
    }
}

#[cfg(test)]
mod tests;
