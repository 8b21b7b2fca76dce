//! Tests that a Job which is not a hook runs once, and that its outcome outlasts it.

use skerry_model::observed::status::State;

use super::{config_map, fleet::TestFleet, helm_hook, job};
use crate::scenario::{assert_contains, web};

#[test]
fn a_failure_outlasts_the_job_and_its_cluster() {
    let mut fleet = TestFleet::on("a");
    fleet.failing.insert("migrate".into());
    fleet.apply(&[web(2), job("migrate", "1")]);
    assert_eq!(fleet.run(), "a+web a+migrate");
    assert_eq!(fleet.member("a").objects.len(), 1);
    assert_eq!(fleet.state(), State::Failed);
    fleet.set_policy("b", "");
    assert_eq!(fleet.run(), "b+web a-web");
    assert_eq!(
        (fleet.state(), fleet.message()),
        (State::Failed, "Job/migrate: a: it broke")
    );
}

#[test]
fn a_finished_job_pins_nothing_and_does_not_run_again_even_if_it_is_movable() {
    for policy in ["", "workloads: [{kind: Job, movable: true}]"] {
        for objects in [
            [web(2), job("migrate", "1")],
            [config_map("web", ""), job("migrate", "1")],
        ] {
            let mut fleet = TestFleet::on("a");
            fleet.set_policy("a", policy);
            fleet.apply(&objects);
            fleet.run();
            fleet.set_policy("b", policy);
            let log = fleet.run();
            assert!(log == "b+web a-web" || log == "a-web b+web", "{log}");
            assert_eq!(fleet.state(), State::Ready);
            assert_eq!(fleet.assignments().clusters.len(), 1);
        }
    }
}

#[test]
fn a_rollback_does_not_run_a_job_again_but_an_apply_of_its_manifest_does() {
    let mut fleet = TestFleet::on("a");
    for version in ["1", "2"] {
        fleet.apply(&[web(1), job("migrate", version)]);
        assert_contains(fleet.run(), "a+migrate");
    }
    fleet.roll_back_to(1);
    assert_eq!(fleet.run(), "");
    assert_eq!(fleet.state(), State::Ready);
    fleet.apply(&[web(1), job("migrate", "2")]);
    assert_eq!(fleet.run(), "a+migrate");
}

#[test]
fn a_job_that_is_replaced_before_its_start_is_reported_does_not_run_again_in_a_rollback() {
    let mut fleet = TestFleet::on("a");
    fleet.apply(&[web(1), job("migrate", "1")]);
    fleet.plan();
    fleet.reconcile(&"a".parse().unwrap());
    assert_contains(fleet.take_log(), "a+migrate");

    fleet.apply(&[web(1), job("migrate", "2")]);
    assert_eq!(fleet.run(), "a+migrate");
    fleet.roll_back_to(1);
    assert_eq!(fleet.run(), "");
    fleet.apply(&[web(1), job("migrate", "3")]);
    assert_eq!(fleet.run(), "a+migrate");
}

#[test]
fn a_job_runs_in_a_cluster_of_the_earliest_stage() {
    let first_stage = |name| format!("rollout: {{stages: [{{clusters: {{names: [{name}]}}}}]}}");
    let mut fleet = TestFleet::on("a, b, c");
    for (version, cluster) in [("1", "c"), ("2", "a"), ("3", "b")] {
        fleet.set_policy("a, b, c", &first_stage(cluster));
        fleet.apply(&[web(3), job("migrate", version)]);
        let log = fleet.run();
        let runs: Vec<&str> = log
            .split(' ')
            .filter(|entry| entry.ends_with("+migrate"))
            .collect();
        assert_eq!(runs, [format!("{cluster}+migrate")]);
    }
}

#[test]
fn an_end_that_was_not_seen_is_unknown_and_is_not_repeated() {
    let mut fleet = TestFleet::on("a");
    fleet.apply(&[job("migrate", "1")]);
    assert_eq!(fleet.run_for(2), "a+migrate");
    fleet.member("a").objects.clear();
    assert_eq!(fleet.run(), "");
    assert_eq!(fleet.state(), State::Unknown);
}

#[test]
fn a_job_of_which_the_first_release_stored_only_the_start_is_not_made_again() {
    let mut fleet = TestFleet::on("a");
    fleet.apply(&[web(1), job("migrate", "1")]);
    fleet.run();
    let placement = fleet.placement.as_mut().unwrap();
    placement.assignments.jobs.clear();
    for assignment in placement.assignments.clusters.values_mut() {
        assignment.runs.clear();
    }
    let before = (placement.assignments.serial, placement.decision.number);
    assert_eq!(fleet.run(), "");
    assert_eq!(fleet.state(), State::Applied);
    let placement = fleet.placement.unwrap();
    assert_eq!(
        (placement.assignments.serial, placement.decision.number),
        before
    );
}

#[test]
fn a_job_that_the_first_release_took_for_no_hook_stops_counting_once_it_is_one() {
    let objects = [web(1), helm_hook("prepare", "pre-install")];
    let mut fleet = TestFleet::on("a");
    fleet.failing.insert("prepare".into());
    fleet.apply_without_reading_hooks(&objects);
    fleet.run();
    assert_eq!(fleet.state(), State::Failed);
    fleet.apply(&objects);
    assert_eq!(fleet.run(), "");
    assert_eq!(fleet.state(), State::Ready);
}
