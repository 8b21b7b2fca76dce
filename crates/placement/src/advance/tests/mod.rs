//! Tests that moves, scale-downs and removals never cost a ready replica, and always finish.

mod preemption;
mod traffic;

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use skerry_model::{
    Digest, ObjectKey, ObjectRef, RevisionNumber,
    observed::status::Progress,
    plan::{
        assignment::SyncOptions,
        decision::{Autoscaling, ReplicaBounds, Target, WorkloadTarget},
        route::Routes,
    },
    spec::{application::RolloutControl, policy::PolicySpec, revision::RevisionObject},
};

use super::*;

fn web() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "default", "web")
}

fn name(text: &str) -> ClusterName {
    text.parse().unwrap()
}

/// An application with one Deployment, on members that report whatever the test says. Every method
/// that changes something also advances the application by one step.
#[derive(Default)]
struct TestApp {
    target: Option<Target>,
    revision: Revision,
    assignments: Assignments,
    progress: BTreeMap<ClusterName, Progress>,
    now: Timestamp,
    routes: Routes,
    paused: bool,
}

impl TestApp {
    /// Starts with these replicas assigned and ready.
    fn running(replicas: &[(&str, u32)]) -> Self {
        let mut app = Self::default();
        app.new_revision(&[
            ObjectKey::new("", "Namespace", "", "shop"),
            ObjectKey::new("", "ConfigMap", "default", "a"),
            web(),
        ]);
        app.set_target(replicas, 0);
        for (cluster, ready) in replicas {
            app.report_ready(cluster, *ready);
        }
        app
    }

    fn new_revision(&mut self, keys: &[ObjectKey]) {
        let entry = |key: &ObjectKey| {
            let object = ObjectRef {
                key: key.clone(),
                version: "v1".into(),
            };
            RevisionObject::new(object, Digest("d".into()))
        };
        self.revision = Revision {
            number: self.revision.number.next(),
            objects: keys.iter().map(entry).collect(),
            ..Revision::default()
        };
        self.step();
    }

    fn set_target(&mut self, replicas: &[(&str, u32)], unplaced: u32) {
        let replicas: BTreeMap<_, _> = replicas
            .iter()
            .map(|(cluster, count)| (name(cluster), *count))
            .collect();
        let clusters = replicas.keys().cloned().collect();
        let workload = WorkloadTarget {
            requested: replicas.values().sum::<u32>() + unplaced,
            replicas,
            unplaced,
            ..WorkloadTarget::default()
        };
        self.target = Some(Target {
            clusters,
            workloads: [(web(), workload)].into(),
            routes: self.routes.clone(),
            ..Target::default()
        });
        self.step();
    }

    /// Has the cluster report that it has carried out its assignment, and has `ready` replicas.
    fn report_ready(&mut self, cluster: &str, ready: u32) {
        let assignment = self.assignment(cluster);
        let progress = Progress {
            serial: assignment.serial,
            executed: true,
            seen: true,
            healthy: assignment
                .assigned(&web())
                .is_none_or(|assigned| ready >= assigned),
            ready: [(web(), ready)].into_iter().collect(),
            ..Progress::default()
        };
        self.progress.insert(name(cluster), progress);
        self.step();
    }

    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        self.step();
    }

    fn step(&mut self) {
        self.assignments = advance(&AdvanceInput {
            target: self.target.as_ref(),
            revision: &self.revision,
            sync_options: &|_| SyncOptions {
                paused: self.paused,
                ..SyncOptions::default()
            },
            draining: &|_, _, _| 0,
            stage: &|_| 0,
            closure: &|_| None,
            measurements: &[],
            users: &Default::default(),
            policy: &PolicySpec::default(),
            rollout_control: RolloutControl::default(),
            requests: Requests::default(),
            present: &self.assignments,
            progress: &self.progress,
            is_member: &|_| true,
            now: self.now,
        });
    }

    fn assignment(&self, cluster: &str) -> Assignment {
        self.assignments
            .clusters
            .get(&name(cluster))
            .cloned()
            .unwrap_or_default()
    }

    fn assigned_in(&self, cluster: &str) -> u32 {
        self.assignment(cluster).assigned(&web()).unwrap_or(0)
    }

    fn assigned_in_a_and_b(&self) -> [u32; 2] {
        [self.assigned_in("a"), self.assigned_in("b")]
    }
}

