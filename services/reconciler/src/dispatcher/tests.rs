//! The dispatcher's main stories, on virtual time. The tests play the part of each sync.

use serde_json::Value;
use skerry_model::{
    Digest, ObjectRef, RevisionNumber, Serial,
    feed::{Batch, Position},
    plan::{assignment::Assignment, marker::Marker, placement::Assignments},
    spec::{
        cluster::ClusterHealth,
        revision::{Revision, RevisionObject},
    },
};

use super::*;

const FIELDS_HASH: u64 = 7;

fn cluster_name() -> ClusterName {
    "east".parse().unwrap()
}

fn config_map(name: &str) -> ObjectKey {
    ObjectKey::new("", "ConfigMap", "default", name)
}

/// An application that has one ConfigMap of its own name in the cluster.
fn application(name: &str) -> Arc<DesiredState> {
    let object = ObjectRef {
        key: config_map(name),
        version: "v1".into(),
    };
    let revision = Revision {
        number: RevisionNumber(1),
        objects: [RevisionObject::new(object, Digest("abc".into()))].into(),
        ..Revision::default()
    };
    let assignment = Assignment {
        serial: Serial(1),
        revision: Some(revision.number),
        ..Assignment::default()
    };
    Arc::new(DesiredState {
        application: format!("default/{name}").parse().unwrap(),
        uid: String::new(),
        generation: Default::default(),
        revision: revision.number,
        decision: Default::default(),
        deleting: false,
        shortfalls: Vec::new(),
        advice: String::new(),
        rejected: false,
        unplaced: BTreeMap::new(),
        routes: Default::default(),
        lost: Default::default(),
        assignments: Assignments {
            revisions: vec![revision],
            clusters: [(cluster_name(), assignment)].into(),
            ..Assignments::default()
        },
        rules: Default::default(),
        trace: Default::default(),
    })
}

fn cluster_added() -> Event {
    let cluster = Cluster {
        name: cluster_name(),
        labels: Default::default(),
        spec: Default::default(),
        server: String::new(),
        generation: Default::default(),
        create_time: Timestamp::UNIX_EPOCH,
        update_time: Timestamp::UNIX_EPOCH,
        health: ClusterHealth {
            ready: true,
            ..ClusterHealth::default()
        },
        manager: String::new(),
        updated_by: String::new(),
        drained_by: String::new(),
        rebuild_time: None,
        diverted: false,
        unreadable: None,
    };
    Event::Clusters(batch(vec![(cluster_name(), Some(cluster))]))
}

fn batch<K, V>(changes: Vec<(K, Option<V>)>) -> FeedEvent<K, V> {
    let position = Position {
        synced: true,
        ..Position::default()
    };
    FeedEvent::Batch(Batch { position, changes })
}

fn assigned(names: &[&str]) -> Event {
    let mut changes = Vec::new();
    for name in names {
        let desired = application(name);
        changes.push((desired.application.clone(), Some(desired)));
    }
    Event::DesiredStates(batch(changes))
}

/// A delta that changes nothing, and only shows that the cluster still answers.
fn heartbeat() -> ClusterDelta<ObjectKey, ObservedObject, WatchSync> {
    let kinds = [WatchSync::kind_name("", "ConfigMap")].into();
    ClusterDelta {
        cluster: cluster_name(),
        epoch: 1,
        reset: false,
        more: false,
        age: Duration::ZERO,
        stream_time: None,
        header: WatchSync {
            kinds,
            ..WatchSync::default()
        },
        changes: Vec::new(),
    }
}

fn empty_listing() -> Event {
    Event::Observations(ClusterDelta {
        reset: true,
        ..heartbeat()
    })
}

/// The cluster-watcher sees an application's ConfigMap, with the marker that a sync leaves.
fn observed(name: &str, managed_fields_hash: u64) -> Event {
    let desired = application(name);
    let assignment = &desired.assignments.clusters[&cluster_name()];
    let object = ObservedObject {
        marker: Marker {
            application: desired.application.clone(),
            serial: Serial(1),
            content: assignment.content_marker(&desired.assignments.revisions[0].objects[0]),
        },
        object: Default::default(),
        managed_fields_hash,
        pod_problem: String::new(),
        unreadable: None,
    };
    let changes = vec![(config_map(name), Some(Arc::new(object)))];
    Event::Observations(ClusterDelta {
        changes,
        ..heartbeat()
    })
}

/// A dispatcher, its clock, and what it has asked for.
struct Harness {
    dispatcher: Dispatcher,
    now: Now,
    /// The syncs that have started, and that the test has not finished.
    running: Vec<SyncRequest>,
    other_actions: Vec<Action>,
}

