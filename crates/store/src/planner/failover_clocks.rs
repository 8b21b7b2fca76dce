//! Stores the failover clocks, which count how long each lost cluster's outage has lasted. All
//! times are the database's, so replicas need not agree on theirs.
//!
//! Replicas here are the planner's processes, which share the clocks. A failover moves applications
//! out of a cluster that stays unreachable. While a failover is held, as when most of the fleet
//! seems lost, its clock stays at zero.

use jiff::{SignedDuration, Timestamp};
use skerry_model::plan::failover_clock::{FailoverClock, Outage};

use crate::{
    Result, Store,
    db::{error::unreadable, to_strings},
};

/// Stored in place of the number of applications while a failover is held, so that the applications
/// are counted when the hold ends.
const HELD: i64 = -1;

impl Store {
    /// Advances each outage's clock by the time since any replica last advanced it, up to
    /// `FailoverClock::LONGEST_STEP`, and returns the clocks that are not held. A new outage of a
    /// cluster restarts its clock. A replica whose view of a cluster is out of date changes
    /// nothing, and gets no clock for it.
    pub async fn advance_failover_clocks(&self, outages: &[Outage]) -> Result<Vec<FailoverClock>> {
        let applications = outages.iter().map(|outage| {
            if outage.is_held {
                HELD
            } else {
                outage.applications as i64
            }
        });
        let rows = sqlx::query!(
            r#"INSERT INTO failover_clocks AS old (cluster, outage, applications, counted, checked)
               SELECT cluster, outage, applications, interval '0', now()
               FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS new (cluster, outage, applications) ORDER BY cluster
               ON CONFLICT (cluster) DO UPDATE
               SET (outage, checked, applications, counted) = (
                   SELECT excluded.outage, greatest(now(), old.checked),
                          CASE WHEN goes_on THEN old.applications ELSE excluded.applications END,
                          CASE WHEN goes_on THEN old.counted + greatest(least(gap, make_interval(secs => $4)), '0') ELSE '0' END
                   FROM (SELECT old.outage = excluded.outage AND old.applications >= 0 AND excluded.applications >= 0 AS goes_on,
                                now() - old.checked AS gap) AS step)
               WHERE excluded.outage >= old.outage OR old.checked < now() - make_interval(secs => $4)
               RETURNING cluster, outage, applications, (extract(epoch FROM counted) * 1000)::bigint AS "counted_ms!""#,
            &to_strings(outages.iter().map(|outage| &outage.cluster)),
            &outages
                .iter()
                .map(|outage| outage.lost_time.as_microsecond())
                .collect::<Vec<_>>(),
            &applications.collect::<Vec<_>>(),
            FailoverClock::LONGEST_STEP.as_secs_f64(),
        );
        let mut clocks = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            let Ok(applications) = usize::try_from(row.applications) else {
                continue;
            };
            clocks.push(FailoverClock {
                cluster: row.cluster.parse().map_err(unreadable)?,
                lost_time: Timestamp::from_microsecond(row.outage).map_err(unreadable)?,
                applications,
                counted: SignedDuration::from_millis(row.counted_ms),
            });
        }
        Ok(clocks)
    }

    /// Forgets the clocks of outages that ended long ago.
    pub async fn forget_failover_clocks(&self) -> Result<()> {
        sqlx::query!("DELETE FROM failover_clocks WHERE checked < now() - interval '7 days'")
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}
