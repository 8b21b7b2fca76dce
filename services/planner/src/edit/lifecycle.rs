//! Scaling, rebalancing, pausing and deleting an application.

use jiff::Timestamp;
use skerry_api::{convert::application_etag, v1};
use skerry_model::{
    AppId, ClusterName, Invalid, ObjectKey,
    access::Caller,
    application::{Application, Paused},
    assignment::Placement,
    decision::CauseKind,
    text,
};
use skerry_runtime::{ServiceError, request::check_etag};

use super::{author, hooks, missing, refuse_if_deleting, restore};
use crate::Planner;

impl Planner {
    /// Changes an existing application, and stores it if it then differs. `change` returns the cause, if it did anything.
    pub(super) async fn amend(
        &self,
        id: &AppId,
        caller: &Caller,
        etag: &str,
        validate_only: bool,
        change: impl FnOnce(&mut Application) -> Result<Option<(CauseKind, String)>, ServiceError>,
    ) -> Result<Application, ServiceError> {
        let rights = self.rights(caller).await;
        let mut tx = self.store.begin().await?;
        let mut application = tx.lock_application(id).await?.ok_or_else(|| missing(id))?;
        check_etag(
            etag,
            Some(application_etag(&application)),
            format!("application {id}"),
        )?;
        let as_read = application.clone();
        let mut changed = change(&mut application)?;
        if changed.is_none() && application != as_read {
            changed = Some((CauseKind::Updated, "updated".into()));
        }
        author::check(&mut tx, &rights, &application, &[]).await?;
        if let Some((kind, message)) = changed {
            author::record(&mut application, caller, kind, message);
            tx.put_applications(std::slice::from_ref(&application))
                .await?;
        }
        tx.commit_unless(validate_only).await?;
        Ok(application)
    }

    pub(crate) async fn scale(
        &self,
        id: &AppId,
        caller: &Caller,
        request: &v1::ScaleApplicationRequest,
        count: u32,
    ) -> Result<Application, ServiceError> {
        self.amend(
            id,
            caller,
            &request.etag,
            request.validate_only,
            |application| {
                refuse_if_deleting(application)?;
                let claimed =
                    author::claim(application, caller)?.map(|news| (CauseKind::Operated, news));
                let key = find_workload(application, &request.workload)?;
                if application.autoscaled.contains(&key) {
                    return Err(ServiceError::Precondition(format!(
                        "an autoscaler sets the count of {}; change its bounds",
                        key.label()
                    )));
                }
                let former = application
                    .replicas
                    .insert(key.clone(), count)
                    .unwrap_or_default();
                let was_inherited = application.inherited.remove(&key).is_some();
                if former == count && !was_inherited {
                    return Ok(claimed);
                }
                application.scaled.insert(key.clone());
                let from = if former == count {
                    String::new()
                } else {
                    format!(" from {former}")
                };
                Ok(Some((
                    CauseKind::Scaled,
                    format!("{} scaled{from} to {count}", key.label()),
                )))
            },
        )
        .await
    }

    pub(crate) async fn rebalance(
        &self,
        id: &AppId,
        caller: &Caller,
        etag: &str,
    ) -> Result<Application, ServiceError> {
        self.amend(id, caller, etag, false, |application| {
            refuse_if_deleting(application)?;
            application.rebalanced = application.generation.next();
            Ok(Some((CauseKind::Operated, "rebalanced".into())))
        })
        .await
    }

