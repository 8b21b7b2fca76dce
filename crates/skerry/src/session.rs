//! Keeps what `skerry login` got from the OIDC provider, in a file beside the config file.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use skerry_api::{convert, v1};
use skerry_sandbox::secret;

use crate::secret_file::read_text;

/// An ID token is replaced this long before it expires.
const REFRESH_MARGIN: SignedDuration = SignedDuration::from_secs(30);

/// The contents of the file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// Those of the config file at the time. The tokens are sent nowhere else.
    pub addresses: Vec<String>,
    pub id_token: String,
    pub expire_time: Timestamp,
    /// Empty if the provider gave none.
    pub refresh_token: String,
}

impl Session {
    pub fn new(addresses: &[String], tokens: v1::Session) -> Self {
        Self {
            addresses: addresses.to_vec(),
            id_token: tokens.id_token,
            expire_time: convert::time(tokens.expire_time),
            refresh_token: tokens.refresh_token,
        }
    }

    pub fn needs_refresh(&self) -> bool {
        !self.refresh_token.is_empty() && self.expire_time < Timestamp::now() + REFRESH_MARGIN
    }
}

/// The file, which need not exist.
#[derive(Clone)]
pub struct SessionFile(PathBuf);

impl SessionFile {
    pub fn beside(config_file: &Path) -> Self {
        Self(config_file.with_added_extension("session"))
    }

    /// Reads the session of the installation at `addresses`.
    pub fn read(&self, addresses: &[String]) -> Result<Session> {
        ensure!(
            self.0.exists(),
            "you are not signed in; run `skerry login`, or put token or tokenFile in the config file"
        );
        let session: Session = serde_json::from_str(&read_text(&self.0)?)
            .with_context(|| format!("{} is damaged; run `skerry login`", self.0.display()))?;
        ensure!(
            session.addresses == addresses,
            "the addresses have changed since you signed in; run `skerry login`"
        );
        Ok(session)
    }

    pub fn write(&self, session: &Session) -> Result<()> {
        secret::write(&self.0, &serde_json::to_string(session)?)
    }

    pub fn remove(&self) -> Result<()> {
        match fs::remove_file(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| self.0.display().to_string()),
        }
    }

    /// Waits for other commands, and keeps them waiting until the result is dropped. A provider may
    /// end a session whose refresh token is used twice.
    pub async fn lock(&self) -> Result<File> {
        let file = File::create(self.0.with_added_extension("lock"))?;
        let locked = tokio::task::spawn_blocking(|| file.lock().map(|()| file));
        Ok(locked.await??)
    }
}
