use anyhow::Result;
use skerry_api::{resource, v1};
use skerry_model::Name;

use super::follow;
use crate::{
    args::{Global, Wait},
    session::Session,
};

#[derive(clap::Args)]
#[command(after_help = "Namespaces, CRDs, volumes and claims are left behind, and so is the application's history.")]
pub struct Args {
    /// The application's name
    app: Name,
    /// Succeed even if there is no such application
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (session, id) = (Session::open(global)?, global.application(&args.app));
    let (name, allow_missing) = (resource::application(&id), args.ignore_not_found);
    let request = v1::DeleteApplicationRequest { name, allow_missing, ..Default::default() };
    let deleted = session.call(async |client| client.applications().delete_application(request.clone()).await).await?;
    let news = if deleted.uid.is_empty() { "does not exist" } else { "being deleted" };
    global.output.print(&deleted, || format!("{}: {news}", id.name))?;
    follow::until_gone(&session, &id, &deleted, &args.wait).await
}
