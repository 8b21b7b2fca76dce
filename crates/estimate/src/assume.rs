//! Assumes pods on a snapshot's nodes: pods that do not run yet take up room as if the cluster's
//! scheduler had placed them, so that the same room is not offered twice.
//!
//! Room is space for pods, counted node by node. A *reservation* lists the workloads and replica
//! counts that a decision has given to one cluster for one application.

use std::cmp::Reverse;

use skerry_model::{
    plan::workload::{Reservation, Workload},
    spec::profile::Profile,
};

use crate::{
    cache::EstimateCache,
    cluster_view::ClusterView,
    fit::FitContext,
    inventory::Inventory,
    node_snapshot::{NodeSnapshot, UncreatedPods},
    requests::NonZeroRequests,
    webster,
    workload_info::WorkloadInfo,
};

/// The order in which workloads take room. Those with the largest pods go first, because small pods
/// fill the gaps that large ones leave.
pub fn largest_first(workloads: &[Workload]) -> Vec<&Workload> {
    let mut ordered: Vec<&Workload> = workloads.iter().collect();
    ordered.sort_by_cached_key(|workload| {
        (Reverse(NonZeroRequests::of(&workload.pod)), &workload.key)
    });
    ordered
}

/// Calls `f` with what it takes to fit one workload of a reservation on the cluster's nodes. A
/// reservation records neither its application's profile nor its other manifests, so the built-in
/// profile is used.
pub(crate) fn with_reserved_context<T>(
    cluster: ClusterView<'_>,
    reservation: &Reservation,
    workload: &Workload,
    f: impl FnOnce(&FitContext<'_>) -> T,
) -> T {
    let no_objects = Inventory::default();
    let info = WorkloadInfo::new(workload, reservation, &no_objects, Profile::built_in());
    f(&FitContext::new(cluster, &info))
}

impl NodeSnapshot {
    /// Assumes the pods that one application has reserved in the cluster and that do not run yet.
    /// `kept` gives each workload's count.
    pub fn assume_reservation(
        &mut self,
        cluster: ClusterView<'_>,
        reservation: &Reservation,
        kept: impl Fn(&Workload) -> u32,
    ) {
        for workload in largest_first(reservation) {
            with_reserved_context(cluster, reservation, workload, |context| {
                self.assume_reserved_pods(context, kept(workload).into());
            });
        }
    }

    /// Like [`Self::assume_pods`], for replicas that have their room reserved already. If they do
    /// not all fit, the snapshot is marked as overbooked. If other reservations are to blame, the
    /// workload is also listed as crowded out, and other workloads get no room for new pods.
    pub fn assume_reserved_pods(&mut self, context: &FitContext<'_>, count: u64) {
        let fitted = self.assume_pods(context, count);
        if fitted >= count {
            return;
        }
        self.overbooked = true;
        // Other reservations are to blame if no quota stops more pods, and more would fit on the
        // nodes with only their real pods.
        let allowed = context.room(self).elastic_replicas;
        let without_reservations = context.room(&Self::new(context.cluster)).replicas;
        if fitted < allowed.min(without_reservations) {
            self.crowded_out.insert(context.workload().key.clone());
        }
    }

    /// Assumes as many pods as fit, until the workload has `count` running or assumed pods. Returns
    /// how many it then has, up to `count`.
    pub fn assume_pods(&mut self, context: &FitContext<'_>, count: u64) -> u64 {
        let workload = context.workload();
        let inventory = context.cluster.inventory;
        let running = self.count_running_pods(inventory, workload);
        if running >= count {
            return count;
        }
        let is_first_time = self.assumed_workloads.insert(workload.key.clone());
        self.estimate_cache = EstimateCache::default();
        self.has_pod_affinity = context.involves_pod_affinity(self);

        let mut present = running;
        // Counting the workload's assumed pods reads every assumed pod in the cluster, so the count
        // is skipped if the workload has none.
        if !is_first_time {
            for node in &self.nodes {
                present += node.assumed_pods_of(&workload.key);
            }
        }
        let fit = context.filter_nodes(self, &[]);
        let allowed = count.min(fit.room.elastic_replicas);
        let added = spread_over_nodes(allowed.saturating_sub(present), &fit.capacities);
        for (node, &pods) in self.nodes.iter_mut().zip(&added) {
            if pods > 0 {
                node.assume_pods(&workload.key, &context.pod, &context.requests, pods);
            }
        }
        if context.has_quota() {
            let uncreated = UncreatedPods {
                pod: context.pod.clone(),
                count: allowed.saturating_sub(inventory.pods_of(workload).count() as u64),
            };
            self.uncreated_pods.insert(workload.key.clone(), uncreated);
        }
        count.min(present + added.iter().sum::<u64>())
    }
}

/// Spreads pods over the nodes, as a scheduler would, in proportion to how many each can take.
fn spread_over_nodes(pods: u64, capacities: &[u64]) -> Vec<u64> {
    let buckets: Vec<webster::Bucket> = capacities
        .iter()
        .map(|&capacity| webster::Bucket {
            weight: capacity as u32,
            min: 0,
            max: capacity,
        })
        .collect();
    webster::divide(pods, &buckets)
}
