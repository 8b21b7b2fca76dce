//! Refuses a revision of which overrides would make more, in this fleet, than a planner can hold.

use std::time::Duration;

use skerry_kinds::{accept::Manifest, overrides::FanOut};
use skerry_model::{
    AppId,
    application::{Application, Revision},
    policy::PolicySpec,
};
use skerry_placement::{fleet::Fleet, policy_allows};
use skerry_runtime::ServiceError;
use skerry_store::Tx;

use crate::{
    Planner,
    contents::{self, Subject},
};

/// Less than Postgres lets a transaction stay idle.
const PATIENCE: Duration = Duration::from_secs(3);

/// Checks the new revisions of one transaction, and asks for the fleet at most once.
pub(super) struct FanOutCheck<'a> {
    planner: &'a Planner,
    policy: &'a PolicySpec,
    fleet: Option<Fleet>,
}

impl<'a> FanOutCheck<'a> {
    pub fn new(planner: &'a Planner, policy: &'a PolicySpec) -> Self {
        Self {
            planner,
            policy,
            fleet: None,
        }
    }

    /// With no manifests `submitted`, the revision's are stored ones.
    pub async fn check(
        &mut self,
        tx: &mut Tx,
        application: &Application,
        revision: &Revision,
        submitted: Option<&[Manifest]>,
    ) -> Result<(), ServiceError> {
        if revision.overrides.is_empty() {
            return Ok(());
        }
        let fan_out = match submitted {
            Some(manifests) => FanOut::of(manifests, &revision.overrides),
            None => {
                let wanted =
                    contents::wanted(&application.id, &revision.objects, &revision.overrides);
                let stored = tx.manifests(&self.planner.vault, &wanted).await?;
                FanOut::of(
                    &contents::manifests(application, revision, &stored)?,
                    &revision.overrides,
                )
            }
        };
        if fan_out.fits_any_fleet() {
            return Ok(());
        }
        let fleet = match self.fleet.take() {
            Some(fleet) => fleet,
            None => {
                self.planner
                    .snapshots
                    .fleet(Default::default(), PATIENCE)
                    .await?
            }
        };
        check(
            &fan_out,
            &application.id,
            Some(self.policy),
            self.fleet.insert(fleet),
        )
    }
}

/// The same check, for a preview or a forecast. A revision that has been assigned already passes.
pub(crate) fn check_supposed(
    id: &AppId,
    subject: &Subject<'_>,
    fleet: &Fleet,
) -> Result<(), ServiceError> {
    let Revision {
        objects, overrides, ..
    } = subject.revision;
    let is_assigned = || {
        subject
            .assignments
            .revisions
            .iter()
            .any(|it| it.overrides == *overrides && it.objects == *objects)
    };
    if overrides.is_empty() || is_assigned() {
        return Ok(());
    }
    check(
        &FanOut::of(subject.manifests, overrides),
        id,
        subject.policy,
        fleet,
    )
}

fn check(
    fan_out: &FanOut<'_>,
    id: &AppId,
    policy: Option<&PolicySpec>,
    fleet: &Fleet,
) -> Result<(), ServiceError> {
    let clusters = fleet
        .clusters()
        .filter(|cluster| policy.is_none_or(|policy| policy_allows(policy, cluster)));
    fan_out.check(clusters).map_err(|mut invalid| {
        for violation in &mut invalid.0 {
            violation.message = format!("in {}, {}", id.name, violation.message);
        }
        invalid.under("policy.spec").into()
    })
}
