//! Tests of the guarantees that the store gives to replicas that share one Postgres.

use std::time::Duration;

use skerry_model::names::shard::Shards;
use skerry_store::{Error, Keyring, Store, leases::Replica};

use crate::harness::*;

/// A replica of the planner with this ID.
fn replica(id: &str) -> Replica {
    Replica {
        id: id.into(),
        service: "planner".into(),
        address: id.into(),
        ..Replica::default()
    }
}

#[test]
fn processes_that_start_together_agree_on_one_installation_and_one_key() {
    let url = database();
    let start = async |_| {
        let store = Store::open(&url).await.unwrap();
        (
            store.installation().to_owned(),
            Keyring::open(&store, &["key".into()])
                .await
                .unwrap()
                .digest(b"x"),
        )
    };
    let seen = RUNTIME.block_on(futures::future::join_all((0..8).map(start)));
    assert_eq!(seen, vec![seen[0].clone(); 8]);
}

#[test]
fn replicas_share_shards_and_a_lapsed_one_can_commit_nothing() {
    let url = database();
    RUNTIME.block_on(async {
        let store = Store::open(&url).await.unwrap();
        let long = Duration::from_secs(600);
        assert_eq!(
            store.heartbeat(&replica("a"), long).await.unwrap().shards(),
            Shards::ALL
        );
        assert_eq!(
            store.heartbeat(&replica("b"), long).await.unwrap().shards(),
            Shards::default()
        );
        let a = store.heartbeat(&replica("a"), long).await.unwrap();
        let b = store.heartbeat(&replica("b"), long).await.unwrap();
        assert_eq!(
            (a.shards().iter().count(), a.shards().0 ^ b.shards().0),
            (32, u64::MAX)
        );
        store
            .begin()
            .await
            .unwrap()
            .fence(&a, a.shards())
            .await
            .unwrap();

        store
            .heartbeat(&replica("a"), Duration::ZERO)
            .await
            .unwrap();
        // The transaction above is rolled back in the background, and holds its shards until then.
        while store.heartbeat(&replica("b"), long).await.unwrap().shards() != Shards::ALL {}
        assert!(matches!(
            store.begin().await.unwrap().fence(&a, a.shards()).await,
            Err(Error::Fenced)
        ));
    });
}
