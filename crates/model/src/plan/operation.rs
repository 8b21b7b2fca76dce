//! An operation: an install, upgrade, rollback, test or deletion that takes several steps in a
//! cluster, because the application has hooks or sync waves.
//!
//! Hooks are objects that are created at an event, as in Helm, and sync waves order the other
//! objects, as in Argo CD. A change with neither has no operation: the cluster is simply given the
//! new revision, which is a numbered version of the manifests.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{decision::OverrideDigests, run::Run};
use crate::{Digest, ObjectKey, RevisionNumber, Serial, is_default, spec::hook::HookEvent};

/// The operation that is under way in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Operation {
    pub action: OperationAction,
    /// The revision whose hooks run.
    pub revision: RevisionNumber,
    /// The steps that remain. The first is under way.
    pub steps: Vec<OperationStep>,
    /// The objects that do not get the revision yet. Each has the manifest that it stays at, or
    /// `None` if it is not to be written at all.
    #[serde(skip_serializing_if = "is_default")]
    pub held: BTreeMap<ObjectKey, Option<Digest>>,
    /// The manifests that this cluster gets in place of the revision's hooks.
    #[serde(rename = "variants", skip_serializing_if = "is_default")]
    pub override_digests: OverrideDigests,
    /// Whether the objects that have left the application may be deleted by now.
    pub prunes: bool,
    /// Whether it is this cluster's turn to run pre-install or pre-upgrade hooks. Only one cluster
    /// runs those at a time.
    #[serde(skip_serializing_if = "is_default")]
    pub has_turn: bool,
    /// When the cluster loses its turn, if it stays unreachable or paused.
    #[serde(skip_serializing_if = "is_default")]
    pub turn_end: Option<Timestamp>,
    /// Whether the cluster has never completed its pre-install hooks.
    #[serde(skip_serializing_if = "is_default")]
    pub owes_pre_install: bool,
    /// Whether the cluster has never completed its post-install hooks.
    #[serde(skip_serializing_if = "is_default")]
    pub owes_post_install: bool,
    /// Whether this operation only runs the `after` hooks of a [`FleetOperation`].
    #[serde(skip_serializing_if = "is_default")]
    pub ends_fleet_operation: bool,
    /// The steps that run, once, if the operation fails.
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: Vec<OperationStep>,
    /// What it waits for, or why it has failed.
    pub message: String,
    pub failed: bool,
}

/// What an operation does to the application in its cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationAction {
    #[default]
    Install,
    Upgrade,
    Rollback,
    Test,
    Delete,
}

/// One step of an operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OperationStep {
    /// Wait until no other cluster runs pre-install or pre-upgrade hooks.
    AwaitTurn,
    /// Create these hooks in order, and wait for the Jobs and Pods among them to succeed.
    Hooks(HookStep),
    /// Delete these hooks in order, as their delete policies ask.
    Cleanup(Vec<ObjectKey>),
    /// Apply the objects of this sync wave and of those before it.
    Wave(i32),
    /// Apply every object, and prune.
    Apply,
    /// Wait until all that has been applied is healthy. Once the time is set, also wait until then,
    /// so that the member's controllers can see the change.
    AwaitHealth(Option<Timestamp>),
    /// Remove the application's objects.
    Withdraw,
    /// Go no further until someone asks to try again.
    Halt,
}

/// A step that runs some of the hooks of one event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookStep {
    pub event: HookEvent,
    pub hooks: Vec<ObjectKey>,
    /// The serial (version number) of the cluster's assignment when the step began, or `None` until
    /// the step begins. It goes into an annotation on each hook, so that each step creates objects
    /// of its own.
    pub stamp: Option<Serial>,
    /// The hooks of the same event in earlier steps. After a failure they are cleaned up and run
    /// again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier: Vec<ObjectKey>,
}

/// The hooks of the change under way that run once for the whole fleet, and not in each cluster as
/// those of an [`Operation`] do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FleetOperation {
    pub revision: RevisionNumber,
    /// The event whose hooks run before the first stage of the rollout.
    pub before: Option<HookEvent>,
    /// The event whose hooks run after the last stage.
    pub after: Option<HookEvent>,
    /// The record of each Job or Pod among these hooks, and of how it ended.
    pub runs: Vec<Run>,
}

impl OperationAction {
    /// The action as the API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Test => "test",
            Self::Delete => "delete",
        }
    }

    /// The action for which [`Self::name`] gives this text.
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

    /// The event whose hooks run before the objects change.
    pub fn before(self) -> Option<HookEvent> {
        match self {
            Self::Install => Some(HookEvent::PreInstall),
            Self::Upgrade => Some(HookEvent::PreUpgrade),
            Self::Rollback => Some(HookEvent::PreRollback),
            Self::Delete => Some(HookEvent::PreDelete),
            Self::Test => None,
        }
    }

    /// The event whose hooks run after the objects have changed.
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
    /// The hooks that the cluster is to create now, if the current step runs hooks and has begun.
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
