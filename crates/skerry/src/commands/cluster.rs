use std::path::PathBuf;

use anyhow::Result;
use skerry_api::{FieldMask, resource, v1};
use skerry_model::ClusterName;

use crate::{args::Global, input::kubeconfig, session::Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a cluster to the fleet. Nothing is installed in it
    #[command(mut_arg("kubeconfig", |arg| arg.required(true)))]
    Add(Settings),
    /// Change a cluster's credential or description. What is not given stays as it is
    Update(Settings),
    /// Take a cluster out of the fleet. What runs in it is left running
    Remove { name: ClusterName },
}

#[derive(clap::Args)]
pub struct Settings {
    name: ClusterName,
    /// A kubeconfig with a token or a client certificate
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to take from it, if not the current one
    #[arg(long, requires = "kubeconfig")]
    context: Option<String>,
    /// A label for policies to select on; KEY- removes one
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label, value_delimiter = ',')]
    labels: Vec<(String, Option<String>)>,
    /// Such as aws
    #[arg(long)]
    provider: Option<String>,
    /// Such as eu-west-1
    #[arg(long)]
    region: Option<String>,
    /// The zones that it has nodes in
    #[arg(long, alias = "zone", value_delimiter = ',', num_args = 0..=1)]
    zones: Option<Vec<String>>,
    /// The address ranges that it uses
    #[arg(long, alias = "network", value_name = "CIDRS", value_delimiter = ',', num_args = 0..=1)]
    networks: Option<Vec<String>>,
    /// Each KEY[=VALUE][:EFFECT]. They keep away applications that do not tolerate them
    #[arg(long, alias = "taint", value_delimiter = ',', num_args = 0..=1)]
    taints: Option<Vec<String>>,
    /// The most applications that it takes
    #[arg(long, value_name = "COUNT")]
    max_applications: Option<u32>,
    /// It has a node autoscaler, so it takes what fits nowhere at present
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    elastic: Option<bool>,
}

fn label(text: &str) -> Result<(String, Option<String>), &'static str> {
    let set = text.split_once('=').map(|(key, value)| (key.into(), Some(value.into())));
    set.or_else(|| Some((text.strip_suffix('-')?.into(), None))).ok_or("expected KEY=VALUE")
}

fn taint(text: String) -> v1::Taint {
    let (pair, effect) = text.split_once(':').unwrap_or((&text, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    v1::Taint { key: key.into(), value: value.into(), effect: effect.into() }
}

impl Settings {
    fn onto(self, mut cluster: v1::Cluster) -> Result<v1::Cluster> {
        for (key, value) in self.labels {
            match value {
                Some(value) => cluster.labels.insert(key, value),
                None => cluster.labels.remove(&key),
            };
        }
        let spec = cluster.spec.unwrap_or_default();
        cluster.spec = Some(v1::ClusterSpec {
            provider: self.provider.unwrap_or(spec.provider),
            region: self.region.unwrap_or(spec.region),
            zones: self.zones.unwrap_or(spec.zones),
            taints: self.taints.map_or(spec.taints, |taints| taints.into_iter().map(taint).collect()),
            networks: self.networks.unwrap_or(spec.networks),
            max_applications: self.max_applications.or(spec.max_applications),
            elastic: self.elastic.unwrap_or(spec.elastic),
        });
        let credential = self.kubeconfig.map(|path| kubeconfig::credential(&path, self.context.as_deref()));
        Ok(v1::Cluster { credential: credential.transpose()?, ..cluster })
    }
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    match command {
        Command::Add(settings) => {
            let name = settings.name.to_string();
            let cluster = Some(settings.onto(v1::Cluster::default())?);
            let request = v1::CreateClusterRequest { cluster_id: name.clone(), cluster, validate_only: false };
            let added = session.call(async |client| client.clusters().create_cluster(request.clone()).await).await?;
            let version = added.health.clone().unwrap_or_default().kubernetes_version;
            global.output.print(&added, || format!("cluster {name} added (Kubernetes {version})"))
        }
        Command::Update(settings) => {
            let name = settings.name.clone();
            let request = v1::GetClusterRequest { name: resource::cluster(&name) };
            let present = session.call(async |client| client.clusters().get_cluster(request.clone()).await).await?;
            let cluster = settings.onto(present)?;
            let paths = ["labels", "spec"].into_iter().chain(cluster.credential.as_ref().map(|_| "credential"));
            let update_mask = Some(FieldMask { paths: paths.map(Into::into).collect() });
            let request = v1::UpdateClusterRequest { cluster: Some(cluster), update_mask, validate_only: false };
            let updated = session.call(async |client| client.clusters().update_cluster(request.clone()).await).await?;
            global.output.print(&updated, || format!("cluster {name} updated"))
        }
        Command::Remove { name } => {
            let request = v1::DeleteClusterRequest { name: resource::cluster(&name), ..Default::default() };
            session.call(async |client| client.clusters().delete_cluster(request.clone()).await).await?;
            global
                .output
                .print(&serde_json::json!({}), || format!("cluster {name} removed; what runs in it is left running"))
        }
    }
}
