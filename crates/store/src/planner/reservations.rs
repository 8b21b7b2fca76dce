//! Stores reservations: the room, which is space for pods, that the planner's decisions have
//! claimed in clusters. A reservation counts even before its pods run, like an assumed pod in
//! kube-scheduler.
//!
//! The reservations of one cluster form its ledger, which has a version. A planner commits a claim
//! only if that is still the version that it planned with, so two planners cannot claim the same
//! room.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::TryStreamExt;

use skerry_model::{AppId, ClusterName, plan::workload::Reservation};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, encode},
        error::unreadable,
        to_strings,
    },
};

/// The version of each cluster's ledger. A ledger that has never been written is at 0.
pub type Versions = BTreeMap<ClusterName, i64>;

/// The new reservation of each application in each cluster. `None` releases the reservation.
pub type Claims = BTreeMap<(ClusterName, AppId), Option<Reservation>>;

/// One cluster's reservations, as an update to the version that the reader already has.
#[derive(Default)]
pub struct Ledger {
    pub version: i64,
    /// Every application that has a reservation. The value is `None` if it has not changed since
    /// the reader's version.
    pub reservations: BTreeMap<AppId, Option<Reservation>>,
}

/// Decodes a reservation, or clones it from `cache`. If it is understood only in part, the room in
/// that part stays reserved.
fn decode_cached(cache: &mut HashMap<String, Reservation>, text: String) -> Reservation {
    cache
        .entry(text)
        .or_insert_with_key(|text| document::understood(text).unwrap_or_default())
        .clone()
}

impl Store {
    /// Returns the ledgers whose versions differ from those in `known`.
    pub async fn ledgers(&self, known: &Versions) -> Result<BTreeMap<ClusterName, Ledger>> {
        let rows = sqlx::query!(
            r#"SELECT known.cluster AS "cluster!", coalesce(l.version, 0) AS "version!", r.application AS "application?",
                      CASE WHEN r.version > known.version OR l.version < known.version THEN r.document::text END AS document
               FROM unnest($1::text[], $2::bigint[]) AS known (cluster, version)
               LEFT JOIN ledgers l ON l.cluster = known.cluster
               LEFT JOIN reservations r ON r.cluster = known.cluster
               WHERE coalesce(l.version, 0) <> known.version"#,
            &to_strings(known.keys()),
            &known.values().copied().collect::<Vec<_>>(),
        );
        let mut ledgers = BTreeMap::<ClusterName, Ledger>::new();
        // An application reserves much the same in each of its clusters. Each distinct document is
        // decoded once, and its clones share their pods.
        let mut decoded = HashMap::<String, Reservation>::new();
        let mut rows = rows.fetch(&self.pool);
        while let Some(row) = rows.try_next().await? {
            let ledger = ledgers
                .entry(row.cluster.parse().map_err(unreadable)?)
                .or_default();
            ledger.version = row.version;
            let Some(application) = row.application else {
                continue;
            };
            let reservation = row.document.map(|text| decode_cached(&mut decoded, text));
            let id = application.parse().map_err(unreadable)?;
            ledger.reservations.insert(id, reservation);
        }
        Ok(ledgers)
    }
}

impl Tx {
    /// Stores the claims, and raises the version of each of their clusters' ledgers by one. Returns
    /// the clusters whose ledgers had changed since `planned`. If there are any, the caller must
    /// drop the transaction.
    pub async fn claim(
        &mut self,
        claims: &Claims,
        planned: &Versions,
    ) -> Result<BTreeSet<ClusterName>> {
        let clusters = to_strings(claims.keys().map(|(cluster, _)| cluster));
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
            &to_strings(claims.keys().map(|(_, application)| application)),
            &documents as &[Option<String>],
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(conflicts)
    }
}
