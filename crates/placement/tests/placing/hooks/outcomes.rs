//! How each revision is recorded to have turned out.

use serde_json::Value;
use skerry_model::{
    RevisionNumber,
    track_record::RevisionOutcome::{self, Healthy, Unhealthy, Unproven},
};

use super::{fleet::Fleet, job};
use crate::case::{Patch, web};

fn version(replicas: u32, tag: &str) -> Value {
    web(replicas).with(
        "spec.template.spec.containers.0.image",
        &format!("main:{tag}"),
    )
}

fn outcomes(fleet: &Fleet) -> Vec<RevisionOutcome> {
    let record = &fleet.status.as_ref().unwrap().track_record;
    (1..)
        .map_while(|number| record.outcome(RevisionNumber(number)))
        .collect()
}

#[test]
fn a_revision_is_healthy_only_once_its_pods_have_been() {
    let mut fleet = Fleet::on("a, b");
    fleet.apply(&[version(2, "1")]);
    fleet.run();
    fleet.failing.insert("migrate".into());
    fleet.apply(&[version(2, "2"), job("migrate", "1")]);
    fleet.run();
    fleet.failing.clear();
    fleet.apply(&[version(2, "3")]);
    fleet.apply(&[version(2, "4")]);
    fleet.run();
    fleet.apply(&[version(0, "5")]);
    fleet.run();
    assert_eq!(
        outcomes(&fleet),
        [Healthy, Unhealthy, Unproven, Healthy, Unproven]
    );
}

#[test]
fn an_unreachable_cluster_gives_no_verdict_and_a_stage_that_waits_is_no_success() {
    let mut fleet = Fleet::on("a, b");
    fleet.apply(&[version(2, "1")]);
    fleet.run();
    fleet.member("b").is_cut_off = true;
    fleet.apply(&[version(2, "2")]);
    fleet.run();
    fleet.member("b").is_cut_off = false;
    fleet.run();
    fleet.allow(
        "a, b",
        "rollout: {stages: [{clusters: {names: [a]}}, {approval: true}]}",
    );
    fleet.apply(&[version(2, "3")]);
    fleet.run();
    assert_eq!(outcomes(&fleet), [Healthy, Healthy, Unproven]);
}
