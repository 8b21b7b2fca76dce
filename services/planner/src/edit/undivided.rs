//! Keeps an autoscaler that was stored with no word on its shared metrics as it is, while a program manages it.
//!
//! A hub applies an application again after any change to it in Skerry, such as a pause. Giving it the default then
//! would change what the members run although nobody had asked for that.

use skerry_kinds::{accept::Accepted, shared_metrics};
use skerry_model::{AppId, access::Caller};
use skerry_runtime::ServiceError;

use crate::Planner;

impl Planner {
    pub(super) async fn keep_undivided(
        &self,
        caller: &Caller,
        id: &AppId,
        mut accepted: Accepted,
    ) -> Result<Accepted, ServiceError> {
        if caller.manager.name.is_empty()
            || !accepted.manifests.iter().any(shared_metrics::has_default)
        {
            return Ok(accepted);
        }
        let Some(case) = self.case(id).await? else {
            return Ok(accepted);
        };
        for manifest in accepted
            .manifests
            .iter_mut()
            .filter(|manifest| shared_metrics::has_default(manifest))
        {
            for body in shared_metrics::forms_without_default(&manifest.body) {
                let digest = self.vault.digest(body.to_string().as_bytes());
                if case
                    .revision
                    .objects
                    .iter()
                    .any(|entry| entry.digest == digest)
                {
                    manifest.body = body.into();
                }
            }
        }
        Ok(accepted)
    }
}
