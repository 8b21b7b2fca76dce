//! Stores each application's differences, suspends it while it has any, and forgets those that are settled.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    AppId,
    application::{Application, Revision},
    assignment::Placement,
    decision::{Cause, CauseKind},
    restore::{ChoiceKind, Difference, DifferenceKind},
    text,
};
use skerry_placement::compare::{self, FleetListing, StoredApplication};
use skerry_runtime::ServiceError;
use skerry_store::{Error, restores::StoredDifferences};

use super::{Checker, Marks};

/// A timeline is recorded only when it is first needed, which may be just after its first edit.
const RECORDING_DELAY: SignedDuration = SignedDuration::from_secs(5);

fn record(application: &mut Application, message: String) {
    application.record(
        Cause {
            kind: CauseKind::Operated,
            message,
            actor: "skerry".into(),
        },
        Timestamp::now(),
    );
}

/// One application that cannot be read must not keep every other from being written to.
fn pass_over_unreadable(id: &AppId, result: Result<(), ServiceError>) -> Result<(), ServiceError> {
    match result {
        Err(ServiceError::Store(error @ (Error::Unreadable(_) | Error::NotUnderstood(_)))) => {
            tracing::error!(application = %id, %error, "cannot compare an application with the members");
            Ok(())
        }
        result => result,
    }
}

impl Checker {
    /// `checked` are the members that have just answered, surveyed or not. `edited_since` is set if no member is known
    /// to have seen lost work. What a user has changed since that time is then taken to be meant.
    pub(super) async fn compare(
        &self,
        evidence: &FleetListing,
        checked: &Marks,
        edited_since: Option<Timestamp>,
    ) -> Result<(), ServiceError> {
        let store = &self.planner.store;
        let differing = store.suspensions().await?;
        let mut ids = BTreeSet::from_iter(differing.keys().cloned());
        ids.extend(
            evidence
                .listings
                .values()
                .flat_map(|survey| survey.applications.keys().cloned()),
        );
        if evidence.unseen.is_some() {
            ids.extend(store.application_ids().await?.into_iter().map(|(id, _)| id));
        } else if !evidence.listings.is_empty() {
            ids.extend(
                store
                    .placed_in(&evidence.listings.keys().cloned().collect())
                    .await?,
            );
        }

        for id in &ids {
            let compared = async {
                let rows = self.rows(id).await?;
                let mut found = compare::differences(id, rows.as_ref().map(Rows::stored), evidence);
                if let (Some(rows), Some(since)) = (&rows, edited_since)
                    && rows.application.recovery.suspended.is_none()
                {
                    if rows.application.update_time + RECORDING_DELAY > since {
                        found.clear();
                    } else if let Some(placement) = &rows.placement {
                        found.retain(|it| {
                            !compare::is_usual_after_a_restart(it, &placement.assignments, evidence)
                        });
                    }
                }
                if found.is_empty() && !differing.contains_key(id) {
                    return Ok(());
                }
                self.store_findings(id, found, checked).await
            };
            pass_over_unreadable(id, compared.await)?;
        }
        Ok(())
    }

    async fn rows(&self, id: &AppId) -> Result<Option<Rows>, ServiceError> {
        let store = &self.planner.store;
        let Some(application) = store.get::<Application>(id).await? else {
            return Ok(None);
        };
        let revision = store
            .revision(id, application.revision)
            .await?
            .unwrap_or_default();
        Ok(Some(Rows {
            application,
            revision,
            placement: store.get::<Placement>(id).await?,
        }))
    }

    async fn store_findings(
        &self,
        id: &AppId,
        found: BTreeSet<Difference>,
        checked: &Marks,
    ) -> Result<(), ServiceError> {
        let mut tx = self.begin().await?;
        let application = tx.lock_application(id).await?;
        let former = tx.differences(id).await?.unwrap_or_default();
        let has_news = found
            .iter()
            .any(|difference| !former.differences.contains(difference));
        let mut all = found;
        for difference in &former.differences {
            let has_answered = difference
                .cluster
                .as_ref()
                .is_some_and(|cluster| checked.contains_key(cluster));
            if difference.kind != DifferenceKind::Unseen || !has_answered {
                all.insert(difference.clone());
            }
        }
        let mut findings = StoredDifferences {
            generation: former.generation,
            differences: all.into_iter().collect(),
        };
        if findings == former {
            return Ok(());
        }

        if let Some(mut application) = application {
            if has_news {
                let count = text::count(findings.differences.len(), "difference");
                record(
                    &mut application,
                    format!("suspended, with {count} between the members and the database"),
                );
                application.recovery.suspend(application.generation);
                findings.generation = Some(application.generation);
                tracing::warn!(application = %id, differences = findings.differences.len(), "suspended");
                tx.put_applications(&[application]).await?;
            } else if findings.differences.is_empty() && application.recovery.suspended.is_some() {
                record(
                    &mut application,
                    "resumed, since its clusters have answered and match the database".into(),
                );
                application
                    .recovery
                    .choose(application.generation, ChoiceKind::Resume, Vec::new());
                tx.put_applications(&[application]).await?;
            }
        }
        tx.put_differences(id, &findings).await?;
        Ok(tx.commit().await?)
    }

    /// Once a choice has been planned, only the objects that are still left over stay on the list.
    pub(super) async fn forget_settled_findings(&self) -> Result<(), ServiceError> {
        for id in &self.planner.store.decided_differences().await? {
            pass_over_unreadable(id, self.keep_only_leftovers(id).await)?;
        }
        Ok(())
    }

    async fn keep_only_leftovers(&self, id: &AppId) -> Result<(), ServiceError> {
        let mut tx = self.begin().await?;
        let application = tx.lock_application(id).await?;
        let placement = tx.placement(id).await?;
        if let Some(application) = &application {
            let is_planned = placement
                .as_ref()
                .is_some_and(|it| it.generation == application.generation);
            if !is_planned || application.recovery.suspended.is_some() {
                return Ok(());
            }
        }
        let leftovers = placement
            .map(|placement| placement.assignments.leftovers)
            .unwrap_or_default();
        let Some(mut findings) = tx.differences(id).await? else {
            return Ok(());
        };
        let before = findings.differences.len();
        findings.differences.retain(|difference| {
            difference
                .cluster
                .as_ref()
                .is_some_and(|cluster| leftovers.contains(cluster, &difference.object))
        });
        if findings.differences.len() < before {
            tx.put_differences(id, &findings).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

/// An application without its policy and its profile, so that it is compared even if those cannot be read.
struct Rows {
    application: Application,
    revision: Revision,
    placement: Option<Placement>,
}

impl Rows {
    fn stored(&self) -> StoredApplication<'_> {
        StoredApplication {
            application: &self.application,
            revision: &self.revision,
            placement: self.placement.as_ref(),
        }
    }
}
