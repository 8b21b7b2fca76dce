//! Keeps a Skerry installation's [`Mark`] in a member cluster, as the holder identity of a Lease.
//! The mark says how far Skerry's database had come when Skerry last wrote to the cluster. A mark
//! that is ahead of the database shows that a restore has lost work.

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ApiResource;
use serde_json::json;
use skerry_model::{ObjectKey, feed::timeline::Mark};

use crate::{Apply, Error, LiveObject, Member, ObjectMeta, Resource};

/// The Lease's namespace. Every cluster has it and cannot delete it, and some providers let nobody
/// write to kube-system.
const NAMESPACE: &str = "default";
const DESCRIPTION: &str =
    "Tells Skerry whether its database has lost work that this cluster has seen.";

/// The Lease that holds the mark, as it was last read or written.
#[derive(Clone)]
pub struct MarkLease {
    /// `None` if someone else has set the holder to something that is no mark.
    pub mark: Option<Mark>,
    metadata: ObjectMeta,
}

impl From<LiveObject> for MarkLease {
    fn from(lease: LiveObject) -> Self {
        let mark = lease.data["spec"]["holderIdentity"]
            .as_str()
            .and_then(|holder| holder.parse().ok());
        Self {
            mark,
            metadata: lease.metadata,
        }
    }
}

fn lease_resource() -> Resource {
    Resource {
        api: ApiResource::erase::<Lease>(&()),
        namespaced: true,
    }
}

fn lease_key(installation: &str) -> ObjectKey {
    ObjectKey::new(
        "coordination.k8s.io",
        "Lease",
        NAMESPACE,
        &format!("skerry-{installation}"),
    )
}

impl Member {
    /// Returns `None` if the member has no such Lease, or if the credential may not read it.
    pub async fn read_mark(&self, installation: &str) -> Result<Option<MarkLease>, Error> {
        match self.get(&lease_resource(), &lease_key(installation)).await {
            Ok(lease) => Ok(lease.map(MarkLease::from)),
            Err(Error::Forbidden(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Creates or updates the Lease. It fails with a conflict unless the Lease is still as
    /// `last_read` has it.
    pub async fn write_mark(
        &self,
        installation: &str,
        mark: Mark,
        last_read: Option<&MarkLease>,
    ) -> Result<MarkLease, Error> {
        let key = lease_key(installation);
        let body = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": key.name(),
                "namespace": NAMESPACE,
                "annotations": {"kubernetes.io/description": DESCRIPTION},
            },
            "spec": {"holderIdentity": mark.to_string()},
        });
        let metadata = last_read.map(|lease| &lease.metadata);
        let lease = self
            .apply(&lease_resource(), &key, body, metadata, Apply::Intent)
            .await?;
        Ok(lease.into())
    }

    pub async fn delete_mark(&self, installation: &str) -> Result<(), Error> {
        if let Some(lease) = self.read_mark(installation).await? {
            self.delete(&lease_resource(), &lease_key(installation), &lease.metadata)
                .await?;
        }
        Ok(())
    }
}
