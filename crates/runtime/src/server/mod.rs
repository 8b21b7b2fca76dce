//! Runs one or more services in this process, from binding its ports to a graceful shutdown.
//!
//! The process registers in the database as one replica of each of its services. A heartbeat renews
//! its leases on shards, which are the parts of each service's work that fall to it.

mod access_api;
mod database;
mod diagnosis_api;
mod maintenance;
mod pool_sizes;
mod routers;
mod service;
mod sign_in_api;

use std::{pin::pin, sync::Arc, time::Duration};

use skerry_api::{client::Bearer, internal::replica_service_server::ReplicaServiceServer};
use skerry_store::{
    Keyring, Standby, Store,
    leases::{Replica, ReplicaMode},
};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::{database::Database, pool_sizes::PoolSizes, routers::Routers};
pub use self::{
    database::check_database,
    maintenance::run_while_reencrypting,
    service::{Build, Context, Service},
};
use crate::{
    Component, Peers, Probes, Settings, StartError, VERSION,
    api_filter::authenticator::{OidcClient, generate_token, hash_token},
    sharding::{heartbeat::Heartbeat, shard_lease::WorkRunner},
    telemetry::work_health::WorkHealth,
    transport::listener::BoundListener,
};

/// How long the calls in flight get to end, on shutdown.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(20);
/// How long giving up the leases may take. If it fails, they run out by themselves.
const RESIGN_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves until `stop` completes, then hands its work over and finishes the calls in flight.
pub async fn serve(
    mut settings: Settings,
    services: Vec<(Component, Build)>,
    stop: impl Future<Output = ()>,
) -> Result<(), StartError> {
    let mut stop = pin!(stop);
    let mut tasks = JoinSet::new();
    let listeners = Listeners::bind(&settings, &mut tasks).await?;
    let oidc = settings.oidc.take().map(OidcClient::new).transpose()?;
    let probes = Probes::start(settings.metrics_listen, &mut tasks).await?;
    let database = tokio::select! {
        opened = Database::open_when_up(&settings.database, &settings.keys) => opened?,
        () = &mut stop => return Ok(()),
    };

    let components: Vec<Component> = services.iter().map(|(component, _)| *component).collect();
    let mut process = Process {
        mode: watch::Sender::new(initial_mode(&settings)),
        shutdown: CancellationToken::new(),
        tasks,
        probes,
    };
    let (context, heartbeat) =
        process.start_services(&settings, services, database, &listeners.internal)?;
    let standby = process.start_standby(&settings, &context.store)?;
    let routers = Routers::build(
        &settings,
        context,
        components,
        oidc,
        standby,
        &process.probes,
    )?;

    let Listeners { public, internal } = listeners;
    tracing::info!(public = %public.address, internal = %internal.address, "serving");
    let mut servers = JoinSet::new();
    servers.spawn(public.serve(routers.public, process.shutdown.clone()));
    servers.spawn(internal.serve(routers.internal, process.shutdown.clone()));

    // No task ends by itself, so one that does has panicked. Exiting lets a supervisor start the
    // process afresh.
    let outcome = tokio::select! {
        () = stop => Ok(()),
        ended = process.tasks.join_next() => {
            Err(StartError::other(format!("a task ended: {ended:?}")))
        }
        ended = servers.join_next() => {
            Err(StartError::other(format!("a listener ended: {ended:?}")))
        }
    };

    tracing::info!("draining");
    process.mode.send_replace(ReplicaMode::Leaving);
    process.probes.set_ready(false).await;
    sleep(settings.drain_delay).await;
    process.shutdown.cancel();
    _ = timeout(SHUTDOWN_GRACE_PERIOD, servers.join_all()).await;
    process.tasks.shutdown().await;
    _ = timeout(RESIGN_TIMEOUT, heartbeat.resign()).await;
    outcome
}

fn initial_mode(settings: &Settings) -> ReplicaMode {
    if settings.read_only {
        ReplicaMode::Reading
    } else {
        ReplicaMode::Working
    }
}

/// The process's two gRPC listeners, bound but not yet serving.
struct Listeners {
    public: BoundListener,
    internal: BoundListener,
}

