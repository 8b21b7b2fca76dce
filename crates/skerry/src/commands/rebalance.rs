//! `skerry rebalance`: divides an application's replicas among the clusters afresh, regardless of
//! where they run now.

use anyhow::Result;
use skerry_api::{
    resource,
    v1::{self, simulate_request::Change},
};
use skerry_model::Name;

use super::simulate;
use crate::{
    api_client::ApiClient,
    args::{Global, Wait},
    wait,
};

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
    /// Show which replicas would move, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let id = global.application(&args.app);
    let request = v1::RebalanceApplicationRequest {
        name: resource::application(&id),
        etag: String::new(),
    };
    if args.dry_run {
        return simulate::show(&api, Change::Rebalance(request.name), global).await;
    }
    let changed = api
        .call(async |client| {
            client
                .applications()
                .rebalance_application(request.clone())
                .await
        })
        .await?;
    global
        .output
        .print(&changed, || format!("{}: rebalanced", id.name))?;
    wait::until_ready(&api, &id, &changed, &args.wait).await
}
