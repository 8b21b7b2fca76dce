//! Who makes a change, and whether the application is theirs to change.

use skerry_kinds::reach;
use skerry_model::{
    AppId,
    access::Caller,
    application::{Application, RevisionObject},
    decision::{Cause, CauseKind},
};
use skerry_runtime::{Fault, telemetry};
use skerry_store::Tx;

/// Fails if any of these objects takes an admin, and the caller is none.
pub(super) fn confine<'a>(
    caller: &Caller,
    id: &AppId,
    objects: impl IntoIterator<Item = &'a RevisionObject>,
) -> Result<(), Fault> {
    match (!caller.is_admin()).then(|| reach::beyond(&id.namespace, objects)).flatten() {
        Some(why) => Err(Fault::Forbidden(format!("{id} takes an admin, since {why}"))),
        None => Ok(()),
    }
}

/// Any change to a locked application can move, prune or rewrite all that it holds, in every revision still in use.
pub(super) async fn check(tx: &mut Tx, caller: &Caller, application: &Application) -> Result<(), Fault> {
    if caller.is_admin() {
        return Ok(());
    }
    let id = &application.id;
    let mut revisions = tx.placement(id).await?.map(|placement| placement.assignments.revisions).unwrap_or_default();
    revisions.extend(tx.revision(id, application.revision).await?);
    confine(caller, id, revisions.iter().flat_map(|revision| revision.objects.iter()))
}

/// Starts a new generation.
pub(super) fn record(application: &mut Application, caller: &Caller, kind: CauseKind, message: String) {
    application.trace = telemetry::trace();
    application.record(Cause { kind, message, actor: caller.name.clone() }, application.trace.time);
}
