//! Tests preemption and the room that is kept for failover, with several applications in one fleet.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use jiff::SignedDuration;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;
use skerry_model::plan::sharing::{Failure, Preemption};
use skerry_placement::{fleet::Fleet, give_way};

use crate::{random_scheduler::RandomScheduler, scenario::*};

const PREEMPTIBLE: &str = "priority: Preemptible";
const RESERVE: &str = "failover: {reserve: cluster}";

/// Applications that are placed in turn, as a planner does.
#[derive(Clone)]
struct Shared {
    fleet: Fleet,
    apps: Vec<Scenario>,
    preemptions: Vec<Preemption>,
    /// It creates pods only in the members that it is told of.
    scheduler: RandomScheduler,
}

impl Shared {
    fn new(clusters: &[Value]) -> Self {
        let fleet = Scenario::new(&[web(1)], clusters).fleet;
        Self {
            fleet,
            apps: Vec::new(),
            preemptions: Vec::new(),
            scheduler: RandomScheduler::default(),
        }
    }

    fn add(&mut self, name: &str, replicas: u32, cpu: u32, policy: &str) {
        self.scheduler.cpus.insert(name.into(), cpu);
        self.add_manifests(name, &[deployment(name, replicas, cpu)], policy);
    }

    fn add_manifests(&mut self, name: &str, manifests: &[Value], policy: &str) {
        self.apps
            .push(Scenario::new(manifests, &[]).named(name).policy(policy));
        self.apps
            .sort_by_key(|app| app.policy.as_ref().unwrap().priority());
        self.settle();
    }

    /// Plans every application until nothing moves any more.
    fn settle(&mut self) {
        for _ in 0..12 {
            let mut has_moved = false;
            for index in 0..self.apps.len() {
                has_moved |= self.plan(index);
            }
            has_moved |= self.scheduler.run(&mut self.fleet);
            if !has_moved {
                return;
            }
        }
        panic!("planning does not settle");
    }

    fn plan(&mut self, index: usize) -> bool {
        let app = &mut self.apps[index];
        app.now += SignedDuration::from_secs(10);
        app.fleet = self.fleet.clone();
        let plan = app.plan();
        let has_moved =
            !plan.target.has_same_placement(&app.previous) || !plan.preemptions.is_empty();
        let targets = [&app.previous, &plan.target];
        let workloads = Some(&app.contents.workloads[..]);
        self.fleet
            .update_reservations(&app.application, targets, workloads, &Default::default());
        app.previous = plan.target;

        for preemption in plan.preemptions {
            let id = &preemption.victim.application;
            let snapshot =
                Arc::make_mut(self.fleet.snapshots.get_mut(&preemption.cluster).unwrap());
            let mut reservation = snapshot.reservations()[id].clone();
            assert!(preemption.victim.take_from(&mut reservation));
            snapshot.reserve(id, Some(reservation));
            let victim = self
                .apps
                .iter_mut()
                .find(|app| app.application == *id)
                .unwrap();
            give_way(&mut victim.previous, [&preemption], victim.now);
            self.preemptions.push(preemption);
        }
        has_moved
    }

    fn lose(&mut self, cluster: &str) {
        let mut carrier = Scenario::new(&[web(1)], &[]);
        carrier.fleet = self.fleet.clone();
        self.fleet = carrier.losing(cluster, true).fleet;
    }

    fn app(&self, name: &str) -> &Scenario {
        self.apps
            .iter()
            .find(|app| app.application.name.as_str() == name)
            .unwrap()
    }

    fn replicas(&self, name: &str) -> String {
        describe_replicas(self.app(name).previous.workloads.values().next().unwrap())
    }
}

#[test]
fn free_room_comes_first_and_then_only_as_many_preemptible_replicas_as_are_needed() {
    let mut fleet = Shared::new(&[cpu_cluster("a", 8), cpu_cluster("b", 2)]);
    fleet.add("steady", 2, 1, "clusters: {names: [a]}");
    fleet.add(
        "batch",
        6,
        1,
        "{priority: Preemptible, clusters: {names: [a]}}",
    );
    fleet.add("web", 2, 1, "{}");
    assert_eq!(fleet.preemptions, []);

    fleet.add("api", 2, 2, "priority: Critical");
    assert_eq!(
        ["api", "batch", "steady"].map(|name| fleet.replicas(name)),
        ["a=2", "a=2 +4", "a=2"]
    );
    assert_contains(
        &fleet.app("batch").previous.shortfalls[0],
        "was preempted by default/api",
    );
}

