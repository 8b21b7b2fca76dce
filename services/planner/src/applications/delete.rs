//! Marks an application for deletion. The application stays in the database until the scheduler has
//! seen that its objects are deleted from every member cluster, or left there unmanaged. Until
//! then, a user may repeat the request to unblock a deletion that is stuck.
//!
//! After the database is restored from a backup, the members may hold other objects than it
//! records. The mismatches are stored as the application's *differences*, and Skerry *suspends* the
//! application: it writes nothing for it until a user chooses which side is right. Deleting chooses
//! the database, and so ends the suspension. A *pause* is unrelated: a user has stopped the writes,
//! and must resume them before deleting.

use jiff::Timestamp;
use skerry_model::{
    AppId, Invalid,
    access::Caller,
    plan::placement::Placement,
    spec::{application::Application, cause::CauseKind},
};
use skerry_runtime::ServiceError;

use super::{Applications, WriteOptions, hooks};
use crate::{
    access::dependencies,
    authorship::{self, Change},
    restore::choices::{self, DeleteHooks},
};

/// What a deletion does to the application's objects in the members.
#[derive(Clone, Copy)]
pub(crate) struct DeleteOptions {
    /// The objects are left running.
    pub orphan: bool,
    /// The Namespaces, CRDs, volumes and claims among them are deleted too.
    pub purge: bool,
    /// No delete hook is run.
    pub skip_hooks: bool,
}

impl Applications {
    /// Records the request to delete the application, and returns without waiting for its objects
    /// to go. Fails if the application is paused in any cluster.
    pub async fn delete(
        &self,
        id: &AppId,
        caller: &Caller,
        delete: DeleteOptions,
        options: WriteOptions<'_>,
    ) -> Result<Application, ServiceError> {
        let placement = self.store.get::<Placement>(id).await?;
        let placement = placement.as_ref();
        if !delete.orphan && placement.is_some_and(|placement| !placement.deleting) {
            dependencies::check_unused(&self.store, id).await?;
        }
        // After a restore, the deletion also removes objects that only the members know of, so the
        // caller must have the right to change those too.
        let differences = self.store.differences(id).await?;
        if let Some(stored) = &differences {
            let rights = self.authorizer.rights(caller).await;
            // The check only reads, so this transaction is dropped without a commit. `update` makes
            // the change in a transaction of its own.
            let mut tx = self.store.begin().await?;
            rights
                .check_differences(&mut tx, id, &stored.differences)
                .await?;
        }

        self.update(id, caller, options, |application| {
            authorship::claim_as_manager(application, caller)?;
            check_purge(application, id, delete)?;
            if application.paused.anywhere() {
                return Err(ServiceError::Precondition(format!(
                    "{id} is paused, so nothing can be removed; resume it first"
                )));
            }
            let Some(message) = mark_for_deletion(application, placement, delete) else {
                return Ok(None);
            };
            // If the application has differences or is suspended, this records that the database is
            // right. It also turns the delete hooks off if they may have run since the backup.
            let message = match choices::accept_by_deleting(application, placement, differences)? {
                DeleteHooks::AsRequested => message.to_owned(),
                DeleteHooks::Skipped => {
                    format!("{message}, without the hooks that may have run since the backup")
                }
            };
            Ok(Some(Change::new(CauseKind::Deleted, message)))
        })
        .await
    }
}

/// A purge cannot go with `orphan`. Nor can it be added to a deletion that is under way, because
/// some clusters may have let go of the objects that it would delete.
fn check_purge(
    application: &Application,
    id: &AppId,
    delete: DeleteOptions,
) -> Result<(), ServiceError> {
    if !delete.purge {
        return Ok(());
    }
    if delete.orphan {
        return Err(Invalid::at("purge", "give orphan or purge, and not both").into());
    }
    if application.delete_time.is_some() && !application.purge {
        return Err(ServiceError::Precondition(format!(
            "{id} is already being deleted without a purge, which cannot be added now; \
             delete its Namespaces, CRDs, volumes and claims in the clusters yourself"
        )));
    }
    Ok(())
}

/// Sets the deletion's fields on the application, or amends a deletion that is under way. Returns
/// what the application's history should say, or `None` if the application is being deleted already
/// and this request adds nothing.
fn mark_for_deletion(
    application: &mut Application,
    placement: Option<&Placement>,
    delete: DeleteOptions,
) -> Option<&'static str> {
    const DELETED: &str = "deleted";
    const ORPHANED: &str = "deleted, leaving its objects";

    if application.delete_time.is_none() {
        application.delete_time = Some(Timestamp::now());
        application.orphan = delete.orphan;
        application.purge = delete.purge;
        application.skip_hooks = delete.skip_hooks;
        return Some(if delete.orphan { ORPHANED } else { DELETED });
    }
    // A deletion that is stuck may be changed to leave the objects running. The reverse is not
    // allowed, because it would remove objects that someone has asked to keep.
    if delete.orphan && !application.orphan {
        application.orphan = true;
        application.purge = false;
        return Some(ORPHANED);
    }
    if delete.skip_hooks && !application.skip_hooks {
        application.skip_hooks = true;
        return Some("deleted, without its hooks");
    }
    // A suspension holds the deletion up. The repeated request counts as a change, so that `delete`
    // goes on to end the suspension.
    if choices::is_suspended(application, placement) {
        return Some(DELETED);
    }
    if placement.is_some_and(hooks::has_failed_hook) {
        hooks::request_retry(application);
        return Some("deleted, running its failed hooks again");
    }
    None
}
