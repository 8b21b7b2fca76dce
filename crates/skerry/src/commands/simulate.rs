use anyhow::Result;
use skerry_api::v1::{self, simulate_request::Change};

use crate::{
    args::Global,
    output::{forecast::describe, warn},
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
    show(
        &Session::open(global)?,
        Change::Loss(v1::Loss { clusters, labels }),
        global,
    )
    .await
}

pub async fn show(session: &Session, change: Change, global: &Global) -> Result<()> {
    print(&forecast(session, change).await?, global)
}

pub async fn forecast(session: &Session, change: Change) -> Result<v1::Forecast> {
    let request = v1::SimulateRequest {
        change: Some(change),
    };
    session
        .call(async |client| client.controls().simulate(request.clone()).await)
        .await
}

pub fn print(forecast: &v1::Forecast, global: &Global) -> Result<()> {
    warn(&forecast.warnings);
    global.output.print(forecast, || describe(forecast))
}