    /// Pauses or resumes one cluster, or all.
    pub(crate) async fn set_paused(
        &self,
        id: &AppId,
        caller: &Caller,
        (cluster, pause): (Option<ClusterName>, bool),
        etag: &str,
        validate_only: bool,
    ) -> Result<Application, ServiceError> {
        let known = self
            .store
            .get::<Application>(id)
            .await?
            .ok_or_else(|| missing(id))?
            .paused
            .clusters;
        if let Some(name) = cluster.as_ref().filter(|name| !known.contains(name)) {
            self.cluster(name).await?;
        }
        self.amend(id, caller, etag, validate_only, |application| {
            refuse_if_deleting(application)?;
            let (before, paused) = (application.paused.clone(), &mut application.paused);
            match &cluster {
                None => {
                    *paused = Paused {
                        everywhere: pause,
                        ..Paused::default()
                    }
                }
                Some(_) if paused.everywhere && pause => {}
                Some(_) if paused.everywhere => {
                    return Err(ServiceError::Precondition(format!(
                        "{id} is paused everywhere, so resume it with no cluster"
                    )));
                }
                Some(name) if pause => _ = paused.clusters.insert(name.clone()),
                Some(name) => _ = paused.clusters.remove(name),
            }
            let place = cluster
                .as_ref()
                .map(|name| format!(" in {name}"))
                .unwrap_or_default();
            let message = format!("{}{place}", if pause { "paused" } else { "resumed" });
            Ok((before != *paused).then_some((CauseKind::Operated, message)))
        })
        .await
    }

    pub(crate) async fn delete(
        &self,
        id: &AppId,
        caller: &Caller,
        request: &v1::DeleteApplicationRequest,
    ) -> Result<Application, ServiceError> {
        let placement = self.store.get::<Placement>(id).await?;
        let restored = restore::Deletion {
            findings: self.store.differences(id).await?,
            placement: placement.as_ref(),
        };
        if let Some(findings) = &restored.findings {
            let rights = self.rights(caller).await;
            rights
                .check_differences(&mut self.store.begin().await?, id, &findings.differences)
                .await?;
        }
        self.amend(
            id,
            caller,
            &request.etag,
            request.validate_only,
            |application| {
                author::claim(application, caller)?;
                if request.orphan && request.purge {
                    return Err(Invalid::at("purge", "give orphan or purge, and not both").into());
                }
                if application.paused.anywhere() {
                    return Err(ServiceError::Precondition(format!(
                        "{id} is paused, so nothing can be removed; resume it first"
                    )));
                }
                let message = if application.delete_time.is_none() {
                    application.delete_time = Some(Timestamp::now());
                    application.orphan = request.orphan;
                    application.purge = request.purge;
                    application.skip_hooks = request.skip_hooks;
                    if request.orphan {
                        "deleted, leaving its objects"
                    } else {
                        "deleted"
                    }
                } else if request.orphan && !application.orphan {
                    // A deletion that is stuck may still be turned into letting go. The reverse would be a surprise.
                    application.orphan = true;
                    application.purge = false;
                    "deleted, leaving its objects"
                } else if request.skip_hooks && !application.skip_hooks {
                    application.skip_hooks = true;
                    "deleted, without its hooks"
                } else if restored.ends_suspension(application) {
                    "deleted"
                } else if placement.as_ref().is_some_and(hooks::has_failed_hook) {
                    hooks::ask_for_retry(application);
                    "deleted, running its failed hooks again"
                } else {
                    return Ok(None);
                };
                let more = restored.choose(application)?;
                Ok(Some((CauseKind::Deleted, format!("{message}{more}"))))
            },
        )
        .await
    }
}

fn find_workload(application: &Application, given: &str) -> Result<ObjectKey, Invalid> {
    let in_full = |key: &ObjectKey| format!("{}/{}/{}", key.kind(), key.namespace(), key.name());
    let spellings = |key: &ObjectKey| [String::new(), key.name().into(), key.label(), in_full(key)];
    let all = || application.replicas.keys();
    let matching = Vec::from_iter(all().filter(|key| {
        spellings(key)
            .iter()
            .any(|name| name.eq_ignore_ascii_case(given))
    }));
    let fault = match matching.as_slice() {
        [only] => return Ok((*only).clone()),
        [] if application.replicas.is_empty() => {
            "the application has no workload with a replica count".into()
        }
        [] => format!(
            "there is no {given:?}; the workloads are {}",
            text::list_up_to(all().map(ObjectKey::label), 12)
        ),
        _ if given.is_empty() => format!(
            "say which of {}",
            text::list_up_to(all().map(ObjectKey::label), 12)
        ),
        _ => format!(
            "say which of {}",
            text::list_up_to(matching.into_iter().map(in_full), 12)
        ),
    };
    Err(Invalid::at("workload", fault))
}
