//! Verifies the ID tokens of one OpenID Connect provider, against the signing keys that it
//! publishes.

use std::{error::Error, fmt::Display, path::Path, time::Duration};

use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, errors::ErrorKind, jwk::Jwk};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, Url, redirect};
use serde_json::Value;
use skerry_api::{client::is_loopback, error_reason::ErrorReason};
use tokio::time::Instant;
use tonic::Status;

use crate::{OidcSettings, StartError};

/// The keys are fetched again after this, so that a key that the provider withdraws stops working.
const KEYS_TTL: Duration = Duration::from_secs(600);
/// A token that names an unknown key also has the keys fetched, but no more often than this.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CLOCK_SKEW_SECONDS: u64 = 30;

/// Skerry's client of the provider. It verifies ID tokens, and caches the provider's signing keys.
pub(crate) struct OidcClient {
    pub settings: OidcSettings,
    pub(super) client: Client,
    /// `None` until they have been fetched once.
    keys: Mutex<Option<Vec<SigningKey>>>,
    /// The discovery document, which is fetched with the keys.
    discovery: Mutex<Option<Value>>,
    /// When the last fetch ended, whether or not it worked. The lock is held during a fetch.
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

/// One of the provider's public keys.
struct SigningKey {
    id: Option<String>,
    key: DecodingKey,
}

/// What the cache has for a key's id.
enum KeyLookup {
    Found(DecodingKey),
    /// The provider's keys have been fetched, and none has this id.
    Unknown,
    /// No fetch has succeeded yet, so the token cannot be judged.
    NeverFetched,
}

impl OidcClient {
    /// The provider is first asked when a token comes, so Skerry can start while the provider is
    /// down.
    pub fn new(settings: OidcSettings) -> Result<Self, StartError> {
        parse_secure_url(&settings.issuer)
            .map_err(|error| StartError::other(format!("--oidc-issuer: {error}")))?;
        let mut client = Client::builder()
            .timeout(FETCH_TIMEOUT)
            .redirect(redirect::Policy::none());
        if let Some(path) = &settings.authority {
            client = client.tls_certs_only(read_authorities(path).map_err(StartError::other)?);
        }
        Ok(Self {
            settings,
            client: client.build().map_err(StartError::other)?,
            keys: Mutex::default(),
            discovery: Mutex::default(),
            last_fetch: Default::default(),
        })
    }

    /// Verifies a token, and returns its `user:NAME`, followed by each `group:NAME`.
    pub async fn subjects(&self, token: &str) -> Result<Vec<String>, Status> {
        let OidcSettings {
            user_claim,
            groups_claim,
            ..
        } = &self.settings;
        let claims = self.verify(token).await?;
        // Some providers send this claim as a string.
        if user_claim == "email"
            && let Some(verified) = claims.get("email_verified")
            && verified != true
            && verified != "true"
        {
            return Err(invalid_token("its email address is not verified"));
        }
        let Some(user) = as_name(&claims[user_claim]) else {
            return Err(invalid_token(format!("it has no claim {user_claim}")));
        };
        let groups = match &claims[groups_claim] {
            Value::Array(groups) => groups.as_slice(),
            single => std::slice::from_ref(single),
        };
        let mut subjects = vec![format!("user:{user}")];
        for group in groups.iter().filter_map(as_name) {
            subjects.push(format!("group:{group}"));
        }
        Ok(subjects)
    }

    /// Checks a token's signature, issuer, audience and times, and returns its claims.
    pub(super) async fn verify(&self, token: &str) -> Result<Value, Status> {
        let OidcSettings {
            issuer, audience, ..
        } = &self.settings;
        let Ok(header) = jsonwebtoken::decode_header(token) else {
            return Err(ErrorReason::TokenInvalid.status("the token is not valid"));
        };
        let key = self.signing_key(header.kid.as_deref()).await?;
        let mut validation = Validation::new_for_family(key.family());
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = MAX_CLOCK_SKEW_SECONDS;
        let error = match jsonwebtoken::decode::<Value>(token, &key, &validation) {
            Ok(decoded) => return Ok(decoded.claims),
            Err(error) => error,
        };
        Err(match error.kind() {
            ErrorKind::ExpiredSignature => {
                ErrorReason::TokenExpired.status("the token is not valid: it has expired")
            }
            ErrorKind::InvalidAudience => {
                invalid_token(format!("it is not for the audience {audience}"))
            }
            ErrorKind::InvalidIssuer => invalid_token(format!("it is not from {issuer}")),
            _ => invalid_token(error),
        })
    }

