//! Stops every write to every member at once, whatever work is under way.

use std::sync::Arc;

use http::{Method, Request};
use kube::{Client, client::Body};
use tokio::sync::watch;
use tower::{BoxError, service_fn};

use crate::Member;

/// A write that the freeze refused. It was never sent.
#[derive(Debug, thiserror::Error)]
#[error("the fleet is frozen")]
pub(crate) struct Refused;

#[derive(Clone, Copy)]
struct State {
    is_frozen: bool,
    writes_in_flight: usize,
}

/// It starts frozen. Its clones are the same switch.
#[derive(Clone)]
pub struct FreezeSwitch(Arc<watch::Sender<State>>);

/// Counts as a write in flight until it is dropped.
struct Permit(FreezeSwitch);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.writes_in_flight -= 1);
    }
}

impl Default for FreezeSwitch {
    fn default() -> Self {
        Self(Arc::new(watch::Sender::new(State {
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

    fn permit(&self) -> Result<Permit, Refused> {
        let is_allowed = self.0.send_if_modified(|state| {
            if !state.is_frozen {
                state.writes_in_flight += 1;
            }
            !state.is_frozen
        });
        if is_allowed {
            Ok(Permit(self.clone()))
        } else {
            Err(Refused)
        }
    }
}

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
