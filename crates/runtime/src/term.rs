//! Runs a service's work for as long as it holds the leases for it.

use std::time::Duration;

use skerry_model::shard::Shards;
use skerry_store::{
    Store,
    leases::{Leases, Replica},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use crate::{Peers, service::Work};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// How long a silent replica keeps its shards.
pub(crate) const TTL: Duration = Duration::from_secs(8);
/// Work stops this long before a lease that could not be renewed runs out.
const MARGIN: Duration = Duration::from_secs(1);

/// A stretch of time in which a replica holds the same shards.
#[derive(Clone)]
pub struct Term {
    pub shards: Shards,
    pub leases: Leases,
}

/// Renews a replica's leases, and publishes them. `None` means that the database does not answer.
pub(crate) async fn renew(store: &Store, me: &Replica, peers: &Peers, held: &watch::Sender<Option<Leases>>) {
    let publish = |leases| held.send_if_modified(|held| std::mem::replace(held, leases) != *held);
    let mut valid_until = Instant::now() + TTL - MARGIN;
    loop {
        let started = Instant::now();
        let renewal = async {
            loop {
                let attempt = Instant::now();
                match store.heartbeat(me, TTL).await {
                    Ok(leases) => break (attempt, leases),
                    Err(error) => tracing::warn!(service = me.service, %error, "cannot renew the leases"),
                }
                sleep(HEARTBEAT / 2).await;
            }
        };
        let Ok((renewed, leases)) = timeout_at(valid_until, renewal).await else {
            publish(None);
            valid_until = Instant::now() + TTL - MARGIN;
            continue;
        };
        valid_until = renewed + TTL - MARGIN;
        publish(Some(leases));
        _ = timeout_at(started + HEARTBEAT, peers.refresh()).await;
        tokio::time::sleep_until(started + HEARTBEAT).await;
    }
}

pub(crate) async fn work(name: &str, work: Work, mut held: watch::Receiver<Option<Leases>>) {
    loop {
        let leases = held.borrow_and_update().clone().unwrap_or_default();
        let term = Term { shards: leases.shards(), leases };
        let run = async {
            if term.shards == Shards::default() {
                return std::future::pending().await;
            }
            tracing::info!(service = name, shards = term.shards.iter().count(), "working");
            if let Err(error) = work(term).await {
                tracing::warn!(service = name, %error, "starting the work again");
            }
            sleep(Duration::from_secs(1)).await;
        };
        tokio::select! {
            biased;
            _ = held.changed() => {}
            () = run => {}
        }
    }
}
