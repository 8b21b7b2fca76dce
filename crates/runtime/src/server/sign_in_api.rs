//! Serves `SignInService`. Its callers have no token yet, so it has limits of its own, and takes
//! nothing from those of other callers.

use std::sync::Arc;

use axum::Router;
use skerry_api::{
    error_reason::ErrorReason,
    v1::{
        self,
        sign_in_service_server::{SignInService, SignInServiceServer},
    },
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::{Request, Response, Status, service::Routes};

use crate::{Reply, api_filter::authenticator::OidcClient};

const MAX_REQUEST_BYTES: usize = 64 << 10;
/// The most calls that may wait for the provider at once.
const MAX_CALLS: usize = 32;

pub(super) fn router(oidc: Option<Arc<OidcClient>>) -> Router {
    let api = SignInApi {
        oidc,
        calls: Semaphore::new(MAX_CALLS),
    };
    let service = SignInServiceServer::new(api).max_decoding_message_size(MAX_REQUEST_BYTES);
    Routes::new(service).into_axum_router()
}

struct SignInApi {
    oidc: Option<Arc<OidcClient>>,
    calls: Semaphore,
}

impl SignInApi {
    /// Returns the provider, and a permit to call it.
    fn provider(&self) -> Result<(&OidcClient, SemaphorePermit<'_>), Status> {
        let Some(oidc) = &self.oidc else {
            let message = "this Skerry has no OIDC provider; use a token";
            return Err(ErrorReason::FailedPrecondition.status(message));
        };
        let Ok(permit) = self.calls.try_acquire() else {
            let message = "too many people are signing in; try again";
            return Err(ErrorReason::ReplicaOverloaded.status(message));
        };
        Ok((oidc, permit))
    }
}

#[tonic::async_trait]
impl SignInService for SignInApi {
    async fn get_identity_provider(
        &self,
        _: Request<v1::GetIdentityProviderRequest>,
    ) -> Reply<v1::IdentityProvider> {
        let issuer = self.oidc.as_ref().map(|oidc| oidc.settings.issuer.clone());
        Ok(Response::new(v1::IdentityProvider {
            issuer: issuer.unwrap_or_default(),
        }))
    }

    async fn start_sign_in(
        &self,
        request: Request<v1::StartSignInRequest>,
    ) -> Reply<v1::StartSignInResponse> {
        let (oidc, _permit) = self.provider()?;
        let started = oidc.start_sign_in(request.into_inner()).await?;
        Ok(Response::new(started))
    }

    async fn finish_sign_in(
        &self,
        request: Request<v1::FinishSignInRequest>,
    ) -> Reply<v1::Session> {
        let (oidc, _permit) = self.provider()?;
        let session = oidc.finish_sign_in(request.into_inner()).await?;
        Ok(Response::new(session))
    }

    async fn refresh_session(
        &self,
        request: Request<v1::RefreshSessionRequest>,
    ) -> Reply<v1::Session> {
        let (oidc, _permit) = self.provider()?;
        let session = oidc
            .refresh_session(request.into_inner().refresh_token)
            .await?;
        Ok(Response::new(session))
    }
}
