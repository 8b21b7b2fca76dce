//! Skerry's vocabulary: names, clusters, policies, applications, decisions, assignments and status.
//!
//! Nothing here does I/O. The serde form of these types is what Postgres stores, so a field may be added (with a
//! default) but never renamed or given a new meaning.

pub mod access;
pub mod application;
pub mod assignment;
pub mod budget;
pub mod cluster;
pub mod controls;
pub mod credential;
pub mod decision;
pub mod distances;
pub mod documents;
pub mod duration;
pub mod edit_role;
pub mod explanation;
pub mod failover_clock;
pub mod feed;
pub mod hash;
pub mod hook;
pub mod invalid;
pub mod inventory;
mod json;
pub mod kind_rule;
mod label_set;
pub mod limits;
pub mod lineage;
pub mod manager;
pub mod marker;
pub mod names;
pub mod numbers;
pub mod object;
pub mod observation;
pub mod operation;
pub mod outcome;
pub mod planning_failure;
pub mod policy;
pub mod profile;
pub mod quantity;
pub mod restore;
pub mod rollout;
pub mod run;
pub mod selector;
pub mod setting;
pub mod shard;
pub mod size;
pub mod status;
pub mod text;
pub mod timeline;
pub mod toleration;
pub mod trace;
pub mod track_record;
pub mod workload;

pub use invalid::{Invalid, Violation};
pub use json::Json;
pub use label_set::LabelSet;
/// For the maps of one or two entries that a large fleet holds by the million. A `BTreeMap` makes room for eleven.
pub use litemap::LiteMap as SmallMap;
pub use names::{AppId, ClusterName, Name, Namespace, PolicyId};
pub use numbers::{DecisionNumber, Generation, RevisionNumber, Serial};
pub use object::{Digest, ObjectKey, ObjectRef};
/// A string that is held inline if it is short.
pub use smol_str::SmolStr as SmallString;

/// For `skip_serializing_if`.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
