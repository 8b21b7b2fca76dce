//! The cause of a change to an application: what happened, and who did it. History shows it beside
//! each of the planner's decisions on where the application runs.

use serde::{Deserialize, Serialize};

/// Why an application, or its placement, changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// A kind that only a newer release knows is read as the default. The message still says what
    /// happened.
    #[serde(default)]
    pub kind: CauseKind,
    pub message: String,
    /// The name of whoever made the change.
    pub actor: String,
}

/// The kinds of change that lead to a decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CauseKind {
    Created,
    #[default]
    Updated,
    Scaled,
    PolicyChanged,
    /// Something changed in the clusters, and not in the application or its policy.
    FleetChanged,
    Deleted,
    /// A pause, an approval, a rebalance or the like. History keeps it even if it moves nothing.
    Operated,
    RolledBack,
    FailedOver,
}

impl CauseKind {
    /// The kind as metric labels spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "Created",
            Self::Updated => "Updated",
            Self::Scaled => "Scaled",
            Self::PolicyChanged => "PolicyChanged",
            Self::FleetChanged => "FleetChanged",
            Self::Deleted => "Deleted",
            Self::Operated => "Operated",
            Self::RolledBack => "RolledBack",
            Self::FailedOver => "FailedOver",
        }
    }
}
