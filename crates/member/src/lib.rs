//! Kubernetes clients for member clusters. Every call has a deadline, and no write is retried here: one that landed
//! long after it was asked for could outlive the lease that allowed it.

mod account;
mod admission;
mod connect;
mod decode;
mod discovery;
mod edit_role;
mod error;
mod every_kind;
mod freeze;
mod guard;
mod list;
mod mark;
mod objects;
mod pace;
mod pager;
mod scan;
mod transport;
mod watch;

pub use connect::Member;
pub use decode::{DecodeProblem, Decoded};
pub use discovery::Resource;
pub use error::Error;
pub use freeze::FreezeSwitch;
pub use guard::WriteGuard;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use mark::MarkLease;
pub use objects::Apply;
pub use transport::transport;
pub use watch::{Parts, WATCH_GRACE, WatchEvent, WatchScope};

/// An object as a member holds it: `metadata`, and the rest as `data`.
pub type LiveObject = kube::api::DynamicObject;
