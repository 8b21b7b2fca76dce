//! The record of an application that the planner cannot plan. Such an application keeps the
//! assignments that it has.

use serde::{Deserialize, Serialize};

use crate::{AppId, Generation};

/// Why the last attempt to plan an application failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanningFailure {
    pub application: AppId,
    pub uid: String,
    /// The generation for which planning failed.
    pub generation: Generation,
    /// Whether a user's change is among what is not being carried out.
    pub is_edited: bool,
    pub message: String,
}
