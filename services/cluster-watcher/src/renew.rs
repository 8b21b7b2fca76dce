//! Gets new tokens for a member before the old ones expire.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use skerry_member::Member;
use skerry_model::{
    ClusterName, Generation,
    credential::{Credential, Renewal, Validity},
    shard::Shard,
    text,
};
use skerry_runtime::{ServiceError, ShardLease, follow::Backoff};
use tokio::{sync::watch, time::sleep};

use crate::Watcher;

/// So long may Skerry be down, or a backup be old, before a member must be given a new credential by hand.
const ASKED_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Watcher {
    /// Gives the credential and its client a new token, if there is a way to get one.
    pub(crate) async fn renew(
        &self,
        name: &ClusterName,
        member: &Member,
        credential: &mut Credential,
    ) -> Result<(), ServiceError> {
        let from = Timestamp::now();
        let renewed = match &credential.renewal {
            None => return Ok(()),
            Some(Renewal::Plugin(plugin)) => {
                self.plugins.run(plugin, name, &credential.server).await
            }
            Some(Renewal::ServiceAccount { namespace, name }) => {
                let asked = member
                    .request_token(namespace.as_str(), name.as_str(), ASKED_LIFE)
                    .await;
                asked.map_err(|error| {
                    format!(
                        "cannot get a token for the service account {namespace}/{name}: {error}"
                    )
                })
            }
        };
        let (token, until) =
            renewed.map_err(|why| ServiceError::Precondition(text::sanitize(&why)))?;
        member.set_token(&token)?;
        (credential.token, credential.validity) = (token, Some(Validity { from, until }));
        Ok(())
    }

    /// Keeps the client's token current, be it renewed here or replaced by an edit. Returns when the cluster has been
    /// given an address or a credential that takes a new client.
    pub(crate) async fn keep_signed_in(
        &self,
        term: &ShardLease,
        name: &ClusterName,
        member: &Member,
        mut credential: Credential,
        edits: &mut watch::Receiver<Generation>,
    ) {
        loop {
            tokio::select! {
                () = self.keep_renewing(term, name, member, credential) => return,
                Ok(()) = edits.changed() => {}
            }
            let mut backoff = Backoff::default();
            credential = loop {
                match self.store.cluster_record(&self.vault, name).await {
                    Ok(Some(membership)) => break membership.credential,
                    Ok(None) => return,
                    Err(error) => {
                        tracing::warn!(cluster = %name, %error, "cannot load the credential")
                    }
                }
                sleep(backoff.pause_for(Duration::from_secs(10))).await;
            };
            if !member.try_update_credential(&credential) {
                return;
            }
        }
    }

    /// Never ends.
    async fn keep_renewing(
        &self,
        term: &ShardLease,
        name: &ClusterName,
        member: &Member,
        mut credential: Credential,
    ) {
        while let Some(validity) = credential.validity {
            sleep(
                validity
                    .renew_time()
                    .duration_since(Timestamp::now())
                    .try_into()
                    .unwrap_or_default(),
            )
            .await;
            let mut backoff = Backoff::default();
            while let Err(error) = self
                .renew_and_store(term, name, member, &mut credential)
                .await
            {
                self.renewal_failures.inc();
                tracing::warn!(cluster = %name, %error, "cannot renew the credential");
                sleep(Duration::from_secs(1) + backoff.pause_for(Duration::from_secs(60))).await;
            }
        }
        std::future::pending().await
    }

    async fn renew_and_store(
        &self,
        term: &ShardLease,
        name: &ClusterName,
        member: &Member,
        credential: &mut Credential,
    ) -> Result<(), ServiceError> {
        self.renew(name, member, credential).await?;
        let mut tx = self.store.begin().await?;
        tx.fence(&term.leases, [Shard::from(name)].into_iter().collect())
            .await?;
        let present = tx.lock_cluster(&self.vault, name).await?;
        if let Some(mut membership) = present.filter(|present| {
            present.credential.without_renewed_fields() == credential.without_renewed_fields()
        }) {
            membership.credential = credential.clone();
            tx.put_cluster(&self.vault, &membership).await?;
        }
        Ok(tx.commit().await?)
    }
}
