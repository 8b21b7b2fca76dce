//! Lists and counts clusters and regions, and stores each cluster's room: its allocatable and
//! requested resources.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName,
    inventory::Room,
    spec::{agent::AGENT_SERVER, cluster::Cluster},
};

use crate::{
    Result, Store, Tx,
    cluster_watcher::clusters::read_cluster,
    db::{
        document::{self, encode},
        page::{Page, PageRequest, Ranking},
        to_strings,
    },
};

/// The conditions that every cluster in a listing must meet. The default matches all.
#[derive(Default)]
pub struct ClusterFilter {
    /// Text to find in the name, the provider, the region or a `key=value` label. The search is
    /// case-insensitive.
    pub query: String,
    pub provider: Option<String>,
    pub region: Option<String>,
    /// Matches only clusters that are not ready, or that have a failing watch.
    pub troubled: bool,
    /// Matches only clusters that are cordoned or drained.
    pub cordoned: bool,
    pub diverted: bool,
    /// Matches only clusters that are ready, and neither cordoned nor drained.
    pub schedulable: bool,
    /// Matches only clusters that join by an agent.
    pub agent: bool,
}

/// How many clusters there are.
pub struct ClusterCounts {
    pub total: u32,
    pub ready: u32,
    /// How many of the ready ones are cordoned or drained.
    pub cordoned: u32,
}

/// The totals for the clusters in one region of one provider.
pub struct Region {
    pub provider: String,
    pub region: String,
    pub clusters: ClusterCounts,
    /// The sum of the room of the clusters that are `counted`.
    pub room: Room,
    /// How many clusters are ready, are not cordoned, have no failing watch, and have reported their room.
    pub counted: u32,
}

