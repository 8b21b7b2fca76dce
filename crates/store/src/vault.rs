//! Encryption at rest. The operator's key seals the data keys, and they seal the data.

use std::{collections::BTreeMap, sync::Arc};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    hmac,
};
use parking_lot::Mutex;
use skerry_model::Digest;

use crate::{Error, PgConnection, Result, Store, unreadable};

pub(crate) const SEALING: &str = "sealing";

#[derive(Clone)]
pub struct Keyring {
    /// The first seals new data keys. The others are from before a rotation.
    pub(crate) operator: Arc<[Cipher]>,
    fingerprints: Arc<[String]>,
    /// The data keys that have been opened, by version.
    sealing: Arc<Mutex<BTreeMap<u8, Arc<Cipher>>>>,
    /// It is never replaced, since that would change the marker on every object in every member.
    digests: hmac::Key,
}

fn sign(key: &[u8], message: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message)
}

pub(crate) fn unwrap_key(operator: &[Cipher], purpose: &str, sealed: &[u8]) -> Result<Vec<u8>> {
    operator
        .iter()
        .find_map(|cipher| cipher.open(purpose, sealed.to_vec()))
        .ok_or(Error::WrongKey)
}

impl Keyring {
    /// Opens the data keys with any of the operator's keys, making them on first use.
    pub async fn open(store: &Store, operator_keys: &[String]) -> Result<Self> {
        let derived = || {
            operator_keys
                .iter()
                .map(|key| sign(b"skerry operator key", key.as_bytes()))
        };
        let operator = derived()
            .map(|key| Cipher::new(1, key.as_ref()))
            .collect::<Result<Arc<[_]>>>()?;
        let first = operator.first().ok_or(Error::WrongKey)?;
        let data_key = async |purpose: &str| {
            let sealed = sqlx::query_scalar!(
                "INSERT INTO keys (purpose, version, sealed) VALUES ($1, 1, $2)
                 ON CONFLICT (purpose, version) DO UPDATE SET sealed = keys.sealed RETURNING sealed",
                purpose,
                first.seal(purpose, &rand::random::<[u8; 32]>())?,
            );
            unwrap_key(&operator, purpose, &sealed.fetch_one(&store.pool).await?)
        };
        data_key(SEALING).await?;
        Ok(Self {
            digests: hmac::Key::new(hmac::HMAC_SHA256, &data_key("digests").await?),
            fingerprints: derived()
                .map(|key| hex::encode(&sign(key.as_ref(), b"fingerprint").as_ref()[..8]))
                .collect(),
            sealing: Arc::default(),
            operator,
        })
    }

    /// Of the operator's keys, in their order.
    pub fn fingerprints(&self) -> &[String] {
        &self.fingerprints
    }

    pub fn digest(&self, manifest: &[u8]) -> Digest {
        Digest(hex::encode(&hmac::sign(&self.digests, manifest).as_ref()[..16]).into())
    }

    /// The newest data key, which another replica may have made a moment ago.
    pub(crate) async fn sealer(&self, connection: &mut PgConnection) -> Result<Arc<Cipher>> {
        let newest = sqlx::query_scalar!(
            r#"SELECT max(version) AS "version!" FROM keys WHERE purpose = $1"#,
            SEALING
        );
        let version = newest
            .fetch_one(&mut *connection)
            .await?
            .try_into()
            .map_err(unreadable)?;
        self.data_key(connection, version).await
    }

    pub(crate) async fn unseal(
        &self,
        connection: &mut PgConnection,
        place: &str,
        sealed: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let cipher = self
            .data_key(connection, sealed.first().copied().unwrap_or(1))
            .await?;
        cipher
            .open(place, sealed)
            .ok_or_else(|| unreadable(format!("{place} does not decrypt")))
    }

    async fn data_key(&self, connection: &mut PgConnection, version: u8) -> Result<Arc<Cipher>> {
        if let Some(cipher) = self.sealing.lock().get(&version) {
            return Ok(cipher.clone());
        }
        let row = sqlx::query_scalar!(
            "SELECT sealed FROM keys WHERE purpose = $1 AND version = $2",
            SEALING,
            i16::from(version)
        );
        let cipher = Cipher::new(
            version,
            &unwrap_key(&self.operator, SEALING, &row.fetch_one(connection).await?)?,
        )?;
        Ok(self
            .sealing
            .lock()
            .entry(version)
            .or_insert(cipher.into())
            .clone())
    }
}

pub(crate) struct Cipher {
    /// The first byte of what it seals.
    pub version: u8,
    key: RandomizedNonceKey,
}

impl Cipher {
    fn new(version: u8, key: &[u8]) -> Result<Self> {
        Ok(Self {
            version,
            key: RandomizedNonceKey::new(&AES_256_GCM, key).map_err(unreadable)?,
        })
    }

    /// `place` names the row, so that sealed data cannot be moved to another.
    pub fn seal(&self, place: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let mut data = plain.to_vec();
        let nonce = self
            .key
            .seal_in_place_append_tag(Aad::from(place), &mut data)
            .map_err(unreadable)?;
        Ok([&[self.version], nonce.as_ref().as_slice(), &data].concat())
    }

    fn open(&self, place: &str, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (head, data) = sealed.split_at_mut_checked(1 + NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(head.strip_prefix(&[self.version])?).ok()?;
        Some(
            self.key
                .open_in_place(nonce, Aad::from(place), data)
                .ok()?
                .to_vec(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Cipher;

    #[test]
    fn sealed_data_opens_only_in_its_place_and_with_its_key() {
        let cipher = Cipher::new(1, &[1; 32]).unwrap();
        let sealed = cipher.seal("a", b"hunter2").unwrap();
        assert_eq!(cipher.open("a", sealed.clone()).unwrap(), b"hunter2");
        assert_eq!(cipher.open("b", sealed.clone()), None);
        assert_eq!(Cipher::new(1, &[2; 32]).unwrap().open("a", sealed), None);
    }
}
