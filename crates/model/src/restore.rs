//! How the members differ from a restored database, and what a person has chosen to do about it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    AppId, ClusterName, Generation, ObjectKey, ObjectRef, Serial, is_default, marker::ContentMarker,
};

/// What one member holds of this installation, over all kinds. Objects that are being deleted are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberListing {
    pub applications: BTreeMap<AppId, Vec<ListedObject>>,
    /// The Namespaces and CRDs that someone provides, and that an application could therefore borrow.
    pub provided: BTreeSet<ObjectKey>,
    /// The API groups in which some kind could not be listed, so that an object may exist although it is not here.
    pub unlisted_groups: BTreeSet<String>,
}

/// An object, with what its marker says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedObject {
    pub object: ObjectRef,
    pub serial: Serial,
    pub content: ContentMarker,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Difference {
    /// `None` if the planner has yet to choose one.
    pub cluster: Option<ClusterName>,
    pub object: ObjectRef,
    pub kind: DifferenceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DifferenceKind {
    /// The database wants the object, and the member lacks it.
    WouldCreate,
    /// The database has yet to see this Job or hook start, and it may have run since the backup.
    WouldRun,
    /// The database wants the object gone, and the member has it.
    WouldRemove,
    /// An assignment that the database has lost wrote the object.
    Later,
    /// The member has the object, and the database does not assign it there.
    Unknown,
    /// Only clusters that do not answer could say whether the object still exists.
    Unseen,
}

/// An application's standing after a restore.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestoreState {
    /// The generation that last found differences, until someone chooses.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: Option<Generation>,
    #[serde(skip_serializing_if = "is_default")]
    pub choice: Option<RestoreChoice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreChoice {
    /// The generation that made it.
    pub generation: Generation,
    pub kind: ChoiceKind,
    /// Those that it was about.
    pub differences: Vec<Difference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChoiceKind {
    /// The members are right, and the application has been applied as it runs.
    Adopt,
    /// The database is right.
    Accept,
    /// The clusters that did not answer have done so, and nothing differs.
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

/// Objects that lost work has left in the members, and that no assignment speaks of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leftovers {
    pub objects: BTreeMap<ClusterName, BTreeSet<ObjectRef>>,
    /// A person has said that the database is right. Otherwise they stay until the application is deleted.
    pub unwanted: bool,
}

impl Leftovers {
    pub fn contains(&self, cluster: &ClusterName, object: &ObjectRef) -> bool {
        self.objects
            .get(cluster)
            .is_some_and(|objects| objects.contains(object))
    }
}
