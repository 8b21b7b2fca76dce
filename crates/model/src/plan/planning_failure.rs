//! The record of an application that the planner cannot plan. Each of its clusters goes on holding
//! what it was last told to hold.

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
    /// Whether the failure keeps a user's change from being carried out.
    pub is_edited: bool,
    pub message: String,
}
