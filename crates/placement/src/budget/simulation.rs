//! The real `advance` against simulated members, second by second. Writes and reports are late and out of order, the
//! planner crashes, clusters are cut off and go on draining, and pods fail. `SKERRY_SEEDS` sets how many runs there are.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use skerry_model::{
    ClusterName, Digest, ObjectKey, ObjectRef, RevisionNumber,
    application::{Revision, RevisionObject},
    assignment::{Assignments, DividedFields, SyncOptions},
    budget::{BudgetLimit, DisruptionBudget, IntOrPercent, PdbStatus},
    decision::{Target, WorkloadTarget},
    duration::Duration,
    policy::PolicySpec,
    status::Progress,
};

use super::lend::{ROTATION, TURN};
use crate::{AdvanceInput, advance};

fn web() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "default", "web")
}

fn budget() -> ObjectKey {
    ObjectKey::new("policy", "PodDisruptionBudget", "default", "web")
}

#[derive(Clone, Copy, Default)]
struct Pod {
    ready_at: i64,
    cordoned: bool,
    /// It is not ready because a healthy one was evicted.
    replacing: bool,
}

#[derive(Default)]
struct Member {
    pods: Vec<Pod>,
    in_force: Option<DividedFields>,
    /// Someone runs `kubectl drain`. Otherwise a cordon has been forgotten.
    drains: bool,
    lost_until: i64,
    writes: usize,
}

impl Member {
    fn healthy(&self, now: i64) -> u64 {
        self.pods.iter().filter(|pod| pod.ready_at <= now).count() as u64
    }

    fn cordoned(&self) -> u64 {
        self.pods.iter().filter(|pod| pod.cordoned).count() as u64
    }

    /// As Kubernetes' eviction API decides.
    fn evict(&mut self, i: usize, now: i64, startup: i64) {
        let Some(DividedFields { spec, .. }) = &self.in_force else {
            return;
        };
        let needed = spec
            .get("minAvailable")
            .copied()
            .unwrap_or_else(|| self.pods.len() as u64 - spec["maxUnavailable"]);
        let (pod, is_ready) = (self.pods[i], self.pods[i].ready_at <= now);
        if self.healthy(now) >= needed + u64::from(is_ready)
            && (is_ready || needed > 0 || self.healthy(now) > 0)
        {
            self.pods[i] = Pod {
                ready_at: now + startup,
                cordoned: false,
                replacing: is_ready || pod.replacing,
            };
        }
    }
}

enum Message {
    Write(ClusterName, DividedFields),
    Report(ClusterName, Option<PdbStatus>),
}

struct World {
    rng: StdRng,
    now: i64,
    allowance: u64,
    members: BTreeMap<ClusterName, Member>,
    target: Target,
    revision: Revision,
    assignments: Assignments,
    progress: BTreeMap<ClusterName, Progress>,
    in_flight: Vec<(i64, Message)>,
    down_until: i64,
    longest_delay: i64,
    rotate: bool,
    paused: Option<ClusterName>,
}

impl World {
    fn new(seed: u64, sizes: &[u32], limit: BudgetLimit) -> Self {
        let names = (0..).map(|i| format!("c{i}").parse::<ClusterName>().unwrap());
        let replicas = BTreeMap::from_iter(names.zip(sizes.iter().copied()));
        let member = |size: u32| Member {
            pods: vec![Pod::default(); size as usize],
            ..Member::default()
        };
        let object = |key| {
            RevisionObject::new(
                ObjectRef {
                    key,
                    version: "v1".into(),
                },
                Digest("d".into()),
            )
        };
        let (assignments, progress, in_flight) = Default::default();
        Self {
            rng: StdRng::seed_from_u64(seed),
            now: 0,
            allowance: limit.allowance(sizes.iter().sum::<u32>().into()),
            members: replicas
                .iter()
                .map(|(name, size)| (name.clone(), member(*size)))
                .collect(),
            target: Target {
                clusters: replicas.keys().cloned().collect(),
                workloads: [(
                    web(),
                    WorkloadTarget {
                        requested: sizes.iter().sum(),
                        replicas,
                        ..WorkloadTarget::default()
                    },
                )]
                .into(),
                budgets: [(
                    budget(),
                    DisruptionBudget {
                        limit,
                        selector: Default::default(),
                        workloads: [web()].into(),
                    },
                )]
                .into(),
                ..Target::default()
            },
            revision: Revision {
                number: RevisionNumber(1),
                objects: [budget(), web()].map(object).into(),
                ..Revision::default()
            },
            assignments,
            progress,
            in_flight,
            down_until: 0,
            longest_delay: 1,
            rotate: true,
            paused: None,
        }
    }

