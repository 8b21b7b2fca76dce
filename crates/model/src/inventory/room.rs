//! A cluster's room, which here means the totals of what its nodes offer and of what its pods
//! request. The totals are for people to read: scheduling looks at each node instead.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::kubernetes::quantity::Quantity;

/// Amounts of the three resources that every node has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Amounts {
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub pods: i64,
}

/// The totals over some nodes, usually all those of a cluster that can take pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    /// How many nodes are ready and not cordoned.
    pub nodes: u32,
    pub allocatable: Amounts,
    pub requested: Amounts,
}

impl Amounts {
    /// Takes the three amounts from a function that looks up a resource by its name.
    pub fn of(look_up: impl Fn(&str) -> Option<Quantity>) -> Self {
        let amount = |name| look_up(name).unwrap_or_default();
        Self {
            cpu_millis: amount("cpu").0,
            memory_bytes: amount("memory").whole_units(),
            pods: amount("pods").whole_units(),
        }
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        self.cpu_millis = self.cpu_millis.saturating_add(other.cpu_millis);
        self.memory_bytes = self.memory_bytes.saturating_add(other.memory_bytes);
        self.pods = self.pods.saturating_add(other.pods);
    }
}

impl AddAssign for Room {
    fn add_assign(&mut self, other: Self) {
        self.nodes = self.nodes.saturating_add(other.nodes);
        self.allocatable += other.allocatable;
        self.requested += other.requested;
    }
}
