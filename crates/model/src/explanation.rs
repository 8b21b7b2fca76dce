//! Why each cluster was, or was not, chosen.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{ClusterName, ObjectKey, is_default, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// What shaped the decision as a whole.
    pub notes: Vec<String>,
    /// The chosen clusters come first. Each cluster is in exactly one.
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Those with the same reason and no detail share an entry.
    pub clusters: Vec<ClusterName>,
    pub rule: Rule,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub workloads: Vec<WorkloadDetail>,
}

/// One workload in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadDetail {
    pub workload: ObjectKey,
    pub replicas: u32,
    /// How many replicas fit in all. `None` if nothing limits them.
    pub room: Option<u32>,
    pub weight: u32,
    /// The weighted sum of `scores`.
    pub score: u64,
    /// From 0 to 10, by priority.
    pub scores: Arc<BTreeMap<String, u32>>,
    pub nodes: u32,
    /// How many nodes each predicate ruled out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejected_nodes: Arc<BTreeMap<String, u32>>,
    /// What holds the room below what the nodes could take.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    Chosen,
    NotNeeded,
    Exclude,
    Names,
    Selector,
    Providers,
    Near,
    MinZones,
    Networks,
    Taints,
    Lost,
    NotReady,
    Unknown,
    Kinds,
    MaxApplications,
    Overrides,
    Values,
    Preferences,
    Nodes,
    Room,
}

impl Rule {
    /// "30 fail the selector".
    pub fn describe_count(self, count: usize) -> String {
        let (one, many, rest) = match self {
            Self::Chosen => ("is", "are", "chosen"),
            Self::NotNeeded => ("is", "are", "eligible but not used"),
            Self::Exclude => ("is", "are", "excluded by name"),
            Self::Names => ("is", "are", "not named"),
            Self::Selector => ("fails", "fail", "the selector"),
            Self::Providers => ("has", "have", "another provider"),
            Self::Near => ("is", "are", "in another region"),
            Self::MinZones => ("has", "have", "too few zones"),
            Self::Networks => ("has", "have", "an overlapping network"),
            Self::Taints => ("is", "are", "tainted"),
            Self::Lost => ("has", "have", "been unreachable for too long"),
            Self::NotReady => ("is", "are", "not ready"),
            Self::Unknown => ("has", "have", "unknown room"),
            Self::Kinds => ("does", "do", "not serve a kind"),
            Self::MaxApplications => ("has", "have", "reached maxApplications"),
            Self::Overrides => ("fails", "fail", "an override"),
            Self::Values => ("lacks", "lack", "values for a Secret"),
            Self::Preferences => ("gets", "get", "nothing under the preferences"),
            Self::Nodes => ("has", "have", "no suitable node"),
            Self::Room => ("is", "are", "full"),
        };
        format!("{count} {} {rest}", if count == 1 { one } else { many })
    }
}

impl Explanation {
    /// Sorts the verdicts, and merges those that say the same.
    pub fn new(notes: Vec<String>, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        let mut verdicts = Vec::from_iter(verdicts);
        fn gist(verdict: &Verdict) -> (Rule, Option<&str>) {
            (
                verdict.rule,
                verdict.workloads.is_empty().then_some(&verdict.message),
            )
        }
        // They come nearly in order of name and have few gists, so two sorts cost far less than one by both.
        verdicts.sort_by(|a, b| a.clusters.first().cmp(&b.clusters.first()));
        verdicts.sort_by(|a, b| gist(a).cmp(&gist(b)));
        verdicts.dedup_by(|next, kept| {
            let same = next.workloads.is_empty() && gist(next) == gist(kept);
            kept.clusters.extend(
                next.clusters
                    .drain(..if same { next.clusters.len() } else { 0 }),
            );
            same
        });
        verdicts
            .iter_mut()
            .for_each(|verdict| verdict.clusters.sort());
        Self { notes, verdicts }
    }

    /// What history keeps: detail for the chosen clusters and a few others, and a reason for each of the rest.
    #[must_use]
    pub fn compacted(mut self) -> Self {
        let passed_over = self
            .verdicts
            .iter_mut()
            .filter(|it| it.rule != Rule::Chosen && !it.workloads.is_empty());
        passed_over
            .skip(10)
            .for_each(|verdict| verdict.workloads.clear());
        Self::new(self.notes, self.verdicts)
    }

    pub fn count_by_rule(&self) -> BTreeMap<Rule, usize> {
        let mut tally = BTreeMap::new();
        self.verdicts
            .iter()
            .for_each(|verdict| *tally.entry(verdict.rule).or_default() += verdict.clusters.len());
        tally
    }

    /// "of 50 clusters, 30 fail the selector, 15 are tainted, 5 are full".
    pub fn summary(&self) -> String {
        let tally = self.count_by_rule();
        let parts = tally
            .iter()
            .map(|(rule, count)| format!(", {}", rule.describe_count(*count)));
        match tally.values().sum() {
            0_usize => "the fleet has no clusters".into(),
            total => format!(
                "of {}{}",
                text::count(total, "cluster"),
                parts.collect::<String>()
            ),
        }
    }
}
