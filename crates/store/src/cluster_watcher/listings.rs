//! Lists and counts clusters and regions, and stores each cluster's room: its allocatable and
//! requested resources.

use std::collections::BTreeMap;

use skerry_model::{ClusterName, inventory::Room, spec::cluster::Cluster};

use crate::{
    Result, Store, Tx,
    cluster_watcher::clusters::read_cluster,
    db::{
        document::{self, encode},
        page::{Page, PageRequest},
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
}

/// The totals for the clusters in one region of one provider.
pub struct Region {
    pub provider: String,
    pub region: String,
    pub clusters: u32,
    /// How many of the clusters are ready.
    pub ready: u32,
    /// The sum of the room of the clusters that are `counted`.
    pub room: Room,
    /// How many clusters are ready, have no failing watch, and have reported their room.
    pub counted: u32,
}

impl Store {
    pub async fn clusters(
        &self,
        page: &PageRequest,
        filter: &ClusterFilter,
    ) -> Result<Page<(Cluster, Option<Room>)>> {
        let query = sqlx::query!(
            r#"SELECT name, c.document::text AS "document!", rooms.document::text AS room
               FROM clusters c LEFT JOIN rooms ON cluster = name
               WHERE name > $1
                 AND ($3::text IS NULL OR cluster_label(c.document, 'provider') = $3)
                 AND ($4::text IS NULL OR cluster_label(c.document, 'region') = $4)
                 AND (NOT $5 OR NOT ready OR c.document->'health'->'failedWatches' IS NOT NULL)
                 AND ($6 = '' OR EXISTS (
                     SELECT FROM (SELECT key || '=' || value FROM json_each_text(c.document->'labels')
                                  UNION ALL VALUES (name), (c.document->'spec'->>'provider'), (c.document->'spec'->>'region')
                     ) AS words (word) WHERE strpos(lower(word), lower($6)) > 0))
               ORDER BY name LIMIT $2"#,
            page.after,
            page.limit(),
            filter.provider,
            filter.region,
            filter.troubled,
            filter.query,
        );
        Ok(page.build_page(
            query.fetch_all(&self.pool).await?,
            |row| (&row.name, &row.document),
            |row| {
                let cluster = read_cluster(row.name.parse().ok()?, &row.document);
                Some((cluster, row.room.as_deref().and_then(document::understood)))
            },
        ))
    }

    /// Returns how many clusters there are, and then how many of them are ready.
    pub async fn count_clusters(&self) -> Result<(i64, i64)> {
        let query = sqlx::query!(
            r#"SELECT count(*) AS "total!", count(*) FILTER (WHERE ready) AS "ready!" FROM clusters"#
        );
        let row = query.fetch_one(&self.pool).await?;
        Ok((row.total, row.ready))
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
            .and_then(document::understood))
    }

    pub async fn regions(&self, page: &PageRequest) -> Result<Page<Region>> {
        // The page key is the provider and the region, joined by a space. No label value holds a
        // space, and every character in one sorts after it.
        let query = sqlx::query!(
            r#"SELECT key AS "key!", count(*) AS "clusters!", count(*) FILTER (WHERE ready) AS "ready!",
                      coalesce(json_agg(rooms.document) FILTER (WHERE seen AND cluster IS NOT NULL), '[]')::text AS "rooms!"
               FROM (SELECT name, ready, ready AND document->'health'->'failedWatches' IS NULL AS seen,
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
                let rooms: Vec<Room> = document::understood(&row.rooms)?;
                let mut total_room = Room::default();
                for room in &rooms {
                    total_room += *room;
                }
                Some(Region {
                    provider: provider.into(),
                    region: region.into(),
                    clusters: row.clusters as u32,
                    ready: row.ready as u32,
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
