//! Checks the ID tokens of one OpenID Connect provider.

use std::{error::Error, time::Duration};

use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, errors::ErrorKind, jwk::Jwk};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, Url, redirect};
use serde_json::Value;
use skerry_api::client::is_loopback;
use tokio::time::Instant;
use tonic::Status;

use crate::{OidcSettings, StartError, settings::broken};

/// The keys are fetched again after this, so that one that the provider has withdrawn stops working.
const KEYS_LAST: Duration = Duration::from_secs(600);
/// A token that names an unknown key has them fetched too, but no more often than this.
const REFETCH: Duration = Duration::from_secs(5);

/// Each with its id.
type Keys = Vec<(Option<String>, DecodingKey)>;

pub(crate) struct Oidc {
    settings: OidcSettings,
    client: Client,
    /// `None` until they have been fetched once.
    keys: Mutex<Option<Keys>>,
    tried: tokio::sync::Mutex<Option<Instant>>,
}

fn secure(url: &str) -> Result<Url, String> {
    let is_secure = |url: &Url| {
        url.scheme() == "https" || url.scheme() == "http" && url.host_str().is_some_and(is_loopback)
    };
    Url::parse(url)
        .ok()
        .filter(is_secure)
        .ok_or_else(|| format!("{url:?} is not an https URL"))
}

fn refuse(why: impl std::fmt::Display) -> Status {
    Status::unauthenticated(format!("the token is not valid: {why}"))
}

impl Oidc {
    /// The provider is first asked when a token comes, so Skerry can start while it is away.
    pub fn new(settings: OidcSettings) -> Result<Self, StartError> {
        secure(&settings.issuer).map_err(|fault| broken(format!("--oidc-issuer: {fault}")))?;
        let mut client = Client::builder()
            .timeout(Duration::from_secs(5))
            .redirect(redirect::Policy::none());
        if let Some(path) = &settings.authority {
            let pem = std::fs::read(path)
                .map_err(|error| broken(format!("cannot read {}: {error}", path.display())))?;
            let roots = Certificate::from_pem_bundle(&pem)
                .ok()
                .filter(|roots| !roots.is_empty());
            client =
                client.tls_certs_only(roots.ok_or_else(|| {
                    broken(format!("{} holds no PEM certificate", path.display()))
                })?);
        }
        Ok(Self {
            settings,
            client: client.build().map_err(broken)?,
            keys: Mutex::default(),
            tried: Default::default(),
        })
    }

    /// The token's `user:NAME`, and then each `group:NAME`.
    pub async fn subjects(&self, token: &str) -> Result<Vec<String>, Status> {
        let OidcSettings {
            issuer,
            audience,
            user_claim,
            groups_claim,
            ..
        } = &self.settings;
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Status::unauthenticated("the token is not valid"))?;
        let key = self.key(header.kid.as_deref()).await?;
        let mut validation = Validation::new_for_family(key.family());
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, 30);
        let decoded = jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(|error| {
            match error.kind() {
                ErrorKind::ExpiredSignature => refuse("it has expired"),
                ErrorKind::InvalidAudience => {
                    refuse(format!("it is not for the audience {audience}"))
                }
                ErrorKind::InvalidIssuer => refuse(format!("it is not from {issuer}")),
                _ => refuse(error),
            }
        });
        let claims = decoded?.claims;
        if user_claim == "email"
            && claims
                .get("email_verified")
                .is_some_and(|it| it != true && it != "true")
        {
            return Err(refuse("its email address is not verified"));
        }
        fn name(claim: &Value) -> Option<&str> {
            claim
                .as_str()
                .filter(|name| !name.is_empty() && !name.contains(char::is_control))
        }
        let user = name(&claims[user_claim])
            .ok_or_else(|| refuse(format!("it has no claim {user_claim}")))?;
        let groups = claims[groups_claim]
            .as_array()
            .map_or(std::slice::from_ref(&claims[groups_claim]), Vec::as_slice);
        let groups = groups
            .iter()
            .filter_map(name)
            .map(|group| format!("group:{group}"));
        Ok([format!("user:{user}")].into_iter().chain(groups).collect())
    }

    async fn key(&self, id: Option<&str>) -> Result<DecodingKey, Status> {
        let find = || {
            let keys = self.keys.lock();
            keys.as_ref().map(|keys| {
                keys.iter()
                    .find(|(known, _)| id.is_none() || known.as_deref() == id)
                    .map(|(_, key)| key.clone())
            })
        };
        // With the key in hand, a call does not wait for another's fetch.
        let (turn, patience) = match find().flatten() {
            Some(_) => (self.tried.try_lock().ok(), KEYS_LAST),
            None => (Some(self.tried.lock().await), REFETCH),
        };
        if let Some(mut tried) =
            turn.filter(|tried| tried.is_none_or(|time| time.elapsed() > patience))
        {
            match self.fetch().await {
                Ok(keys) => *self.keys.lock() = Some(keys),
                Err(error) => {
                    tracing::warn!(
                        error = &*error as &dyn Error,
                        "cannot fetch the keys of the OIDC provider"
                    )
                }
            }
            *tried = Some(Instant::now());
        }
        let found = find()
            .ok_or_else(|| Status::unavailable("the OIDC provider does not answer; try again"))?;
        found.ok_or_else(|| refuse("the provider has no such signing key"))
    }

    async fn fetch(&self) -> Result<Keys, Box<dyn Error + Send + Sync>> {
        let issuer = &self.settings.issuer;
        let described = self
            .get(secure(&format!(
                "{}/.well-known/openid-configuration",
                issuer.trim_end_matches('/')
            ))?)
            .await?;
        if described["issuer"] != **issuer {
            return Err(
                format!("it calls itself {}, and not {issuer}", described["issuer"]).into(),
            );
        }
        let set = self
            .get(secure(described["jwks_uri"].as_str().unwrap_or_default())?)
            .await?;
        let signing = set["keys"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|key| key["use"] != "enc");
        let keys = signing.filter_map(|key| {
            let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
            // A published secret would let anyone sign.
            let key = DecodingKey::from_jwk(&jwk)
                .ok()
                .filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            Some((jwk.common.key_id, key))
        });
        Ok(keys.collect())
    }

    async fn get(&self, url: Url) -> reqwest::Result<Value> {
        self.client
            .get(url)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await
    }
}
