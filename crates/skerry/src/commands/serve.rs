//! `skerry serve`: turns flags and the files that they name into the settings of one service, or of
//! all four, and runs until a signal stops the process.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use skerry_cluster_watcher::Plugins;
use skerry_model::{
    input::{documents, invalid},
    kubernetes::duration::Duration,
};
use skerry_runtime::{
    Build, Component, DatabaseSettings, Listener, OidcSettings, Settings, TlsFiles, telemetry,
};

use crate::{
    host_name::host_name,
    secret_file::{read_secrets, read_text, read_token},
    shutdown::shutdown_signal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Probe and watch the members
    ClusterWatcher(Args),
    /// Decide where replicas go
    Planner(Args),
    /// Write to the members
    Reconciler(Args),
    /// Merge what the members report
    StatusAggregator(Args),
    /// Those four in one process
    All(Args),
    /// Drive Skerry from custom resources in a Kubernetes cluster
    Hub(super::hub::Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Such as postgres://skerry:PASSWORD@db.example.com/skerry. Of several hosts, a:5432,b:5432, the primary is used
    #[arg(
        long,
        env = "SKERRY_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: String,
    /// Holds the password, in place of the URL
    #[arg(long, value_name = "FILE")]
    database_password_file: Option<PathBuf>,
    /// For one connection, which listens for notifications, if --database-url is that of a transaction pooler
    #[arg(
        long,
        env = "SKERRY_DATABASE_LISTEN_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_listen_url: Option<String>,
    /// A Postgres standby to answer reads from, while it is at most 5 s behind
    #[arg(
        long,
        env = "SKERRY_DATABASE_STANDBY_URL",
        hide_env_values = true,
        requires = "read_only",
        value_name = "URL"
    )]
    database_standby_url: Option<String>,
    /// The most connections that this process opens to Postgres [default: 15, or 27 for `all`]
    #[arg(long, value_parser = clap::value_parser!(u32).range(4..=1000), value_name = "COUNT", allow_negative_numbers = true)]
    database_connections: Option<u32>,
    /// Holds the encryption key, which the planner and the cluster-watcher need. Former keys go on further lines
    #[arg(long, env = "SKERRY_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Take no leases: answer reads, and pass other calls on
    #[arg(long)]
    read_only: bool,
    /// The programs that the cluster-watcher may run to get tokens for members
    #[arg(long, value_name = "FILE")]
    credential_plugins: Option<PathBuf>,
    #[arg(long, default_value = "text", value_parser = ["text", "json"], value_name = "FORMAT")]
    log_format: String,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    callers: Callers,
}

// The flags for the addresses that a service listens on, and their TLS.
#[derive(clap::Args)]
#[command(next_help_heading = "Listeners")]
struct Network {
    /// Where to serve the public API and the dashboard
    #[arg(long, default_value = "127.0.0.1:7400", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// Its certificate chain. This and the other certificate files are read again when they change
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Where to serve the other services
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDRESS")]
    internal_listen: SocketAddr,
    /// Where the other services reach this one, if not at --internal-listen. With no host, this machine's name is used
    #[arg(long, env = "SKERRY_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// For mutual TLS between services: a certificate for the name skerry.internal, as server and as client
    #[arg(long, requires_all = ["internal_key", "internal_ca"], value_name = "FILE")]
    internal_cert: Option<PathBuf>,
    #[arg(long, requires = "internal_cert", value_name = "FILE")]
    internal_key: Option<PathBuf>,
    /// The authorities of the other services' certificates
    #[arg(long, requires = "internal_cert", value_name = "FILE")]
    internal_ca: Option<PathBuf>,
    /// Listen beyond loopback without TLS
    #[arg(long)]
    allow_plaintext: bool,
    /// Let the pages of this site call the API from a browser, such as https://grafana.example.com. May be repeated
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    cors_origin: Vec<skerry_web::Origin>,
    /// Where to serve /metrics, /livez and /readyz, as plain HTTP
    #[arg(long, value_name = "ADDRESS")]
    metrics_listen: Option<SocketAddr>,
    /// How long to go on taking calls after SIGTERM, while load balancers turn away
    #[arg(long, default_value = "0s", value_name = "DURATION")]
    drain_delay: Duration,
}

// The flags for how callers are authenticated, limited and audited.
#[derive(clap::Args)]
#[command(next_help_heading = "Callers")]
struct Callers {
    /// Holds the bootstrap token, whose bearer is an admin
    #[arg(long, env = "SKERRY_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Accept the ID tokens of this OpenID Connect provider
    #[arg(long, requires = "oidc_audience", value_name = "URL")]
    oidc_issuer: Option<String>,
    /// The client id that they must be for
    #[arg(long, requires = "oidc_issuer", value_name = "ID")]
    oidc_audience: Option<String>,
    /// Holds that client's secret, if the provider needs one for a sign-in
    #[arg(long, requires = "oidc_issuer", value_name = "FILE")]
    oidc_client_secret_file: Option<PathBuf>,
    /// What a sign-in asks for [default: those of email, profile, groups and offline_access that the provider lists]
    #[arg(
        long,
        requires = "oidc_issuer",
        value_name = "SCOPES",
        value_delimiter = ','
    )]
    oidc_scopes: Vec<String>,
    #[arg(
        long,
        default_value = "sub",
        requires = "oidc_issuer",
        value_name = "CLAIM"
    )]
    oidc_user_claim: String,
    #[arg(
        long,
        default_value = "groups",
        requires = "oidc_issuer",
        value_name = "CLAIM"
    )]
    oidc_groups_claim: String,
    /// The authorities of the provider's certificate, if not the system's
    #[arg(long, requires = "oidc_issuer", value_name = "FILE")]
    oidc_ca: Option<PathBuf>,
    /// Calls in hand at once, of which one caller may have a quarter. More are refused
    #[arg(long, default_value = "512", value_parser = clap::value_parser!(u32).range(1..=1_000_000), value_name = "COUNT", allow_negative_numbers = true)]
    max_calls: u32,
    /// The same, for open watches
    #[arg(long, default_value = "8192", value_parser = clap::value_parser!(u32).range(1..=1_000_000), value_name = "COUNT", allow_negative_numbers = true)]
    max_watches: u32,
    /// How long the audit log is kept
    #[arg(long, default_value = "366d", value_name = "DURATION")]
    audit_retention: Duration,
}

