//! Stores reservations: the room, which is space for pods, that the planner's decisions have
//! claimed in clusters. A reservation counts even before its pods run, like an assumed pod in
//! kube-scheduler.
//!
//! The reservations of one cluster form its ledger, which has a version. A planner locks a ledger
//! before it changes it, so what it has found to fit at that version still fits when it commits.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use skerry_model::{
    AppId, ClusterName,
    plan::{
        ledger::{Ledger, LedgerSummary, LedgerVersion, has_preemptible, reserved_replicas},
        workload::Reservation,
    },
};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, encode},
        error::unreadable,
        feed_bounds::{PLACEMENTS_FEED, feed_bounds},
        pool::PgConnection,
        to_strings,
    },
};

/// The number of each ledger's version. A ledger that has never been written is at 0.
pub type Versions = BTreeMap<ClusterName, i64>;

/// No ledger has this number, so a reader that passes it always gets the ledger's summary.
pub const UNREAD_VERSION: i64 = -1;

pub type Summaries = BTreeMap<ClusterName, LedgerSummary>;

/// The new reservation of each application in each cluster. `None` releases the reservation.
pub type Claims<'a> = BTreeMap<(&'a ClusterName, &'a AppId), Option<&'a Reservation>>;

/// Some applications' reservations, by application and then by cluster.
pub type ReservationsByApplication = BTreeMap<AppId, BTreeMap<ClusterName, Reservation>>;

/// The ledgers that a transaction has locked.
pub struct LockedLedgers {
    /// Each ledger as it was when it was locked.
    pub summaries: Summaries,
    /// The stamp of the versions that the transaction will write: `commit_id` XOR the database's
    /// epoch. It tells equal version numbers apart, as after a rollback or a restore.
    pub next_stamp: i64,
    /// A random id of the transaction.
    commit_id: i64,
}

/// Decodes reservations. An application reserves much the same in each of its clusters, so each
/// distinct document is decoded once, and its clones share their pods.
#[derive(Default)]
struct ReservationDecoder(HashMap<String, Reservation>);

impl ReservationDecoder {
    /// A newer release may have added fields. Whatever this release can read stays reserved.
    fn decode(&mut self, text: String) -> Reservation {
        let entry = self.0.entry(text);
        entry
            .or_insert_with_key(|text| document::decode_lossy(text).unwrap_or_default())
            .clone()
    }
}

/// A number that changes whenever Postgres is restarted, failed over or restored. It is part of
/// every stamp, so no version from before such an event is taken for one that came after it.
async fn database_epoch(connection: &mut PgConnection) -> Result<i64> {
    Ok(feed_bounds(connection, PLACEMENTS_FEED)
        .await?
        .epoch
        .cast_signed())
}

/// Reads the summaries of the ledgers whose versions differ from those in `known`.
///
/// A ledger's row stores its totals. A planner of release 0.1.0 raises `version` without updating
/// them or `summary_version`, and then they are counted here.
async fn read_summaries(
    connection: &mut PgConnection,
    known: &Versions,
    epoch: i64,
) -> Result<Summaries> {
    let rows = sqlx::query!(
        r#"SELECT known.cluster AS "cluster!", coalesce(l.version, 0) AS "version!",
                  CASE WHEN l.summary_version = l.version THEN l.commit_id ELSE 0 END AS "commit_id!",
                  CASE WHEN l.summary_version = l.version THEN l.applications
                       ELSE (SELECT count(*) FROM reservations WHERE cluster = known.cluster) END AS "applications!",
                  CASE WHEN l.summary_version = l.version THEN l.replicas
                       ELSE (SELECT coalesce(sum(reserved_replicas(document)), 0)::bigint
                             FROM reservations WHERE cluster = known.cluster) END AS "replicas!"
           FROM unnest($1::text[], $2::bigint[]) AS known (cluster, version)
           LEFT JOIN ledgers l ON l.cluster = known.cluster
           WHERE coalesce(l.version, 0) <> known.version"#,
        &to_strings(known.keys()),
        &known.values().copied().collect::<Vec<_>>(),
    );
    let mut summaries = Summaries::new();
    for row in rows.fetch_all(connection).await? {
        let summary = LedgerSummary {
            version: LedgerVersion {
                number: row.version,
                stamp: row.commit_id ^ epoch,
            },
            applications: row.applications.try_into().unwrap_or(0),
            replicas: row.replicas.try_into().unwrap_or(0),
        };
        summaries.insert(row.cluster.parse().map_err(unreadable)?, summary);
    }
    Ok(summaries)
}