impl Store {
    /// Returns a page, and how many clusters match in all. A page key is the digits of the rank,
    /// followed by the name.
    pub async fn clusters(
        &self,
        page: &PageRequest,
        filter: &ClusterFilter,
        ranking: Ranking,
    ) -> Result<(Page<(Cluster, Option<Room>)>, u32)> {
        let query = sqlx::query!(
            r#"WITH ranked AS (
                   SELECT name, count(*) OVER () AS total, concat(
                       CASE WHEN NOT $11 THEN NULL WHEN name = lower($6) THEN 0
                            WHEN starts_with(name, lower($6)) THEN 1 ELSE 2 END,
                       CASE WHEN NOT $12 THEN NULL WHEN NOT ready THEN 0
                            WHEN document->'health'->'failedWatches' IS NOT NULL THEN 1
                            WHEN is_cordoned(document) THEN 2 WHEN document->'diverted' IS NOT NULL THEN 3 ELSE 4 END,
                       name) COLLATE "C" AS key
                   FROM clusters
                   WHERE ($3::text IS NULL OR cluster_label(document, 'provider') = $3)
                     AND ($4::text IS NULL OR cluster_label(document, 'region') = $4)
                     AND (NOT $5 OR NOT ready OR document->'health'->'failedWatches' IS NOT NULL)
                     AND (NOT $7 OR is_cordoned(document)) AND (NOT $8 OR document->'diverted' IS NOT NULL)
                     AND (NOT $9 OR ready AND NOT is_cordoned(document))
                     AND ($10::text IS NULL OR document->>'server' = $10)
                     AND ($6 = '' OR EXISTS (
                         SELECT FROM (SELECT key || '=' || value FROM json_each_text(document->'labels')
                                      UNION ALL VALUES (name), (document->'spec'->>'provider'), (document->'spec'->>'region')
                         ) AS words (word) WHERE strpos(lower(word), lower($6)) > 0))
               )
               SELECT key AS "key!", name AS "name!", total AS "total!", c.document::text AS "document!",
                      rooms.document::text AS room
               FROM (SELECT * FROM ranked WHERE key > $1 ORDER BY key LIMIT $2) page
               JOIN clusters c USING (name) LEFT JOIN rooms ON cluster = name
               ORDER BY key"#,
            page.after,
            page.limit(),
            filter.provider,
            filter.region,
            filter.troubled,
            filter.query,
            filter.cordoned,
            filter.diverted,
            filter.schedulable,
            filter.agent.then_some(AGENT_SERVER),
            ranking.best_match_first,
            ranking.worst_first,
        );
        let rows = query.fetch_all(&self.pool).await?;
        let total = rows.first().map_or(0, |row| row.total as u32);
        let page = page.build_page(
            rows,
            |row| (&row.key, &row.document),
            |row| {
                let cluster = read_cluster(row.name.parse().ok()?, &row.document);
                Some((
                    cluster,
                    row.room.as_deref().and_then(document::decode_lossy),
                ))
            },
        );
        Ok((page, total))
    }

    pub async fn count_clusters(&self) -> Result<ClusterCounts> {
        let query = sqlx::query!(
            r#"SELECT count(*) AS "total!", count(*) FILTER (WHERE ready) AS "ready!",
                      count(*) FILTER (WHERE ready AND is_cordoned(document)) AS "cordoned!"
               FROM clusters"#
        );
        let row = query.fetch_one(&self.pool).await?;
        Ok(ClusterCounts {
            total: row.total as u32,
            ready: row.ready as u32,
            cordoned: row.cordoned as u32,
        })
    }

    pub async fn room(&self, cluster: &ClusterName) -> Result<Option<Room>> {
        let query = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM rooms WHERE cluster = $1"#,
            cluster.as_str()
        );
        Ok(query
            .fetch_optional(&self.pool)
            .await?
            .as_deref()
            .and_then(document::decode_lossy))
    }

    pub async fn regions(&self, page: &PageRequest) -> Result<Page<Region>> {
        // The page key is the provider and the region, joined by a space. No label value holds a
        // space, and every character in one sorts after it.
        let query = sqlx::query!(
            r#"SELECT key AS "key!", count(*) AS "clusters!", count(*) FILTER (WHERE ready) AS "ready!",
                      count(*) FILTER (WHERE ready AND cordoned) AS "cordoned!",
                      coalesce(json_agg(rooms.document) FILTER (WHERE seen AND NOT cordoned AND cluster IS NOT NULL),
                               '[]')::text AS "rooms!"
               FROM (SELECT name, ready, ready AND document->'health'->'failedWatches' IS NULL AS seen,
                            is_cordoned(document) AS cordoned,
                            cluster_label(document, 'provider') || ' ' || cluster_label(document, 'region') COLLATE "C" AS key
                     FROM clusters) c LEFT JOIN rooms ON cluster = name
               WHERE key > $1 GROUP BY key ORDER BY key LIMIT $2"#,
            page.after,
            page.limit(),
        );
        Ok(page.build_page(
            query.fetch_all(&self.pool).await?,
            |row| (&row.key, &row.key),
            |row| {
                let (provider, region) = row.key.split_once(' ').unwrap_or_default();
                let rooms: Vec<Room> = document::decode_lossy(&row.rooms)?;
                let mut total_room = Room::default();
                for room in &rooms {
                    total_room += *room;
                }
                Some(Region {
                    provider: provider.into(),
                    region: region.into(),
                    clusters: ClusterCounts {
                        total: row.clusters as u32,
                        ready: row.ready as u32,
                        cordoned: row.cordoned as u32,
                    },
                    room: total_room,
                    counted: rooms.len() as u32,
                })
            },
        ))
    }
}

impl Tx {
    /// Stores each cluster's room. Clusters that have been removed are skipped.
    pub async fn put_rooms(&mut self, rooms: &BTreeMap<ClusterName, Room>) -> Result<()> {
        sqlx::query!(
            "INSERT INTO rooms (cluster, document)
             SELECT name, new.document::json FROM unnest($1::text[], $2::text[]) AS new (name, document)
             JOIN clusters USING (name) FOR KEY SHARE OF clusters
             ON CONFLICT (cluster) DO UPDATE SET document = excluded.document
             WHERE rooms.document::text <> excluded.document::text",
            &to_strings(rooms.keys()),
            &rooms.values().map(encode).collect::<Result<Vec<_>>>()?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
