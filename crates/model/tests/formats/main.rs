//! Pins the formats that outlive a release: stored JSON, the marker on member objects, and the
//! JSON from which a policy's hash is made.
//!
//! Each fixture beside this file sets every field of its type, and `variants.json` lists every
//! variant of the stored enums. If a test here fails, an upgrade would misread the database or
//! rewrite the members. Keep the old spelling with `#[serde(rename)]`; do not change the fixture.

#![cfg(test)]

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use skerry_model::{
    Digest, Serial,
    access::{AuditEvent, Binding, Caller, Token},
    inventory::{InventoryKind, InventoryObject},
    kubernetes::{selector::Operator, taint::TaintEffect},
    observed::{
        status::{PendingRemovals, State, Status},
        track_record::RevisionOutcome,
    },
    plan::{
        explanation::{Explanation, Rule},
        marker::{self, ContentMarker, Marker, Owner},
        operation::OperationAction,
        placement::Placement,
        planning_failure::PlanningFailure,
        rollout::RolloutPhase,
        run::RunState,
        workload::{Reservation, WorkloadClass},
    },
    spec::{
        application::Application,
        cause::CauseKind,
        cluster::Cluster,
        credential::{Credential, Renewal},
        disruption_budget::BudgetLimit,
        hook::{Convention, DeletePolicy, HookEvent},
        policy::{BudgetScope, NearStrategy, OnDrift, Policy, PolicySpec, Strategy},
        restore::{ChoiceKind, Difference, DifferenceKind},
        revision::Revision,
        setting::Setting,
    },
};

/// Reads the JSON as a `T`, and checks that writing it gives the same JSON.
#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(stored: &str) {
    let value: T = serde_json::from_str(stored).unwrap();
    let written = serde_json::to_string(&value).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&written).unwrap(),
        serde_json::from_str::<Value>(stored).unwrap()
    );
}

/// The list that `variants.json` has for one enum, as JSON.
fn stored_variants(name: &str) -> String {
    let all: Value = serde_json::from_str(include_str!("variants.json")).unwrap();
    all[name].to_string()
}

#[test]
fn what_users_write_keeps_its_stored_form() {
    assert_round_trip::<Application>(include_str!("application.json"));
    assert_round_trip::<Revision>(include_str!("revision.json"));
    assert_round_trip::<Policy>(include_str!("policy.json"));
    assert_round_trip::<Cluster>(include_str!("cluster.json"));
    assert_round_trip::<Credential>(include_str!("credential.json"));
    assert_round_trip::<Vec<Setting>>(include_str!("settings.json"));
}

#[test]
fn access_records_keep_their_stored_form() {
    assert_round_trip::<Token>(include_str!("token.json"));
    assert_round_trip::<Binding>(include_str!("binding.json"));
    assert_round_trip::<Caller>(include_str!("caller.json"));
    assert_round_trip::<AuditEvent>(include_str!("audit_event.json"));
}

#[test]
fn what_the_planner_writes_keeps_its_stored_form() {
    assert_round_trip::<Placement>(include_str!("placement.json"));
    assert_round_trip::<Explanation>(include_str!("explanation.json"));
    assert_round_trip::<Reservation>(include_str!("reservation.json"));
    assert_round_trip::<PlanningFailure>(include_str!("planning_failure.json"));
    assert_round_trip::<Difference>(include_str!("difference.json"));
}

#[test]
fn a_status_keeps_its_stored_form() {
    assert_round_trip::<Status>(include_str!("status.json"));
}

