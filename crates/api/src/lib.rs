//! Skerry's protobuf APIs: the generated code, conversions to and from `skerry-model`, and the
//! client.

pub mod caller_options;
pub mod client;
pub mod convert;
pub mod descriptors;
pub mod error_reason;
pub mod finding;
pub mod kubeconfig;
pub mod resource;

pub use generated::{internal::v1 as internal, v1};
pub use pbjson_types::{Empty, FieldMask, Timestamp};

#[allow(clippy::all, clippy::pedantic, clippy::unwrap_used)]
mod generated {
    pub mod v1 {
        tonic::include_proto!("skerry.v1");
        include!(concat!(env!("OUT_DIR"), "/skerry.v1.serde.rs"));
        // The JSON form of the messages that users write by hand, which omits unset fields.
        include!(concat!(env!("OUT_DIR"), "/written.serde.rs"));
    }

    pub mod internal {
        pub mod v1 {
            tonic::include_proto!("skerry.internal.v1");
        }
    }
}

/// The descriptors of the public API, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/public.bin"));

/// The descriptors of the APIs between services.
pub const INTERNAL_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/internal.bin"));

/// The largest message: the largest application, plus 8 MiB for the rest of the message.
pub const MESSAGE_BYTES: usize = skerry_model::limits::APPLICATION_BYTES + (8 << 20);
