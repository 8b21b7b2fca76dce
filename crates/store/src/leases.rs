//! Who is alive, and who holds which shard. All times are the database's.

use std::{collections::BTreeMap, time::Duration};

use skerry_model::shard::{Shard, Shards};

use crate::{Error, Result, Store, Tx};

/// One process's part in one service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replica {
    pub id: String,
    pub service: String,
    /// Where its internal listener is reached.
    pub address: String,
    pub token_hash: Vec<u8>,
    pub duty: ReplicaMode,
    pub version: String,
    /// Fingerprints of the operator's keys that it has.
    pub keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplicaMode {
    #[default]
    Working,
    /// It takes no leases, and answers reads.
    Reading,
    /// It is finishing its calls, and is given no more.
    Leaving,
}

impl ReplicaMode {
    fn word(self) -> &'static str {
        ["working", "reading", "leaving"][self as usize]
    }
}

impl From<String> for ReplicaMode {
    fn from(word: String) -> Self {
        [Self::Working, Self::Reading]
            .into_iter()
            .find(|duty| duty.word() == word)
            .unwrap_or(Self::Leaving)
    }
}

/// The shards that a replica holds, each with the epoch at which it took it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leases {
    service: String,
    epochs: BTreeMap<Shard, i64>,
}

impl Leases {
    pub fn shards(&self) -> Shards {
        self.epochs.keys().copied().collect()
    }

    pub fn epoch(&self, member: impl Into<Shard>) -> i64 {
        self.epochs.get(&member.into()).copied().unwrap_or(0)
    }

    /// The shards that have stayed with this replica since `earlier`.
    pub fn kept_since(&self, earlier: &Self) -> Shards {
        self.shards()
            .iter()
            .filter(|shard| self.epoch(*shard) == earlier.epoch(*shard))
            .collect()
    }
}

const RESTART_GRACE: &str = "6 seconds";

impl Store {
    /// Keeps a replica alive for `ttl`, and brings its share of the shards toward an even one.
    pub async fn heartbeat(&self, me: &Replica, ttl: Duration) -> Result<Leases> {
        let mut tx = self.pool.begin().await?;
        // Two processes cannot listen on one address, so whoever else claims this one is dead.
        // After a restart of Postgres every row has expired, and each replica gets the time to renew its own.
        sqlx::query!(
            "WITH gone AS (
                 DELETE FROM replicas WHERE id IN (
                     SELECT id FROM replicas WHERE id <> $1 AND service = $2
                        AND (address = $3 OR expires < now() AND pg_postmaster_start_time() < now() - $9::text::interval)
                    FOR UPDATE SKIP LOCKED))
             INSERT INTO replicas (id, service, address, token_hash, expires, duty, version, keys)
             VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5), $6, $7, $8)
             ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, duty = excluded.duty",
            me.id, me.service, me.address, me.token_hash, ttl.as_secs_f64(), me.duty.word(), me.version, &me.keys, RESTART_GRACE,
        )
        .execute(&mut *tx)
        .await?;
        let alive = sqlx::query_scalar!(
            "SELECT id FROM replicas WHERE service = $1 AND duty = 'working' ORDER BY id",
            me.service
        );
        let alive = alive.fetch_all(&mut *tx).await?;
        let quota = alive
            .iter()
            .position(|id| *id == me.id)
            .map_or(0, |position| quota(alive.len(), position));

        // An epoch is never below the time, so it keeps rising across a restore. The shards to give up are locked in
        // the order in which `fence` locks them.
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
            me.service,
            me.id,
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
            service: me.service.clone(),
            epochs,
        })
    }

    /// Frees a replica's shards at once.
    pub async fn resign(&self, me: &Replica) -> Result<()> {
        sqlx::query!("DELETE FROM replicas WHERE id = $1", me.id)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn replicas(&self) -> Result<Vec<Replica>> {
        let alive = sqlx::query_as!(
            Replica,
            "SELECT id, service, address, token_hash, duty, version, keys FROM replicas WHERE expires > now() ORDER BY id"
        );
        Ok(alive.fetch_all(&self.pool).await?)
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

fn quota(replicas: usize, position: usize) -> usize {
    let (shards, replicas) = (Shard::COUNT as usize, replicas);
    shards / replicas + usize::from(position < shards % replicas)
}

impl Tx {
    /// Fails unless these shards are still held, and keeps them from changing hands until the transaction ends.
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
