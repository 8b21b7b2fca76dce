//! Pods that depend on something which Skerry does not model.

use serde_json::{Value, json};

use crate::{case::*, world::STRATEGIES};

const FIELDS: [(&str, &str); 3] = [
    (
        "resourceClaims",
        "[{name: gpu, resourceClaimTemplateName: gpu}]",
    ),
    ("schedulerName", "volcano"),
    ("schedulingGates", "[{name: example.com/approval}]"),
];

fn setting(field: &str, value: &str, replicas: u32) -> Value {
    web(replicas).pod(&format!("{field}: {value}"))
}

fn assumed(workload: Value) -> Value {
    workload.with(
        "metadata.annotations",
        "{skerry.dev/assume-schedulable: 'true'}",
    )
}

#[test]
fn they_get_no_room_and_the_explanation_names_the_field_and_the_way_out() {
    for (field, value) in FIELDS {
        let fleet = [sized("a", 8), sized("b", 8).with("spec.elastic", "true")];
        let case = Case::new(&[setting(field, value, 2)], &fleet);
        assert_eq!(case.shares(), "+2");
        assert_says(
            case.why("a").1,
            &format!("its {field}, which Skerry does not model"),
        );
        assert_says(
            case.plan().explanation.notes.concat(),
            "annotate it with skerry.dev/assume-schedulable",
        );
    }
}

#[test]
fn the_annotation_gives_them_the_room_of_the_nodes_and_the_explanation_says_so() {
    for (field, value) in FIELDS {
        let case = Case::new(&[assumed(setting(field, value, 9))], &[sized("a", 8)]);
        assert_eq!(case.shares(), "a=8 +1");
        assert_says(
            case.plan().explanation.notes.concat(),
            &format!("sets {field}, which Skerry does not model"),
        );
        assert_eq!(case.manifests(&[setting(field, value, 9)]).shares(), "+9");
    }
}

#[test]
fn naming_the_default_scheduler_changes_nothing() {
    let case = Case::new(
        &[setting("schedulerName", "default-scheduler", 2)],
        &[sized("a", 8)],
    );
    assert_eq!(
        case.contents.workloads,
        Case::new(&[web(2)], &[]).contents.workloads
    );
    assert_eq!(case.shares(), "a=2");
}

/// A release that did not read these fields placed such a workload as it places a plain one.
#[test]
fn replicas_that_are_placed_keep_their_target_and_their_reservation() {
    let reservations = |case: &Case| {
        json!(Vec::from_iter(
            case.fleet
                .snapshots
                .values()
                .map(|site| site.reservations())
        ))
    };
    for strategy in STRATEGIES {
        let policy = format!("replicas: {{strategy: {strategy}}}");
        let before = Case::new(&[web(5)], &[sized("a", 8), sized("b", 6)])
            .policy(&policy)
            .commit();
        for (field, value) in FIELDS {
            for workload in [setting(field, value, 5), assumed(setting(field, value, 5))] {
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
    let placed = Case::new(&[web(4)], &[sized("a", 8)])
        .commit()
        .manifests(&[setting("schedulerName", "volcano", 4)]);
    assert_eq!(placed.clone().scaled(2).shares(), "a=2");
    assert_eq!(placed.scaled(6).shares(), "a=4 +2");
}
