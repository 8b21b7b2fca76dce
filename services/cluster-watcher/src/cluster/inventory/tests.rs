//! Tests when an `InventoryWatcher` starts its watches. None is polled, so no member is called.

use futures::FutureExt;
use skerry_member::Member;
use skerry_model::{ClusterName, spec::credential::Credential};

use super::*;
use crate::cluster::{
    estimators::Estimators, list_limiter::MAX_CONCURRENT_LISTINGS, publish::InventoryCache,
};

fn contact_after(outages: u32) -> LastContact {
    LastContact {
        time: Instant::now(),
        outages,
    }
}

#[tokio::test]
async fn after_an_outage_nothing_is_synced_and_the_listing_waits_for_its_turn() {
    let name: ClusterName = "a".parse().unwrap();
    let credential = Credential {
        server: "http://localhost".into(),
        ..Credential::default()
    };
    let limiter = ListLimiter::default();
    limiter.open();
    let (contacts, contact_updates) = watch::channel(contact_after(0));
    let mut watcher = InventoryWatcher::new(
        WatchedCluster::new(Member::new(&credential).unwrap(), name.clone()),
        InventoryStore {
            registration: Estimators::default().open(name.clone()),
            summary: Arc::<InventoryCache>::default().open(name.clone(), 1),
        },
        Subscriptions::default(),
        PendingRooms::default(),
        PodProblems::default(),
        contact_updates,
        limiter.acquire(&name).await,
    );
    let estimator = watcher.store.registration.estimator.clone();
    watcher.on_contact(&limiter).await;
    for kind in InventoryKind::ALWAYS {
        watcher.on_watch_event(&mut estimator.lock().await.state, kind, WatchEvent::Current);
    }
    let mut permits_of_others = Vec::new();
    for _ in 0..MAX_CONCURRENT_LISTINGS {
        permits_of_others.push(limiter.acquire(&name).await);
    }
    assert!(watcher.on_contact(&limiter).now_or_never().is_some());

    contacts.send_replace(contact_after(1));
    assert!(watcher.on_contact(&limiter).now_or_never().is_none());
    assert!(watcher.watches.is_empty());
    let published = watcher.published.as_ref().unwrap();
    assert!(published.header.synced_kinds.is_empty());

    permits_of_others.pop();
    watcher.on_contact(&limiter).await;
    assert_eq!(watcher.watches.len(), InventoryKind::ALWAYS.len());
}