/// Reads the file of credential plugins. An empty file allows none.
fn read_plugins(path: &Path) -> Result<Plugins> {
    let documents = documents::read_values(&std::fs::read(path)?)?;
    ensure!(documents.len() <= 1, "expected one document");
    match documents.first() {
        Some(document) => Ok(invalid::typed(&document.value)?),
        None => Ok(Plugins::default()),
    }
}

/// A listener, which uses TLS if it is given a certificate and its key.
fn listener(
    address: SocketAddr,
    certificate_and_key: Option<(PathBuf, PathBuf)>,
    authority: Option<PathBuf>,
) -> Listener {
    Listener {
        address,
        tls: certificate_and_key.map(|(certificate, key)| TlsFiles {
            certificate,
            key,
            authority,
        }),
    }
}

pub async fn run(command: Command, global: &crate::args::Global) -> Result<()> {
    match command {
        Command::ClusterWatcher(args) => serve(Some(Component::ClusterWatcher), args).await,
        Command::Planner(args) => serve(Some(Component::Planner), args).await,
        Command::Reconciler(args) => serve(Some(Component::Reconciler), args).await,
        Command::StatusAggregator(args) => serve(Some(Component::StatusAggregator), args).await,
        Command::All(args) => serve(None, args).await,
        Command::Hub(args) => super::hub::run(args, global).await,
    }
}

/// Runs the service `only`, or all four if that is `None`.
async fn serve(only: Option<Component>, args: Args) -> Result<()> {
    let log_as_json = args.log_format == "json";
    let plugins_file = args.credential_plugins.clone();
    let settings = read_settings(args)?;
    let plugins = match &plugins_file {
        Some(path) => read_plugins(path).with_context(|| path.display().to_string())?,
        None => Plugins::default(),
    };
    let mut services: Vec<(Component, Build)> = vec![
        (
            Component::ClusterWatcher,
            Box::new(|context| skerry_cluster_watcher::build(context, plugins)),
        ),
        (Component::Planner, Box::new(skerry_planner::build)),
        (Component::Reconciler, Box::new(skerry_reconciler::build)),
        (
            Component::StatusAggregator,
            Box::new(skerry_status_aggregator::build),
        ),
    ];
    services.retain(|(component, _)| only.is_none_or(|only| only == *component));
    let _telemetry = telemetry::start(only.map_or("all", Component::name), log_as_json)?;
    // Each watch on a member is a connection, and the usual soft limit of 1,024 open files would
    // run out at little over a hundred members.
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
    Ok(skerry_runtime::serve(settings, services, shutdown_signal()?).await?)
}

/// Builds the settings that all services share, and reads the token and key files for them.
fn read_settings(args: Args) -> Result<Settings> {
    let Args {
        network, callers, ..
    } = args;
    let client_secret = read_password(callers.oidc_client_secret_file.as_deref())?;
    let mut advertise = network.advertise;
    if let Some(address) = &mut advertise
        && address.starts_with(':')
    {
        address.insert_str(0, &host_name());
    }
    Ok(Settings {
        database: DatabaseSettings {
            url: args.database_url,
            listen_url: args.database_listen_url,
            password: read_password(args.database_password_file.as_deref())?,
        },
        standby_url: args.database_standby_url,
        bootstrap_token: callers.token_file.as_deref().map(read_token).transpose()?,
        oidc: callers
            .oidc_issuer
            .zip(callers.oidc_audience)
            .map(|(issuer, audience)| OidcSettings {
                issuer,
                audience,
                client_secret,
                scopes: callers.oidc_scopes,
                user_claim: callers.oidc_user_claim,
                groups_claim: callers.oidc_groups_claim,
                authority: callers.oidc_ca,
            }),
        keys: match &args.key_file {
            Some(path) => read_secrets(path)?,
            None => Vec::new(),
        },
        public: listener(network.listen, network.tls_cert.zip(network.tls_key), None),
        internal: listener(
            network.internal_listen,
            network.internal_cert.zip(network.internal_key),
            network.internal_ca,
        ),
        advertise,
        metrics_listen: network.metrics_listen,
        allow_plaintext: network.allow_plaintext,
        origins: network.cors_origin,
        pages: crate::dashboard_assets::DASHBOARD,
        database_connections: args.database_connections,
        read_only: args.read_only,
        drain_delay: network.drain_delay.0.unsigned_abs(),
        max_calls: callers.max_calls as usize,
        max_watches: callers.max_watches as usize,
        audit_retention: callers.audit_retention.0.unsigned_abs(),
    })
}

/// Reads a secret that another system has chosen, and that may so have any length.
fn read_password(path: Option<&Path>) -> Result<Option<String>> {
    let text = path.map(read_text).transpose()?;
    Ok(text.map(|text| text.trim_end_matches(['\r', '\n']).to_owned()))
}
