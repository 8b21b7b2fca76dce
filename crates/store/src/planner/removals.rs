//! Records which objects assignments have lately deleted from members. If a delayed write from a
//! stale reconciler creates such an object again, this record shows that it may be deleted again.
//!
//! An assignment is what one member cluster must hold of an application, and each new assignment
//! has a higher serial number. An object's marker is the label and annotations that say which
//! application, and which serial, wrote it.

use std::collections::BTreeMap;

use skerry_model::{AppId, ClusterName, ObjectKey, Serial};

use crate::{
    Result, Store, Tx,
    db::{error::unreadable, parse_all, to_strings},
};

/// For each deleted object, by cluster, key and application, the serial of the assignment that
/// deleted it.
pub type Removals<'a> = BTreeMap<(&'a ClusterName, &'a ObjectKey, &'a AppId), Serial>;

impl Store {
    /// Returns those of `objects` that an assignment deleted after they were written. `objects`
    /// gives the application and the serial from each object's marker.
    pub async fn removed_objects(
        &self,
        cluster: &ClusterName,
        objects: &BTreeMap<ObjectKey, (AppId, Serial)>,
    ) -> Result<Vec<ObjectKey>> {
        let query = sqlx::query_scalar!(
            "SELECT r.object FROM removals r
             JOIN unnest($2::text[], $3::text[], $4::bigint[]) AS seen (object, application, serial)
                 USING (object, application)
             WHERE cluster = $1 AND seen.serial <= r.serial",
            cluster.as_str(),
            &to_strings(objects.keys()),
            &to_strings(objects.values().map(|(id, _)| id)),
            &objects
                .values()
                .map(|(_, serial)| serial.0)
                .collect::<Vec<_>>(),
        );
        parse_all(query.fetch_all(&self.pool).await?)
    }

    /// Returns each distinct cluster, API group and kind for which a removal is recorded.
    pub async fn removed_kinds(&self) -> Result<Vec<(ClusterName, String, String)>> {
        let rows = sqlx::query!(
            r#"SELECT DISTINCT cluster, split_part(object, '/', 1) AS "group!", split_part(object, '/', 2) AS "kind!"
               FROM removals"#
        );
        let mut kinds = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            let cluster = row.cluster.parse().map_err(unreadable)?;
            kinds.push((cluster, row.group, row.kind));
        }
        Ok(kinds)
    }

    /// Deletes the records that are an hour old. A stale write can arrive only over a connection
    /// that was open before its replica was paused, and no connection idles for that long.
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
            &to_strings(removals.keys().map(|(cluster, ..)| cluster)),
            &to_strings(removals.keys().map(|(_, object, _)| object)),
            &to_strings(removals.keys().map(|(.., application)| application)),
            &removals.values().map(|serial| serial.0).collect::<Vec<_>>(),
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
