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
    refuse(
        id,
        objects.into_iter().take_while(|_| !caller.is_admin()).find_map(|entry| reach::beyond(&id.namespace, entry)),
    )
}

fn refuse(id: &AppId, why: Option<String>) -> Result<(), Fault> {
    why.map_or(Ok(()), |why| Err(Fault::Forbidden(format!("{id} takes an admin, since {why}"))))
}

/// Any change to a locked application can move, prune or rewrite all that it holds, in every revision still in use.
pub(super) async fn check(tx: &mut Tx, caller: &Caller, application: &Application) -> Result<(), Fault> {
    if caller.is_admin() {
        return Ok(());
    }
    let id = &application.id;
    let assignments = tx.placement(id).await?.map(|placement| placement.assignments).unwrap_or_default();
    let latest = tx.revision(id, application.revision).await?;
    confine(caller, id, assignments.revisions.iter().chain(&latest).flat_map(|revision| revision.objects.iter()))?;
    // These two also change what becomes of the objects that an earlier revision left.
    let clusters = assignments.clusters.values().filter(|_| application.purge || application.orphan);
    refuse(
        id,
        clusters
            .flat_map(|it| it.prune.iter().chain(&it.release))
            .find_map(|it| reach::beyond_by_key(&id.namespace, &it.key)),
    )
}

/// For a change to what an application is, which is its manager's to make. Returns the news of a new manager.
pub(super) fn claim(application: &mut Application, caller: &Caller) -> Result<Option<String>, Fault> {
    let what = format!("application {}", application.id);
    caller.manager.claim(&mut application.manager, what).map_err(Fault::Precondition)
}

/// Starts a new generation.
pub(super) fn record(application: &mut Application, caller: &Caller, kind: CauseKind, message: String) {
    application.trace = telemetry::trace();
    application.record(Cause { kind, message, actor: caller.name.clone() }, application.trace.time);
}
