use anyhow::Result;
use skerry_api::{
    resource,
    v1::{self, simulate_request::Change},
};
use skerry_model::Name;

use super::{follow, simulate};
use crate::{
    args::{Global, Wait},
    session::Session,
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
    let (session, id) = (Session::open(global)?, global.application(&args.app));
    let request = v1::RebalanceApplicationRequest {
        name: resource::application(&id),
        etag: String::new(),
    };
    if args.dry_run {
        return simulate::show(&session, Change::Rebalance(request.name), global).await;
    }
    let changed = session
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
    follow::until_ready(&session, &id, &changed, &args.wait).await
}