impl Harness {
    fn new() -> Self {
        let now = Now {
            instant: Instant::now(),
            timestamp: "2025-01-01T00:00:00Z".parse().unwrap(),
        };
        Self {
            dispatcher: Dispatcher::new(Shards::ALL, now),
            now,
            running: Vec::new(),
            other_actions: Vec::new(),
        }
    }

    /// A dispatcher that has listed one ready cluster, and no applications or objects.
    fn with_ready_cluster() -> Self {
        let mut harness = Self::new();
        harness.send(Event::FreezeChanged);
        harness.send(cluster_added());
        harness.send(assigned(&[]));
        harness.send(empty_listing());
        harness.other_actions.clear();
        harness
    }

    fn send(&mut self, event: Event) {
        for action in self.dispatcher.handle(event, self.now) {
            match action {
                Action::StartSync(request) => self.running.push(*request),
                other => self.other_actions.push(other),
            }
        }
    }

    /// Moves the clock to the dispatcher's next deadline, and returns how long that took.
    fn wait_for_deadline(&mut self) -> Duration {
        let wait = self.dispatcher.next_deadline() - self.now.instant;
        self.now = self.now + wait;
        self.send(Event::DeadlinePassed);
        wait
    }

    /// Ends the oldest running sync with this error, or with success. Returns how many objects it
    /// had to apply.
    fn finish_sync(&mut self, error: Option<MemberError>) -> usize {
        let request = self.running.remove(0);
        let desired = request.desired.clone();
        let failure = error.map(Failure::Member);
        let mut recorder = SyncRecorder::new(request);
        let entries = recorder.objects_to_apply(&desired);
        for entry in &entries {
            recorder.begin_apply(entry, self.now);
            if let Some(failure) = &failure {
                recorder.record_apply_failure(entry, &Value::Null, failure);
                continue;
            }
            let outcome = ApplyOutcome::InSync {
                marker: recorder.marker_for(entry),
                managed_fields_hash: FIELDS_HASH,
            };
            recorder.record_apply(entry, outcome, OtherWriters::default(), self.now);
        }
        self.send(Event::SyncFinished(Box::new(recorder.finish())));
        entries.len()
    }

    fn count(&self, is_counted: impl Fn(&Action) -> bool) -> usize {
        self.other_actions
            .iter()
            .filter(|action| is_counted(action))
            .count()
    }
}

#[test]
fn an_assignment_is_synced_and_its_result_stands_until_the_application_goes() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(assigned(&["web"]));
    assert_eq!(harness.finish_sync(None), 1);
    let Some(Action::PublishResult { result, .. }) = harness.other_actions.pop() else {
        panic!("no result was published");
    };
    assert_eq!(
        result.written.iter().collect::<Vec<_>>(),
        [(&config_map("web"), &result.serial)]
    );
    assert!(result.problems.is_empty());

    let id = application("web").application.clone();
    harness.send(Event::DesiredStates(batch(vec![(id, None)])));
    assert!(matches!(
        harness.other_actions[..],
        [Action::WithdrawResult { .. }]
    ));
    assert!(harness.running.is_empty());
}

#[test]
fn no_sync_starts_until_the_freeze_is_known() {
    let mut harness = Harness::new();
    harness.send(cluster_added());
    harness.send(empty_listing());
    harness.send(assigned(&["web"]));
    assert!(harness.running.is_empty());

    harness.send(Event::FreezeChanged);
    assert_eq!(harness.running.len(), 1);
}

#[test]
fn a_resync_waits_for_the_view_and_leaves_room_for_urgent_changes() {
    let mut harness = Harness::new();
    harness.send(Event::FreezeChanged);
    harness.send(cluster_added());
    harness.send(assigned(&["a", "b", "c"]));
    assert!(harness.running.is_empty());

    harness.send(empty_listing());
    assert_eq!(harness.running.len(), 2);

    harness.send(assigned(&["d", "e", "f", "g", "h", "i", "j"]));
    assert_eq!(harness.running.len(), 8);
    assert_eq!(harness.dispatcher.backlog(), 2);
}

#[test]
fn a_transient_failure_is_retried_with_backoff() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(assigned(&["web"]));
    let mut delays = Vec::new();
    for _ in 0..3 {
        harness.finish_sync(Some(MemberError::Throttled));
        assert!(harness.running.is_empty());
        delays.push(harness.wait_for_deadline());
    }
    assert!(delays.is_sorted() && delays[2] < Duration::from_secs(1));
    assert_eq!(harness.finish_sync(None), 1);
}

#[test]
fn a_rejected_manifest_is_sent_again_after_a_delay_that_doubles() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(assigned(&["web"]));
    for seconds in [5, 10] {
        assert_eq!(
            harness.finish_sync(Some(MemberError::Rejected("no".into()))),
            1
        );
        assert_eq!(harness.wait_for_deadline(), Duration::from_secs(seconds));
    }
}

