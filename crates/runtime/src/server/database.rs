//! Opens the database, and its data keys, as a process starts. The data keys encrypt stored
//! secrets, and are themselves encrypted with the operator's keys.

use std::time::Duration;

use skerry_store::{DatabaseSettings, Keyring, Store};
use tokio::time::sleep;

use crate::StartError;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Fails unless the database answers and opens with these keys.
pub async fn check_database(url: &str, keys: &[String]) -> Result<(), StartError> {
    let settings = DatabaseSettings {
        url: url.into(),
        ..DatabaseSettings::default()
    };
    Database::open(&settings, keys).await?;
    Ok(())
}

/// A database that has answered.
pub(super) struct Database {
    pub store: Store,
    /// `None` if the process was given no encryption key.
    pub keyring: Option<Keyring>,
}

impl Database {
    async fn open(settings: &DatabaseSettings, keys: &[String]) -> skerry_store::Result<Self> {
        let store = Store::open_with(settings).await?;
        let keyring = if keys.is_empty() {
            None
        } else {
            Some(Keyring::open(&store, keys).await?)
        };
        Ok(Self { store, keyring })
    }

    /// Waits out an outage, since a service may start before its database does, or while that has
    /// no connection to spare.
    pub async fn open_when_up(
        settings: &DatabaseSettings,
        keys: &[String],
    ) -> skerry_store::Result<Self> {
        loop {
            match Self::open(settings, keys).await {
                Err(error) if error.is_outage() || error.is_conflict() => {
                    tracing::warn!(%error, "waiting for the database");
                }
                opened => return opened,
            }
            sleep(RETRY_DELAY).await;
        }
    }
}
