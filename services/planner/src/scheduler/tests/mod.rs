//! The scheduler's main stories, on virtual time.

mod database;
mod harness;

use harness::{Harness, SYNCED, cluster_name, id};
use skerry_model::{
    feed::{Batch, Cursor, Position},
    inventory::InventoryKinds,
    names::shard::Shards,
};
use skerry_runtime::{Now, watch::FeedEvent};

use super::{Event, InventoryNeeds, Response, SnapshotId, WaitsFor};

#[test]
fn a_new_application_is_placed_and_claims_its_room() {
    let mut harness = Harness::new();
    harness.apply("web");
    harness.run_for_seconds(1);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");
    assert_eq!(
        harness.database.ledgers[&cluster_name("a")].version.number,
        1
    );
    assert_eq!(harness.errors, []);
}

#[test]
fn a_decision_waits_for_a_cluster_that_is_about_to_be_listed() {
    let mut harness = Harness::new();
    harness.reporting.remove("c");
    harness.apply("web");
    harness.run_for_seconds(5);
    assert_eq!(harness.target("web"), None);
    assert_eq!(harness.prioritized, [cluster_name("c")].into());

    harness.reporting.insert("c");
    harness.run_for_seconds(1);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");
}

#[test]
fn an_unreadable_application_fails_alone_and_is_retried() {
    let mut harness = Harness::new();
    harness.database.unreadable.insert(id("web"));
    harness.apply("api");
    harness.apply("web");
    harness.run_for_seconds(1);
    assert_eq!(harness.target("api").unwrap(), "a,b,c");
    let failure = &harness.database.failures[&id("web")];
    assert_eq!(failure.message, "it needs a newer release");

    harness.database.unreadable.clear();
    harness.run_for_seconds(30);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");
    assert!(harness.database.failures.is_empty());
}

#[test]
fn the_application_that_fails_a_commit_is_found_and_the_others_are_stored() {
    let mut harness = Harness::new();
    harness.database.unstorable.insert(id("web"));
    harness.apply("api");
    harness.apply("web");
    harness.run_for_seconds(1);
    assert_eq!(harness.target("api").unwrap(), "a,b,c");
    let failed: Vec<_> = harness.database.failures.keys().collect();
    assert_eq!(failed, [&id("web")]);
}

#[test]
fn a_batch_is_retried_with_backoff_while_the_database_is_down() {
    let mut harness = Harness::new();
    harness.run_for_seconds(1);
    harness.database.is_down = true;
    harness.apply("web");
    harness.run_for_seconds(10);
    assert!((5..20).contains(&harness.errors.len()));

    harness.database.is_down = false;
    harness.run_for_seconds(3);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");
    assert!(harness.database.failures.is_empty());
}

#[test]
fn a_batch_asks_all_its_questions_in_one_round() {
    let mut harness = Harness::new();
    for name in ["api", "db", "web"] {
        harness.apply(name);
    }
    harness.run_for_seconds(1);
    assert_eq!(harness.target("db").unwrap(), "a,b,c");
    assert_eq!(harness.database.rounds, 1);
}

#[test]
fn a_rival_claim_that_leaves_enough_room_costs_a_placement_nothing() {
    let mut harness = Harness::new();
    harness
        .database
        .competing_claims
        .push((cluster_name("a"), 109));
    harness.apply("web");
    harness.run_for_seconds(1);
    assert_eq!(harness.database.refusals, 0);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");
    assert_eq!(
        harness.database.ledgers[&cluster_name("a")].version.number,
        2
    );
}

#[test]
fn a_placement_whose_room_has_been_taken_is_planned_again_and_spoils_no_other() {
    let mut harness = Harness::new();
    harness
        .database
        .competing_claims
        .push((cluster_name("a"), 109));
    harness.apply("api");
    harness.apply("web");
    harness.run_for_seconds(1);
    assert_eq!(harness.database.refusals, 1);
    assert_eq!(harness.target("api").unwrap(), "a,b,c");
    assert_eq!(harness.target("web").unwrap(), "b,c");
}

