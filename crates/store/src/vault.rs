//! Encryption at rest. The operator's key seals the data keys, and they seal the data.

use std::sync::Arc;

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    hmac,
};
use skerry_model::Digest;

use crate::{Error, Result, Store, unreadable};

/// The first byte of sealed data: the version of the key that opens it.
const VERSION: u8 = 1;

#[derive(Clone)]
pub struct Vault {
    sealing: Arc<Cipher>,
    digests: hmac::Key,
}

impl Vault {
    /// Opens the data keys with the operator's key, making them on first use.
    pub async fn open(store: &Store, operator_key: &str) -> Result<Self> {
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"skerry operator key"), operator_key.as_bytes());
        let outer = Cipher::new(derived.as_ref())?;
        let data_key = async |purpose: &str| {
            let sealed = sqlx::query_scalar!(
                "INSERT INTO keys (purpose, version, sealed) VALUES ($1, $2, $3)
                 ON CONFLICT (purpose, version) DO UPDATE SET sealed = keys.sealed RETURNING sealed",
                purpose,
                i16::from(VERSION),
                outer.seal(purpose, &rand::random::<[u8; 32]>())?,
            );
            outer.open(purpose, sealed.fetch_one(&store.pool).await?).ok_or(Error::WrongKey)
        };
        Ok(Self {
            sealing: Arc::new(Cipher::new(&data_key("sealing").await?)?),
            digests: hmac::Key::new(hmac::HMAC_SHA256, &data_key("digests").await?),
        })
    }

    pub fn digest(&self, manifest: &[u8]) -> Digest {
        Digest(hex::encode(&hmac::sign(&self.digests, manifest).as_ref()[..16]).into())
    }

    /// `place` names the row, so that sealed data cannot be moved to another.
    pub(crate) fn seal(&self, place: &str, plain: &[u8]) -> Result<Vec<u8>> {
        self.sealing.seal(place, plain)
    }

    pub(crate) fn unseal(&self, place: &str, sealed: Vec<u8>) -> Result<Vec<u8>> {
        self.sealing.open(place, sealed).ok_or_else(|| unreadable(format!("{place} does not decrypt")))
    }
}

struct Cipher(RandomizedNonceKey);

impl Cipher {
    fn new(key: &[u8]) -> Result<Self> {
        RandomizedNonceKey::new(&AES_256_GCM, key).map(Self).map_err(unreadable)
    }

    fn seal(&self, place: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let mut data = plain.to_vec();
        let nonce = self.0.seal_in_place_append_tag(Aad::from(place), &mut data).map_err(unreadable)?;
        Ok([&[VERSION], nonce.as_ref().as_slice(), &data].concat())
    }

    fn open(&self, place: &str, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (head, data) = sealed.split_at_mut_checked(1 + NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(head.strip_prefix(&[VERSION])?).ok()?;
        Some(self.0.open_in_place(nonce, Aad::from(place), data).ok()?.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::Cipher;

    #[test]
    fn sealed_data_opens_only_in_its_place_and_with_its_key() {
        let cipher = Cipher::new(&[1; 32]).unwrap();
        let sealed = cipher.seal("a", b"hunter2").unwrap();
        assert_eq!(cipher.open("a", sealed.clone()).unwrap(), b"hunter2");
        assert_eq!(cipher.open("b", sealed.clone()), None);
        assert_eq!(Cipher::new(&[2; 32]).unwrap().open("a", sealed), None);
    }
}
