//! Tests which cluster labels an application reads, and which cluster changes affect it.

use serde_json::{Value, json};
use skerry_model::spec::{profile::Profile, revision::Revision};

use super::*;

fn cluster(labels: Value, spec: Value) -> Cluster {
    let time = "2026-01-01T00:00:00Z";
    let stored = json!({
        "name": "a", "labels": labels, "spec": spec, "server": "", "generation": 1,
        "createTime": time, "updateTime": time,
        "health": {"ready": true, "message": "", "since": time, "kubernetesVersion": ""},
    });
    serde_json::from_value(stored).unwrap()
}

fn selecting(key: &str) -> Value {
    json!({"selector": {"matchLabels": {key: "x"}}})
}

fn keys_of(policy: &PolicySpec) -> LabelKeys {
    LabelKeys::read_by(Some(policy), Profile::built_in(), &Revision::default(), &[])
}

#[test]
fn every_part_of_a_policy_that_reads_a_label_is_counted() {
    let policy = PolicySpec::parse(json!({
        "clusters": {
            "selector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]},
            "spread": [{"key": "b", "minGroups": 2}],
        },
        "fallbacks": [selecting("c")],
        "replicas": {"preferences": [{"clusters": selecting("d")}]},
        "workloads": [{"name": "web", "replicas": {"preferences": [{"clusters": selecting("e")}]}}],
        "overrides": [
            {
                "clusters": selecting("f"),
                "patch": {"data": {"x": "${cluster.labels.g} $${cluster.labels.quoted}"}},
            },
            {"registry": {"to": "${cluster.labels.h}.example"}},
        ],
        "rollout": {"stages": [{"clusters": selecting("i")}]},
    }));
    let keys: Vec<String> = keys_of(&policy.unwrap()).0.into_iter().collect();
    assert_eq!(keys, ["a", "b", "c", "d", "e", "f", "g", "h", "i"]);
    assert_eq!(keys_of(&PolicySpec::default()), LabelKeys::default());
}

#[test]
fn a_profile_reads_the_labels_that_its_rules_name() {
    let profile = Profile::try_from(json!({
        "predicates": [{
            "name": "Racked",
            "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}},
        }],
        "priorities": [
            {
                "name": "Cheap",
                "weight": 1,
                "argument": {"labelPreference": {"label": "cheap", "presence": true}},
            },
            {"name": "SelectorSpreadPriority", "weight": 1},
        ],
    }));
    let keys = LabelKeys::read_by(None, &profile.unwrap(), &Revision::default(), &[]);
    let keys: Vec<String> = keys.0.into_iter().collect();
    assert_eq!(keys, ["cheap", "rack", "region"]);
}

#[test]
fn a_label_affects_only_the_applications_that_read_it() {
    let policy = PolicySpec::parse(json!({"clusters": selecting("env")})).unwrap();
    let before = cluster(json!({"env": "x"}), json!({}));
    let with_team = cluster(json!({"env": "x", "team": "blue"}), json!({}));
    let without_env = cluster(json!({}), json!({}));
    let affects = |before, after, is_resident| {
        ClusterChange::new(Some(before), Some(after)).affects(
            Some(&policy),
            &keys_of(&policy),
            is_resident,
        )
    };
    assert!(!affects(&before, &with_team, true));
    assert!(affects(&before, &without_env, true));
    assert!(affects(&without_env, &before, false));
}

#[test]
fn any_other_change_affects_the_applications_that_are_in_the_cluster_or_may_use_it() {
    let policy = PolicySpec::parse(json!({"clusters": {"names": ["b"]}})).unwrap();
    let before = cluster(json!({}), json!({}));
    let tainted = cluster(json!({}), json!({"taints": [{"key": "x"}]}));
    let none = LabelKeys::default();
    for change in [
        ClusterChange::new(Some(&before), Some(&tainted)),
        ClusterChange::new(None, Some(&before)),
    ] {
        assert!(!change.affects(Some(&policy), &none, false));
        assert!(change.affects(Some(&policy), &none, true));
        assert!(change.affects(Some(&PolicySpec::default()), &none, false));
        assert!(change.affects(None, &none, false));
    }
}
