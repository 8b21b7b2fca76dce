//! All of Skerry's access to Postgres. SQL rows stop here: callers see only domain types.
//!
//! Reads are methods of [`Store`], and most writes are methods of a transaction, [`Tx`]. Each table
//! has one owner, and no service uses another's tables:
//!
//! - [`planner`], [`cluster_watcher`] and [`status_aggregator`] hold the tables of those services.
//! - `auth` holds tokens, role bindings and the audit log, which every replica uses.
//!
//! The other modules are shared machinery:
//!
//! - [`db`] has the connection pool, transactions, migrations, JSON documents and pagination.
//! - [`feed`] provides list-and-watch over a table.
//! - [`encryption`] encrypts manifests and credentials at rest.
//! - [`leases`] divides each service's shards among its replicas.

mod auth;
pub mod cluster_watcher;
pub mod db;
pub mod encryption;
pub mod feed;
pub mod leases;
pub mod planner;
pub mod status_aggregator;

pub use db::{
    error::{Error, Result},
    standby::Standby,
    store::{DatabaseSettings, Store, Tx},
};
pub use encryption::keyring::Keyring;