#[test]
fn a_victim_gets_no_replica_back_when_its_cluster_becomes_unreachable() {
    let job = yaml(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: export},
          spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: main}]}}}}",
    );
    let mut fleet = Shared::new(&[cpu_cluster("a", 4)]);
    fleet.add_manifests("batch", &[deployment("batch", 4, 1), job], PREEMPTIBLE);
    fleet.add("web", 4, 1, "{}");
    assert_eq!(fleet.replicas("batch"), "+4");

    let mut batch = fleet.app("batch").clone().losing("a", false);
    batch.now += SignedDuration::from_secs(10);
    assert_eq!(batch.replicas(), "+4 | a=1");
}

#[test]
fn a_victim_moves_if_it_can() {
    let mut fleet = Shared::new(&[cpu_cluster("a", 4), cpu_cluster("b", 8)]);
    fleet.add("batch", 4, 1, PREEMPTIBLE);
    fleet.add("web", 4, 1, "clusters: {names: [a]}");
    assert_eq!(
        [fleet.replicas("web"), fleet.replicas("batch")],
        ["a=4", "b=4"]
    );
}

#[test]
fn nothing_is_taken_for_a_pod_that_would_still_not_fit_and_it_blocks_no_other() {
    let mut fleet = Shared::new(&[cluster("a", [node("one", 4), node("two", 4)])]);
    fleet.add("batch", 8, 1, PREEMPTIBLE);
    fleet.add("huge", 1, 5, "priority: Critical");
    fleet.add("other", 1, 1, PREEMPTIBLE);
    assert_eq!(fleet.preemptions, []);
    fleet.add("web", 1, 1, "{}");
    assert_eq!(fleet.replicas("web"), "a=1");
}

#[test]
fn a_victim_keeps_to_its_disruption_budget_and_a_stateful_one_gives_up_nothing() {
    let budget = yaml(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: batch},
          spec: {minAvailable: 3, selector: {matchLabels: {app: batch}}}}",
    );
    let mut fleet = Shared::new(&[cpu_cluster("a", 6)]);
    fleet.add_manifests("batch", &[deployment("batch", 4, 1), budget], PREEMPTIBLE);
    let database = deployment("db", 2, 1).with("", "{kind: StatefulSet, spec: {serviceName: db}}");
    fleet.add_manifests("db", &[database], PREEMPTIBLE);
    fleet.add("web", 6, 1, "priority: Critical");
    assert_eq!(
        ["web", "batch", "db"].map(|name| fleet.replicas(name)),
        ["a=1 +5", "a=3 +1", "a=2"]
    );
}

#[test]
fn a_budget_that_counts_each_cluster_by_itself_holds_in_each() {
    let budget = yaml(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: batch},
          spec: {minAvailable: 3, selector: {matchLabels: {app: batch}}}}",
    );
    let mut fleet = Shared::new(&["a", "b", "c"].map(|name| cpu_cluster(name, 4)));
    let policy = "{priority: Preemptible, replicas: {strategy: Duplicate}}";
    fleet.add_manifests("batch", &[deployment("batch", 4, 1), budget], policy);
    fleet.add("web", 4, 1, "clusters: {names: [a]}");
    assert_eq!(fleet.replicas("web"), "a=1 +3");
    assert_contains(fleet.replicas("batch"), "a=3 b=4 c=4");
}

#[test]
fn an_outage_that_is_no_failover_opens_no_reserved_room() {
    let mut fleet = Shared::new(&[
        cpu_cluster("a", 6),
        cpu_cluster("b", 6),
        cpu_cluster("c", 1),
    ]);
    fleet.add(
        "web",
        4,
        1,
        "{failover: {reserve: cluster}, clusters: {names: [a, b]}}",
    );
    fleet.add("other", 12, 1, "failover: {enabled: false}");
    let before = fleet.replicas("other");
    fleet.lose("c");
    fleet.settle();
    assert_eq!(fleet.replicas("other"), before);
}

