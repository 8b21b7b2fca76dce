//! The explanation of the planner's decision on where an application runs: why each cluster was, or
//! was not, chosen. A cluster's room is how many replicas of a workload fit in it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{ClusterName, ObjectKey, is_default, text};

/// History keeps workload detail for this many of the clusters that were not chosen.
const MAX_DETAILED_REJECTIONS: usize = 10;

/// The reasons for one decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// What shaped the decision as a whole.
    pub notes: Vec<String>,
    /// Each cluster is in exactly one verdict. The chosen clusters come first.
    pub verdicts: Vec<Verdict>,
}

/// Why some clusters were, or were not, chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Clusters share a verdict if they have the same rule and message, and no workload detail.
    pub clusters: Vec<ClusterName>,
    pub rule: Rule,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub workloads: Vec<WorkloadDetail>,
}

/// How one workload fits and scores in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadDetail {
    pub workload: ObjectKey,
    /// How many replicas the decision gives the cluster.
    pub replicas: u32,
    /// How many replicas fit in the cluster in all. It is `None` if nothing limits them.
    pub room: Option<u32>,
    /// The cluster's weight in the division of the replicas.
    pub weight: u32,
    /// The weighted sum of `scores`.
    pub score: u64,
    /// The score from 0 to 10 that each priority of the scheduler profile gave.
    pub scores: Arc<BTreeMap<String, u32>>,
    /// How many nodes were considered.
    pub nodes: u32,
    /// How many nodes each predicate ruled out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejected_nodes: Arc<BTreeMap<String, u32>>,
    /// What keeps the room below what the nodes could take, such as a quota.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: String,
}

/// The rule that decided a cluster's verdict. Verdicts are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    Chosen,
    /// The cluster is eligible, but the application does not need it.
    NotNeeded,
    /// The cluster is eligible, but its room was not counted, since so many others were enough.
    NotEvaluated,
    /// The namespace's grant does not include it, or does not let the policy tolerate its taint.
    Grant,
    /// The policy's `exclude` names it, or a user has taken the application out of it.
    Exclude,
    /// The policy's `names` does not name it.
    Names,
    /// The policy's `selector` does not match it.
    Selector,
    /// The policy does not allow its provider.
    Providers,
    /// It is not in the region that the policy's `near` requires.
    Near,
    /// It has fewer zones than the policy's `minZones`.
    MinZones,
    /// One of its networks overlaps one of the policy's.
    Networks,
    /// It has a taint that the policy does not tolerate.
    Taints,
    /// It has been unreachable for long enough to fail over.
    Lost,
    NotReady,
    /// Its room is not known, as when its inventory is not synced.
    Unknown,
    /// It does not serve one of the application's kinds, or its `edit` role does not cover one.
    Kinds,
    /// It already holds its `maxApplications`.
    MaxApplications,
    /// One of the policy's overrides fails for it.
    Overrides,
    /// One of the application's Secrets has no values for it.
    Values,
    /// An application that it depends on is not there, or is not ready there.
    Dependency,
    /// The policy's replica preferences give it nothing.
    Preferences,
    /// None of its nodes suits the pods.
    Nodes,
    /// It has suitable nodes, but no room.
    Room,
}

