//! How a fleet-wide PodDisruptionBudget is shared among member clusters.
//!
//! The budget allows some number of pods to be down in the whole fleet. The planner lends each
//! cluster a part of that number, called its share, which sets the limit of the PodDisruptionBudget
//! in that cluster. A cluster that is draining nodes is served first, and several such clusters
//! queue and take turns.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ClusterName, is_default};

/// The shares of one budget that are lent to clusters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetAllocation {
    /// How many pods may be down in the whole fleet.
    pub allowance: u64,
    #[serde(rename = "loans")]
    pub grants: BTreeMap<ClusterName, BudgetGrant>,
    /// When the shares that no drain needs move on to other clusters. It is set only while the
    /// allowance is too small for every cluster to have a share. Such a move is called a rotation.
    #[serde(skip_serializing_if = "is_default")]
    pub rotate_time: Option<Timestamp>,
}

/// One cluster's share of a budget, and its place in the queue for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetGrant {
    /// How many of the cluster's pods may be down, counting those that already are.
    pub share: u64,
    /// The most that the cluster may be using. When `share` is lowered, this stays above it until
    /// the member confirms the change.
    pub held: u64,
    /// When the cluster joined the queue of draining clusters. It is unset when the drain ends.
    #[serde(rename = "queued", skip_serializing_if = "is_default")]
    pub queue_time: Option<Timestamp>,
    /// When the cluster's turn ends, if another cluster is waiting.
    #[serde(skip_serializing_if = "is_default")]
    pub turn_end: Option<Timestamp>,
    /// When the cluster last gave up a share that it was not using, in a rotation. The cluster that
    /// did so longest ago is the next to get a share.
    #[serde(rename = "rested", skip_serializing_if = "is_default")]
    pub last_rotation_time: Option<Timestamp>,
}
