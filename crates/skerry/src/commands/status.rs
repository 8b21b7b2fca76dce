use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Zoned;
use skerry_api::v1;
use skerry_model::Name;

use super::follow::Follower;
use crate::{
    args::Global,
    output::status::{detail, document, fleet, headline},
    session::Session,
};

#[derive(clap::Args)]
pub struct Args {
    /// The application's name. Without one, a summary of the fleet, over all namespaces
    app: Option<Name>,
    /// Keep printing changes
    #[arg(short, long, requires = "app")]
    watch: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    let Some(name) = args.app else {
        let summary = session
            .call(async |client| client.statuses().get_fleet_summary(v1::GetFleetSummaryRequest::default()).await)
            .await?;
        return global.output.print(&summary, || fleet(&summary));
    };
    let id = global.application(&name);
    let mut follower = Follower::new(&session, &id);
    let application = follower.application().await?;
    // A status from before the last change would say "ready" of something that is no longer asked for.
    let current = |status: &v1::Status| status.uid == application.uid && status.generation >= application.generation;
    let first = async {
        loop {
            if let Some(status) = follower.next().await?.filter(current) {
                break anyhow::Ok(status);
            }
        }
    };
    let late = || format!("there is no status for the last change to {name} yet; are all four services up?");
    let mut shown = tokio::time::timeout(Duration::from_secs(15), first).await.ok().with_context(late)??;
    global
        .output
        .print(&document(&shown), || detail(&shown) + if args.watch { "\n\nWatching for changes:" } else { "" })?;
    while args.watch
        && let Some(status) = follower.next().await?
    {
        if (status.update_time, status.state) != (shown.update_time, shown.state) {
            let line = || format!("{}  {}", Zoned::now().strftime("%T"), headline(&status));
            global.output.print(&document(&status), line)?;
            shown = status;
        }
    }
    if args.watch {
        eprintln!("{name}: deleted");
    }
    Ok(())
}
