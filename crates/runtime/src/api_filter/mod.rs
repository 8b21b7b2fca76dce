//! The filter chain that every public call passes on its way to a service, as in kube-apiserver.
//!
//! 1. `authenticate` finds the method in `methods`, identifies the caller with the `authenticator`,
//!    and counts the call against that caller's `quotas`.
//! 2. The replica's own limits on concurrency and time apply.
//! 3. `authorize` reads the `request_message`, checks the caller's roles, and writes the `audit`
//!    log.
//! 4. `route` hands the call to a service in this process, or has `forward` send it to another
//!    replica, where it passes the shorter chain in `internal`.

mod audit;
mod authenticate;
pub(crate) mod authenticator;
mod authorize;
mod forward;
mod headers;
pub(crate) mod internal;
mod methods;
mod quotas;
mod request_message;
mod route;
mod xds_token;

use std::{sync::Arc, time::Duration};

use axum::{Router, error_handling::HandleErrorLayer, middleware, response::Response};
use skerry_api::error_reason::ErrorReason;
use skerry_store::{Standby, Store};
use tower::{
    BoxError, ServiceBuilder, limit::GlobalConcurrencyLimitLayer, timeout::error::Elapsed,
};

use self::authenticator::Authenticator;
pub(crate) use self::quotas::Quotas;
use crate::{Component, Peers};

/// The longest that a call may take until its reply begins.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// What the steps of the public listener's filter chain share.
pub(crate) struct ApiFilter {
    pub authenticator: Authenticator,
    pub quotas: Quotas,
    /// Holds the audit log.
    pub store: Store,
    pub peers: Peers,
    /// The services that run in this process.
    pub local_components: Vec<Component>,
    /// The public API of those services.
    pub local_routes: Router,
    /// This replica serves reads and watches, and forwards its services' other calls.
    pub read_only: bool,
    /// Answers the reads of those services, while it keeps up.
    pub standby: Option<Arc<Standby>>,
}

impl ApiFilter {
    /// Builds the chain. Authentication comes before the replica's concurrency limit, so that
    /// unauthenticated calls cannot crowd anyone out.
    pub fn router(self) -> Router {
        let filter = Arc::new(self);
        let layers = ServiceBuilder::new()
            .layer(middleware::from_fn_with_state(
                filter.clone(),
                authenticate::authenticate,
            ))
            .layer(HandleErrorLayer::new(limit_exceeded))
            .load_shed()
            .layer(GlobalConcurrencyLimitLayer::new(filter.quotas.max_calls))
            .timeout(CALL_TIMEOUT);
        Router::new()
            .fallback(authorize::authorize)
            .with_state(filter)
            .layer(layers)
    }
}

/// Answers a call that ran into the replica's limit on time or on concurrency.
async fn limit_exceeded(error: BoxError) -> Response {
    let status = if error.is::<Elapsed>() {
        ErrorReason::ServerTimeout.status("the call took longer than the limit of 60 s")
    } else {
        quotas::too_many_calls()
    };
    status.into_http()
}
