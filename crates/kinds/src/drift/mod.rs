//! Compares a manifest with the live object in a member cluster, and works out what Skerry's next
//! server-side apply must do about other field managers.
//!
//! Drift is someone else's change to a field that Skerry wrote. It is read from the object's
//! `managedFields`. Comparing values alone would not do, since API servers and webhooks rewrite
//! them. But whoever sets or removes a field takes it out of Skerry's entry, so a field of the
//! manifest that Skerry's entry lacks has drifted.
//!
//! - [`drifted_fields`] finds the fields that others have changed.
//! - [`omit_ignored`] and [`omit_placeholders`] take out of a manifest the fields that Skerry
//!   leaves to others.
//! - [`blocking_fields`], [`rekeyed_items`] and [`service_account_alias`] find the live fields that
//!   an apply must remove, and [`claim`] makes them Skerry's so that it does.
//! - [`adoption`] finds what would change if Skerry took over an object that it does not manage
//!   yet.

pub mod adoption;
mod blocking_fields;
mod claim;
mod compare;
mod cursor;
mod detect;
mod ignored;
mod leftovers;
mod managed_fields;
mod owners;
mod placeholders;

pub use blocking_fields::blocking_fields;
pub use claim::{ManagedPath, claim};
pub use compare::{first_difference, satisfies};
pub use detect::drifted_fields;
pub use ignored::omit_ignored;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use leftovers::{rekeyed_items, service_account_alias};
pub use managed_fields::{fingerprint, is_applied, is_autoscaled, without_co_owners};
pub use placeholders::omit_placeholders;
use skerry_model::plan::marker::Owner;

/// Who manages a live object, according to the label and annotations with which Skerry marks its
/// objects. `installation` identifies this installation of Skerry.
pub fn owner(installation: &str, metadata: &ObjectMeta) -> Owner {
    let empty = Default::default();
    Owner::read(
        installation,
        metadata.labels.as_ref().unwrap_or(&empty),
        metadata.annotations.as_ref().unwrap_or(&empty),
    )
}

#[cfg(test)]
mod tests;