    /// Finds a key, after fetching the keys again if they are old or lack it.
    async fn signing_key(&self, id: Option<&str>) -> Result<DecodingKey, Status> {
        if matches!(self.cached_key(id), KeyLookup::Found(_)) {
            // A call whose key is cached does not wait for another call's fetch.
            if let Ok(mut last_fetch) = self.last_fetch.try_lock() {
                self.refresh_if_older(&mut last_fetch, KEYS_TTL).await;
            }
        } else {
            let mut last_fetch = self.last_fetch.lock().await;
            self.refresh_if_older(&mut last_fetch, MIN_FETCH_INTERVAL)
                .await;
        }
        match self.cached_key(id) {
            KeyLookup::Found(key) => Ok(key),
            KeyLookup::Unknown => Err(invalid_token("the provider has no such signing key")),
            KeyLookup::NeverFetched => Err(ErrorReason::IdentityProviderUnavailable
                .status("the OIDC provider does not answer; try again")),
        }
    }

    /// A token that names no key gets the provider's first.
    fn cached_key(&self, id: Option<&str>) -> KeyLookup {
        let cached = self.keys.lock();
        let Some(keys) = &*cached else {
            return KeyLookup::NeverFetched;
        };
        match keys
            .iter()
            .find(|key| id.is_none() || key.id.as_deref() == id)
        {
            Some(found) => KeyLookup::Found(found.key.clone()),
            None => KeyLookup::Unknown,
        }
    }

    /// Fetches the keys, unless that was tried within `max_age`. After an error the cached keys
    /// stay.
    async fn refresh_if_older(&self, last_fetch: &mut Option<Instant>, max_age: Duration) {
        if last_fetch.is_some_and(|time| time.elapsed() <= max_age) {
            return;
        }
        match self.fetch_keys().await {
            Ok(keys) => *self.keys.lock() = Some(keys),
            Err(error) => tracing::warn!(
                error = &*error as &dyn Error,
                "cannot fetch the keys of the OIDC provider"
            ),
        }
        *last_fetch = Some(Instant::now());
    }

    /// Returns the discovery document. Anyone may ask for it, so it is fetched no more often than
    /// the keys are.
    pub(super) async fn cached_discovery(&self) -> Option<Value> {
        let is_known = self.discovery.lock().is_some();
        let max_age = if is_known {
            KEYS_TTL
        } else {
            MIN_FETCH_INTERVAL
        };
        let mut last_fetch = self.last_fetch.lock().await;
        self.refresh_if_older(&mut last_fetch, max_age).await;
        self.discovery.lock().clone()
    }

    /// Reads the provider's discovery document.
    async fn discover(&self) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let issuer = &self.settings.issuer;
        let discovery_url = format!(
            "{}/.well-known/openid-configuration",
            issuer.trim_end_matches('/')
        );
        let discovery = self.get_json(parse_secure_url(&discovery_url)?).await?;
        if discovery["issuer"] != **issuer {
            return Err(
                format!("it calls itself {}, and not {issuer}", discovery["issuer"]).into(),
            );
        }
        Ok(discovery)
    }

    /// Reads the key set that the discovery document points to.
    async fn fetch_keys(&self) -> Result<Vec<SigningKey>, Box<dyn Error + Send + Sync>> {
        let discovery = self.discover().await?;
        *self.discovery.lock() = Some(discovery.clone());
        let key_set_url = discovery["jwks_uri"].as_str().unwrap_or_default();
        let key_set = self.get_json(parse_secure_url(key_set_url)?).await?;
        let Some(keys) = key_set["keys"].as_array() else {
            return Ok(Vec::new());
        };
        Ok(keys.iter().filter_map(SigningKey::parse).collect())
    }

    async fn get_json(&self, url: Url) -> reqwest::Result<Value> {
        let response = self.client.get(url).send().await?;
        response.error_for_status()?.json().await
    }
}

impl SigningKey {
    /// Returns `None` for a JSON Web Key that is malformed, or is not a public key for signatures.
    fn parse(json: &Value) -> Option<Self> {
        if json["use"] == "enc" {
            return None;
        }
        let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        // An HMAC key also signs, so one that is published would let anyone make tokens.
        if key.family() == AlgorithmFamily::Hmac {
            return None;
        }
        Some(Self {
            id: jwk.common.key_id,
            key,
        })
    }
}

/// Accepts an https URL, or an http one on the loopback interface.
pub(super) fn parse_secure_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if url.scheme() == "https" => Ok(url),
        Ok(url) if url.scheme() == "http" && url.host_str().is_some_and(is_loopback) => Ok(url),
        _ => Err(format!("{text:?} is not an https URL")),
    }
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem =
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    match Certificate::from_pem_bundle(&pem) {
        Ok(roots) if !roots.is_empty() => Ok(roots),
        _ => Err(format!("{} holds no PEM certificate", path.display())),
    }
}

/// A claim's text, if it can be the name of a user or a group.
fn as_name(claim: &Value) -> Option<&str> {
    claim
        .as_str()
        .filter(|name| !name.is_empty() && !name.contains(char::is_control))
}

fn invalid_token(cause: impl Display) -> Status {
    ErrorReason::TokenInvalid.status(format!("the token is not valid: {cause}"))
}
