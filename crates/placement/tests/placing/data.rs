//! Tests the placement of custom resources that may hold data, and of Secrets that have values for
//! some clusters only.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skerry_kinds::{
    accept::{accept, custom_workloads, kind_rule},
    contents::{self, stateful},
    manifest::cluster_values,
};
use skerry_model::{
    Digest, ObjectRef,
    plan::{assignment::Assignment, explanation::Rule, placement::Assignments},
    spec::{
        kind_rule::KindRules,
        revision::{Revision, RevisionObject},
    },
};
use skerry_placement::add_recorded_state;

use crate::scenario::*;

/// Returns the CRD of a kind in the group example.com.
fn definition(kind: &str, subresources: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.to_lowercase()},
        "spec": {
            "group": "example.com",
            "names": {"kind": kind},
            "versions": [{"name": "v1", "subresources": subresources}],
        },
    })
}

/// Returns a Database and its CRD. The CRD has a scale subresource only if `members` is given.
fn database(members: Option<u32>) -> Vec<Value> {
    let subresources = match members {
        Some(_) => json!({"scale": {"specReplicasPath": ".spec.members"}}),
        None => json!({}),
    };
    let database = json!({
        "apiVersion": "example.com/v1",
        "kind": "Database",
        "metadata": {"name": "db"},
        "spec": {"members": members},
    });
    vec![definition("Database", subresources), database]
}

fn three_clusters() -> Scenario {
    Scenario::new(&[web(1)], &["a", "b", "c"].map(unlimited_cluster))
}

impl Scenario {
    /// Replaces the manifests, and reads them as the planner service does. `rule` has the fields of
    /// a KindRule for Database, if there is one.
    fn with_objects(mut self, objects: &[Value], rule: Option<&str>) -> Self {
        let mut rules = KindRules::default();
        if let Some(fields) = rule {
            let document = yaml(&format!("{{group: example.com, kind: Database, {fields}}}"));
            let rule = kind_rule::parse_rule(document).unwrap();
            rules.insert(rule.name(), rule);
        }
        let json: Vec<String> = objects.iter().map(Value::to_string).collect();
        let mut manifests = accept(&self.application.namespace, &json, false)
            .unwrap()
            .manifests;
        custom_workloads::resolve_workload_paths(&mut manifests, &rules, |_| Ok(None)).unwrap();
        self.contents = contents::gather(&manifests).unwrap();
        stateful::record_presumed(&mut self.contents, &manifests, &rules);
        cluster_values::record_missing_values(
            &mut self.contents,
            &manifests,
            self.fleet.clusters(),
        );
        add_recorded_state(
            &mut self.contents,
            &Revision::default(),
            &self.previous,
            &Default::default(),
        );
        self
    }

    /// Sets a policy that allows only these comma-separated clusters.
    fn only_in(self, names: &str) -> Self {
        self.policy(&format!("clusters: {{names: [{names}]}}"))
    }

    /// Lists the clusters that the plan puts the data in, as in "a b".
    fn data_clusters(&self) -> String {
        let clusters = self.plan().target.data_clusters.into_values().flatten();
        let names: Vec<String> = clusters.map(String::from).collect();
        names.join(" ")
    }

    /// Counts the clusters in the planned target.
    fn cluster_count(&self) -> usize {
        self.plan().target.clusters.len()
    }
}

#[test]
fn a_kind_that_is_not_known_runs_whole_stays_and_names_the_rule_that_frees_it() {
    let objects = database(Some(3));
    assert_eq!(
        three_clusters()
            .with_objects(&objects, None)
            .cluster_count(),
        1
    );
    let placed = three_clusters()
        .only_in("a")
        .with_objects(&objects, None)
        .commit();
    let drained = placed.only_in("b, c");
    assert_eq!(drained.replicas(), "a=3");
    assert_contains(
        drained.shortfalls(),
        "a KindRule for Database.example.com with `stateless: true` frees it",
    );
    assert_contains(
        drained.plan().explanation.notes.join(" "),
        "Database/db may hold data",
    );
    assert_eq!(
        drained
            .clone()
            .with_objects(&objects, Some("sum: [.status.x]"))
            .replicas(),
        "a=3"
    );
    for rule in [
        "stateless: true",
        "stateful: false",
        "replicasPath: .spec.members",
    ] {
        assert_eq!(
            drained
                .clone()
                .with_objects(&objects, Some(rule))
                .cluster_count(),
            2,
            "{rule}"
        );
    }
}

#[test]
fn one_that_is_split_already_keeps_every_part() {
    let split = three_clusters()
        .only_in("a, b")
        .with_objects(&database(Some(4)), Some("stateless: true"))
        .commit();
    let pinned = split.clone().with_objects(&database(Some(4)), None);
    assert!(pinned.plan().target.has_same_placement(&split.previous));
    let drained = pinned.commit().only_in("b, c");
    assert_eq!(drained.replicas(), "a=2 b=2");
    assert_contains(drained.shortfalls(), "Database/db stays in a");
    assert_eq!(drained.clone().scaled(6).replicas(), "a=3 b=3");
    assert_eq!(drained.scaled(0).commit().scaled(2).replicas(), "a=1 b=1");
}

