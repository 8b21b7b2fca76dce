//! Tests forecasts: what runs now, what would run after an outage, and which applications a change
//! to a cluster can move.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use skerry_model::{
    ClusterName, RevisionNumber,
    kubernetes::taint::{Taint, TaintEffect},
    plan::{
        assignment::{Assignment, ReplicaCount},
        decision::Target,
        placement::Assignments,
    },
    spec::application::Paused,
};
use skerry_placement::{
    add_ons,
    fleet::FailoverState,
    forecast::{ApplicationForecast, CurrentState, WriteHolds, count_unmanaged_pods},
    may_move_to_another_cluster,
};

use crate::{
    random_scenario::{MaxSize, RandomScenario},
    scenario::*,
};

fn name(cluster: &str) -> ClusterName {
    cluster.parse().unwrap()
}

/// Returns a cluster that runs this many pods of `web`.
fn cluster_running(cluster_name: &str, pods: usize) -> serde_json::Value {
    cluster(
        cluster_name,
        (0..pods)
            .map(|i| pod(&format!("web-{i}"), "n", 1))
            .chain([node("n", 64)]),
    )
}

/// Gives the cluster one taint with this effect, or no taint.
fn set_taint(scenario: &mut Scenario, cluster: &ClusterName, effect: Option<TaintEffect>) {
    let snapshot = Arc::make_mut(scenario.fleet.snapshots.get_mut(cluster).unwrap());
    let taints = &mut snapshot.cluster.spec.taints;
    taints.clear();
    if let Some(effect) = effect {
        taints.push(Taint {
            key: "held".into(),
            value: String::new(),
            effect,
        });
    }
}

/// Returns assignments that tell the clusters to run these replica counts.
fn assigned(scenario: &Scenario, counts: &[(&str, u32)]) -> Assignments {
    let mut assignments = Assignments::default();
    let (key, workload) = scenario.previous.workloads.first_key_value().unwrap();
    for (cluster, assigned) in counts {
        let mut assignment = Assignment {
            revision: Some(RevisionNumber(1)),
            ..Assignment::default()
        };
        assignment.workloads.insert(
            key.clone(),
            ReplicaCount {
                assigned: *assigned,
                target: workload.replicas_in(&name(cluster)),
            },
        );
        assignments.clusters.insert(name(cluster), assignment);
    }
    assignments
}

/// Forecasts what would run once `cluster` has been unreachable for a long time.
fn forecast_loss(
    scenario: &Scenario,
    cluster: &str,
    assignments: &Assignments,
    write_holds: WriteHolds<'_>,
) -> ApplicationForecast {
    let mut scenario = scenario.clone();
    let snapshot = Arc::make_mut(scenario.fleet.snapshots.get_mut(&name(cluster)).unwrap());
    snapshot.cluster.health.ready = false;
    snapshot.failover_state = Some(FailoverState::Counted {
        since: Timestamp::UNIX_EPOCH,
        applications: 0,
    });
    let pods = count_unmanaged_pods(
        &scenario.input(),
        assignments,
        write_holds,
        &scenario.fleet,
        None,
    );
    let current = CurrentState {
        target: &scenario.previous,
        assignments,
        unmanaged_pods: &pods.unwrap(),
        write_holds,
    };
    current.after_loss(scenario.plan().target, &BTreeSet::from([name(cluster)]))
}

/// Describes a forecast of one workload as in "a=2 b=2 -> b=4".
fn describe(forecast: &ApplicationForecast) -> String {
    let replicas = |target: &Target| describe_replicas(target.workloads.values().next().unwrap());
    format!(
        "{} -> {}",
        replicas(&forecast.now),
        replicas(&forecast.then)
    )
}

#[test]
fn replicas_that_a_blocked_drain_leaves_behind_are_lost_with_their_cluster() {
    let mut scenario = Scenario::new(&[web(3)], &[cluster_running("a", 3)]).commit();
    set_taint(&mut scenario, &name("a"), Some(TaintEffect::NoExecute));
    let scenario = scenario.commit();
    let no_holds = WriteHolds {
        frozen: false,
        suspended: false,
        paused: &Paused::default(),
    };
    assert_eq!(
        describe(&forecast_loss(
            &scenario,
            "a",
            &assigned(&scenario, &[("a", 3)]),
            no_holds
        )),
        "a=3 -> +3"
    );
}