#[test]
fn every_variant_keeps_its_stored_spelling() {
    assert_round_trip::<Vec<BudgetLimit>>(&stored_variants("BudgetLimit"));
    assert_round_trip::<Vec<BudgetScope>>(&stored_variants("BudgetScope"));
    assert_round_trip::<Vec<CauseKind>>(&stored_variants("CauseKind"));
    assert_round_trip::<Vec<ChoiceKind>>(&stored_variants("ChoiceKind"));
    assert_round_trip::<Vec<Convention>>(&stored_variants("Convention"));
    assert_round_trip::<Vec<DeletePolicy>>(&stored_variants("DeletePolicy"));
    assert_round_trip::<Vec<DifferenceKind>>(&stored_variants("DifferenceKind"));
    assert_round_trip::<Vec<HookEvent>>(&stored_variants("HookEvent"));
    assert_round_trip::<Vec<NearStrategy>>(&stored_variants("NearStrategy"));
    assert_round_trip::<Vec<OnDrift>>(&stored_variants("OnDrift"));
    assert_round_trip::<Vec<OperationAction>>(&stored_variants("OperationAction"));
    assert_round_trip::<Vec<Operator>>(&stored_variants("Operator"));
    assert_round_trip::<Vec<PendingRemovals>>(&stored_variants("PendingRemovals"));
    assert_round_trip::<Vec<Renewal>>(&stored_variants("Renewal"));
    assert_round_trip::<Vec<RevisionOutcome>>(&stored_variants("RevisionOutcome"));
    assert_round_trip::<Vec<RolloutPhase>>(&stored_variants("RolloutPhase"));
    assert_round_trip::<Vec<Rule>>(&stored_variants("Rule"));
    assert_round_trip::<Vec<RunState>>(&stored_variants("RunState"));
    assert_round_trip::<Vec<State>>(&stored_variants("State"));
    assert_round_trip::<Vec<Strategy>>(&stored_variants("Strategy"));
    assert_round_trip::<Vec<TaintEffect>>(&stored_variants("TaintEffect"));
    assert_round_trip::<Vec<WorkloadClass>>(&stored_variants("WorkloadClass"));
}

/// The planner hashes this text. One changed byte would divide every application afresh.
#[test]
fn the_text_that_a_policy_hash_is_made_from_is_frozen() {
    let policy: Policy = serde_json::from_str(include_str!("policy.json")).unwrap();
    let mut spec = policy.spec;
    spec.clusters.normalize();
    assert_eq!(
        json!(spec.clusters).to_string(),
        concat!(
            r#"{"count":{"max":3,"min":2},"exclude":["eu-3"],"minZones":2,"#,
            r#""names":["eu-1","eu-2"],"#,
            r#""near":{"provider":"aws","region":"eu-west-1","strategy":"MinimalDistance"},"#,
            r#""networks":["10.1.0.0/16"],"providers":["aws"],"#,
            r#""selector":{"matchExpressions":[{"key":"region","operator":"In","values":["eu"]},"#,
            r#"{"key":"tier","operator":"In","values":["prod"]}]},"#,
            r#""spread":[{"key":"region","maxSkew":1,"minGroups":2}],"#,
            r#""tolerations":[{"effect":"NoSchedule","key":"gpu","value":"yes"}]}"#,
        )
    );
    assert_eq!(
        json!(spec.replicas.preferences).to_string(),
        concat!(
            r#"[{"clusters":{"names":["eu-1"],"selector":{"matchLabels":{"app":"web"}}},"#,
            r#""max":9,"min":1,"weight":2}]"#,
        )
    );
}

/// Writing a field that is unset would change the hash of every existing policy.
#[test]
fn a_policy_writes_no_field_that_is_unset() {
    assert_round_trip::<PolicySpec>("{}");
    assert_round_trip::<PolicySpec>(
        r#"{
            "fallbacks": [
                {},
                {"near": {}, "tolerations": [{}], "spread": [{"key": "zone"}]},
                {"count": {"min": 2}},
                {"count": {"max": 2}}
            ],
            "replicas": {"preferences": [{}, {"clusters": {"names": ["eu-1"]}}]},
            "workloads": [{}],
            "overrides": [{}],
            "rollout": {"stages": [{}]}
        }"#,
    );
}

