//! Takes one object from an application.

use serde_json::{Value, json};
use skerry_kinds::drift;
use skerry_member::Error;
use skerry_model::{
    ObjectRef,
    marker::{self, Owner},
};

use crate::{failure::Failure, write::Writer};

/// A controller may update an object between the read and the write.
const ATTEMPTS: usize = 5;

impl Writer<'_> {
    /// Deletes the object, or only takes the application's marker off it. One that is not the application's is left.
    pub async fn remove(&self, object: &ObjectRef, delete: bool) -> Result<(), Failure> {
        let (key, conduct) = (&object.key, self.assignment.conduct);
        let Some(resource) = self.member.resolve_any(key.group(), key.kind()).await? else { return Ok(()) };
        let mut attempt = 0;
        while let Some(seen) = self.member.metadata(&resource, key).await? {
            match drift::owner(self.installation, &seen) {
                Owner::Application(found) if found.application != *self.application => break,
                Owner::Application(_) if seen.deletion_timestamp.is_some() => break,
                Owner::Application(found) if !self.lineage.knows(found.serial) && !conduct.adopt && !conduct.orphan => {
                    return Err(Failure::Stranger(found.serial));
                }
                Owner::Application(_) if conduct.paused => return Err(self.paused()),
                Owner::Application(_) => attempt += 1,
                Owner::Foreign | Owner::Unclaimed => break,
            }
            let result = if delete {
                self.member.delete(&resource, key, &seen).await
            } else {
                let annotations: Value = marker::ANNOTATIONS.into_iter().map(|name| (name, Value::Null)).collect();
                let labels: Value =
                    conduct.orphan.then_some((marker::INSTALLATION_LABEL, Value::Null)).into_iter().collect();
                let patch = json!({"metadata": {"annotations": annotations, "labels": labels}});
                self.member.patch(&resource, key, patch, &seen).await.map(drop)
            };
            if attempt == ATTEMPTS || !matches!(result, Err(Error::Conflict(_))) {
                return Ok(result?);
            }
        }
        Ok(())
    }
}
