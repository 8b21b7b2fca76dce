//! Stages, on the simulated fleet.

use skerry_model::rollout::RolloutPhase;

use crate::simulation::World;

const THREE_STAGES: &str =
    "rollout: {stages: [{clusters: {names: [c0]}}, {clusters: {names: [c1]}}]}";

#[test]
fn later_stages_get_nothing_while_the_first_ones_status_lags_or_is_bad() {
    let mut world = World::steady(3, THREE_STAGES);
    world.members[0].lag_until = world.now + 30;
    world.revise(0, false);
    for _ in 0..200 {
        world.tick();
        assert_eq!(world.revisions(), [2, 1, 1]);
    }
    assert_eq!(world.phase(), Some(RolloutPhase::Failed));
}

#[test]
fn no_more_than_max_concurrent_clusters_change_at_once_and_a_soak_is_waited_out() {
    let mut world = World::steady(
        6,
        "rollout: {stages: [{clusters: {names: [c0]}, soak: 5m}, {maxConcurrent: 40%}]}",
    );
    world.revise(0, true);
    world.run(55);
    assert_eq!(
        (world.revisions(), world.phase()),
        (vec![2, 1, 1, 1, 1, 1], Some(RolloutPhase::Soaking))
    );
    let mut most = 0;
    while world.phase().is_some() {
        world.tick();
        most = most.max(
            world
                .members
                .iter()
                .filter(|member| member.copies[0].is_updating(world.now))
                .count(),
        );
    }
    assert_eq!((most, world.revisions()), (2, vec![2; 6]));
}

#[test]
fn losing_the_first_stage_does_not_let_its_revision_through() {
    let mut world = World::steady(3, THREE_STAGES);
    world.revise(0, false);
    world.run(3);
    world.members[0].cut_until = i64::MAX;
    world.run(300);
    assert_eq!(
        (&world.revisions()[1..], world.phase()),
        (&[1, 1][..], Some(RolloutPhase::AwaitingApproval))
    );
    assert_eq!(
        world.members[1..]
            .iter()
            .map(|member| member.copies[0].ready(world.now))
            .sum::<usize>(),
        6
    );
}

#[test]
fn editing_the_policy_lets_no_revision_past_a_gate() {
    let rules = |rules| skerry_model::policy::PolicySpec::parse(crate::case::yaml(rules)).unwrap();
    let mut world = World::steady(
        3,
        "rollout: {stages: [{clusters: {names: [c0]}}, {clusters: {names: [c1]}}, {approval: true}]}",
    );
    world.revise(0, true);
    world.run(30);
    world.edit(0, |app| {
        app.policy =
            rules("rollout: {stages: [{clusters: {names: [c0, c1]}}, {approval: true}], rollbackOnFailure: true}")
    });
    world.run(30);
    assert_eq!(
        (world.revisions(), world.phase()),
        (vec![2, 2, 1], Some(RolloutPhase::AwaitingApproval))
    );

    world.revise(0, false);
    world.run(150);
    world.edit(0, |app| app.policy = rules("{}"));
    world.run(5);
    assert_eq!(
        (world.revisions(), world.phase()),
        (vec![1, 1, 1], Some(RolloutPhase::RolledBack))
    );
}

#[test]
fn a_canary_that_did_not_happen_holds_the_rollout_until_someone_approves() {
    let typo = "{clusters: {selector: {matchLabels: {tier: cannary}}}";
    for (stages, held, skipped) in [
        (format!("{typo}, soak: 1m, approval: true}}"), [1, 1, 1], 0),
        (format!("{typo}}}"), [1, 1, 1], 0),
        (
            format!("{{clusters: {{names: [c0]}}}}, {typo}, soak: 1m}}"),
            [2, 1, 1],
            1,
        ),
    ] {
        let mut world = World::steady(3, &format!("rollout: {{stages: [{stages}]}}"));
        world.revise(0, true);
        world.run(60);
        let standing = world.apps[0]
            .status
            .as_ref()
            .unwrap()
            .rollout
            .clone()
            .unwrap();
        assert_eq!(
            (world.revisions(), standing.phase),
            (held.to_vec(), RolloutPhase::AwaitingApproval),
            "{stages}"
        );
        assert_eq!(standing.skipped, [skipped]);
        crate::case::assert_says(
            &standing.message,
            &format!("stage {} has none of its clusters", skipped + 1),
        );

        world.edit(0, |app| {
            app.application.rollout_control.approved = Some((standing.revision, standing.stage))
        });
        world.run(60);
        assert_eq!((world.revisions(), world.phase()), (vec![2; 3], None));
    }
}

#[test]
fn an_empty_stage_with_no_gate_holds_nothing_once_a_canary_has_passed() {
    let mut world = World::steady(
        3,
        "rollout: {stages: [{clusters: {names: [c0]}}, {clusters: {names: [elsewhere]}}]}",
    );
    world.revise(0, true);
    world.run(60);
    assert_eq!((world.revisions(), world.phase()), (vec![2; 3], None));
}
