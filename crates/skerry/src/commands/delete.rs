use anyhow::Result;
use skerry_api::{resource, v1};
use skerry_model::Name;

use super::follow;
use crate::{
    args::{Global, Wait},
    session::Session,
};

#[derive(clap::Args)]
#[command(
    after_help = "Namespaces, CRDs, volumes and claims are left behind, and so is the application's history."
)]
pub struct Args {
    /// The application's name
    app: Name,
    /// Succeed even if there is no such application
    #[arg(long)]
    ignore_not_found: bool,
    /// Leave every object running, and no longer Skerry's
    #[arg(long)]
    orphan: bool,
    /// Delete the Namespaces, CRDs, volumes and claims among its manifests too, with all that they hold. One that another
    /// application needs stays
    #[arg(long, conflicts_with = "orphan")]
    purge: bool,
    /// Run no pre-delete or post-delete hooks
    #[arg(long)]
    no_hooks: bool,
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (session, id) = (Session::open(global)?, global.application(&args.app));
    let (name, allow_missing) = (resource::application(&id), args.ignore_not_found);
    let request = v1::DeleteApplicationRequest {
        name,
        allow_missing,
        orphan: args.orphan,
        purge: args.purge,
        skip_hooks: args.no_hooks,
        ..Default::default()
    };
    let deleted = session
        .call(async |client| {
            client
                .applications()
                .delete_application(request.clone())
                .await
        })
        .await?;
    let news = if deleted.uid.is_empty() {
        "does not exist"
    } else if args.orphan {
        "letting go of its objects"
    } else {
        "being deleted"
    };
    global
        .output
        .print(&deleted, || format!("{}: {news}", id.name))?;
    let ending = if args.orphan {
        "no longer Skerry's; its objects are left running"
    } else {
        "deleted"
    };
    follow::until_gone(&session, &id, &deleted, &args.wait, ending).await
}
