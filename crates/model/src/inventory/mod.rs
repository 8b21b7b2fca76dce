//! The parts of a member's objects that scheduling depends on.
//!
//! Each type has Kubernetes' own shape and leaves out the rest, so reading an object trims it, and writing it again
//! gives what a fleet file holds.

/// Structs whose fields may all be absent, and are not written when empty.
macro_rules! trimmed {
    ($($(#[$doc:meta])* pub struct $name:ident { $($(#[$note:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name {
            $($(#[$note])* #[serde(skip_serializing_if = "crate::is_default")] pub $field: $type,)*
        }
    )*};
}

mod admission;
mod affinity;
mod fact;
mod label_keys;
mod live_pod;
mod namespaced;
mod node;
mod packed;
mod pod;
pub mod requests;
mod resize;
mod room;
mod storage;
mod topic;

use std::{collections::BTreeMap, sync::Arc};

pub use admission::*;
pub use affinity::*;
pub use fact::InventoryObject;
use jiff::Timestamp;
pub use live_pod::LivePod;
pub use namespaced::*;
pub use node::*;
pub use packed::PackedObject;
pub use pod::*;
pub use room::{Amounts, Room, RoomCount};
pub use storage::*;
pub use topic::{InventoryKind, InventoryKinds, InventorySync};

use crate::{LabelSet, quantity::Quantity, selector::Labels};

pub type Resources = BTreeMap<String, Quantity>;

trimmed! {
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

    pub struct Owner {
        pub kind: String,
        pub name: String,
    }

    pub struct Condition {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub last_transition_time: Option<Timestamp>,
    }
}