impl Rule {
    /// The rule as the API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chosen => "Chosen",
            Self::NotNeeded => "NotNeeded",
            Self::NotEvaluated => "NotEvaluated",
            Self::Grant => "Grant",
            Self::Dependency => "Dependency",
            Self::Exclude => "Exclude",
            Self::Names => "Names",
            Self::Selector => "Selector",
            Self::Providers => "Providers",
            Self::Near => "Near",
            Self::MinZones => "MinZones",
            Self::Networks => "Networks",
            Self::Taints => "Taints",
            Self::Lost => "Lost",
            Self::NotReady => "NotReady",
            Self::Unknown => "Unknown",
            Self::Kinds => "Kinds",
            Self::MaxApplications => "MaxApplications",
            Self::Overrides => "Overrides",
            Self::Values => "Values",
            Self::Preferences => "Preferences",
            Self::Nodes => "Nodes",
            Self::Room => "Room",
        }
    }

    /// Says that the rule applies to `count` clusters, as in "30 fail the selector".
    pub fn describe_count(self, count: usize) -> String {
        let (singular, plural, rest) = match self {
            Self::Chosen => ("is", "are", "chosen"),
            Self::NotNeeded => ("is", "are", "eligible but not used"),
            Self::NotEvaluated => ("is", "are", "eligible but not evaluated"),
            Self::Dependency => ("waits", "wait", "for an application that it depends on"),
            Self::Grant => ("is", "are", "outside the namespace's grant"),
            Self::Exclude => ("is", "are", "excluded by name"),
            Self::Names => ("is", "are", "not named"),
            Self::Selector => ("fails", "fail", "the selector"),
            Self::Providers => ("has", "have", "another provider"),
            Self::Near => ("is", "are", "in another region"),
            Self::MinZones => ("has", "have", "too few zones"),
            Self::Networks => ("has", "have", "an overlapping network"),
            Self::Taints => ("is", "are", "tainted"),
            Self::Lost => ("counts", "count", "as lost"),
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
        let verb = if count == 1 { singular } else { plural };
        format!("{count} {verb} {rest}")
    }
}

impl Verdict {
    /// What verdicts are sorted and merged by. A verdict with workload detail is never merged, so
    /// its message is left out.
    fn reason(&self) -> (Rule, Option<&str>) {
        if self.workloads.is_empty() {
            (self.rule, Some(&self.message))
        } else {
            (self.rule, None)
        }
    }
}

impl Explanation {
    /// Sorts the verdicts, and merges those that give the same reason.
    pub fn new(notes: Vec<String>, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        let mut verdicts: Vec<Verdict> = verdicts.into_iter().collect();
        // The verdicts come nearly in order of name and have few distinct reasons, so two stable
        // sorts cost far less than one sort by both keys.
        verdicts.sort_by(|a, b| a.clusters.first().cmp(&b.clusters.first()));
        verdicts.sort_by(|a, b| a.reason().cmp(&b.reason()));
        verdicts.dedup_by(|next, kept| {
            let is_same = next.workloads.is_empty() && next.reason() == kept.reason();
            if is_same {
                kept.clusters.append(&mut next.clusters);
            }
            is_same
        });
        for verdict in &mut verdicts {
            verdict.clusters.sort();
        }
        Self { notes, verdicts }
    }

    /// The smaller form that history keeps. It has workload detail for the chosen clusters and a
    /// few others, and only a reason for each of the rest.
    #[must_use]
    pub fn compacted(mut self) -> Self {
        let detailed_rejections = self
            .verdicts
            .iter_mut()
            .filter(|verdict| verdict.rule != Rule::Chosen && !verdict.workloads.is_empty());
        for verdict in detailed_rejections.skip(MAX_DETAILED_REJECTIONS) {
            verdict.workloads.clear();
        }
        Self::new(self.notes, self.verdicts)
    }

    /// How many clusters each rule applies to.
    pub fn count_by_rule(&self) -> BTreeMap<Rule, usize> {
        let mut counts = BTreeMap::new();
        for verdict in &self.verdicts {
            *counts.entry(verdict.rule).or_default() += verdict.clusters.len();
        }
        counts
    }

    /// One line such as "of 50 clusters, 30 fail the selector, 15 are tainted, 5 are full".
    pub fn summary(&self) -> String {
        let counts = self.count_by_rule();
        let total: usize = counts.values().sum();
        if total == 0 {
            return "the fleet has no clusters".into();
        }
        let mut parts = vec![format!("of {}", text::count(total, "cluster"))];
        for (rule, count) in counts {
            parts.push(rule.describe_count(count));
        }
        parts.join(", ")
    }
}
