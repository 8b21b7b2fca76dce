//! Taints, which keep applications away from a cluster as they keep pods away from a node.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A taint on a cluster or on a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(default)]
    pub effect: TaintEffect,
}

/// What a taint does to an application, or a pod, that does not tolerate it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum TaintEffect {
    /// Nothing new is placed there, and what already runs there stays.
    #[default]
    NoSchedule,
    /// The cluster or node is used only after the others.
    PreferNoSchedule,
    /// Nothing new is placed there, and what already runs there is moved away.
    NoExecute,
}

impl TaintEffect {
    pub const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];

    /// The effect as Kubernetes and Skerry's API spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

impl Taint {
    /// The key of the taint that cordoning a cluster adds.
    pub const CORDONED: &str = "skerry.dev/cordoned";
    /// The key of the taint that draining a cluster adds.
    pub const DRAINED: &str = "skerry.dev/drained";

    /// Whether the key is that of a cordon or a drain. An operator may set those two taints even on
    /// a cluster that a program manages.
    pub fn is_cordon_or_drain(key: &str) -> bool {
        [Self::CORDONED, Self::DRAINED].contains(&key)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(
            f,
            "{}{equals}{}:{}",
            self.key,
            self.value,
            self.effect.name()
        )
    }
}