#[test]
fn victims_are_chosen_by_the_nodes_that_their_pods_are_on() {
    // Each node has one CPU free, and `batch` runs on both.
    let pods = ["one", "one", "one", "two", "two", "two"];
    let pods = pods
        .iter()
        .enumerate()
        .map(|(i, node)| pod(&format!("batch-{i}"), node, 1));
    let mut fleet = Shared::new(&[cluster("a", pods.chain([node("one", 4), node("two", 4)]))]);
    fleet.add("batch", 6, 1, PREEMPTIBLE);
    fleet.add("web", 1, 3, "{}");
    // One more replica would fit on the other node, but only once the preempted pods have gone.
    assert_eq!(
        [fleet.replicas("web"), fleet.replicas("batch")],
        ["a=1", "a=4 +2"]
    );
    assert_eq!(fleet.preemptions[0].victim.taken, 2);
}

#[test]
fn reserved_room_is_kept_from_others_lent_to_the_preemptible_and_taken_back_in_a_failover() {
    let mut fleet = Shared::new(&[cpu_cluster("a", 6), cpu_cluster("b", 6)]);
    fleet.add("web", 4, 1, RESERVE);
    fleet.add("other", 12, 1, "failover: {enabled: false}");
    assert_eq!(fleet.replicas("other"), "a=2 b=2 +8");
    fleet.add("batch", 12, 1, PREEMPTIBLE);
    assert_eq!(fleet.replicas("batch"), "a=2 b=2 +8");
    assert!(
        fleet
            .app("web")
            .previous
            .reserves
            .iter()
            .all(|reserve| reserve.is_held)
    );

    fleet.lose("a");
    fleet.settle();
    assert_eq!(
        [fleet.replicas("web"), fleet.replicas("batch")],
        ["b=4", "+12"]
    );
}

#[test]
fn failures_that_cannot_happen_together_share_their_room_and_those_that_can_do_not() {
    let with_standby = |region_of_b: &str, scope: &str| {
        let in_region =
            |name, cpu, region| cpu_cluster(name, cpu).with("spec", &format!("region: {region}"));
        let clusters = [
            in_region("a", 4, "east"),
            in_region("b", 4, region_of_b),
            in_region("c", 10, "north"),
        ];
        let mut fleet = Shared::new(&clusters);
        for home in ["a", "b"] {
            let policy = format!(
                "{{clusters: {{names: [{home}]}}, fallbacks: [{{names: [c]}}], failover: {{reserve: {scope}}}}}"
            );
            fleet.add(home, 4, 1, &policy);
        }
        fleet.add("other", 10, 1, "{}");
        fleet.replicas("other")
    };
    assert_eq!(with_standby("east", "cluster"), "c=6 +4");
    assert_eq!(with_standby("west", "region"), "c=6 +4");
    assert_eq!(with_standby("east", "region"), "c=2 +8");
}

#[test]
fn a_reserve_that_is_not_held_says_so_moves_nothing_and_counts_no_elastic_room() {
    let elastic = cpu_cluster("b", 3).with("spec", "elastic: true");
    let mut fleet = Shared::new(&[cpu_cluster("a", 8), elastic]);
    fleet.add("web", 4, 1, RESERVE);
    assert_eq!(fleet.replicas("web"), "a=2 b=2");
    assert_contains(
        &fleet.app("web").previous.advice,
        "not held for the loss of cluster a;",
    );
}

/// A policy for an application that runs in `a`, and keeps room in `b`.
const STANDBY_IN_B: &str =
    "{clusters: {names: [a]}, fallbacks: [{names: [b]}], failover: {reserve: cluster}}";

#[test]
fn a_small_pod_is_kept_out_only_if_it_could_take_the_place_of_a_large_one() {
    let small_pods_beside = |nodes: &[u32]| {
        let nodes = nodes.iter().enumerate();
        let nodes = nodes.map(|(i, cpu)| node(&format!("n{i}"), *cpu));
        let mut fleet = Shared::new(&[cpu_cluster("a", 4), cluster("b", nodes)]);
        fleet.add("large", 1, 4, STANDBY_IN_B);
        fleet.add("small", 20, 1, "{}");
        fleet.replicas("small")
    };
    assert_eq!(small_pods_beside(&[7]), "b=3 +17");
    assert_eq!(small_pods_beside(&[4, 3]), "+20");
    assert_eq!(small_pods_beside(&[4, 4]), "b=1 +19");
}

#[test]
fn pods_that_have_no_node_yet_may_each_land_anywhere() {
    let b = cluster("b", [node("x", 7), node("y", 4), node("z", 4)]);
    let mut fleet = Shared::new(&[cpu_cluster("a", 8), b]);
    fleet.add("large", 2, 4, STANDBY_IN_B);
    fleet.add("first", 1, 1, "{}");
    fleet.add("second", 1, 1, "{}");
    assert_eq!(
        [fleet.replicas("first"), fleet.replicas("second")],
        ["b=1", "+1"]
    );
}

