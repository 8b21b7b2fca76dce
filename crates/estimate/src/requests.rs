//! Sums a pod's resource requests in the forms that predicates and priorities read.

pub(crate) use skerry_model::inventory::requests::{
    add, fill_in, is_extended, limits, peak, requested, requests,
};
use skerry_model::{
    inventory::{Container, Pod, Resources},
    kubernetes::quantity::Quantity,
};

/// The resources that nearly every pod requests. They are kept in arrays, in this order, so that
/// checking a node needs no lookup by name.
pub(crate) const COMMON_RESOURCES: [&str; 3] = ["cpu", "memory", "pods"];
/// The positions of CPU and memory in [`COMMON_RESOURCES`].
pub(crate) const CPU: usize = 0;
pub(crate) const MEMORY: usize = 1;

/// Everything that one pod requests.
#[derive(Clone, Default)]
pub(crate) struct PodRequests {
    pub common: CommonRequests,
    /// The resources that are not among [`COMMON_RESOURCES`].
    pub others: Resources,
}

impl PodRequests {
    pub fn of(pod: &Pod) -> Self {
        let mut others = requests(pod);
        let amounts = COMMON_RESOURCES.map(|name| others.remove(name).unwrap_or_default());
        let common = CommonRequests {
            amounts,
            non_zero: NonZeroRequests::of(pod),
        };
        Self { common, others }
    }

    /// Each resource that is requested, with its amount in thousandths. None of those is 0.
    pub fn each(&self) -> impl Iterator<Item = (Resource<'_>, u64)> {
        let common = (0..COMMON_RESOURCES.len()).map(Resource::Common);
        let others = self.others.keys().map(|name| Resource::Other(name));
        let all = common.chain(others);
        all.map(|resource| (resource, self.amount_of(resource)))
            .filter(|(_, amount)| *amount > 0)
    }

    /// In thousandths.
    pub fn amount_of(&self, resource: Resource<'_>) -> u64 {
        let amount = match resource {
            Resource::Common(index) => self.common.amounts[index],
            Resource::Other(name) => self.others.get(name).copied().unwrap_or_default(),
        };
        amount.0.max(0).unsigned_abs()
    }

    /// Adds the requests of `count` pods.
    pub fn add(&mut self, pod: &Self, count: i64) {
        self.common.add(&pod.common, count);
        add(&mut self.others, &pod.others, count);
    }
}

/// Something that a pod can request.
#[derive(Clone, Copy)]
pub(crate) enum Resource<'a> {
    /// A position in [`COMMON_RESOURCES`].
    Common(usize),
    Other(&'a str),
}

/// What one pod, or all the pods on a node, request of the common resources.
#[derive(Clone, Copy, Default)]
pub(crate) struct CommonRequests {
    /// In the order of [`COMMON_RESOURCES`].
    pub amounts: [Quantity; 3],
    pub non_zero: NonZeroRequests,
}

impl CommonRequests {
    /// Adds the requests of `count` pods. A negative count subtracts them.
    pub fn add(&mut self, pod: &Self, count: i64) {
        let add = |total: &mut i64, amount: i64| {
            *total = total.saturating_add(amount.saturating_mul(count));
        };
        for (total, amount) in self.amounts.iter_mut().zip(pod.amounts) {
            add(&mut total.0, amount.0);
        }
        add(&mut self.non_zero.cpu, pod.non_zero.cpu);
        add(&mut self.non_zero.memory, pod.non_zero.memory);
    }
}

/// CPU and memory as kube-scheduler's priorities count them: a container that requests nothing
/// counts as a small one. Both are in thousandths, like a [`Quantity`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NonZeroRequests {
    pub cpu: i64,
    pub memory: i64,
}

impl NonZeroRequests {
    pub fn of(pod: &Pod) -> Self {
        Self {
            cpu: total_with_default(pod, "cpu", Quantity(100)),
            memory: total_with_default(pod, "memory", Quantity::units(200 << 20)),
        }
    }
}

/// Sums one resource over a pod's containers, with `default` for each that does not state it.
fn total_with_default(pod: &Pod, resource: &str, default: Quantity) -> i64 {
    let amount_of = |container: &Container| {
        let request = container.resources.requests.get(resource);
        let limit = container.resources.limits.get(resource);
        request.or(limit).unwrap_or(&default).0
    };
    let amounts = pod.spec.containers.iter().map(amount_of);
    amounts.fold(0, i64::saturating_add)
}

/// Whether the pod's QoS class is BestEffort: it has no request or limit for CPU or memory.
pub(crate) fn is_best_effort(pod: &Pod) -> bool {
    let of_containers = pod.all_containers().map(|container| &container.resources);
    for resources in of_containers.chain([&pod.spec.resources]) {
        for (name, amount) in resources.requests.iter().chain(&resources.limits) {
            if ["cpu", "memory"].contains(&name.as_str()) && amount.0 > 0 {
                return false;
            }
        }
    }
    true
}

/// How many times `wanted` fits in `free`, which may be negative.
pub(crate) fn times_that_fit(free: Quantity, wanted: Quantity) -> u64 {
    match free.0.checked_div(wanted.0) {
        Some(times) => times.max(0).unsigned_abs(),
        None => u64::MAX,
    }
}
