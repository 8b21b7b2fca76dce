//! Asks whether the member's own `edit` role covers a resource.

use std::time::Duration;

use serde::Deserialize;
use skerry_model::{ObjectKey, edit_role::EditRole, object::ApiKind};
use tokio::{sync::Mutex, time::Instant};

use crate::{Error, Member, Resource};

/// A burst of writes shares one reading, and a right that is withdrawn ends this soon.
const BELIEVED_FOR: Duration = Duration::from_secs(5);

pub(crate) type LastEditRole = Mutex<Option<(Instant, EditRole)>>;

impl Member {
    /// A member that has no such role covers nothing.
    pub async fn edit_role_covers(&self, resource: &Resource) -> Result<bool, Error> {
        let mut last = self.edit_role.lock().await;
        if last
            .as_ref()
            .is_none_or(|(time, _)| time.elapsed() > BELIEVED_FOR)
        {
            let kind = ApiKind {
                group: EditRole::GROUP.into(),
                version: "v1".into(),
                kind: EditRole::KIND.into(),
            };
            let key = ObjectKey::new(EditRole::GROUP, EditRole::KIND, "", EditRole::NAME);
            let found = self.get(&self.resolve(&kind).await?, &key).await?;
            let role = found
                .and_then(|found| EditRole::deserialize(found.data).ok())
                .unwrap_or_default();
            *last = Some((Instant::now(), role));
        }
        Ok(last
            .as_ref()
            .is_some_and(|(_, role)| role.covers(&resource.api.group, &resource.api.plural)))
    }
}
