//! Tells the readers of change feeds, in this process and in others, that there is something to
//! read.
//!
//! A `NOTIFY` inside a transaction would hold a server-wide lock through its commit. So one is sent
//! afterwards, and covers all the commits that came meanwhile.
//!
//! A change feed is the numbered log of the changes to one table, which other code lists and
//! watches. A wake-up carries only the feed's name.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    time::Duration,
};

use parking_lot::Mutex;
use skerry_model::feed::pacer::Pacer;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use crate::{Result, Store};

/// The wait before listening or notifying again after an error.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The time between two notifications to other processes. Each one wakes a Postgres process for
/// every replica of every service.
const NOTIFY_PACE: Pacer = Pacer::new(Duration::from_millis(20), Duration::from_millis(200));

/// The name of a feed that does not exist, whose wake-up shows that notifications arrive.
const PROBE: &str = "probe";
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// One process's signals that a feed has changed.
#[derive(Default)]
pub(crate) struct Wakeups {
    /// The channel on which this process's readers of each feed wait.
    readers: Mutex<HashMap<&'static str, watch::Sender<()>>>,
    /// The feeds that have changed since other processes were last notified.
    unsent: Mutex<BTreeSet<&'static str>>,
    has_unsent: Notify,
}

impl Wakeups {
    pub(crate) fn subscribe(&self, feed: &'static str) -> watch::Receiver<()> {
        self.readers.lock().entry(feed).or_default().subscribe()
    }

    /// Wakes this process's readers of a feed now, and queues a notification for other processes.
    pub(crate) fn announce(&self, feed: &'static str) {
        self.wake(feed);
        self.unsent.lock().insert(feed);
        self.has_unsent.notify_one();
    }

    fn wake(&self, feed: &str) {
        if let Some(readers) = self.readers.lock().get(feed) {
            readers.send_replace(());
        }
    }
}

impl Store {
    /// Exchanges wake-ups with other processes, until dropped.
    pub async fn relay_wakeups(&self) {
        let process_id = format!("{:x}", rand::random::<u64>());
        loop {
            let Err(error) = tokio::select! {
                result = self.listen(&process_id) => result,
                result = self.notify(&process_id) => result,
            };
            tracing::warn!(%error, "wake-ups are interrupted; feeds are polled meanwhile");
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// Sends this process a notification by way of the database, and returns whether it arrives.
    pub(crate) async fn hears_notifications(&self) -> Result<bool> {
        let mut probe = self.wakeups.subscribe(PROBE);
        sqlx::query!(
            "SELECT 1 AS done FROM pg_notify('skerry', 'nobody ' || $1)",
            PROBE
        )
        .fetch_one(&self.pool)
        .await?;
        Ok(timeout(PROBE_TIMEOUT, probe.changed()).await.is_ok())
    }

    /// Wakes this process's readers whenever another process announces a change.
    async fn listen(&self, process_id: &str) -> Result<Infallible> {
        let mut listener = self.pool.listen(&self.listen_servers, "skerry").await?;
        loop {
            let notification = listener.next().await?;
            if let Some((sender, feed)) = notification.payload().split_once(' ')
                && sender != process_id
            {
                self.wakeups.wake(feed);
            }
        }
    }

    /// Sends the queued notifications to other processes.
    async fn notify(&self, process_id: &str) -> Result<Infallible> {
        let mut pacer = NOTIFY_PACE;
        loop {
            let idle_since = Instant::now();
            self.wakeups.has_unsent.notified().await;
            let pause = pacer.next_pause(idle_since.elapsed());
            let feeds = std::mem::take(&mut *self.wakeups.unsent.lock());
            let payloads: Vec<_> = feeds
                .iter()
                .map(|feed| format!("{process_id} {feed}"))
                .collect();
            let notify = sqlx::query!(
                "SELECT count(pg_notify('skerry', payload)) FROM unnest($1::text[]) payload",
                &payloads
            );
            notify.fetch_one(&self.pool).await?;
            tokio::time::sleep(pause).await;
        }
    }
}
