//! The planner's record of what assignments have deleted from members.

use std::collections::BTreeMap;

use skerry_model::{AppId, ClusterName, ObjectKey, Serial};

use crate::{Result, Store, Tx, texts, unreadable};

/// The serial of the assignment that deleted each.
pub type Removals<'a> = BTreeMap<(&'a ClusterName, &'a ObjectKey, &'a AppId), Serial>;

impl Store {
    /// Those of these objects, each with its marker, that were deleted after they were written.
    pub async fn removed(
        &self,
        cluster: &ClusterName,
        objects: &BTreeMap<ObjectKey, (AppId, Serial)>,
    ) -> Result<Vec<ObjectKey>> {
        let rows = sqlx::query_scalar!(
            "SELECT r.object FROM removals r
             JOIN unnest($2::text[], $3::text[], $4::bigint[]) AS seen (object, application, serial)
                 USING (object, application)
             WHERE cluster = $1 AND seen.serial <= r.serial",
            cluster.as_str(),
            &texts(objects.keys()),
            &texts(objects.values().map(|(id, _)| id)),
            &Vec::from_iter(objects.values().map(|(_, serial)| serial.0)),
        );
        rows.fetch_all(&self.pool)
            .await?
            .iter()
            .map(|key| key.parse().map_err(unreadable))
            .collect()
    }

    /// Each cluster, group and kind.
    pub async fn removed_kinds(&self) -> Result<Vec<(ClusterName, String, String)>> {
        let rows = sqlx::query!(
            r#"SELECT DISTINCT cluster, split_part(object, '/', 1) AS "group!", split_part(object, '/', 2) AS "kind!"
               FROM removals"#
        );
        let rows = rows.fetch_all(&self.pool).await?.into_iter();
        rows.map(|row| {
            Ok((
                row.cluster.parse().map_err(unreadable)?,
                row.group,
                row.kind,
            ))
        })
        .collect()
    }

    /// A stale write can land only over a connection that was open before the pause, and none idles for an hour.
    pub async fn forget_removals(&self) -> Result<()> {
        sqlx::query!(
            "DELETE FROM removals WHERE ctid IN (
                SELECT ctid FROM removals WHERE created < now() - interval '1 hour' FOR UPDATE SKIP LOCKED)"
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}

impl Tx {
    pub async fn add_removals(&mut self, removals: &Removals<'_>) -> Result<()> {
        sqlx::query!(
            "INSERT INTO removals (cluster, object, application, serial)
             SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[])
             ON CONFLICT (cluster, object, application) DO UPDATE SET serial = excluded.serial, created = now()",
            &texts(removals.keys().map(|(cluster, ..)| cluster)),
            &texts(removals.keys().map(|(_, object, _)| object)),
            &texts(removals.keys().map(|(.., application)| application)),
            &Vec::from_iter(removals.values().map(|serial| serial.0)),
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
