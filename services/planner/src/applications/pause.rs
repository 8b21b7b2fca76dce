//! Pauses and resumes the writes of an application's objects to one cluster, or to all.

use skerry_model::{
    AppId, ClusterName,
    access::Caller,
    spec::{
        application::{Application, Paused},
        cause::CauseKind,
    },
};
use skerry_runtime::ServiceError;

use super::{Applications, WriteOptions, refuse_if_deleting};
use crate::{authorship::Change, not_found};

/// Whether writes to the member clusters are to stop, or to start again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PauseAction {
    Pause,
    Resume,
}

impl Applications {
    /// With no `cluster`, the action applies to every cluster.
    pub async fn pause_or_resume(
        &self,
        id: &AppId,
        caller: &Caller,
        action: PauseAction,
        cluster: Option<&ClusterName>,
        options: WriteOptions<'_>,
    ) -> Result<Application, ServiceError> {
        let Some(stored) = self.store.get::<Application>(id).await? else {
            return Err(not_found::application(id));
        };
        // The cluster must exist, unless it is paused already: a pause can be lifted even after its
        // cluster has been removed.
        if let Some(name) = cluster
            && !stored.paused.clusters.contains(name)
        {
            self.fleet.cluster(name).await?;
        }

        self.update(id, caller, options, |application| {
            refuse_if_deleting(application)?;
            let before = application.paused.clone();
            set_paused(application, action, cluster)?;
            if application.paused == before {
                return Ok(None);
            }
            Ok(Some(Change::new(
                CauseKind::Operated,
                describe(action, cluster),
            )))
        })
        .await
    }
}

fn set_paused(
    application: &mut Application,
    action: PauseAction,
    cluster: Option<&ClusterName>,
) -> Result<(), ServiceError> {
    let paused = &mut application.paused;
    let Some(name) = cluster else {
        *paused = Paused {
            everywhere: action == PauseAction::Pause,
            ..Paused::default()
        };
        return Ok(());
    };
    match action {
        PauseAction::Pause if paused.everywhere => {}
        PauseAction::Pause => {
            paused.clusters.insert(name.clone());
        }
        PauseAction::Resume if paused.everywhere => {
            return Err(ServiceError::Precondition(format!(
                "{} is paused everywhere, so resume it with no cluster",
                application.id
            )));
        }
        PauseAction::Resume => {
            paused.clusters.remove(name);
        }
    }
    Ok(())
}

fn describe(action: PauseAction, cluster: Option<&ClusterName>) -> String {
    let verb = match action {
        PauseAction::Pause => "paused",
        PauseAction::Resume => "resumed",
    };
    match cluster {
        Some(name) => format!("{verb} in {name}"),
        None => verb.into(),
    }
}
