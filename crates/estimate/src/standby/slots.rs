//! Counts the places for one workload's pods on a cluster's nodes, and the most of them that other
//! pods can spoil, on whichever nodes those land.
//!
//! A *slot* is room for one pod on one node. A node with 7 CPUs free has 3.5 slots for a pod that
//! requests 2. There, a pod that requests 1 CPU takes half a slot. The first such pod costs the node
//! no whole slot, and the second costs it one.

use std::sync::OnceLock;

use crate::{
    fit::FitContext,
    node_info::NodeInfo,
    node_snapshot::NodeSnapshot,
    requests::{PodRequests, Resource},
};

/// Fractions of a slot are counted in so many *parts*. Every number up to 16 divides it, so the
/// usual ratios between requests are exact. Others are rounded to the safe side.
const PARTS_PER_SLOT: u64 = 720_720;

/// One workload's slots on one snapshot of the nodes.
pub(super) struct Slots {
    pub requests: PodRequests,
    /// How many whole slots the nodes have.
    pub count: u64,
    /// Whether other pods can keep its pods out, or be kept out, by more than their requests.
    pub depends_on_peers: bool,
    /// Each node's slots, in parts. It is 0 for a node that has no whole slot.
    parts: Vec<u64>,
    /// The largest of those.
    most_parts: u64,
    /// By node, whether one of its pods could land there.
    may_land: Vec<bool>,
    /// One for each resource that it requests, in the order of [`PodRequests::each`].
    supplies: Vec<Supply>,
    /// Entry `n` is the fewest parts that cost `n + 1` different nodes a whole slot each.
    first_slot_costs: OnceLock<Vec<u128>>,
}

/// How scarce one resource is, on the nodes that have a slot.
struct Supply {
    /// The least that any of them would have left of it, once all its slots were filled.
    least_surplus: u64,
    /// The `parts` and the `free` amount of the node that has the least of it for each slot.
    parts: u64,
    free: u64,
}

/// Some identical pods that may come before a workload's own.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    pub slots: &'a Slots,
    pub pods: u64,
}

impl Slots {
    pub fn new(context: &FitContext<'_>, snapshot: &NodeSnapshot) -> Self {
        let requests = PodRequests::clone(&context.requests);
        let capacities = context.filter_nodes(snapshot, &[]).capacities;
        let mut parts = Vec::with_capacity(capacities.len());
        let mut may_land = Vec::with_capacity(capacities.len());
        for (node, capacity) in snapshot.nodes.iter().zip(capacities) {
            parts.push(parts_on(node, &requests, capacity));
            may_land.push(capacity > 0 || context.may_fit_beside_other_pods(node));
        }
        let mut supplies = Vec::new();
        for (resource, amount) in requests.each() {
            supplies.push(Supply::new(resource, amount, &snapshot.nodes, &parts));
        }
        Self {
            requests,
            count: parts.iter().map(|parts| parts / PARTS_PER_SLOT).sum(),
            depends_on_peers: context.depends_on_peers(),
            most_parts: parts.iter().copied().max().unwrap_or(0),
            parts,
            may_land,
            supplies,
            first_slot_costs: OnceLock::new(),
        }
    }

