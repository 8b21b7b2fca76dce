//! `skerry up`: runs Postgres and the four services on this machine until a signal stops them.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    local_control_plane::{LocalControlPlane, StateDir},
    output::print_line,
    shutdown::shutdown_signal,
};

#[derive(clap::Args)]
pub struct Args {
    /// Where to keep the data, the key, the logs and config.yaml. It survives restarts
    #[arg(long)]
    dir: PathBuf,
    /// Use this database, instead of a private Postgres
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
}

pub async fn run(args: Args) -> Result<()> {
    let state_dir = StateDir::lock(&args.dir)?;
    let mut control_plane = LocalControlPlane::start(&state_dir, args.database_url).await?;
    let shutdown = shutdown_signal()?;
    print_line("Skerry is up, and Ctrl-C stops it. In another shell:")?;
    print_line(format!(
        "\n  export SKERRY_CONFIG={}",
        shlex::try_quote(&state_dir.config_path().to_string_lossy())?
    ))?;
    print_line("  skerry cluster add NAME --kubeconfig FILE")?;
    print_line("  skerry dashboard")?;
    let outcome = tokio::select! {
        outcome = control_plane.supervise() => outcome,
        () = shutdown => Ok(()),
    };
    control_plane.stop().await;
    outcome
}
