use anyhow::{Context, Result, ensure};
use skerry_api::{
    resource,
    v1::{self, rollout::Phase, steer_rollout_request::Action},
};
use skerry_model::Name;

use super::follow::{self, Follower};
use crate::{
    args::{Global, Wait},
    session::Session,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let the stage that is waiting begin
    Approve(Args),
    /// Give no further cluster a new revision. Scaling, failover and repair go on
    Pause { app: Name },
    /// End a pause, or try again a rollout that was rolled back
    Resume(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let (app, action, wait, mut news) = match &command {
        Command::Approve(Args { app, wait }) => (app, Action::Approve, Some(wait), String::new()),
        Command::Pause { app } => (app, Action::Pause, None, "rollouts paused".into()),
        Command::Resume(Args { app, wait }) => {
            (app, Action::Resume, Some(wait), "rollouts resumed".into())
        }
    };
    let (session, id) = (Session::open(global)?, global.application(app));
    let mut request = v1::SteerRolloutRequest {
        name: resource::application(&id),
        action: action.into(),
        revision: 0,
        stage: 0,
    };
    if action == Action::Approve {
        let mut follower = Follower::new(&session, &id);
        let application = follower.application().await?;
        ensure!(
            !application.rollout_paused,
            "the rollouts of {app} are paused; `skerry rollout resume {app}` comes first"
        );
        let waiting = follower
            .current(&application)
            .await?
            .rollout
            .filter(|it| it.phase() == Phase::AwaitingApproval);
        let v1::Rollout {
            revision, stage, ..
        } = waiting.with_context(|| format!("{app} has no stage waiting for approval"))?;
        (request.revision, request.stage, news) = (
            revision,
            stage,
            format!("stage {stage} of revision {revision} approved"),
        );
    }
    let changed = session
        .call(async |client| client.applications().steer_rollout(request.clone()).await)
        .await?;
    global.output.print(&changed, || format!("{app}: {news}"))?;
    if let Some(wait) = wait {
        follow::until_ready(&session, &id, &changed, wait).await
    } else {
        Ok(())
    }
}