    /// The most whole slots that other pods can spoil. The result may be more than there are.
    pub fn lost_to(&self, arrivals: &[Arrival<'_>]) -> u128 {
        let mut rivals = arrivals.to_vec();
        rivals.retain(|arrival| arrival.pods > 0 && self.shares_a_node_with(arrival.slots));

        // A resource costs no slot if any one node could spare all that is requested of it.
        let mut scarce = Vec::new();
        for ((resource, _), supply) in self.requests.each().zip(&self.supplies) {
            let mut total: u128 = 0;
            for Arrival { slots, pods } in &rivals {
                total += u128::from(slots.requests.amount_of(resource)) * u128::from(*pods);
            }
            if total > supply.least_surplus.into() {
                scarce.push((resource, supply));
            }
        }

        let mut parts_taken: u128 = 0;
        let mut lost_pod_by_pod: u128 = 0;
        for Arrival { slots, pods } in rivals {
            let mut size: u128 = 0;
            for (resource, supply) in &scarce {
                size = size.max(supply.parts_taken_by(slots.requests.amount_of(*resource)));
            }
            size = size.min(self.most_parts.into());
            parts_taken += size * u128::from(pods);
            lost_pod_by_pod += size.div_ceil(PARTS_PER_SLOT.into()) * u128::from(pods);
        }
        // Both are upper bounds. The first is exact for pods of one size, and the second is the
        // lower for many small pods.
        lost_pod_by_pod.min(self.lost_to_parts(parts_taken))
    }

    /// An upper bound of [`Self::lost_to`] that is quick to work out for many workloads. `total` is
    /// what `pods` pods request together.
    pub fn roughly_lost_to(&self, pods: u64, total: &PodRequests) -> u128 {
        let mut lost = u128::from(pods);
        for (resource, amount) in self.requests.each() {
            lost += u128::from(total.amount_of(resource).div_ceil(amount));
        }
        lost
    }

    fn shares_a_node_with(&self, other: &Self) -> bool {
        let mut nodes = self.parts.iter().zip(&other.may_land);
        nodes.any(|(parts, may_land)| *parts > 0 && *may_land)
    }

    /// The worst way to take so many parts is to take just enough from each node to spoil one slot,
    /// beginning with the nodes that have the least to spare. Each further slot costs a whole one.
    fn lost_to_parts(&self, taken: u128) -> u128 {
        let costs = self.first_slot_costs();
        let first_slots = costs.partition_point(|cost| *cost <= taken);
        let spent = costs[..first_slots].last().copied().unwrap_or(0);
        first_slots as u128 + (taken - spent) / u128::from(PARTS_PER_SLOT)
    }

    fn first_slot_costs(&self) -> &[u128] {
        self.first_slot_costs.get_or_init(|| {
            let with_slots = self.parts.iter().filter(|parts| **parts > 0);
            let mut spares: Vec<u64> = with_slots.map(|parts| parts % PARTS_PER_SLOT).collect();
            spares.sort_unstable();
            let mut total = 0;
            let mut costs = Vec::with_capacity(spares.len());
            for spare in spares {
                // It takes one part more than a node can spare.
                total += u128::from(spare) + 1;
                costs.push(total);
            }
            costs
        })
    }
}

impl Supply {
    /// `amount` is what one pod requests, and `parts` has each node's slots.
    fn new(resource: Resource<'_>, amount: u64, nodes: &[NodeInfo], parts: &[u64]) -> Self {
        let mut supply = Self {
            least_surplus: u64::MAX,
            parts: 0,
            free: 1,
        };
        for (node, &parts) in nodes.iter().zip(parts) {
            if parts == 0 || !node.flags.exists {
                continue;
            }
            let free = free(node, resource);
            let surplus = free - parts / PARTS_PER_SLOT * amount;
            supply.least_surplus = supply.least_surplus.min(surplus);
            if u128::from(parts) * u128::from(supply.free)
                > u128::from(supply.parts) * u128::from(free)
            {
                supply.parts = parts;
                supply.free = free;
            }
        }
        supply
    }

    /// A pod that takes at most a tenth of each free resource of a node takes at most a tenth of
    /// that node's slots. This is the most that `amount` of this resource comes to on any node.
    fn parts_taken_by(&self, amount: u64) -> u128 {
        (u128::from(self.parts) * u128::from(amount)).div_ceil(self.free.into())
    }
}

/// A node's slots, in parts. `capacity` is how many pods the predicates allow there.
fn parts_on(node: &NodeInfo, requests: &PodRequests, capacity: u64) -> u64 {
    // Whatever its resources, a node has less than one slot more than the predicates allow.
    let mut parts = u128::from((capacity + 1) * PARTS_PER_SLOT - 1);
    // A cluster that is described without nodes has one that does not exist, and never fills up.
    if node.flags.exists {
        for (resource, amount) in requests.each() {
            let free_parts = u128::from(free(node, resource)) * u128::from(PARTS_PER_SLOT);
            parts = parts.min(free_parts / u128::from(amount));
        }
    }
    if parts < PARTS_PER_SLOT.into() {
        return 0;
    }
    parts as u64
}

fn free(node: &NodeInfo, resource: Resource<'_>) -> u64 {
    let free = match resource {
        Resource::Common(index) => node.free_common(index),
        Resource::Other(name) => node.free_other(name),
    };
    free.0.max(0).unsigned_abs()
}
