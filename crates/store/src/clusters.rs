//! The cluster-watcher's table.

use skerry_model::{ClusterName, cluster::Cluster, credential::Credential};
use sqlx::PgConnection;

use crate::{
    Result, Store, Tx, Vault, decode, encode,
    feed::{Fed, Loaded},
    page::Row,
    unreadable,
};

/// A cluster, with what is never returned to a client.
#[derive(Clone, PartialEq)]
pub struct Membership {
    pub cluster: Cluster,
    /// The uid of its kube-system namespace.
    pub identity: String,
    pub credential: Credential,
}

impl Fed for Cluster {
    type Key = ClusterName;
    const FEED: &'static str = "clusters";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT name AS key, document::text AS "document!" FROM clusters WHERE name = ANY($1)"#,
            keys
        );
        Loaded::all(rows.fetch_all(connection).await?)
    }
}

pub(crate) fn place(name: &str) -> String {
    format!("clusters/{name}")
}

async fn membership(connection: &mut PgConnection, vault: &Vault, name: &ClusterName) -> Result<Option<Membership>> {
    let row = sqlx::query!(
        r#"SELECT identity, sealed_credential, document::text AS "document!" FROM clusters WHERE name = $1"#,
        name.as_str()
    );
    let Some(row) = row.fetch_optional(&mut *connection).await? else { return Ok(None) };
    let credential = vault.unseal(connection, &place(name.as_str()), row.sealed_credential).await?;
    let credential = serde_json::from_slice(&credential).map_err(unreadable)?;
    Ok(Some(Membership { cluster: decode(&row.document)?, identity: row.identity, credential }))
}

impl Store {
    pub async fn membership(&self, vault: &Vault, name: &ClusterName) -> Result<Option<Membership>> {
        membership(&mut *self.pool.acquire().await?, vault, name).await
    }
}

impl Tx {
    pub async fn lock_cluster(&mut self, vault: &Vault, name: &ClusterName) -> Result<Option<Membership>> {
        self.lock_name("clusters", name.as_str()).await?;
        membership(&mut self.inner, vault, name).await
    }

    /// Holds off other additions, and returns the size of the fleet and the name that already has this identity.
    pub async fn lock_fleet(&mut self, identity: &str) -> Result<(usize, Option<String>)> {
        self.lock_name("fleet", "").await?;
        let row = sqlx::query!(
            r#"SELECT count(*) AS "size!", max(name) FILTER (WHERE identity = $1) AS name FROM clusters"#,
            identity
        );
        Ok(row.fetch_one(&mut *self.inner).await.map(|row| (row.size as usize, row.name))?)
    }

    pub async fn put_cluster(
        &mut self,
        vault: &Vault,
        Membership { cluster, identity, credential }: &Membership,
    ) -> Result<()> {
        let sealer = vault.sealer(&mut self.inner).await?;
        sqlx::query!(
 "INSERT INTO clusters (name, identity, ready, sealed_credential, document) VALUES ($1, $2, $3, $4, $5::text::json)
             ON CONFLICT (name) DO UPDATE
             SET ready = excluded.ready, sealed_credential = excluded.sealed_credential, document = excluded.document",
            cluster.name.as_str(),
            identity,
            cluster.health.ready,
            sealer.seal(&place(cluster.name.as_str()), encode(credential)?.as_bytes())?,
            encode(cluster)?,
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(Cluster::FEED, [cluster.name.to_string()], false);
        Ok(())
    }

    pub async fn delete_cluster(&mut self, name: &ClusterName) -> Result<()> {
        sqlx::query!("DELETE FROM clusters WHERE name = $1", name.as_str()).execute(&mut *self.inner).await?;
        self.changed(Cluster::FEED, [name.to_string()], true);
        Ok(())
    }
}
