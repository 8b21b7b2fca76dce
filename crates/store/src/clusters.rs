//! The cluster-watcher's table.

use skerry_model::{
    ClusterName,
    cluster::{Cluster, ClusterHealth, Unreadable},
    credential::Credential,
};

use crate::{
    Error, Keyring, PgConnection, Result, Store, Tx,
    document::{self, Reading},
    encode,
    feed::{Loaded, Watchable},
    page::Row,
    unreadable,
};

/// A cluster, with what is never returned to a client.
#[derive(Clone, PartialEq)]
pub struct ClusterRecord {
    pub cluster: Cluster,
    /// The uid of its kube-system namespace.
    pub identity: String,
    pub credential: Credential,
}

impl Watchable for Cluster {
    type Key = ClusterName;
    const FEED: &'static str = "clusters";
    const NOUN: &'static str = "cluster";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT name AS key, document::text AS "document!" FROM clusters WHERE name = ANY($1)"#,
            keys
        );
        let mut loaded = Vec::new();
        for row in rows.fetch_all(connection).await? {
            let Ok(name) = row.key.parse() else { continue };
            let value = Reading::Whole(read(name, &row.document));
            loaded.push(Loaded {
                key: row.key,
                bytes: row.document.len(),
                value,
            });
        }
        Ok(loaded)
    }
}

/// A cluster is never left out for a row that cannot be read, since its applications would take it for removed.
/// Its `unreadable` field says what is missing instead.
pub(crate) fn read(name: ClusterName, text: &str) -> Cluster {
    let what = format!("cluster {name}");
    match document::read(text) {
        Reading::Whole(cluster) => cluster,
        Reading::Part { value, path } => {
            let reason = document::not_understood(what, &path).to_string();
            Cluster {
                unreadable: Some(Box::new(Unreadable {
                    reason,
                    in_part: true,
                })),
                ..value
            }
        }
        Reading::Nothing { path } => {
            let reason = document::not_understood(what, &path).to_string();
            Cluster {
                name,
                labels: Default::default(),
                spec: Default::default(),
                server: String::new(),
                generation: Default::default(),
                create_time: Default::default(),
                update_time: Default::default(),
                health: ClusterHealth {
                    ready: false,
                    message: reason.clone(),
                    ..Default::default()
                },
                manager: String::new(),
                updated_by: String::new(),
                drained_by: String::new(),
                unreadable: Some(Box::new(Unreadable {
                    reason,
                    in_part: false,
                })),
            }
        }
    }
}

pub(crate) fn place(name: &str) -> String {
    format!("clusters/{name}")
}

/// A cluster's row, with its credential unsealed.
struct StoredCluster {
    identity: String,
    document: String,
    credential: String,
}

async fn stored(
    connection: &mut PgConnection,
    vault: &Keyring,
    name: &ClusterName,
) -> Result<Option<StoredCluster>> {
    let row = sqlx::query!(
        r#"SELECT identity, sealed_credential, document::text AS "document!" FROM clusters WHERE name = $1"#,
        name.as_str()
    );
    let Some(row) = row.fetch_optional(&mut *connection).await? else {
        return Ok(None);
    };
    let credential = vault
        .unseal(connection, &place(name.as_str()), row.sealed_credential)
        .await?;
    let credential = String::from_utf8(credential).map_err(unreadable)?;
    Ok(Some(StoredCluster {
        identity: row.identity,
        document: row.document,
        credential,
    }))
}

impl StoredCluster {
    fn membership(&self, name: &ClusterName) -> Result<ClusterRecord> {
        let cluster = read(name.clone(), &self.document);
        if let Some(unreadable) = cluster
            .unreadable
            .as_ref()
            .filter(|unreadable| !unreadable.in_part)
        {
            return Err(Error::NotUnderstood(unreadable.reason.clone()));
        }
        // What is not understood of a credential may say how it must travel, so it is not used without that.
        let credential = document::read(&self.credential)
            .whole(format_args!("the credential of cluster {name}"))?;
        Ok(ClusterRecord {
            cluster,
            identity: self.identity.clone(),
            credential,
        })
    }
}

async fn membership(
    connection: &mut PgConnection,
    vault: &Keyring,
    name: &ClusterName,
) -> Result<Option<ClusterRecord>> {
    stored(connection, vault, name)
        .await?
        .map(|stored| stored.membership(name))
        .transpose()
}

impl Store {
    pub async fn cluster_record(
        &self,
        vault: &Keyring,
        name: &ClusterName,
    ) -> Result<Option<ClusterRecord>> {
        membership(&mut *self.pool.acquire().await?, vault, name).await
    }
}

impl Tx {
    pub async fn lock_cluster(
        &mut self,
        vault: &Keyring,
        name: &ClusterName,
    ) -> Result<Option<ClusterRecord>> {
        self.lock_name("clusters", name.as_str()).await?;
        membership(&mut self.inner, vault, name).await
    }

    /// Locks a cluster, however little of its row can be read.
    pub async fn lock_cluster_description(
        &mut self,
        name: &ClusterName,
    ) -> Result<Option<Cluster>> {
        self.lock_name("clusters", name.as_str()).await?;
        Cluster::load(&mut self.inner, &[name.to_string()])
            .await?
            .pop()
            .map(Loaded::whole)
            .transpose()
    }

    /// Holds off other additions, and returns the size of the fleet and the name that already has this identity.
    pub async fn lock_fleet(&mut self, identity: &str) -> Result<(usize, Option<String>)> {
        self.lock_name("fleet", "").await?;
        let row = sqlx::query!(
            r#"SELECT count(*) AS "size!", max(name) FILTER (WHERE identity = $1) AS name FROM clusters"#,
            identity
        );
        Ok(row
            .fetch_one(&mut *self.inner)
            .await
            .map(|row| (row.size as usize, row.name))?)
    }

    pub async fn put_cluster(
        &mut self,
        vault: &Keyring,
        ClusterRecord {
            cluster,
            identity,
            credential,
        }: &ClusterRecord,
    ) -> Result<()> {
        let mut text = encode(cluster)?;
        // Its health and its credential go on changing, and what a newer release wrote beside them stays.
        if cluster.unreadable.is_some()
            && let Some(stored) = stored(&mut self.inner, vault, &cluster.name).await?
        {
            text = document::rewrite(
                &stored.document,
                &stored.membership(&cluster.name)?.cluster,
                cluster,
            )?;
        }
        let sealer = vault.sealer(&mut self.inner).await?;
        sqlx::query!(
 "INSERT INTO clusters (name, identity, ready, sealed_credential, document) VALUES ($1, $2, $3, $4, $5::text::json)
             ON CONFLICT (name) DO UPDATE
             SET ready = excluded.ready, sealed_credential = excluded.sealed_credential, document = excluded.document",
            cluster.name.as_str(),
            identity,
            cluster.health.ready,
            sealer.seal(&place(cluster.name.as_str()), encode(credential)?.as_bytes())?,
            text,
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(Cluster::FEED, [cluster.name.to_string()], false);
        Ok(())
    }

    pub async fn delete_cluster(&mut self, name: &ClusterName) -> Result<()> {
        sqlx::query!("DELETE FROM clusters WHERE name = $1", name.as_str())
            .execute(&mut *self.inner)
            .await?;
        self.changed(Cluster::FEED, [name.to_string()], true);
        Ok(())
    }
}
