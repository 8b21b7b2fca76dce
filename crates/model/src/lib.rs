//! Skerry's domain types and their validation. Nothing here does I/O.
//!
//! Data goes one way through three modules, and each uses only those before it:
//!
//! 1. [`spec`] is what users write: applications, policies, clusters and settings.
//! 2. [`plan`] is what the planner writes: decisions, and an assignment for each cluster.
//! 3. [`observed`] is what the member clusters report, and the status that is made from it.
//!
//! The other modules serve those three:
//!
//! - [`names`] has validated names, object keys, counters and shards.
//! - [`kubernetes`] has Kubernetes' own basics, such as selectors, quantities and taints.
//! - [`inventory`] has the nodes, pods and other objects of a member that scheduling reads.
//! - [`input`] reads YAML and JSON from users within the [`limits`], and says what is wrong.
//! - [`access`] says who is calling and what they may do.
//! - [`feed`] has the messages of the list-then-watch streams between services.
//!
//! The serde form of these types is what Postgres stores. A field may be added, with a default, but
//! its stored name and its meaning never change. The fixtures in `tests/formats` pin that form.

pub mod access;
pub mod feed;
pub mod hash;
pub mod input;
pub mod inventory;
pub mod kubernetes;
pub mod limits;
pub mod names;
pub mod observed;
pub mod plan;
pub mod spec;
pub mod text;

pub use input::invalid::{Invalid, Violation};
pub use kubernetes::{json::Json, label_set::LabelSet};
/// A map kept as a sorted vector. It suits the maps of one or two entries that a large fleet holds
/// by the million, for each of which a `BTreeMap` would allocate eleven.
pub use litemap::LiteMap as SmallMap;
pub use names::{
    AppId, ClusterName, Name, Namespace, PolicyId,
    counters::{DecisionNumber, Generation, RevisionNumber, Serial},
    object::{Digest, ObjectKey, ObjectRef},
};
/// A string that is held inline if it is short.
pub use smol_str::SmolStr as SmallString;

/// Whether a value is its type's default. Serde's `skip_serializing_if` uses this.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