#[test]
fn one_at_no_replicas_is_not_copied() {
    assert_eq!(
        three_clusters()
            .with_objects(&database(Some(0)), None)
            .replicas()
            .matches('=')
            .count(),
        1
    );
}

#[test]
fn one_with_no_count_is_not_copied_and_keeps_its_workloads_beside_it() {
    let objects = [database(None), vec![web(6)]].concat();
    assert_eq!(
        three_clusters()
            .with_objects(&objects, None)
            .cluster_count(),
        1
    );
    assert_eq!(
        three_clusters()
            .with_objects(&database(None), None)
            .cluster_count(),
        1
    );
    assert_eq!(
        three_clusters()
            .with_objects(&objects, Some("stateless: true"))
            .replicas(),
        "a=2 b=2 c=2"
    );

    let placed = three_clusters()
        .only_in("b")
        .with_objects(&objects, None)
        .commit()
        .with_objects(&objects, None);
    let drained = placed.clone().only_in("a, c");
    assert_eq!(
        (drained.replicas(), drained.data_clusters()),
        ("b=6".into(), "b".into())
    );
    assert_contains(drained.shortfalls(), "Database/db stays in b");

    let apart = placed
        .clone()
        .policy("{clusters: {names: [a, c]}, replicas: {together: false}}");
    assert_eq!(
        (apart.replicas(), apart.data_clusters()),
        ("a=3 c=3".into(), "b".into())
    );
    let movable = placed
        .clone()
        .policy("{clusters: {names: [a]}, workloads: [{kind: Database, movable: true}]}");
    assert_eq!(
        (movable.replicas(), movable.data_clusters()),
        ("a=6".into(), "a".into())
    );

    let removed = placed.only_in("a, b").fleet(&[unlimited_cluster("a")]);
    assert_eq!(
        (removed.replicas(), removed.data_clusters()),
        ("+6".into(), "b".into())
    );
    assert_contains(removed.shortfalls(), "Database/db belongs in b");
}

#[test]
fn copies_are_made_only_on_request_and_then_none_is_deleted() {
    let copy =
        |names| format!("{{clusters: {{names: [{names}]}}, replicas: {{strategy: Duplicate}}}}");
    let copied = three_clusters()
        .policy(&copy("a, b"))
        .with_objects(&database(None), None);
    assert_eq!(copied.data_clusters(), "a b");
    assert_eq!(
        copied
            .commit()
            .with_objects(&database(None), None)
            .policy(&copy("b, c"))
            .data_clusters(),
        "a b c"
    );
}

#[test]
fn an_application_goes_only_where_each_secret_has_values() {
    let secret = |selector: &str| {
        let metadata = json!({"name": "db", "annotations": {"skerry.dev/clusters": selector}});
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "stringData": {"password": selector},
        })
    };
    let labelled = ["a", "b", "c"].map(|name| {
        let mut cluster = unlimited_cluster(name);
        cluster["metadata"]["labels"] = json!({"site": name});
        cluster
    });
    let scenario = three_clusters()
        .fleet(&labelled)
        .with_objects(&[web(6), secret("site=a"), secret("site in (b, d)")], None);
    assert_eq!(
        scenario.plan().target.clusters,
        BTreeSet::from(["a", "b"].map(|name| name.parse().unwrap()))
    );
    assert_eq!(scenario.verdict("c").rule, Rule::Values);
    assert_contains(
        scenario.verdict("c").message,
        "Secret/db has no values for it",
    );
}

#[test]
fn copies_that_were_made_before_a_kind_was_thought_to_hold_data_all_stay() {
    let objects = [database(None), vec![web(6)]].concat();
    let copied = three_clusters()
        .only_in("a, b")
        .with_objects(&objects, Some("stateless: true"))
        .commit();
    let mut pinned = copied.clone().with_objects(&objects, None);
    let key = pinned.contents.data.keys().next().unwrap().clone();
    let entry = RevisionObject::new(
        ObjectRef {
            key,
            version: "v1".into(),
        },
        Digest("d".into()),
    );
    let revision = Revision {
        objects: [entry].into(),
        ..Revision::default()
    };
    let assignment = Assignment {
        revision: Some(revision.number),
        ..Assignment::default()
    };
    let clusters = copied
        .previous
        .clusters
        .iter()
        .map(|name| (name.clone(), assignment.clone()))
        .collect();
    let assignments = Assignments {
        revisions: vec![revision.clone()],
        clusters,
        ..Assignments::default()
    };
    add_recorded_state(
        &mut pinned.contents,
        &revision,
        &copied.previous,
        &assignments,
    );
    assert!(pinned.plan().target.has_same_placement(&copied.previous));
    let drained = pinned.only_in("b, c");
    assert_eq!(
        (drained.replicas(), drained.data_clusters()),
        ("b=6".into(), "a b".into())
    );
}