fn labels(objects: &[ObjectRef]) -> Vec<String> {
    objects.iter().map(|object| object.key.label()).collect()
}

#[test]
fn the_old_cluster_empties_only_after_the_new_one_is_ready() {
    let mut app = TestApp::running(&[("a", 2)]);
    app.set_target(&[("b", 2)], 0);
    app.wait(3600);
    assert_eq!(app.assigned_in_a_and_b(), [2, 2]);
    app.report_ready("b", 1);
    assert_eq!(app.assigned_in_a_and_b(), [1, 2]);
    app.report_ready("b", 2);
    app.wait(59);
    assert_eq!(
        app.assigned_in_a_and_b(),
        [1, 2],
        "the last replica waits for traffic to follow"
    );
    app.wait(1);
    assert_eq!(
        labels(&app.assignment("a").prune),
        ["Deployment/web", "ConfigMap/a"]
    );
    assert_eq!(labels(&app.assignment("a").release), ["Namespace/shop"]);
    app.report_ready("a", 0);
    let clusters: Vec<_> = app.assignments.clusters.keys().collect();
    assert_eq!(clusters, [&name("b")]);
}

#[test]
fn a_replacement_that_fails_during_the_delay_stops_the_departure() {
    let mut app = TestApp::running(&[("a", 1)]);
    app.set_target(&[("b", 1)], 0);
    app.report_ready("b", 1);
    app.report_ready("b", 0);
    app.wait(600);
    assert_eq!(app.assigned_in_a_and_b(), [1, 1]);
}

#[test]
fn an_autoscaled_workload_leaves_a_cluster_only_once_the_rest_is_ready_even_if_none_must_grow() {
    let mut app = TestApp::running(&[("a", 3), ("b", 2)]);
    app.report_ready("a", 0);
    app.report_ready("b", 0);

    // The autoscalers have scaled down to 3 in all, and b is drained.
    let target = app.target.as_mut().unwrap();
    target.clusters.remove(&name("b"));
    let workload = target.workloads.get_mut(&web()).unwrap();
    workload.requested = 3;
    workload.replicas.remove(&name("b"));
    workload.autoscaler = Some(Autoscaling {
        object: ObjectKey::new("autoscaling", "HorizontalPodAutoscaler", "default", "web"),
        bounds: [(name("a"), ReplicaBounds { min: 3, max: 9 })].into(),
        divides_metrics: false,
    });
    app.wait(600);
    assert_eq!(app.assigned_in_a_and_b(), [3, 2]);

    app.report_ready("a", 3);
    app.wait(600);
    assert_eq!(app.assigned_in_a_and_b(), [3, 0]);
}

#[test]
fn scaling_down_waits_only_where_it_would_cut_the_replicas_that_are_ready() {
    let scaled = |ready_in_a, ready_in_b| {
        let mut app = TestApp::running(&[("a", 6), ("b", 3)]);
        app.report_ready("a", ready_in_a);
        app.report_ready("b", ready_in_b);
        app.set_target(&[("a", 1)], 0);
        app.assigned_in_a_and_b()
    };
    assert_eq!(
        [scaled(6, 3), scaled(0, 0), scaled(0, 3)],
        [[1, 0], [1, 0], [1, 1]]
    );
}

#[test]
fn a_cluster_that_has_not_reported_does_not_stand_in_for_one_that_may_be_ready_by_now() {
    let mut app = TestApp::running(&[("a", 1), ("b", 2), ("c", 2)]);
    app.progress.remove(&name("a"));
    app.report_ready("c", 0);
    app.set_target(&[("b", 4)], 0);
    assert_eq!([app.assigned_in("a"), app.assigned_in("c")], [1, 2]);
}

