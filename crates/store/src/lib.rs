//! Skerry's Postgres. Each service uses only its own modules here; rows go no further than this crate.

mod access;
pub mod applications;
mod audit;
pub mod cases;
pub mod clusters;
mod connection;
mod controls;
mod document;
mod failover_clocks;
pub mod feed;
mod fleet;
mod history;
pub mod leases;
pub mod page;
pub mod placements;
pub mod planning_failures;
pub mod policies;
mod readers;
pub mod removals;
pub mod reservations;
pub mod rotation;
mod settings;
pub mod statuses;
mod vault;
pub mod vitals;

pub use connection::{Store, Tx};
use document::{decode, encode};
pub use fleet::{ClusterFilter, Region};
pub use history::DatedRevision;
pub use settings::StoredKindRules;
pub use statuses::StatusFilter;
pub use vault::Vault;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Postgres: {0}")]
    Database(sqlx::Error),
    #[error("migrating the database: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("a stored value cannot be read: {0}")]
    Unreadable(String),
    /// A row holds something that this release does not know.
    #[error("{0}")]
    NotUnderstood(String),
    #[error("the encryption key is not the one that this database is sealed with")]
    WrongKey,
    #[error("another replica has taken over this work")]
    Fenced,
    #[error("this replica has lost touch with the database; try again")]
    Lapsed,
}

/// Not as a source, since its message is in this one already.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl Error {
    /// The server cannot be reached, or is starting or stopping.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Database(sqlx::Error::Database(error)) => error.code().is_some_and(|code| code.starts_with("57P")),
            Self::Database(error) => matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut),
            _ => false,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Unreadable(error.to_string())
}

fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
