//! Polls the planner for clearance, which is its permission to write to the member clusters. The
//! writes come from desired states, each of which says what one application's clusters must hold.
//!
//! Each member has a mark: a Lease that records how far the database had come when Skerry last
//! wrote there. A mark that is ahead of the database shows that a restore has lost work.
//!
//! After each start of Postgres, every write waits until the planner has read all members' marks. A
//! cluster whose own mark shows no lost work may still have a stale desired state, and only another
//! cluster's mark can show that.

use std::{convert::Infallible, time::Duration};

use skerry_api::internal::{self, GetClearanceRequest};
use skerry_member::Error;
use skerry_model::plan::placement::DesiredState;
use skerry_runtime::{Component, Peers, ServiceError};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

/// The time between polls while a write is waiting.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How much longer the next poll is put off while no write is waiting.
const IDLE_POLL_DELAY: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a write waits before it fails, so that its status says why.
const MAX_WRITE_WAIT: Duration = Duration::from_secs(3);

/// The planner's latest answer. It stands while the planner is away, so that drift is still
/// repaired.
#[derive(Default)]
pub(crate) struct Clearance {
    answer: watch::Sender<internal::Clearance>,
    /// When the call that returned `answer` began. The lock is held during each call.
    last_call_start: Mutex<Option<Instant>>,
    /// Tells the polling loop that a write is waiting.
    write_is_waiting: Notify,
}

/// The error of a write that has to wait for the planner's check of the members.
pub(super) fn check_pending_error() -> Error {
    Error::Withheld("the members are being checked for work that the database may have lost".into())
}

impl Clearance {
    /// Polls the planner until this future is dropped.
    pub async fn follow(&self, peers: &Peers) -> Infallible {
        loop {
            _ = self.refresh(peers).await;
            sleep(MIN_POLL_INTERVAL).await;
            _ = timeout(IDLE_POLL_DELAY, self.write_is_waiting.notified()).await;
        }
    }

    /// Asks the planner now. Callers that arrive together share one call, and no answer replaces a
    /// later one.
    pub async fn refresh(&self, peers: &Peers) -> Result<(), ServiceError> {
        let requested = Instant::now();
        let mut last_call_start = self.last_call_start.lock().await;
        if last_call_start.is_some_and(|start| start > requested) {
            return Ok(());
        }
        let call_start = Instant::now();
        let Ok(answer) = timeout(CALL_TIMEOUT, ask_planner(peers)).await else {
            return Err(ServiceError::Unavailable(
                "the planner did not answer".into(),
            ));
        };
        self.answer.send_replace(answer?);
        *last_call_start = Some(call_start);
        Ok(())
    }

    /// Fails unless this desired state, which was read in this epoch, may be written. The epoch
    /// changes whenever Postgres restarts or is restored.
    pub async fn check(&self, epoch: u64, desired: &DesiredState) -> Result<(), Error> {
        let deadline = Instant::now() + MAX_WRITE_WAIT;
        let mut answers = self.answer.subscribe();
        loop {
            {
                let answer = answers.borrow_and_update();
                if answer.epoch == epoch && answer.allows_writes {
                    return check_not_suspended(&answer, desired);
                }
            }
            self.write_is_waiting.notify_one();
            if timeout_at(deadline, answers.changed()).await.is_err() {
                return Err(check_pending_error());
            }
        }
    }
}

async fn ask_planner(peers: &Peers) -> Result<internal::Clearance, ServiceError> {
    let planner = peers.any(Component::Planner).await?;
    let response = planner
        .clearance()
        .get_clearance(GetClearanceRequest {})
        .await?;
    Ok(response.into_inner())
}

/// Fails if the planner has suspended the application since it sent this desired state. An
/// application is suspended when its objects in the members differ from a restored database.
fn check_not_suspended(answer: &internal::Clearance, desired: &DesiredState) -> Result<(), Error> {
    let suspended_at = answer.suspensions.get(&desired.application.to_string());
    if suspended_at.is_some_and(|generation| desired.generation.0 < *generation) {
        return Err(Error::Withheld(
            "the members differ from the database; see `skerry restore status`".into(),
        ));
    }
    Ok(())
}
