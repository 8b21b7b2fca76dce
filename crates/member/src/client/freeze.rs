//! Enforces a freeze, which stops every write to every member cluster at once, whatever work is
//! under way.

use std::sync::Arc;

use http::{Method, Request};
use kube::{Client, client::Body};
use tokio::sync::watch;
use tower::{BoxError, service_fn};

use super::Member;
use crate::error::RefusedByFreeze;

/// Whether writes may start, and how many have started and not ended.
#[derive(Clone, Copy)]
struct FreezeState {
    is_frozen: bool,
    writes_in_flight: usize,
}

/// The switch that allows or refuses the writes of every client that was given it. It starts
/// frozen, and its clones are the same switch.
#[derive(Clone)]
pub struct FreezeSwitch(Arc<watch::Sender<FreezeState>>);

/// Counts as a write in flight until it is dropped.
struct WritePermit(FreezeSwitch);

impl Drop for WritePermit {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.writes_in_flight -= 1);
    }
}

impl Default for FreezeSwitch {
    fn default() -> Self {
        Self(Arc::new(watch::Sender::new(FreezeState {
            is_frozen: true,
            writes_in_flight: 0,
        })))
    }
}

impl FreezeSwitch {
    pub fn set_frozen(&self, is_frozen: bool) {
        self.0.send_modify(|state| state.is_frozen = is_frozen);
    }

    /// Waits until the fleet is frozen, and the last write has ended.
    pub async fn wait_until_writes_stop(&self) {
        _ = self
            .0
            .subscribe()
            .wait_for(|state| state.is_frozen && state.writes_in_flight == 0)
            .await;
    }

    /// Counts a write as in flight, unless the fleet is frozen. Both happen under one lock, so no
    /// write can start after a freeze has been confirmed.
    fn permit(&self) -> Result<WritePermit, RefusedByFreeze> {
        let is_allowed = self.0.send_if_modified(|state| {
            if state.is_frozen {
                return false;
            }
            state.writes_in_flight += 1;
            true
        });
        if is_allowed {
            Ok(WritePermit(self.clone()))
        } else {
            Err(RefusedByFreeze)
        }
    }
}

/// Whether a request could change anything. A dry run cannot.
fn is_write(request: &Request<Body>) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    request.method() != Method::GET && !parameters.any(|parameter| parameter == "dryRun=All")
}

impl Member {
    /// The same member, whose writes fail with [`crate::Error::Frozen`] while the fleet is frozen.
    #[must_use]
    pub fn with_freeze_switch(mut self, switch: &FreezeSwitch) -> Self {
        let client = self.client.clone();
        let switch = switch.clone();
        let service = service_fn(move |request: Request<Body>| {
            let client = client.clone();
            let switch = switch.clone();
            async move {
                let _permit = if is_write(&request) {
                    Some(switch.permit()?)
                } else {
                    None
                };
                Ok::<_, BoxError>(client.send(request).await?)
            }
        });
        self.client = Client::new(service, self.client.default_namespace());
        self
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_freeze_is_quiet_only_once_the_last_write_has_ended() {
        let switch = FreezeSwitch::default();
        assert!(switch.permit().is_err());

        switch.set_frozen(false);
        let write = switch.permit().unwrap();
        switch.set_frozen(true);
        assert!(switch.permit().is_err());
        assert!(switch.wait_until_writes_stop().now_or_never().is_none());

        drop(write);
        assert!(switch.wait_until_writes_stop().now_or_never().is_some());
    }
}
