//! Raises a member's mark before the first write under newer orders, so that a restore can be noticed.
//!
//! One write of the mark covers all the orders in hand, and an execution that only reads costs none.

use std::{collections::HashMap, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use skerry_api::internal::CheckMarkRequest;
use skerry_member::{Error, MarkLease, Member, WriteGuard};
use skerry_model::{
    AppId, ClusterName, assignment::DesiredState, feed::Cursor, text, timeline::Mark,
};
use skerry_runtime::{Component, ServiceError};
use tokio::sync::Mutex;

use crate::{Reconciler, clearance};

/// A former holder of the cluster may write the mark once more.
const ATTEMPTS: usize = 3;

/// Knows where in the feed each application's orders came.
#[derive(Default)]
pub(crate) struct Marks {
    /// How far the feed has been read.
    latest: Mark,
    /// Where the first listing of this epoch ended.
    listed: i64,
    /// The orders that have come since.
    arrivals: HashMap<AppId, i64>,
    members: HashMap<ClusterName, Arc<Mutex<Option<Cleared>>>>,
}

/// A member whose mark has been found not to be of lost work.
struct Cleared {
    epoch: u64,
    lease: Option<MarkLease>,
    /// The member keeps no mark, and refused this one.
    refused: Option<Mark>,
}

/// What one execution needs in order to write.
#[derive(Clone)]
pub(crate) struct Permit {
    cluster: ClusterName,
    orders: Arc<DesiredState>,
    /// Where its orders came.
    needed: Mark,
    latest: Mark,
    cleared: Arc<Mutex<Option<Cleared>>>,
}

impl Marks {
    /// These applications' orders have changed, and the feed has been read up to `cursor`.
    pub fn note<'a>(&mut self, cursor: Option<Cursor>, changed: impl Iterator<Item = &'a AppId>) {
        let Some(cursor) = cursor else { return };
        if cursor.epoch == self.latest.epoch {
            self.arrivals
                .extend(changed.map(|id| (id.clone(), cursor.revision)));
        } else {
            self.listed = cursor.revision;
            self.arrivals.clear();
        }
        self.latest = cursor.into();
    }

    /// Drops what is known of the applications that have gone.
    pub fn retain(&mut self, exists: impl Fn(&AppId) -> bool) {
        self.arrivals.retain(|id, _| exists(id));
    }

    /// Has the member's mark read again before the next write.
    pub fn forget(&mut self, cluster: &ClusterName) {
        self.members.remove(cluster);
    }

    pub fn permit(&mut self, cluster: &ClusterName, orders: &Arc<DesiredState>) -> Permit {
        let revision = self
            .arrivals
            .get(&orders.application)
            .copied()
            .unwrap_or(self.listed);
        Permit {
            cluster: cluster.clone(),
            orders: orders.clone(),
            needed: Mark {
                epoch: self.latest.epoch,
                revision,
            },
            latest: self.latest,
            cleared: self.members.entry(cluster.clone()).or_default().clone(),
        }
    }
}

impl Permit {
    /// A client that writes nothing until the member has the mark.
    pub fn guard(&self, reconciler: &Reconciler, member: &Member) -> Member {
        member.guarded_by(Guard {
            permit: self.clone(),
            reconciler: reconciler.clone(),
            member: member.clone(),
        })
    }
}

struct Guard {
    permit: Permit,
    reconciler: Reconciler,
    member: Member,
}

impl WriteGuard for Guard {
    fn before_write(&self) -> BoxFuture<'_, Result<(), Error>> {
        async {
            self.check_clearance().await?;
            self.raise_mark().await?;
            // The check that cleared this member may have suspended the application.
            self.check_clearance().await
        }
        .boxed()
    }
}

impl Guard {
    async fn check_clearance(&self) -> Result<(), Error> {
        self.reconciler
            .clearance
            .check(self.permit.needed.epoch, &self.permit.orders)
            .await
    }

    async fn raise_mark(&self) -> Result<(), Error> {
        let Permit { needed, latest, .. } = self.permit;
        let mut known = self.permit.cleared.lock().await;
        for _ in 0..ATTEMPTS {
            // After an error, the mark may or may not have been written. So it is put back only once that is known.
            let mut cleared = match known.take().filter(|cleared| cleared.epoch == needed.epoch) {
                Some(cleared) => cleared,
                None => self.read_mark().await?,
            };
            let mark = cleared
                .lease
                .as_ref()
                .and_then(|lease| lease.mark)
                .or(cleared.refused);
            if !mark.is_some_and(|mark| mark.covers(needed)) {
                match self
                    .member
                    .write_mark(
                        &self.reconciler.installation,
                        latest,
                        cleared.lease.as_ref(),
                    )
                    .await
                {
                    Ok(lease) => cleared.lease = Some(lease),
                    Err(Error::Conflict(_)) => continue,
                    Err(Error::Forbidden(why) | Error::Rejected(why)) => {
                        self.go_without_mark(&mut cleared, &why)?
                    }
                    Err(error) => return Err(error),
                }
            }
            *known = Some(cleared);
            return Ok(());
        }
        Err(Error::Withheld(
            "another reconciler keeps writing the cluster's mark".into(),
        ))
    }

    /// The planner compares a member that has no mark after every start of Postgres, so that is safe. A mark that stays
    /// behind is not: it would vouch for a database that has lost work.
    fn go_without_mark(&self, cleared: &mut Cleared, why: &str) -> Result<(), Error> {
        if cleared.lease.is_some() {
            return Err(Error::Forbidden(format!(
                "Skerry's Lease cannot be updated; allow that, or delete it: {why}"
            )));
        }
        if cleared.refused.replace(self.permit.latest).is_none() {
            let cluster = &self.permit.cluster;
            tracing::warn!(%cluster, why = text::sanitize(why), "cannot keep a mark in the cluster");
        }
        Ok(())
    }

    /// Fails if the mark is of lost work. It is then left as it is, for the planner to find.
    async fn read_mark(&self) -> Result<Cleared, Error> {
        let lease = self.member.read_mark(&self.reconciler.installation).await?;
        let mark = lease.as_ref().and_then(|lease| lease.mark);
        if !self.is_cleared(mark).await.unwrap_or(false) {
            return Err(clearance::unchecked());
        }
        Ok(Cleared {
            epoch: self.permit.needed.epoch,
            lease,
            refused: None,
        })
    }

    async fn is_cleared(&self, mark: Option<Mark>) -> Result<bool, ServiceError> {
        if mark.is_some_and(|mark| self.permit.latest.covers(mark)) {
            return Ok(true);
        }
        let peers = &self.reconciler.peers;
        let cluster = self.permit.cluster.to_string();
        let request = CheckMarkRequest {
            cluster,
            mark: mark.map(|mark| mark.to_string()).unwrap_or_default(),
        };
        let answer = peers
            .any(Component::Planner)
            .await?
            .clearance()
            .check_mark(request)
            .await?
            .into_inner();
        if answer.cleared {
            self.reconciler.clearance.refresh(peers).await?;
        }
        Ok(answer.cleared)
    }
}
