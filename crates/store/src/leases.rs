//! Records which replicas are alive, and leases each service's shards to them. All times are the
//! database's, so replicas need not agree on theirs.
//!
//! A replica is one process that runs one of Skerry's services. A shard is one of 64 fixed parts of
//! the applications, or of the clusters.

use std::{collections::BTreeMap, time::Duration};

use skerry_model::names::shard::{Shard, Shards};

use crate::{Error, Result, Store, Tx};

/// A live replica of one service. A process that runs several services has one for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replica {
    pub id: String,
    pub service: String,
    /// The address of its internal listener.
    pub address: String,
    /// The hash of the token with which it authenticates to other replicas.
    pub token_hash: Vec<u8>,
    pub duty: ReplicaMode,
    /// The release of Skerry that it runs.
    pub version: String,
    /// The fingerprints of the operator's encryption keys that it has.
    pub keys: Vec<String>,
}

/// What work a replica accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplicaMode {
    /// It takes leases, and answers all calls.
    #[default]
    Working,
    /// It takes no leases, and answers reads.
    Reading,
    /// It is finishing its calls, and is given no more.
    Leaving,
}

impl ReplicaMode {
    /// The spelling in the `duty` column of the `replicas` table.
    fn to_column(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Reading => "reading",
            Self::Leaving => "leaving",
        }
    }

    /// A mode that this release does not know counts as leaving, so the replica is given no calls.
    fn from_column(text: &str) -> Self {
        match text {
            "working" => Self::Working,
            "reading" => Self::Reading,
            _ => Self::Leaving,
        }
    }
}

/// The shards that a replica holds, each with the epoch at which it took it. An epoch rises
/// whenever the shard changes hands, so it serves as a fencing token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leases {
    service: String,
    epochs: BTreeMap<Shard, i64>,
}

impl Leases {
    pub fn shards(&self) -> Shards {
        self.epochs.keys().copied().collect()
    }

    /// Returns the epoch of the lease on a shard, or 0 if the shard is not held.
    pub fn epoch(&self, shard: impl Into<Shard>) -> i64 {
        self.epochs.get(&shard.into()).copied().unwrap_or(0)
    }

    /// The shards that have stayed with this replica since `earlier`.
    pub fn kept_since(&self, earlier: &Self) -> Shards {
        self.shards()
            .iter()
            .filter(|shard| self.epoch(*shard) == earlier.epoch(*shard))
            .collect()
    }
}

/// How long after Postgres starts expired replicas are kept, as an SQL interval.
const RESTART_GRACE: &str = "6 seconds";

