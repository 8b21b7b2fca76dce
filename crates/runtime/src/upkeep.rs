//! Chores in the database that no call asks for.

use std::time::Duration;

use skerry_store::Store;
use tokio::time::sleep;

/// `relay` has connections to spare for wake-ups.
pub(crate) async fn run(store: Store, relay: Store, audit_retention: Duration) {
    let tidy = async {
        loop {
            sleep(Duration::from_secs(600)).await;
            let tidied = store
                .compact_feeds()
                .await
                .and(store.forget_audit(audit_retention).await);
            _ = tidied.inspect_err(|error| tracing::warn!(%error, "cannot tidy the database"));
        }
    };
    tokio::join!(relay.relay_wakeups(), tidy);
}

/// Does `work`, and meanwhile brings a service's rows under the newest key. `reseal` says whether it found any.
pub async fn run_while_reencrypting<T, F: Future<Output = skerry_store::Result<bool>>>(
    work: impl Future<Output = T>,
    reseal: impl Fn() -> F,
) -> T {
    let resealing = async {
        loop {
            match reseal().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "cannot encrypt stored data again"),
            }
            sleep(Duration::from_secs(5)).await;
        }
    };
    tokio::select! {
        done = work => done,
        never = resealing => never,
    }
}
