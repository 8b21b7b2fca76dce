//! Judges a placement against the rules of a random scenario.
//!
//! It shares no code with the planner, and packs pods onto nodes by trying every way. A *hard* rule
//! may never be broken. A *soft* rule may be missed, as long as the planner reports a shortfall.

use std::collections::{BTreeMap, BTreeSet};

use crate::random_scenario::{Counts, Member, RandomScenario, Workload};

/// Says whether pods that request these CPUs fit on nodes that have these free CPUs.
pub fn pods_fit(mut pods: Vec<u32>, nodes: &[u32]) -> bool {
    pods.sort_unstable_by(|left, right| right.cmp(left));
    sorted_pods_fit(&pods, &mut nodes.to_vec())
}

/// Tries the first of `pods`, which are sorted from the largest down, on each node in turn.
fn sorted_pods_fit(pods: &[u32], nodes: &mut [u32]) -> bool {
    let Some((&pod, rest)) = pods.split_first() else {
        return true;
    };
    if rest.iter().all(|other| *other == pod) {
        let room: usize = nodes.iter().map(|free| (free / pod) as usize).sum();
        return room >= pods.len();
    }
    for index in 0..nodes.len() {
        if nodes[index] < pod {
            continue;
        }
        nodes[index] -= pod;
        let rest_fits = sorted_pods_fit(rest, nodes);
        nodes[index] += pod;
        if rest_fits {
            return true;
        }
    }
    false
}

/// Returns the CPU request of each pod that `counts` puts in the member at `index`.
pub fn pods_in(workloads: &[Workload], counts: &Counts, index: usize) -> Vec<u32> {
    let mut pods = Vec::new();
    for (workload, by_member) in workloads.iter().zip(counts) {
        pods.extend(vec![workload.cpu; by_member[index] as usize]);
    }
    pods
}

/// Names the first hard rule that `counts` breaks.
pub fn broken_hard_rule(random: &RandomScenario, counts: &Counts) -> Option<&'static str> {
    let used = used_members(counts);
    for &index in &used {
        let member = &random.members[index];
        if !is_eligible(member) {
            return Some("eligibility");
        }
        if !pods_fit(pods_in(&random.workloads, counts, index), &member.nodes) {
            return Some("room");
        }
        if let Some(max) = member.max
            && counts.iter().any(|by_member| by_member[index] > max)
        {
            return Some("max");
        }
        if random.together && counts.iter().any(|by_member| by_member[index] == 0) {
            return Some("together");
        }
    }
    if random
        .max_clusters
        .is_some_and(|max| used.len() > max as usize)
    {
        return Some("count.max");
    }
    for (workload, by_member) in random.workloads.iter().zip(counts) {
        let has_too_many = match random.strategy {
            "Duplicate" => by_member.iter().any(|count| *count > workload.replicas),
            _ => by_member.iter().sum::<u32>() > workload.replicas,
        };
        if has_too_many {
            return Some("the count asked for");
        }
    }
    None
}

/// Names the first soft rule that `counts` misses.
pub fn missed_soft_rule(random: &RandomScenario, counts: &Counts) -> Option<&'static str> {
    if used_members(counts).len() < random.min_clusters.max(1) as usize {
        return Some("count.min");
    }
    let mut workloads = random.workloads.iter().zip(counts);
    workloads.find_map(|(workload, by_member)| missed_by_workload(random, workload, by_member))
}

fn missed_by_workload(
    random: &RandomScenario,
    workload: &Workload,
    by_member: &[u32],
) -> Option<&'static str> {
    let members = || random.members.iter().zip(by_member.iter().copied());
    let mut by_region = BTreeMap::<u32, u32>::new();
    for (member, count) in members() {
        if count > 0 {
            *by_region.entry(member.region).or_default() += count;
        }
    }

    let is_all_placed = if random.strategy == "Duplicate" {
        let full_copy = |member: &Member| member.max.unwrap_or(u32::MAX).min(workload.replicas);
        !by_region.is_empty()
            && members().all(|(member, count)| count == 0 || count == full_copy(member))
    } else {
        by_member.iter().sum::<u32>() == workload.replicas
    };
    if !is_all_placed {
        return Some("all placed");
    }
    if by_region.len() < random.min_regions.unwrap_or(0) as usize {
        return Some("minGroups");
    }
    let skew = by_region.values().max().unwrap_or(&0) - by_region.values().min().unwrap_or(&0);
    if random.max_skew.is_some_and(|max_skew| skew > max_skew) {
        return Some("maxSkew");
    }
    for (member, count) in members() {
        if is_eligible(member) && count < member.min.min(workload.replicas) {
            return Some("min");
        }
    }
    None
}

/// Lists every way to give some or all of the only workload's replicas to the members without
/// breaking a hard rule.
pub fn every_placement(random: &RandomScenario) -> Vec<Counts> {
    let replicas = random.workloads[0].replicas;
    // Each entry has the counts of the members that have been considered so far.
    let mut prefixes: Vec<Vec<u32>> = vec![Vec::new()];
    for _ in &random.members {
        let mut longer = Vec::new();
        for prefix in &prefixes {
            let remaining = match random.strategy {
                "Duplicate" => replicas,
                _ => replicas - prefix.iter().sum::<u32>(),
            };
            for count in 0..=remaining {
                longer.push([prefix.as_slice(), &[count]].concat());
            }
        }
        prefixes = longer;
    }
    prefixes
        .into_iter()
        .map(|by_member| vec![by_member])
        .filter(|counts| broken_hard_rule(random, counts).is_none())
        .collect()
}

fn is_eligible(member: &Member) -> bool {
    member.ready && member.labelled && !member.tainted
}

/// Returns the indexes of the members that have a replica of any workload.
fn used_members(counts: &Counts) -> BTreeSet<usize> {
    let mut used = BTreeSet::new();
    for by_member in counts {
        used.extend((0..by_member.len()).filter(|&index| by_member[index] > 0));
    }
    used
}
