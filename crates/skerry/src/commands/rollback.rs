use anyhow::Result;
use skerry_api::{resource, v1};
use skerry_model::Name;

use super::follow::{self, Follower};
use crate::{
    args::{Global, Wait},
    session::Session,
};

#[derive(clap::Args)]
#[command(
    after_help = "Replica counts stay as they are. `skerry history APP --diff` shows the revisions."
)]
pub struct Args {
    /// The application's name
    app: Name,
    /// The revision to go back to [default: the last one before this that was healthy]
    #[arg(long, value_name = "REVISION", value_parser = clap::value_parser!(i64).range(1..))]
    to: Option<i64>,
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (session, id) = (Session::open(global)?, global.application(&args.app));
    let present = Follower::new(&session, &id).application().await?;
    let name = resource::application(&id);
    let request = v1::RollbackApplicationRequest {
        name,
        revision: args.to.unwrap_or(0),
        ..Default::default()
    };
    let changed = session
        .call(async |client| {
            client
                .applications()
                .rollback_application(request.clone())
                .await
        })
        .await?;

    let mut source = args.to.unwrap_or(0);
    if source == 0 {
        let request = v1::GetRevisionRequest {
            name: resource::revision(&id, changed.revision),
        };
        source = session
            .call(async |client| client.applications().get_revision(request.clone()).await)
            .await?
            .restores;
    }
    let source = if source == 0 {
        "the last healthy revision".into()
    } else {
        format!("revision {source}")
    };
    global.output.print(&changed, || match changed.revision {
        same if same == present.revision => format!("{}: already as in {source}", id.name),
        new => format!("{}: rolled back to {source}, as revision {new}", id.name),
    })?;
    follow::until_ready(&session, &id, &changed, &args.wait).await
}
