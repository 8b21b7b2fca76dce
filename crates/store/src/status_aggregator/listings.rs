//! Lists applications' statuses, by name or worst first, and totals them by state.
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
        page::{self, Page, PageRequest},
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

/// The states in the order in which they need attention, each with its rank as a page key spells
/// it.
const WORST_FIRST: [(&str, State); 7] = [
    ("0", State::Failed),
    ("1", State::Degraded),
    ("2", State::Unknown),
    ("3", State::Progressing),
    ("4", State::Deleting),
    ("5", State::Applied),
    ("6", State::Ready),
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
        let rows = self.status_rows(page, filter, &filter.states).await?;
        Ok(page.build_page(rows, |row| (&row.key, &row.document), StatusRow::read))
    }

    /// Lists statuses by state, worst first, with one query for each state. A page key is the
    /// one-digit rank of the state followed by the application.
    pub async fn statuses_worst_first(
        &self,
        page: &PageRequest,
        filter: &StatusFilter,
    ) -> Result<Page<Status>> {
        let (first_rank, first_after) = page.after.split_at_checked(1).unwrap_or_default();
        let mut rows = Vec::<StatusRow>::new();
        for (rank, state) in WORST_FIRST {
            if rows.len() > page.size.into() {
                break;
            }
            let is_wanted = filter.states.is_empty() || filter.states.contains(&state);
            if rank < first_rank || !is_wanted {
                continue;
            }
            let after = if rank == first_rank { first_after } else { "" };
            let rest = PageRequest {
                after: after.into(),
                ..page.clone()
            };
            let mut found = self.status_rows(&rest, filter, &[state]).await?;
            // An application whose state has changed between two queries is listed only once.
            found.retain(|row| rows.iter().all(|listed| listed.key[1..] != row.key));
            for mut row in found {
                row.key.insert_str(0, rank);
                rows.push(row);
            }
        }
        Ok(page.build_page(rows, |row| (&row.key, &row.document), StatusRow::read))
    }

    async fn status_rows(
        &self,
        page: &PageRequest,
        filter: &StatusFilter,
        states: &[State],
    ) -> Result<Vec<StatusRow>> {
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
            &to_strings(states.iter().map(|state| state.name())),
            page.limit(),
            FRESH_SECONDS,
            &page.namespaces(),
            filter.query,
            filter.unplaced,
            filter.since.map(|time| time.to_string()),
            filter.awaiting_approval,
        );
        Ok(query.fetch_all(&self.pool).await?)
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
