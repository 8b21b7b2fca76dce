//! `skerry simulate`: forecasts what would happen if some clusters were lost. The other commands
//! use the same forecast for `--dry-run`.

use anyhow::Result;
use skerry_api::v1::{self, simulate_request::Change};

use crate::{
    api_client::ApiClient,
    args::Global,
    output::{forecast::describe, warn},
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
    let api = ApiClient::open(global)?;
    show(&api, Change::Loss(v1::Loss { clusters, labels }), global).await
}

/// Asks for a forecast of `change`, and prints it.
pub async fn show(api: &ApiClient, change: Change, global: &Global) -> Result<()> {
    print(&forecast(api, change).await?, global)
}

/// Asks the planner what `change` would do, without making it.
pub async fn forecast(api: &ApiClient, change: Change) -> Result<v1::Forecast> {
    let request = v1::SimulateRequest {
        change: Some(change),
    };
    api.call(async |client| client.controls().simulate(request.clone()).await)
        .await
}

/// Prints a forecast, with its warnings on standard error.
pub fn print(forecast: &v1::Forecast, global: &Global) -> Result<()> {
    warn(&forecast.warnings);
    global.output.print(forecast, || describe(forecast))
}
