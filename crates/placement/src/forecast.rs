//! Compares what one application runs now with what it would run after a change or an outage.
//!
//! A plan alone does not answer that, because a plan is not carried out in the clusters that Skerry
//! has stopped writing to.
//!
//! A *target* has each workload's replica count in each cluster. A plan's target is where the
//! application should end up, and *assignments* say what each cluster has been told to hold so far.

use std::collections::{BTreeMap, BTreeSet};

use skerry_estimate::{Inventory, PreparedSubject, largest_first};
use skerry_model::{
    ClusterName, ObjectKey,
    plan::{decision::Target, placement::Assignments},
    spec::application::Paused,
};

use crate::{
    estimator::Estimator,
    fleet::Fleet,
    plan::PlaceInput,
    transcript::{Transcript, Unanswered},
};

/// By cluster and then by workload, how many pods there are that are not being deleted.
pub type ObservedPods = BTreeMap<ClusterName, BTreeMap<ObjectKey, u32>>;

/// Counts an application's pods in those of its clusters that Skerry does not write to. The
/// transcript is as for [`crate::place_from_transcript`], and is `None` for a fleet that has whole
/// inventories.
pub fn count_unmanaged_pods(
    input: &PlaceInput<'_>,
    assignments: &Assignments,
    write_holds: WriteHolds<'_>,
    fleet: &Fleet,
    mut transcript: Option<&mut Transcript>,
) -> Result<ObservedPods, Unanswered> {
    let mut observed = ObservedPods::new();
    let mut clusters = assignments.clusters.keys();
    if !clusters.any(|cluster| write_holds.stop_writes_to(cluster)) {
        return Ok(observed);
    }
    if let Some(transcript) = &mut transcript {
        transcript.rewind();
    }
    let workloads = &input.contents.workloads;
    let no_objects = Inventory::default();
    let subject = PreparedSubject::new(input.application, workloads, &no_objects, input.profile);
    let mut estimator = Estimator::new(input, &subject, transcript.as_deref_mut());
    for cluster in assignments.clusters.keys() {
        let Some(snapshot) = fleet.snapshots.get(cluster) else {
            continue;
        };
        if !write_holds.stop_writes_to(cluster) || !estimator.can_ask(snapshot) {
            continue;
        }
        let session = observed.len();
        estimator.open(snapshot, Vec::new(), true);
        let counts = observed.entry(cluster.clone()).or_default();
        for (index, workload) in largest_first(workloads).into_iter().enumerate() {
            if workload.class.has_count() && !workload.is_custom() {
                let pods = estimator.count_pods(session, index);
                counts.insert(workload.key.clone(), pods.live);
            }
        }
    }
    estimator.finish(transcript)?;
    Ok(observed)
}

/// The controls that keep Skerry from writing to an application's clusters.
#[derive(Clone, Copy)]
pub struct WriteHolds<'a> {
    /// The whole fleet is frozen.
    pub frozen: bool,
    /// The application is suspended after a database restore.
    pub suspended: bool,
    /// The clusters in which a user has paused the application.
    pub paused: &'a Paused,
}

impl WriteHolds<'_> {
    fn stop_writes_to(&self, cluster: &ClusterName) -> bool {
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

/// An application as it is now, before the change or outage that is being forecast.
pub struct CurrentState<'a> {
    /// Where the decision in force puts the application.
    pub target: &'a Target,
    /// What each cluster has been told to hold.
    pub assignments: &'a Assignments,
    /// From [`count_unmanaged_pods`].
    pub unmanaged_pods: &'a ObservedPods,
    pub write_holds: WriteHolds<'a>,
}

/// One application's part of a forecast. In `now` and `then`, only the clusters and the replica
/// counts mean anything.
#[derive(Debug)]
pub struct ApplicationForecast {
    /// What runs now.
    pub now: Target,
    /// What would run after the change or outage.
    pub then: Target,
    /// The lost clusters that the application would stay in.
    pub stranded_in: BTreeSet<ClusterName>,
    /// Why some of the plan would not be carried out for the time being.
    pub held_by: Option<&'static str>,
}

