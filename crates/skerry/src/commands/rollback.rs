use anyhow::{Result, ensure};
use skerry_api::{resource, v1};
use skerry_model::Name;

use super::follow::{self, Follower};
use crate::{
    args::{Global, Wait},
    session::Session,
};

#[derive(clap::Args)]
#[command(after_help = "Replica counts stay as they are. `skerry history APP --diff` shows the revisions.")]
pub struct Args {
    /// The application's name
    app: Name,
    /// The revision to go back to [default: the last one before this that reached every cluster]
    #[arg(long, value_name = "REVISION")]
    to: Option<i64>,
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (session, id) = (Session::open(global)?, global.application(&args.app));
    let present = Follower::new(&session, &id).application().await?;
    let revision = match args.to {
        Some(revision) => revision,
        None => {
            let request = v1::GetRevisionRequest { name: resource::revision(&id, present.revision) };
            session.call(async |client| client.applications().get_revision(request.clone()).await).await?.follows
        }
    };
    ensure!(args.to.is_some() || revision > 0, "{} has no earlier revision", id.name);
    let request = v1::RollbackApplicationRequest { name: resource::application(&id), revision, ..Default::default() };
    let changed =
        session.call(async |client| client.applications().rollback_application(request.clone()).await).await?;
    global.output.print(&changed, || match changed.revision {
        same if same == present.revision => format!("{}: already as in revision {revision}", id.name),
        new => format!("{}: rolled back to revision {revision}, as revision {new}", id.name),
    })?;
    follow::until_ready(&session, &id, &changed, &args.wait).await
}
