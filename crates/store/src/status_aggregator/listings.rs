//! Lists applications' statuses, by name or by rank, and totals them by state.
//!
//! Applications are divided into 64 shards. The status-aggregator regularly confirms that a shard's
//! statuses are current. If it has not done so lately, they are not fresh, and are listed and
//! counted as `Unknown`.

use futures::TryStreamExt;
use jiff::Timestamp;
use skerry_model::{
    ClusterName,
    access::Scope,
    names::shard::Shards,
    observed::status::{Replicas, State, Status},
};

use super::statuses::{FRESH_SECONDS, StatusRow, read_status};
use crate::{
    Result, Store,
    db::{
        document::decode,
        page::{self, Page, PageRequest, Ranking},
        to_strings,
    },
};

/// The conditions that every status in a listing must meet. The default matches all.
#[derive(Default)]
pub struct StatusFilter {
    /// Matches only applications that are in this cluster.
    pub cluster: Option<ClusterName>,
    /// Matches only these states. An empty list matches all.
    pub states: Vec<State>,
    /// Text to find in the application's `namespace/name`.
    pub query: String,
    /// Matches only applications that have unplaced replicas.
    pub unplaced: bool,
    pub awaiting_approval: bool,
    /// Matches only statuses that changed at or after this time.
    pub since: Option<Timestamp>,
}

/// The states in the order in which they need attention. The first three mean trouble, and
/// `ranked_statuses` counts on that.
const WORST_FIRST: [State; 7] = [
    State::Failed,
    State::Degraded,
    State::Unknown,
    State::Progressing,
    State::Deleting,
    State::Applied,
    State::Ready,
];

/// The number of applications in one state, and the sum of their replicas.
pub struct StateTotals {
    pub state: State,
    pub applications: u64,
    pub replicas: Replicas,
}

impl Store {
    pub async fn statuses(
        &self,
        page: &PageRequest,
        filter: &StatusFilter,
    ) -> Result<Page<Status>> {
        let (after, before) = page.range();
        let query = sqlx::query_as!(
            StatusRow,
            r#"SELECT application AS key, document::text AS "document!",
                   (extract(epoch FROM observed) * 1000)::bigint AS "observed_ms!", fresh AS "fresh!"
               FROM statuses
               JOIN (SELECT *, observed > now() - make_interval(secs => $6) AS fresh FROM status_shards) s USING (shard)
               WHERE application > $1 AND application < $2 AND clusters @> $3 AND in_scope(application, $7)
                   AND (cardinality($4::text[]) = 0 OR CASE WHEN fresh THEN state ELSE 'Unknown' END = ANY($4))
                 AND strpos(application, lower($8)) > 0 AND (NOT $9 OR unplaced > 0) AND (NOT $11 OR awaits_approval)
                 AND ($10::text IS NULL OR updated >= $10::text::timestamptz)
               ORDER BY application LIMIT $5"#,
            after,
            before,
            &to_strings(&filter.cluster),
            &to_strings(filter.states.iter().map(|state| state.name())),
            page.limit(),
            FRESH_SECONDS,
            &page.namespaces(),
            filter.query,
            filter.unplaced,
            filter.since.map(|time| time.to_string()),
            filter.awaiting_approval,
        );
        let rows = query.fetch_all(&self.pool).await?;
        Ok(page.build_page(rows, |row| (&row.key, &row.document), StatusRow::read))
    }

