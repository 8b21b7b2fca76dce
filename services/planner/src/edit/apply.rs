//! Creating and updating an application.

use std::sync::Arc;

use jiff::Timestamp;
use skerry_api::convert::{application_etag, policy_etag};
use skerry_kinds::counts::{self, ApplyInput};
use skerry_model::{
    AppId, Name, PolicyId,
    access::Caller,
    application::{Application, ReplicasByWorkload},
    decision::CauseKind,
    kind_rule::KindRule,
    policy::PolicySpec,
    setting::{Setting, SettingValue},
    text,
};
use skerry_runtime::{ServiceError, request::check_etag};
use skerry_store::Tx;

use super::{
    Submitted, author, fan_out::FanOutCheck, hooks, missing, missing_policy, refuse_if_deleting,
    restore, rights::Rights,
};
use crate::Planner;

pub(crate) struct Edit {
    pub id: AppId,
    pub caller: Arc<Caller>,
    pub etag: String,
    pub expect: Expect,
    pub manifests: Option<Submitted>,
    pub policy: PolicyEdit,
    pub rules: Vec<KindRule>,
    /// Set if it adopts, to what runs now.
    pub adopted: Option<ReplicasByWorkload>,
    /// An adoption may give objects that have other values those of their manifests.
    pub overwrite: bool,
    pub validate_only: bool,
}

