//! Applies a manifest to an object that holds fields which cannot stay beside it.

use serde_json::{Value, json};
use skerry_kinds::{
    drift::{self, ManagedPath},
    table,
};
use skerry_member::{Error, LiveObject};

use super::{Next, Task};
use crate::failure::Failure;

/// Validation may name a further field only once the first is out of the way.
const ATTEMPTS: usize = 4;

impl Task<'_> {
    /// Applies `body`, and so removes `leftovers` and whatever the member then names as being in its way.
    ///
    /// If the manifest is refused even so, every field goes back to the manager that had it.
    pub(super) async fn write_in_place(
        &mut self,
        body: Value,
        original: &LiveObject,
        leftovers: &[ManagedPath],
    ) -> Result<Next, Failure> {
        // A Job or a Pod takes a new manifest by being made again.
        if table::of(self.key).runs_once {
            return self.write(body, Some(original)).await;
        }
        let mut claimed = self.claim(original, leftovers).await?;
        let mut result = self
            .write(body.clone(), Some(claimed.as_ref().unwrap_or(original)))
            .await;
        for _ in 1..ATTEMPTS {
            let Err(Failure::Member(Error::Rejected(refusal))) = &result else {
                break;
            };
            let live = claimed.as_ref().unwrap_or(original);
            let obstacles = drift::obstacles(refusal, &body, &live.metadata, &json!(live));
            let Some(live) = self.claim(live, &obstacles).await? else {
                break;
            };
            result = self.write(body.clone(), Some(&live)).await;
            claimed = Some(live);
        }
        if let Some(live) = claimed
            && matches!(
                result,
                Err(Failure::Member(Error::Rejected(_) | Error::Forbidden(_)))
            )
        {
            self.patch(
                json!({"metadata": {"managedFields": original.metadata.managed_fields}}),
                &live,
            )
            .await?;
        }
        result
    }

    /// The object with these fields as Skerry's alone. `None` if there was nothing to change, or the object has gone.
    async fn claim(
        &self,
        live: &LiveObject,
        paths: &[ManagedPath],
    ) -> Result<Option<LiveObject>, Failure> {
        let Some(entries) = drift::claim(&live.metadata, paths) else {
            return Ok(None);
        };
        let patch = json!({"metadata": {"managedFields": entries}});
        Ok(self
            .writer
            .member
            .patch(&self.resource, self.key, patch, &live.metadata)
            .await?)
    }
}
