//! Judges counts against a world. It uses nothing of the planner's, and packs nodes by trying every way.

use std::collections::{BTreeMap, BTreeSet};

use crate::world::{Counts, Member, World};

/// Whether pods of these sizes, largest first, fit on nodes with these free CPUs.
pub fn packs(pods: &[u32], nodes: &mut [u32]) -> bool {
    let Some((&pod, rest)) = pods.split_first() else {
        return true;
    };
    if rest.iter().all(|other| *other == pod) {
        return nodes
            .iter()
            .map(|free| (free / pod) as usize)
            .sum::<usize>()
            >= pods.len();
    }
    (0..nodes.len()).any(|n| {
        nodes[n] >= pod && {
            nodes[n] -= pod;
            let fits = packs(rest, nodes);
            nodes[n] += pod;
            fits
        }
    })
}

fn is_eligible(member: &Member) -> bool {
    member.ready && member.labelled && !member.tainted
}

fn used(counts: &Counts) -> BTreeSet<usize> {
    counts
        .iter()
        .flat_map(|row| (0..row.len()).filter(|&c| row[c] > 0))
        .collect()
}

/// The first rule that no placement may break, and that these counts do.
pub fn broken(world: &World, counts: &Counts) -> Option<&'static str> {
    for c in used(counts) {
        let member = &world.members[c];
        let pods = world
            .shapes
            .iter()
            .zip(counts)
            .flat_map(|(shape, row)| vec![shape.cpu; row[c] as usize]);
        let mut pods = Vec::from_iter(pods);
        pods.sort_unstable_by(|a, b| b.cmp(a));
        let rules = [
            ("eligibility", is_eligible(member)),
            ("room", packs(&pods, &mut member.nodes.clone())),
            (
                "max",
                counts
                    .iter()
                    .all(|row| member.max.is_none_or(|max| row[c] <= max)),
            ),
            (
                "together",
                !world.together || counts.iter().all(|row| row[c] > 0),
            ),
        ];
        if let Some((rule, _)) = rules.into_iter().find(|(_, holds)| !holds) {
            return Some(rule);
        }
    }
    if world
        .most
        .is_some_and(|most| used(counts).len() > most as usize)
    {
        return Some("count.max");
    }
    let excess = world
        .shapes
        .iter()
        .zip(counts)
        .any(|(shape, row)| match world.strategy {
            "Duplicate" => row.iter().any(|count| *count > shape.replicas),
            _ => row.iter().sum::<u32>() > shape.replicas,
        });
    excess.then_some("the count asked for")
}

/// The first rule that may be missed if the planner says so, and that these counts miss.
pub fn missed(world: &World, counts: &Counts) -> Option<&'static str> {
    if used(counts).len() < world.fewest.max(1) as usize {
        return Some("count.min");
    }
    world.shapes.iter().zip(counts).find_map(|(shape, row)| {
        let mut regions = BTreeMap::<u32, u32>::new();
        for (member, count) in world
            .members
            .iter()
            .zip(row)
            .filter(|(_, count)| **count > 0)
        {
            *regions.entry(member.region).or_default() += count;
        }
        let skew = regions.values().max().unwrap_or(&0) - regions.values().min().unwrap_or(&0);
        let least = |member: &Member| {
            if is_eligible(member) {
                member.min.min(shape.replicas)
            } else {
                0
            }
        };
        let wanted = |(member, count): (&Member, &u32)| {
            *count == 0 || *count == member.max.unwrap_or(u32::MAX).min(shape.replicas)
        };
        let complete = match world.strategy {
            "Duplicate" => !regions.is_empty() && world.members.iter().zip(row).all(wanted),
            _ => row.iter().sum::<u32>() == shape.replicas,
        };
        let rules = [
            ("all placed", complete),
            (
                "minGroups",
                regions.len() >= world.groups.unwrap_or(0) as usize,
            ),
            ("maxSkew", skew <= world.skew.unwrap_or(u32::MAX)),
            (
                "min",
                world
                    .members
                    .iter()
                    .zip(row)
                    .all(|(member, count)| *count >= least(member)),
            ),
        ];
        rules
            .into_iter()
            .find(|(_, holds)| !holds)
            .map(|(rule, _)| rule)
    })
}

/// Every way to give the only workload's replicas, or fewer, to the members within the unbreakable rules.
pub fn every_placement(world: &World) -> Vec<Counts> {
    let total = world.shapes[0].replicas;
    let mut rows = vec![Vec::new()];
    for _ in &world.members {
        let extend = |row: &Vec<u32>| {
            let left = total
                - if world.strategy == "Duplicate" {
                    0
                } else {
                    row.iter().sum()
                };
            Vec::from_iter((0..=left).map(|count| [row.as_slice(), &[count]].concat()))
        };
        rows = rows.iter().flat_map(extend).collect();
    }
    rows.into_iter()
        .map(|row| vec![row])
        .filter(|counts| broken(world, counts).is_none())
        .collect()
}
