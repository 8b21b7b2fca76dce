//! Changing keys. Earlier data keys are kept, so a write that races a rotation stays readable, and is found later.

use crate::{
    Keyring, Result, Store, Tx, applications, clusters,
    vault::{SEALING, unwrap_key},
};

pub struct KeyStatus {
    pub version: u8,
    /// Rows under an earlier data key.
    pub remaining: i64,
    pub first_key_suffices: bool,
}

impl Store {
    pub async fn key_status(&self, vault: &Keyring) -> Result<KeyStatus> {
        let mut connection = self.pool.acquire().await?;
        let version = vault.sealer(&mut connection).await?.version;
        let keys = sqlx::query!("SELECT purpose, sealed FROM keys")
            .fetch_all(&mut *connection)
            .await?;
        let remaining = sqlx::query_scalar!(
            r#"SELECT (SELECT count(*) FROM manifests WHERE get_byte(sealed, 0) < $1)
                    + (SELECT count(*) FROM clusters WHERE get_byte(sealed_credential, 0) < $1) AS "rows!""#,
            i32::from(version),
        );
        Ok(KeyStatus {
            version,
            remaining: remaining.fetch_one(&mut *connection).await?,
            first_key_suffices: keys
                .iter()
                .all(|it| unwrap_key(&vault.operator[..1], &it.purpose, &it.sealed).is_ok()),
        })
    }

    /// Brings some manifests under the newest data key, and says whether there were any.
    pub async fn reseal_manifests(&self, vault: &Keyring) -> Result<bool> {
        let mut tx = self.begin().await?;
        let sealer = vault.sealer(&mut tx.inner).await?;
        let rows = sqlx::query!(
            "SELECT application, digest, sealed FROM manifests WHERE get_byte(sealed, 0) < $1
             ORDER BY get_byte(sealed, 0) LIMIT 16 FOR NO KEY UPDATE SKIP LOCKED",
            i32::from(sealer.version),
        );
        let rows = rows.fetch_all(&mut *tx.inner).await?;
        let found = !rows.is_empty();
        for row in rows {
            let place = applications::place(&row.application, &row.digest);
            let sealed = sealer.seal(
                &place,
                &vault.unseal(&mut tx.inner, &place, row.sealed).await?,
            )?;
            sqlx::query!(
                "UPDATE manifests SET sealed = $3 WHERE application = $1 AND digest = $2",
                row.application,
                row.digest,
                sealed
            )
            .execute(&mut *tx.inner)
            .await?;
        }
        tx.commit_unless(!found).await.map(|()| found)
    }

    /// The same, for credentials.
    pub async fn reseal_credentials(&self, vault: &Keyring) -> Result<bool> {
        let mut tx = self.begin().await?;
        let sealer = vault.sealer(&mut tx.inner).await?;
        let rows = sqlx::query!(
            "SELECT name, sealed_credential FROM clusters WHERE get_byte(sealed_credential, 0) < $1
             ORDER BY get_byte(sealed_credential, 0) LIMIT 16 FOR NO KEY UPDATE SKIP LOCKED",
            i32::from(sealer.version),
        );
        let rows = rows.fetch_all(&mut *tx.inner).await?;
        let found = !rows.is_empty();
        for row in rows {
            let place = clusters::place(&row.name);
            let sealed = sealer.seal(
                &place,
                &vault
                    .unseal(&mut tx.inner, &place, row.sealed_credential)
                    .await?,
            )?;
            sqlx::query!(
                "UPDATE clusters SET sealed_credential = $2 WHERE name = $1",
                row.name,
                sealed
            )
            .execute(&mut *tx.inner)
            .await?;
        }
        tx.commit_unless(!found).await.map(|()| found)
    }
}

impl Tx {
    /// Adds a data key, and seals all of them with the operator's first key. `false` if the versions are used up.
    pub async fn rotate_keys(&mut self, vault: &Keyring) -> Result<bool> {
        self.lock_name("keys", "").await?;
        let Some(next) = vault.sealer(&mut self.inner).await?.version.checked_add(1) else {
            return Ok(false);
        };
        let mut keys = vec![(
            SEALING.to_owned(),
            i16::from(next),
            rand::random::<[u8; 32]>().to_vec(),
        )];
        for row in sqlx::query!("SELECT purpose, version, sealed FROM keys")
            .fetch_all(&mut *self.inner)
            .await?
        {
            let key = unwrap_key(&vault.operator, &row.purpose, &row.sealed)?;
            keys.push((row.purpose, row.version, key));
        }
        for (purpose, version, key) in keys {
            sqlx::query!(
                "INSERT INTO keys (purpose, version, sealed) VALUES ($1, $2, $3)
                 ON CONFLICT (purpose, version) DO UPDATE SET sealed = excluded.sealed",
                purpose,
                version,
                vault.operator[0].seal(&purpose, &key)?,
            )
            .execute(&mut *self.inner)
            .await?;
        }
        Ok(true)
    }
}
