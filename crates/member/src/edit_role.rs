//! Asks whether a member cluster's own `edit` ClusterRole covers a resource. That role limits what
//! Skerry writes for editors, the users who have its editor role.

use std::time::Duration;

use serde::Deserialize;
use skerry_model::{ObjectKey, kubernetes::edit_role::EditRole, names::object::ApiKind};
use tokio::time::Instant;

use crate::{Error, Member, Resource, client::CachedEditRole};

/// How long the role is cached. A burst of writes shares one read of it, and a permission that an
/// admin withdraws ends within this time.
const CACHE_LIFETIME: Duration = Duration::from_secs(5);

impl Member {
    /// Whether editors may write this resource. In a member with no `edit` role, they may not.
    pub async fn edit_role_covers(&self, resource: &Resource) -> Result<bool, Error> {
        let mut cache = self.edit_role.lock().await;
        let cached = match &mut *cache {
            Some(cached) if cached.read_at.elapsed() <= CACHE_LIFETIME => cached,
            stale => {
                let role = self.read_edit_role().await?;
                stale.insert(CachedEditRole {
                    role,
                    read_at: Instant::now(),
                })
            }
        };
        Ok(cached
            .role
            .covers(&resource.api.group, &resource.api.plural))
    }

    /// A role that is missing or cannot be decoded counts as one with no rules.
    async fn read_edit_role(&self) -> Result<EditRole, Error> {
        let kind = ApiKind {
            group: EditRole::GROUP.into(),
            version: "v1".into(),
            kind: EditRole::KIND.into(),
        };
        let resource = self.resolve(&kind).await?;
        let key = ObjectKey::new(EditRole::GROUP, EditRole::KIND, "", EditRole::NAME);
        let Some(object) = self.get(&resource, &key).await? else {
            return Ok(EditRole::default());
        };
        Ok(EditRole::deserialize(object.data).unwrap_or_default())
    }
}
