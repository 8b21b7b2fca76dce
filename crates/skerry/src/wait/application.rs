//! Implements `--wait` for an application: waits until it is ready, or until it is deleted.

use anyhow::{Result, anyhow, bail};
use skerry_api::v1::{self, State, rollout::Phase};
use skerry_model::{AppId, text};
use tokio::time::timeout;

use super::status_watch::StatusWatch;
use crate::{
    api_client::{ApiClient, none_if_not_found},
    args::Wait,
    output::{object_label, status::headline, warn},
};

/// With `--wait`, waits until this generation of `application` is ready. It fails if the
/// application fails, is deleted, or has a rollout that needs approval.
pub async fn until_ready(
    api: &ApiClient,
    id: &AppId,
    application: &v1::Application,
    wait: &Wait,
) -> Result<()> {
    if !wait.wait {
        return Ok(());
    }
    let mut waiter = Waiter::new(api, id, application);
    timeout(wait.timeout.0.unsigned_abs(), waiter.until_ready())
        .await
        .map_err(|_| waiter.timed_out(wait))?
}

/// With `--wait`, waits until `application` no longer exists, and then prints `done_message`.
pub async fn until_gone(
    api: &ApiClient,
    id: &AppId,
    application: &v1::Application,
    wait: &Wait,
    done_message: &str,
) -> Result<()> {
    if !wait.wait {
        return Ok(());
    }
    let mut waiter = Waiter::new(api, id, application);
    timeout(wait.timeout.0.unsigned_abs(), waiter.until_gone())
        .await
        .map_err(|_| waiter.timed_out(wait))??;
    eprintln!("{}: {done_message}", id.name);
    Ok(())
}

/// Follows the status of an application that a command has just changed.
struct Waiter<'a> {
    api: &'a ApiClient,
    id: &'a AppId,
    /// The application as the change left it, with the uid and the generation to wait for.
    application: &'a v1::Application,
    watch: StatusWatch<'a>,
    /// The line of progress that was printed last, or an empty string.
    last_line: String,
}

impl<'a> Waiter<'a> {
    fn new(api: &'a ApiClient, id: &'a AppId, application: &'a v1::Application) -> Self {
        Self {
            api,
            id,
            application,
            watch: StatusWatch::new(api, id),
            last_line: String::new(),
        }
    }

    async fn until_ready(&mut self) -> Result<()> {
        let id = self.id;
        loop {
            let Some(status) = self.next_status().await? else {
                if self.exists().await? {
                    continue;
                }
                bail!("{} was deleted meanwhile", id.name);
            };
            if status.generation < self.application.generation {
                continue;
            }
            if status.state() == State::Failed {
                bail!("{} failed: {}", id.name, status.message);
            }
            if let Some(rollout) = &status.rollout
                && rollout.phase() == Phase::AwaitingApproval
            {
                let AppId { namespace, name } = id;
                let advice = format!("run `skerry rollout approve {name} -n {namespace}`");
                bail!("{name}: {}; {advice}", rollout.message);
            }
            if status.state() == State::Deleting {
                bail!("{} was deleted meanwhile", id.name);
            }
            self.print_progress(&status);
            if status.state() == State::Ready {
                return Ok(());
            }
            // `Applied` means that an object exists but shows no sign of health. A workload in that
            // state may yet report its health. Other objects never will, so there is nothing to
            // wait for once only they are left.
            if status.state() == State::Applied
                && !applied_objects(&status).any(|object| object.workload)
            {
                let labels = applied_objects(&status).map(|object| object_label(&object.object));
                let objects = text::list_up_to(labels, 10);
                warn(&[format!(
                    "not waited for, since there is no sign of health that Skerry understands: {objects}"
                )]);
                return Ok(());
            }
        }
    }

    async fn until_gone(&mut self) -> Result<()> {
        loop {
            let Some(status) = self.next_status().await? else {
                if self.exists().await? {
                    continue;
                }
                return Ok(());
            };
            if status.generation < self.application.generation || status.state() != State::Deleting
            {
                continue;
            }
            for cluster in &status.clusters {
                if cluster.operation == "delete" && cluster.state() == State::Failed {
                    bail!(
                        "{} was not deleted: {}: {}",
                        self.id.name,
                        cluster.cluster,
                        cluster.message
                    );
                }
            }
            self.print_progress(&status);
        }
    }

    /// The next status, or `None` if there is none or it is that of another application of the
    /// same name.
    async fn next_status(&mut self) -> Result<Option<v1::Status>> {
        let status = self.watch.next().await?;
        Ok(status.filter(|status| status.uid == self.application.uid))
    }

    /// Whether the application still exists, with the same uid.
    async fn exists(&self) -> Result<bool> {
        let stored = none_if_not_found(self.api.get_application(self.id).await)?;
        Ok(stored.is_some_and(|stored| stored.uid == self.application.uid))
    }

    /// Prints a line about `status`, unless it would repeat the last one.
    fn print_progress(&mut self, status: &v1::Status) {
        let line = headline(status);
        if line != self.last_line {
            eprintln!("{line}");
            self.last_line = line;
        }
    }

    fn timed_out(&self, wait: &Wait) -> anyhow::Error {
        let last = if self.last_line.is_empty() {
            "There is no status yet; are all four services up?"
        } else {
            &self.last_line
        };
        anyhow!(
            "gave up waiting after {}; Skerry keeps trying. {last}",
            wait.timeout
        )
    }
}

/// The objects that were written, and of whose health nothing is known.
fn applied_objects(status: &v1::Status) -> impl Iterator<Item = &v1::ObjectStatus> {
    status
        .objects
        .iter()
        .filter(|object| object.state() == State::Applied)
}
