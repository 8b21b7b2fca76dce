//! Questions about many clusters at once, and the room that each has.

use std::collections::BTreeMap;

use skerry_model::{ClusterName, cluster::Cluster, inventory::Room};

use crate::{
    Result, Store, Tx, clusters, document, encode,
    page::{Page, PageRequest},
    texts,
};

#[derive(Default)]
pub struct ClusterFilter {
    pub query: String,
    pub provider: Option<String>,
    pub region: Option<String>,
    pub troubled: bool,
}

pub struct Region {
    pub provider: String,
    pub region: String,
    pub clusters: u32,
    pub ready: u32,
    /// Of those that are seen in full, which are `counted`.
    pub room: Room,
    pub counted: u32,
}

impl Store {
    pub async fn clusters(
        &self,
        page: &PageRequest,
        filter: &ClusterFilter,
    ) -> Result<Page<(Cluster, Option<Room>)>> {
        let rows = sqlx::query!(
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
        Ok(page.cut(
            rows.fetch_all(&self.pool).await?,
            |row| (&row.name, &row.document),
            |row| {
                let cluster = clusters::read(row.name.parse().ok()?, &row.document);
                Some((cluster, row.room.as_deref().and_then(document::understood)))
            },
        ))
    }

    /// How many clusters there are, and how many are ready.
    pub async fn count_clusters(&self) -> Result<(i64, i64)> {
        let row = sqlx::query!(
            r#"SELECT count(*) AS "total!", count(*) FILTER (WHERE ready) AS "ready!" FROM clusters"#
        );
        Ok(row
            .fetch_one(&self.pool)
            .await
            .map(|row| (row.total, row.ready))?)
    }

    pub async fn room(&self, cluster: &ClusterName) -> Result<Option<Room>> {
        let row = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM rooms WHERE cluster = $1"#,
            cluster.as_str()
        );
        Ok(row
            .fetch_optional(&self.pool)
            .await?
            .as_deref()
            .and_then(document::understood))
    }

    pub async fn regions(&self, page: &PageRequest) -> Result<Page<Region>> {
        // No label value holds a space, and every character in one sorts after it.
        let rows = sqlx::query!(
            r#"SELECT key AS "key!", count(*) AS "clusters!", count(*) FILTER (WHERE ready) AS "ready!",
                      coalesce(json_agg(rooms.document) FILTER (WHERE seen AND cluster IS NOT NULL), '[]')::text AS "rooms!"
               FROM (SELECT name, ready, ready AND document->'health'->'failedWatches' IS NULL AS seen,
                            cluster_label(document, 'provider') || ' ' || cluster_label(document, 'region') COLLATE "C" AS key
                     FROM clusters) c LEFT JOIN rooms ON cluster = name
               WHERE key > $1 GROUP BY key ORDER BY key LIMIT $2"#,
            page.after,
            page.limit(),
        );
        Ok(page.cut(
            rows.fetch_all(&self.pool).await?,
            |row| (&row.key, &row.key),
            |row| {
                let ((provider, region), mut room) =
                    (row.key.split_once(' ').unwrap_or_default(), Room::default());
                let rooms: Vec<Room> = document::understood(&row.rooms)?;
                rooms.iter().for_each(|each| room += *each);
                let (clusters, ready, counted) =
                    (row.clusters as u32, row.ready as u32, rooms.len() as u32);
                Some(Region {
                    provider: provider.into(),
                    region: region.into(),
                    clusters,
                    ready,
                    room,
                    counted,
                })
            },
        ))
    }
}

impl Tx {
    /// Clusters that have been removed are passed over.
    pub async fn put_rooms(&mut self, rooms: &BTreeMap<ClusterName, Room>) -> Result<()> {
        sqlx::query!(
            "INSERT INTO rooms (cluster, document)
             SELECT name, new.document::json FROM unnest($1::text[], $2::text[]) AS new (name, document)
             JOIN clusters USING (name) FOR KEY SHARE OF clusters
             ON CONFLICT (cluster) DO UPDATE SET document = excluded.document
             WHERE rooms.document::text <> excluded.document::text",
            &texts(rooms.keys()),
            &rooms.values().map(encode).collect::<Result<Vec<_>>>()?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
