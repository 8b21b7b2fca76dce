//! The error of every store operation, and whether a caller can expect a retry to succeed.

use sqlx::migrate::MigrateError;

use super::sqlstate;

/// Why a store operation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Postgres returned an error, or could not be reached.
    #[error("Postgres: {}", sqlstate::describe(.0))]
    Database(sqlx::Error),
    #[error("migrating the database: {0}")]
    Migration(#[from] MigrateError),
    #[error("this Postgres is too old; Skerry needs version {0} or later")]
    PostgresTooOld(u32),
    /// A stored value is missing or damaged, or a value could not be encoded.
    #[error("a stored value cannot be read: {0}")]
    Unreadable(String),
    /// A row holds a field or a variant that this release does not know. A newer release may have
    /// written it.
    #[error("{0}")]
    NotUnderstood(String),
    /// None of the operator's keys decrypts the database's data keys.
    #[error("the encryption key is not the one that this database is sealed with")]
    WrongKey,
    /// The transaction was for a shard, which is a part of a service's work, whose lease this
    /// process no longer holds.
    #[error("another replica has taken over this work")]
    Fenced,
    /// The deadline set by `Store::commit_until` passed before the transaction could commit.
    #[error("this replica has lost touch with the database; try again")]
    Lapsed,
}

/// This is written by hand because `#[from]` would also make the sqlx error the source, and its
/// message would then be printed twice.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl Error {
    /// Whether the primary cannot be reached, has no connection to spare or did not answer in time.
    /// Such an error passes by itself, so the caller should retry later.
    pub fn is_outage(&self) -> bool {
        self.cause().is_some_and(sqlstate::is_outage)
    }

    /// Whether Postgres rolled the transaction back in favour of another. The caller can run it
    /// again at once.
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

/// Wraps a parsing, encoding or decryption error.
pub(crate) fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Unreadable(error.to_string())
}
