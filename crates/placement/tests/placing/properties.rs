//! What holds in every seeded world. `SKERRY_SEEDS` sets how many there are.

use crate::{
    checker::{broken, every_placement, missed, packs},
    world::World,
};

fn worlds(members: usize, shapes: usize, replicas: u32) -> impl Iterator<Item = World> {
    let seeds = std::env::var("SKERRY_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    (0..seeds).map(move |seed| World::new(seed, members, shapes, replicas))
}

#[test]
fn hard_rules_hold_replicas_are_conserved_and_every_miss_is_reported() {
    for world in worlds(6, 3, 10).chain(worlds(25, 1, 40)) {
        let target = world.case().plan().target;
        let counts = world.counts(&target);
        assert_eq!(broken(&world, &counts), None, "{counts:?} in {world:?}");
        for (share, shape) in target
            .workloads
            .values()
            .zip(&world.shapes)
            .filter(|_| world.strategy != "Duplicate")
        {
            assert_eq!(
                share.placed() + u64::from(share.unplaced),
                u64::from(shape.replicas),
                "{world:?}"
            );
        }
        let miss = missed(&world, &counts);
        assert!(
            miss.is_none() || !target.shortfalls.is_empty(),
            "{miss:?} is not reported: {counts:?} in {world:?}"
        );
    }
}

#[test]
fn a_decision_depends_on_no_order_and_planning_again_keeps_it() {
    // In world 1345, the fallback that spread calls for must join the copies and not replace one.
    for world in worlds(6, 3, 10)
        .chain(worlds(25, 1, 40))
        .chain([World::new(1345, 6, 3, 10)])
    {
        let first = world.case().commit();
        let (mut manifests, mut clusters) = (world.manifests("w"), world.clusters());
        manifests.reverse();
        clusters.reverse();
        let reordered = world.case().manifests(&manifests).fleet(&clusters);
        assert_eq!(
            reordered.plan().target,
            first.previous,
            "seed {}",
            world.seed
        );
        assert_eq!(first.plan().target, first.previous, "{world:?}");
    }
}

#[test]
fn scaling_one_workload_moves_it_one_way_and_nothing_else() {
    let mut compared = 0;
    for mut world in worlds(5, 2, 9).filter(|world| world.strategy != "KubeFed") {
        // With mixed pods on several nodes, what fits depends on a packing that is the member's scheduler's to choose.
        if world.seed % 2 == 0 {
            world
                .members
                .iter_mut()
                .for_each(|member| member.nodes = vec![member.nodes.iter().sum()]);
        } else {
            world.shapes.iter_mut().for_each(|shape| shape.cpu = 2);
        }
        let settled = world.case().commit();
        let (before, was) = (world.counts(&settled.previous), world.shapes[0].replicas);
        for replicas in [was - 1, was + 1, was / 2, was + 4]
            .into_iter()
            .filter(|replicas| *replicas > 0)
        {
            let mut scaled = world.clone();
            scaled.shapes[0].replicas = replicas;
            // `Duplicate` extends to any cluster that can hold a copy, and more can hold a smaller one.
            let extends = |then: u32| world.strategy == "Duplicate" && then == 0;
            let one_way = |row: &[u32]| {
                let mut pairs = row
                    .iter()
                    .zip(&before[0])
                    .filter(|(_, then)| !extends(**then));
                pairs.all(|(now, then)| {
                    if replicas > was {
                        now >= then
                    } else {
                        now <= then
                    }
                })
            };
            let mut alone = scaled.clone();
            alone.shapes.truncate(1);
            // The promise is for where the present clusters can meet every rule at the new count.
            let can_stay = every_placement(&alone).into_iter().any(|mut counts| {
                let same_clusters = counts[0]
                    .iter()
                    .zip(&before[0])
                    .all(|(now, then)| (*now > 0) == (*then > 0));
                counts.extend_from_slice(&before[1..]);
                same_clusters
                    && one_way(&counts[0])
                    && broken(&scaled, &counts)
                        .or(missed(&scaled, &counts))
                        .is_none()
            });
            if can_stay && settled.previous.shortfalls.is_empty() {
                let after = world.counts(&settled.clone().scaled(replicas).plan().target);
                let others_stay = after[1..] == before[1..] || world.strategy == "Duplicate";
                assert!(
                    one_way(&after[0]) && others_stay,
                    "{before:?} to {after:?} in {scaled:?}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 100, "only {compared} cases");
}

#[test]
fn room_is_spent_once_however_applications_come_and_grow() {
    // In world 825, laying the promises in order leaves gaps that the only complete packing needs.
    for world in worlds(4, 2, 6).chain([World::new(825, 4, 2, 6)]) {
        let (mut fleet, mut applications) = (world.case().fleet, Vec::new());
        for name in ["p", "q", "r"] {
            applications.push(world.case().named(name).manifests(&world.manifests(name)));
        }
        for (turn, a) in [0, 1, 0, 2, 1, 2].into_iter().enumerate() {
            let mut case = applications[a]
                .clone()
                .scaled(1 + (world.seed as u32 + 5 * turn as u32) % 7);
            case.fleet = fleet;
            applications[a] = case.commit();
            fleet = applications[a].fleet.clone();
            for (c, member) in world.members.iter().enumerate() {
                let rows = applications
                    .iter()
                    .flat_map(|case| world.counts(&case.previous).into_iter().zip(&world.shapes));
                let mut pods =
                    Vec::from_iter(rows.flat_map(|(row, shape)| vec![shape.cpu; row[c] as usize]));
                pods.sort_unstable_by(|a, b| b.cmp(a));
                assert!(
                    packs(&pods, &mut member.nodes.clone()),
                    "{pods:?} in c{c} at turn {turn} in {world:?}"
                );
            }
        }
    }
}

#[test]
fn brute_force_finds_no_placement_that_the_planner_missed() {
    let mut feasible = 0;
    for world in worlds(5, 1, 9) {
        let counts = world.counts(&world.case().plan().target);
        let all = every_placement(&world);
        if let Some(perfect) = all.iter().find(|counts| missed(&world, counts).is_none()) {
            // KubeFed's own planner can leave a min unmet, and the strategy is to give its numbers.
            let miss = missed(&world, &counts)
                .filter(|rule| (*rule, world.strategy) != ("min", "KubeFed"));
            assert_eq!(
                miss, None,
                "{counts:?}, although {perfect:?} meets every rule of {world:?}"
            );
            feasible += 1;
        }
        let most = all
            .iter()
            .map(|counts| counts[0].iter().sum::<u32>())
            .max()
            .unwrap();
        let placed = counts[0].iter().sum::<u32>();
        assert!(
            placed == most || world.strategy == "Duplicate",
            "{counts:?}, although {most} fit in {world:?}"
        );
    }
    assert!(feasible > 100, "only {feasible} cases");
}
