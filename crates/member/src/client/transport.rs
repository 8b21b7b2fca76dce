//! Opens and pools the HTTP connections to an API server. kube's own transport is not used, because
//! it leaves Nagle's algorithm on, which can hold a request back.

use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxService};

/// How long an unused connection stays open. A burst opens several connections to each member, and
/// each holds some 30 KB. This is longer than the gap between health probes, so they reuse one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// An HTTP service that uses the config's address, credentials and timeouts, and no proxy.
pub fn transport(
    config: &Config,
) -> kube::Result<BoxService<Request<Body>, Response<Incoming>, BoxError>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    // Otherwise the time that a connection has been idle would count against its next answer.
    connector.set_reset_reader_on_write(true);
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector);
    let layers = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?);
    Ok(layers.service(client.map_err(BoxError::from)).boxed())
}