#[test]
fn a_reserve_of_every_gpu_leaves_the_spare_cpus_to_others() {
    let gpus = |name| node(name, 64).with("status.allocatable", "nvidia.com/gpu: 8");
    let mut fleet = Shared::new(&[cluster("a", [gpus("n")]), cluster("b", [gpus("n")])]);
    let limits = "limits: {nvidia.com/gpu: 1}";
    let model = deployment("model", 8, 1).with("spec.template.spec.containers.0.resources", limits);
    fleet.add_manifests("model", &[model], STANDBY_IN_B);
    fleet.add("web", 60, 1, "clusters: {names: [b]}");
    assert_eq!(fleet.replicas("web"), "b=56 +4");
}

#[test]
fn a_reserve_on_tainted_nodes_holds_up_no_pod_that_cannot_run_there() {
    let tainted = node("kept", 4).with("spec", "taints: [{key: kept, effect: NoSchedule}]");
    let mut fleet = Shared::new(&[cpu_cluster("a", 4), cluster("b", [tainted, node("n", 3)])]);
    let tolerant = deployment("large", 1, 4).with_pod_spec("tolerations: [{operator: Exists}]");
    fleet.add_manifests("large", &[tolerant], STANDBY_IN_B);
    let ports = "ports: [{containerPort: 80, hostPort: 80}]";
    let edge = deployment("edge", 1, 1).with("spec.template.spec.containers.0", ports);
    fleet.add_manifests("edge", &[edge], "{}");
    assert_eq!(fleet.replicas("edge"), "b=1");
}

#[test]
fn a_division_by_capacity_does_not_count_reserved_room() {
    let mut fleet = Shared::new(&[
        cpu_cluster("a", 90),
        cpu_cluster("b", 100),
        cpu_cluster("c", 20),
    ]);
    fleet.add("large", 90, 1, STANDBY_IN_B);
    fleet.add("web", 6, 1, "replicas: {strategy: Capacity}");
    assert_eq!(fleet.replicas("web"), "b=2 c=4");
}

#[test]
fn one_workload_of_a_failover_leaves_the_standby_room_of_its_siblings_and_of_others() {
    let mut fleet = Shared::new(&[cpu_cluster("a", 15), cpu_cluster("b", 15)]);
    let pair = [deployment("one", 5, 1), deployment("two", 5, 1)];
    fleet.add_manifests("pair", &pair, STANDBY_IN_B);
    fleet.add("other", 5, 1, STANDBY_IN_B);
    fleet.apps[0].contents.workloads[0].replicas = 10;
    fleet.lose("a");
    fleet.settle();
    assert_eq!(
        [fleet.replicas("pair"), fleet.replicas("other")],
        ["b=5 +5", "b=5"]
    );
}

#[test]
fn room_is_kept_from_a_pod_that_would_take_the_host_port() {
    let with_port = |name, replicas| {
        let ports = "ports: [{containerPort: 80, hostPort: 80}]";
        [deployment(name, replicas, 1).with("spec.template.spec.containers.0", ports)]
    };
    let b = cluster("b", ["x", "y", "z"].map(|name| node(name, 64)));
    let mut fleet = Shared::new(&[cpu_cluster("a", 1), b]);
    fleet.add_manifests("edge", &with_port("edge", 1), STANDBY_IN_B);
    fleet.add_manifests("other", &with_port("other", 3), "{}");
    assert_eq!(fleet.replicas("other"), "b=2 +1");
}

#[test]
fn the_reserves_for_ten_failures_take_three_rounds_of_questions() {
    let clusters: Vec<Value> = (0..12).map(|i| cpu_cluster(&format!("c{i}"), 8)).collect();
    let scenario = Scenario::new(&[web(10)], &clusters).policy(RESERVE);
    let mut rounds = 0;
    let plan = scenario.plan_by_asking(|request| {
        rounds += 1;
        scenario.answer(request)
    });
    let reserves = plan.target.reserves.iter();
    assert_eq!(reserves.filter(|reserve| reserve.is_held).count(), 10);
    assert_eq!(rounds, 3);
}

/// The most nodes that a random cluster has, and the CPUs that a random pod may ask for.
struct Sizes {
    nodes: u32,
    cpus: RangeInclusive<u32>,
}

