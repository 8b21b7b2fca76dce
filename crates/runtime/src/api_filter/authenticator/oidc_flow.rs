//! Gets ID tokens from the OpenID Connect provider, by the authorization code flow with PKCE.
//!
//! The dashboard and the command line both sign in through this. So neither needs to reach the
//! provider's token endpoint, to trust its certificate authority, or to hold a client secret.

use std::fmt::Display;

use futures::future::BoxFuture;
use jiff::Timestamp;
use oauth2::{
    AsyncHttpClient, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, ExtraTokenFields, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, RefreshToken, RequestTokenError, Scope, StandardRevocableToken,
    StandardTokenResponse, TokenResponse, TokenUrl,
    basic::{
        BasicErrorResponse, BasicErrorResponseType, BasicRevocationErrorResponse,
        BasicTokenIntrospectionResponse, BasicTokenType,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skerry_api::{convert::to_timestamp, error_reason::ErrorReason, v1};
use skerry_model::text;
use tonic::Status;

use super::oidc::{OidcClient, parse_secure_url};

/// Without `--oidc-scopes`, a sign-in asks for those of these that the provider lists. Some
/// providers refuse a scope that they do not know.
const USUAL_SCOPES: [&str; 4] = ["email", "profile", "groups", "offline_access"];

/// What OpenID Connect adds to OAuth's reply.
#[derive(Debug, Serialize, Deserialize)]
struct IdTokenField {
    id_token: Option<String>,
}

impl ExtraTokenFields for IdTokenField {}

type Tokens = StandardTokenResponse<IdTokenField, BasicTokenType>;
type TokenError = RequestTokenError<reqwest::Error, BasicErrorResponse>;

/// A client that knows the authorization endpoint and the token endpoint.
type OauthClient = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

impl OidcClient {
    pub async fn start_sign_in(
        &self,
        request: v1::StartSignInRequest,
    ) -> Result<v1::StartSignInResponse, Status> {
        let redirect = parse_redirect(&request.redirect_uri)?;
        let discovery = self.cached_discovery().await.ok_or_else(not_discovered)?;
        let client = self.oauth_client(&discovery)?.set_redirect_uri(redirect);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let scopes = self.scopes(&discovery);
        let mut authorization = client
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge);
        // Section 11 of OpenID Connect Core has a provider ignore `offline_access` without this.
        if scopes.iter().any(|scope| scope == "offline_access") {
            authorization = authorization.add_extra_param("prompt", "consent");
        }
        let (url, state) = authorization
            .add_scopes(scopes.into_iter().map(Scope::new))
            .url();
        Ok(v1::StartSignInResponse {
            authorization_url: url.into(),
            state: state.into_secret(),
            code_verifier: verifier.into_secret(),
        })
    }

    pub async fn finish_sign_in(
        &self,
        request: v1::FinishSignInRequest,
    ) -> Result<v1::Session, Status> {
        let redirect = parse_redirect(&request.redirect_uri)?;
        let discovery = self.cached_discovery().await.ok_or_else(not_discovered)?;
        let tokens = self
            .oauth_client(&discovery)?
            .set_redirect_uri(redirect)
            .exchange_code(AuthorizationCode::new(request.code))
            .set_pkce_verifier(PkceCodeVerifier::new(request.code_verifier))
            .request_async(self)
            .await;
        self.session(tokens.map_err(token_error)?).await
    }

    pub async fn refresh_session(&self, refresh_token: String) -> Result<v1::Session, Status> {
        let discovery = self.cached_discovery().await.ok_or_else(not_discovered)?;
        let tokens = self
            .oauth_client(&discovery)?
            .exchange_refresh_token(&RefreshToken::new(refresh_token.clone()))
            .request_async(self)
            .await;
        let mut session = self.session(tokens.map_err(token_error)?).await?;
        // A provider that does not rotate its refresh tokens sends none.
        if session.refresh_token.is_empty() {
            session.refresh_token = refresh_token;
        }
        Ok(session)
    }

    fn oauth_client(&self, discovery: &Value) -> Result<OauthClient, Status> {
        let endpoint = |name: &str| {
            parse_secure_url(discovery[name].as_str().unwrap_or_default())
                .map_err(provider_unavailable)
        };
        let mut client = oauth2::Client::new(ClientId::new(self.settings.audience.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoint("authorization_endpoint")?))
            .set_token_uri(TokenUrl::from_url(endpoint("token_endpoint")?));
        if let Some(secret) = &self.settings.client_secret {
            client = client.set_client_secret(ClientSecret::new(secret.clone()));
        }
        Ok(client)
    }

    fn scopes(&self, discovery: &Value) -> Vec<String> {
        let mut scopes = self.settings.scopes.clone();
        if scopes.is_empty()
            && let Some(supported) = discovery["scopes_supported"].as_array()
        {
            for scope in USUAL_SCOPES {
                if supported.contains(&scope.into()) {
                    scopes.push(scope.into());
                }
            }
        }
        scopes.retain(|scope| scope != "openid");
        scopes.insert(0, "openid".into());
        scopes
    }

    /// Verifies the ID token in the provider's reply.
    async fn session(&self, tokens: Tokens) -> Result<v1::Session, Status> {
        let Some(id_token) = tokens.extra_fields().id_token.clone() else {
            return Err(ErrorReason::TokenInvalid.status("the provider sent no ID token"));
        };
        let claims = self.verify(&id_token).await?;
        let expiry = claims["exp"].as_f64().unwrap_or_default() as i64;
        let refresh_token = tokens.refresh_token().map(RefreshToken::secret);
        Ok(v1::Session {
            id_token,
            expire_time: Timestamp::from_second(expiry).ok().and_then(to_timestamp),
            refresh_token: refresh_token.cloned().unwrap_or_default(),
        })
    }
}

/// Sends the OAuth library's requests with the client that trusts the provider.
impl<'a> AsyncHttpClient<'a> for OidcClient {
    type Error = reqwest::Error;
    type Future = BoxFuture<'a, reqwest::Result<HttpResponse>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        Box::pin(async {
            let response = self.client.execute(request.try_into()?).await?;
            let mut converted = HttpResponse::default();
            *converted.status_mut() = response.status();
            *converted.headers_mut() = response.headers().clone();
            *converted.body_mut() = response.bytes().await?.into();
            Ok(converted)
        })
    }
}

