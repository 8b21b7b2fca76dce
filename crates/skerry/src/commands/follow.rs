//! Follows one application's status, across broken connections. Progress goes to stderr.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use skerry_api::{
    resource,
    v1::{self, State, rollout::Phase},
};
use skerry_model::{AppId, text};
use tokio::time::timeout;
use tonic::Streaming;

use crate::{
    args::Wait,
    output::{label, status::headline, warn},
    session::{Session, found},
};

/// A status expires without an event, so a quiet watch is opened afresh this often.
const REFRESH: Duration = Duration::from_secs(5);

pub struct Follower<'a> {
    session: &'a Session,
    id: &'a AppId,
    stream: Option<Streaming<v1::WatchStatusesResponse>>,
    shown: String,
}

impl<'a> Follower<'a> {
    pub fn new(session: &'a Session, id: &'a AppId) -> Self {
        Self {
            session,
            id,
            stream: None,
            shown: String::new(),
        }
    }

    /// The status as it now is, or `None` if there is none. It may be the same as the last.
    pub async fn next(&mut self) -> Result<Option<v1::Status>> {
        let parent = resource::application(self.id);
        let request = v1::WatchStatusesRequest {
            parent,
            detail: true,
            ..Default::default()
        };
        loop {
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => {
                    self.session
                        .call(async |client| {
                            client.statuses().watch_statuses(request.clone()).await
                        })
                        .await?
                }
            };
            let Ok(Ok(Some(mut batch))) = timeout(REFRESH, stream.message()).await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            self.stream = Some(stream);
            if batch.position.is_some_and(|position| position.reset)
                || batch.statuses.len() + batch.removed.len() > 0
            {
                return Ok(batch.statuses.pop());
            }
        }
    }

    pub async fn application(&self) -> Result<v1::Application> {
        let request = v1::GetApplicationRequest {
            name: resource::application(self.id),
            include_manifests: false,
        };
        self.session
            .call(async |client| client.applications().get_application(request.clone()).await)
            .await
    }

    /// A status from before the last change would say "ready" of something that is no longer asked for.
    pub async fn current(&mut self, application: &v1::Application) -> Result<v1::Status> {
        let late = format!(
            "there is no status for the last change to {} yet; are all four services up?",
            self.id.name
        );
        let is_current = |status: &v1::Status| {
            status.uid == application.uid && status.generation >= application.generation
        };
        let first = async {
            loop {
                if let Some(status) = self.next().await?.filter(is_current) {
                    break anyhow::Ok(status);
                }
            }
        };
        timeout(Duration::from_secs(15), first)
            .await
            .map_err(|_| anyhow!(late))?
    }

    /// Whether the application with this uid still exists.
    pub async fn exists(&self, uid: &str) -> Result<bool> {
        Ok(found(self.application().await)?.is_some_and(|application| application.uid == uid))
    }

    fn show(&mut self, status: &v1::Status) {
        let line = headline(status);
        if std::mem::replace(&mut self.shown, line) != self.shown {
            eprintln!("{}", self.shown);
        }
    }

    fn timed_out(&self, wait: &Wait) -> anyhow::Error {
        let last = if self.shown.is_empty() {
            "There is no status yet; are all four services up?"
        } else {
            &self.shown
        };
        anyhow!(
            "gave up waiting after {}; Skerry keeps trying. {last}",
            wait.timeout
        )
    }
}

fn applied(status: &v1::Status) -> impl Iterator<Item = &v1::ObjectStatus> {
    status
        .objects
        .iter()
        .filter(|object| object.state() == State::Applied)
}

pub async fn until_ready(
    session: &Session,
    id: &AppId,
    application: &v1::Application,
    wait: &Wait,
) -> Result<()> {
    let mut follower = Follower::new(session, id);
    let ready = async {
        loop {
            let Some(status) = follower
                .next()
                .await?
                .filter(|status| status.uid == application.uid)
            else {
                if follower.exists(&application.uid).await? {
                    continue;
                }
                bail!("{} was deleted meanwhile", id.name);
            };
            match status.state() {
                _ if status.generation < application.generation => {}
                State::Failed => bail!("{} failed: {}", id.name, status.message),
                _ if status
                    .rollout
                    .as_ref()
                    .is_some_and(|it| it.phase() == Phase::AwaitingApproval) =>
                {
                    bail!(
                        "{}: {}",
                        id.name,
                        status.rollout.unwrap_or_default().message
                    )
                }
                State::Deleting => bail!("{} was deleted meanwhile", id.name),
                State::Ready => {
                    follower.show(&status);
                    break Ok(());
                }
                // More may yet be heard of a workload. Of any other object, there is nothing to wait for.
                State::Applied if !applied(&status).any(|object| object.workload) => {
                    follower.show(&status);
                    let objects =
                        text::list_up_to(applied(&status).map(|object| label(&object.object)), 10);
                    warn(&[format!(
                        "not waited for, since there is no sign of health that Skerry understands: {objects}"
                    )]);
                    break Ok(());
                }
                _ => follower.show(&status),
            }
        }
    };
    if !wait.wait {
        return Ok(());
    }
    timeout(wait.timeout.0.unsigned_abs(), ready)
        .await
        .map_err(|_| follower.timed_out(wait))?
}

pub async fn until_gone(
    session: &Session,
    id: &AppId,
    application: &v1::Application,
    wait: &Wait,
    ending: &str,
) -> Result<()> {
    let mut follower = Follower::new(session, id);
    let gone = async {
        loop {
            match follower
                .next()
                .await?
                .filter(|status| status.uid == application.uid)
            {
                Some(status) if status.generation < application.generation => {}
                Some(status) if status.state() == State::Deleting => {
                    let is_halted = |it: &&v1::ClusterStatus| {
                        it.operation == "delete" && it.state() == State::Failed
                    };
                    if let Some(cluster) = status.clusters.iter().find(is_halted) {
                        bail!(
                            "{} was not deleted: {}: {}",
                            id.name,
                            cluster.cluster,
                            cluster.message
                        );
                    }
                    follower.show(&status);
                }
                None if !follower.exists(&application.uid).await? => {
                    eprintln!("{}: {ending}", id.name);
                    break Ok(());
                }
                _ => {}
            }
        }
    };
    if !wait.wait {
        return Ok(());
    }
    timeout(wait.timeout.0.unsigned_abs(), gone)
        .await
        .map_err(|_| follower.timed_out(wait))?
}