impl Store {
    /// Returns the summaries of the ledgers whose versions differ from those in `known`.
    pub async fn ledger_summaries(&self, known: &Versions) -> Result<Summaries> {
        let mut connection = self.pool.acquire().await?;
        let epoch = database_epoch(&mut connection).await?;
        read_summaries(&mut connection, known, epoch).await
    }

    /// Returns the whole ledgers of these clusters.
    pub async fn ledgers(&self, clusters: &[ClusterName]) -> Result<BTreeMap<ClusterName, Ledger>> {
        let mut connection = self.pool.acquire().await?;
        let epoch = database_epoch(&mut connection).await?;
        let rows = sqlx::query!(
            r#"SELECT wanted.cluster AS "cluster!", coalesce(l.version, 0) AS "version!",
                      CASE WHEN l.summary_version = l.version THEN l.commit_id ELSE 0 END AS "commit_id!",
                      r.application AS "application?", r.document::text AS document
               FROM unnest($1::text[]) AS wanted (cluster)
               LEFT JOIN ledgers l ON l.cluster = wanted.cluster
               LEFT JOIN reservations r ON r.cluster = wanted.cluster"#,
            &to_strings(clusters),
        );
        let mut ledgers = BTreeMap::<ClusterName, Ledger>::new();
        let mut decoder = ReservationDecoder::default();
        let mut rows = rows.fetch(&mut *connection);
        while let Some(row) = rows.try_next().await? {
            let ledger = ledgers
                .entry(row.cluster.parse().map_err(unreadable)?)
                .or_default();
            ledger.version = LedgerVersion {
                number: row.version,
                stamp: row.commit_id ^ epoch,
            };
            if let (Some(application), Some(text)) = (row.application, row.document) {
                let id = application.parse().map_err(unreadable)?;
                ledger.reservations.insert(id, decoder.decode(text));
            }
        }
        Ok(ledgers)
    }

    /// Returns the reservations of these applications. One that has none is left out.
    pub async fn reservations_of(&self, ids: &[&AppId]) -> Result<ReservationsByApplication> {
        if ids.is_empty() {
            return Ok(ReservationsByApplication::new());
        }
        read_reservations(&mut *self.pool.acquire().await?, ids).await
    }
}

async fn read_reservations(
    connection: &mut PgConnection,
    ids: &[&AppId],
) -> Result<ReservationsByApplication> {
    let mut found = ReservationsByApplication::new();
    let rows = sqlx::query!(
        r#"SELECT application, cluster, document::text AS "document!" FROM reservations
               WHERE application = ANY($1)"#,
        &to_strings(ids),
    );
    let mut decoder = ReservationDecoder::default();
    for row in rows.fetch_all(connection).await? {
        let id = row.application.parse().map_err(unreadable)?;
        let cluster = row.cluster.parse().map_err(unreadable)?;
        let reservation = decoder.decode(row.document);
        found.entry(id).or_default().insert(cluster, reservation);
    }
    Ok(found)
}

impl Tx {
    /// Reads these applications' reservations. No other transaction can change those in the ledgers
    /// that this one has locked.
    pub async fn reservations_of(&mut self, ids: &[&AppId]) -> Result<ReservationsByApplication> {
        read_reservations(&mut self.inner, ids).await
    }

