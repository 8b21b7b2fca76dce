//! Lists how the member clusters differ from a database that was restored from a backup, and lets a
//! user accept the database's version of an application.
//!
//! An application that differs is *suspended*: nothing is written for it until a user chooses which
//! side is right. Accepting ends the suspension.

use skerry_model::{
    AppId,
    access::Caller,
    spec::{
        cause::CauseKind,
        restore::{ChoiceKind, Difference, DifferenceKind},
    },
    text,
};
use skerry_placement::restore_diff::{self, StoredApplication};
use skerry_runtime::ServiceError;
use skerry_store::{
    Store,
    db::page::{Page, PageRequest},
    planner::restores::{ListedDifferences, StoredDifferences},
};

use super::choices;
use crate::{
    access::Authorizer,
    authorship::{self, Change},
    not_found,
};

/// Reads and settles the differences that the restore checker has stored.
pub(crate) struct Differences {
    pub store: Store,
    pub authorizer: Authorizer,
}

impl Differences {
    /// One page of the applications that still differ.
    pub async fn list(&self, page: &PageRequest) -> Result<Page<ListedDifferences>, ServiceError> {
        self.require_checked_members().await?;
        let mut page = self.store.list_differences(page).await?;
        for listed in &mut page.items {
            if !listed.is_suspended {
                keep_only_unknown_objects(&mut listed.stored.differences);
            }
        }
        page.items
            .retain(|listed| !listed.stored.differences.is_empty());
        Ok(page)
    }

    /// Records that the database is right about an application, so that the members are made to
    /// match it. Returns the differences, and whether it was suspended, as they were before.
    pub async fn accept(
        &self,
        id: &AppId,
        caller: &Caller,
        validate_only: bool,
    ) -> Result<ListedDifferences, ServiceError> {
        self.require_checked_members().await?;
        let rights = self.authorizer.rights(caller).await;
        let mut tx = self.store.begin().await?;
        let application = tx.lock_application(id).await?;
        let stored = tx.differences(id).await?;
        let Some(mut application) = application else {
            // Only the members know the application, so its differences are merely forgotten.
            let stored = stored.ok_or_else(|| not_found::application(id))?;
            rights
                .check_differences(&mut tx, id, &stored.differences)
                .await?;
            tx.put_differences(id, &StoredDifferences::default())
                .await?;
            tx.commit_unless(validate_only).await?;
            return Ok(ListedDifferences {
                application: id.clone(),
                stored,
                is_suspended: false,
            });
        };

        let placement = tx.placement(id).await?;
        let is_suspended = choices::is_suspended(&application, placement.as_ref());
        let mut differences = stored.unwrap_or_default().differences;
        if is_suspended && let Some(revision) = tx.revision(id, application.revision).await? {
            // The application may have been applied again since it was compared with the members.
            differences.extend(restore_diff::not_yet_assigned(StoredApplication {
                application: &application,
                revision: &revision,
                placement: placement.as_ref(),
            }));
            differences.sort();
            differences.dedup();
        } else {
            keep_only_unknown_objects(&mut differences);
        }
        rights.check_application(&mut tx, &application, &[]).await?;
        rights.check_differences(&mut tx, id, &differences).await?;

        if is_suspended || !differences.is_empty() {
            let count = text::count(differences.len(), "difference");
            let message = format!("the database was accepted over {count}");
            let change = Change::new(CauseKind::Operated, message);
            authorship::start_generation(&mut application, caller, change);
            let generation = application.generation;
            application
                .restore_state
                .choose(generation, ChoiceKind::Accept, differences.clone());
            tx.put_applications(std::slice::from_ref(&application))
                .await?;
        }
        tx.commit_unless(validate_only).await?;
        Ok(ListedDifferences {
            application: id.clone(),
            stored: StoredDifferences {
                generation: Some(application.generation),
                differences,
            },
            is_suspended,
        })
    }

    /// Fails while the members are being checked, so that nobody takes a list that is still growing
    /// for a complete one.
    async fn require_checked_members(&self) -> Result<(), ServiceError> {
        if self.store.timelines().await?.present.phase.allows_writes() {
            return Ok(());
        }
        Err(ServiceError::Unavailable(
            "the members are still being checked for work that the database may have lost; that \
             takes the cluster-watcher and the reconciler"
                .into(),
        ))
    }
}

/// Once an application is no longer suspended, only the objects that the database does not assign
/// can still differ. The other differences are settled, although their rows stay until the
/// scheduler has planned the user's choice.
fn keep_only_unknown_objects(differences: &mut Vec<Difference>) {
    differences.retain(|difference| difference.kind == DifferenceKind::Unknown);
}
