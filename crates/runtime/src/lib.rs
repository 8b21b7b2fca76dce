//! What every Skerry service shares.
//!
//! Each of these modules uses only those that are listed after it.
//!
//! - `server` runs services in a process, from startup to graceful shutdown.
//! - `api_filter` authenticates, limits, authorizes, audits and routes each public call.
//! - [`watch`] is list-and-watch between services.
//! - `sharding` renews a replica's leases on shards, and finds the other replicas.
//! - `transport` has the listeners, TLS and gRPC deadlines.
//! - [`telemetry`] has logs, traces, metrics and health probes.
//!
//! The files beside them each hold one small thing that the services build on.

mod api_filter;
mod backoff;
mod component;
mod member_runtime;
pub mod memory;
mod now;
mod panic;
pub mod request;
mod server;
mod service_error;
mod settings;
mod sharding;
pub mod telemetry;
mod timers;
mod transport;
pub mod watch;

pub use backoff::Backoff;
pub use component::Component;
pub use member_runtime::MemberRuntime;
pub use now::Now;
pub use panic::panic_text;
pub use server::{Build, Context, Service, check_database, run_while_reencrypting, serve};
pub use service_error::{Reply, ReplyStream, ServiceError, reply};
pub use settings::{Listener, OidcSettings, Settings, StartError, TlsFiles};
pub use sharding::{Peers, ShardLease};
pub use skerry_store::DatabaseSettings;
pub use telemetry::probes::Probes;
pub use timers::Timers;

/// The release of Skerry that this process runs.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