fn random_fleet(random: &mut StdRng, sizes: &Sizes) -> Shared {
    let mut clusters = Vec::new();
    let mut scheduler = RandomScheduler::default();
    for index in 0..random.random_range(3..6) {
        let name = format!("c{index}");
        let member = scheduler.members.entry(name.parse().unwrap()).or_default();
        let mut nodes = Vec::new();
        for i in 0..random.random_range(1..=sizes.nodes) {
            member.free.push(random.random_range(4..13));
            nodes.push(node(&format!("n{i}"), member.free[i as usize]));
        }
        let region = format!("region: r{}", random.random_range(0..3));
        clusters.push(cluster(&name, nodes).with("spec", &region));
    }
    scheduler.seed = random.random_range(0..1 << 60);
    let mut fleet = Shared::new(&clusters);
    fleet.scheduler = scheduler;
    let policies = [
        "{}",
        PREEMPTIBLE,
        PREEMPTIBLE,
        RESERVE,
        "{failover: {reserve: region}, priority: Critical}",
        "{failover: {reserve: cluster}, clusters: {count: {max: 2}}}",
        "{failover: {reserve: region}, replicas: {strategy: Packed}}",
        "priority: Critical",
    ];
    for index in 0..random.random_range(4..9) {
        let policy = policies[random.random_range(0..policies.len())];
        fleet.add(
            &format!("app{index}"),
            random.random_range(1..9),
            random.random_range(sizes.cpus.clone()),
            policy,
        );
    }
    fleet.settle();
    fleet
}

#[test]
fn on_random_fleets_planning_settles_and_a_held_reserve_leaves_no_replica_without_a_node() {
    for (nodes, cpus) in [(1, 1..=3), (3, 2..=2), (3, 1..=3)] {
        assert_eq!(
            lose_each_cluster_and_region(&Sizes { nodes, cpus }),
            [""; 0]
        );
    }
}

/// Returns the failovers that had a held reserve, and left a replica unplaced or a pod Pending.
fn lose_each_cluster_and_region(sizes: &Sizes) -> Vec<String> {
    let seeds = std::env::var("SKERRY_SHARING_SEEDS").map_or(150, |text| text.parse().unwrap());
    let mut protected = 0;
    let mut preemptions = 0;
    let mut delayed = 0;
    let mut broken = Vec::new();
    for seed in 0..seeds {
        let fleet = random_fleet(&mut StdRng::seed_from_u64(seed), sizes);
        let clusters = fleet.fleet.clusters();
        let mut failures: BTreeSet<Failure> = clusters.map(Failure::of_cluster).collect();
        failures.extend(fleet.fleet.clusters().map(Failure::of_region));
        for failure in failures {
            let mut after = fleet.clone();
            after.scheduler.crowded_out.clear();
            after.scheduler.delayed.clear();
            for cluster in fleet
                .fleet
                .clusters()
                .filter(|cluster| failure.includes(cluster))
            {
                after.lose(cluster.name.as_str());
            }
            after.settle();
            preemptions += after.preemptions.len() - fleet.preemptions.len();
            for before in &fleet.apps {
                let name = before.application.name.as_str();
                let held = before.previous.reserves.iter().filter(|one| one.is_held);
                let held: Vec<&Failure> = held.map(|reserve| &reserve.failure).collect();
                let is_its_region =
                    |kept: &&Failure| kept.cluster.is_none() && kept.overlaps(&failure);
                // The loss of part of a region need not find room for what had none before.
                let may_be_unplaced = if held.contains(&&failure) {
                    0
                } else if held.iter().any(is_its_region) {
                    before.previous.unplaced()
                } else {
                    continue;
                };
                protected += 1;
                delayed += u64::from(after.scheduler.delayed.contains(name));
                let unplaced = after.app(name).previous.unplaced();
                let is_pending = after.scheduler.has_pending_pod(name);
                let was_crowded_out = after.scheduler.crowded_out.contains(name);
                if unplaced > may_be_unplaced || is_pending || was_crowded_out {
                    broken.push(format!(
                        "seed {seed}: {name} after the loss of {failure}: {unplaced} unplaced, \
                         pending: {is_pending}, crowded out: {was_crowded_out}"
                    ));
                }
            }
        }
    }
    println!(
        "{protected} protected failovers, {preemptions} preemptions, {delayed} delayed, {} broken",
        broken.len()
    );
    assert!(protected > seeds * 2 && preemptions as u64 > seeds);
    broken
}
