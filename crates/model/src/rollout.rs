//! How far a new revision has come through its stages.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ClusterName, RevisionNumber, assignment::Assignment, is_default, policy::Stage};

/// What the operator has said about an application's rollouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RolloutControl {
    /// No further cluster gets a new revision.
    pub paused: bool,
    /// This revision may enter the stages up to this one, which counts from 0.
    pub approved: Option<(RevisionNumber, usize)>,
    /// Rises each time that a rollout that was rolled back is to be tried again.
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RolloutPhase {
    #[default]
    Updating,
    Soaking,
    AwaitingApproval,
    Paused,
    /// It goes no further, unless the clusters recover.
    Failed,
    RolledBack,
}

/// What status says of a rollout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RolloutStatus {
    pub revision: RevisionNumber,
    /// The last revision to reach every cluster.
    pub stable: RevisionNumber,
    /// Counts from 0.
    pub stage: usize,
    pub stages: usize,
    pub phase: RolloutPhase,
    pub message: String,
    /// The stages before `stage` that had none of the application's clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Vec<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollout {
    #[serde(rename = "standing")]
    pub status: RolloutStatus,
    pub attempt: u32,
    /// The stages that `standing` counts in.
    pub stages: Vec<Stage>,
    /// The present stage has been let in.
    pub begun: bool,
    /// An earlier stage that was to try the revision had no clusters, or lost them before it passed.
    #[serde(skip_serializing_if = "is_default")]
    pub unproven: bool,
    /// The clusters that have the revision and are not healthy, each with the time by which it must be.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: BTreeMap<ClusterName, Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub soak_end: Option<Timestamp>,
    /// What each cluster held of the stable revision, for the counts of workloads that only that one has.
    #[serde(skip_serializing_if = "is_default")]
    pub former: BTreeMap<ClusterName, Assignment>,
}
