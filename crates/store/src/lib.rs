//! Skerry's Postgres. Each service uses only its own modules here; rows go no further than this crate.

mod access;
pub mod applications;
mod audit;
pub mod clusters;
mod connection;
pub mod feed;
mod fleet;
mod history;
pub mod leases;
pub mod page;
pub mod placements;
pub mod policies;
pub mod removals;
pub mod reservations;
pub mod rotation;
mod settings;
pub mod statuses;
mod vault;
pub mod vitals;

pub use connection::{Store, Tx};
pub use fleet::{ClusterFilter, Region};
use serde::{Serialize, de::DeserializeOwned};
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

fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(unreadable)
}

fn decode<T: DeserializeOwned>(document: &str) -> Result<T> {
    serde_json::from_str(document).map_err(unreadable)
}

fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
