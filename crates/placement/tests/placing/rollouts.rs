//! Tests the stages of a rollout on a simulated fleet.

use skerry_model::{plan::rollout::RolloutPhase, spec::policy::PolicySpec};

use crate::{
    scenario::{assert_contains, yaml},
    simulation::Simulation,
};

const THREE_STAGES: &str =
    "rollout: {stages: [{clusters: {names: [c0]}}, {clusters: {names: [c1]}}]}";

fn set_policy(fleet: &mut Simulation, policy: &str) {
    let app = &mut fleet.apps[0];
    app.policy = PolicySpec::parse(yaml(policy)).unwrap();
    app.record_edit(fleet.now);
}

#[test]
fn later_stages_get_nothing_while_the_first_ones_status_lags_or_is_bad() {
    let mut fleet = Simulation::steady(3, THREE_STAGES);
    fleet.members[0].watch_stale_until = fleet.now + 30;
    fleet.apps[0].release_broken_revision(fleet.now);
    for _ in 0..200 {
        fleet.tick();
        assert_eq!(fleet.revisions(), [2, 1, 1]);
    }
    assert_eq!(fleet.phase(), Some(RolloutPhase::Failed));
}

#[test]
fn no_more_than_max_concurrent_clusters_change_at_once_and_a_soak_is_waited_out() {
    let policy = "rollout: {stages: [{clusters: {names: [c0]}, soak: 5m}, {maxConcurrent: 40%}]}";
    let mut fleet = Simulation::steady(6, policy);
    fleet.apps[0].release_good_revision(fleet.now);
    fleet.run(55);
    assert_eq!(fleet.revisions(), [2, 1, 1, 1, 1, 1]);
    assert_eq!(fleet.phase(), Some(RolloutPhase::Soaking));

    let mut most_at_once = 0;
    while fleet.phase().is_some() {
        fleet.tick();
        let updating = fleet
            .members
            .iter()
            .filter(|member| member.copies[0].is_updating(fleet.now));
        most_at_once = most_at_once.max(updating.count());
    }
    assert_eq!(most_at_once, 2);
    assert_eq!(fleet.revisions(), [2; 6]);
}

#[test]
fn losing_the_first_stage_does_not_let_its_revision_through() {
    let mut fleet = Simulation::steady(3, THREE_STAGES);
    fleet.apps[0].release_broken_revision(fleet.now);
    fleet.run(3);
    fleet.members[0].unreachable_until = i64::MAX;
    fleet.run(300);
    assert_eq!(fleet.revisions()[1..], [1, 1]);
    assert_eq!(fleet.phase(), Some(RolloutPhase::AwaitingApproval));
    let remaining = fleet.members[1..].iter();
    let ready: usize = remaining
        .map(|member| member.copies[0].ready_pods(fleet.now))
        .sum();
    assert_eq!(ready, 6);
}

#[test]
fn editing_the_policy_lets_no_revision_past_a_gate() {
    let mut fleet = Simulation::steady(
        3,
        "rollout: {stages: [{clusters: {names: [c0]}}, {clusters: {names: [c1]}}, \
         {approval: true}]}",
    );
    fleet.apps[0].release_good_revision(fleet.now);
    fleet.run(30);
    set_policy(
        &mut fleet,
        "rollout: {stages: [{clusters: {names: [c0, c1]}}, {approval: true}], \
         rollbackOnFailure: true}",
    );
    fleet.run(30);
    assert_eq!(fleet.revisions(), [2, 2, 1]);
    assert_eq!(fleet.phase(), Some(RolloutPhase::AwaitingApproval));

    fleet.apps[0].release_broken_revision(fleet.now);
    fleet.run(150);
    set_policy(&mut fleet, "{}");
    fleet.run(5);
    assert_eq!(fleet.revisions(), [1, 1, 1]);
    assert_eq!(fleet.phase(), Some(RolloutPhase::RolledBack));
}

#[test]
fn a_canary_that_did_not_happen_holds_the_rollout_until_someone_approves() {
    let typo = "{clusters: {selector: {matchLabels: {tier: cannary}}}";
    for (stages, revisions, skipped) in [
        (format!("{typo}, soak: 1m, approval: true}}"), [1, 1, 1], 0),
        (format!("{typo}}}"), [1, 1, 1], 0),
        (
            format!("{{clusters: {{names: [c0]}}}}, {typo}, soak: 1m}}"),
            [2, 1, 1],
            1,
        ),
    ] {
        let mut fleet = Simulation::steady(3, &format!("rollout: {{stages: [{stages}]}}"));
        fleet.apps[0].release_good_revision(fleet.now);
        fleet.run(60);
        let status = fleet.apps[0].status.as_ref().unwrap();
        let rollout = status.rollout.as_ref().unwrap();
        assert_eq!(fleet.revisions(), revisions, "{stages}");
        assert_eq!(rollout.phase, RolloutPhase::AwaitingApproval, "{stages}");
        assert_eq!(rollout.skipped, [skipped]);
        assert_contains(
            &rollout.message,
            &format!("stage {} has none of its clusters", skipped + 1),
        );

        fleet.apps[0].approve_rollout(fleet.now);
        fleet.run(60);
        assert_eq!(fleet.revisions(), [2; 3]);
        assert_eq!(fleet.phase(), None);
    }
}

#[test]
fn an_empty_stage_with_no_gate_holds_nothing_once_a_canary_has_passed() {
    let policy = "rollout: {stages: [{clusters: {names: [c0]}}, {clusters: {names: [elsewhere]}}]}";
    let mut fleet = Simulation::steady(3, policy);
    fleet.apps[0].release_good_revision(fleet.now);
    fleet.run(60);
    assert_eq!(fleet.revisions(), [2; 3]);
    assert_eq!(fleet.phase(), None);
}
