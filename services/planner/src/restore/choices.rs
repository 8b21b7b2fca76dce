//! What applying and deleting an application do about a restore of the database.
//!
//! An application that differs between the restored database and the member clusters is suspended:
//! nothing is written for it until a user chooses which side is right. Adopting what runs chooses
//! the members, and deleting the application chooses the database. The functions here change an
//! application that the caller has locked, just before the caller starts its next generation.

use skerry_model::{
    plan::{contents::Contents, placement::Placement},
    spec::{
        application::{Application, ReplicasByWorkload},
        restore::{ChoiceKind, Difference, DifferenceKind},
    },
};
use skerry_runtime::ServiceError;
use skerry_store::{Tx, planner::restores::StoredDifferences};

/// Whether the application is waiting for a user's choice.
///
/// The restore checker records a suspension on the application. The reconciler can cause one too,
/// by meeting an object whose write the database has no record of. Such a suspension is recorded
/// only in the placement, which is the scheduler's stored result for the application.
pub(crate) fn is_suspended(application: &Application, placement: Option<&Placement>) -> bool {
    if application.restore_state.suspended.is_some() {
        return true;
    }
    let Some(placement) = placement else {
        return false;
    };
    let choice = application.restore_state.choice.as_ref();
    let has_unplanned_choice =
        choice.is_some_and(|choice| choice.generation > placement.generation);
    placement.assignments.suspended && !has_unplanned_choice
}

/// Suspends an application that is being created, if the members already hold objects of it. It was
/// then first created after the backup, and treating it as new would start it a second time.
pub(crate) async fn suspend_if_members_have_it(
    tx: &mut Tx,
    application: &mut Application,
) -> Result<(), ServiceError> {
    let Some(mut stored) = tx.differences(&application.id).await? else {
        return Ok(());
    };
    if stored.generation.is_some() {
        // These differences are of an earlier application of the same name.
        stored.differences.clear();
    }
    let generation = application.generation.next();
    if !stored.differences.is_empty() {
        application.restore_state.suspend(generation);
    }
    stored.generation = Some(generation);
    tx.put_differences(&application.id, &stored).await?;
    Ok(())
}

/// An apply that takes over the workloads that already run in the members.
pub(crate) struct Adoption<'a> {
    /// The contents of the manifests that are applied.
    pub contents: &'a Contents,
    /// The replicas that were found in the clusters that the policy allows.
    pub running: &'a ReplicasByWorkload,
}

impl Adoption<'_> {
    /// Records that the members are right, if the application is suspended.
    pub async fn end_suspension(
        &self,
        tx: &mut Tx,
        application: &mut Application,
    ) -> Result<(), ServiceError> {
        let placement = tx.placement(&application.id).await?;
        if !is_suspended(application, placement.as_ref()) {
            return Ok(());
        }
        let stored = tx.differences(&application.id).await?.unwrap_or_default();
        self.check_nothing_starts_twice(application, &stored.differences)?;
        let generation = application.generation.next();
        application
            .restore_state
            .choose(generation, ChoiceKind::Adopt, stored.differences);
        Ok(())
    }

    /// Since the backup, a workload may have moved to a cluster that the restored policy does not
    /// allow. The adoption has then not found it, and would start it again elsewhere.
    fn check_nothing_starts_twice(
        &self,
        application: &Application,
        differences: &[Difference],
    ) -> Result<(), ServiceError> {
        for difference in differences {
            if difference.kind != DifferenceKind::Unknown {
                continue;
            }
            let key = &difference.object.key;
            let has_replicas = application
                .replicas
                .get(key)
                .is_some_and(|count| *count > 0);
            let would_be_started = has_replicas || self.contents.data.contains_key(key);
            if let Some(cluster) = &difference.cluster
                && would_be_started
                && !self.running.contains_key(key)
            {
                return Err(ServiceError::Precondition(format!(
                    "{} was last seen in {cluster}, and adopting would start it again elsewhere. \
                     Give a policy that allows {cluster}, or run `skerry restore accept` to go \
                     back to what the database has",
                    key.label()
                )));
            }
        }
        Ok(())
    }
}

/// Whether a restore has changed what a deletion does about the application's delete hooks.
pub(crate) enum DeleteHooks {
    /// The request alone decides whether the hooks run.
    AsRequested,
    /// They will not run, because they may have run since the backup.
    Skipped,
}

/// Records that the database is right about an application that is being deleted, so that the
/// deletion also removes the objects that only the members know of.
///
/// This does nothing unless the application has differences or is suspended. It fails if the
/// checker has suspended the application since `stored` was read. `stored` are the application's
/// differences, as they were read before it was locked.
pub(crate) fn accept_by_deleting(
    application: &mut Application,
    placement: Option<&Placement>,
    stored: Option<StoredDifferences>,
) -> Result<DeleteHooks, ServiceError> {
    let was_suspended = is_suspended(application, placement);
    if stored.is_none() && !was_suspended {
        return Ok(DeleteHooks::AsRequested);
    }
    let stored = stored.unwrap_or_default();
    let suspended_at = application.restore_state.suspended;
    if suspended_at.is_some() && suspended_at != stored.generation {
        return Err(ServiceError::Unavailable(format!(
            "{} has just been found to differ; try again",
            application.id
        )));
    }

    let was_deleting = placement.is_some_and(|placement| placement.deleting);
    let hooks_may_have_run =
        was_suspended && (was_deleting || stored.differences.iter().any(suggests_earlier_deletion));
    let generation = application.generation.next();
    application
        .restore_state
        .choose(generation, ChoiceKind::Accept, stored.differences);

    if hooks_may_have_run && !application.skip_hooks && !application.orphan {
        application.skip_hooks = true;
        return Ok(DeleteHooks::Skipped);
    }
    Ok(DeleteHooks::AsRequested)
}

/// An object may be missing from a member because the application has been deleted once already,
/// hooks and all, since the backup.
fn suggests_earlier_deletion(difference: &Difference) -> bool {
    matches!(
        difference.kind,
        DifferenceKind::WouldCreate | DifferenceKind::Unseen | DifferenceKind::WouldRun
    )
}
