//! Turns a bearer token into a caller.
//!
//! All tokens and bindings are read together and kept for a moment, so a flood of bad tokens costs the database no
//! more than a few queries a second, and keeps no good one waiting.

mod oidc;

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_lc_rs::{constant_time, digest};
use jiff::Timestamp;
pub(crate) use oidc::Oidc;
use parking_lot::Mutex;
use skerry_model::access::{Caller, Grants, Token};
use skerry_store::Store;
use tokio::time::{Instant, sleep_until};
use tonic::Status;

/// Lets a secret scanner know one.
const PREFIX: &str = "skerry_";
/// How long a reading stands.
pub(crate) const TRUSTED_FOR: Duration = Duration::from_secs(2);
const BETWEEN_READINGS: Duration = Duration::from_millis(200);

pub(crate) fn secret() -> String {
    format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
}

pub(crate) fn hash(token: &str) -> Vec<u8> {
    digest::digest(&digest::SHA256, token.as_bytes())
        .as_ref()
        .to_vec()
}

pub(crate) struct Identities {
    store: Store,
    bootstrap: Option<Vec<u8>>,
    oidc: Option<Oidc>,
    roster: Mutex<Option<Arc<Roster>>>,
    /// When the last reading began, whether or not it worked.
    tried: tokio::sync::Mutex<Instant>,
}

struct Roster {
    time: Instant,
    /// By hash.
    tokens: HashMap<Vec<u8>, Token>,
    /// By subject.
    bindings: HashMap<String, Grants>,
}

impl Identities {
    pub fn new(store: Store, bootstrap: Option<&str>, oidc: Option<Oidc>) -> Self {
        Self {
            store,
            bootstrap: bootstrap.map(hash),
            oidc,
            roster: Mutex::default(),
            tried: Instant::now().into(),
        }
    }

    pub async fn caller(&self, token: &str) -> Result<Arc<Caller>, Status> {
        let hash = hash(token);
        if self
            .bootstrap
            .as_ref()
            .is_some_and(|it| constant_time::verify_slices_are_equal(it, &hash).is_ok())
        {
            return Ok(Caller::admin("admin").into());
        }
        if token.starts_with(PREFIX) {
            let roster = self
                .roster(|roster| roster.tokens.contains_key(&hash))
                .await?;
            let found = roster.tokens.get(&hash).ok_or_else(|| {
                Status::unauthenticated("the token is not valid; was it revoked?")
            })?;
            if found.expire_time <= Timestamp::now() {
                return Err(Status::unauthenticated(format!(
                    "the token expired at {:.0}",
                    found.expire_time
                )));
            }
            return Ok(Caller::new(format!("token:{}", found.name), found.grants.clone()).into());
        }
        let oidc = self
            .oidc
            .as_ref()
            .ok_or_else(|| Status::unauthenticated("the token is not valid"))?;
        let subjects = oidc.subjects(token).await?;
        let roster = self
            .roster(|roster| {
                subjects
                    .iter()
                    .any(|subject| roster.bindings.contains_key(subject))
            })
            .await?;
        let grants = subjects
            .iter()
            .filter_map(|subject| roster.bindings.get(subject))
            .flatten()
            .cloned()
            .collect();
        Ok(Caller::new(subjects[0].clone(), grants).into())
    }

    /// A recent reading that will do, or else one that began after this call. Calls that come together share one.
    async fn roster(&self, will_do: impl Fn(&Roster) -> bool) -> Result<Arc<Roster>, Status> {
        let asked = Instant::now();
        let present = || {
            self.roster
                .lock()
                .clone()
                .filter(|it| it.time > asked || asked - it.time < TRUSTED_FOR && will_do(it))
        };
        if let Some(roster) = present() {
            return Ok(roster);
        }
        let mut tried = self.tried.lock().await;
        if present().is_none() && *tried <= asked {
            sleep_until(*tried + BETWEEN_READINGS).await;
            let time = Instant::now();
            match self.store.tokens_and_bindings().await {
                Ok((tokens, bindings)) => {
                    let bindings = bindings
                        .into_iter()
                        .map(|it| (it.subject, it.grants))
                        .collect();
                    *self.roster.lock() = Some(
                        Roster {
                            time,
                            tokens,
                            bindings,
                        }
                        .into(),
                    );
                }
                Err(error) => tracing::warn!(%error, "cannot read the tokens"),
            }
            *tried = time;
        }
        present().ok_or_else(|| Status::unavailable("the database did not answer; try again"))
    }
}
