//! What every service shares: serving, access control, leases, streams between replicas, telemetry and shutdown.

mod access_api;
pub mod board;
mod connections;
mod deadline;
mod diagnosis_api;
mod fault;
pub mod follow;
mod gate;
mod heartbeat;
mod identity;
mod listen;
pub mod memory;
pub mod metrics;
mod peers;
mod probes;
pub mod request;
mod serve;
mod service;
mod settings;
pub mod telemetry;
mod term;
mod tls;
mod upkeep;
mod work_health;

pub use fault::{Fault, Replies, Reply, reply};
pub use peers::Peers;
pub use probes::Probes;
pub use serve::{Build, check_database, serve};
pub use service::{Context, Role, Service};
pub use settings::{Listener, OidcSettings, Settings, StartError, TlsFiles};
pub use term::Term;
pub use upkeep::beside_resealing;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
