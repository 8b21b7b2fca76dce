//! Follows the fleet's freeze, the switch that stops all writes to member clusters. The freeze is
//! read straight from a planner, so that it takes effect however long planning takes. This file
//! also serves `FreezeService`, which confirms that writes have stopped.

use std::time::Duration;

use skerry_api::internal::{
    ConfirmFreezeRequest, ConfirmFreezeResponse, WatchFreezeRequest,
    freeze_service_server::FreezeService,
};
use skerry_member::FreezeSwitch;
use skerry_runtime::{Backoff, Component, Now, Peers, Reply, ServiceError};
use tokio::sync::watch;
use tonic::{Request, Response};

const MAX_RECONNECT_DELAY: Duration = Duration::from_millis(500);

/// What this process knows of the freeze. Its clones share that knowledge.
#[derive(Clone)]
pub(crate) struct Freeze {
    /// Every client of a member checks this before each write.
    pub switch: FreezeSwitch,
    /// `None` until a planner has answered. Nothing is written until then.
    pub is_frozen: watch::Sender<Option<bool>>,
}

impl Freeze {
    pub fn new() -> Self {
        Self {
            switch: FreezeSwitch::default(),
            is_frozen: watch::Sender::new(None),
        }
    }

    /// Runs until dropped. While no planner answers, the last answer stands.
    pub async fn follow(self, peers: Peers) {
        let mut backoff = Backoff::default();
        loop {
            _ = self.follow_one_planner(&peers, &mut backoff).await;
            let delay = backoff.next_delay(MAX_RECONNECT_DELAY, "freeze", Now::read());
            tokio::time::sleep(delay).await;
        }
    }

    async fn follow_one_planner(
        &self,
        peers: &Peers,
        backoff: &mut Backoff,
    ) -> Result<(), ServiceError> {
        let mut planner = peers.any(Component::Planner).await?.planning();
        let mut states = planner
            .watch_freeze(WatchFreezeRequest {})
            .await?
            .into_inner();
        while let Some(state) = states.message().await? {
            *backoff = Backoff::default();
            self.set(state.frozen);
        }
        Ok(())
    }

    /// Sets the switch, and wakes the driver if the answer has changed.
    fn set(&self, frozen: bool) {
        self.switch.set_frozen(frozen);
        let has_changed = self
            .is_frozen
            .send_if_modified(|known| known.replace(frozen) != Some(frozen));
        if has_changed {
            tracing::info!(frozen, "learned whether the fleet is frozen");
        }
    }
}

#[tonic::async_trait]
impl FreezeService for Freeze {
    async fn confirm_freeze(
        &self,
        _: Request<ConfirmFreezeRequest>,
    ) -> Reply<ConfirmFreezeResponse> {
        self.switch.wait_until_writes_stop().await;
        Ok(Response::new(ConfirmFreezeResponse {}))
    }
}
