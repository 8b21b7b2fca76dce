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
mod locks;
mod migrate;
pub mod page;
pub mod placements;
pub mod planning_failures;
pub mod policies;
mod pool;
mod readers;
pub mod removals;
pub mod reservations;
pub mod restores;
pub mod rotation;
mod settings;
mod sizes;
mod sqlstate;
pub mod statuses;
mod vault;
pub mod vitals;

pub use connection::{Store, Tx};
use document::{decode, encode};
pub use fleet::{ClusterFilter, Region};
pub use history::DatedRevision;
use pool::PgConnection;
pub use settings::StoredKindRules;
use sqlx::migrate::MigrateError;
pub use statuses::StatusFilter;
pub use vault::Keyring;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Postgres: {}", sqlstate::describe(.0))]
    Database(sqlx::Error),
    #[error("migrating the database: {0}")]
    Migration(#[from] MigrateError),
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
    /// The primary cannot be reached, has no connection to spare or did not answer in time. That passes by itself.
    pub fn is_outage(&self) -> bool {
        self.cause().is_some_and(sqlstate::is_outage)
    }

    /// Postgres rolled the transaction back in favour of another. It can be run again at once.
    pub fn is_conflict(&self) -> bool {
        self.cause().is_some_and(sqlstate::is_conflict)
    }

    fn cause(&self) -> Option<&sqlx::Error> {
        match self {
            Self::Database(error)
            | Self::Migration(
                MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _),
            ) => Some(error),
            _ => None,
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
