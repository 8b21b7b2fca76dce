//! Tests the outcome that an application's status records for each of its revisions.

use serde_json::Value;
use skerry_model::{
    RevisionNumber,
    observed::track_record::RevisionOutcome::{self, Healthy, Unhealthy, Unproven},
};

use super::{fleet::TestFleet, job};
use crate::scenario::{Patch, web};

/// Returns the Deployment `web` with an image of this `tag`.
fn web_at(replicas: u32, tag: &str) -> Value {
    web(replicas).with(
        "spec.template.spec.containers.0.image",
        &format!("main:{tag}"),
    )
}

/// Returns the recorded outcome of each revision, oldest first.
fn outcomes(fleet: &TestFleet) -> Vec<RevisionOutcome> {
    let record = &fleet.status.as_ref().unwrap().track_record;
    (1..)
        .map_while(|number| record.outcome(RevisionNumber(number)))
        .collect()
}

#[test]
fn a_revision_is_healthy_only_once_its_pods_have_been() {
    let mut fleet = TestFleet::on("a, b");
    fleet.apply(&[web_at(2, "1")]);
    fleet.run();
    fleet.failing.insert("migrate".into());
    fleet.apply(&[web_at(2, "2"), job("migrate", "1")]);
    fleet.run();
    fleet.failing.clear();
    fleet.apply(&[web_at(2, "3")]);
    fleet.apply(&[web_at(2, "4")]);
    fleet.run();
    fleet.apply(&[web_at(0, "5")]);
    fleet.run();
    assert_eq!(
        outcomes(&fleet),
        [Healthy, Unhealthy, Unproven, Healthy, Unproven]
    );
}

#[test]
fn an_unreachable_cluster_gives_no_verdict_and_a_stage_that_waits_is_no_success() {
    let mut fleet = TestFleet::on("a, b");
    fleet.apply(&[web_at(2, "1")]);
    fleet.run();
    fleet.member("b").is_unreachable = true;
    fleet.apply(&[web_at(2, "2")]);
    fleet.run();
    fleet.member("b").is_unreachable = false;
    fleet.run();
    fleet.set_policy(
        "a, b",
        "rollout: {stages: [{clusters: {names: [a]}}, {approval: true}]}",
    );
    fleet.apply(&[web_at(2, "3")]);
    fleet.run();
    assert_eq!(outcomes(&fleet), [Healthy, Healthy, Unproven]);
}
