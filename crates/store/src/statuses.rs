//! The status-aggregator's tables. A status that nobody has vouched for lately is read as unknown.

use futures::TryStreamExt;
use jiff::Timestamp;
use serde::Deserialize;
use skerry_model::{
    AppId, ClusterName, Generation,
    access::Scope,
    shard::{Shard, Shards},
    status::{Health, Replicas, State, Status},
    track_record::TrackRecord,
};

use crate::{
    PgConnection, Result, Store, Tx, decode,
    document::{self, Reading},
    encode,
    feed::{Loaded, Watchable},
    page::{Page, PageRequest},
    texts,
};

const FRESH_SECONDS: f64 = Status::FRESH_FOR.as_secs() as f64;

struct Row {
    key: String,
    document: String,
    observed_ms: i64,
    fresh: bool,
}

impl Row {
    fn read(&self) -> Option<Status> {
        let mut status = read_status(&self.document)?;
        status.observe_time = Timestamp::from_millisecond(self.observed_ms).ok()?;
        if !self.fresh {
            status.expire();
        }
        Some(status)
    }
}

/// A field that a newer release has added to a status is passed over, since the status-aggregator works a status out
/// afresh, but for its track record. A value that is not understood is not left out, though: the default in its place would be `Ready`.
fn read_status(text: &str) -> Option<Status> {
    if let Ok(status) = serde_json::from_str(text) {
        return Some(status);
    }
    let lasting: LastingFields = document::understood(text)?;
    let mut status = Status::without_objects(
        lasting.application,
        Health::new(State::Unknown, NOT_UNDERSTOOD),
    );
    status.uid = lasting.uid;
    status.generation = lasting.generation;
    status.track_record = lasting.track_record;
    Some(status)
}

const NOT_UNDERSTOOD: &str =
    "its status cannot be read: a newer release of Skerry may have written it";

/// The fields of a status that cannot be worked out again.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastingFields {
    #[serde(default)]
    track_record: TrackRecord,
    application: AppId,
    uid: String,
    generation: Generation,
}

fn word(state: &State) -> String {
    format!("{state:?}")
}

fn awaits_approval(status: &Status) -> bool {
    status
        .rollout
        .as_ref()
        .is_some_and(|it| it.phase == skerry_model::rollout::RolloutPhase::AwaitingApproval)
}

impl Watchable for Status {
    type Key = AppId;
    const FEED: &'static str = "statuses";
    const NOUN: &'static str = "the status of";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT application AS key, document::text AS "document!",
                   (extract(epoch FROM observed) * 1000)::bigint AS "observed_ms!",
                   observed > now() - make_interval(secs => $2) AS "fresh!"
               FROM statuses JOIN status_shards USING (shard) WHERE application = ANY($1)"#,
            keys,
            FRESH_SECONDS,
        );
        let mut loaded = Vec::new();
        for row in rows.fetch_all(connection).await? {
            let value = row.read().map_or(
                Reading::Nothing {
                    path: String::new(),
                },
                Reading::Whole,
            );
            loaded.push(Loaded {
                bytes: row.document.len(),
                value,
                key: row.key,
            });
        }
        Ok(loaded)
    }
}

#[derive(Default)]
pub struct StatusFilter {
    pub cluster: Option<ClusterName>,
    /// None means all.
    pub states: Vec<State>,
    pub query: String,
    pub unplaced: bool,
    pub awaiting_approval: bool,
    pub since: Option<Timestamp>,
}

/// The order in which they need attention.
const WORST_FIRST: [State; 7] = [
    State::Failed,
    State::Degraded,
    State::Unknown,
    State::Progressing,
    State::Deleting,
    State::Applied,
    State::Ready,
];