impl CurrentState<'_> {
    /// Returns what runs now. That is more than the target while a move is under way or blocked. In
    /// a cluster that Skerry does not write to, it is whatever pods the cluster has.
    pub fn running(&self) -> Target {
        let mut running = self.target.clone();
        for workload in running.workloads.values_mut() {
            workload.unplaced = 0;
        }
        for (cluster, assignment) in &self.assignments.clusters {
            if assignment.revision.is_some() {
                running.clusters.insert(cluster.clone());
            }
            for (key, count) in &assignment.workloads {
                if count.assigned > count.target || !self.target.workloads.contains_key(key) {
                    let workload = running.workloads.entry(key.clone()).or_default();
                    workload.replicas.insert(cluster.clone(), count.assigned);
                }
            }
        }
        for (cluster, counts) in self.unmanaged_pods {
            for (key, &pods) in counts {
                let replicas = &mut running.workloads.entry(key.clone()).or_default().replicas;
                if pods == 0 {
                    replicas.remove(cluster);
                } else {
                    replicas.insert(cluster.clone(), pods);
                    running.clusters.insert(cluster.clone());
                }
            }
        }
        running
    }

    /// Forecasts a change that leads to the target `planned`. A change is accepted while writes are
    /// stopped and carried out once they resume, so the forecast shows all of it.
    pub fn after_change(&self, planned: Target) -> ApplicationForecast {
        let now = self.running();
        let is_held = now.clusters.union(&planned.clusters).any(|cluster| {
            self.write_holds.stop_writes_to(cluster) && differs_in(&now, &planned, cluster)
        });
        ApplicationForecast {
            now,
            then: planned,
            stranded_in: BTreeSet::new(),
            held_by: is_held.then(|| self.write_holds.reason()),
        }
    }

    /// Forecasts an outage of the `lost` clusters that leads to the target `planned`. No
    /// replacement starts where writes are stopped, so the replicas that it would replace stay
    /// where they are.
    pub fn after_loss(&self, planned: Target, lost: &BTreeSet<ClusterName>) -> ApplicationForecast {
        let now = self.running();
        let mut then = planned;
        let mut is_held = false;
        for (key, running) in &now.workloads {
            if let Some(planned) = then.workloads.get_mut(key) {
                is_held |= self.undo_held_moves(&running.replicas, &mut planned.replicas, lost);
            } else {
                // Only an earlier revision has this workload. Decisions are made for the latest
                // revision, so it does not move.
                then.workloads.insert(key.clone(), running.clone());
            }
        }
        then.clusters.retain(|cluster| {
            now.clusters.contains(cluster) || !self.write_holds.stop_writes_to(cluster)
        });
        for workload in then.workloads.values() {
            then.clusters.extend(workload.replicas.keys().cloned());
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

    /// Takes out of `planned` the replicas of one workload that cannot start because writes are
    /// stopped, and leaves as many where they are `running`. Returns whether there were any.
    fn undo_held_moves(
        &self,
        running: &BTreeMap<ClusterName, u32>,
        planned: &mut BTreeMap<ClusterName, u32>,
        lost: &BTreeSet<ClusterName>,
    ) -> bool {
        let mut unstarted = 0;
        for (cluster, planned_here) in planned.iter_mut() {
            if self.write_holds.stop_writes_to(cluster) {
                let running_here = running.get(cluster).copied().unwrap_or(0);
                unstarted += planned_here.saturating_sub(running_here);
                *planned_here = running_here;
            }
        }
        let is_held = unstarted > 0;

        // The replicas that are not replaced are counted in the lost clusters first.
        let mut sources: Vec<(&ClusterName, &u32)> = running.iter().collect();
        sources.sort_by_key(|(cluster, _)| !lost.contains(*cluster));
        for (cluster, running_here) in sources {
            let planned_here = planned.entry(cluster.clone()).or_default();
            let leaving = running_here.saturating_sub(*planned_here);
            let cannot_scale_down =
                self.write_holds.stop_writes_to(cluster) && !lost.contains(cluster);
            let kept = if cannot_scale_down {
                leaving
            } else {
                leaving.min(unstarted)
            };
            *planned_here += kept;
            unstarted = unstarted.saturating_sub(kept);
        }
        planned.retain(|cluster, replicas| *replicas > 0 || running.get(cluster) == Some(&0));
        is_held
    }
}

/// Says whether two targets put different things in `cluster`.
fn differs_in(now: &Target, then: &Target, cluster: &ClusterName) -> bool {
    if now.clusters.contains(cluster) != then.clusters.contains(cluster) {
        return true;
    }
    let replicas = |target: &Target, key| {
        target
            .workloads
            .get(key)
            .map_or(0, |workload| workload.replicas_in(cluster))
    };
    let mut keys = now.workloads.keys().chain(then.workloads.keys());
    keys.any(|key| replicas(now, key) != replicas(then, key))
}

/// Adds up the replicas that `target` has in `clusters`, over all workloads.
pub fn replicas_in(target: &Target, clusters: &BTreeSet<ClusterName>) -> u64 {
    let mut total = 0;
    for workload in target.workloads.values() {
        for (cluster, replicas) in &workload.replicas {
            if clusters.contains(cluster) {
                total += u64::from(*replicas);
            }
        }
    }
    total
}
