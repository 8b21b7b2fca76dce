//! Checks the table of kinds against a list of the kinds that an API server serves.

use super::*;

// When k8s-openapi moves to another version of Kubernetes this stops compiling, until there is a
// list for that version.
k8s_openapi::k8s_if_1_34! {
    const SERVED: &str = include_str!("served-1.34.txt");
}

/// One line of the list of served kinds.
struct ServedKind {
    group: &'static str,
    kind: &'static str,
    cluster_scoped: bool,
    has_status: bool,
}

fn served() -> Vec<ServedKind> {
    let mut served = Vec::new();
    for line in SERVED.lines().filter(|line| !line.starts_with('#')) {
        let columns: Vec<_> = line.split(' ').collect();
        let (group, kind) = columns[0].split_once('/').unwrap();
        served.push(ServedKind {
            group,
            kind,
            cluster_scoped: columns[1] == "Cluster",
            has_status: columns[2] == "status",
        });
    }
    served
}

#[test]
fn the_table_lists_exactly_the_served_kinds_in_their_scopes() {
    for ServedKind {
        group,
        kind,
        cluster_scoped,
        ..
    } in served()
    {
        assert!(!lookup(group, kind).is_custom(), "{kind} has no row");
        assert_eq!(lookup(group, kind).cluster_scoped, cluster_scoped, "{kind}");
    }
    assert_eq!(KINDS.len(), served().len());
}

#[test]
fn every_served_kind_with_a_status_has_a_health_check_or_says_why_not() {
    for ServedKind {
        group,
        kind,
        has_status,
        ..
    } in served()
    {
        let row = lookup(group, kind);
        match row.health {
            HealthCheck::NoStatus => assert!(!has_status, "{kind} has a status"),
            HealthCheck::Custom => panic!("{kind} has no row"),
            HealthCheck::StatusWithoutHealth => {}
            HealthCheck::Status(_) => assert!(
                has_status && !row.has_no_status,
                "the status of {kind} is never seen"
            ),
        }
    }
}
