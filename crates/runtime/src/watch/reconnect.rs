//! Paces the attempts to reopen a watch of another service.

use std::time::Duration;

use crate::{Backoff, Component, Now, ServiceError};

const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// A few failures in a row are normal while a replica restarts, so they are not logged.
const UNLOGGED_FAILURES: u32 = 5;

/// Waits before the next attempt to watch `peer`. A run of failures is logged once.
pub(super) async fn wait_to_reconnect(
    backoff: &mut Backoff,
    peer: Component,
    error: &ServiceError,
) {
    if backoff.failures() == UNLOGGED_FAILURES {
        tracing::warn!(peer = peer.name(), %error, "cannot follow another service; still trying");
    }
    tokio::time::sleep(backoff.next_delay(MAX_RECONNECT_DELAY, peer, Now::read())).await;
}
