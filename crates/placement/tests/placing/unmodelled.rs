//! Tests the placement of pods that depend on something which Skerry does not model.

use serde_json::{Value, json};

use crate::{random_scenario::STRATEGIES, scenario::*};

/// The fields of a pod spec that Skerry does not model, each with a value for it.
const FIELDS: [(&str, &str); 3] = [
    (
        "resourceClaims",
        "[{name: gpu, resourceClaimTemplateName: gpu}]",
    ),
    ("schedulerName", "volcano"),
    ("schedulingGates", "[{name: example.com/approval}]"),
];

fn web_with_field(field: &str, value: &str, replicas: u32) -> Value {
    web(replicas).with_pod_spec(&format!("{field}: {value}"))
}

fn assume_schedulable(workload: Value) -> Value {
    workload.with(
        "metadata.annotations",
        "{skerry.dev/assume-schedulable: 'true'}",
    )
}

#[test]
fn they_get_no_room_and_the_explanation_names_the_field_and_the_way_out() {
    for (field, value) in FIELDS {
        let fleet = [
            cpu_cluster("a", 8),
            cpu_cluster("b", 8).with("spec.elastic", "true"),
        ];
        let scenario = Scenario::new(&[web_with_field(field, value, 2)], &fleet);
        assert_eq!(scenario.replicas(), "+2");
        assert_contains(
            scenario.verdict("a").message,
            &format!("its {field}, which Skerry does not model"),
        );
        assert_contains(
            scenario.plan().explanation.notes.concat(),
            "annotate it with skerry.dev/assume-schedulable",
        );
    }
}

#[test]
fn the_annotation_gives_them_the_room_of_the_nodes_and_the_explanation_says_so() {
    for (field, value) in FIELDS {
        let scenario = Scenario::new(
            &[assume_schedulable(web_with_field(field, value, 9))],
            &[cpu_cluster("a", 8)],
        );
        assert_eq!(scenario.replicas(), "a=8 +1");
        assert_contains(
            scenario.plan().explanation.notes.concat(),
            &format!("sets {field}, which Skerry does not model"),
        );
        assert_eq!(
            scenario
                .manifests(&[web_with_field(field, value, 9)])
                .replicas(),
            "+9"
        );
    }
}

#[test]
fn naming_the_default_scheduler_changes_nothing() {
    let scenario = Scenario::new(
        &[web_with_field("schedulerName", "default-scheduler", 2)],
        &[cpu_cluster("a", 8)],
    );
    assert_eq!(
        scenario.contents.workloads,
        Scenario::new(&[web(2)], &[]).contents.workloads
    );
    assert_eq!(scenario.replicas(), "a=2");
}

/// A release of Skerry that did not read these fields placed such a workload like any other, and an
/// upgrade must not move it.
#[test]
fn replicas_that_are_placed_keep_their_target_and_their_reservation() {
    let reservations = |scenario: &Scenario| {
        let snapshots = scenario.fleet.snapshots.values();
        let reservations: Vec<_> = snapshots.map(|snapshot| snapshot.reservations()).collect();
        json!(reservations)
    };
    for strategy in STRATEGIES {
        let policy = format!("replicas: {{strategy: {strategy}}}");
        let before = Scenario::new(&[web(5)], &[cpu_cluster("a", 8), cpu_cluster("b", 6)])
            .policy(&policy)
            .commit();
        for (field, value) in FIELDS {
            for workload in [
                web_with_field(field, value, 5),
                assume_schedulable(web_with_field(field, value, 5)),
            ] {
                let after = before.clone().manifests(&[workload]).commit();
                assert_eq!(after.previous, before.previous, "{field} under {strategy}");
                assert_eq!(
                    reservations(&after),
                    reservations(&before),
                    "{field} under {strategy}"
                );
            }
        }
    }
}

#[test]
fn a_placed_workload_shrinks_but_does_not_grow() {
    let placed = Scenario::new(&[web(4)], &[cpu_cluster("a", 8)])
        .commit()
        .manifests(&[web_with_field("schedulerName", "volcano", 4)]);
    assert_eq!(placed.clone().scaled(2).replicas(), "a=2");
    assert_eq!(placed.scaled(6).replicas(), "a=4 +2");
}
