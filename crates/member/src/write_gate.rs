//! Stops every write to every member at once, whatever work is under way.

use std::sync::Arc;

use http::{Method, Request};
use kube::{Client, client::Body};
use tokio::sync::watch;
use tower::{BoxError, service_fn};

use crate::Member;

/// A write that a closed gate refused. It was never sent.
#[derive(Debug, thiserror::Error)]
#[error("the fleet is frozen")]
pub(crate) struct Refused;

#[derive(Clone, Copy)]
struct State {
    is_open: bool,
    writes_in_flight: usize,
}

/// It starts closed. Its clones are the same gate.
#[derive(Clone)]
pub struct WriteGate(Arc<watch::Sender<State>>);

/// Counts as a write in flight until it is dropped.
struct Permit(WriteGate);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.writes_in_flight -= 1);
    }
}

impl Default for WriteGate {
    fn default() -> Self {
        Self(Arc::new(watch::Sender::new(State { is_open: false, writes_in_flight: 0 })))
    }
}

impl WriteGate {
    pub fn set_open(&self, is_open: bool) {
        self.0.send_modify(|state| state.is_open = is_open);
    }

    /// Waits until the gate is closed, and the last write that passed it has ended.
    pub async fn quiet(&self) {
        _ = self.0.subscribe().wait_for(|state| !state.is_open && state.writes_in_flight == 0).await;
    }

    fn permit(&self) -> Result<Permit, Refused> {
        let is_open = self.0.send_if_modified(|state| {
            state.writes_in_flight += usize::from(state.is_open);
            state.is_open
        });
        if is_open { Ok(Permit(self.clone())) } else { Err(Refused) }
    }
}

fn is_write(request: &Request<Body>) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    request.method() != Method::GET && !parameters.any(|parameter| parameter == "dryRun=All")
}

impl Member {
    /// The same member, whose writes fail with [`crate::Error::Frozen`] while the gate is closed.
    #[must_use]
    pub fn behind(mut self, gate: &WriteGate) -> Self {
        let client = self.client.clone();
        let gate = gate.clone();
        let service = service_fn(move |request: Request<Body>| {
            let client = client.clone();
            let gate = gate.clone();
            async move {
                let _permit = if is_write(&request) { Some(gate.permit()?) } else { None };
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
    fn a_closed_gate_is_quiet_only_once_the_last_write_has_ended() {
        let gate = WriteGate::default();
        assert!(gate.permit().is_err());

        gate.set_open(true);
        let write = gate.permit().unwrap();
        gate.set_open(false);
        assert!(gate.permit().is_err());
        assert!(gate.quiet().now_or_never().is_none());

        drop(write);
        assert!(gate.quiet().now_or_never().is_some());
    }
}
