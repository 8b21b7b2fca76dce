//! Bounds the memory that reading and writing manifests takes.

use std::collections::BTreeMap;

use skerry_model::{AppId, Digest};

use crate::{Result, Store, applications::Manifests, texts};

/// A statement's parameters are copied several times on their way to the server.
const BATCH_BYTES: usize = 2 << 20;

/// Divides manifests among statements, in their order.
pub(crate) fn batches(manifests: &Manifests) -> Vec<BTreeMap<&(AppId, Digest), &[u8]>> {
    let mut batches = Vec::new();
    let mut batch = BTreeMap::new();
    let mut bytes = 0;
    for (key, json) in manifests {
        if !batch.is_empty() && bytes + json.len() > BATCH_BYTES {
            batches.push(std::mem::take(&mut batch));
            bytes = 0;
        }
        batch.insert(key, json.as_slice());
        bytes += json.len();
    }
    batches.push(batch);
    batches
}

impl Store {
    /// For a caller that reserves memory first. Postgres knows each length without reading the manifest.
    pub async fn manifest_bytes(&self, wanted: &[(AppId, Digest)]) -> Result<usize> {
        let bytes = sqlx::query_scalar!(
            r#"SELECT coalesce(sum(octet_length(sealed)), 0) AS "bytes!"
               FROM manifests JOIN unnest($1::text[], $2::text[]) AS wanted (application, digest) USING (application, digest)"#,
            &texts(wanted.iter().map(|(id, _)| id)),
            &texts(wanted.iter().map(|(_, digest)| &digest.0)),
        );
        Ok(bytes.fetch_one(&self.pool).await? as usize)
    }
}
