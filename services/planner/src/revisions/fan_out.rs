//! Refuses a revision whose overrides would need more memory than a planner has.
//!
//! A revision is a numbered version of an application's manifests and of the overrides that change
//! them for some clusters. Overrides can give every cluster its own copy of a manifest. The size of
//! all those copies is the revision's fan-out, and it grows with the number of clusters that the
//! policy allows.

use std::time::Duration;

use skerry_kinds::render::overrides::FanOut;
use skerry_model::{
    AppId,
    spec::{application::Application, policy::PolicySpec, revision::Revision},
};
use skerry_placement::{fleet::Fleet, policy_allows};
use skerry_runtime::ServiceError;
use skerry_store::{Keyring, Tx};

use super::{Submitted, invalid_overrides, load_manifests};
use crate::{contents::Subject, fleet_reader::FleetReader};

/// The fleet is read inside a transaction, so this must be less than the time for which Postgres
/// lets a transaction stay idle.
const FLEET_TIMEOUT: Duration = Duration::from_secs(3);

/// Checks the fan-out of the new revisions of one transaction. It reads the fleet at most once.
pub(super) struct FanOutCheck<'a> {
    keyring: &'a Keyring,
    fleet_reader: &'a FleetReader,
    policy: &'a PolicySpec,
    /// The fleet, once a revision has been large enough to need it.
    cached_fleet: Option<Fleet>,
}

impl<'a> FanOutCheck<'a> {
    pub fn new(
        keyring: &'a Keyring,
        fleet_reader: &'a FleetReader,
        policy: &'a PolicySpec,
    ) -> Self {
        Self {
            keyring,
            fleet_reader,
            policy,
            cached_fleet: None,
        }
    }

    /// With nothing `submitted`, the revision's manifests are loaded from the database.
    pub async fn check(
        &mut self,
        tx: &mut Tx,
        application: &Application,
        revision: &Revision,
        submitted: Option<&Submitted>,
    ) -> Result<(), ServiceError> {
        if revision.overrides.is_empty() {
            return Ok(());
        }
        let fan_out = match submitted {
            Some(submitted) => FanOut::of(&submitted.manifests, &revision.overrides),
            None => {
                let manifests = load_manifests(tx, self.keyring, application, revision).await?;
                FanOut::of(&manifests, &revision.overrides)
            }
        };
        if fan_out.fits_any_fleet() {
            return Ok(());
        }
        let fleet = match self.cached_fleet.take() {
            Some(fleet) => fleet,
            None => self.fleet_reader.current_within(FLEET_TIMEOUT).await?,
        };
        let fleet = self.cached_fleet.insert(fleet);
        check_in_fleet(&fan_out, &application.id, Some(self.policy), fleet)
    }
}

/// Checks the fan-out of an application in a dry run. A revision that has already been assigned to
/// clusters passes, however much the fleet has grown since.
pub(crate) fn check_in_dry_run(
    id: &AppId,
    subject: &Subject<'_>,
    fleet: &Fleet,
) -> Result<(), ServiceError> {
    let revision = subject.revision;
    if revision.overrides.is_empty() {
        return Ok(());
    }
    let is_assigned = subject.assignments.revisions.iter().any(|assigned| {
        assigned.overrides == revision.overrides && assigned.objects == revision.objects
    });
    if is_assigned {
        return Ok(());
    }
    let fan_out = FanOut::of(subject.manifests, &revision.overrides);
    check_in_fleet(&fan_out, id, subject.policy, fleet)
}

fn check_in_fleet(
    fan_out: &FanOut<'_>,
    id: &AppId,
    policy: Option<&PolicySpec>,
    fleet: &Fleet,
) -> Result<(), ServiceError> {
    let allowed_clusters = fleet
        .clusters()
        .filter(|cluster| policy.is_none_or(|policy| policy_allows(policy, cluster)));
    fan_out
        .check(allowed_clusters)
        .map_err(|invalid| invalid_overrides(id, invalid))
}
