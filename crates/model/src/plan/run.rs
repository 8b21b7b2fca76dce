//! A run: the record of a Job or a Pod that runs to completion in a member cluster. The record
//! outlasts the object, so that nothing runs twice.

use serde::{Deserialize, Serialize};

use super::marker::ContentMarker;
use crate::{ClusterName, Digest, ObjectKey, RevisionNumber, is_default, spec::hook::HookEvent};

/// One run of a Job or a Pod in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub key: ObjectKey,
    pub cluster: ClusterName,
    /// The event for which it ran, if it is a hook.
    #[serde(default, skip_serializing_if = "is_default")]
    pub event: Option<HookEvent>,
    /// The revision that started it. It is `None` if the run was started by a release of Skerry
    /// that kept no such records.
    pub revision: Option<RevisionNumber>,
    /// The digest of its manifest, before overrides.
    pub digest: Digest,
    /// The value of the annotation that says exactly what Skerry wrote to the object. It tells this
    /// run from another of the same name.
    pub content: ContentMarker,
    pub state: RunState,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// Whether the application has gone on to a revision that lacks this manifest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub superseded: bool,
}

/// How far a run has come. It only ever goes to a later state, and the last three are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RunState {
    /// The cluster has been told to run it, and the object is not known to have been created.
    Pending,
    Running,
    Succeeded,
    Failed,
    /// It was deleted before it was seen to end.
    Unknown,
}

impl RunState {
    pub fn has_ended(self) -> bool {
        self > Self::Running
    }
}

/// What the reconciler found of a run in the member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunReport {
    pub key: ObjectKey,
    pub content: ContentMarker,
    pub state: RunState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

impl Run {
    /// Whether the report is about this run, and not another of the same name.
    pub fn is_subject_of(&self, report: &RunReport) -> bool {
        report.key == self.key && report.content == self.content
    }

    /// A report that this run is in `state`.
    pub fn report(&self, state: RunState, message: String) -> RunReport {
        RunReport {
            key: self.key.clone(),
            content: self.content.clone(),
            state,
            message,
        }
    }

    /// Applies the report that is about this run, if there is one and the run has not ended.
    pub fn update(&mut self, reports: &[RunReport]) {
        if self.state.has_ended() {
            return;
        }
        if let Some(report) = reports.iter().find(|report| self.is_subject_of(report)) {
            self.state = report.state;
            self.message = report.message.clone();
        }
    }

    /// Why it counts as a failure, if it does.
    pub fn failure(&self) -> Option<String> {
        match self.state {
            RunState::Failed => Some(format!("failed: {}", self.message)),
            RunState::Unknown => Some("was deleted before it was seen to end".into()),
            RunState::Pending | RunState::Running | RunState::Succeeded => None,
        }
    }
}
