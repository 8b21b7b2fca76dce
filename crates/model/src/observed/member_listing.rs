//! A full listing of Skerry's objects in one member cluster, which is compared with the database
//! after the database is restored from a backup.

use std::collections::{BTreeMap, BTreeSet};

use crate::{AppId, ObjectKey, ObjectRef, Serial, plan::marker::ContentMarker};

/// The objects of every kind that this installation has in one member. Those that are being deleted
/// are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberListing {
    pub applications: BTreeMap<AppId, Vec<ListedObject>>,
    /// The Namespaces and CRDs that someone else provides, so that an application could use them
    /// without creating them.
    pub provided: BTreeSet<ObjectKey>,
    /// The API groups in which some kind could not be listed. An object of such a group may exist
    /// although it is not in the listing.
    pub unlisted_groups: BTreeSet<String>,
}

/// An object, with what Skerry's annotations on it say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedObject {
    pub object: ObjectRef,
    /// The version number of the assignment (one cluster's instructions) that last wrote it.
    pub serial: Serial,
    /// Identifies the manifest and the replica count that were written.
    pub content: ContentMarker,
}
