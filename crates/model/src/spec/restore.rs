//! How the member clusters differ from a database that was restored from a backup, and what a
//! person has chosen to do about it.
//!
//! An application that differs is suspended: nothing is written for it until someone chooses
//! whether the members or the database is right.

use serde::{Deserialize, Serialize};

use crate::{ClusterName, Generation, ObjectRef, is_default};

/// One object about which a member and the restored database disagree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Difference {
    /// The member. It is `None` if the planner has yet to choose a cluster for the object.
    pub cluster: Option<ClusterName>,
    pub object: ObjectRef,
    pub kind: DifferenceKind,
}

/// How a member and the restored database disagree about an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DifferenceKind {
    /// The database wants the object, and the member lacks it.
    WouldCreate,
    /// The database has yet to see this Job or hook start, and it may have run since the backup.
    WouldRun,
    /// The database wants the object gone, and the member has it.
    WouldRemove,
    /// The object was written after the backup, by a change that the database has lost.
    Later,
    /// The member has the object, and the database does not assign it there.
    Unknown,
    /// Only clusters that do not answer could say whether the object still exists.
    Unseen,
}

/// Whether an application is suspended after a restore, and what was last chosen for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestoreState {
    /// The generation at which differences were last found. It is cleared when someone chooses.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: Option<Generation>,
    #[serde(skip_serializing_if = "is_default")]
    pub choice: Option<RestoreChoice>,
}

/// A choice that ended a suspension.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreChoice {
    /// The application's generation that the choice started.
    pub generation: Generation,
    pub kind: ChoiceKind,
    /// The differences that the choice was about.
    pub differences: Vec<Difference>,
}

/// The ways in which a suspension can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChoiceKind {
    /// The members are right, and the application has been applied as it runs.
    Adopt,
    /// The database is right.
    Accept,
    /// The clusters that were silent have now answered, and nothing differs.
    Resume,
}

impl RestoreState {
    /// Suspends the application from `generation` on.
    pub fn suspend(&mut self, generation: Generation) {
        self.suspended = Some(generation);
        self.choice = None;
    }

    /// Ends the suspension from `generation` on.
    pub fn choose(
        &mut self,
        generation: Generation,
        kind: ChoiceKind,
        differences: Vec<Difference>,
    ) {
        self.suspended = None;
        self.choice = Some(RestoreChoice {
            generation,
            kind,
            differences,
        });
    }
}
