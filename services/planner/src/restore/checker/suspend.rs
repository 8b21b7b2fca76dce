//! Compares each application in the database with what the member clusters hold of it, in case the
//! database was restored from a backup. It stores the differences, suspends an application that has
//! new ones, and forgets those that are settled.
//!
//! Nothing is written for a *suspended* application until a user chooses which side is right, or no
//! difference is left. A *timeline* is the database's history from one start or restore of Postgres
//! to the next.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    AppId,
    plan::placement::Placement,
    spec::{
        application::Application,
        cause::{Cause, CauseKind},
        restore::{ChoiceKind, Difference, DifferenceKind},
        revision::Revision,
    },
    text,
};
use skerry_placement::restore_diff::{self, FleetListing, StoredApplication};
use skerry_runtime::ServiceError;
use skerry_store::{Error, Store, planner::restores::StoredDifferences};

use super::{Checker, members::Marks};

/// A timeline is recorded only when it is first needed, so an edit that was made up to this long
/// before its recorded beginning may belong to it.
const TIMELINE_RECORDING_DELAY: SignedDuration = SignedDuration::from_secs(5);

/// What the database has of an application. It leaves out the policy and the profile, so that the
/// application is compared even if those cannot be read.
struct ApplicationRows {
    application: Application,
    /// The application's latest revision.
    revision: Revision,
    placement: Option<Placement>,
}

impl ApplicationRows {
    async fn read(store: &Store, id: &AppId) -> Result<Option<Self>, ServiceError> {
        let Some(application) = store.get::<Application>(id).await? else {
            return Ok(None);
        };
        let revision = store
            .revision(id, application.revision)
            .await?
            .unwrap_or_default();
        let placement = store.get::<Placement>(id).await?;
        Ok(Some(Self {
            application,
            revision,
            placement,
        }))
    }

    fn as_stored(&self) -> StoredApplication<'_> {
        StoredApplication {
            application: &self.application,
            revision: &self.revision,
            placement: self.placement.as_ref(),
        }
    }
}

impl Checker {
    /// Stores the differences of each application that the listing can say anything about.
    ///
    /// `answered` are the members that have just answered, whether or not their objects were
    /// listed. `trust_edits_since` is set while no member is known to have seen lost work. An
    /// application that a user has changed since that time is then expected to differ, and its
    /// differences are ignored.
    pub(super) async fn compare_applications(
        &self,
        listing: &FleetListing,
        answered: &Marks,
        trust_edits_since: Option<Timestamp>,
    ) -> Result<(), ServiceError> {
        let store = &self.lease.store;
        let already_differing = store.suspensions().await?;
        let mut ids: BTreeSet<AppId> = already_differing.keys().cloned().collect();
        for member in listing.listings.values() {
            ids.extend(member.applications.keys().cloned());
        }
        let is_whole_fleet = listing.unseen.is_some();
        if is_whole_fleet {
            let all = store.application_ids().await?;
            ids.extend(all.into_iter().map(|(id, _is_edited)| id));
        } else if !listing.listings.is_empty() {
            let listed_clusters = listing.listings.keys().cloned().collect();
            ids.extend(store.applications_placed_in(&listed_clusters).await?);
        }

        for id in &ids {
            let result = match find_differences(store, id, listing, trust_edits_since).await {
                Ok(found) if found.is_empty() && !already_differing.contains_key(id) => Ok(()),
                Ok(found) => self.store_differences(id, found, answered).await,
                Err(error) => Err(error),
            };
            skip_if_unreadable(id, result)?;
        }
        Ok(())
    }

    /// Adds `found` to an application's stored differences. A difference that is new suspends the
    /// application, and the application resumes when none is left.
    async fn store_differences(
        &self,
        id: &AppId,
        found: BTreeSet<Difference>,
        answered: &Marks,
    ) -> Result<(), ServiceError> {
        let mut tx = self.begin_as_leader().await?;
        let application = tx.lock_application(id).await?;
        let former = tx.differences(id).await?.unwrap_or_default();
        let has_new_difference = found
            .iter()
            .any(|difference| !former.differences.contains(difference));
        let mut updated = StoredDifferences {
            generation: former.generation,
            differences: merge(found, &former.differences, answered),
        };
        if updated == former {
            return Ok(());
        }

        if let Some(mut application) = application {
            let count = updated.differences.len();
            if has_new_difference {
                let differences = text::count(count, "difference");
                let message =
                    format!("suspended, with {differences} between the members and the database");
                start_generation(&mut application, message);
                application.restore_state.suspend(application.generation);
                updated.generation = Some(application.generation);
                tracing::warn!(application = %id, differences = count, "suspended");
                tx.put_applications(&[application]).await?;
            } else if count == 0 && application.restore_state.suspended.is_some() {
                let message = "resumed, since its clusters have answered and match the database";
                start_generation(&mut application, message.into());
                let generation = application.generation;
                application
                    .restore_state
                    .choose(generation, ChoiceKind::Resume, Vec::new());
                tx.put_applications(&[application]).await?;
            }
        }
        tx.put_differences(id, &updated).await?;
        tx.commit().await?;
        Ok(())
    }

