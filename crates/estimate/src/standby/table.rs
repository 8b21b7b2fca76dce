//! Lists the pods that may still come to one cluster: those that have room reserved there and no
//! node yet, and the standby pods that would follow a failure elsewhere. The table is built once for
//! each state of the cluster.

use std::collections::BTreeSet;

use skerry_model::{
    AppId,
    plan::{
        sharing::{Access, Failure, Standby},
        workload::Workload,
    },
};

use super::slots::Slots;
use crate::{
    assume::with_reserved_context, cluster_state::ClusterState, node_snapshot::NodeSnapshot,
    preempt::kept_replicas,
};

/// What would follow one failure: for each workload of the table, how many new pods it would have.
pub(super) type Scenario = Vec<u64>;

/// The workloads of every application that may get new pods in one cluster.
pub(crate) struct StandbyTable {
    /// The nodes with their real pods, once every preemptible replica has gone.
    pub(super) nodes: NodeSnapshot,
    pub(super) workloads: Vec<GrowingWorkload>,
}

/// A workload that has pods yet to start, or that would grow after some failure.
pub(super) struct GrowingWorkload {
    pub application: AppId,
    /// Its position in the application's reservation.
    pub position: usize,
    pub slots: Slots,
    /// How many pods it has on the table's nodes.
    pub running: u64,
    /// How many more it gets even if nothing fails.
    pub pending: u64,
    /// Whether its application keeps room for failover.
    pub is_protected: bool,
    standby: Vec<Standby>,
}

impl StandbyTable {
    pub fn new(state: &ClusterState) -> Self {
        let access = Access {
            preempts_all: true,
            ..Access::default()
        };
        let nodes = state.without_preempted(NodeSnapshot::new(state.view()), &access);
        let mut workloads = Vec::new();
        for (application, reservation) in state.reservations() {
            for (position, workload) in reservation.iter().enumerate() {
                let running = nodes.count_running_pods(state.inventory(), workload);
                let kept = kept_replicas(&access, application, workload);
                let pending = u64::from(kept).saturating_sub(running);
                if pending == 0 && workload.sharing.standby.is_empty() {
                    continue;
                }
                let slots = with_reserved_context(state.view(), reservation, workload, |context| {
                    Slots::new(context, &nodes)
                });
                workloads.push(GrowingWorkload {
                    application: application.clone(),
                    position,
                    slots,
                    running,
                    pending,
                    is_protected: is_protected(workload),
                    standby: workload.sharing.standby.clone(),
                });
            }
        }
        Self { nodes, workloads }
    }

    /// The scenario in which every failure happens at once, which is worse than any other.
    pub(super) fn worst_scenario(&self, own: &AppId) -> Scenario {
        self.scenario(own, |_| true)
    }

    /// The scenarios that an application must leave room for. If it is failing over, the only one is
    /// that of the clusters that it has `lost`. Otherwise there is one for each failure that others
    /// keep room for.
    pub(super) fn scenarios(&self, own: &AppId, lost: &[Failure]) -> Vec<Scenario> {
        let mut reserved: BTreeSet<&Failure> = BTreeSet::new();
        for workload in &self.workloads {
            if workload.application != *own {
                reserved.extend(workload.standby.iter().map(|standby| &standby.failure));
            }
        }
        if !lost.is_empty() || reserved.is_empty() {
            let lost = lost.iter().map(|failure| widened(failure, &reserved));
            let lost: Vec<&Failure> = lost.collect();
            let is_lost = |failure: &Failure| lost.iter().any(|lost| lost.overlaps(failure));
            return vec![self.scenario(own, is_lost)];
        }
        let mut scenarios = BTreeSet::new();
        for &lost in &reserved {
            let is_covered_by_its_region = widened(lost, &reserved) != lost;
            if !is_covered_by_its_region {
                scenarios.insert(self.scenario(own, |failure| lost.overlaps(failure)));
            }
        }
        scenarios.into_iter().collect()
    }

    /// The new pods of other applications than `own`, after the failures that happen.
    fn scenario(&self, own: &AppId, happens: impl Fn(&Failure) -> bool) -> Scenario {
        let mut new_pods = Vec::with_capacity(self.workloads.len());
        for workload in &self.workloads {
            if workload.application == *own {
                new_pods.push(0);
            } else {
                let replicas = standby_replicas(&workload.standby, &happens);
                let missing = u64::from(replicas).saturating_sub(workload.running);
                new_pods.push(missing.max(workload.pending));
            }
        }
        new_pods
    }
}

/// Whether other pods must leave room for a reserved workload's new pods, wherever they land.
pub(crate) fn is_protected(workload: &Workload) -> bool {
    workload.sharing.is_protected || !workload.sharing.standby.is_empty()
}

/// The most replicas that any one of the failures that happen would leave a workload with.
pub(crate) fn standby_replicas(standby: &[Standby], happens: impl Fn(&Failure) -> bool) -> u32 {
    let entries = standby.iter().filter(|entry| happens(&entry.failure));
    let most = entries.map(|entry| entry.replicas).max();
    most.unwrap_or(0)
}

/// A cluster may be lost along with its region, so the region stands for it if room is kept for that.
fn widened<'a>(failure: &'a Failure, reserved: &BTreeSet<&'a Failure>) -> &'a Failure {
    let region = Failure {
        region: failure.region.clone(),
        cluster: None,
    };
    reserved.get(&region).copied().unwrap_or(failure)
}
