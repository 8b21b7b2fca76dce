//! A listener that serves HTTP/2 and HTTP/1.1 on one port, with or without TLS.

use std::{convert::Infallible, io, net::SocketAddr, time::Duration};

use axum::Router;
use futures::{StreamExt, future::ready};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tower::util::MapRequestLayer;

use super::{
    deadline,
    tls::{self, TlsWatch},
};
use crate::{Listener, StartError};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONCURRENT_HANDSHAKES: usize = 4096;

/// A listener whose port is bound, and whose certificates are loaded.
pub(crate) struct BoundListener {
    /// The actual address, which differs from the configured one if that had port 0.
    pub address: SocketAddr,
    pub tls: Option<TlsWatch>,
    socket: TcpListener,
}

impl BoundListener {
    /// Binds the port. Without TLS, it refuses any address but a loopback one unless
    /// `allow_plaintext` is set, and the error then names `tls_flags`.
    pub async fn bind(
        listener: &Listener,
        allow_plaintext: bool,
        tls_flags: &'static str,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, StartError> {
        let address = listener.address;
        let tls = match &listener.tls {
            Some(files) => Some(tls::load_and_watch(files.clone(), tasks)?),
            None if address.ip().is_loopback() || allow_plaintext => None,
            None => return Err(StartError::Plaintext(address, tls_flags)),
        };
        let socket = TcpListener::bind(address)
            .await
            .map_err(|error| StartError::Listen(address, error))?;
        Ok(Self {
            address: socket.local_addr().map_err(StartError::other)?,
            tls,
            socket,
        })
    }

    /// Serves until `shutdown` is cancelled and the calls in flight have ended.
    pub async fn serve(
        self,
        router: Router,
        shutdown: CancellationToken,
    ) -> Result<(), tonic::transport::Error> {
        // HTTP/1.1 has no pings, so a client that has vanished is found by TCP keepalives.
        let incoming = TcpIncoming::from(self.socket)
            .with_nodelay(Some(true))
            .with_keepalive(Some(Duration::from_secs(30)))
            .with_keepalive_interval(Some(Duration::from_secs(10)));
        let server = Server::builder()
            .accept_http1(true)
            .max_concurrent_streams(4096)
            .http2_max_header_list_size(256 << 10)
            .http2_keepalive_interval(Some(Duration::from_secs(20)))
            .layer(MapRequestLayer::new(deadline::record_on_arrival))
            .add_routes(Routes::from(router));
        let Some(tls) = self.tls else {
            return server
                .serve_with_incoming_shutdown(incoming, shutdown.cancelled_owned())
                .await;
        };
        let connections = incoming
            .map(move |connection| {
                let acceptor = TlsAcceptor::from(tls.borrow().server.clone());
                handshake(acceptor, connection)
            })
            .buffer_unordered(MAX_CONCURRENT_HANDSHAKES)
            .filter_map(ready)
            .map(Ok::<_, Infallible>);
        server
            .serve_with_incoming_shutdown(connections, shutdown.cancelled_owned())
            .await
    }
}

/// Returns `None` if the handshake fails or times out, which only drops that connection.
async fn handshake(
    acceptor: TlsAcceptor,
    connection: io::Result<TcpStream>,
) -> Option<TlsStream<TcpStream>> {
    let accept = acceptor.accept(connection.ok()?);
    match timeout(HANDSHAKE_TIMEOUT, accept).await.ok()? {
        Ok(stream) => Some(stream),
        Err(error) => {
            tracing::debug!(%error, "a TLS handshake failed");
            None
        }
    }
}
