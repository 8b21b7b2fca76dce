//! Tells which applications a change to a cluster can affect, so that the others need not be placed again.

use std::{cell::RefCell, collections::BTreeSet};

use skerry_kinds::{accept::Manifest, cluster_values, federation};
use skerry_model::{
    application::Revision,
    cluster::Cluster,
    decision::Target,
    policy::{Override, PolicySpec, ReplicaRules, Strategy, Variable},
    profile::{Predicate, Priority, Profile},
    selector::Selector,
};

use crate::policy_allows;

/// Keys of cluster labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelKeys(pub BTreeSet<String>);

impl LabelKeys {
    /// The keys that bear on an application's placement, on its rollout, or on the manifests that a cluster gets.
    pub fn read_by(
        policy: Option<&PolicySpec>,
        profile: &Profile,
        revision: &Revision,
        manifests: &[Manifest],
    ) -> Self {
        let mut keys = Self::in_revision(revision, manifests);
        if let Some(policy) = policy {
            keys.add_policy(policy);
        }
        keys.add_profile(profile);
        keys
    }

    /// Those of them that stay the same for as long as the revision does.
    pub fn in_revision(revision: &Revision, manifests: &[Manifest]) -> Self {
        let mut keys = Self::default();
        keys.add_revision(revision);
        keys.add_manifests(manifests);
        keys
    }

    /// The keys that were added, removed or given another value.
    pub fn changed(before: &Cluster, after: &Cluster) -> Self {
        let mut keys = Self::default();
        for key in before
            .labels
            .to_map()
            .into_keys()
            .chain(after.labels.to_map().into_keys())
        {
            if before.labels.get(&key) != after.labels.get(&key) {
                keys.0.insert(key);
            }
        }
        keys
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn add_policy(&mut self, policy: &PolicySpec) {
        for rules in policy.fallbacks.iter().chain([&policy.clusters]) {
            self.add_selector(&rules.selector);
            // A spread over `region`, `provider` or `zone` reads the label of that name where the spec gives none.
            self.0
                .extend(rules.spread.iter().map(|spread| spread.key.clone()));
        }
        self.add_preferences(&policy.replicas);
        for entry in &policy.workloads {
            self.add_preferences(&entry.replicas);
        }
        for entry in &policy.overrides {
            self.add_override(entry);
        }
        for stage in &policy.rollout.stages {
            self.add_selector(&stage.clusters.selector);
        }
    }

    /// A rule that asks for a node's label falls back on the cluster's.
    pub fn add_profile(&mut self, profile: &Profile) {
        for predicate in profile.predicates.values() {
            if let Predicate::LabelsPresence { labels, .. }
            | Predicate::ServiceAffinity { labels } = predicate
            {
                self.0.extend(labels.iter().cloned());
            }
        }
        for (priority, _) in profile.priorities.values() {
            match priority {
                Priority::ServiceAntiAffinity { label }
                | Priority::LabelPreference { label, .. } => {
                    self.0.insert(label.clone());
                }
                Priority::SelectorSpread | Priority::ServiceSpreading => {
                    self.0.insert("region".into());
                }
                _ => {}
            }
        }
    }

    /// A revision has its own copy of the overrides, which after a rollback are not those of the policy.
    pub fn add_revision(&mut self, revision: &Revision) {
        for (_, entry) in &revision.overrides {
            self.add_override(entry);
        }
    }

    /// The selectors of Secrets with values for some clusters only, and those in Federation's annotations.
    pub fn add_manifests(&mut self, manifests: &[Manifest]) {
        for manifest in manifests {
            for body in &manifest.alternatives {
                let text = body["metadata"]["annotations"][cluster_values::ANNOTATION].as_str();
                if let Some(Ok(selector)) = text.map(str::parse::<Selector>) {
                    self.add_selector(&selector);
                }
            }
            if let Ok(Some(rules)) = federation::annotated(&manifest.object.key, &manifest.body) {
                self.add_preferences(&rules);
            }
        }
    }

    fn add_preferences(&mut self, rules: &ReplicaRules) {
        for preference in &rules.preferences {
            self.add_selector(&preference.clusters.selector);
        }
    }

    fn add_override(&mut self, entry: &Override) {
        self.add_selector(&entry.clusters.selector);
        let keys = RefCell::new(&mut self.0);
        // Filling the override in visits each of its variables. A stored override is valid, so this cannot fail.
        _ = entry.with_variables_expanded(&|variable| {
            if let Variable::Label(key) = variable {
                keys.borrow_mut().insert(key.into());
            }
            Ok(String::new())
        });
    }

    fn add_selector(&mut self, selector: &Selector) {
        self.0.extend(selector.match_labels.keys().cloned());
        self.0.extend(
            selector
                .match_expressions
                .iter()
                .map(|requirement| requirement.key.clone()),
        );
    }
}

/// A cluster that joined, left, was edited or changed its health.
pub struct ClusterChange<'a> {
    before: Option<&'a Cluster>,
    after: Option<&'a Cluster>,
    /// The labels that changed, if nothing else did that a decision reads.
    only_labels: Option<LabelKeys>,
}

