//! Keeps the token of one member cluster's client current. It renews the token before it expires,
//! and takes up a credential that a user has replaced.

use std::time::Duration;

use jiff::Timestamp;
use skerry_member::Member;
use skerry_model::{ClusterName, names::shard::Shard, spec::credential::Credential};
use skerry_runtime::{Backoff, Now, ServiceError, ShardLease, telemetry::metrics::IntCounter};
use skerry_store::Keyring;
use tokio::{sync::watch, time::sleep};

use super::{plugins::Plugins, token::renew_token};

const MAX_LOAD_RETRY_DELAY: Duration = Duration::from_secs(10);
/// A failed renewal is tried again after this delay plus a backoff.
const MIN_RENEWAL_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RENEWAL_BACKOFF: Duration = Duration::from_secs(60);

/// What the renewal of one cluster's credential works with.
pub(crate) struct CredentialRenewer<'a> {
    pub cluster: &'a ClusterName,
    /// The client that the cluster's watches use. Each new token is put into it.
    pub member: &'a Member,
    /// This replica's lease on the cluster. A write of the credential fails once the lease is lost.
    pub lease: &'a ShardLease,
    /// Encrypts and decrypts the stored credential.
    pub keyring: &'a Keyring,
    /// The programs that can get a token.
    pub plugins: &'a Plugins,
    /// Counts the attempts at renewal that failed.
    pub failures: &'a IntCounter,
}

impl CredentialRenewer<'_> {
    /// Returns when the cluster has been removed, or has been given an address or a credential that
    /// needs a new client. `edits` wakes whenever the cluster is edited.
    pub async fn run_until_client_is_outdated(
        &self,
        mut credential: Credential,
        edits: &mut watch::Receiver<()>,
    ) {
        loop {
            tokio::select! {
                () = self.keep_renewing(credential) => return,
                Ok(()) = edits.changed() => {}
            }
            let Some(stored) = self.load_credential().await else {
                return;
            };
            if !self.member.try_update_credential(&stored) {
                return;
            }
            credential = stored;
        }
    }

    /// Retries until the database answers. Returns `None` if the cluster has been removed.
    async fn load_credential(&self) -> Option<Credential> {
        let store = &self.lease.store;
        let mut backoff = Backoff::default();
        loop {
            match store.cluster_record(self.keyring, self.cluster).await {
                Ok(record) => return record.map(|record| record.credential),
                Err(error) => {
                    tracing::warn!(cluster = %self.cluster, %error, "cannot load the credential");
                }
            }
            sleep(backoff.next_delay(MAX_LOAD_RETRY_DELAY, self.cluster, Now::read())).await;
        }
    }

    /// Renews the token each time that it is due. Never returns, even if the token does not expire.
    async fn keep_renewing(&self, mut credential: Credential) {
        while let Some(validity) = credential.validity {
            let until_due = validity.renew_time().duration_since(Timestamp::now());
            // The conversion fails for a renewal that is overdue, which then waits for no time.
            sleep(until_due.try_into().unwrap_or_default()).await;

            let mut backoff = Backoff::default();
            while let Err(error) = self.renew_and_store(&mut credential).await {
                self.failures.inc();
                tracing::warn!(cluster = %self.cluster, %error, "cannot renew the credential");
                let delay = backoff.next_delay(MAX_RENEWAL_BACKOFF, self.cluster, Now::read());
                sleep(MIN_RENEWAL_RETRY_DELAY + delay).await;
            }
        }
        std::future::pending::<()>().await;
    }

    async fn renew_and_store(&self, credential: &mut Credential) -> Result<(), ServiceError> {
        renew_token(self.plugins, self.cluster, self.member, credential).await?;

        let mut tx = self.lease.store.begin().await?;
        let shards = [Shard::from(self.cluster)].into_iter().collect();
        tx.fence(&self.lease.leases, shards).await?;
        // If a user has replaced the credential meanwhile, theirs must not be overwritten.
        if let Some(mut record) = tx.lock_cluster(self.keyring, self.cluster).await?
            && record.credential.without_renewed_fields() == credential.without_renewed_fields()
        {
            record.credential = credential.clone();
            tx.put_cluster(self.keyring, &record).await?;
        }
        Ok(tx.commit().await?)
    }
}
