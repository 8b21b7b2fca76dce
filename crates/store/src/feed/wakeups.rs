//! Tells feed readers, in this process and in others, that there is something to read.
//!
//! NOTIFY inside a transaction would hold a server-wide lock through its commit, so one is sent afterwards for
//! however many commits came meanwhile.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Result, Store};

#[derive(Default)]
pub(crate) struct Wakeups {
    readers: Mutex<HashMap<&'static str, watch::Sender<()>>>,
    unsent: Mutex<BTreeSet<&'static str>>,
    send: Notify,
}

impl Wakeups {
    pub(super) fn subscribe(&self, feed: &'static str) -> watch::Receiver<()> {
        self.readers.lock().entry(feed).or_default().subscribe()
    }

    pub(crate) fn announce(&self, feed: &'static str) {
        self.wake(feed);
        self.unsent.lock().insert(feed);
        self.send.notify_one();
    }

    fn wake(&self, feed: &str) {
        self.readers
            .lock()
            .get(feed)
            .inspect(|readers| readers.send_replace(()));
    }
}

impl Store {
    /// Exchanges wake-ups with other processes, until dropped.
    pub async fn relay_wakeups(&self) {
        let me = format!("{:x}", rand::random::<u64>());
        loop {
            let Err(error) = tokio::select! {
                result = self.listen(&me) => result,
                result = self.notify(&me) => result,
            };
            tracing::warn!(%error, "wake-ups are interrupted; feeds are polled meanwhile");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn listen(&self, me: &str) -> Result<Infallible> {
        let mut listener = self.pool.listen("skerry").await?;
        loop {
            let notification = listener.next().await?;
            if let Some((_, feed)) = notification
                .payload()
                .split_once(' ')
                .filter(|(sender, _)| *sender != me)
            {
                self.wakeups.wake(feed);
            }
        }
    }

    async fn notify(&self, me: &str) -> Result<Infallible> {
        loop {
            self.wakeups.send.notified().await;
            let feeds = std::mem::take(&mut *self.wakeups.unsent.lock());
            let payloads = Vec::from_iter(feeds.iter().map(|feed| format!("{me} {feed}")));
            let notify = sqlx::query!(
                "SELECT count(pg_notify('skerry', payload)) FROM unnest($1::text[]) payload",
                &payloads
            );
            notify.fetch_one(&self.pool).await?;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