impl<'a> ClusterChange<'a> {
    pub fn new(before: Option<&'a Cluster>, after: Option<&'a Cluster>) -> Self {
        let only_labels = match (before, after) {
            (Some(before), Some(after))
                if before.spec == after.spec
                    && before.health == after.health
                    && before.unreadable == after.unreadable =>
            {
                Some(LabelKeys::changed(before, after))
            }
            _ => None,
        };
        Self {
            before,
            after,
            only_labels,
        }
    }

    /// The labels that changed, if nothing else did that a decision reads. It is empty for a new credential, say.
    pub fn only_labels(&self) -> Option<&LabelKeys> {
        self.only_labels.as_ref()
    }

    /// Whether all that changed is that it has more taints, as in a cordon or a drain. Then it takes nothing new, so
    /// only the applications that it has can move.
    pub fn only_adds_taints(&self) -> bool {
        let (Some(before), Some(after)) = (self.before, self.after) else {
            return false;
        };
        let mut untainted = after.spec.clone();
        untainted
            .taints
            .retain(|taint| before.spec.taints.contains(taint));
        untainted == before.spec && before.labels == after.labels && before.health == after.health
    }

    /// Whether the change can alter the decision for an application with this policy, which reads these labels.
    /// `is_resident` says that the cluster is in its target or its assignments.
    pub fn affects(
        &self,
        policy: Option<&PolicySpec>,
        reads: &LabelKeys,
        is_resident: bool,
    ) -> bool {
        if self
            .only_labels
            .as_ref()
            .is_some_and(|changed| !changed.overlaps(reads))
        {
            return false;
        }
        let Some(policy) = policy else { return true };
        is_resident
            || self
                .before
                .into_iter()
                .chain(self.after)
                .any(|cluster| policy_allows(policy, cluster))
    }
}

