//! Keeps an installation's [`Mark`] in a member, as the holder of a Lease.

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ApiResource;
use serde_json::json;
use skerry_model::{ObjectKey, timeline::Mark};

use crate::{Apply, Error, LiveObject, Member, ObjectMeta, Resource};

/// Every cluster has it and none can lose it. Some providers let nobody write to kube-system.
const NAMESPACE: &str = "default";
const DESCRIPTION: &str =
    "Tells Skerry whether its database has lost work that this cluster has seen.";

/// The Lease, as it was read or written.
#[derive(Clone)]
pub struct MarkLease {
    /// `None` if someone else has changed it.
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

fn leases() -> Resource {
    Resource {
        api: ApiResource::erase::<Lease>(&()),
        namespaced: true,
    }
}

fn key(installation: &str) -> ObjectKey {
    ObjectKey::new(
        "coordination.k8s.io",
        "Lease",
        NAMESPACE,
        &format!("skerry-{installation}"),
    )
}

impl Member {
    /// `None` if there is none, or if the credential may not read it.
    pub async fn read_mark(&self, installation: &str) -> Result<Option<MarkLease>, Error> {
        match self.get(&leases(), &key(installation)).await {
            Ok(lease) => Ok(lease.map(MarkLease::from)),
            Err(Error::Forbidden(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Fails with a conflict unless the Lease is still as it was `seen`.
    pub async fn write_mark(
        &self,
        installation: &str,
        mark: Mark,
        seen: Option<&MarkLease>,
    ) -> Result<MarkLease, Error> {
        let key = key(installation);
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
        Ok(self
            .apply(
                &leases(),
                &key,
                body,
                seen.map(|seen| &seen.metadata),
                Apply::Intent,
            )
            .await?
            .into())
    }

    pub async fn delete_mark(&self, installation: &str) -> Result<(), Error> {
        if let Some(lease) = self.read_mark(installation).await? {
            self.delete(&leases(), &key(installation), &lease.metadata)
                .await?;
        }
        Ok(())
    }
}