#[test]
fn the_content_marker_keeps_its_text() {
    let digest = Digest("0a1b".into());
    let text = |replicas, stamp| ContentMarker::new(&digest, replicas, stamp).0;
    assert_eq!(text(None, None), "0a1b");
    assert_eq!(text(Some(3), None), "0a1bx3");
    assert_eq!(text(None, Some(Serial(41))), "0a1b@41");
    assert_eq!(text(Some(3), Some(Serial(41))), "0a1bx3@41");
}

#[test]
fn the_marker_keeps_its_label_and_annotations() {
    let written = Marker {
        application: "shop/web".parse().unwrap(),
        serial: Serial(41),
        content: ContentMarker("0a1bx3".into()),
    };
    let mut annotations = BTreeMap::new();
    for (key, value) in written.annotations() {
        annotations.insert(key.to_owned(), value);
    }
    assert_eq!(
        json!(annotations),
        json!({
            "skerry.dev/application": "shop/web",
            "skerry.dev/assignment": "41",
            "skerry.dev/content": "0a1bx3",
        })
    );

    let labels = BTreeMap::from([("skerry.dev/installation".into(), "ours".into())]);
    assert_eq!(
        Owner::read("ours", &labels, &annotations),
        Owner::Application(written)
    );
    assert_eq!(marker::MANAGER, "skerry");
    assert_eq!(marker::OUTCOME_FINALIZER, "skerry.dev/outcome");
}

/// Checks that `name` spells each variant of an enum as `variants.json` does.
#[track_caller]
fn assert_names<T: DeserializeOwned>(enum_name: &str, name: fn(T) -> &'static str) {
    let stored = stored_variants(enum_name);
    let variants: Vec<T> = serde_json::from_str(&stored).unwrap();
    let names: Vec<&str> = variants.into_iter().map(name).collect();
    assert_eq!(json!(names).to_string(), stored);
}

#[test]
fn the_names_in_the_api_sql_metrics_and_messages_are_frozen() {
    assert_names("CauseKind", CauseKind::name);
    assert_names("Operator", Operator::name);
    assert_names("Rule", Rule::name);
    assert_names("State", State::name);
    assert_names("TaintEffect", TaintEffect::name);
}

/// Services of different releases exchange these names and keys during an upgrade.
#[test]
fn the_names_and_keys_of_inventory_kinds_are_frozen() {
    let mut spellings = Vec::new();
    for kind in InventoryKind::all() {
        let key = InventoryObject::key_of(kind, "shop", "x");
        spellings.push(format!(
            "{} {} {key}",
            kind.name(),
            kind.api_kind().api_version()
        ));
    }
    assert_eq!(spellings.len(), InventoryKind::COUNT);
    assert_eq!(
        spellings,
        [
            "Discovery v1 APIResourceList/shop/x",
            "Nodes v1 Node/shop/x",
            "Pods v1 Pod/shop/x",
            "Quotas v1 ResourceQuota/shop/x",
            "LimitRanges v1 LimitRange/shop/x",
            "Images v1 Image/shop/x",
            "Services v1 Service/shop/x",
            "ReplicaSets apps/v1 ReplicaSet/shop/x",
            "ReplicationControllers v1 ReplicationController/shop/x",
            "Claims v1 PersistentVolumeClaim/shop/x",
            "Volumes v1 PersistentVolume/shop/x",
            "StorageClasses storage.k8s.io/v1 StorageClass/shop/x",
            "CsiNodes storage.k8s.io/v1 CSINode/shop/x",
            "Namespaces v1 Namespace/shop/x",
            "RuntimeClasses node.k8s.io/v1 RuntimeClass/shop/x",
            "PriorityClasses scheduling.k8s.io/v1 PriorityClass/shop/x",
            "AdmissionPlugins skerry.dev/v1 AdmissionPlugin/shop/x",
        ]
    );
}