    fn even(limit: BudgetLimit) -> Self {
        let mut world = Self::new(0, &[4, 4, 4], limit);
        world.run(20);
        world
    }

    fn member(&mut self, i: usize) -> &mut Member {
        self.members.values_mut().nth(i).unwrap()
    }

    fn shares(&self) -> Vec<u64> {
        self.assignments.budgets[&budget()]
            .grants
            .values()
            .map(|loan| loan.share)
            .collect()
    }

    fn ready(&self) -> u64 {
        self.members
            .values()
            .map(|member| member.healthy(self.now))
            .sum()
    }

    fn run(&mut self, seconds: i64) {
        (0..seconds).for_each(|_| self.tick());
    }

    fn tick(&mut self) {
        self.now += 1;
        let Self {
            now, rng, members, ..
        } = self;
        for (_, message) in self.in_flight.extract_if(.., |(due, _)| *due <= *now) {
            match message {
                Message::Report(name, census) => {
                    self.progress.entry(name).or_default().budgets =
                        census.map(|it| (budget(), it)).into_iter().collect()
                }
                Message::Write(name, numbers) => {
                    // The marker keeps a late write from undoing a later one.
                    let member = members.get_mut(&name).unwrap();
                    if member.lost_until <= *now
                        && member
                            .in_force
                            .as_ref()
                            .is_none_or(|it| it.stamp < numbers.stamp)
                    {
                        (member.in_force, member.writes) = (Some(numbers), member.writes + 1);
                    }
                }
            }
        }
        for (phase, (name, member)) in (0..).zip(members) {
            for i in (0..member.pods.len()).filter(|_| (*now + phase) % 5 == 0) {
                if member.drains && member.pods[i].cordoned {
                    member.evict(i, *now, rng.random_range(1..20));
                }
            }
            let (healthy, expected) = (member.healthy(*now) as u32, member.pods.len() as u32);
            let seen = member
                .in_force
                .as_ref()
                .filter(|_| member.lost_until <= *now);
            let report = Message::Report(
                name.clone(),
                seen.map(|it| PdbStatus {
                    healthy,
                    expected,
                    stamp: Some(it.stamp),
                }),
            );
            let assigned = self
                .assignments
                .clusters
                .get(name)
                .filter(|it| !it.sync_options.paused)
                .map(|it| it.divided_fields[&budget()].clone());
            let write = assigned
                .filter(|it| Some(it) != member.in_force.as_ref())
                .map(|it| Message::Write(name.clone(), it));
            self.in_flight.extend(
                write
                    .into_iter()
                    .chain([report])
                    .map(|it| (*now + rng.random_range(1..=self.longest_delay), it)),
            );
        }
        if self.now >= self.down_until {
            self.plan();
        }
        let pods = self.members.values().flat_map(|member| &member.pods);
        let evicted = pods
            .filter(|pod| pod.replacing && pod.ready_at > self.now)
            .count() as u64;
        assert!(
            evicted <= self.allowance,
            "{evicted} evicted pods are down at {} s",
            self.now
        );
    }

    fn plan(&mut self) {
        let mut policy = PolicySpec {
            move_delay: Some(Duration::seconds(0)),
            ..PolicySpec::default()
        };
        policy.disruptions.rotate = Some(self.rotate);
        self.assignments = advance(&AdvanceInput {
            target: Some(&self.target),
            revision: &self.revision,
            present: &self.assignments,
            progress: &self.progress,
            is_member: &|_| true,
            sync_options: &|name| SyncOptions {
                paused: self.paused.as_ref() == Some(name),
                ..SyncOptions::default()
            },
            draining: &|name, _, _| self.members[name].cordoned(),
            stage: &|_| 0,
            policy: &policy,
            rollout_control: Default::default(),
            requests: Default::default(),
            now: Timestamp::from_second(self.now).unwrap(),
        });
    }

