//! Runs one or more services in this process.

use std::{io, net::SocketAddr, time::Duration};

use axum::{Router, handler::Handler, middleware};
use skerry_api::client::Bearer;
use skerry_store::{Store, Vault, leases::Replica};
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{
    service::{Routes, RoutesBuilder},
    transport::{Server, server::TcpIncoming},
};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Context, Peers, Role, Service, auth, forward::forward, telemetry, term};

pub struct Settings {
    pub database_url: String,
    /// What clients of the public API must present.
    pub token: String,
    /// Seals the data keys.
    pub key: Option<String>,
    pub listen: SocketAddr,
    pub internal_listen: SocketAddr,
    /// Where other replicas reach the internal listener, if not at its own address.
    pub advertise: Option<String>,
    pub allow_plaintext: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "{0} is not a loopback address, and Skerry's listeners have no TLS; if the network is trusted, use --allow-plaintext"
    )]
    Plaintext(SocketAddr),
    #[error("other replicas cannot reach {0}; say where they can with --advertise")]
    Unreachable(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("the {0} needs the encryption key; give --key-file")]
    NoKey(Role),
    #[error(transparent)]
    Store(#[from] skerry_store::Error),
    #[error("{0}")]
    Broken(String),
}

fn broken(error: impl std::fmt::Display) -> StartError {
    StartError::Broken(error.to_string())
}

pub type Build = fn(&mut Context) -> Result<Service, StartError>;

/// Fails unless the database answers and opens with this key.
pub async fn check_database(url: &str, key: &str) -> Result<(), StartError> {
    Vault::open(&Store::open(url).await?, key).await?;
    Ok(())
}

/// Serves until `stop` completes, then lets go of its leases and finishes the calls in flight.
pub async fn serve(
    settings: Settings,
    services: &[(Role, Build)],
    stop: impl Future<Output = ()>,
) -> Result<(), StartError> {
    let (public, internal) =
        (bind(settings.listen, &settings).await?, bind(settings.internal_listen, &settings).await?);
    let (public_address, internal_address) =
        (public.local_addr().map_err(broken)?, internal.local_addr().map_err(broken)?);
    if settings.advertise.is_none() && internal_address.ip().is_unspecified() {
        return Err(StartError::Unreachable(internal_address));
    }
    let mut stop = std::pin::pin!(stop);
    let store = tokio::select! {
        store = open_when_up(&settings.database_url) => store?,
        () = &mut stop => return Ok(()),
    };
    let vault = match &settings.key {
        Some(key) => Some(Vault::open(&store, key).await?),
        None => None,
    };
    let (token, shutdown) = (hex::encode(rand::random::<[u8; 32]>()), CancellationToken::new());
    let peers = Peers::new(store.clone(), Bearer::new(&token).map_err(broken)?, shutdown.clone());
    let (public_routes, internal_routes) = Default::default();
    let mut context =
        Context { store: store.clone(), peers: peers.clone(), vault, public: public_routes, internal: internal_routes };

    let (mut tasks, mut replicas, health) = (JoinSet::new(), Vec::new(), HealthReporter::new());
    for (role, build) in services {
        let Service { background, work } = build(&mut context)?;
        let me = Replica {
            id: hex::encode(rand::random::<[u8; 8]>()),
            service: role.name().into(),
            address: settings.advertise.clone().unwrap_or_else(|| internal_address.to_string()),
            token_hash: auth::hash(&token),
        };
        let held = watch::Sender::new(Some(store.heartbeat(&me, term::TTL).await?));
        replicas.push(me.clone());
        let (store, peers, name) = (store.clone(), peers.clone(), role.name());
        tasks.spawn(background);
        tasks.spawn(term::work(name, work, held.subscribe()));
        tasks.spawn(report_health(health.clone(), held.subscribe()));
        tasks.spawn(async move { term::renew(&store, &me, &peers, &held).await });
    }
    tasks.spawn(keep_feeds(store.clone()));

    let own = context.public.routes().into_axum_router();
    let outward = discovery(health)?.reset_fallback().merge(own.clone().reset_fallback());
    let outward = outward.fallback_service(forward.with_state(peers.clone()));
    let outward = outward.layer(middleware::from_fn_with_state(auth::hash(&settings.token), auth::public));
    let inward = context.internal.routes().into_axum_router().reset_fallback().merge(own);
    let inward = inward.layer(middleware::from_fn_with_state(peers, auth::internal));
    let mut servers = JoinSet::new();
    servers.spawn(listen(public, outward, shutdown.clone()));
    servers.spawn(listen(internal, inward, shutdown.clone()));
    tracing::info!(public = %public_address, internal = %internal_address, "serving");

    // No task ends by itself, so one that does has panicked. Exiting lets a supervisor start afresh.
    let outcome = tokio::select! {
        () = stop => Ok(()),
        ended = tasks.join_next() => Err(broken(format!("a task ended: {ended:?}"))),
        ended = servers.join_next() => Err(broken(format!("a listener ended: {ended:?}"))),
    };
    tasks.shutdown().await;
    shutdown.cancel();
    let resign = futures::future::join_all(replicas.iter().map(|me| store.resign(me)));
    _ = timeout(Duration::from_secs(5), async { tokio::join!(resign, servers.join_all()) }).await;
    outcome
}

async fn bind(address: SocketAddr, settings: &Settings) -> Result<TcpListener, StartError> {
    if !address.ip().is_loopback() && !settings.allow_plaintext {
        return Err(StartError::Plaintext(address));
    }
    TcpListener::bind(address).await.map_err(|error| StartError::Listen(address, error))
}

/// Services may start before their database does.
async fn open_when_up(url: &str) -> Result<Store, skerry_store::Error> {
    loop {
        match Store::open(url).await {
            Err(error) if error.is_outage() => tracing::warn!(%error, "waiting for the database"),
            opened => return opened,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn keep_feeds(store: Store) {
    let compact = async {
        loop {
            tokio::time::sleep(Duration::from_secs(600)).await;
            _ = store.compact_feeds().await.inspect_err(|error| tracing::warn!(%error, "cannot compact the feeds"));
        }
    };
    tokio::join!(store.relay_wakeups(), compact);
}

/// A replica is serving while it can reach the database.
async fn report_health<T: Send + Sync>(health: HealthReporter, mut held: watch::Receiver<Option<T>>) {
    while held.changed().await.is_ok() {
        let status = if held.borrow().is_some() { ServingStatus::Serving } else { ServingStatus::NotServing };
        health.set_service_status("", status).await;
    }
}

/// Health, and both versions of reflection.
fn discovery(health: HealthReporter) -> Result<Router, StartError> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(skerry_api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let health = tonic_health::server::HealthService::from_health_reporter(health);
    let mut routes = RoutesBuilder::default();
    routes.add_service(tonic_health::pb::health_server::HealthServer::new(health));
    routes
        .add_service(reflection().build_v1().map_err(broken)?)
        .add_service(reflection().build_v1alpha().map_err(broken)?);
    Ok(routes.routes().into_axum_router())
}

async fn listen(
    listener: TcpListener,
    router: Router,
    shutdown: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let server = Server::builder().trace_fn(telemetry::call_span).max_concurrent_streams(4096);
    let mut server = server.timeout(Duration::from_secs(60)).http2_keepalive_interval(Some(Duration::from_secs(20)));
    server.add_routes(Routes::from(router)).serve_with_incoming_shutdown(incoming, shutdown.cancelled_owned()).await
}