#[test]
fn batches_shrink_when_most_of_one_is_refused_and_the_room_is_still_spent_once() {
    let mut harness = Harness::new();
    harness.run_for_seconds(1);
    harness.database.is_down = true;
    for i in 0..128 {
        harness.apply(&format!("app-{i}"));
    }
    harness.database.is_down = false;
    let rival = (cluster_name("a"), 100);
    harness.database.competing_claims.push(rival);
    harness.run_for_seconds(10);
    assert!(harness.scheduler.batch_size < 128);
    assert_eq!(
        harness.database.ledgers[&cluster_name("a")]
            .summary()
            .replicas,
        110
    );
}

#[test]
fn the_last_place_under_max_applications_is_taken_once() {
    let mut harness = Harness::new();
    harness.limit_applications("a", 1);
    harness
        .database
        .competing_claims
        .push((cluster_name("a"), 1));
    harness.apply("web");
    harness.run_for_seconds(1);
    assert_eq!(harness.database.refusals, 1);
    assert_eq!(harness.target("web").unwrap(), "b,c");
}

#[test]
fn a_cluster_that_gets_no_answer_is_waited_for_and_then_left_out() {
    let mut harness = Harness::new();
    harness.database.unanswered.insert(cluster_name("a"));
    harness.run_for_seconds(15);
    harness.apply("api");
    harness.run_for_seconds(5);
    assert_eq!(harness.target("api"), None);
    harness.run_for_seconds(10);
    assert_eq!(harness.target("api").unwrap(), "b,c");

    harness.database.unanswered.clear();
    harness.apply("web");
    harness.run_for_seconds(1);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");
}

#[test]
fn neither_database_errors_nor_a_restart_reset_a_failover_clock() {
    let mut harness = Harness::new();
    harness.apply("web");
    harness.run_for_seconds(1);
    harness.lose_cluster("a");
    harness.run_for_seconds(240);
    harness.database.is_down = true;
    harness.run_for_seconds(10);
    harness.database.is_down = false;
    harness.restart();
    harness.run_for_seconds(40);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");

    harness.run_for_seconds(40);
    assert_eq!(harness.target("web").unwrap(), "b,c");
}

#[test]
fn an_unknown_cluster_is_taken_for_removed_only_once_the_list_of_clusters_is_current() {
    let mut harness = Harness::new();
    harness.apply("web");
    harness.run_for_seconds(1);
    harness.database.clusters_revision = 1;
    harness.unlist_cluster("c");
    harness.run_for_seconds(60);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");

    harness.database.clusters_revision = 0;
    harness.run_for_seconds(20);
    assert_eq!(harness.target("web").unwrap(), "a,b");
}

#[test]
fn an_application_is_planned_only_while_its_shard_is_held() {
    let mut harness = Harness::new();
    harness.apply("web");
    let kept = Shards::default();
    harness.send(Event::ShardsChanged { shards: kept, kept });
    harness.run_for_seconds(2);
    assert_eq!(harness.target("web"), None);

    let shards = Shards::ALL;
    harness.send(Event::ShardsChanged { shards, kept });
    harness.run_for_seconds(1);
    assert_eq!(harness.target("web").unwrap(), "a,b,c");
}

#[test]
fn a_snapshot_waits_for_the_inventory_that_it_needs() {
    let mut harness = Harness::new();
    harness.send(Event::SnapshotRequested {
        id: SnapshotId(1),
        needs: InventoryNeeds::InEveryCluster(InventoryKinds::all()),
    });
    assert_eq!(harness.snapshots, []);
    harness.run_for_seconds(1);
    assert_eq!(harness.snapshots, [SnapshotId(1)]);
}

#[test]
fn a_snapshot_waits_for_acknowledged_changes_to_clusters() {
    let mut scheduler = Harness::new().scheduler;
    let now = Now::read();
    let request = Event::SnapshotRequested {
        id: SnapshotId(1),
        needs: InventoryNeeds::InEveryCluster(InventoryKinds::new()),
    };
    scheduler.handle(request, now);
    let cursor = Cursor {
        revision: 1,
        ..SYNCED.cursor
    };
    scheduler.handle(Event::Response(Response::FleetCursor(Some(cursor))), now);
    assert_eq!(scheduler.waits_for(), WaitsFor::ClusterChanges);

    let batch = Batch {
        position: Position { cursor, ..SYNCED },
        changes: Vec::new(),
    };
    scheduler.handle(Event::Clusters(FeedEvent::Batch(batch)), now);
    assert_eq!(scheduler.waits_for(), WaitsFor::Response);
}