    fn aim(&mut self, counts: &[u32]) {
        let replicas =
            BTreeMap::from_iter(self.members.keys().cloned().zip(counts.iter().copied()));
        self.target.clusters = replicas.keys().cloned().collect();
        self.target.workloads.insert(
            web(),
            WorkloadTarget {
                requested: counts.iter().sum(),
                replicas,
                ..WorkloadTarget::default()
            },
        );
    }

    fn cordon(&mut self, i: usize, pods: usize, drains: bool) {
        self.member(i).drains = drains;
        self.member(i)
            .pods
            .iter_mut()
            .take(pods)
            .for_each(|pod| pod.cordoned = true);
    }

    fn is_drained(&self) -> bool {
        self.members
            .values()
            .all(|member| !member.drains || member.cordoned() == 0)
    }

    fn misfortune(&mut self, pods_fail: bool) {
        let (now, i, span) = (
            self.now,
            self.rng.random_range(0..self.members.len()),
            self.rng.random_range(1..60),
        );
        let (pods, drains) = (self.rng.random_range(1..4), self.rng.random_bool(0.7));
        match self.rng.random_range(0..100) {
            0 => (self.down_until, self.progress) = (now + span, BTreeMap::new()),
            1 => self.member(i).lost_until = now + span,
            2 | 3 if pods_fail => {
                self.member(i).pods[0] = Pod {
                    ready_at: now + span,
                    replacing: false,
                    ..self.member(i).pods[0]
                }
            }
            4..9 => self.cordon(i, pods, drains),
            _ => {}
        }
    }
}

#[test]
fn lending_never_exceeds_the_budget_and_starves_no_cluster() {
    let (seeds, mut spent) = (
        std::env::var("SKERRY_SEEDS").map_or(100, |seeds| seeds.parse().unwrap()),
        0,
    );
    for seed in 0..seeds {
        let mut rng = StdRng::seed_from_u64(seed);
        let sizes = Vec::from_iter((0..rng.random_range(2..7)).map(|_| rng.random_range(1..7)));
        let (total, allowance) = (sizes.iter().sum::<u32>(), rng.random_range(1..4));
        let limits = [
            BudgetLimit::MaxUnavailable(IntOrPercent::Pods(allowance)),
            BudgetLimit::MinAvailable(IntOrPercent::Pods(total.saturating_sub(allowance))),
        ];
        let (mut world, pods_fail) = (
            World::new(seed, &sizes, limits[seed as usize % 2]),
            rng.random_bool(0.5),
        );
        world.longest_delay = rng.random_range(1..8);
        let mut lowest = u64::MAX;
        for _ in 0..400 {
            world.misfortune(pods_fail);
            world.tick();
            lowest = lowest.min(world.ready());
        }
        assert!(
            pods_fail || lowest + world.allowance >= total.into(),
            "seed {seed}: only {lowest} were ready"
        );
        spent += u64::from(!pods_fail && lowest + world.allowance == u64::from(total));
        let finished = (0..4000).any(|_| {
            world.tick();
            world.is_drained()
        });
        assert!(
            finished,
            "seed {seed}: a drain never finished; the shares are {:?}",
            world.shares()
        );
    }
    assert!(
        spent > seeds / 4,
        "the budget was used in full in only {spent} runs"
    );
}

const ONE: BudgetLimit = BudgetLimit::MaxUnavailable(IntOrPercent::Pods(1));

#[test]
fn a_forgotten_cordon_holds_the_budget_for_one_turn_at_a_time() {
    let mut world = World::even(ONE);
    world.cordon(0, 1, false);
    world.run(100);
    world.cordon(2, 1, true);
    world.run(TURN.as_secs() + 15);
    assert!(world.is_drained());
}

#[test]
fn an_unready_pod_is_drained_although_it_takes_the_whole_budget() {
    let mut world = World::even(ONE);
    world.member(1).pods[0].ready_at = i64::MAX;
    world.cordon(1, 2, true);
    world.run(60);
    assert!(world.is_drained());
}

#[test]
fn a_failure_elsewhere_takes_back_what_was_lent() {
    let mut world = World::even(BudgetLimit::MinAvailable(IntOrPercent::Pods(10)));
    assert_eq!(world.shares(), [1, 1, 0]);
    world.member(2).pods[0].ready_at = i64::MAX;
    world.run(10);
    assert_eq!(world.shares(), [1, 0, 1]);
}