#[test]
fn an_object_is_read_again_only_when_someone_else_changes_it() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(assigned(&["web"]));
    harness.finish_sync(None);
    harness.send(observed("web", FIELDS_HASH));
    harness.wait_for_deadline();
    assert!(harness.running.is_empty());

    harness.send(observed("web", FIELDS_HASH + 1));
    assert_eq!(harness.finish_sync(None), 1);
}

#[test]
fn the_view_stands_in_for_a_read_after_a_start_but_not_for_a_new_assignment() {
    let mut harness = Harness::new();
    harness.send(Event::FreezeChanged);
    harness.send(cluster_added());
    harness.send(empty_listing());
    harness.send(observed("web", FIELDS_HASH));
    harness.send(observed("api", FIELDS_HASH));
    harness.send(assigned(&["web"]));
    assert_eq!(harness.finish_sync(None), 0);

    harness.send(assigned(&["api"]));
    assert_eq!(
        harness.running[0].possibly_existing,
        [config_map("api")].into()
    );
    assert_eq!(harness.finish_sync(None), 1);
}

#[test]
fn an_object_that_goes_while_a_sync_trusts_the_view_is_made_again() {
    let mut harness = Harness::new();
    harness.send(Event::FreezeChanged);
    harness.send(cluster_added());
    harness.send(empty_listing());
    harness.send(observed("web", FIELDS_HASH));
    harness.send(assigned(&["web"]));
    harness.send(Event::Observations(ClusterDelta {
        changes: vec![(config_map("web"), None)],
        ..heartbeat()
    }));
    assert_eq!(harness.finish_sync(None), 0);
    assert_eq!(harness.finish_sync(None), 1);
}

#[test]
fn a_refused_token_is_fetched_again_once_however_many_syncs_used_it() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(assigned(&["web", "api"]));
    harness.finish_sync(Some(MemberError::Unauthorized));
    harness.finish_sync(Some(MemberError::Unauthorized));
    assert_eq!(
        harness.count(|action| matches!(action, Action::Reconnect(_))),
        1
    );
}

#[test]
fn orphans_are_collected_only_while_the_desired_states_are_live() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(observed("gone", FIELDS_HASH));
    harness.send(Event::DesiredStates(FeedEvent::Disconnected));
    harness.wait_for_deadline();
    assert!(harness.other_actions.is_empty());

    harness.send(assigned(&[]));
    harness.send(Event::Observations(heartbeat()));
    harness.wait_for_deadline();
    let [Action::CollectOrphans(orphan_gc)] = &harness.other_actions[..] else {
        panic!("no orphans were collected");
    };
    assert!(orphan_gc.unassigned.contains_key(&config_map("gone")));
}

#[test]
fn losing_a_shard_closes_its_clusters() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(Event::ShardsChanged {
        shards: Shards(0),
        kept: Shards(0),
    });
    harness.send(assigned(&["web"]));
    assert!(matches!(
        harness.other_actions[..],
        [Action::CloseCluster(_), Action::RestartWatches { .. }]
    ));
    assert!(harness.running.is_empty());
}

#[test]
fn a_report_from_before_a_cluster_was_reopened_is_ignored() {
    let mut harness = Harness::with_ready_cluster();
    harness.send(assigned(&["web"]));
    harness.send(Event::ShardsChanged {
        shards: Shards::ALL,
        kept: Shards(0),
    });
    harness.send(empty_listing());
    harness.send(assigned(&["web"]));
    assert_eq!(harness.running.len(), 2);
    let is_result = |action: &Action| matches!(action, Action::PublishResult { .. });

    harness.finish_sync(None);
    assert_eq!(harness.count(is_result), 0);

    harness.finish_sync(None);
    assert_eq!(harness.count(is_result), 1);
}

#[test]
fn a_fresh_view_outlasts_an_audit_while_the_list_of_clusters_lags() {
    let mut harness = Harness::new();
    harness.send(Event::FreezeChanged);
    harness.send(Event::Clusters(batch(Vec::new())));
    harness.send(empty_listing());
    harness.wait_for_deadline();

    // A resync starts only in a cluster that has a view.
    harness.send(cluster_added());
    harness.send(assigned(&["web"]));
    assert_eq!(harness.running.len(), 1);
}

#[test]
fn deltas_that_keep_coming_for_a_cluster_with_no_view_lead_to_a_new_listing() {
    let mut harness = Harness::new();
    harness.send(Event::Observations(heartbeat()));
    assert!(harness.other_actions.is_empty());

    harness.now = harness.now + Duration::from_secs(5);
    harness.send(Event::Observations(heartbeat()));
    assert!(matches!(
        harness.other_actions[..],
        [Action::ListObservationsAgain]
    ));
}
