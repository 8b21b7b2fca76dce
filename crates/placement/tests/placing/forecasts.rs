//! What runs now, what would run after an outage, and which applications a change to a cluster can move.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use skerry_model::{
    ClusterName, RevisionNumber,
    application::Paused,
    assignment::{Assignment, Assignments, ReplicaCount},
    cluster::{Taint, TaintEffect},
    decision::Target,
};
use skerry_placement::{
    coverage,
    fleet::FailoverState,
    forecast::{ApplicationForecast, CurrentState, WriteHolds},
    may_move_to_another_cluster,
};

use crate::{case::*, world::World};

fn name(cluster: &str) -> ClusterName {
    cluster.parse().unwrap()
}

/// A cluster that runs so many pods of `web`.
fn running(cluster_name: &str, pods: usize) -> serde_json::Value {
    cluster(
        cluster_name,
        (0..pods)
            .map(|i| pod(&format!("web-{i}"), "n", 1))
            .chain([node("n", 64)]),
    )
}

fn taint(case: &mut Case, cluster: &ClusterName, effect: Option<TaintEffect>) {
    let taints = Vec::from_iter(effect.map(|effect| Taint {
        key: "held".into(),
        value: String::new(),
        effect,
    }));
    Arc::make_mut(case.fleet.snapshots.get_mut(cluster).unwrap())
        .cluster
        .spec
        .taints = taints;
}

/// The assignments of a case whose clusters have been told to run these counts.
fn assigned(case: &Case, counts: &[(&str, u32)]) -> Assignments {
    let mut assignments = Assignments::default();
    let (key, share) = case.previous.workloads.first_key_value().unwrap();
    for (cluster, assigned) in counts {
        let mut assignment = Assignment {
            revision: Some(RevisionNumber(1)),
            ..Assignment::default()
        };
        assignment.workloads.insert(
            key.clone(),
            ReplicaCount {
                assigned: *assigned,
                target: share.replicas_in(&name(cluster)),
            },
        );
        assignments.clusters.insert(name(cluster), assignment);
    }
    assignments
}

fn lose(
    case: &Case,
    cluster: &str,
    assignments: &Assignments,
    restraints: WriteHolds<'_>,
) -> ApplicationForecast {
    let mut case = case.clone();
    let site = Arc::make_mut(case.fleet.snapshots.get_mut(&name(cluster)).unwrap());
    site.cluster.health.ready = false;
    site.failover_state = Some(FailoverState::Counted {
        since: Timestamp::UNIX_EPOCH,
        applications: 0,
    });
    let present = CurrentState {
        target: &case.previous,
        assignments,
        workloads: &case.contents.workloads,
        write_holds: restraints,
    };
    present.after_loss(
        &case.fleet,
        case.plan().target,
        &BTreeSet::from([name(cluster)]),
    )
}

fn counts(target: &Target) -> String {
    let share = target.workloads.values().next().unwrap();
    let placed = share
        .replicas
        .iter()
        .map(|(cluster, count)| format!("{cluster}={count}"));
    Vec::from_iter(placed.chain((share.unplaced > 0).then(|| format!("+{}", share.unplaced))))
        .join(" ")
}

fn story(prospect: &ApplicationForecast) -> String {
    format!("{} -> {}", counts(&prospect.now), counts(&prospect.then))
}

#[test]
fn replicas_that_a_blocked_drain_leaves_behind_are_lost_with_their_cluster() {
    let mut case = Case::new(&[web(3)], &[running("a", 3)]).commit();
    taint(&mut case, &name("a"), Some(TaintEffect::NoExecute));
    let case = case.commit();
    let free = WriteHolds {
        frozen: false,
        suspended: false,
        paused: &Paused::default(),
    };
    assert_eq!(
        story(&lose(&case, "a", &assigned(&case, &[("a", 3)]), free)),
        "a=3 -> +3"
    );
}

#[test]
fn nothing_fails_over_while_frozen_paused_or_suspended() {
    let case = Case::new(&[web(4)], &[running("a", 2), running("b", 2)]).commit();
    let assignments = assigned(&case, &[("a", 2), ("b", 2)]);
    let free = WriteHolds {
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
    for (restraints, reason) in [
        (
            WriteHolds {
                frozen: true,
                ..free
            },
            "the fleet is frozen",
        ),
        (
            WriteHolds {
                suspended: true,
                ..free
            },
            "its writes are suspended",
        ),
        (
            WriteHolds {
                paused: &everywhere,
                ..free
            },
            "it is paused",
        ),
        (
            WriteHolds {
                paused: &paused_in("b"),
                ..free
            },
            "it is paused",
        ),
    ] {
        let prospect = lose(&case, "a", &assignments, restraints);
        assert_eq!(
            (story(&prospect).as_str(), prospect.held_by),
            ("a=2 b=2 -> a=2 b=2", Some(reason))
        );
        assert_eq!(prospect.stranded_in, [name("a")].into());
    }
    for restraints in [
        free,
        WriteHolds {
            paused: &paused_in("a"),
            ..free
        },
    ] {
        let prospect = lose(&case, "a", &assignments, restraints);
        assert_eq!(
            (story(&prospect).as_str(), prospect.held_by),
            ("a=2 b=2 -> b=4", None)
        );
    }
}

#[test]
fn a_drain_that_was_planned_while_frozen_has_moved_nothing() {
    let mut case = Case::new(&[web(4)], &[running("a", 2), running("b", 2)]).commit();
    taint(&mut case, &name("a"), Some(TaintEffect::NoExecute));
    let case = case.commit();
    let frozen = WriteHolds {
        frozen: true,
        suspended: false,
        paused: &Paused::default(),
    };
    let prospect = lose(&case, "a", &assigned(&case, &[("a", 2), ("b", 4)]), frozen);
    assert_eq!(story(&prospect), "a=2 b=2 -> a=2 b=2");
}

#[test]
fn no_application_that_a_forecast_passes_over_would_have_moved() {
    let mut passed_over = 0;
    for seed in 0..1500 {
        let mut case = World::new(seed, 6, 3, 10).case();
        let cluster = case.fleet.snapshots.keys().next().unwrap().clone();
        taint(&mut case, &cluster, Some(TaintEffect::NoExecute));
        let mut case = case.commit();
        taint(&mut case, &cluster, None);
        if !may_move_to_another_cluster(case.policy.as_ref(), &case.previous) {
            passed_over += 1;
            assert!(
                case.plan().target.has_same_placement(&case.previous),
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
    let case = Case::new(&[web(1), agent], &["a", "b", "c"].map(roomy));
    let warning =
        |case: &Case| coverage::warning(case.contents.kinds.values(), &case.plan().target, 3);
    assert_says(warning(&case).unwrap(), "only, of 3 clusters");
    assert_says(warning(&case).unwrap(), "DaemonSet/agent");
    assert_eq!(
        warning(&case.policy("replicas: {strategy: Duplicate}")),
        None
    );
    assert_eq!(
        warning(&Case::new(&[web(1)], &["a", "b", "c"].map(roomy))),
        None
    );
}