#[test]
fn a_job_that_changes_as_it_moves_is_not_started_in_the_cluster_that_it_leaves() {
    let job = ObjectKey::new("batch", "Job", "default", "export");
    let mut app = TestApp::running(&[("a", 1), ("b", 1)]);
    let mut release = |digest: &str, cluster: &str| {
        let object = ObjectRef {
            key: job.clone(),
            version: "v1".into(),
        };
        let mut objects = app.revision.objects.to_vec();
        objects.retain(|entry| entry.object.key != job);
        objects.push(RevisionObject::new(object, Digest(digest.into())));
        objects.sort_by_key(|entry| entry.object.key.clone());
        app.revision.objects = objects.into();
        app.revision.number = app.revision.number.next();
        let workload = WorkloadTarget {
            requested: 1,
            replicas: [(name(cluster), 1)].into(),
            ..WorkloadTarget::default()
        };
        let target = app.target.as_mut().unwrap();
        target.workloads.insert(job.clone(), workload);
        app.step();
        ["a", "b"].map(|cluster| app.assignment(cluster).assigned(&job))
    };
    assert_eq!(release("first", "a"), [Some(1), None]);
    assert_eq!(release("second", "b"), [None, Some(1)]);
}

#[test]
fn replicas_with_nowhere_to_go_stay() {
    let mut app = TestApp::running(&[("a", 3)]);
    app.set_target(&[], 3);
    app.wait(86_400);
    assert_eq!(app.assigned_in_a_and_b(), [3, 0]);
}

#[test]
fn a_removal_is_repeated_until_the_cluster_confirms_it() {
    let mut app = TestApp::running(&[("a", 1)]);
    app.new_revision(&[web()]);
    app.set_target(&[("a", 2)], 0);
    assert_eq!(labels(&app.assignment("a").prune), ["ConfigMap/a"]);
    app.report_ready("a", 2);
    app.set_target(&[("a", 3)], 0);
    assert_eq!(app.assignment("a").prune, []);
}

#[test]
fn a_departing_cluster_keeps_its_revision() {
    let mut app = TestApp::running(&[("a", 1)]);
    app.set_target(&[("b", 1)], 0);
    app.new_revision(&[web()]);
    assert_eq!(
        [app.assignment("a").revision, app.assignment("b").revision],
        [Some(RevisionNumber(1)), Some(RevisionNumber(2))]
    );
}

#[test]
fn moves_never_cost_a_ready_replica_and_always_finish() {
    const CLUSTERS: [&str; 3] = ["a", "b", "c"];
    /// After this many turns the target stays the same, and the members report in rotation.
    const RANDOM_TURNS: usize = 60;
    for seed in 0..300 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut app = TestApp::running(&[("a", 10)]);
        let mut ready = [10, 0, 0];
        let mut wanted = [10, 0, 0];
        for turn in 0..150 {
            let is_random = turn < RANDOM_TURNS;
            if is_random && rng.random_ratio(1, 8) {
                let first = rng.random_range(0..=10);
                let second = rng.random_range(0..=10 - first);
                wanted = [first, second, 10 - first - second];
                let replicas: Vec<_> = CLUSTERS
                    .into_iter()
                    .zip(wanted)
                    .filter(|(_, count)| *count > 0)
                    .collect();
                app.set_target(&replicas, 0);
            }
            // A member scales down at once, starts one replica at a time, and reports now and then.
            let active = if is_random {
                rng.random_range(0..3)
            } else {
                turn % 3
            };
            ready[active] += 1;
            for (cluster, ready) in CLUSTERS.iter().zip(&mut ready) {
                *ready = app.assigned_in(cluster).min(*ready);
            }
            assert!(
                ready.iter().sum::<u32>() >= 10,
                "seed {seed}, turn {turn}: {ready:?}"
            );
            if !is_random || rng.random_bool(0.7) {
                app.report_ready(CLUSTERS[active], ready[active]);
            }
            app.wait(5);
        }
        assert_eq!(ready, wanted, "seed {seed}");
        let settled = app.assignments.clone();
        app.wait(1000);
        assert_eq!(app.assignments, settled);
    }
}
