//! Turns a bearer token into a caller. It may be the bootstrap token, a token that Skerry issued,
//! or an OpenID Connect ID token.
//!
//! All tokens and role bindings are read together and cached for a moment. So a flood of bad tokens
//! costs the database only a few queries a second, and keeps no good token waiting.

mod oidc;
mod oidc_flow;

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_lc_rs::{constant_time, digest};
use jiff::Timestamp;
use parking_lot::Mutex;
use skerry_api::error_reason::ErrorReason;
use skerry_model::access::{Caller, Grants, Token};
use skerry_store::Store;
use tokio::time::{Instant, sleep_until};
use tonic::Status;

pub(crate) use self::oidc::OidcClient;

/// Starts every token that Skerry issues, so that a secret scanner can recognize one.
const TOKEN_PREFIX: &str = "skerry_";
/// How long cached tokens and bindings are believed, and so how long a revoked token may still
/// work.
pub(super) const CREDENTIALS_TTL: Duration = Duration::from_secs(2);
const MIN_RELOAD_INTERVAL: Duration = Duration::from_millis(200);

/// Makes the secret of a new token.
pub(crate) fn generate_token() -> String {
    format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
}

/// The hash that the database holds in place of a token's secret.
pub(crate) fn hash_token(token: &str) -> Vec<u8> {
    digest::digest(&digest::SHA256, token.as_bytes())
        .as_ref()
        .to_vec()
}

/// Checks bearer tokens, and finds the roles of their owners.
pub(crate) struct Authenticator {
    store: Store,
    bootstrap_hash: Option<Vec<u8>>,
    oidc: Option<Arc<OidcClient>>,
    cache: Mutex<Option<Arc<Credentials>>>,
    /// When the last reload began, whether or not it worked. The lock is held during a reload.
    last_reload: tokio::sync::Mutex<Instant>,
}

/// Every token and role binding in the database, as of one moment.
struct Credentials {
    /// When the query began.
    read_at: Instant,
    tokens_by_hash: HashMap<Vec<u8>, Token>,
    grants_by_subject: HashMap<String, Grants>,
}

impl Authenticator {
    pub fn new(store: Store, bootstrap_token: Option<&str>, oidc: Option<Arc<OidcClient>>) -> Self {
        Self {
            store,
            bootstrap_hash: bootstrap_token.map(hash_token),
            oidc,
            cache: Mutex::default(),
            last_reload: Instant::now().into(),
        }
    }

    /// Fails with `UNAUTHENTICATED` if the token is bad, and with `UNAVAILABLE` if it cannot be
    /// checked just now.
    pub async fn authenticate(&self, token: &str) -> Result<Arc<Caller>, Status> {
        let hash = hash_token(token);
        let caller = if self.is_bootstrap_token(&hash) {
            Caller::admin("admin")
        } else if token.starts_with(TOKEN_PREFIX) {
            self.authenticate_issued_token(&hash).await?
        } else {
            self.authenticate_id_token(token).await?
        };
        Ok(Arc::new(caller))
    }

    fn is_bootstrap_token(&self, hash: &[u8]) -> bool {
        let Some(bootstrap_hash) = &self.bootstrap_hash else {
            return false;
        };
        constant_time::verify_slices_are_equal(bootstrap_hash, hash).is_ok()
    }

    async fn authenticate_issued_token(&self, hash: &[u8]) -> Result<Caller, Status> {
        let has_token = |cached: &Credentials| cached.tokens_by_hash.contains_key(hash);
        let credentials = self.credentials(has_token).await?;
        let Some(token) = credentials.tokens_by_hash.get(hash) else {
            return Err(ErrorReason::TokenInvalid.status("the token is not valid; was it revoked?"));
        };
        if token.expire_time <= Timestamp::now() {
            let message = format!("the token expired at {:.0}", token.expire_time);
            return Err(ErrorReason::TokenExpired.status(message));
        }
        Ok(Caller::new(
            format!("token:{}", token.name),
            token.grants.clone(),
        ))
    }

    async fn authenticate_id_token(&self, token: &str) -> Result<Caller, Status> {
        let Some(oidc) = &self.oidc else {
            return Err(ErrorReason::TokenInvalid.status("the token is not valid"));
        };
        let subjects = oidc.subjects(token).await?;
        let has_binding = |cached: &Credentials| {
            subjects
                .iter()
                .any(|subject| cached.grants_by_subject.contains_key(subject))
        };
        let credentials = self.credentials(has_binding).await?;
        let grants = subjects
            .iter()
            .filter_map(|subject| credentials.grants_by_subject.get(subject))
            .flatten()
            .cloned()
            .collect();
        let user = subjects[0].clone();
        Ok(Caller::new(user, grants))
    }

    /// Returns the cached credentials if they are recent and `knows_caller` accepts them. Otherwise
    /// it returns ones that were read after this call began, so that a new token works at once.
    /// Calls that arrive together share one reload.
    async fn credentials(
        &self,
        knows_caller: impl Fn(&Credentials) -> bool,
    ) -> Result<Arc<Credentials>, Status> {
        let asked_at = Instant::now();
        let usable = || {
            let cached = self.cache.lock().clone()?;
            let is_newer_than_call = cached.read_at > asked_at;
            let is_usable = is_newer_than_call
                || (asked_at - cached.read_at < CREDENTIALS_TTL && knows_caller(&cached));
            is_usable.then_some(cached)
        };
        if let Some(credentials) = usable() {
            return Ok(credentials);
        }
        let mut last_reload = self.last_reload.lock().await;
        if usable().is_none() && *last_reload <= asked_at {
            sleep_until(*last_reload + MIN_RELOAD_INTERVAL).await;
            let started = Instant::now();
            self.reload(started).await;
            *last_reload = started;
        }
        usable().ok_or_else(|| {
            ErrorReason::DatabaseUnavailable.status("the database did not answer; try again")
        })
    }

    /// Replaces the cache. After an error it stays as it was.
    async fn reload(&self, read_at: Instant) {
        match self.store.tokens_and_bindings().await {
            Ok((tokens_by_hash, bindings)) => {
                let grants_by_subject = bindings
                    .into_iter()
                    .map(|binding| (binding.subject, binding.grants))
                    .collect();
                *self.cache.lock() = Some(Arc::new(Credentials {
                    read_at,
                    tokens_by_hash,
                    grants_by_subject,
                }));
            }
            Err(error) => tracing::warn!(%error, "cannot read the tokens"),
        }
    }
}