#[test]
fn nothing_fails_over_while_frozen_paused_or_suspended() {
    let scenario = Scenario::new(
        &[web(4)],
        &[cluster_running("a", 2), cluster_running("b", 2)],
    )
    .commit();
    let assignments = assigned(&scenario, &[("a", 2), ("b", 2)]);
    let no_holds = WriteHolds {
        frozen: false,
        suspended: false,
        paused: &Paused::default(),
    };
    let everywhere = Paused {
        everywhere: true,
        ..Paused::default()
    };
    let paused_in = |cluster| Paused {
        everywhere: false,
        clusters: [name(cluster)].into(),
    };
    for (write_holds, reason) in [
        (
            WriteHolds {
                frozen: true,
                ..no_holds
            },
            "the fleet is frozen",
        ),
        (
            WriteHolds {
                suspended: true,
                ..no_holds
            },
            "its writes are suspended",
        ),
        (
            WriteHolds {
                paused: &everywhere,
                ..no_holds
            },
            "it is paused",
        ),
        (
            WriteHolds {
                paused: &paused_in("b"),
                ..no_holds
            },
            "it is paused",
        ),
    ] {
        let forecast = forecast_loss(&scenario, "a", &assignments, write_holds);
        assert_eq!(
            (describe(&forecast).as_str(), forecast.held_by),
            ("a=2 b=2 -> a=2 b=2", Some(reason))
        );
        assert_eq!(forecast.stranded_in, [name("a")].into());
    }
    for write_holds in [
        no_holds,
        WriteHolds {
            paused: &paused_in("a"),
            ..no_holds
        },
    ] {
        let forecast = forecast_loss(&scenario, "a", &assignments, write_holds);
        assert_eq!(
            (describe(&forecast).as_str(), forecast.held_by),
            ("a=2 b=2 -> b=4", None)
        );
    }
}

#[test]
fn a_drain_that_was_planned_while_frozen_has_moved_nothing() {
    let mut scenario = Scenario::new(
        &[web(4)],
        &[cluster_running("a", 2), cluster_running("b", 2)],
    )
    .commit();
    set_taint(&mut scenario, &name("a"), Some(TaintEffect::NoExecute));
    let scenario = scenario.commit();
    let frozen = WriteHolds {
        frozen: true,
        suspended: false,
        paused: &Paused::default(),
    };
    let forecast = forecast_loss(
        &scenario,
        "a",
        &assigned(&scenario, &[("a", 2), ("b", 4)]),
        frozen,
    );
    assert_eq!(describe(&forecast), "a=2 b=2 -> a=2 b=2");
}

#[test]
fn no_application_that_a_forecast_passes_over_would_have_moved() {
    let size = MaxSize {
        members: 6,
        workloads: 3,
        replicas: 10,
    };
    let mut passed_over = 0;
    for seed in 0..1500 {
        let mut scenario = RandomScenario::new(seed, size).scenario();
        let cluster = scenario.fleet.snapshots.keys().next().unwrap().clone();
        set_taint(&mut scenario, &cluster, Some(TaintEffect::NoExecute));
        let mut scenario = scenario.commit();
        set_taint(&mut scenario, &cluster, None);
        if !may_move_to_another_cluster(scenario.policy.as_ref(), &scenario.previous) {
            passed_over += 1;
            assert!(
                scenario
                    .plan()
                    .target
                    .has_same_placement(&scenario.previous),
                "seed {seed}"
            );
        }
    }
    assert!(passed_over > 30, "{passed_over}");
}

#[test]
fn an_add_on_that_follows_one_replica_is_warned_of() {
    let agent = web(1).with(
        "",
        "{kind: DaemonSet, metadata: {name: agent}, spec: {replicas: null}}",
    );
    let scenario = Scenario::new(&[web(1), agent], &["a", "b", "c"].map(unlimited_cluster));
    let warning = |scenario: &Scenario| {
        add_ons::warning(scenario.contents.kinds.values(), &scenario.plan().target, 3)
    };
    assert_contains(warning(&scenario).unwrap(), "only, of 3 clusters");
    assert_contains(warning(&scenario).unwrap(), "DaemonSet/agent");
    assert_eq!(
        warning(&scenario.policy("replicas: {strategy: Duplicate}")),
        None
    );
    assert_eq!(
        warning(&Scenario::new(
            &[web(1)],
            &["a", "b", "c"].map(unlimited_cluster)
        )),
        None
    );
}
