//! Raises a member cluster's mark before the first write of a newer desired state, which says what
//! an application's clusters must hold. The mark is a position in the planner's feed, or ordered
//! stream of changes to desired states, and is kept in a Lease in the member. If the database is
//! restored to an earlier position, the mark shows that the database has lost work.
//!
//! One write of the mark covers every desired state that has arrived, and a sync that only reads
//! costs none.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use skerry_api::internal::CheckMarkRequest;
use skerry_member::{Error, MarkLease, Member, WriteGuard};
use skerry_model::{ClusterName, feed::timeline::Mark, plan::placement::DesiredState, text};
use skerry_runtime::{Component, ServiceError};
use tokio::sync::Mutex;

use super::{SyncContext, clearance};
use crate::dispatcher::{SyncMarks, SyncRequest};

/// The reconciler that was last in charge of the cluster may write the mark once more, which causes
/// a conflict.
const MAX_ATTEMPTS: usize = 3;

/// What all the syncs in one cluster know of its mark. It is empty until one has read the mark.
#[derive(Clone, Default)]
pub(crate) struct SharedMarkState(Arc<Mutex<Option<CheckedMark>>>);

/// A member's mark, which has been found to show no lost work.
struct CheckedMark {
    /// The epoch of the feed in which the mark was checked. The epoch changes when the database
    /// restarts or is restored.
    epoch: u64,
    /// `None` if the member has no Lease for the mark.
    lease: Option<MarkLease>,
    /// The mark that a member with no Lease last refused to store.
    refused: Option<Mark>,
}

impl CheckedMark {
    /// Whether a write that needs this mark can go ahead with no write of the mark.
    fn covers(&self, needed: Mark) -> bool {
        let stored = self.lease.as_ref().and_then(|lease| lease.mark);
        stored
            .or(self.refused)
            .is_some_and(|mark| mark.covers(needed))
    }
}

/// Holds back each write of one sync until the planner allows it and the member has the mark.
pub(super) struct MarkGuard {
    context: Arc<SyncContext>,
    /// A client with no guard, for the mark itself.
    member: Member,
    state: SharedMarkState,
    cluster: ClusterName,
    desired: Arc<DesiredState>,
    marks: SyncMarks,
}

impl WriteGuard for MarkGuard {
    fn before_write(&self) -> BoxFuture<'_, Result<(), Error>> {
        async {
            self.check_clearance().await?;
            self.raise_mark().await?;
            // The planner's check of this member's mark may have suspended the application, which
            // stops its writes until a user has settled how it differs from the database.
            self.check_clearance().await
        }
        .boxed()
    }
}

impl MarkGuard {
    pub fn new(
        context: &Arc<SyncContext>,
        member: &Member,
        state: SharedMarkState,
        request: &SyncRequest,
    ) -> Self {
        Self {
            context: context.clone(),
            member: member.clone(),
            state,
            cluster: request.cluster.clone(),
            desired: request.desired.clone(),
            marks: request.marks,
        }
    }

    async fn check_clearance(&self) -> Result<(), Error> {
        self.context
            .clearance
            .check(self.marks.needed.epoch, &self.desired)
            .await
    }

    /// Makes the member's mark cover this sync's desired state. The lock lets only one of the
    /// cluster's syncs read or write the mark at a time.
    async fn raise_mark(&self) -> Result<(), Error> {
        let SyncMarks { needed, latest } = self.marks;
        let installation = &self.context.installation;
        let mut state = self.state.0.lock().await;
        for _ in 0..MAX_ATTEMPTS {
            // After an error, the mark may or may not have been written. So the state is taken out
            // here, and is put back only once the mark is known again.
            let mut checked = match state.take() {
                Some(checked) if checked.epoch == needed.epoch => checked,
                _ => self.read_mark().await?,
            };
            if !checked.covers(needed) {
                match self
                    .member
                    .write_mark(installation, latest, checked.lease.as_ref())
                    .await
                {
                    Ok(lease) => checked.lease = Some(lease),
                    Err(Error::Conflict(_)) => continue,
                    Err(Error::Forbidden(why) | Error::Rejected(why)) => {
                        self.go_without_mark(&mut checked, &why)?;
                    }
                    Err(error) => return Err(error),
                }
            }
            *state = Some(checked);
            return Ok(());
        }
        Err(Error::Withheld(
            "another reconciler keeps writing the cluster's mark".into(),
        ))
    }

    /// Lets writes go on in a member that has refused the mark, if it has none at all. The planner
    /// compares such a member with the database after every start of Postgres, so that is safe. An
    /// old mark that cannot be raised is not safe: it would make a database that has lost work look
    /// complete.
    fn go_without_mark(&self, checked: &mut CheckedMark, why: &str) -> Result<(), Error> {
        if checked.lease.is_some() {
            return Err(Error::Forbidden(format!(
                "Skerry's Lease cannot be updated; allow that, or delete it: {why}"
            )));
        }
        if checked.refused.is_none() {
            let why = text::sanitize(why);
            tracing::warn!(cluster = %self.cluster, why, "cannot keep a mark in the cluster");
        }
        checked.refused = Some(self.marks.latest);
        Ok(())
    }

    /// Fails if the mark may show lost work. The mark is then left as it is, for the planner to
    /// find.
    async fn read_mark(&self) -> Result<CheckedMark, Error> {
        let lease = self.member.read_mark(&self.context.installation).await?;
        let mark = lease.as_ref().and_then(|lease| lease.mark);
        if !self.is_cleared(mark).await.unwrap_or(false) {
            return Err(clearance::check_pending_error());
        }
        Ok(CheckedMark {
            epoch: self.marks.needed.epoch,
            lease,
            refused: None,
        })
    }

    /// Whether a member with this mark may be written to. The planner decides, unless the feed has
    /// already been read past the mark.
    async fn is_cleared(&self, mark: Option<Mark>) -> Result<bool, ServiceError> {
        if mark.is_some_and(|mark| self.marks.latest.covers(mark)) {
            return Ok(true);
        }
        let peers = &self.context.peers;
        let request = CheckMarkRequest {
            cluster: self.cluster.to_string(),
            mark: mark.map(|mark| mark.to_string()).unwrap_or_default(),
        };
        let planner = peers.any(Component::Planner).await?;
        let response = planner.clearance().check_mark(request).await?.into_inner();
        if response.cleared {
            self.context.clearance.refresh(peers).await?;
        }
        Ok(response.cleared)
    }
}