    /// Trims the differences of each application for which a user has chosen a side.
    pub(super) async fn forget_settled_differences(&self) -> Result<(), ServiceError> {
        for id in &self.lease.store.decided_differences().await? {
            skip_if_unreadable(id, self.keep_only_leftovers(id).await)?;
        }
        Ok(())
    }

    /// Once the scheduler has planned the user's choice, the only differences that remain are the
    /// objects that its placement lists as left over in the members.
    async fn keep_only_leftovers(&self, id: &AppId) -> Result<(), ServiceError> {
        let mut tx = self.begin_as_leader().await?;
        let application = tx.lock_application(id).await?;
        let placement = tx.placement(id).await?;
        if let Some(application) = &application {
            let planned_generation = placement.as_ref().map(|placement| placement.generation);
            let is_planned = planned_generation == Some(application.generation);
            if !is_planned || application.restore_state.suspended.is_some() {
                return Ok(());
            }
        }
        let Some(mut stored) = tx.differences(id).await? else {
            return Ok(());
        };

        let leftovers = placement
            .map(|placement| placement.assignments.leftovers)
            .unwrap_or_default();
        let count_before = stored.differences.len();
        stored
            .differences
            .retain(|difference| match &difference.cluster {
                Some(cluster) => leftovers.contains(cluster, &difference.object),
                None => false,
            });
        if stored.differences.len() < count_before {
            tx.put_differences(id, &stored).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

/// How the listed members differ from the database in one application. If `trust_edits_since` is
/// set, this leaves out what a user's edit or a mere restart of the database explains.
async fn find_differences(
    store: &Store,
    id: &AppId,
    listing: &FleetListing,
    trust_edits_since: Option<Timestamp>,
) -> Result<BTreeSet<Difference>, ServiceError> {
    let rows = ApplicationRows::read(store, id).await?;
    let stored = rows.as_ref().map(ApplicationRows::as_stored);
    let mut found = restore_diff::differences(id, stored, listing);

    if let Some(rows) = &rows
        && let Some(since) = trust_edits_since
        && rows.application.restore_state.suspended.is_none()
    {
        if rows.application.update_time + TIMELINE_RECORDING_DELAY > since {
            found.clear();
        } else if let Some(placement) = &rows.placement {
            found.retain(|difference| {
                !restore_diff::is_usual_after_a_restart(difference, &placement.assignments, listing)
            });
        }
    }
    Ok(found)
}

/// Joins the differences that were just found with the stored ones. A stored one that says only
/// that a cluster could not be seen is dropped once that cluster has answered.
fn merge(
    mut found: BTreeSet<Difference>,
    stored: &[Difference],
    answered: &Marks,
) -> Vec<Difference> {
    for difference in stored {
        let cluster = difference.cluster.as_ref();
        let has_answered = cluster.is_some_and(|cluster| answered.contains_key(cluster));
        let is_resolved = difference.kind == DifferenceKind::Unseen && has_answered;
        if !is_resolved {
            found.insert(difference.clone());
        }
    }
    found.into_iter().collect()
}

/// Starts a new generation of the application, with Skerry itself as the actor.
fn start_generation(application: &mut Application, message: String) {
    let cause = Cause {
        kind: CauseKind::Operated,
        message,
        actor: "skerry".into(),
    };
    application.record(cause, Timestamp::now());
}

/// Logs and drops the error of an application that cannot be read. The reconciler writes nothing
/// until the check has ended, so failing on one application would stop every other.
fn skip_if_unreadable(id: &AppId, result: Result<(), ServiceError>) -> Result<(), ServiceError> {
    match result {
        Err(ServiceError::Store(error @ (Error::Unreadable(_) | Error::NotUnderstood(_)))) => {
            tracing::error!(
                application = %id,
                %error,
                "cannot compare an application with the members"
            );
            Ok(())
        }
        result => result,
    }
}
