//! Says which clusters one application would go to if an edit, such as new manifests or another
//! policy, were stored.

use skerry_model::{
    plan::{decision::Target, explanation::Explanation},
    spec::profile::Profile,
};
use skerry_placement::add_ons;
use skerry_runtime::ServiceError;

use super::{DryRunResult, DryRunner, input::EditedInput};
use crate::{applications::Edit, fleet_reader::SNAPSHOT_TIMEOUT};

/// What the scheduler would decide about an application after an edit.
pub(crate) struct Preview {
    /// Where its replicas are now.
    pub previous: Target,
    /// Where they would be.
    pub target: Target,
    /// Why each cluster would be chosen or left out.
    pub explanation: Explanation,
    pub warnings: Vec<String>,
}

impl DryRunner {
    /// Fails where the edit itself would: for a bad override, or an refused adoption (a takeover of
    /// workloads that already run). A `profile` takes the place of the scoring profile that the
    /// policy names.
    pub async fn preview(
        &self,
        edit: &Edit,
        profile: Option<Profile>,
    ) -> Result<Preview, ServiceError> {
        let EditedInput {
            input,
            mut warnings,
        } = self.input_after(edit, profile).await?;
        let result = self.run(input, SNAPSHOT_TIMEOUT).await?;
        warnings.extend(self.adoption.check(edit, &result).await?);

        let DryRunResult { input, plan, fleet } = result;
        let policy = match input.policy {
            Some(policy) => policy,
            None => {
                let keys = input.manifests.iter().map(|manifest| &manifest.object.key);
                warnings.extend(add_ons::warning(keys, &plan.target, fleet.snapshots.len()));
                edit.implied_policy().unwrap_or_default()
            }
        };
        let cluster_names = fleet.snapshots.into_keys().collect();
        warnings.extend(policy.unknown_clusters(&cluster_names));
        Ok(Preview {
            previous: input.previous,
            target: plan.target,
            explanation: plan.explanation,
            warnings,
        })
    }

    /// Fails if an edit that adopts running workloads would disturb them. Otherwise, returns
    /// warnings that say what it takes over.
    pub async fn check_adoption(&self, edit: &Edit) -> Result<Vec<String>, ServiceError> {
        let edited = self.input_after(edit, None).await?;
        let result = self.run(edited.input, SNAPSHOT_TIMEOUT).await?;
        self.adoption.check(edit, &result).await
    }
}
