//! What predicates and priorities make of a pod's requests.

pub(super) use skerry_model::inventory::requests::{
    add, fill_in, is_extended, limits, peak, requested, requests,
};
use skerry_model::{
    inventory::{Pod, Resources},
    quantity::Quantity,
};

/// The resources that nearly every pod asks for.
pub(super) const COMMON: [&str; 3] = ["cpu", "memory", "pods"];

/// What a pod requests.
#[derive(Clone, Default)]
pub(crate) struct Load {
    pub totals: Totals,
    pub others: Resources,
}

/// What a pod, or all the pods on a node, request of the common resources.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    /// In the order of `COMMON`.
    pub common: [Quantity; 3],
    /// CPU and memory as the priorities count them.
    pub scored: [i64; 2],
}

impl Load {
    pub fn of(pod: &Pod) -> Self {
        let mut others = requests(pod);
        let common = COMMON.map(|name| others.remove(name).unwrap_or_default());
        Self {
            totals: Totals {
                common,
                scored: scored(pod),
            },
            others,
        }
    }
}

impl Totals {
    pub(super) fn add(&mut self, other: &Self, times: i64) {
        for (total, amount) in self.common.iter_mut().zip(other.common) {
            total.0 = total.0.saturating_add(amount.0.saturating_mul(times));
        }
        for (total, amount) in self.scored.iter_mut().zip(other.scored) {
            *total = total.saturating_add(amount.saturating_mul(times));
        }
    }
}

/// CPU and memory for the priorities, which count a container that asks for nothing as a small one.
pub(super) fn scored(pod: &Pod) -> [i64; 2] {
    [
        ("cpu", Quantity(100)),
        ("memory", Quantity::units(200 << 20)),
    ]
    .map(|(name, default)| {
        let amounts = pod.spec.containers.iter().map(|c| {
            c.resources
                .requests
                .get(name)
                .or(c.resources.limits.get(name))
        });
        amounts
            .map(|amount| amount.unwrap_or(&default).0)
            .fold(0, i64::saturating_add)
    })
}

pub(super) fn is_best_effort(pod: &Pod) -> bool {
    let containers = pod.all_containers().map(|container| &container.resources);
    let mut amounts = containers
        .chain([&pod.spec.resources])
        .flat_map(|r| r.requests.iter().chain(&r.limits));
    !amounts.any(|(name, amount)| ["cpu", "memory"].contains(&name.as_str()) && amount.0 > 0)
}

/// How many times `wanted` fits in what is left.
pub(super) fn times(limit: Quantity, used: Quantity, wanted: Quantity) -> u64 {
    limit
        .0
        .saturating_sub(used.0)
        .checked_div(wanted.0)
        .map_or(u64::MAX, |times| times.max(0).unsigned_abs())
}
