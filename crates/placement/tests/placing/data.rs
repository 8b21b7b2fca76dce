//! Custom resources that may hold data, and Secrets with values for some clusters, in a simulated fleet.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skerry_kinds::{accept::accept, cluster_values, contents, custom, data};
use skerry_model::{
    Digest, ObjectRef,
    application::{Revision, RevisionObject},
    assignment::{Assignment, Assignments},
    explanation::Rule,
    kind_rule::KindRules,
};
use skerry_placement::add_recorded_state;

use crate::case::*;

fn definition(kind: &str, subresources: Value) -> Value {
    let versions = json!([{"name": "v1", "subresources": subresources}]);
    let spec = json!({"group": "example.com", "names": {"kind": kind}, "versions": versions});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": kind.to_lowercase()}, "spec": spec})
}

/// With no count, its kind has no scale subresource.
fn database(members: Option<u32>) -> Vec<Value> {
    let scale = members.map_or(
        json!({}),
        |_| json!({"scale": {"specReplicasPath": ".spec.members"}}),
    );
    let database = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "db"}, "spec": {"members": members}});
    vec![definition("Database", scale), database]
}

fn fleet() -> Case {
    Case::new(&[web(1)], &["a", "b", "c"].map(roomy))
}

impl Case {
    /// `rule` is the fields of a KindRule for the database, if there is one.
    fn holding(mut self, objects: &[Value], rule: Option<&str>) -> Self {
        let rule = rule.map(|fields| {
            custom::parse_rule(yaml(&format!(
                "{{group: example.com, kind: Database, {fields}}}"
            )))
            .unwrap()
        });
        let rules = KindRules::from_iter(rule.map(|rule| (rule.name(), rule)));
        let json = Vec::from_iter(objects.iter().map(Value::to_string));
        let mut manifests = accept(&self.application.namespace, &json, false)
            .unwrap()
            .manifests;
        custom::resolve_workload_paths(&mut manifests, &rules, |_| Ok(None)).unwrap();
        self.contents = contents::gather(&manifests).unwrap();
        data::mark(&mut self.contents, &manifests, &rules);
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

    fn only(self, names: &str) -> Self {
        self.policy(&format!("clusters: {{names: [{names}]}}"))
    }

    fn homes(&self) -> String {
        let homes = self.plan().target.data_clusters.into_values().flatten();
        Vec::from_iter(homes.map(String::from)).join(" ")
    }
}

#[test]
fn a_kind_that_is_not_known_runs_whole_stays_and_names_the_rule_that_frees_it() {
    let objects = database(Some(3));
    assert_eq!(
        fleet().holding(&objects, None).plan().target.clusters.len(),
        1
    );
    let placed = fleet().only("a").holding(&objects, None).commit();
    let drained = placed.only("b, c");
    assert_eq!(drained.shares(), "a=3");
    assert_says(
        drained.shortfalls(),
        "a KindRule for Database.example.com with `stateless: true` frees it",
    );
    assert_says(
        drained.plan().explanation.notes.join(" "),
        "Database/db may hold data",
    );
    assert_eq!(
        drained
            .clone()
            .holding(&objects, Some("sum: [.status.x]"))
            .shares(),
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
                .holding(&objects, Some(rule))
                .plan()
                .target
                .clusters
                .len(),
            2,
            "{rule}"
        );
    }
}

#[test]
fn one_that_is_split_already_keeps_every_part() {
    let split = fleet()
        .only("a, b")
        .holding(&database(Some(4)), Some("stateless: true"))
        .commit();
    let pinned = split.clone().holding(&database(Some(4)), None);
    assert!(pinned.plan().target.has_same_placement(&split.previous));
    let drained = pinned.commit().only("b, c");
    assert_eq!(drained.shares(), "a=2 b=2");
    assert_says(drained.shortfalls(), "Database/db stays in a");
    assert_eq!(drained.clone().scaled(6).shares(), "a=3 b=3");
    assert_eq!(drained.scaled(0).commit().scaled(2).shares(), "a=1 b=1");
}

#[test]
fn one_at_no_replicas_is_not_copied() {
    assert_eq!(
        fleet()
            .holding(&database(Some(0)), None)
            .shares()
            .matches('=')
            .count(),
        1
    );
}

#[test]
fn one_with_no_count_is_not_copied_and_keeps_its_workloads_beside_it() {
    let objects = [database(None), vec![web(6)]].concat();
    assert_eq!(
        fleet().holding(&objects, None).plan().target.clusters.len(),
        1
    );
    assert_eq!(
        fleet()
            .holding(&database(None), None)
            .plan()
            .target
            .clusters
            .len(),
        1
    );
    assert_eq!(
        fleet().holding(&objects, Some("stateless: true")).shares(),
        "a=2 b=2 c=2"
    );

    let placed = fleet()
        .only("b")
        .holding(&objects, None)
        .commit()
        .holding(&objects, None);
    let drained = placed.clone().only("a, c");
    assert_eq!(
        (drained.shares(), drained.homes()),
        ("b=6".into(), "b".into())
    );
    assert_says(drained.shortfalls(), "Database/db stays in b");

    let apart = placed
        .clone()
        .policy("{clusters: {names: [a, c]}, replicas: {together: false}}");
    assert_eq!(
        (apart.shares(), apart.homes()),
        ("a=3 c=3".into(), "b".into())
    );
    let movable = placed
        .clone()
        .policy("{clusters: {names: [a]}, workloads: [{kind: Database, movable: true}]}");
    assert_eq!(
        (movable.shares(), movable.homes()),
        ("a=6".into(), "a".into())
    );

    let removed = placed.only("a, b").fleet(&[roomy("a")]);
    assert_eq!(
        (removed.shares(), removed.homes()),
        ("+6".into(), "b".into())
    );
    assert_says(removed.shortfalls(), "Database/db belongs in b");
}

#[test]
fn copies_are_made_only_on_request_and_then_none_is_deleted() {
    let copy =
        |names| format!("{{clusters: {{names: [{names}]}}, replicas: {{strategy: Duplicate}}}}");
    let copied = fleet().policy(&copy("a, b")).holding(&database(None), None);
    assert_eq!(copied.homes(), "a b");
    assert_eq!(
        copied
            .commit()
            .holding(&database(None), None)
            .policy(&copy("b, c"))
            .homes(),
        "a b c"
    );
}

#[test]
fn an_application_goes_only_where_each_secret_has_values() {
    let secret = |selector: &str| {
        let metadata = json!({"name": "db", "annotations": {"skerry.dev/clusters": selector}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": selector}})
    };
    let labelled = ["a", "b", "c"].map(|name| {
        let mut cluster = roomy(name);
        cluster["metadata"]["labels"] = json!({"site": name});
        cluster
    });
    let case = fleet()
        .fleet(&labelled)
        .holding(&[web(6), secret("site=a"), secret("site in (b, d)")], None);
    assert_eq!(
        case.plan().target.clusters,
        BTreeSet::from(["a", "b"].map(|name| name.parse().unwrap()))
    );
    assert_eq!(case.why("c").0, Rule::Values);
    assert_says(case.why("c").1, "Secret/db has no values for it");
}

#[test]
fn copies_that_were_made_before_a_kind_was_thought_to_hold_data_all_stay() {
    let objects = [database(None), vec![web(6)]].concat();
    let copied = fleet()
        .only("a, b")
        .holding(&objects, Some("stateless: true"))
        .commit();
    let mut pinned = copied.clone().holding(&objects, None);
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
    let drained = pinned.only("b, c");
    assert_eq!(
        (drained.shares(), drained.homes()),
        ("b=6".into(), "a b".into())
    );
}