impl Edit {
    pub fn new(
        id: AppId,
        caller: Arc<Caller>,
        etag: String,
        expect: Expect,
        validate_only: bool,
    ) -> Self {
        Self {
            id,
            caller,
            etag,
            expect,
            manifests: None,
            policy: PolicyEdit::Keep,
            rules: Vec::new(),
            adopted: None,
            overwrite: false,
            validate_only,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expect {
    /// Or already exactly as asked, so that a retry succeeds.
    New,
    Existing,
    Either,
}

pub(crate) enum PolicyEdit {
    Keep,
    Clear,
    Use(Name),
    Store {
        name: Name,
        spec: Box<PolicySpec>,
        etag: String,
        even_if_shared: bool,
    },
}

pub(crate) struct Edited {
    pub application: Application,
    /// Empty if nothing changed.
    pub change: String,
    pub warnings: Vec<String>,
}

impl Planner {
    pub(crate) async fn edit(&self, edit: Edit) -> Result<Edited, ServiceError> {
        let (id, now) = (&edit.id, Timestamp::now());
        let rights = self.rights(&edit.caller).await;
        let mut tx = self.store.begin().await?;
        let rules_changed = store_rules(&mut tx, &edit.caller, &edit.rules).await?;
        let spec_change = self.prepare_policy(&mut tx, &edit, &rights).await?;
        let present = tx.lock_application(id).await?;
        check_etag(
            &edit.etag,
            present.as_ref().map(application_etag),
            format!("application {id}"),
        )?;
        let is_new = present.is_none();
        let mut application = match present {
            Some(present) => refuse_if_deleting(&present).map(|()| present)?,
            None if edit.expect == Expect::Existing => return Err(missing(id)),
            None => Application {
                manager: edit.caller.manager.name.clone(),
                // History outlives an application, and in it a number must name one revision.
                revision: tx.last_decided_revision(id).await?,
                ..Application::new(id.clone(), hex::encode(rand::random::<[u8; 16]>()), now)
            },
        };
        let as_read = application.clone();

        let incoming = edit
            .manifests
            .as_ref()
            .map_or(&[][..], |submitted| &submitted.objects);
        author::check(&mut tx, &rights, &application, incoming).await?;
        // From least to most telling: the last one gives the cause its kind.
        let mut changes = Vec::from_iter(
            rules_changed
                .iter()
                .map(|name| (CauseKind::Updated, format!("kind rule {name} changed"))),
        );
        changes.extend(
            author::claim(&mut application, &edit.caller)?.map(|news| (CauseKind::Operated, news)),
        );
        if edit.manifests.is_some() {
            changes.extend(
                author::vouch(&mut application, &edit.caller)
                    .map(|news| (CauseKind::Updated, news)),
            );
        }
        let mut warnings = Vec::new();
        let policy = match edit.policy {
            PolicyEdit::Keep => application.policy.clone(),
            PolicyEdit::Clear => None,
            PolicyEdit::Use(name) | PolicyEdit::Store { name, .. } => Some(name),
        };
        let policy_change = match &policy {
            Some(name) if policy != application.policy => {
                Some((CauseKind::PolicyChanged, format!("now under policy {name}")))
            }
            Some(_) => spec_change,
            None => application.policy.as_ref().map(|name| {
                (
                    CauseKind::PolicyChanged,
                    format!("no longer under policy {name}"),
                )
            }),
        };
        // An approval names a stage by its number, which may mean another one now.
        application
            .rollout_control
            .approved
            .take_if(|_| policy_change.is_some());
        changes.extend(policy_change);
        application.policy = policy;

        // A change to the policy waits for the lock on this application, and then revises it in its turn.
        let stored = if let Some(id) = application.policy_id() {
            tx.policy(&id).await?
        } else {
            None
        };
        let policy = stored.map(|policy| policy.spec).unwrap_or_default();
        if let Some(Submitted {
            manifests,
            contents,
            warnings: doubts,
            ..
        }) = &edit.manifests
        {
            let placement = if application.autoscaled.is_empty() {
                None
            } else {
                tx.placement(id).await?
            };
            let (target, adopted) = (
                &placement.map(|it| it.decision.target).unwrap_or_default(),
                edit.adopted.as_ref(),
            );
            let settled = counts::resolve_replicas(
                &mut application,
                &ApplyInput {
                    manifests,
                    contents,
                    policy: &policy,
                    target,
                    adopted,
                },
            );
            changes.extend(
                settled
                    .changes
                    .into_iter()
                    .map(|change| (CauseKind::Scaled, change)),
            );
            warnings.extend(doubts.iter().cloned().chain(settled.warnings));
        }
        let mut revised = self
            .revise(
                &mut tx,
                &mut application,
                edit.manifests.as_ref(),
                &policy,
                &edit.caller,
            )
            .await?;
        if let Some(revised) = &mut revised {
            let submitted = edit
                .manifests
                .as_ref()
                .map(|submitted| submitted.manifests.as_slice());
            FanOutCheck::new(self, &policy)
                .check(&mut tx, &application, &revised.revision, submitted)
                .await?;
            revised.revision.counts = as_read.replicas.clone();
            revised.revision.counts.extend(application.replicas.clone());
            changes.push((CauseKind::Updated, revised.change.clone()));
        }
        let adoption = edit.manifests.as_ref().zip(edit.adopted.as_ref());
        let adoption = adoption.map(|(given, running)| restore::Adoption {
            contents: &given.contents,
            running,
        });
        warnings.extend(restore::on_apply(&mut tx, &mut application, is_new, adoption).await?);
        if let Some(running) = edit.adopted {
            changes.push((CauseKind::Updated, "adopting what exists".into()));
            application.adoption = Some((application.generation.next(), running));
        }
        warnings.extend(
            application
                .paused
                .anywhere()
                .then(|| "it is paused, so changes wait for `skerry resume`".into()),
        );

        // A later apply or the removal of an autoscaler goes by these counts, although nothing is scaled now.
        let is_repeated_create =
            edit.expect == Expect::New && application.replicas == as_read.replicas;
        if changes.is_empty() && application != as_read && !is_repeated_create {
            changes.push((
                CauseKind::Scaled,
                "the counts in its manifests are recorded".into(),
            ));
        }
        let Some(&(kind, _)) = changes.last() else {
            return Ok(Edited {
                application,
                change: String::new(),
                warnings,
            });
        };
        let (kind, change) = match edit.expect {
            _ if is_new => (CauseKind::Created, "created".into()),
            Expect::New => {
                return Err(ServiceError::AlreadyExists(format!(
                    "application {id} exists, with other contents"
                )));
            }
            _ => (
                kind,
                text::list_up_to(changes.iter().rev().map(|(_, change)| change), 4),
            ),
        };
        if !is_new {
            hooks::ask_for_retry(&mut application);
        }
        author::record(&mut application, &edit.caller, kind, change.clone());
        tx.put_applications(std::slice::from_ref(&application))
            .await?;
        if let Some(revised) = &revised {
            tx.put_revision(id, &revised.revision, &revised.cluster_labels.0)
                .await?;
        }
        if let Some(submitted) = edit.manifests.filter(|_| revised.is_some()) {
            tx.put_manifests(&self.vault, &submitted.json).await?;
        }
        tx.commit_unless(edit.validate_only).await?;
        Ok(Edited {
            application,
            change,
            warnings,
        })
    }

    /// Locks the policy that the edit names, stores it if it is given, and says what that changed in it.
    async fn prepare_policy(
        &self,
        tx: &mut Tx,
        edit: &Edit,
        rights: &Rights,
    ) -> Result<Option<(CauseKind, String)>, ServiceError> {
        let (PolicyEdit::Use(name) | PolicyEdit::Store { name, .. }) = &edit.policy else {
            return Ok(None);
        };
        let id = PolicyId {
            namespace: edit.id.namespace.clone(),
            name: name.clone(),
        };
        let present = tx.lock_policy(&id).await?;
        let PolicyEdit::Store {
            spec,
            etag,
            even_if_shared,
            ..
        } = &edit.policy
        else {
            return present.map(|_| None).ok_or_else(|| missing_policy(&id));
        };
        check_etag(
            etag,
            present.as_ref().map(policy_etag),
            format!("policy {id}"),
        )?;
        let change = super::policy::describe_change(&id, present.as_ref(), spec);
        let (_, others) = self
            .write_policy(tx, &id, present, (**spec).clone(), rights, Some(&edit.id))
            .await?;
        match others {
            Some(others) if !others.is_empty() && !even_if_shared => {
                Err(ServiceError::Precondition(format!(
                    "this changes policy {name}, which is also used by {}; to change it for them too, use --update-policy",
                    text::list_up_to(others.iter().map(|other| &other.name), 10),
                )))
            }
            others => Ok(others.map(|_| change)),
        }
    }
}

/// Returns the names of those that were not stored like this already.
async fn store_rules(
    tx: &mut Tx,
    caller: &Caller,
    rules: &[KindRule],
) -> Result<Vec<String>, ServiceError> {
    let mut changed = Vec::new();
    for rule in rules {
        let value = SettingValue::KindRule(rule.clone());
        if tx
            .lock_setting(&value.key())
            .await?
            .is_none_or(|present| present.value != value)
        {
            if !caller.is_admin() {
                return Err(ServiceError::Forbidden(format!(
                    "the kind rule {} holds for the whole fleet, so storing it takes an admin",
                    rule.name()
                )));
            }
            tx.put_setting(&Setting {
                value,
                update_time: Timestamp::now(),
            })
            .await?;
            changed.push(rule.name());
        }
    }
    Ok(changed)
}
