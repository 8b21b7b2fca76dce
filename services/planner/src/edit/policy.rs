//! Storing a policy.

use jiff::Timestamp;
use skerry_model::{
    AppId, Generation, Invalid, PolicyId,
    decision::CauseKind,
    limits,
    policy::{Policy, PolicySpec},
    size::Size,
};
use skerry_runtime::ServiceError;
use skerry_store::Tx;

use super::{author, fan_out::FanOutCheck, rights::Rights};
use crate::Planner;

/// Such as "policy rules changed in failover, rollout". One that is only reordered is no entry in history.
pub(super) fn describe_change(
    id: &PolicyId,
    present: Option<&Policy>,
    spec: &PolicySpec,
) -> (CauseKind, String) {
    let Some(present) = present else {
        return (
            CauseKind::PolicyChanged,
            format!("policy {} changed", id.name),
        );
    };
    let fields = present.spec.differing_fields(spec);
    if fields.is_empty() {
        return (
            CauseKind::Updated,
            format!("policy {} was reordered", id.name),
        );
    }
    (
        CauseKind::PolicyChanged,
        format!("policy {} changed in {}", id.name, fields.join(", ")),
    )
}

impl Planner {
    /// Stores a locked policy, and starts a new generation of each application that uses it, but for the one that the
    /// caller is editing. Returns the policy, and those applications if it changed.
    pub(crate) async fn write_policy(
        &self,
        tx: &mut Tx,
        id: &PolicyId,
        present: Option<Policy>,
        spec: PolicySpec,
        rights: &Rights,
        editing: Option<&AppId>,
    ) -> Result<(Policy, Option<Vec<AppId>>), ServiceError> {
        let caller = &rights.caller;
        let now = Timestamp::now();
        let restages = present
            .as_ref()
            .is_some_and(|present| present.spec.rollout.stages != spec.rollout.stages);
        let revises = present
            .as_ref()
            .is_some_and(|present| present.spec.overrides != spec.overrides);
        let (kind, change) = describe_change(id, present.as_ref(), &spec);
        let mut manager = present
            .as_ref()
            .map_or(&caller.manager.name, |present| &present.manager)
            .clone();
        let claimed = caller
            .manager
            .claim(&mut manager, format!("policy {id}"))
            .map_err(ServiceError::Precondition)?;
        let policy = match present {
            Some(present) if present.spec == spec => {
                let policy = Policy { manager, ..present };
                if claimed.is_some() {
                    tx.put_policy(&policy).await?;
                }
                return Ok((policy, None));
            }
            Some(present) => Policy {
                generation: present.generation.next(),
                spec,
                manager,
                update_time: now,
                ..present
            },
            None => Policy {
                id: id.clone(),
                generation: Generation(1),
                spec,
                manager,
                create_time: now,
                update_time: now,
            },
        };
        let size = Size::of(&serde_json::json!(policy.spec));
        size.check(limits::SETTINGS_VALUES)
            .map_err(|error| Invalid::at("policy.spec", error))?;
        if let Some(key) = policy.spec.stored_profile()
            && tx.lock_setting(&key).await?.is_none()
        {
            let fault = format!(
                "there is no profile {}; store it with `skerry profile apply`",
                policy.spec.profile()
            );
            return Err(Invalid::at("policy.spec.profile", fault).into());
        }
        tx.put_policy(&policy).await?;
        if let Some(edited) = editing {
            tx.lock_users_with(id, edited).await?;
        }
        let mut users = tx.lock_users(id).await?;
        users.retain(|user| Some(&user.id) != editing && user.delete_time.is_none());
        let mut fan_out = FanOutCheck::new(self, &policy.spec);
        for user in &mut users {
            author::check(tx, rights, user, &[]).await?;
            author::record(user, caller, kind, change.clone());
            user.rollout_control.approved.take_if(|_| restages);
            if revises
                && let Some(revised) = self.revise(tx, user, None, &policy.spec, caller).await?
            {
                fan_out.check(tx, user, &revised.revision, None).await?;
                tx.put_revision(&user.id, &revised.revision, &revised.cluster_labels.0)
                    .await?;
            }
        }
        tx.put_applications(&users).await?;
        Ok((
            policy,
            Some(users.into_iter().map(|user| user.id).collect()),
        ))
    }
}
