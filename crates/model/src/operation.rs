//! An install, upgrade, rollback, test or deletion that takes several steps, because of hooks or sync waves.
//!
//! A change with neither has no operation: the cluster is simply assigned the new revision.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, ObjectKey, RevisionNumber, Serial, decision::OverrideDigests, hook::HookEvent,
    is_default, run::Run,
};

/// What is under way in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Operation {
    pub action: OperationAction,
    /// The revision whose hooks run.
    pub revision: RevisionNumber,
    /// The steps that remain. The first is under way.
    pub steps: Vec<OperationStep>,
    /// The objects that do not get the revision yet. Each has the manifest that it stays at, or none if it is not to
    /// be written at all.
    #[serde(skip_serializing_if = "is_default")]
    pub held: BTreeMap<ObjectKey, Option<Digest>>,
    /// The manifests that this cluster gets in place of the revision's hooks.
    #[serde(rename = "variants", skip_serializing_if = "is_default")]
    pub override_digests: OverrideDigests,
    /// What has left the application may be removed by now.
    pub prunes: bool,
    /// It is this cluster's turn to run pre-install or pre-upgrade hooks.
    #[serde(skip_serializing_if = "is_default")]
    pub has_turn: bool,
    /// When it loses its turn, if it stays out of sight or paused.
    #[serde(skip_serializing_if = "is_default")]
    pub turn_end: Option<Timestamp>,
    /// The cluster has never been through its pre-install hooks.
    #[serde(skip_serializing_if = "is_default")]
    pub owes_pre_install: bool,
    /// It has never been through its post-install hooks.
    #[serde(skip_serializing_if = "is_default")]
    pub owes_post_install: bool,
    /// It runs the fleet's post- hooks, and nothing else.
    #[serde(skip_serializing_if = "is_default")]
    pub ends_fleet_operation: bool,
    /// The hooks to run if it fails. They run once.
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: Vec<OperationStep>,
    /// What it waits for, or why it has failed.
    pub message: String,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationAction {
    #[default]
    Install,
    Upgrade,
    Rollback,
    Test,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OperationStep {
    /// Wait until no other cluster runs pre-install or pre-upgrade hooks.
    AwaitTurn,
    /// Make these hooks in order, and wait for the Jobs and Pods among them to succeed.
    Hooks(HookStep),
    /// Delete these hooks in order, as their delete policies ask.
    Cleanup(Vec<ObjectKey>),
    /// Apply the objects of this sync wave and of those before it.
    Wave(i32),
    /// Apply every object, and prune.
    Apply,
    /// Wait until all that has been applied is healthy. The time, once set, allows for controllers to see the change.
    AwaitHealth(Option<Timestamp>),
    /// Remove the application's objects.
    Withdraw,
    /// Go no further until someone asks to try again.
    Halt,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookStep {
    pub event: HookEvent,
    pub hooks: Vec<ObjectKey>,
    /// The serial at which the step began. It goes into the hooks' markers, so each step makes its own objects.
    pub stamp: Option<Serial>,
    /// The hooks of the same event that came before, for cleaning up and starting again after a failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier: Vec<ObjectKey>,
}

/// The hooks that run once for the fleet, for the change that is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FleetOperation {
    pub revision: RevisionNumber,
    /// The event of those that come before the first stage.
    pub before: Option<HookEvent>,
    /// The event of those that come after the last.
    pub after: Option<HookEvent>,
    pub runs: Vec<Run>,
}

impl OperationAction {
    /// As the API writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Test => "test",
            Self::Delete => "delete",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let all = [
            Self::Install,
            Self::Upgrade,
            Self::Rollback,
            Self::Test,
            Self::Delete,
        ];
        all.into_iter().find(|action| action.name() == name)
    }

    /// The event before the objects change.
    pub fn before(self) -> Option<HookEvent> {
        match self {
            Self::Install => Some(HookEvent::PreInstall),
            Self::Upgrade => Some(HookEvent::PreUpgrade),
            Self::Rollback => Some(HookEvent::PreRollback),
            Self::Delete => Some(HookEvent::PreDelete),
            Self::Test => None,
        }
    }

    /// The event after they have changed.
    pub fn after(self) -> Option<HookEvent> {
        match self {
            Self::Install => Some(HookEvent::PostInstall),
            Self::Upgrade => Some(HookEvent::PostUpgrade),
            Self::Rollback => Some(HookEvent::PostRollback),
            Self::Delete => Some(HookEvent::PostDelete),
            Self::Test => None,
        }
    }
}

impl Operation {
    /// The hooks that the cluster is to make now.
    pub fn hooks(&self) -> Option<&HookStep> {
        match self.steps.first() {
            Some(OperationStep::Hooks(step)) if step.stamp.is_some() => Some(step),
            _ => None,
        }
    }

    /// The hooks that the cluster is to delete now.
    pub fn cleanup(&self) -> &[ObjectKey] {
        match self.steps.first() {
            Some(OperationStep::Cleanup(hooks)) => hooks,
            _ => &[],
        }
    }
}
