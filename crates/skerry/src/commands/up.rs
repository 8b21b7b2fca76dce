use std::path::PathBuf;

use anyhow::Result;

use crate::{
    local::{Home, Plane, interrupted},
    output::say,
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
    let home = Home::claim(&args.dir)?;
    let mut plane = Plane::start(&home, args.database_url).await?;
    let interrupted = interrupted()?;
    say("Skerry is up, and Ctrl-C stops it. In another shell:")?;
    say(format!(
        "\n  export SKERRY_CONFIG={}",
        shlex::try_quote(&home.config().to_string_lossy())?
    ))?;
    say("  skerry cluster add NAME --kubeconfig FILE")?;
    say("  skerry dashboard")?;
    let outcome = tokio::select! {
        outcome = plane.supervise() => outcome,
        () = interrupted => Ok(()),
    };
    plane.stop().await;
    outcome
}
