//! A full listing of Skerry's objects in one member, which is compared with the database after a
//! restore.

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

/// An object, with what its marker says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedObject {
    pub object: ObjectRef,
    pub serial: Serial,
    pub content: ContentMarker,
}
