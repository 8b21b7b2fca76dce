//! The room that decisions have claimed.
//!
//! Each cluster's ledger has a version. A planner commits a claim only if that is still the one that it planned with.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::TryStreamExt;

use skerry_model::{AppId, ClusterName, workload::Reservation};

use crate::{Result, Store, Tx, document, encode, texts, unreadable};

/// A ledger that has never been written is at 0.
pub type Versions = BTreeMap<ClusterName, i64>;

/// `None` gives a reservation up.
pub type Claims = BTreeMap<(ClusterName, AppId), Option<Reservation>>;

#[derive(Default)]
pub struct Ledger {
    pub version: i64,
    /// All of them. One is `None` if it is as it was at the reader's version.
    pub reservations: BTreeMap<AppId, Option<Reservation>>,
}

impl Store {
    /// Those of the ledgers in `known` that are at another version.
    pub async fn ledgers(&self, known: &Versions) -> Result<BTreeMap<ClusterName, Ledger>> {
        let rows = sqlx::query!(
            r#"SELECT known.cluster AS "cluster!", coalesce(l.version, 0) AS "version!", r.application AS "application?",
                      CASE WHEN r.version > known.version OR l.version < known.version THEN r.document::text END AS document
               FROM unnest($1::text[], $2::bigint[]) AS known (cluster, version)
               LEFT JOIN ledgers l ON l.cluster = known.cluster
               LEFT JOIN reservations r ON r.cluster = known.cluster
               WHERE coalesce(l.version, 0) <> known.version"#,
            &texts(known.keys()),
            &Vec::from_iter(known.values().copied()),
        );
        let mut ledgers = BTreeMap::<ClusterName, Ledger>::new();
        // An application reserves much the same in each of its clusters, and copies share their pods.
        let (mut rows, mut read) = (
            rows.fetch(&self.pool),
            HashMap::<String, Reservation>::new(),
        );
        while let Some(row) = rows.try_next().await? {
            let ledger = ledgers
                .entry(row.cluster.parse().map_err(unreadable)?)
                .or_default();
            ledger.version = row.version;
            if let Some(application) = row.application {
                let reservation = match row.document {
                    Some(document) if !read.contains_key(&document) => {
                        // The room that is understood stays taken.
                        let reservation = document::understood(&document).unwrap_or_default();
                        Some(read.entry(document).or_insert(reservation).clone())
                    }
                    document => document.map(|document| read[&document].clone()),
                };
                ledger
                    .reservations
                    .insert(application.parse().map_err(unreadable)?, reservation);
            }
        }
        Ok(ledgers)
    }
}

impl Tx {
    /// Raises the version of each cluster in `claims` by one, and returns those that had moved on from `planned`. If
    /// there are any, the transaction must be dropped.
    pub async fn claim(
        &mut self,
        claims: &Claims,
        planned: &Versions,
    ) -> Result<BTreeSet<ClusterName>> {
        let clusters = texts(claims.keys().map(|(cluster, _)| cluster));
        let raised = sqlx::query!(
            "INSERT INTO ledgers (cluster, version) SELECT DISTINCT cluster, 1 FROM unnest($1::text[]) cluster ORDER BY cluster
             ON CONFLICT (cluster) DO UPDATE SET version = ledgers.version + 1 RETURNING cluster, version",
            &clusters,
        );
        let mut conflicts = BTreeSet::new();
        for row in raised.fetch_all(&mut *self.inner).await? {
            let cluster: ClusterName = row.cluster.parse().map_err(unreadable)?;
            if planned
                .get(&cluster)
                .is_some_and(|version| version + 1 != row.version)
            {
                conflicts.insert(cluster);
            }
        }
        if !conflicts.is_empty() {
            return Ok(conflicts);
        }
        let documents = claims
            .values()
            .map(|claim| claim.as_ref().map(encode).transpose())
            .collect::<Result<Vec<_>>>()?;
        sqlx::query!(
            "WITH new AS (SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) AS new (cluster, application, document)),
             released AS (
                 DELETE FROM reservations r USING new
                 WHERE r.cluster = new.cluster AND r.application = new.application AND new.document IS NULL)
             INSERT INTO reservations (cluster, application, version, document)
             SELECT new.cluster, application, version, document::json
             FROM new JOIN ledgers l ON l.cluster = new.cluster WHERE document IS NOT NULL
             ON CONFLICT (cluster, application) DO UPDATE SET version = excluded.version, document = excluded.document",
            &clusters,
            &texts(claims.keys().map(|(_, application)| application)),
            &documents as &[Option<String>],
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(conflicts)
    }
}
