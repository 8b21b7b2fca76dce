//! Applies a manifest to an object that has fields which must be removed for the manifest to be
//! valid, such as another writer's `value` where the manifest has `valueFrom`.
//!
//! Server-side apply removes a field only if the applier is its sole manager. So Skerry first makes
//! itself the sole manager of such fields, and then applies a manifest that lacks them.

use serde_json::{Value, json};
use skerry_kinds::{
    drift::{self, ManagedPath},
    table,
};
use skerry_member::{Error, LiveObject};

use super::{NextStep, ObjectApply};
use crate::dispatcher::Failure;

/// The member's validation may name a further field only once the first has been removed.
const MAX_ATTEMPTS: usize = 4;

impl ObjectApply<'_> {
    /// Applies `body`, and removes `fields_to_remove` and any field that the member then names as
    /// conflicting. If the member refuses even so, every field goes back to its former manager.
    pub(super) async fn write_in_place(
        &mut self,
        body: Value,
        original: &LiveObject,
        fields_to_remove: &[ManagedPath],
    ) -> Result<NextStep, Failure> {
        // A Job or a Pod takes a new manifest by being created again.
        if table::of(self.key).runs_once {
            return self.write(body, Some(original)).await;
        }
        let mut claimed = self.claim_fields(original, fields_to_remove).await?;
        let live = claimed.as_ref().unwrap_or(original);
        let mut result = self.write(body.clone(), Some(live)).await;
        for _ in 1..MAX_ATTEMPTS {
            let Err(Failure::Member(Error::Rejected(refusal))) = &result else {
                break;
            };
            let live = claimed.as_ref().unwrap_or(original);
            let conflicting = drift::blocking_fields(refusal, &body, &live.metadata, &json!(live));
            let Some(live) = self.claim_fields(live, &conflicting).await? else {
                break;
            };
            result = self.write(body.clone(), Some(&live)).await;
            claimed = Some(live);
        }

        let is_refused = matches!(
            result,
            Err(Failure::Member(Error::Rejected(_) | Error::Forbidden(_)))
        );
        if is_refused && let Some(live) = claimed {
            let former_managers = json!(original.metadata.managed_fields);
            self.set_managed_fields(former_managers, &live).await?;
        }
        result
    }

    /// Makes Skerry the sole manager of these fields, and returns the object. Returns `None` if
    /// there was nothing to change, or if the object has gone.
    async fn claim_fields(
        &self,
        live: &LiveObject,
        paths: &[ManagedPath],
    ) -> Result<Option<LiveObject>, Error> {
        let Some(managed_fields) = drift::claim(&live.metadata, paths) else {
            return Ok(None);
        };
        self.set_managed_fields(json!(managed_fields), live).await
    }
}
