//! Who makes a change, and whether the application is theirs to change.

use skerry_kinds::reach;
use skerry_model::{
    AppId,
    access::Caller,
    application::{Application, RevisionObject},
    decision::{Cause, CauseKind},
};
use skerry_runtime::{ServiceError, telemetry};
use skerry_store::Tx;

use super::rights::{Holders, Rights};

/// Fails if any of these objects takes an admin, and the caller is none.
pub(super) fn confine<'a>(
    caller: &Caller,
    id: &AppId,
    objects: impl IntoIterator<Item = &'a RevisionObject>,
) -> Result<(), ServiceError> {
    refuse(
        id,
        objects
            .into_iter()
            .take_while(|_| !caller.is_admin())
            .find_map(|entry| reach::admin_required(&id.namespace, entry)),
    )
}

fn refuse(id: &AppId, why: Option<String>) -> Result<(), ServiceError> {
    why.map_or(Ok(()), |why| {
        Err(ServiceError::Forbidden(format!(
            "{id} takes an admin, since {why}"
        )))
    })
}

/// Any change to a locked application can move, prune or rewrite all that it holds, in every revision still in use.
/// `incoming` are the objects that the change brings.
pub(super) async fn check(
    tx: &mut Tx,
    rights: &Rights,
    application: &Application,
    incoming: &[RevisionObject],
) -> Result<(), ServiceError> {
    if rights.caller.is_admin() {
        return Ok(());
    }
    let id = &application.id;
    let assignments = tx
        .placement(id)
        .await?
        .map(|placement| placement.assignments)
        .unwrap_or_default();
    let latest = tx.revision(id, application.revision).await?;
    let mut objects = Vec::new();
    for entry in assignments
        .revisions
        .iter()
        .chain(&latest)
        .flat_map(|it| it.objects.iter())
        .chain(incoming)
    {
        refuse(id, reach::admin_required(&id.namespace, entry))?;
        objects.push(&entry.object);
    }
    // These two also change what becomes of the objects that an earlier revision left.
    if application.purge || application.orphan {
        for object in assignments
            .clusters
            .values()
            .flat_map(|it| it.prune.iter().chain(&it.release))
        {
            refuse(id, reach::admin_required_by_key(&id.namespace, &object.key))?;
            objects.push(object);
        }
    }
    let holders = Holders {
        clusters: assignments.clusters.keys().collect(),
        is_admins: !application.restricted_to_edit_role,
    };
    rights.check(tx, id, objects, &holders).await
}

/// An admin who applies an application's manifests answers for all of it. Returns the news, if it was an editor's.
pub(super) fn vouch(application: &mut Application, caller: &Caller) -> Option<String> {
    if !caller.is_admin() || !application.restricted_to_edit_role {
        return None;
    }
    application.restricted_to_edit_role = false;
    Some("applied by an admin".into())
}

/// For a change to what an application is, which is its manager's to make. Returns the news of a new manager.
pub(super) fn claim(
    application: &mut Application,
    caller: &Caller,
) -> Result<Option<String>, ServiceError> {
    let what = format!("application {}", application.id);
    caller
        .manager
        .claim(&mut application.manager, what)
        .map_err(ServiceError::Precondition)
}

/// Starts a new generation.
pub(super) fn record(
    application: &mut Application,
    caller: &Caller,
    kind: CauseKind,
    message: String,
) {
    application.restricted_to_edit_role |= !caller.is_admin();
    application.trace = telemetry::trace();
    application.record(
        Cause {
            kind,
            message,
            actor: caller.name.clone(),
        },
        application.trace.time,
    );
}