impl Store {
    /// Keeps a replica alive for `ttl`, takes or releases shards to bring it toward an even share,
    /// and returns the leases that it then holds.
    pub async fn heartbeat(&self, replica: &Replica, ttl: Duration) -> Result<Leases> {
        let mut tx = self.pool.begin().await?;
        // Two processes cannot listen on one address, so any other replica that claims this one is
        // dead. After a restart of Postgres every row has expired, so each replica is given time to
        // renew its own.
        sqlx::query!(
            "WITH gone AS (
                 DELETE FROM replicas WHERE id IN (
                     SELECT id FROM replicas WHERE id <> $1 AND service = $2
                        AND (address = $3 OR expires < now() AND pg_postmaster_start_time() < now() - $9::text::interval)
                    FOR UPDATE SKIP LOCKED))
             INSERT INTO replicas (id, service, address, token_hash, expires, duty, version, keys)
             VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5), $6, $7, $8)
             ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, duty = excluded.duty",
            replica.id,
            replica.service,
            replica.address,
            replica.token_hash,
            ttl.as_secs_f64(),
            replica.duty.to_column(),
            replica.version,
            &replica.keys,
            RESTART_GRACE,
        )
        .execute(&mut *tx)
        .await?;
        let alive = sqlx::query_scalar!(
            "SELECT id FROM replicas WHERE service = $1 AND duty = 'working' ORDER BY id",
            replica.service
        );
        let alive = alive.fetch_all(&mut *tx).await?;
        let quota = alive
            .iter()
            .position(|id| *id == replica.id)
            .map_or(0, |position| quota(alive.len(), position));

        // An epoch is never below the present time in milliseconds, so it keeps rising across a
        // restore of the database. The shards to give up are locked in the order in which `fence`
        // locks them.
        let held = sqlx::query!(
            r#"WITH mine AS (SELECT shard, epoch FROM leases WHERE service = $1 AND holder = $2),
               kept AS (SELECT * FROM mine ORDER BY shard LIMIT $3),
               surplus AS (SELECT shard FROM leases
                           WHERE service = $1 AND holder = $2 AND shard NOT IN (SELECT shard FROM kept)
                           ORDER BY shard FOR UPDATE),
               shed AS (UPDATE leases SET holder = NULL WHERE service = $1 AND shard IN (SELECT shard FROM surplus)),
               free AS (SELECT shard FROM leases
                        WHERE service = $1 AND (holder IS NULL OR holder NOT IN (SELECT id FROM replicas))
                        ORDER BY shard LIMIT $3 - (SELECT count(*) FROM kept) FOR UPDATE SKIP LOCKED),
               taken AS (UPDATE leases SET holder = $2,
                             epoch = greatest(epoch + 1, (extract(epoch FROM now()) * 1000)::bigint)
                         WHERE service = $1 AND shard IN (SELECT shard FROM free) RETURNING shard, epoch)
               SELECT shard AS "shard!", epoch AS "epoch!" FROM kept UNION ALL SELECT shard, epoch FROM taken"#,
            replica.service,
            replica.id,
            quota as i64,
        );
        let epochs = held
            .fetch_all(&mut *tx)
            .await?
            .into_iter()
            .map(|row| (Shard(row.shard), row.epoch))
            .collect();
        tx.commit().await?;
        Ok(Leases {
            service: replica.service.clone(),
            epochs,
        })
    }

    /// Deletes a replica's row, which frees its shards at once.
    pub async fn remove_replica(&self, id: &str) -> Result<()> {
        sqlx::query!("DELETE FROM replicas WHERE id = $1", id)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Deletes a replica's row if it still expires within `time`. Returns whether it did.
    pub async fn remove_overdue_replica(&self, id: &str, time: Duration) -> Result<bool> {
        let delete = sqlx::query!(
            "DELETE FROM replicas WHERE id = $1 AND expires < now() + make_interval(secs => $2)",
            id,
            time.as_secs_f64(),
        );
        Ok(delete.execute(&self.pool).await?.rows_affected() > 0)
    }

    /// Returns the id and the address of each replica of a service whose row expires within `time`.
    pub async fn replicas_expiring_within(
        &self,
        service: &str,
        time: Duration,
    ) -> Result<Vec<(String, String)>> {
        let rows = sqlx::query!(
            "SELECT id, address FROM replicas WHERE service = $1 AND expires < now() + make_interval(secs => $2)",
            service,
            time.as_secs_f64(),
        );
        let rows = rows.fetch_all(&self.pool).await?.into_iter();
        Ok(rows.map(|row| (row.id, row.address)).collect())
    }

    /// Returns the live replicas of all services.
    pub async fn replicas(&self) -> Result<Vec<Replica>> {
        let query = sqlx::query!(
            "SELECT id, service, address, token_hash, duty, version, keys FROM replicas WHERE expires > now() ORDER BY id"
        );
        let mut replicas = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            replicas.push(Replica {
                id: row.id,
                service: row.service,
                address: row.address,
                token_hash: row.token_hash,
                duty: ReplicaMode::from_column(&row.duty),
                version: row.version,
                keys: row.keys,
            });
        }
        Ok(replicas)
    }

    /// The address of the live replica that holds each of a service's shards.
    pub async fn holders(&self, service: &str) -> Result<BTreeMap<Shard, String>> {
        let rows = sqlx::query!(
            "SELECT shard, address FROM leases l JOIN replicas ON id = holder WHERE l.service = $1 AND expires > now()",
            service
        );
        Ok(rows
            .fetch_all(&self.pool)
            .await?
            .into_iter()
            .map(|row| (Shard(row.shard), row.address))
            .collect())
    }
}

/// Returns how many shards the replica at `position` among `replicas` should hold. The first ones
/// take the remainder.
fn quota(replicas: usize, position: usize) -> usize {
    let shards = Shard::COUNT as usize;
    let even_share = shards / replicas;
    if position < shards % replicas {
        even_share + 1
    } else {
        even_share
    }
}

impl Tx {
    /// Fails unless these shards are still held, and keeps them from changing hands until the
    /// transaction ends.
    pub async fn fence(&mut self, leases: &Leases, shards: Shards) -> Result<()> {
        let (numbers, epochs): (Vec<i16>, Vec<i64>) = shards
            .iter()
            .map(|shard| (shard.0, leases.epoch(shard)))
            .unzip();
        let held = sqlx::query_scalar!(
            "SELECT shard FROM leases JOIN unnest($2::smallint[], $3::bigint[]) AS claimed (shard, epoch) USING (shard, epoch)
             WHERE service = $1 AND holder IS NOT NULL ORDER BY shard FOR SHARE OF leases",
            leases.service,
            &numbers,
            &epochs,
        );
        if held.fetch_all(&mut *self.inner).await? == numbers {
            Ok(())
        } else {
            Err(Error::Fenced)
        }
    }
}
