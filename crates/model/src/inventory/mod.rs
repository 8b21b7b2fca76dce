//! A member cluster's inventory: the nodes, pods, quotas, volumes and other objects that scheduling
//! reads. The cluster-watcher gathers it, and holds it in memory.
//!
//! Each struct has the shape of Kubernetes' own type, with only the fields that scheduling depends
//! on. So deserializing an object trims it, and serializing it again gives what a fleet file holds,
//! which describes clusters for planning offline.

/// Defines structs with camelCase fields that may all be absent, and are not written when empty.
macro_rules! trimmed {
    ($(
        $(#[$struct_attribute:meta])*
        pub struct $name:ident {
            $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$struct_attribute])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name {
            $(
                $(#[$field_attribute])*
                #[serde(skip_serializing_if = "crate::is_default")]
                pub $field: $type,
            )*
        }
    )*};
}

mod admission;
mod affinity;
mod kind;
mod label_keys;
mod live_pod;
mod namespaced;
mod node;
mod object;
mod pod;
pub mod requests;
mod resize;
mod room;
mod storage;

use std::{collections::BTreeMap, sync::Arc};

pub use admission::*;
pub use affinity::*;
use jiff::Timestamp;
pub use kind::{InventoryKind, InventoryKinds, InventorySync};
pub use live_pod::LivePod;
pub use namespaced::*;
pub use node::*;
pub use object::InventoryObject;
pub use pod::*;
pub use room::{Amounts, Room};
pub use storage::*;

use crate::{
    LabelSet,
    kubernetes::{quantity::Quantity, selector::Labels},
};

/// Amounts by the name of the resource, like Kubernetes' `ResourceList`.
pub type Resources = BTreeMap<String, Quantity>;

trimmed! {
    /// An object's `metadata`.
    pub struct Meta {
        pub name: String,
        pub namespace: String,
        pub uid: String,
        pub labels: Arc<LabelSet>,
        pub annotations: Labels,
        pub owner_references: Arc<[Owner]>,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
    }

    /// Anything of which only the name matters.
    pub struct Named {
        pub name: String,
    }

    /// An entry of `ownerReferences`.
    pub struct Owner {
        pub kind: String,
        pub name: String,
    }

    /// An entry of a node's or a pod's `status.conditions`.
    pub struct Condition {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub last_transition_time: Option<Timestamp>,
    }
}
