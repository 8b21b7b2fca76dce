//! Assembles what each of a process's two listeners serves, behind its filter.

use std::sync::Arc;

use axum::{Router, middleware};
use skerry_api::v1::{
    access_service_server::AccessServiceServer, diagnosis_service_server::DiagnosisServiceServer,
};
use skerry_store::Standby;
use tokio::sync::Semaphore;
use tonic::service::Routes;

use super::{Context, access_api::AccessApi, diagnosis_api::DiagnosisApi, sign_in_api};
use crate::{
    Component, Probes, Settings, StartError,
    api_filter::{
        ApiFilter, Quotas,
        authenticator::{Authenticator, OidcClient},
        internal::{self, InternalFilter},
    },
};

/// The routes of the two listeners.
pub(super) struct Routers {
    /// The public API, gRPC health and reflection, and the web pages.
    pub public: Router,
    /// The API between services, and the public API for the calls that other replicas forward.
    pub internal: Router,
}

impl Routers {
    /// Joins the routes that `components` have added to `context` with those that every replica
    /// serves.
    pub fn build(
        settings: &Settings,
        mut context: Context,
        components: Vec<Component>,
        oidc: Option<OidcClient>,
        standby: Option<Arc<Standby>>,
        probes: &Probes,
    ) -> Result<Self, StartError> {
        let store = context.store;
        let peers = context.peers;
        let access = AccessApi {
            store: store.clone(),
        };
        let diagnosis = DiagnosisApi {
            store: store.clone(),
            peers: peers.clone(),
        };
        context
            .public
            .add_service(AccessServiceServer::new(access))
            .add_service(DiagnosisServiceServer::new(diagnosis));
        let public_api = context.public.routes().into_axum_router();
        let internal_api = context.internal.routes().into_axum_router();

        // Each of tonic's routers has a fallback, and axum merges two only if one has none.
        let internal_filter = InternalFilter {
            peers: peers.clone(),
            forwarded_calls: Arc::new(Semaphore::new(settings.max_calls)),
        };
        let internal = internal_api
            .reset_fallback()
            .merge(public_api.clone())
            .layer(middleware::from_fn_with_state(
                internal_filter,
                internal::filter_call,
            ));

        let oidc = oidc.map(Arc::new);
        let sign_in = sign_in_api::router(oidc.clone());
        let bootstrap_token = settings.bootstrap_token.as_deref();
        let filter = ApiFilter {
            authenticator: Authenticator::new(store.clone(), bootstrap_token, oidc),
            quotas: Quotas::new(settings.max_calls, settings.max_watches),
            local_routes: reflection()?.reset_fallback().merge(public_api),
            local_components: components,
            read_only: settings.read_only,
            standby,
            store,
            peers,
        };
        // These two take no token, so they are not behind the filter.
        let grpc = Router::new()
            .merge(probes.grpc_health().reset_fallback())
            .merge(sign_in.reset_fallback())
            .merge(filter.router());
        let public = skerry_web::router(grpc, settings.pages, &settings.origins);
        Ok(Self { public, internal })
    }
}

/// Serves gRPC reflection, in both of its versions.
fn reflection() -> Result<Router, StartError> {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(skerry_api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let v1 = builder().build_v1().map_err(StartError::other)?;
    let v1alpha = builder().build_v1alpha().map_err(StartError::other)?;
    Ok(Routes::new(v1).add_service(v1alpha).into_axum_router())
}
