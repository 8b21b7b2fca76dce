//! Runs a scheduling cycle: sorts the workloads into groups, and places the groups in order.
//! Serving workloads go first, then Jobs, and last those that need no room.
//!
//! A *cycle* is one pass that fills in the *target*: the application's clusters and replica counts.
//! A *group* is a set of workloads that go to the same clusters. *Room* is space for pods, and a
//! *home* is a cluster that a workload cannot leave.

use std::collections::BTreeSet;

use skerry_model::{ClusterName, plan::workload::WorkloadClass};

use super::{
    cycle::{SchedulingCycle, WorkloadIndex},
    group::{GroupOutcome, WorkloadGroup},
};

/// The workloads, by the way in which they are placed.
#[derive(Default)]
struct WorkloadsByTreatment {
    /// Custom resources that cannot move, and are in several clusters already.
    in_several_homes: Vec<WorkloadIndex>,
    /// Jobs and Pods that have run, and do not run again.
    ended: Vec<WorkloadIndex>,
    /// Workloads with 0 replicas.
    scaled_to_zero: Vec<WorkloadIndex>,
    /// Jobs and CronJobs.
    batch: Vec<WorkloadIndex>,
    /// All the others.
    serving: Vec<WorkloadIndex>,
}

impl SchedulingCycle<'_> {
    /// Fills in the target, and returns what was chosen for each group.
    pub fn run(&mut self) -> Vec<GroupOutcome> {
        let workloads = self.workloads_by_treatment();
        for &workload in &workloads.in_several_homes {
            self.keep_in_several_homes(workload);
        }

        let mut outcomes = Vec::new();
        let together = self.can_run_together(&workloads.serving);
        if !together {
            for &workload in &workloads.serving {
                outcomes.push(self.place_serving(WorkloadGroup::of(vec![workload])));
            }
        } else if !workloads.serving.is_empty() {
            let mut group = WorkloadGroup::of(workloads.serving.clone());
            group.leads = true;
            outcomes.push(self.place_serving(group));
        }

        let follows_serving = together && !workloads.serving.is_empty();
        for &workload in &workloads.batch {
            if !self.keep_divided_job(workload) {
                outcomes.push(self.place_batch(workload, follows_serving));
            }
        }
        if self.target.workloads.is_empty() {
            outcomes.push(self.place_with_nothing_to_run());
        }
        self.place_data();
        for &workload in &workloads.ended {
            self.keep_ended(workload);
        }
        self.place_scaled_to_zero(&workloads.scaled_to_zero);
        outcomes
    }

    fn workloads_by_treatment(&self) -> WorkloadsByTreatment {
        let mut sorted = WorkloadsByTreatment::default();
        for (index, workload) in self.workloads.iter().enumerate() {
            if workload.has_several_homes() {
                sorted.in_several_homes.push(index);
            } else if workload.has_ended {
                sorted.ended.push(index);
            } else if workload.total() == 0 {
                sorted.scaled_to_zero.push(index);
            } else if workload.workload.class == WorkloadClass::Batch {
                sorted.batch.push(index);
            } else {
                sorted.serving.push(index);
            }
        }
        sorted
    }

    /// Whether the serving workloads go to the same clusters. If the policy asks for that and their
    /// homes prevent it, this adds a shortfall.
    fn can_run_together(&mut self, serving: &[WorkloadIndex]) -> bool {
        if !self.policy.together() {
            return false;
        }
        let homes: BTreeSet<&ClusterName> = serving
            .iter()
            .filter_map(|&workload| self.workloads[workload].home())
            .collect();
        if homes.len() > 1 {
            let shortfall =
                "together is not met: workloads that cannot move are in different clusters";
            self.target.shortfalls.push(shortfall.into());
            return false;
        }
        true
    }

    fn place_serving(&mut self, mut group: WorkloadGroup) -> GroupOutcome {
        self.confine_to_data(&mut group);
        self.place_group(group)
    }

    /// Places a Job or a CronJob. If `follows_serving`, it goes only where the application is.
    fn place_batch(&mut self, workload: WorkloadIndex, follows_serving: bool) -> GroupOutcome {
        let mut group = WorkloadGroup::of(vec![workload]);
        if self.workloads[workload].home().is_none() {
            self.confine_to_data(&mut group);
            if follows_serving {
                group.confined_to = Some(self.target.clusters.clone());
            }
            self.confine_to_first_rollout_stage(workload, &mut group);
        }
        self.place_group(group)
    }

    /// Chooses clusters for an application that needs no room. If its workloads have ended or are
    /// at 0, it stays where it was. If it has no workload at all, it goes everywhere.
    fn place_with_nothing_to_run(&mut self) -> GroupOutcome {
        let mut group = WorkloadGroup::of(Vec::new());
        group.leads = true;
        if !self.workloads.is_empty() {
            let previous = self.input.previous.clusters.iter();
            let still_allowed: BTreeSet<ClusterName> = previous
                .filter(|name| self.is_allowed(name))
                .cloned()
                .collect();
            if !still_allowed.is_empty() {
                group.confined_to = Some(still_allowed);
            }
        }
        self.confine_to_data(&mut group);
        self.place_group(group)
    }

    /// A workload at 0 replicas exists wherever the application does, or at its home if it has one.
    fn place_scaled_to_zero(&mut self, indexes: &[WorkloadIndex]) {
        for &index in indexes {
            if let Some(home) = self.workloads[index].home()
                && self.is_candidate(home)
            {
                self.target.clusters.insert(home.clone());
            }
        }
        for &index in indexes {
            let workload = &self.workloads[index];
            let mut home = workload.home().cloned();
            // A custom resource that may hold data is not copied, even at 0 replicas.
            if home.is_none() && workload.runs_whole && workload.workload.is_custom() {
                home = self.best_chosen_cluster();
            }
            let clusters = self.target.clusters.iter();
            let replicas = clusters
                .filter(|name| home.as_ref().is_none_or(|home| home == *name))
                .map(|name| (name.clone(), 0))
                .collect();
            let mut target = self.new_workload_target(workload, replicas);
            target.home = home;
            self.set_target(index, target);
        }
    }
}