    /// Keeps other transactions from changing these clusters' ledgers until this one ends. It waits
    /// for any that has locked one of them.
    pub async fn lock_ledgers(
        &mut self,
        clusters: impl IntoIterator<Item = &ClusterName>,
    ) -> Result<LockedLedgers> {
        let epoch = database_epoch(&mut self.inner).await?;
        let clusters = clusters.into_iter();
        let unread: Versions = clusters
            .map(|name| (name.clone(), UNREAD_VERSION))
            .collect();
        // A row that exists is locked although the update leaves it alone.
        sqlx::query!(
            "INSERT INTO ledgers (cluster, version) SELECT cluster, 0 FROM unnest($1::text[]) cluster ORDER BY cluster
             ON CONFLICT (cluster) DO UPDATE SET version = ledgers.version WHERE false",
            &to_strings(unread.keys()),
        )
        .execute(&mut *self.inner)
        .await?;
        let commit_id: i64 = rand::random();
        Ok(LockedLedgers {
            summaries: read_summaries(&mut self.inner, &unread, epoch).await?,
            next_stamp: commit_id ^ epoch,
            commit_id,
        })
    }

    /// Stores the claims, and raises the version of each locked ledger by one. Returns the ledgers'
    /// new summaries. Every claim must be in one of those ledgers.
    pub async fn claim(&mut self, claims: &Claims<'_>, locked: LockedLedgers) -> Result<Summaries> {
        let documents = claims
            .values()
            .map(|claim| claim.map(encode).transpose())
            .collect::<Result<Vec<_>>>()?;
        // The query sees the reservations as they were before its own writes.
        let replaced = sqlx::query!(
            r#"WITH new AS (
                   SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::bool[])
                   AS new (cluster, application, document, version, preemptible)),
               released AS (
                   DELETE FROM reservations r USING new
                   WHERE r.cluster = new.cluster AND r.application = new.application AND new.document IS NULL),
               written AS (
                   INSERT INTO reservations (cluster, application, version, document, preemptible)
                   SELECT cluster, application, version, document::json, preemptible FROM new WHERE document IS NOT NULL
                   ON CONFLICT (cluster, application) DO UPDATE
                   SET version = excluded.version, document = excluded.document, preemptible = excluded.preemptible)
               SELECT new.cluster AS "cluster!", former.replicas AS "replicas!"
               FROM new, LATERAL (
                   SELECT reserved_replicas(document) AS replicas FROM reservations
                   WHERE cluster = new.cluster AND application = new.application LIMIT 1) former"#,
            &to_strings(claims.keys().map(|(cluster, _)| cluster)),
            &to_strings(claims.keys().map(|(_, application)| application)),
            &documents as &[Option<String>],
            &claims
                .keys()
                .map(|(cluster, _)| locked.summaries[*cluster].version.number + 1)
                .collect::<Vec<_>>(),
            &claims
                .values()
                .map(|claim| claim.is_some_and(has_preemptible))
                .collect::<Vec<_>>(),
        );
        let replaced = replaced.fetch_all(&mut *self.inner).await?;

        let mut summaries = locked.summaries;
        for row in replaced {
            let cluster: ClusterName = row.cluster.parse().map_err(unreadable)?;
            if let Some(summary) = summaries.get_mut(&cluster) {
                summary.remove(row.replicas.unsigned_abs());
            }
        }
        for ((cluster, _), claim) in claims {
            if let (Some(summary), Some(reservation)) = (summaries.get_mut(*cluster), claim) {
                summary.add(reserved_replicas(reservation));
            }
        }
        for summary in summaries.values_mut() {
            summary.version = summary.version.next(locked.next_stamp);
        }
        self.put_summaries(&summaries, locked.commit_id).await?;
        Ok(summaries)
    }

    async fn put_summaries(&mut self, summaries: &Summaries, commit_id: i64) -> Result<()> {
        let column = |read: fn(&LedgerSummary) -> i64| -> Vec<i64> {
            summaries.values().map(read).collect()
        };
        sqlx::query!(
            "UPDATE ledgers SET version = new.version, summary_version = new.version, commit_id = $5,
                                applications = new.applications, replicas = new.replicas
             FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[]) AS new (cluster, version, applications, replicas)
             WHERE ledgers.cluster = new.cluster",
            &to_strings(summaries.keys()),
            &column(|summary| summary.version.number),
            &column(|summary| summary.applications.into()),
            &column(|summary| summary.replicas.cast_signed()),
            commit_id,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
