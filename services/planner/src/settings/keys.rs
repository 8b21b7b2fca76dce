//! Rotates the data keys that encrypt manifests and credentials in the database.
//!
//! The data keys are stored in the database too, encrypted with the first of the operator's keys.
//! Every replica, or process, of Skerry's services reads the operator's keys from a file when it
//! starts.

use skerry_model::text;
use skerry_runtime::ServiceError;
use skerry_store::{Keyring, Store, encryption::rotation::KeyStatus};

/// How many replicas an error names. It counts the rest.
const MAX_REPLICAS_NAMED: usize = 3;

/// Rotates the data keys, and reports how far re-encryption has got.
pub(crate) struct EncryptionKeys {
    pub store: Store,
    pub keyring: Keyring,
}

impl EncryptionKeys {
    pub async fn status(&self) -> Result<KeyStatus, ServiceError> {
        Ok(self.store.key_status(&self.keyring).await?)
    }

    /// How many keys of the operator's this replica was started with.
    pub fn operator_key_count(&self) -> usize {
        self.keyring.fingerprints().len()
    }

    /// Stores a new data key. The services then re-encrypt their rows in the background.
    pub async fn rotate(&self) -> Result<(), ServiceError> {
        self.check_replicas_share_first_key().await?;
        let mut tx = self.store.begin().await?;
        if !tx.rotate_keys(&self.keyring).await? {
            return Err(ServiceError::Precondition(
                "the database is at its limit of 255 data keys".into(),
            ));
        }
        tx.commit().await?;
        Ok(())
    }

    /// A replica that was started with another first key may be unable to decrypt the new data key.
    async fn check_replicas_share_first_key(&self) -> Result<(), ServiceError> {
        let own_first_key = &self.keyring.fingerprints()[0];
        let mut differing = Vec::new();
        for replica in self.store.replicas().await? {
            if replica
                .keys
                .first()
                .is_some_and(|first| first != own_first_key)
            {
                differing.push(format!("the {} at {}", replica.service, replica.address));
            }
        }
        if differing.is_empty() {
            return Ok(());
        }
        let differing = text::list_up_to(differing, MAX_REPLICAS_NAMED);
        Err(ServiceError::Precondition(format!(
            "the replicas were started with different keys: this planner's first is not that of \
             {differing}; restart all with the new file"
        )))
    }
}
