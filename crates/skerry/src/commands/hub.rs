//! `skerry serve hub` and `skerry crds`: run the controller that drives Skerry from custom
//! resources, and print the definitions of those resources.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use skerry_hub::{DnsProvider, Inventory, Settings};
use skerry_model::{Name, Namespace};
use skerry_runtime::telemetry;

use crate::{
    api_client::ApiClient, args::Global, client_config::Config, host_name::host_name,
    output::print_line, own_cluster, shutdown::shutdown_signal,
};

#[derive(clap::Args)]
#[command(after_help = "It reaches Skerry as any client does, through --config.")]
pub struct Args {
    /// The cluster that holds the custom resources [default: the one that it runs in, or else kubectl's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// What Skerry records as the manager of its resources. Two hubs need two names
    #[arg(long, default_value = "hub")]
    name: Name,
    /// Where the Secrets that Clusters name are [default: its own namespace]
    #[arg(long, value_name = "NAMESPACE")]
    secret_namespace: Option<Namespace>,
    /// Let resources in this namespace do all that the hub's token can, such as ship CRDs. May be repeated
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',')]
    admin_namespace: Vec<Namespace>,
    /// Import the ClusterProfiles in this namespace
    #[arg(long, value_name = "NAMESPACE", requires = "access_provider")]
    inventory_namespace: Option<Namespace>,
    /// An access provider that profiles may use: a plugin of the cluster-watcher. May be repeated
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        requires = "inventory_namespace"
    )]
    access_provider: Vec<Name>,
    /// Publish PlacementDecisions for each Application and FleetDeployment
    #[arg(long, requires = "inventory_namespace")]
    publish_decisions: bool,
    /// Write external-dns DNSEndpoints to --secret-namespace: route53, with weights, or plain
    #[arg(long, value_name = "PROVIDER", value_parser = PossibleValuesParser::new(["route53", "plain"]).try_map(|name| name.parse::<DnsProvider>()))]
    dns_provider: Option<DnsProvider>,
    /// Work only while holding the Lease skerry-hub-NAME in --secret-namespace, so that there can be several replicas
    #[arg(long)]
    leader_elect: bool,
    /// Where to serve /metrics, /livez and /readyz, as plain HTTP
    #[arg(long, value_name = "ADDRESS")]
    metrics_listen: Option<SocketAddr>,
    #[arg(long, default_value = "text", value_parser = ["text", "json"], value_name = "FORMAT")]
    log_format: String,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let _telemetry = telemetry::start("hub", args.log_format == "json")?;
    let kube = own_cluster::config(args.kubeconfig.as_deref())
        .await
        .and_then(|config| Ok(kube::Client::try_from(config)?))
        .context("cannot use the hub's cluster; give --kubeconfig")?;
    let identity = format!("{}_{}", host_name(), std::process::id());
    let settings = Settings {
        name: args.name,
        home: args
            .secret_namespace
            .map_or_else(|| kube.default_namespace().into(), String::from),
        admin_namespaces: args.admin_namespace,
        inventory: args.inventory_namespace.map(|namespace| Inventory {
            namespace: namespace.into(),
            providers: args.access_provider,
            publishes_decisions: args.publish_decisions,
        }),
        dns_provider: args.dns_provider,
        lease_identity: args.leader_elect.then_some(identity),
        metrics_listen: args.metrics_listen,
    };
    let config = global.config_path()?;
    let connect = move || Ok(ApiClient::new(&Config::load(&config)?)?.into_clients());
    skerry_hub::run(settings, kube, Box::new(connect), shutdown_signal()?).await
}

pub fn print_crds() -> Result<()> {
    print_line(serde_saphyr::to_string_multiple(&skerry_hub::crds::all())?)
}
