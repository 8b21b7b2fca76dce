//! Helm's and Argo CD's hooks. A hook is an object, often a Job, that is created at some event in
//! an application's life, such as before an upgrade, and is not kept in place like the others.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::is_default;

/// What an object's hook annotations say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Hook {
    pub convention: Convention,
    pub events: BTreeSet<HookEvent>,
    /// The policies that the manifest states. With none, the hook is deleted before it is created
    /// again.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_policies: BTreeSet<DeletePolicy>,
    /// Whether it runs once for the whole fleet, and not in each cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub fleet: bool,
}

/// The tool whose annotations make an object a hook. The two tools order their hooks, and clean up
/// after them, differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Convention {
    #[default]
    Helm,
    ArgoCd,
}

/// When a hook's object is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DeletePolicy {
    BeforeCreation,
    Succeeded,
    Failed,
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum HookEvent {
    PreInstall,
    PreUpgrade,
    PreRollback,
    /// In its wave, among the ordinary objects of an install or an upgrade.
    Sync,
    /// After an install or an upgrade has failed.
    SyncFail,
    PostInstall,
    PostUpgrade,
    PostRollback,
    Test,
    PreDelete,
    PostDelete,
}

impl HookEvent {
    pub const ALL: [Self; 11] = [
        Self::PreInstall,
        Self::PreUpgrade,
        Self::PreRollback,
        Self::Sync,
        Self::SyncFail,
        Self::PostInstall,
        Self::PostUpgrade,
        Self::PostRollback,
        Self::Test,
        Self::PreDelete,
        Self::PostDelete,
    ];

    /// The event as Helm and Skerry's API spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PreUpgrade => "pre-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::Sync => "sync",
            Self::SyncFail => "sync-fail",
            Self::PostInstall => "post-install",
            Self::PostUpgrade => "post-upgrade",
            Self::PostRollback => "post-rollback",
            Self::Test => "test",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        }
    }

    /// The event for which [`Self::name`] gives this text.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|event| event.name() == name)
    }
}

impl fmt::Display for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Hook {
    /// Whether the manifest states this delete policy.
    pub fn is_deleted_on(&self, policy: DeletePolicy) -> bool {
        self.delete_policies.contains(&policy)
    }
}
