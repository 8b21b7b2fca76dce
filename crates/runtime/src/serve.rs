//! Runs one or more services in this process.

use std::{sync::Arc, time::Duration};

use axum::{Router, middleware};
use skerry_api::{
    client::Bearer,
    internal::replica_service_server::ReplicaServiceServer,
    v1::{
        access_service_server::AccessServiceServer,
        diagnosis_service_server::DiagnosisServiceServer,
    },
};
use skerry_store::{
    Keyring, Store,
    leases::{Replica, ReplicaMode},
};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{
    Component, Context, Peers, Service, Settings, StartError, VERSION,
    access_api::Access,
    connections::PoolSizes,
    diagnosis_api::Doctor,
    gate::{self, ApiFilter, Quotas},
    heartbeat::Heartbeat,
    identity::{self, Identities},
    listen::Bound,
    probes::Probes,
    settings::broken,
    term, upkeep,
    work_health::WorkHealth,
};

/// How long calls in flight get to end.
const GRACE: Duration = Duration::from_secs(20);

pub type Build = Box<dyn FnOnce(&mut Context) -> Result<Service, StartError>>;

/// Fails unless the database answers and opens with this key.
pub async fn check_database(url: &str, keys: &[String]) -> Result<(), StartError> {
    Ok(open(url, keys).await.map(drop)?)
}

async fn open(url: &str, keys: &[String]) -> Result<(Store, Option<Keyring>), skerry_store::Error> {
    let store = Store::open(url).await?;
    let vault = if keys.is_empty() {
        None
    } else {
        Some(Keyring::open(&store, keys).await?)
    };
    Ok((store, vault))
}

/// Services may start before their database does, or while it has no connection to spare.
async fn open_when_up(
    url: &str,
    keys: &[String],
) -> Result<(Store, Option<Keyring>), skerry_store::Error> {
    loop {
        match open(url, keys).await {
            Err(error) if error.is_outage() => tracing::warn!(%error, "waiting for the database"),
            opened => return opened,
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Serves until `stop` completes, then hands its work over and finishes the calls in flight.
pub async fn serve(
    settings: Settings,
    services: Vec<(Component, Build)>,
    stop: impl Future<Output = ()>,
) -> Result<(), StartError> {
    let (mut tasks, mut stop) = (JoinSet::new(), std::pin::pin!(stop));
    let public = Bound::new(
        &settings.public,
        settings.allow_plaintext,
        "--tls-cert and --tls-key",
        &mut tasks,
    )
    .await?;
    let flags = "--internal-cert, --internal-key and --internal-ca";
    let internal = Bound::new(
        &settings.internal,
        settings.allow_plaintext,
        flags,
        &mut tasks,
    )
    .await?;
    if settings.advertise.is_none() && internal.address.ip().is_unspecified() {
        return Err(StartError::Unreachable(internal.address));
    }
    let oidc = settings.oidc.map(identity::Oidc::new).transpose()?;
    let probes = Probes::start(settings.metrics_listen, &mut tasks).await?;
    let (mut store, vault) = tokio::select! {
        opened = open_when_up(&settings.database_url, &settings.keys) => opened?,
        () = &mut stop => return Ok(()),
    };

    let workers = if settings.read_only {
        0
    } else {
        services.len() as u32
    };
    let pools = PoolSizes::within(settings.database_connections, workers);
    store = store.with_own_pool(pools.calls);
    let leasing = store.with_own_pool(pools.leases);
    let token = identity::secret();
    let shutdown = CancellationToken::new();
    let peers = Peers::new(
        leasing.clone(),
        Bearer::new(&token).map_err(broken)?,
        internal.tls.clone(),
        shutdown.clone(),
    );
    let me = Replica {
        address: settings
            .advertise
            .unwrap_or_else(|| internal.address.to_string()),
        token_hash: identity::hash(&token),
        version: VERSION.into(),
        keys: vault
            .iter()
            .flat_map(Keyring::fingerprints)
            .cloned()
            .collect(),
        ..Replica::default()
    };
    let duty = watch::Sender::new(if settings.read_only {
        ReplicaMode::Reading
    } else {
        ReplicaMode::Working
    });
    let mut heartbeat = Heartbeat::new(leasing.clone(), peers.clone(), probes.clone());
    let roles = Vec::from_iter(services.iter().map(|(role, _)| *role));
    let mut context = Context {
        store: store.clone(),
        peers: peers.clone(),
        keyring: vault,
        public: Default::default(),
        internal: Default::default(),
    };
    let work_health = WorkHealth::default();
    context
        .internal
        .add_service(ReplicaServiceServer::new(work_health.clone()));
    for (role, build) in services {
        let Service { background, work } = build(&mut context)?;
        let held = heartbeat.enrol(role, &me);
        tasks.spawn(background);
        if !settings.read_only {
            tasks.spawn(term::work(
                role,
                work,
                store.with_own_pool(pools.work),
                held,
                probes.pulse(role),
                work_health.clone(),
            ));
        }
    }
    let (heartbeat, duties) = (Arc::new(heartbeat), duty.subscribe());
    tasks.spawn(heartbeat.clone().run(duties));
    tasks.spawn(upkeep::run(
        store.clone(),
        leasing,
        settings.audit_retention,
    ));

    context.public.add_service(AccessServiceServer::new(Access {
        store: store.clone(),
    }));
    context
        .public
        .add_service(DiagnosisServiceServer::new(Doctor {
            store: store.clone(),
            peers: peers.clone(),
        }));
    let own = context.public.routes().into_axum_router();
    let inward = context
        .internal
        .routes()
        .into_axum_router()
        .reset_fallback()
        .merge(own.clone());
    let inward = inward.layer(middleware::from_fn_with_state(
        (peers.clone(), Semaphore::new(settings.max_calls).into()),
        gate::internal,
    ));
    let gate = ApiFilter {
        identities: Identities::new(store.clone(), settings.bootstrap_token.as_deref(), oidc),
        quotas: Quotas::new(settings.max_calls, settings.max_watches),
        own: reflection()?.reset_fallback().merge(own),
        read_only: settings.read_only,
        roles,
        store,
        peers,
    };
    let outward = skerry_web::router(
        probes.grpc().reset_fallback().merge(gate.router()),
        settings.pages,
        &settings.origins,
    );
    tracing::info!(public = %public.address, internal = %internal.address, "serving");
    let mut servers = JoinSet::from_iter([
        public.serve(outward, shutdown.clone()),
        internal.serve(inward, shutdown.clone()),
    ]);

    // No task ends by itself, so one that does has panicked. Exiting lets a supervisor start afresh.
    let outcome = tokio::select! {
        () = stop => Ok(()),
        ended = tasks.join_next() => Err(broken(format!("a task ended: {ended:?}"))),
        ended = servers.join_next() => Err(broken(format!("a listener ended: {ended:?}"))),
    };
    tracing::info!("draining");
    duty.send_replace(ReplicaMode::Leaving);
    probes.set_ready(false).await;
    sleep(settings.drain_delay).await;
    shutdown.cancel();
    _ = timeout(GRACE, servers.join_all()).await;
    tasks.shutdown().await;
    _ = timeout(Duration::from_secs(2), heartbeat.resign()).await;
    outcome
}

/// Both versions.
fn reflection() -> Result<Router, StartError> {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(skerry_api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(builder().build_v1().map_err(broken)?);
    Ok(routes
        .add_service(builder().build_v1alpha().map_err(broken)?)
        .into_axum_router())
}
