//! What every service shares: serving, authentication, leases, streams between replicas, telemetry and shutdown.

mod auth;
pub mod board;
mod fault;
pub mod follow;
mod forward;
mod peers;
pub mod request;
mod serve;
mod service;
pub mod telemetry;
mod term;

pub use fault::{Fault, Replies, Reply, reply};
pub use peers::Peers;
pub use serve::{Build, Settings, StartError, check_database, serve};
pub use service::{Context, Role, Service};
pub use term::Term;
