//! Follows the planner's word on whether orders may be carried out.
//!
//! After each start of Postgres, every write waits until the planner has read the members' marks. A cluster that has
//! seen no lost work may still have stale orders, and only another cluster can show that.

use std::{convert::Infallible, sync::Arc, time::Duration};

use skerry_api::internal::{self, GetClearanceRequest};
use skerry_member::Error;
use skerry_model::assignment::DesiredState;
use skerry_runtime::{Component, Peers, ServiceError};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

const POLL: Duration = Duration::from_secs(2);
/// While a write waits.
const FAST_POLL: Duration = Duration::from_millis(100);
const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// How long a write waits before it fails, and its status says why.
const PATIENCE: Duration = Duration::from_secs(3);

/// The last answer stands while the planner is away, so that drift is still repaired.
#[derive(Clone, Default)]
pub(crate) struct Clearance {
    answer: watch::Sender<internal::Clearance>,
    /// When the call that brought it began.
    asked: Arc<Mutex<Option<Instant>>>,
    awaited: Arc<Notify>,
}

pub(crate) fn unchecked() -> Error {
    Error::Withheld("the members are being checked for work that the database may have lost".into())
}

impl Clearance {
    pub async fn follow(&self, peers: &Peers) -> Infallible {
        loop {
            _ = self.refresh(peers).await;
            sleep(FAST_POLL).await;
            _ = timeout(POLL, self.awaited.notified()).await;
        }
    }

    /// Asks the planner now. Callers that arrive together share one call, and no answer overtakes a later one.
    pub async fn refresh(&self, peers: &Peers) -> Result<(), ServiceError> {
        let wanted = Instant::now();
        let mut asked = self.asked.lock().await;
        if asked.is_some_and(|asked| asked > wanted) {
            return Ok(());
        }
        let began = Instant::now();
        let late = |_| ServiceError::Unavailable("the planner did not answer".into());
        self.answer
            .send_replace(timeout(CALL_DEADLINE, ask(peers)).await.map_err(late)??);
        *asked = Some(began);
        Ok(())
    }

    /// Fails unless these orders, which were read in this epoch of their feed, may be carried out.
    pub async fn check(&self, epoch: u64, orders: &DesiredState) -> Result<(), Error> {
        let deadline = Instant::now() + PATIENCE;
        let mut answers = self.answer.subscribe();
        loop {
            if let Some(verdict) = judge(&answers.borrow_and_update(), epoch, orders) {
                return verdict;
            }
            self.awaited.notify_one();
            if timeout_at(deadline, answers.changed()).await.is_err() {
                return Err(unchecked());
            }
        }
    }
}

async fn ask(peers: &Peers) -> Result<internal::Clearance, ServiceError> {
    Ok(peers
        .any(Component::Planner)
        .await?
        .clearance()
        .get_clearance(GetClearanceRequest {})
        .await?
        .into_inner())
}

/// `None` if a later answer may allow the write.
fn judge(
    answer: &internal::Clearance,
    epoch: u64,
    orders: &DesiredState,
) -> Option<Result<(), Error>> {
    if answer.epoch != epoch || !answer.allows_writes {
        return None;
    }
    let suspension = answer.suspensions.get(&orders.application.to_string());
    if suspension.is_some_and(|generation| orders.generation.0 < *generation) {
        return Some(Err(Error::Withheld(
            "the members differ from the database; see `skerry restore status`".into(),
        )));
    }
    Some(Ok(()))
}
