//! An amount that is either a number or a percentage, like Kubernetes' `IntOrString`.

use serde::{Deserialize, Serialize};

/// A number of things, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IntOrPercent {
    /// An absolute number.
    Pods(u32),
    Percent(u32),
}
