//! Reads and writes single rows of the `clusters` table, which holds each member cluster's spec,
//! health and encrypted credential.

use skerry_model::{
    ClusterName,
    spec::{
        cluster::{Cluster, ClusterHealth, Unreadable},
        credential::Credential,
    },
};

use crate::{
    Error, Keyring, Result, Store, Tx,
    db::{
        document::{self, Decoded, encode},
        error::unreadable,
        page::DocumentRow,
        pool::PgConnection,
        store::Change,
    },
    encryption::keyring::credential_location,
    feed::{Loaded, Watchable},
};

/// A cluster together with its identity and its credential, which are never returned to a client.
#[derive(Clone, PartialEq)]
pub struct ClusterRecord {
    pub cluster: Cluster,
    /// The uid of the cluster's kube-system namespace, which shows if it is registered twice.
    pub identity: String,
    pub credential: Credential,
}

impl Watchable for Cluster {
    type Key = ClusterName;
    const FEED: &'static str = "clusters";
    const NOUN: &'static str = "cluster";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            DocumentRow,
            r#"SELECT name AS key, document::text AS "document!" FROM clusters WHERE name = ANY($1)"#,
            keys
        );
        let mut loaded = Vec::new();
        for row in rows.fetch_all(connection).await? {
            let Ok(name) = row.key.parse() else { continue };
            let value = Decoded::Whole(read_cluster(name, &row.document));
            loaded.push(Loaded {
                key: row.key,
                bytes: row.document.len(),
                value,
            });
        }
        Ok(loaded)
    }
}

/// Decodes a cluster's document. A cluster is never left out because its row cannot be read, since
/// it would then seem to have been removed from the fleet. Its `unreadable` field says what is
/// missing instead.
pub(crate) fn read_cluster(name: ClusterName, text: &str) -> Cluster {
    let what = format!("cluster {name}");
    match document::decode_partial(text) {
        Decoded::Whole(cluster) => cluster,
        Decoded::Part { value, path } => {
            let reason = document::not_understood(what, &path).to_string();
            Cluster {
                unreadable: Some(Box::new(Unreadable {
                    reason,
                    in_part: true,
                })),
                ..value
            }
        }
        Decoded::Nothing { path } => {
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
                rebuild_time: None,
                diverted: false,
                unreadable: Some(Box::new(Unreadable {
                    reason,
                    in_part: false,
                })),
            }
        }
    }
}

/// A cluster's row, with its credential decrypted. The document and the credential are still JSON.
struct StoredCluster {
    identity: String,
    document: String,
    credential: String,
}

async fn load_stored(
    connection: &mut PgConnection,
    keyring: &Keyring,
    name: &ClusterName,
) -> Result<Option<StoredCluster>> {
    let query = sqlx::query!(
        r#"SELECT identity, sealed_credential, document::text AS "document!" FROM clusters WHERE name = $1"#,
        name.as_str()
    );
    let Some(row) = query.fetch_optional(&mut *connection).await? else {
        return Ok(None);
    };
    let credential = keyring
        .unseal(
            connection,
            &credential_location(name.as_str()),
            row.sealed_credential,
        )
        .await?;
    let credential = String::from_utf8(credential).map_err(unreadable)?;
    Ok(Some(StoredCluster {
        identity: row.identity,
        document: row.document,
        credential,
    }))
}

impl StoredCluster {
    fn to_record(&self, name: &ClusterName) -> Result<ClusterRecord> {
        let cluster = read_cluster(name.clone(), &self.document);
        if let Some(unreadable) = &cluster.unreadable
            && !unreadable.in_part
        {
            return Err(Error::NotUnderstood(unreadable.reason.clone()));
        }
        // A part of a credential that is not understood may say how it must be sent, so a
        // credential is used only if all of it is understood.
        let credential = document::decode_partial(&self.credential)
            .whole(format_args!("the credential of cluster {name}"))?;
        Ok(ClusterRecord {
            cluster,
            identity: self.identity.clone(),
            credential,
        })
    }
}

async fn load_record(
    connection: &mut PgConnection,
    keyring: &Keyring,
    name: &ClusterName,
) -> Result<Option<ClusterRecord>> {
    load_stored(connection, keyring, name)
        .await?
        .map(|stored| stored.to_record(name))
        .transpose()
}

impl Store {
    pub async fn cluster_record(
        &self,
        keyring: &Keyring,
        name: &ClusterName,
    ) -> Result<Option<ClusterRecord>> {
        load_record(&mut *self.pool.acquire().await?, keyring, name).await
    }
}

impl Tx {
    pub async fn lock_cluster(
        &mut self,
        keyring: &Keyring,
        name: &ClusterName,
    ) -> Result<Option<ClusterRecord>> {
        self.lock_name("clusters", name.as_str()).await?;
        load_record(&mut self.inner, keyring, name).await
    }

    /// Locks a cluster and returns it without its credential. This works however little of its row
    /// can be read.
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

    /// Blocks other registrations until the transaction ends. Returns the number of clusters, and
    /// the name of the one that already has this identity, if any.
    pub async fn lock_fleet(&mut self, identity: &str) -> Result<(usize, Option<String>)> {
        self.lock_name("fleet", "").await?;
        let query = sqlx::query!(
            r#"SELECT count(*) AS "size!", max(name) FILTER (WHERE identity = $1) AS name FROM clusters"#,
            identity
        );
        let row = query.fetch_one(&mut *self.inner).await?;
        Ok((row.size as usize, row.name))
    }

    pub async fn put_cluster(&mut self, keyring: &Keyring, record: &ClusterRecord) -> Result<()> {
        let ClusterRecord {
            cluster,
            identity,
            credential,
        } = record;
        let mut text = encode(cluster)?;
        // A cluster that is understood only in part still has its health and its credential
        // updated. The fields that a newer release wrote beside them are kept.
        if cluster.unreadable.is_some()
            && let Some(stored) = load_stored(&mut self.inner, keyring, &cluster.name).await?
        {
            text = document::rewrite(
                &stored.document,
                &stored.to_record(&cluster.name)?.cluster,
                cluster,
            )?;
        }
        let cipher = keyring.newest_cipher(&mut self.inner).await?;
        let location = credential_location(cluster.name.as_str());
        let sealed_credential = cipher.seal(&location, encode(credential)?.as_bytes())?;
        sqlx::query!(
            "INSERT INTO clusters (name, identity, ready, sealed_credential, document) VALUES ($1, $2, $3, $4, $5::text::json)
             ON CONFLICT (name) DO UPDATE
             SET identity = excluded.identity, ready = excluded.ready, sealed_credential = excluded.sealed_credential,
                 document = excluded.document",
            cluster.name.as_str(),
            identity,
            cluster.health.ready,
            sealed_credential,
            text,
        )
        .execute(&mut *self.inner)
        .await?;
        self.record_changes(Cluster::FEED, [cluster.name.to_string()], Change::Written);
        Ok(())
    }

    pub async fn delete_cluster(&mut self, name: &ClusterName) -> Result<()> {
        sqlx::query!("DELETE FROM clusters WHERE name = $1", name.as_str())
            .execute(&mut *self.inner)
            .await?;
        self.record_changes(Cluster::FEED, [name.to_string()], Change::Deleted);
        Ok(())
    }
}
