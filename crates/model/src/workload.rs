//! A workload, as the planner sees it.

use crate::ObjectKey;

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub key: ObjectKey,
    /// The fleet-wide count. It is 1 for a kind that has no count.
    pub replicas: u32,
    pub nature: Nature,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// Any replica is as good as another, anywhere.
    Stateless,
    /// A StatefulSet, or anything that mounts a claim. Splitting it would make two databases.
    Stateful,
    /// A bare Pod.
    Single,
    /// A Job or a CronJob. It serves no calls, so `together` leaves it aside.
    Batch,
}

impl Nature {
    /// Whether the kind has a replica count that can be divided at all.
    pub fn has_count(self) -> bool {
        matches!(self, Self::Stateless | Self::Stateful)
    }
}