#[test]
fn a_lost_cluster_keeps_its_share_until_its_replacements_are_ready() {
    let mut world = World::even(BudgetLimit::MaxUnavailable(IntOrPercent::Pods(2)));
    world.member(0).lost_until = i64::MAX;
    world.run(10);
    assert_eq!(world.shares(), [1, 0, 0]);

    let lost = world.target.clusters.pop_first().unwrap();
    let share = world.target.workloads.get_mut(&web()).unwrap();
    share.replicas = world
        .target
        .clusters
        .iter()
        .map(|name| (name.clone(), 6))
        .collect();
    world.run(10);
    assert_eq!(
        world.assignments.clusters[&lost].assigned(&web()),
        Some(4),
        "the budget holds up no replacement"
    );
    assert_eq!(world.shares(), [1, 0, 0]);

    for name in &world.target.clusters {
        world
            .members
            .get_mut(name)
            .unwrap()
            .pods
            .resize(6, Pod::default());
        let (serial, progress) = (
            world.assignments.clusters[name].serial,
            world.progress.get_mut(name).unwrap(),
        );
        (progress.serial, progress.ready) = (serial, [(web(), 6)].into_iter().collect());
    }
    world
        .members
        .remove(&lost)
        .inspect(|_| world.in_flight.clear());
    world.run(10);
    assert_eq!(world.shares(), [1, 1]);
}

#[test]
fn only_a_scarce_remainder_rotates_and_only_slowly() {
    let writes = |limit, rotate| {
        let mut world = World::even(limit);
        world.rotate = rotate;
        world
            .members
            .values_mut()
            .for_each(|member| member.writes = 0);
        let holders = BTreeSet::from_iter((0..ROTATION.as_secs() * 5 / 2).map(|_| {
            world.tick();
            world.shares()
        }));
        (
            world
                .members
                .values()
                .map(|member| member.writes)
                .sum::<usize>(),
            holders.contains(&vec![0, 0, 1]),
        )
    };
    assert_eq!(writes(ONE, true), (4, true));
    assert_eq!(writes(ONE, false), (0, false));
    assert_eq!(
        writes(BudgetLimit::MaxUnavailable(IntOrPercent::Pods(3)), true),
        (0, false)
    );
}

#[test]
fn pods_that_a_paused_cluster_gains_are_not_lent_to_others() {
    let mut world = World::even(BudgetLimit::MinAvailable(IntOrPercent::Pods(10)));
    world.member(2).pods.resize(8, Pod::default());
    world.run(5);
    world.paused = world.target.clusters.last().cloned();
    world.aim(&[4, 4, 8]);
    world.allowance = 6;
    (0..3).for_each(|i| world.cordon(i, 8, true));
    for _ in 0..100 {
        world.tick();
        assert!(world.ready() >= 10, "{} are ready", world.ready());
    }
}

#[test]
fn a_move_whose_pods_never_start_blocks_no_drain() {
    let mut world = World::even(ONE);
    world.member(0).pods.resize(
        8,
        Pod {
            ready_at: i64::MAX,
            ..Pod::default()
        },
    );
    world.aim(&[8, 4]);
    world.cordon(1, 2, true);
    world.run(80);
    assert!(world.is_drained());
}

#[test]
fn the_shares_outlast_a_deletion_and_change_no_serial() {
    let world = World::even(ONE);
    let withdraw = |present: &Assignments| {
        advance(&AdvanceInput {
            target: None,
            revision: &world.revision,
            present,
            progress: &BTreeMap::new(),
            is_member: &|_| true,
            sync_options: &|_| SyncOptions {
                orphan: true,
                deleting: true,
                ..SyncOptions::default()
            },
            draining: &|_, _, _| 0,
            stage: &|_| 0,
            policy: &PolicySpec::default(),
            rollout_control: Default::default(),
            requests: Default::default(),
            now: Timestamp::from_second(world.now).unwrap(),
        })
    };
    let withdrawn = withdraw(&world.assignments);
    assert_eq!(withdraw(&withdrawn), withdrawn);
    let strict = serde_json::json!({"spec": {"maxUnavailable": 0}});
    for name in world.members.keys() {
        let patch =
            skerry_kinds::parting::budget_patch(&withdrawn, name, &budget(), &strict).unwrap();
        assert_eq!(patch["spec"]["maxUnavailable"], 1);
    }
}