impl Listeners {
    async fn bind(settings: &Settings, tasks: &mut JoinSet<()>) -> Result<Self, StartError> {
        let allow_plaintext = settings.allow_plaintext;
        let tls_flags = "--tls-cert and --tls-key";
        let public =
            BoundListener::bind(&settings.public, allow_plaintext, tls_flags, tasks).await?;
        let tls_flags = "--internal-cert, --internal-key and --internal-ca";
        let internal =
            BoundListener::bind(&settings.internal, allow_plaintext, tls_flags, tasks).await?;
        if settings.advertise.is_none() && internal.address.ip().is_unspecified() {
            return Err(StartError::Unreachable(internal.address));
        }
        Ok(Self { public, internal })
    }
}

/// The background tasks of a running process, and the signals that shut it down.
struct Process {
    tasks: JoinSet<()>,
    probes: Probes,
    /// What the heartbeat tells the database of this process's replicas.
    mode: watch::Sender<ReplicaMode>,
    /// Stops the listeners, and ends the streaming replies.
    shutdown: CancellationToken,
}

impl Process {
    /// Spawns the measuring of the standby's lag, if there is a standby.
    fn start_standby(
        &mut self,
        settings: &Settings,
        primary: &Store,
    ) -> Result<Option<Arc<Standby>>, StartError> {
        let Some(url) = &settings.standby_url else {
            return Ok(None);
        };
        let connections = PoolSizes::within(settings.database_connections, 0).calls;
        let password = settings.database.password.as_deref();
        let standby = Arc::new(Standby::new(url, password, connections)?);
        let measured = standby.clone();
        let primary = primary.clone();
        self.tasks
            .spawn(async move { measured.measure_lag(&primary).await });
        Ok(Some(standby))
    }

    /// Builds each service, and spawns its work, the heartbeat and the database's maintenance. The
    /// context that is returned has the services' routes.
    fn start_services(
        &mut self,
        settings: &Settings,
        services: Vec<(Component, Build)>,
        database: Database,
        internal: &BoundListener,
    ) -> Result<(Context, Arc<Heartbeat>), StartError> {
        let workers = if settings.read_only {
            0
        } else {
            services.len() as u32
        };
        let pools = PoolSizes::within(settings.database_connections, workers);
        let store = database.store.with_own_pool(pools.calls);
        let lease_store = store.with_own_pool(pools.leases);

        // The process authenticates to other replicas with this token, whose hash it registers.
        let token = generate_token();
        let bearer = Bearer::new(&token).map_err(StartError::other)?;
        let peers = Peers::new(
            lease_store.clone(),
            bearer,
            internal.tls.clone(),
            self.shutdown.clone(),
        );
        let registration = Replica {
            address: settings
                .advertise
                .clone()
                .unwrap_or_else(|| internal.address.to_string()),
            token_hash: hash_token(&token),
            version: VERSION.into(),
            keys: database
                .keyring
                .iter()
                .flat_map(Keyring::fingerprints)
                .cloned()
                .collect(),
            ..Replica::default()
        };
        let mut heartbeat = Heartbeat::new(lease_store.clone(), peers.clone(), self.probes.clone());

        let mut context = Context {
            store: store.clone(),
            peers,
            keyring: database.keyring,
            public: Default::default(),
            internal: Default::default(),
        };
        let work_health = WorkHealth::default();
        context
            .internal
            .add_service(ReplicaServiceServer::new(work_health.clone()));
        for (component, build) in services {
            let Service { background, work } = build(&mut context)?;
            let lease_watch = heartbeat.register(component, &registration);
            self.tasks.spawn(background);
            if !settings.read_only {
                let runner = WorkRunner {
                    component,
                    store: store.with_own_pool(pools.work),
                    lease_watch,
                    liveness: self.probes.liveness(component),
                    health: work_health.clone(),
                };
                self.tasks.spawn(runner.run(work));
            }
        }

        let heartbeat = Arc::new(heartbeat);
        self.tasks
            .spawn(heartbeat.clone().run(self.mode.subscribe()));
        self.tasks.spawn(maintenance::run(
            store,
            lease_store,
            settings.audit_retention,
        ));
        Ok((context, heartbeat))
    }
}
