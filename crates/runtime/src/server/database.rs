//! Opens the database, and its data keys, as a process starts. The data keys encrypt stored
//! secrets, and are themselves encrypted with the operator's keys.

use std::time::Duration;

use skerry_store::{Keyring, Store};
use tokio::time::sleep;

use crate::StartError;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Fails unless the database answers and opens with these keys.
pub async fn check_database(url: &str, keys: &[String]) -> Result<(), StartError> {
    Database::open(url, keys).await?;
    Ok(())
}

/// A database that has answered.
pub(super) struct Database {
    pub store: Store,
    /// `None` if the process was given no encryption key.
    pub keyring: Option<Keyring>,
}

impl Database {
    async fn open(url: &str, keys: &[String]) -> skerry_store::Result<Self> {
        let store = Store::open(url).await?;
        let keyring = if keys.is_empty() {
            None
        } else {
            Some(Keyring::open(&store, keys).await?)
        };
        Ok(Self { store, keyring })
    }

    /// Waits out an outage, since a service may start before its database does, or while that has
    /// no connection to spare.
    pub async fn open_when_up(url: &str, keys: &[String]) -> skerry_store::Result<Self> {
        loop {
            match Self::open(url, keys).await {
                Err(error) if error.is_outage() => {
                    tracing::warn!(%error, "waiting for the database");
                }
                opened => return opened,
            }
            sleep(RETRY_DELAY).await;
        }
    }
}
