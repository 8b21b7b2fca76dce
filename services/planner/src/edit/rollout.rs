//! Steering a rollout, and going back to an earlier revision.

use skerry_api::{
    convert::application_etag,
    v1::{self, steer_rollout_request::Action},
};
use skerry_kinds::counts::{self, ApplyInput};
use skerry_model::{
    AppId, Invalid, RevisionNumber,
    access::Caller,
    application::{Application, Revision},
    assignment::Placement,
    decision::CauseKind,
    rollout::RolloutPhase,
};
use skerry_placement::LabelKeys;
use skerry_runtime::{ServiceError, request::check_etag};

use super::{author, hooks, missing, refuse_if_deleting};
use crate::{Planner, contents};

impl Planner {
    pub(crate) async fn steer(
        &self,
        id: &AppId,
        caller: &Caller,
        request: &v1::SteerRolloutRequest,
    ) -> Result<Application, ServiceError> {
        let placement = self.store.get::<Placement>(id).await?;
        let retries_hooks = request.action() == Action::Resume
            && placement.as_ref().is_some_and(hooks::has_failed_hook);
        let rollout = placement.and_then(|placement| placement.assignments.rollout);
        let at = |phase| {
            rollout
                .as_ref()
                .filter(|rollout| rollout.status.phase == phase)
        };
        self.amend(id, caller, "", false, |application| {
            refuse_if_deleting(application)?;
            let (before, steering) = (
                application.rollout_control,
                &mut application.rollout_control,
            );
            let message = match request.action() {
                Action::Unspecified => return Err(Invalid::at("action", "required").into()),
                Action::Pause => {
                    steering.paused = true;
                    "rollouts paused".into()
                }
                Action::Resume => {
                    steering.paused = false;
                    let retried = at(RolloutPhase::RolledBack)
                        .inspect(|rollout| steering.attempt = rollout.attempt + 1);
                    retried.map_or("rollouts resumed".into(), |it| {
                        format!("revision {} tried again", it.status.revision)
                    })
                }
                Action::Approve => {
                    let meant = Some((
                        RevisionNumber(request.revision),
                        request.stage.wrapping_sub(1) as usize,
                    ));
                    let waiting = at(RolloutPhase::AwaitingApproval)
                        .map(|it| (it.status.revision, it.status.stage));
                    let what = format!("stage {} of revision {}", request.stage, request.revision);
                    if meant != waiting && meant != steering.approved {
                        return Err(ServiceError::Precondition(format!(
                            "{what} is not waiting for approval"
                        )));
                    }
                    steering.approved = meant;
                    format!("{what} approved")
                }
            };
            // An approval is for one attempt.
            steering
                .approved
                .take_if(|_| steering.attempt != before.attempt);
            let is_changed = before != *steering;
            if retries_hooks {
                hooks::ask_for_retry(application);
            }
            Ok((is_changed || retries_hooks).then_some((CauseKind::Operated, message)))
        })
        .await
    }

    pub(crate) async fn roll_back(
        &self,
        id: &AppId,
        caller: &Caller,
        request: &v1::RollbackApplicationRequest,
    ) -> Result<Application, ServiceError> {
        let rights = self.rights(caller).await;
        // The default is worked out before the lock is taken, since that asks another service.
        let mut number = RevisionNumber(request.revision);
        let mut chosen_from = None;
        if request.revision == 0 {
            let seen: Application = self.store.get(id).await?.ok_or_else(|| missing(id))?;
            number = self.last_healthy_revision(&seen).await?;
            chosen_from = Some(seen.revision);
        }
        let mut tx = self.store.begin().await?;
        let mut application = tx.lock_application(id).await?.ok_or_else(|| missing(id))?;
        if chosen_from.is_some_and(|revision| revision != application.revision) {
            return Err(ServiceError::Unavailable(format!(
                "{id} has just been given another revision; try again"
            )));
        }
        check_etag(
            &request.etag,
            Some(application_etag(&application)),
            format!("application {id}"),
        )?;
        refuse_if_deleting(&application)?;
        let earlier = tx
            .revision(id, number)
            .await?
            .ok_or_else(|| ServiceError::NotFound(format!("revision {number} of {id}")))?;
        author::check(&mut tx, &rights, &application, &earlier.objects).await?;
        let claimed = author::claim(&mut application, caller)?;
        let latest = tx
            .revision(id, application.revision)
            .await?
            .unwrap_or_default();
        if claimed.is_none()
            && (&latest.objects, &latest.overrides) == (&earlier.objects, &earlier.overrides)
        {
            return Ok(application);
        }
        let stored = tx
            .manifests(
                &self.vault,
                &contents::wanted(id, &earlier.objects, &earlier.overrides),
            )
            .await?;
        let mut manifests = contents::manifests(&application, &earlier, &stored)?;
        let successor = tx.revision(id, number.next()).await?.unwrap_or_default();
        for manifest in &mut manifests {
            let then = [&latest, &successor, &earlier]
                .iter()
                .find_map(|it| it.counts.get(&manifest.object.key).copied());
            let then = then.filter(|_| earlier.counts.contains_key(&manifest.object.key));
            (manifest.replicas, manifest.states_count) =
                (then.and(manifest.replicas).or(then), false);
        }
        let (before, contents) = (
            application.clone(),
            &skerry_kinds::contents::gather(&manifests)?,
        );
        let placement = tx.placement(id).await?;
        let follows = placement
            .as_ref()
            .and_then(|it| it.assignments.rollout.as_ref())
            .map_or(latest.number, |it| it.status.stable);
        let target = &placement
            .map(|placement| placement.decision.target)
            .unwrap_or_default();
        counts::resolve_replicas(
            &mut application,
            &ApplyInput {
                manifests: &manifests,
                contents,
                policy: &Default::default(),
                target,
                adopted: None,
            },
        );
        application.scaled = before.scaled;
        application.inherited.extend(before.inherited);

        application.revision = latest.number.next();
        let revision = Revision {
            number: application.revision,
            restores: Some(number),
            follows,
            counts: application.replicas.clone(),
            author: caller.name.clone(),
            ..earlier
        };
        let message = format!("rolled back to revision {number}");
        author::vouch(&mut application, caller);
        author::record(&mut application, caller, CauseKind::RolledBack, message);
        tx.put_applications(std::slice::from_ref(&application))
            .await?;
        tx.put_revision(
            id,
            &revision,
            &LabelKeys::in_revision(&revision, &manifests).0,
        )
        .await?;
        tx.commit_unless(request.validate_only).await?;
        Ok(application)
    }
}
