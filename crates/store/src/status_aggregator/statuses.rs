//! Writes and decodes each application's status. The status-aggregator regularly confirms that each
//! shard's statuses are current, and a status that has not been confirmed lately is read as
//! unknown.
//!
//! A shard is one of 64 fixed parts of the applications. A status's track record says how each of
//! the application's revisions turned out, and cannot be computed again.

use jiff::Timestamp;
use serde::Deserialize;
use skerry_model::{
    AppId, Generation,
    names::shard::{Shard, Shards},
    observed::{
        status::{Health, Replicas, State, Status},
        track_record::TrackRecord,
        traffic::Traffic,
    },
    plan::rollout::RolloutPhase,
};

use crate::{
    Result, Tx,
    db::{
        document::{self, Decoded, encode},
        pool::PgConnection,
        store::Change,
        to_strings,
    },
    feed::{Loaded, Watchable},
};

/// How long a shard's statuses count as current after they were last confirmed.
pub(super) const FRESH_SECONDS: f64 = Status::FRESH_FOR.as_secs() as f64;

/// A row of the `statuses` table, with the freshness of its shard.
pub(super) struct StatusRow {
    pub key: String,
    pub document: String,
    /// When the shard's statuses were last confirmed, in milliseconds since 1970.
    pub observed_ms: i64,
    /// That was within `FRESH_SECONDS`.
    pub fresh: bool,
}

impl StatusRow {
    /// Decodes the status, and marks it as unknown if it is not fresh.
    pub fn read(&self) -> Option<Status> {
        let mut status = read_status(&self.document)?;
        status.observe_time = Timestamp::from_millisecond(self.observed_ms).ok()?;
        if !self.fresh {
            status.expire();
        }
        Some(status)
    }
}

/// Decodes a status. A field that a newer release has added is ignored, since the status-aggregator
/// computes all but the track record afresh. A value that is not understood makes the whole status
/// unknown instead, since the default in its place would be `Ready`.
pub(super) fn read_status(text: &str) -> Option<Status> {
    if let Ok(status) = serde_json::from_str(text) {
        return Some(status);
    }
    let persistent: PersistentFields = document::decode_lossy(text)?;
    let mut status = Status::without_objects(
        persistent.application,
        Health::new(State::Unknown, NOT_UNDERSTOOD),
    );
    status.uid = persistent.uid;
    status.generation = persistent.generation;
    status.track_record = persistent.track_record;
    status.traffic = persistent.traffic;
    Some(status)
}

const NOT_UNDERSTOOD: &str =
    "its status cannot be read: a newer release of Skerry may have written it";

/// The fields of a status that cannot be computed again, and so are kept when the rest cannot be
/// read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PersistentFields {
    #[serde(default)]
    track_record: TrackRecord,
    #[serde(default)]
    traffic: Traffic,
    application: AppId,
    uid: String,
    generation: Generation,
}

fn awaits_approval(status: &Status) -> bool {
    status
        .rollout
        .as_ref()
        .is_some_and(|rollout| rollout.phase == RolloutPhase::AwaitingApproval)
}

impl Watchable for Status {
    type Key = AppId;
    const FEED: &'static str = "statuses";
    const NOUN: &'static str = "the status of";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            StatusRow,
            r#"SELECT application AS key, document::text AS "document!",
                   (extract(epoch FROM observed) * 1000)::bigint AS "observed_ms!",
                   observed > now() - make_interval(secs => $2) AS "fresh!"
               FROM statuses JOIN status_shards USING (shard) WHERE application = ANY($1)"#,
            keys,
            FRESH_SECONDS,
        );
        let mut loaded = Vec::new();
        for row in rows.fetch_all(connection).await? {
            let value = match row.read() {
                Some(status) => Decoded::Whole(status),
                None => Decoded::Nothing {
                    path: String::new(),
                },
            };
            loaded.push(Loaded {
                bytes: row.document.len(),
                value,
                key: row.key,
            });
        }
        Ok(loaded)
    }
}

impl Tx {
    pub async fn put_statuses(&mut self, statuses: &[Status]) -> Result<()> {
        let ids = to_strings(statuses.iter().map(|status| &status.application));
        let counts = |count: fn(&Replicas) -> u64| {
            statuses
                .iter()
                .map(|status| count(&status.replicas) as i64)
                .collect::<Vec<_>>()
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
            &statuses.iter().map(|status| Shard::from(&status.application).0).collect::<Vec<_>>(),
            &to_strings(statuses.iter().map(|status| status.health.state.name())),
            &statuses.iter().map(|status| to_strings(status.clusters.keys()).join(",")).collect::<Vec<_>>(),
            &counts(|replicas| replicas.desired),
            &counts(|replicas| replicas.ready),
            &counts(|replicas| replicas.unknown),
            &counts(|replicas| replicas.unplaced),
            &statuses.iter().map(encode).collect::<Result<Vec<_>>>()?,
            &to_strings(statuses.iter().map(|status| status.update_time)),
            &statuses.iter().map(awaits_approval).collect::<Vec<_>>(),
        )
        .execute(&mut *self.inner)
        .await?;
        self.record_changes(Status::FEED, ids, Change::Written);
        Ok(())
    }

    pub async fn delete_statuses(&mut self, ids: &[AppId]) -> Result<()> {
        let ids = to_strings(ids);
        sqlx::query!("DELETE FROM statuses WHERE application = ANY($1)", &ids)
            .execute(&mut *self.inner)
            .await?;
        self.record_changes(Status::FEED, ids, Change::Deleted);
        Ok(())
    }

    /// Records that the statuses of these shards were current `age` ago. Those that had expired, or
    /// were within a second of it, are sent to watchers again.
    pub async fn renew_freshness(
        &mut self,
        shards: Shards,
        age: std::time::Duration,
    ) -> Result<()> {
        let refreshed = sqlx::query_scalar!(
            "WITH vouched AS (UPDATE status_shards SET observed = now() - make_interval(secs => $2) WHERE shard = ANY($1))
             SELECT application FROM statuses WHERE shard IN (
                 SELECT shard FROM status_shards WHERE shard = ANY($1) AND observed <= clock_timestamp() - make_interval(secs => $3))",
            &shards.iter().map(|shard| shard.0).collect::<Vec<_>>(),
            age.as_secs_f64(),
            FRESH_SECONDS - 1.0,
        );
        let refreshed = refreshed.fetch_all(&mut *self.inner).await?;
        self.record_changes(Status::FEED, refreshed, Change::Written);
        Ok(())
    }
}
