//! Compares what one application runs now with what it would run after a change or an outage.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{
    ClusterName, application::Paused, assignment::Assignments, decision::Target,
    inventory::InventoryKind, workload::Workload,
};

use crate::fleet::Fleet;

/// What keeps Skerry from writing to an application's clusters.
#[derive(Clone, Copy)]
pub struct WriteHolds<'a> {
    pub frozen: bool,
    /// After a restore.
    pub suspended: bool,
    pub paused: &'a Paused,
}

impl WriteHolds<'_> {
    fn cover(&self, cluster: &ClusterName) -> bool {
        self.frozen || self.suspended || self.paused.covers(cluster)
    }

    fn reason(&self) -> &'static str {
        if self.frozen {
            "the fleet is frozen"
        } else if self.suspended {
            "its writes are suspended"
        } else {
            "it is paused"
        }
    }
}

/// An application as it stands.
pub struct CurrentState<'a> {
    pub target: &'a Target,
    pub assignments: &'a Assignments,
    pub workloads: &'a [Workload],
    pub write_holds: WriteHolds<'a>,
}

/// One application's part of a forecast. Of `now` and `then`, only the clusters and the counts mean anything.
#[derive(Debug)]
pub struct ApplicationForecast {
    pub now: Target,
    pub then: Target,
    /// The lost clusters that it would stay in.
    pub stranded_in: BTreeSet<ClusterName>,
    /// Why some of what is planned would not be carried out for the time being.
    pub held_by: Option<&'static str>,
}

impl CurrentState<'_> {
    /// What runs. That is more than the target while a move is under way or blocked, and where writes have stopped
    /// it is whatever the cluster had then.
    pub fn running(&self, fleet: &Fleet) -> Target {
        let mut running = self.target.clone();
        for share in running.workloads.values_mut() {
            share.unplaced = 0;
        }
        for (name, assignment) in &self.assignments.clusters {
            if assignment.revision.is_some() {
                running.clusters.insert(name.clone());
            }
            for (key, count) in &assignment.workloads {
                if count.assigned > count.target || !self.target.workloads.contains_key(key) {
                    running
                        .workloads
                        .entry(key.clone())
                        .or_default()
                        .replicas
                        .insert(name.clone(), count.assigned);
                }
            }
            let Some(site) = fleet.snapshots.get(name) else {
                continue;
            };
            if !self.write_holds.cover(name) || !site.has_synced(InventoryKind::Pods.into()) {
                continue;
            }
            for workload in self
                .workloads
                .iter()
                .filter(|it| it.class.has_count() && !it.is_custom())
            {
                let pods = site
                    .inventory()
                    .pods_of(workload)
                    .filter(|pod| !pod.template.is_terminating())
                    .count();
                let replicas = &mut running
                    .workloads
                    .entry(workload.key.clone())
                    .or_default()
                    .replicas;
                if pods == 0 {
                    replicas.remove(name);
                } else {
                    replicas.insert(name.clone(), u32::try_from(pods).unwrap_or(u32::MAX));
                    running.clusters.insert(name.clone());
                }
            }
        }
        running
    }

    /// For a change. It is accepted while writes have stopped, and carried out once they go on.
    pub fn after_change(&self, fleet: &Fleet, planned: Target) -> ApplicationForecast {
        let now = self.running(fleet);
        let mut held_by = None;
        for cluster in now.clusters.union(&planned.clusters) {
            if self.write_holds.cover(cluster) && differs_in(&now, &planned, cluster) {
                held_by = Some(self.write_holds.reason());
            }
        }
        ApplicationForecast {
            now,
            then: planned,
            stranded_in: BTreeSet::new(),
            held_by,
        }
    }

    /// For an outage. No replacement starts where writes have stopped, so the replicas that it is for stay where they are.
    pub fn after_loss(
        &self,
        fleet: &Fleet,
        planned: Target,
        lost: &BTreeSet<ClusterName>,
    ) -> ApplicationForecast {
        let now = self.running(fleet);
        let mut then = planned;
        let mut is_held = false;
        for (key, share) in &now.workloads {
            match then.workloads.get_mut(key) {
                Some(planned) => {
                    is_held |= self.hold_back(&share.replicas, &mut planned.replicas, lost)
                }
                // Only an earlier revision has it, and decisions are made for the latest.
                None => {
                    then.workloads.insert(key.clone(), share.clone());
                }
            }
        }
        then.clusters
            .retain(|cluster| now.clusters.contains(cluster) || !self.write_holds.cover(cluster));
        for share in then.workloads.values() {
            then.clusters.extend(share.replicas.keys().cloned());
        }
        if then.clusters.is_empty() && then.unplaced() == 0 {
            then.clusters = now.clusters.clone();
        }
        let stranded_in = then.clusters.intersection(lost).cloned().collect();
        ApplicationForecast {
            now,
            then,
            stranded_in,
            held_by: is_held.then(|| self.write_holds.reason()),
        }
    }

    /// Takes back what `planned` would start where writes have stopped, and says whether there was any.
    fn hold_back(
        &self,
        now: &BTreeMap<ClusterName, u32>,
        planned: &mut BTreeMap<ClusterName, u32>,
        lost: &BTreeSet<ClusterName>,
    ) -> bool {
        let mut unstarted = 0;
        for (cluster, count) in planned.iter_mut() {
            let running = now.get(cluster).copied().unwrap_or(0);
            if self.write_holds.cover(cluster) {
                unstarted += count.saturating_sub(running);
                *count = running;
            }
        }
        let is_held = unstarted > 0;
        let mut sources = Vec::from_iter(now);
        sources.sort_by_key(|(cluster, _)| !lost.contains(*cluster));
        for (cluster, running) in sources {
            let count = planned.entry(cluster.clone()).or_default();
            let leaving = running.saturating_sub(*count);
            let stays_anyway = self.write_holds.cover(cluster) && !lost.contains(cluster);
            let kept = if stays_anyway {
                leaving
            } else {
                leaving.min(unstarted)
            };
            *count += kept;
            unstarted = unstarted.saturating_sub(kept);
        }
        planned.retain(|cluster, count| *count > 0 || now.get(cluster) == Some(&0));
        is_held
    }
}

fn differs_in(now: &Target, then: &Target, cluster: &ClusterName) -> bool {
    let count = |target: &Target, key| {
        target
            .workloads
            .get(key)
            .map_or(0, |share| share.replicas_in(cluster))
    };
    now.clusters.contains(cluster) != then.clusters.contains(cluster)
        || now
            .workloads
            .keys()
            .chain(then.workloads.keys())
            .any(|key| count(now, key) != count(then, key))
}

/// A target's replicas in these clusters.
pub fn replicas_in(target: &Target, clusters: &BTreeSet<ClusterName>) -> u64 {
    let mut total = 0;
    for share in target.workloads.values() {
        for (cluster, count) in &share.replicas {
            if clusters.contains(cluster) {
                total += u64::from(*count);
            }
        }
    }
    total
}
