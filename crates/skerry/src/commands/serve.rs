use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use skerry_runtime::{Build, Role, Settings, telemetry};

use crate::local::interrupted;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = PossibleValuesParser::new(Role::ALL.map(Role::name).into_iter().chain(["all"])))]
    service: String,
    /// Such as postgres://skerry:PASSWORD@db.example.com/skerry
    #[arg(long, env = "SKERRY_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: String,
    /// Holds the token that clients must present
    #[arg(long, env = "SKERRY_TOKEN_FILE", value_name = "FILE")]
    token_file: PathBuf,
    /// Holds the encryption key, which the planner and the cluster-watcher need
    #[arg(long, env = "SKERRY_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Where to serve the public API
    #[arg(long, default_value = "127.0.0.1:7400", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// Where to serve the other services
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDRESS")]
    internal_listen: SocketAddr,
    /// Where the other services reach this one, if not at --internal-listen
    #[arg(long, env = "SKERRY_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Listen beyond loopback, although traffic is not encrypted
    #[arg(long)]
    allow_plaintext: bool,
}

fn build(role: Role) -> Build {
    match role {
        Role::ClusterWatcher => skerry_cluster_watcher::build,
        Role::Planner => skerry_planner::build,
        Role::Reconciler => skerry_reconciler::build,
        Role::StatusAggregator => skerry_status_aggregator::build,
    }
}

fn secret(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let secret = text.trim();
    ensure!(
        secret.len() >= 32 && secret.chars().all(|c| c.is_ascii_graphic()),
        "{}: expected one line of 32 or more ASCII characters; `openssl rand -hex 32` makes one",
        path.display()
    );
    Ok(secret.into())
}

pub async fn run(args: Args) -> Result<()> {
    let Args { service, database_url, token_file, key_file, listen, internal_listen, advertise, allow_plaintext } =
        args;
    let (token, key) = (secret(&token_file)?, key_file.as_deref().map(secret).transpose()?);
    let settings = Settings { database_url, token, key, listen, internal_listen, advertise, allow_plaintext };
    let roles = Role::ALL.into_iter().filter(|role| service == "all" || service == role.name());
    let services = Vec::from_iter(roles.map(|role| (role, build(role))));
    let _telemetry = telemetry::start(&service)?;
    Ok(skerry_runtime::serve(settings, &services, interrupted()?).await?)
}
