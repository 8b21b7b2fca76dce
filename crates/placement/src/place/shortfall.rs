//! Says what the policy asks for and the target does not give.
//!
//! The words are stored with the placement, so they leave out whatever changes from moment to moment, such as room.

use skerry_model::{
    ClusterName, ObjectKey,
    explanation::{Explanation, Rule},
    policy::Strategy,
    text,
};

use super::{problem::Outcome, round::SchedulingCycle};

impl SchedulingCycle<'_> {
    pub(super) fn shortfalls(&self, units: &[Outcome], explanation: &Explanation) -> Vec<String> {
        let mut all = Vec::new();
        let (wanted, used) = (
            self.policy.clusters.count.min as usize,
            self.target.clusters.len(),
        );
        if used == 0 {
            for terms in &self.workload_policies {
                all.extend(
                    terms
                        .home()
                        .map(|home| self.lost_home(&terms.workload.key, home)),
                );
            }
            all.extend(self.lost_data());
            let said =
                explanation.count_by_rule().contains_key(&Rule::NotNeeded) && !all.is_empty();
            all.extend((!said).then(|| {
                format!(
                    "no cluster can take it: {}{}",
                    explanation.summary(),
                    example(explanation)
                )
            }));
            return all;
        }
        all.extend(self.lost_data());
        for unit in units {
            (0..unit.members.len()).for_each(|m| self.of_workload(unit, m, explanation, &mut all));
            self.of_spreads(unit, &mut all);
            if let [w] = unit.members[..]
                && used >= wanted
                && (1..unit.problem.fewest).contains(&unit.choice.set.len())
            {
                let (label, reach) = (
                    self.workload_policies[w].workload.key.label(),
                    unit.choice.set.len(),
                );
                all.push(format!(
                    "count.min is {wanted}, and {label} is in {}",
                    text::count(reach, "cluster")
                ));
            }
        }
        if used < wanted {
            all.push(format!(
                "count.min is {wanted}, and it is in {}: {}{}",
                text::count(used, "cluster"),
                units
                    .first()
                    .and_then(|unit| self.confinement(unit))
                    .unwrap_or_default(),
                explanation.summary()
            ));
        }
        for stage in self.candidates.iter().filter(|stage| {
            stage.forbidden && self.target.clusters.contains(&stage.snapshot.cluster.name)
        }) {
            let name = &stage.snapshot.cluster.name;
            let held = self.kept_in(name);
            let why = stage
                .obstacle
                .as_ref()
                .map_or("", |obstacle| &obstacle.message);
            let objects = text::list_up_to(held.iter().map(|key| key.label()), 3);
            all.push(format!(
                "{objects} stays in {name} although {why}; to let it leave, {}",
                self.remedy(&held)
            ));
        }
        all
    }

    fn lost_home(&self, key: &ObjectKey, home: &ClusterName) -> String {
        let remedy = self.remedy(&[key]);
        format!(
            "{} belongs in {home}, which cannot take it; to start it elsewhere without its data, {remedy}",
            key.label()
        )
    }

    /// For the custom resources all of whose clusters have left the fleet.
    fn lost_data(&self) -> Vec<String> {
        let mut all = Vec::new();
        for (key, homes) in &self.pinned {
            if let Some(home) = homes.first()
                && self
                    .target
                    .data_clusters
                    .get(*key)
                    .unwrap_or(homes)
                    .iter()
                    .all(|name| self.stage(name).is_none())
            {
                all.push(self.lost_home(key, home));
            }
        }
        all.truncate(3);
        all
    }

    /// Names the workload that keeps a unit out of more clusters.
    fn confinement(&self, unit: &Outcome) -> Option<String> {
        let (most, w) = self
            .narrowest(&unit.members)
            .filter(|(most, _)| *most <= unit.choice.set.len())?;
        let why = match &self.workload_policies[w] {
            terms if terms.whole => "runs whole".into(),
            terms if terms.autoscaler.is_some() => format!("has a minReplicas of {most}"),
            _ => format!("has {}", text::count(most, "replica")),
        };
        let others = if unit.members.len() > 1 {
            ", and the workloads run together"
        } else {
            ""
        };
        Some(format!(
            "{} {why}{others}; ",
            self.workload_policies[w].workload.key.label()
        ))
    }

    fn of_workload(
        &self,
        unit: &Outcome,
        m: usize,
        explanation: &Explanation,
        all: &mut Vec<String>,
    ) {
        let (terms, offers) = (
            &self.workload_policies[unit.members[m]],
            &unit.problem.demands[m].offers,
        );
        let (label, share) = (
            terms.workload.key.label(),
            &self.target.workloads[&terms.workload.key],
        );
        let stage = |c: usize| &self.candidates[unit.candidate_indexes[c]];
        let name = |c: usize| stage(c).snapshot.cluster.name.as_str();
        let chosen = || unit.choice.set.iter().copied();
        let mut report = |clusters: Vec<&str>, fault: &str| {
            all.extend(
                (!clusters.is_empty())
                    .then(|| format!("{label} {fault} {}", text::list_up_to(clusters, 3))),
            );
        };
        report(
            chosen()
                .filter(|&c| offers[c].stuck && unit.choice.count(m, c) > offers[c].room)
                .map(name)
                .collect(),
            if share.replica_caps.values().any(|ceiling| ceiling.unready) {
                "has unready pods, with nowhere to go, in"
            } else {
                "has unschedulable pods, with nowhere to go, in"
            },
        );
        report(
            chosen()
                .filter(|&c| unit.choice.count(m, c) == 0)
                .map(name)
                .collect(),
            "is not together with the other workloads in",
        );
        let below =
            (0..offers.len()).filter(|&c| unit.choice.count(m, c) < self.minimum(terms, stage(c)));
        let mut below = Vec::from_iter(below.map(name));
        let absent = self.closed.iter().filter(|(site, reason)| {
            let named = terms
                .preference(&site.cluster)
                .is_some_and(|it| it.min > 0 && !it.clusters.names.is_empty());
            named && reason.rule >= Rule::NotReady && !terms.whole
        });
        below.extend(absent.map(|(site, _)| site.cluster.name.as_str()));
        below.sort_unstable();
        report(below, "is below its min in");

        if let Some(home) = terms
            .home()
            .filter(|_| offers.is_empty() || chosen().next().is_none())
        {
            all.push(self.lost_home(&terms.workload.key, home));
        } else if share.unplaced > 0 {
            let at_max = |c: &usize| {
                let preference = terms.preference(&stage(*c).snapshot.cluster);
                preference.is_some_and(|it| {
                    it.weight() == 0
                        || it
                            .max
                            .is_some_and(|max| unit.choice.count(m, *c) >= max.into())
                })
            };
            let short = chosen().filter(|&c| {
                terms.strategy != Strategy::Duplicate || unit.choice.count(m, c) < terms.total()
            });
            let (capped, full): (Vec<usize>, Vec<usize>) = short.partition(at_max);
            let causes = [
                (full, "there is no more room in"),
                (capped, "it is at its max in"),
            ]
            .into_iter()
            .filter(|(set, _)| !set.is_empty());
            let causes = causes.map(|(set, cause)| {
                let names = std::collections::BTreeSet::from_iter(set.into_iter().map(name));
                format!("{cause} {}; ", text::list_up_to(names, 3))
            });
            let unplaced = text::count(share.unplaced, "replica");
            all.push(format!(
                "{label} has {unplaced} unplaced: {}{}",
                causes.chain(self.confinement(unit)).collect::<String>(),
                explanation.summary()
            ));
        }
    }

    fn of_spreads(
        &self,
        Outcome {
            members,
            problem,
            choice,
            ..
        }: &Outcome,
        all: &mut Vec<String>,
    ) {
        let label = |m: usize| self.workload_policies[members[m]].workload.key.label();
        let subject = if members.len() == 1 {
            label(0)
        } else {
            "the application".into()
        };
        for (spread, rule) in problem
            .spreads
            .iter()
            .zip(&self.policy.clusters.spread)
            .filter(|_| !choice.set.is_empty())
        {
            let (key, covered) = (&rule.key, spread.covered(choice.set.iter().copied()));
            if covered < spread.fewest {
                all.push(format!(
                    "{subject} covers {covered} of the {} groups by {key} that spread asks for",
                    spread.fewest
                ));
            }
            for (m, counts) in choice.counts.iter().enumerate() {
                let skew = spread.skew(&choice.set, counts);
                let allowed = spread.max_skew.filter(|allowed| skew > *allowed);
                all.extend(allowed.map(|allowed| {
                    format!(
                        "{} has a skew of {skew} by {key}, above maxSkew ({allowed})",
                        label(m)
                    )
                }));
            }
        }
    }
}

/// The reason of the cluster that came nearest.
fn example(explanation: &Explanation) -> String {
    let nearest = explanation
        .verdicts
        .iter()
        .rev()
        .max_by_key(|verdict| verdict.rule);
    nearest
        .and_then(|it| Some(format!(" ({}: {})", it.clusters.first()?, it.message)))
        .unwrap_or_default()
}