/// The applications in one state.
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
        Ok(page.cut(rows, |row| (&row.key, &row.document), Row::read))
    }

    /// Here a key starts with the rank of its state.
    pub async fn statuses_worst_first(
        &self,
        page: &PageRequest,
        filter: &StatusFilter,
    ) -> Result<Page<Status>> {
        let ((reached, after), mut rows) = (
            page.after.split_at_checked(1).unwrap_or_default(),
            Vec::<Row>::new(),
        );
        for (rank, state) in ["0", "1", "2", "3", "4", "5", "6"]
            .into_iter()
            .zip(WORST_FIRST)
        {
            let is_due = rows.len() <= page.size.into() && rank >= reached;
            if is_due && (filter.states.is_empty() || filter.states.contains(&state)) {
                let after = if rank == reached {
                    after.into()
                } else {
                    String::new()
                };
                let rest = PageRequest {
                    after,
                    ..page.clone()
                };
                let found = self.status_rows(&rest, filter, &[state]).await?;
                // One whose state has changed between two queries is listed once.
                let new = Vec::from_iter(
                    found
                        .into_iter()
                        .filter(|row| rows.iter().all(|it| it.key[1..] != row.key)),
                );
                rows.extend(new.into_iter().map(|row| Row {
                    key: format!("{rank}{}", row.key),
                    ..row
                }));
            }
        }
        Ok(page.cut(rows, |row| (&row.key, &row.document), Row::read))
    }

    async fn status_rows(
        &self,
        page: &PageRequest,
        filter: &StatusFilter,
        states: &[State],
    ) -> Result<Vec<Row>> {
        let (after, before) = page.range();
        let rows = sqlx::query_as!(
            Row,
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
            &texts(&filter.cluster),
            &Vec::from_iter(states.iter().map(word)),
            page.limit(),
            FRESH_SECONDS,
            &page.namespaces(),
            filter.query,
            filter.unplaced,
            filter.since.map(|time| time.to_string()),
            filter.awaiting_approval,
        );
        Ok(rows.fetch_all(&self.pool).await?)
    }

    /// The statuses of some shards, as they were written, however old.
    pub async fn stored_statuses(&self, shards: Shards) -> Result<Vec<Status>> {
        let shards = Vec::from_iter(shards.iter().map(|shard| shard.0));
        let rows = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM statuses WHERE shard = ANY($1)"#,
            &shards
        );
        let mut rows = rows.fetch(&self.pool);
        let mut statuses = Vec::new();
        while let Some(text) = rows.try_next().await? {
            // The caller keeps these, and a clone drops the unused capacity that parsing leaves.
            statuses.extend(read_status(&text).as_ref().cloned());
        }
        Ok(statuses)
    }

    pub async fn totals_by_state(&self, scope: &Scope) -> Result<Vec<StateTotals>> {
        let (after, before) = crate::page::span(scope);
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
            &crate::page::namespaces(scope),
        );
        let rows = rows.fetch_all(&self.pool).await?.into_iter();
        let tallies = rows.map(|row| {
            let [applications, desired, ready, unknown, unplaced] = [
                row.applications,
                row.desired,
                row.ready,
                row.unknown,
                row.unplaced,
            ]
            .map(i64::unsigned_abs);
            StateTotals {
                state: decode(&row.state).unwrap_or(State::Unknown),
                applications,
                replicas: Replicas {
                    desired,
                    ready,
                    unknown,
                    unplaced,
                },
            }
        });
        Ok(tallies.collect())
    }
}

impl Tx {
    pub async fn put_statuses(&mut self, statuses: &[Status]) -> Result<()> {
        let ids = texts(statuses.iter().map(|status| &status.application));
        let counts = |count: fn(&Replicas) -> u64| {
            Vec::from_iter(statuses.iter().map(|status| count(&status.replicas) as i64))
        };
        sqlx::query!(
            "INSERT INTO statuses (application, shard, state, clusters, desired, ready, unknown, unplaced, document, updated,
                                   awaits_approval)
             SELECT id, shard, state, string_to_array(clusters, ','), desired, ready, unknown, unplaced, document::json,
                    updated::timestamptz, awaits_approval
             FROM unnest($1::text[], $2::smallint[], $3::text[], $4::text[], $5::bigint[], $6::bigint[], $7::bigint[],
                         $8::bigint[], $9::text[], $10::text[], $11::boolean[])
                  AS new (id, shard, state, clusters, desired, ready, unknown, unplaced, document, updated, awaits_approval)
             ON CONFLICT (application) DO UPDATE
             SET (state, clusters, desired, ready, unknown, unplaced, document, updated, awaits_approval) = (
                 excluded.state, excluded.clusters, excluded.desired, excluded.ready, excluded.unknown, excluded.unplaced,
                 excluded.document, excluded.updated, excluded.awaits_approval)",
            &ids,
            &Vec::from_iter(statuses.iter().map(|status| Shard::from(&status.application).0)),
            &Vec::from_iter(statuses.iter().map(|status| word(&status.health.state))),
            &Vec::from_iter(statuses.iter().map(|status| texts(status.clusters.keys()).join(","))),
            &counts(|replicas| replicas.desired),
            &counts(|replicas| replicas.ready),
            &counts(|replicas| replicas.unknown),
            &counts(|replicas| replicas.unplaced),
            &statuses.iter().map(encode).collect::<Result<Vec<_>>>()?,
            &texts(statuses.iter().map(|status| status.update_time)),
            &Vec::from_iter(statuses.iter().map(awaits_approval)),
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(Status::FEED, ids, false);
        Ok(())
    }

    pub async fn delete_statuses(&mut self, ids: &[AppId]) -> Result<()> {
        let ids = texts(ids);
        sqlx::query!("DELETE FROM statuses WHERE application = ANY($1)", &ids)
            .execute(&mut *self.inner)
            .await?;
        self.changed(Status::FEED, ids, true);
        Ok(())
    }

    /// Records that the statuses of these shards were true `age` ago. Those that had lapsed are sent to watchers again.
    pub async fn renew_freshness(
        &mut self,
        shards: Shards,
        age: std::time::Duration,
    ) -> Result<()> {
        let revived = sqlx::query_scalar!(
            "WITH vouched AS (UPDATE status_shards SET observed = now() - make_interval(secs => $2) WHERE shard = ANY($1))
             SELECT application FROM statuses WHERE shard IN (
                 SELECT shard FROM status_shards WHERE shard = ANY($1) AND observed <= clock_timestamp() - make_interval(secs => $3))",
            &Vec::from_iter(shards.iter().map(|shard| shard.0)),
            age.as_secs_f64(),
            FRESH_SECONDS - 1.0,
        );
        let revived = revived.fetch_all(&mut *self.inner).await?;
        self.changed(Status::FEED, revived, false);
        Ok(())
    }
}
