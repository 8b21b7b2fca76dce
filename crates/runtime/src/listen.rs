//! One listener for HTTP/2 and HTTP/1.1, with or without TLS.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use axum::Router;
use futures::{StreamExt, future::ready};
use tokio::{net::TcpListener, task::JoinSet, time::timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tower::util::MapRequestLayer;

use crate::{
    Listener, StartError, deadline,
    settings::broken,
    tls::{self, Current},
};

const HANDSHAKE: Duration = Duration::from_secs(5);
const HANDSHAKES_AT_ONCE: usize = 4096;

pub(crate) struct Bound {
    pub address: SocketAddr,
    pub tls: Option<Current>,
    socket: TcpListener,
}

pub(crate) async fn bind(address: SocketAddr) -> Result<TcpListener, StartError> {
    TcpListener::bind(address)
        .await
        .map_err(|error| StartError::Listen(address, error))
}

impl Bound {
    /// `flags` are those that would give it TLS.
    pub async fn new(
        Listener { address, tls }: &Listener,
        allow_plaintext: bool,
        flags: &'static str,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, StartError> {
        if tls.is_none() && !address.ip().is_loopback() && !allow_plaintext {
            return Err(StartError::Plaintext(*address, flags));
        }
        let tls = tls
            .clone()
            .map(|files| tls::follow(files, tasks))
            .transpose()?;
        let socket = bind(*address).await?;
        Ok(Self {
            address: socket.local_addr().map_err(broken)?,
            tls,
            socket,
        })
    }

    pub async fn serve(
        self,
        router: Router,
        shutdown: CancellationToken,
    ) -> Result<(), tonic::transport::Error> {
        // HTTP/1.1 has no pings, so a client that has vanished is found by TCP.
        let incoming = TcpIncoming::from(self.socket)
            .with_nodelay(Some(true))
            .with_keepalive(Some(Duration::from_secs(30)))
            .with_keepalive_interval(Some(Duration::from_secs(10)));
        let server = Server::builder()
            .accept_http1(true)
            .max_concurrent_streams(4096)
            .http2_max_header_list_size(256 << 10)
            .http2_keepalive_interval(Some(Duration::from_secs(20)))
            .layer(MapRequestLayer::new(deadline::stamp))
            .add_routes(Routes::from(router));
        let Some(tls) = self.tls else {
            return server
                .serve_with_incoming_shutdown(incoming, shutdown.cancelled_owned())
                .await;
        };
        let secured = incoming.map(move |connection| {
            let acceptor = TlsAcceptor::from(tls.borrow().server.clone());
            async move {
                let secured = timeout(HANDSHAKE, acceptor.accept(connection.ok()?))
                    .await
                    .ok()?;
                secured
                    .inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed"))
                    .ok()
            }
        });
        let secured = secured
            .buffer_unordered(HANDSHAKES_AT_ONCE)
            .filter_map(ready)
            .map(Ok::<_, Infallible>);
        server
            .serve_with_incoming_shutdown(secured, shutdown.cancelled_owned())
            .await
    }
}