    /// Lists statuses by rank, and counts all that match. Unlike [`Self::statuses`], each page takes
    /// a pass over the whole table. A page key is the digits of the rank, followed by the
    /// application.
    pub async fn ranked_statuses(
        &self,
        page: &PageRequest,
        filter: &StatusFilter,
        ranking: Ranking,
    ) -> Result<(Page<Status>, u32)> {
        let (first, last) = page::key_bounds(&page.scope);
        let query = sqlx::query!(
            r#"WITH current AS (
                   SELECT application, split_part(application, '/', 2) AS name, desired, observed, fresh,
                          array_position($13::text[], CASE WHEN fresh THEN state ELSE 'Unknown' END) AS state_rank,
                          CASE WHEN fresh THEN ready ELSE 0 END AS ready
                   FROM statuses
                   JOIN (SELECT *, observed > now() - make_interval(secs => $6) AS fresh FROM status_shards) s USING (shard)
                   WHERE application > $1 AND application < $2 AND clusters @> $3 AND in_scope(application, $7)
                     AND (cardinality($4::text[]) = 0 OR CASE WHEN fresh THEN state ELSE 'Unknown' END = ANY($4))
                     AND strpos(application, lower($8)) > 0 AND (NOT $9 OR unplaced > 0) AND (NOT $11 OR awaits_approval)
                     AND ($10::text IS NULL OR updated >= $10::text::timestamptz)
               ), ranked AS (
                   SELECT application, observed, fresh, count(*) OVER () AS total, concat(
                       CASE WHEN NOT $14 THEN NULL WHEN lower($8) IN (name, application) THEN 0
                            WHEN starts_with(name, lower($8)) THEN 1 ELSE 2 END,
                       CASE WHEN NOT $15 THEN NULL WHEN state_rank <= 3 AND desired > 0 AND ready = 0 THEN 0 ELSE 1 END,
                       CASE WHEN $15 THEN coalesce(state_rank, 3) END,
                       CASE WHEN NOT $15 THEN NULL WHEN ready >= desired THEN '100'
                            ELSE to_char(100 * ready / desired, 'FM000') END,
                       application) COLLATE "C" AS key
                   FROM current
               )
               SELECT key AS "key!", document::text AS "document!", total AS "total!", fresh AS "fresh!",
                      (extract(epoch FROM observed) * 1000)::bigint AS "observed_ms!"
               FROM (SELECT * FROM ranked WHERE key > $12 ORDER BY key LIMIT $5) page JOIN statuses USING (application)
               ORDER BY key"#,
            first,
            last,
            &to_strings(&filter.cluster),
            &to_strings(filter.states.iter().map(|state| state.name())),
            page.limit(),
            FRESH_SECONDS,
            &page.namespaces(),
            filter.query,
            filter.unplaced,
            filter.since.map(|time| time.to_string()),
            filter.awaiting_approval,
            page.after,
            &to_strings(WORST_FIRST.map(State::name)),
            ranking.best_match_first,
            ranking.worst_first,
        );
        let mut total = 0;
        let mut rows = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            total = row.total as u32;
            rows.push(StatusRow {
                key: row.key,
                document: row.document,
                observed_ms: row.observed_ms,
                fresh: row.fresh,
            });
        }
        let page = page.build_page(rows, |row| (&row.key, &row.document), StatusRow::read);
        Ok((page, total))
    }

    /// Returns the statuses of some shards as they were written, without expiring those that are
    /// old.
    pub async fn stored_statuses(&self, shards: Shards) -> Result<Vec<Status>> {
        let shards: Vec<_> = shards.iter().map(|shard| shard.0).collect();
        let rows = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM statuses WHERE shard = ANY($1)"#,
            &shards
        );
        let mut rows = rows.fetch(&self.pool);
        let mut statuses = Vec::new();
        while let Some(text) = rows.try_next().await? {
            // The caller keeps these, and a clone drops the unused capacity that parsing leaves.
            if let Some(status) = &read_status(&text) {
                statuses.push(status.clone());
            }
        }
        Ok(statuses)
    }

    pub async fn totals_by_state(&self, scope: &Scope) -> Result<Vec<StateTotals>> {
        let (after, before) = page::key_bounds(scope);
        let rows = sqlx::query!(
            r#"SELECT to_json(CASE WHEN fresh THEN state ELSE 'Unknown' END)::text AS "state!", count(*) AS "applications!",
                   sum(desired)::bigint AS "desired!", sum(unplaced)::bigint AS "unplaced!",
                   sum(CASE WHEN fresh THEN ready ELSE 0 END)::bigint AS "ready!",
                   sum(CASE WHEN fresh THEN unknown ELSE greatest(desired - unplaced, ready + unknown) END)::bigint
                       AS "unknown!"
               FROM statuses
               JOIN (SELECT *, observed > now() - make_interval(secs => $3) AS fresh FROM status_shards) s USING (shard)
               WHERE application > $1 AND application < $2 AND in_scope(application, $4) GROUP BY 1"#,
            after,
            before,
            FRESH_SECONDS,
            &page::namespaces(scope),
        );
        let mut totals = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            totals.push(StateTotals {
                state: decode(&row.state).unwrap_or(State::Unknown),
                applications: row.applications.unsigned_abs(),
                replicas: Replicas {
                    desired: row.desired.unsigned_abs(),
                    ready: row.ready.unsigned_abs(),
                    unknown: row.unknown.unsigned_abs(),
                    unplaced: row.unplaced.unsigned_abs(),
                },
            });
        }
        Ok(totals)
    }
}