fn parse_redirect(text: &str) -> Result<RedirectUrl, Status> {
    let invalid =
        |cause: String| ErrorReason::InvalidArgument.status(format!("redirect_uri: {cause}"));
    parse_secure_url(text).map_err(invalid)?;
    // The provider compares the text, so it is passed on as it came.
    RedirectUrl::new(text.into()).map_err(|error| invalid(error.to_string()))
}

/// Only `invalid_grant` says that the code or the session is no good. After any other error, such as
/// a rate limit or a wrong client secret, the user's session may still work.
fn token_error(error: TokenError) -> Status {
    match error {
        RequestTokenError::ServerResponse(refusal)
            if *refusal.error() == BasicErrorResponseType::InvalidGrant =>
        {
            let refusal = text::sanitize(&refusal.to_string());
            ErrorReason::TokenInvalid.status(format!("the OIDC provider refused: {refusal}"))
        }
        other => provider_unavailable(other),
    }
}

fn not_discovered() -> Status {
    provider_unavailable("its discovery document has not been fetched")
}

/// The cause goes only to the log, since the caller has not been authenticated.
fn provider_unavailable(cause: impl Display) -> Status {
    tracing::warn!(%cause, "cannot sign a user in at the OIDC provider");
    ErrorReason::IdentityProviderUnavailable
        .status("Skerry cannot use the OIDC provider now; its log says why")
}
