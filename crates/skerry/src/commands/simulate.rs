use anyhow::Result;
use skerry_api::v1::{self, simulate_request::Change};

use crate::{
    args::Global,
    output::{forecast, warn},
    session::Session,
};

#[derive(clap::Args)]
#[command(after_help = "To look ahead at a change of your own, give it --dry-run.")]
pub struct Args {
    /// A cluster's name, or KEY=VALUE for its region, provider or a label. It may be repeated
    #[arg(long, required = true, value_delimiter = ',', value_name = "CLUSTERS")]
    lose: Vec<String>,
}

pub async fn run(Args { lose }: Args, global: &Global) -> Result<()> {
    let (labels, clusters) = lose.into_iter().partition(|given| given.contains('='));
    show(&Session::open(global)?, Change::Loss(v1::Loss { clusters, labels }), global).await
}

pub async fn show(session: &Session, change: Change, global: &Global) -> Result<()> {
    let request = v1::SimulateRequest { change: Some(change) };
    let found = session.call(async |client| client.controls().simulate(request.clone()).await).await?;
    warn(&found.warnings);
    global.output.print(&found, || forecast::describe(&found))
}
