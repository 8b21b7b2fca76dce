use jiff::SignedDuration;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use skerry_model::{
    Digest, ObjectRef, RevisionNumber, application::RevisionObject, decision::WorkloadTarget,
};

use super::*;

fn web() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "default", "web")
}

fn name(text: &str) -> ClusterName {
    text.parse().unwrap()
}

/// An application on simulated members, which report what the test says they do.
#[derive(Default)]
struct Story {
    target: Option<Target>,
    revision: Revision,
    assignments: Assignments,
    progress: BTreeMap<ClusterName, Progress>,
    now: Timestamp,
}

impl Story {
    fn running(counts: &[(&str, u32)]) -> Self {
        let mut story = Self::default();
        story.revise(&[
            ObjectKey::new("", "Namespace", "", "shop"),
            ObjectKey::new("", "ConfigMap", "default", "a"),
            web(),
        ]);
        story.aim(counts, 0);
        counts
            .iter()
            .for_each(|(cluster, ready)| story.report(cluster, *ready));
        story
    }

    fn revise(&mut self, keys: &[ObjectKey]) {
        let entry = |key: &ObjectKey| {
            RevisionObject::new(
                ObjectRef {
                    key: key.clone(),
                    version: "v1".into(),
                },
                Digest("d".into()),
            )
        };
        self.revision = Revision {
            number: self.revision.number.next(),
            objects: keys.iter().map(entry).collect(),
            ..Revision::default()
        };
        self.step();
    }

    fn aim(&mut self, counts: &[(&str, u32)], unplaced: u32) {
        let replicas: BTreeMap<_, _> = counts
            .iter()
            .map(|(cluster, count)| (name(cluster), *count))
            .collect();
        let (clusters, requested) = (
            replicas.keys().cloned().collect(),
            replicas.values().sum::<u32>() + unplaced,
        );
        let share = WorkloadTarget {
            requested,
            replicas,
            unplaced,
            ..WorkloadTarget::default()
        };
        self.target = Some(Target {
            clusters,
            workloads: [(web(), share)].into(),
            ..Target::default()
        });
        self.step();
    }

    fn report(&mut self, cluster: &str, ready: u32) {
        let assignment = self.on(cluster);
        let healthy = assignment
            .assigned(&web())
            .is_none_or(|assigned| ready >= assigned);
        let progress = Progress {
            serial: assignment.serial,
            executed: true,
            healthy,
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
            sync_options: &|_| SyncOptions::default(),
            draining: &|_, _, _| 0,
            stage: &|_| 0,
            policy: &PolicySpec::default(),
            rollout_control: RolloutControl::default(),
            requests: Default::default(),
            present: &self.assignments,
            progress: &self.progress,
            is_member: &|_| true,
            now: self.now,
        });
    }

    fn on(&self, cluster: &str) -> Assignment {
        self.assignments
            .clusters
            .get(&name(cluster))
            .cloned()
            .unwrap_or_default()
    }

    fn counts(&self) -> [u32; 2] {
        ["a", "b"].map(|cluster| self.on(cluster).assigned(&web()).unwrap_or(0))
    }
}

fn labels(objects: &[ObjectRef]) -> Vec<String> {
    objects.iter().map(|object| object.key.label()).collect()
}

#[test]
fn the_old_cluster_empties_only_after_the_new_one_is_ready() {
    let mut story = Story::running(&[("a", 2)]);
    story.aim(&[("b", 2)], 0);
    story.wait(3600);
    assert_eq!(story.counts(), [2, 2]);
    story.report("b", 1);
    assert_eq!(story.counts(), [1, 2]);
    story.report("b", 2);
    story.wait(59);
    assert_eq!(
        story.counts(),
        [1, 2],
        "the last replica waits for traffic to follow"
    );
    story.wait(1);
    assert_eq!(
        labels(&story.on("a").prune),
        ["Deployment/web", "ConfigMap/a"]
    );
    assert_eq!(labels(&story.on("a").release), ["Namespace/shop"]);
    story.report("a", 0);
    assert_eq!(
        Vec::from_iter(story.assignments.clusters.keys()),
        [&name("b")]
    );
}

#[test]
fn a_replacement_that_fails_during_the_delay_stops_the_departure() {
    let mut story = Story::running(&[("a", 1)]);
    story.aim(&[("b", 1)], 0);
    story.report("b", 1);
    story.report("b", 0);
    story.wait(600);
    assert_eq!(story.counts(), [1, 1]);
}

#[test]
fn scaling_down_waits_only_where_it_would_cut_the_replicas_that_are_ready() {
    let scaled = |ready_in_a, ready_in_b| {
        let mut story = Story::running(&[("a", 6), ("b", 3)]);
        story.report("a", ready_in_a);
        story.report("b", ready_in_b);
        story.aim(&[("a", 1)], 0);
        story.counts()
    };
    assert_eq!(
        [scaled(6, 3), scaled(0, 0), scaled(0, 3)],
        [[1, 0], [1, 0], [1, 1]]
    );
}

#[test]
fn replicas_with_nowhere_to_go_stay() {
    let mut story = Story::running(&[("a", 3)]);
    story.aim(&[], 3);
    story.wait(86_400);
    assert_eq!(story.counts(), [3, 0]);
}

#[test]
fn a_removal_is_repeated_until_the_cluster_confirms_it() {
    let mut story = Story::running(&[("a", 1)]);
    story.revise(&[web()]);
    story.aim(&[("a", 2)], 0);
    assert_eq!(labels(&story.on("a").prune), ["ConfigMap/a"]);
    story.report("a", 2);
    story.aim(&[("a", 3)], 0);
    assert_eq!(story.on("a").prune, []);
}

#[test]
fn a_departing_cluster_keeps_its_revision() {
    let mut story = Story::running(&[("a", 1)]);
    story.aim(&[("b", 1)], 0);
    story.revise(&[web()]);
    assert_eq!(
        [story.on("a").revision, story.on("b").revision],
        [1, 2].map(|n| Some(RevisionNumber(n)))
    );
}

#[test]
fn moves_never_cost_a_ready_replica_and_always_finish() {
    const CLUSTERS: [&str; 3] = ["a", "b", "c"];
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut story = Story::running(&[("a", 10)]);
        let (mut ready, mut aim) = ([10, 0, 0], [10, 0, 0]);
        for turn in 0..150 {
            if turn < 60 && random.random_ratio(1, 8) {
                let first = random.random_range(0..=10);
                let second = random.random_range(0..=10 - first);
                aim = [first, second, 10 - first - second];
                story.aim(
                    &Vec::from_iter(
                        CLUSTERS
                            .into_iter()
                            .zip(aim)
                            .filter(|(_, count)| *count > 0),
                    ),
                    0,
                );
            }
            // A member cuts at once, starts one replica at a time, and reports now and then.
            let i = if turn < 60 {
                random.random_range(0..3)
            } else {
                turn % 3
            };
            ready[i] += 1;
            (0..3).for_each(|i| {
                ready[i] = ready[i].min(story.on(CLUSTERS[i]).assigned(&web()).unwrap_or(0))
            });
            assert!(
                ready.iter().sum::<u32>() >= 10,
                "seed {seed}, turn {turn}: {ready:?}"
            );
            if turn >= 60 || random.random_bool(0.7) {
                story.report(CLUSTERS[i], ready[i]);
            }
            story.wait(5);
        }
        assert_eq!(ready, aim, "seed {seed}");
        let settled = story.assignments.clone();
        story.wait(1000);
        assert_eq!(story.assignments, settled);
    }
}
