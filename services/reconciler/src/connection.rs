//! A lane's client for its member, made when it is first needed.

use std::sync::Arc;

use skerry_api::internal::GetCredentialRequest;
use skerry_member::Member;
use skerry_model::ClusterName;
use skerry_runtime::{Component, ServiceError};
use tokio::sync::OnceCell;

use crate::Reconciler;

#[derive(Default)]
pub(crate) struct Connection {
    member: OnceCell<Member>,
    former: Option<Member>,
}

impl Connection {
    /// One that fetches the credential again, and keeps this client unless it needs another.
    pub fn successor(&self) -> Arc<Self> {
        Arc::new(Self {
            member: OnceCell::new(),
            former: self.member.get().or(self.former.as_ref()).cloned(),
        })
    }

    pub async fn member(
        &self,
        reconciler: &Reconciler,
        cluster: &ClusterName,
    ) -> Result<&Member, ServiceError> {
        self.member
            .get_or_try_init(|| Box::pin(self.connect(reconciler, cluster)))
            .await
    }

    async fn connect(
        &self,
        reconciler: &Reconciler,
        cluster: &ClusterName,
    ) -> Result<Member, ServiceError> {
        let request = GetCredentialRequest {
            cluster: cluster.to_string(),
        };
        let answer = reconciler
            .peers
            .any(Component::ClusterWatcher)
            .await?
            .fleet()
            .get_credential(request)
            .await?;
        let credential = answer.into_inner().try_into()?;
        match &self.former {
            Some(former) if former.try_update_credential(&credential) => Ok(former.clone()),
            _ => Ok(Member::new(&credential)?.with_freeze_switch(&reconciler.freeze.switch)),
        }
    }
}
