//! What every service shares: serving, access control, leases, streams between replicas, telemetry and shutdown.

mod access_api;
mod backoff;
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
mod now;
mod peers;
mod probes;
pub mod request;
mod serve;
mod service;
mod settings;
pub mod telemetry;
mod term;
mod timers;
mod tls;
mod upkeep;
pub mod watch;
mod work_health;

pub use backoff::Backoff;
pub use fault::{Reply, ReplyStream, ServiceError, reply};
pub use now::Now;
pub use peers::Peers;
pub use probes::Probes;
pub use serve::{Build, check_database, serve};
pub use service::{Component, Context, Service};
pub use settings::{Listener, OidcSettings, Settings, StartError, TlsFiles};
pub use term::ShardLease;
pub use timers::Timers;
pub use upkeep::run_while_reencrypting;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
