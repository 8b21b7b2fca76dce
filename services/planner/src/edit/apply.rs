//! Creating and updating an application.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_api::convert::{application_etag, policy_etag};
use skerry_model::{
    AppId, Name, ObjectKey, PolicyId,
    application::{Application, Revision},
    decision::{Cause, CauseKind},
    policy::PolicySpec,
    text,
};
use skerry_runtime::{Fault, request::check_etag};
use skerry_store::Tx;

use super::{Submitted, missing, missing_policy, refuse_if_deleting, write_policy};
use crate::Planner;

pub(crate) struct Edit {
    pub id: AppId,
    pub actor: String,
    pub etag: String,
    pub expect: Expect,
    pub manifests: Option<Submitted>,
    pub policy: PolicyEdit,
    pub validate_only: bool,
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
    Store { name: Name, spec: Box<PolicySpec>, etag: String, even_if_shared: bool },
}

pub(crate) struct Edited {
    pub application: Application,
    /// Empty if nothing changed.
    pub change: String,
    pub warnings: Vec<String>,
}

impl Planner {
    pub(crate) async fn edit(&self, edit: Edit) -> Result<Edited, Fault> {
        let (id, now) = (&edit.id, Timestamp::now());
        let mut tx = self.store.begin().await?;
        let spec_changed = prepare_policy(&mut tx, &edit).await?;
        let present = tx.lock_application(id).await?;
        check_etag(&edit.etag, present.as_ref().map(application_etag), format!("application {id}"))?;
        let is_new = present.is_none();
        let mut application = match present {
            Some(present) => refuse_if_deleting(&present).map(|()| present)?,
            None if edit.expect == Expect::Existing => return Err(missing(id)),
            None => Application::new(id.clone(), hex::encode(rand::random::<[u8; 16]>()), now),
        };

        // From least to most telling: the last one gives the cause its kind.
        let (mut changes, mut warnings, mut revision) = (Vec::new(), Vec::new(), None);
        let policy = match edit.policy {
            PolicyEdit::Keep => application.policy.clone(),
            PolicyEdit::Clear => None,
            PolicyEdit::Use(name) | PolicyEdit::Store { name, .. } => Some(name),
        };
        let policy_change = match &policy {
            Some(name) if policy != application.policy => Some(format!("now under policy {name}")),
            Some(name) => spec_changed.then(|| format!("policy {name} changed")),
            None => application.policy.as_ref().map(|name| format!("no longer under policy {name}")),
        };
        changes.extend(policy_change.map(|change| (CauseKind::PolicyChanged, change)));
        application.policy = policy;

        if let Some(submitted) = edit.manifests {
            warnings = submitted.warnings;
            for (key, &count) in &submitted.replicas {
                let Some(&former) = application.replicas.get(key).filter(|former| **former != count) else { continue };
                changes.push((CauseKind::Scaled, format!("{} scaled from {former} to {count}", key.label())));
                let undone = || format!("{} was scaled to {former}; its manifest sets it to {count}", key.label());
                warnings.extend(application.scaled.contains(key).then(undone));
            }
            (application.replicas, application.scaled) = (submitted.replicas, Default::default());
            let former = tx.revision(id, application.revision).await?.unwrap_or_default();
            if former.objects != submitted.objects {
                let next = Revision { number: former.number.next(), objects: submitted.objects };
                changes.push((CauseKind::Updated, describe(&former, &next)));
                application.revision = next.number;
                revision = Some((next, submitted.json));
            }
        }

        let Some(&(kind, _)) = changes.last() else {
            return Ok(Edited { application, change: String::new(), warnings });
        };
        let (kind, change) = match edit.expect {
            _ if is_new => (CauseKind::Created, "created".into()),
            Expect::New => return Err(Fault::AlreadyExists(format!("application {id} exists, with other contents"))),
            _ => (kind, text::some_of(changes.iter().rev().map(|(_, change)| change), 4)),
        };
        application.record(Cause { kind, message: change.clone(), actor: edit.actor }, now);
        tx.put_applications(std::slice::from_ref(&application)).await?;
        if let Some((revision, json)) = &revision {
            tx.put_revision(&self.vault, id, revision, json).await?;
        }
        tx.commit_unless(edit.validate_only).await?;
        Ok(Edited { application, change, warnings })
    }
}

/// Locks the policy that the edit names, stores it if it is given, and says whether that changed it.
async fn prepare_policy(tx: &mut Tx, edit: &Edit) -> Result<bool, Fault> {
    let (PolicyEdit::Use(name) | PolicyEdit::Store { name, .. }) = &edit.policy else { return Ok(false) };
    let id = PolicyId { namespace: edit.id.namespace.clone(), name: name.clone() };
    let present = tx.lock_policy(&id).await?;
    let PolicyEdit::Store { spec, etag, even_if_shared, .. } = &edit.policy else {
        return present.map(|_| false).ok_or_else(|| missing_policy(&id));
    };
    check_etag(etag, present.as_ref().map(policy_etag), format!("policy {id}"))?;
    let (_, others) = write_policy(tx, &id, present, (**spec).clone(), &edit.actor, Some(&edit.id)).await?;
    match others {
        Some(others) if !others.is_empty() && !even_if_shared => Err(Fault::Precondition(format!(
            "this changes policy {name}, which is also used by {}; to change it for them too, use --update-policy",
            text::some_of(others.iter().map(|other| &other.name), 10),
        ))),
        others => Ok(others.is_some()),
    }
}

fn describe(former: &Revision, next: &Revision) -> String {
    let by_key = |revision: &Revision| -> BTreeMap<ObjectKey, _> {
        revision.objects.iter().map(|entry| (entry.object.key.clone(), entry.digest.clone())).collect()
    };
    let (before, after) = (by_key(former), by_key(next));
    let written = after.iter().filter(|(key, digest)| before.get(key) != Some(digest));
    let written = written
        .map(|(key, _)| format!("{} {}", key.label(), if before.contains_key(key) { "changed" } else { "added" }));
    let removed = before.keys().filter(|key| !after.contains_key(key)).map(|key| format!("{} removed", key.label()));
    text::some_of(removed.chain(written), 3)
}