/// Whether a change to a cluster that is not in an application's target can move it. Decisions are stable, so as a rule
/// it cannot.
pub fn may_move_to_another_cluster(policy: Option<&PolicySpec>, target: &Target) -> bool {
    let lacks_something = !target.shortfalls.is_empty() || target.unplaced() > 0;
    let has_no_replicas = target.workloads.values().all(|share| share.placed() == 0);
    let is_duplicated =
        |key| policy.is_some_and(|policy| policy.strategy_for(key) == Strategy::Duplicate);
    let rebalances = target
        .workloads
        .values()
        .any(|share| !share.offered.is_empty());
    // A spread with no `minGroups` takes in each new group, and lacks nothing without it.
    let spreads = policy.is_some_and(|policy| !policy.clusters.spread.is_empty());
    // A preference's minimum is a shortfall only in a cluster that the policy names.
    let has_minimum = policy.is_some_and(|policy| {
        let rules = policy
            .workloads
            .iter()
            .map(|entry| &entry.replicas)
            .chain([&policy.replicas]);
        rules
            .flat_map(|rules| &rules.preferences)
            .any(|preference| preference.min > 0)
    });
    lacks_something
        || has_no_replicas
        || rebalances
        || spreads
        || has_minimum
        || target.failback.is_some()
        || target.workloads.keys().any(is_duplicated)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cluster(labels: Value, spec: Value) -> Cluster {
        let time = "2026-01-01T00:00:00Z";
        let stored = json!({
            "name": "a", "labels": labels, "spec": spec, "server": "", "generation": 1,
            "createTime": time, "updateTime": time,
            "health": {"ready": true, "message": "", "since": time, "kubernetesVersion": ""},
        });
        serde_json::from_value(stored).unwrap()
    }

    fn selecting(key: &str) -> Value {
        json!({"selector": {"matchLabels": {key: "x"}}})
    }

    fn keys_of(policy: &PolicySpec) -> LabelKeys {
        LabelKeys::read_by(Some(policy), Profile::built_in(), &Revision::default(), &[])
    }

    #[test]
    fn every_part_of_a_policy_that_reads_a_label_is_counted() {
        let policy = PolicySpec::parse(json!({
            "clusters": {
                "selector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]},
                "spread": [{"key": "b", "minGroups": 2}],
            },
            "fallbacks": [selecting("c")],
            "replicas": {"preferences": [{"clusters": selecting("d")}]},
            "workloads": [{"name": "web", "replicas": {"preferences": [{"clusters": selecting("e")}]}}],
            "overrides": [
                {"clusters": selecting("f"), "patch": {"data": {"x": "${cluster.labels.g} $${cluster.labels.quoted}"}}},
                {"registry": {"to": "${cluster.labels.h}.example"}},
            ],
            "rollout": {"stages": [{"clusters": selecting("i")}]},
        }));
        assert_eq!(
            Vec::from_iter(keys_of(&policy.unwrap()).0),
            ["a", "b", "c", "d", "e", "f", "g", "h", "i"]
        );
        assert_eq!(keys_of(&PolicySpec::default()), LabelKeys::default());
    }

    #[test]
    fn a_profile_reads_the_labels_that_its_rules_name() {
        let profile = Profile::try_from(json!({
            "predicates": [{"name": "Racked", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}}],
            "priorities": [
                {"name": "Cheap", "weight": 1, "argument": {"labelPreference": {"label": "cheap", "presence": true}}},
                {"name": "SelectorSpreadPriority", "weight": 1},
            ],
        }));
        let keys = LabelKeys::read_by(None, &profile.unwrap(), &Revision::default(), &[]);
        assert_eq!(Vec::from_iter(keys.0), ["cheap", "rack", "region"]);
    }

    #[test]
    fn a_label_affects_only_the_applications_that_read_it() {
        let policy = PolicySpec::parse(json!({"clusters": selecting("env")})).unwrap();
        let before = cluster(json!({"env": "x"}), json!({}));
        let with_team = cluster(json!({"env": "x", "team": "blue"}), json!({}));
        let without_env = cluster(json!({}), json!({}));
        let affects = |before, after, is_resident| {
            ClusterChange::new(Some(before), Some(after)).affects(
                Some(&policy),
                &keys_of(&policy),
                is_resident,
            )
        };
        assert!(!affects(&before, &with_team, true));
        assert!(affects(&before, &without_env, true));
        assert!(affects(&without_env, &before, false));
    }

    #[test]
    fn any_other_change_affects_the_applications_that_are_in_the_cluster_or_may_use_it() {
        let policy = PolicySpec::parse(json!({"clusters": {"names": ["b"]}})).unwrap();
        let before = cluster(json!({}), json!({}));
        let tainted = cluster(json!({}), json!({"taints": [{"key": "x"}]}));
        let none = LabelKeys::default();
        for change in [
            ClusterChange::new(Some(&before), Some(&tainted)),
            ClusterChange::new(None, Some(&before)),
        ] {
            assert!(!change.affects(Some(&policy), &none, false));
            assert!(change.affects(Some(&policy), &none, true));
            assert!(change.affects(Some(&PolicySpec::default()), &none, false));
            assert!(change.affects(None, &none, false));
        }
    }
}
