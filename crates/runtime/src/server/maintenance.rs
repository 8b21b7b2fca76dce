//! Maintains the database in the background: relays the wake-ups by which processes tell each other
//! that a table has changed, prunes old rows, closes idle connections, and encrypts secrets again
//! after a key rotation.

use std::time::Duration;

use skerry_store::Store;
use tokio::time::sleep;

const PRUNE_INTERVAL: Duration = Duration::from_secs(600);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(15);
const REENCRYPT_INTERVAL: Duration = Duration::from_secs(5);

/// Runs for as long as the process does. Wake-ups go through `wakeup_store`, whose pool has
/// connections to spare when calls have taken all of `store`'s.
pub(super) async fn run(store: Store, wakeup_store: Store, audit_retention: Duration) {
    tokio::join!(
        wakeup_store.relay_wakeups(),
        prune_periodically(&store, audit_retention),
        close_idle_connections_periodically(&store),
    );
}

async fn close_idle_connections_periodically(store: &Store) {
    loop {
        sleep(IDLE_CHECK_INTERVAL).await;
        store.close_idle_connections().await;
    }
}

async fn prune_periodically(store: &Store, audit_retention: Duration) {
    loop {
        sleep(PRUNE_INTERVAL).await;
        let compacted = store.compact_feeds().await;
        let pruned = store.forget_audit(audit_retention).await;
        if let Err(error) = compacted.and(pruned) {
            tracing::warn!(%error, "cannot tidy the database");
        }
    }
}

/// Runs `work`, and meanwhile encrypts a service's rows again under the newest key.
/// `reencrypt_batch` does some of them, and returns whether it found any.
pub async fn run_while_reencrypting<T, F: Future<Output = skerry_store::Result<bool>>>(
    work: impl Future<Output = T>,
    reencrypt_batch: impl Fn() -> F,
) -> T {
    let reencrypt_forever = async {
        loop {
            match reencrypt_batch().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "cannot encrypt stored data again"),
            }
            sleep(REENCRYPT_INTERVAL).await;
        }
    };
    tokio::select! {
        done = work => done,
        never = reencrypt_forever => never,
    }
}
