//! The choices that end a suspension after a restore: adopting, deleting, and accepting the database's word.

use skerry_model::{
    AppId,
    access::Caller,
    application::{Application, ReplicasByWorkload},
    assignment::Placement,
    decision::CauseKind,
    restore::{ChoiceKind, Difference, DifferenceKind},
    text,
    workload::Contents,
};
use skerry_placement::compare::{self, StoredApplication};
use skerry_runtime::ServiceError;
use skerry_store::{
    Tx,
    restores::{ListedDifferences, StoredDifferences},
};

use super::{author, missing};
use crate::Planner;

/// The reconciler can suspend an application too, with no findings, if it meets the marker of a lost assignment.
fn is_suspended(application: &Application, placement: Option<&Placement>) -> bool {
    let Some(placement) = placement else {
        return application.recovery.suspended.is_some();
    };
    let has_chosen = application
        .recovery
        .choice
        .as_ref()
        .is_some_and(|it| it.generation > placement.generation);
    application.recovery.suspended.is_some() || placement.assignments.suspended && !has_chosen
}

pub(super) struct Adoption<'a> {
    pub contents: &'a Contents,
    /// In the clusters that the policy allows.
    pub running: &'a ReplicasByWorkload,
}

impl Adoption<'_> {
    /// Under the restored policy, a workload that has moved since would not be found, and would be started again.
    fn refuse_to_double(
        &self,
        application: &Application,
        differences: &[Difference],
    ) -> Result<(), ServiceError> {
        for difference in differences
            .iter()
            .filter(|difference| difference.kind == DifferenceKind::Unknown)
        {
            let key = &difference.object.key;
            let is_wanted = application
                .replicas
                .get(key)
                .is_some_and(|count| *count > 0)
                || self.contents.data.contains_key(key);
            if let Some(cluster) = &difference.cluster
                && is_wanted
                && !self.running.contains_key(key)
            {
                return Err(ServiceError::Precondition(format!(
                    "{} was last seen in {cluster}, and adopting would start it again elsewhere. Give a policy that \
                     allows {cluster}, or run `skerry restore accept` to go back to what the database has",
                    key.label()
                )));
            }
        }
        Ok(())
    }
}

/// For an apply that is about to start the application's next generation. Returns a warning if it stays suspended.
pub(super) async fn on_apply(
    tx: &mut Tx,
    application: &mut Application,
    is_new: bool,
    adoption: Option<Adoption<'_>>,
) -> Result<Option<String>, ServiceError> {
    let id = application.id.clone();
    let generation = application.generation.next();
    // Applied as if it were new, what was created after the backup would be started a second time.
    if is_new && let Some(findings) = tx.differences(&id).await? {
        let differences = if findings.generation.is_none() {
            findings.differences
        } else {
            Vec::new()
        };
        if !differences.is_empty() {
            application.recovery.suspend(generation);
        }
        tx.put_differences(
            &id,
            &StoredDifferences {
                generation: Some(generation),
                differences,
            },
        )
        .await?;
    }
    if let Some(adoption) = adoption
        && is_suspended(application, tx.placement(&id).await?.as_ref())
    {
        let findings = tx.differences(&id).await?.unwrap_or_default();
        adoption.refuse_to_double(application, &findings.differences)?;
        application
            .recovery
            .choose(generation, ChoiceKind::Adopt, findings.differences);
    }
    let warning = "it is suspended after a restore, so changes wait; see `skerry restore status`";
    Ok(application.recovery.suspended.map(|_| warning.into()))
}

/// What a deletion must know of a restore.
pub(super) struct Deletion<'a> {
    pub findings: Option<StoredDifferences>,
    pub placement: Option<&'a Placement>,
}

impl Deletion<'_> {
    pub fn ends_suspension(&self, application: &Application) -> bool {
        is_suspended(application, self.placement)
    }

    /// Has the next generation, which deletes the application, take the objects of lost work with it. Returns what the
    /// history should add.
    pub fn choose(&self, application: &mut Application) -> Result<&'static str, ServiceError> {
        if self.findings.is_none() && !self.ends_suspension(application) {
            return Ok("");
        }
        let findings = self.findings.clone().unwrap_or_default();
        if application
            .recovery
            .suspended
            .is_some_and(|generation| Some(generation) != findings.generation)
        {
            return Err(ServiceError::Unavailable(format!(
                "{} has just been found to differ; try again",
                application.id
            )));
        }

        // What is missing may be so because it has been deleted once already, with its hooks.
        let is_absence =
            |kind| matches!(kind, DifferenceKind::WouldCreate | DifferenceKind::Unseen);
        let may_be_repeated = self.ends_suspension(application)
            && (self.placement.is_some_and(|placement| placement.deleting)
                || findings
                    .differences
                    .iter()
                    .any(|it| is_absence(it.kind) || it.kind == DifferenceKind::WouldRun));
        application.recovery.choose(
            application.generation.next(),
            ChoiceKind::Accept,
            findings.differences,
        );
        if may_be_repeated && !application.skip_hooks && !application.orphan {
            application.skip_hooks = true;
            return Ok(", without the hooks that may have run since the backup");
        }
        Ok("")
    }
}

impl Planner {
    /// Returns the findings as they were before.
    pub(crate) async fn accept_findings(
        &self,
        id: &AppId,
        caller: &Caller,
        validate_only: bool,
    ) -> Result<ListedDifferences, ServiceError> {
        let rights = self.rights(caller).await;
        let mut tx = self.store.begin().await?;
        let application = tx.lock_application(id).await?;
        let findings = tx.differences(id).await?;
        let Some(mut application) = application else {
            let findings = findings.ok_or_else(|| missing(id))?;
            tx.put_differences(id, &StoredDifferences::default())
                .await?;
            tx.commit_unless(validate_only).await?;
            return Ok(ListedDifferences {
                application: id.clone(),
                stored: findings,
                is_suspended: false,
            });
        };

        let placement = tx.placement(id).await?;
        let is_suspended = is_suspended(&application, placement.as_ref());
        let mut differences = findings.unwrap_or_default().differences;
        if is_suspended && let Some(revision) = tx.revision(id, application.revision).await? {
            // It may have been applied again since it was compared.
            let stored = StoredApplication {
                application: &application,
                revision: &revision,
                placement: placement.as_ref(),
            };
            differences.extend(compare::not_yet_assigned(stored));
            differences.sort();
            differences.dedup();
        } else {
            differences.retain(|difference| difference.kind == DifferenceKind::Unknown);
        }
        author::check(&mut tx, &rights, &application, &[]).await?;
        rights.check_differences(&mut tx, id, &differences).await?;
        if is_suspended || !differences.is_empty() {
            let message = format!(
                "the database was accepted over {}",
                text::count(differences.len(), "difference")
            );
            author::record(&mut application, caller, CauseKind::Operated, message);
            application.recovery.choose(
                application.generation,
                ChoiceKind::Accept,
                differences.clone(),
            );
            tx.put_applications(std::slice::from_ref(&application))
                .await?;
        }
        tx.commit_unless(validate_only).await?;
        let findings = StoredDifferences {
            generation: Some(application.generation),
            differences,
        };
        Ok(ListedDifferences {
            application: id.clone(),
            stored: findings,
            is_suspended,
        })
    }
}
