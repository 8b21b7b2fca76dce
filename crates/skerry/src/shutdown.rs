//! Tells the long-running commands when to stop.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

/// Returns a future that completes on Ctrl-C or SIGTERM. Both signals are caught from the moment of
/// this call, even before the future is polled.
pub fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
