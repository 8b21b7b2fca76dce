//! What a policy means for one workload.

use serde_json::json;
use skerry_model::{
    ClusterName, ObjectKey,
    cluster::Cluster,
    decision::{ReplicaBounds, WorkloadTarget},
    hash,
    policy::{ClusterMatch, PolicySpec, Preference, Strategy},
    workload::{Ended, JobWork, Workload, WorkloadClass},
};

use super::{PlaceInput, jobs};

pub(super) struct WorkloadPolicy<'a> {
    pub workload: &'a Workload,
    pub strategy: Strategy,
    pub rebalance: bool,
    /// All of it runs in one cluster.
    pub whole: bool,
    /// It never leaves that cluster.
    pub pinned: bool,
    /// It is a Job or a Pod that has run, and does not run again.
    pub has_ended: bool,
    /// It is a Job or a Pod that has yet to be given the cluster for its present manifest.
    pub is_due: bool,
    pub policy_hash: String,
    pub before: WorkloadTarget,
    /// Where it runs now counts only in the ranking.
    pub afresh: bool,
    pub autoscaler: Option<&'a (ObjectKey, ReplicaBounds)>,
    /// Set for a Job that is divided.
    pub work: Option<JobWork>,
    preferences: &'a [Preference],
}

impl<'a> WorkloadPolicy<'a> {
    pub fn new(workload: &'a Workload, policy: &'a PolicySpec, request: &PlaceInput<'a>) -> Self {
        let (previous, work) = (
            request.previous,
            jobs::divided(request.contents, policy, &workload.key),
        );
        let (entry, general) = (policy.entry_for(&workload.key), &policy.replicas);
        let own = entry.map_or(general, |entry| &entry.replicas);
        let splits = entry.is_some_and(|entry| {
            entry.divide && workload.class.has_count()
                || entry.replicas.strategy == Some(Strategy::Duplicate)
        });
        let whole = workload.class != WorkloadClass::Stateless && !splits && work.is_none();
        let ended = request.contents.ended.get(&workload.key);
        let mut terms = Self {
            workload,
            strategy: own
                .strategy
                .or(general.strategy)
                .filter(|_| !whole)
                .unwrap_or_default(),
            rebalance: own.rebalance.or(general.rebalance).unwrap_or(false) && !whole,
            whole,
            pinned: whole && ended.is_none() && !entry.is_some_and(|entry| entry.movable),
            has_ended: ended == Some(&Ended::ThisManifest) && (whole || work.is_some()),
            is_due: ended == Some(&Ended::EarlierManifest),
            policy_hash: String::new(),
            before: previous
                .workloads
                .get(&workload.key)
                .cloned()
                .unwrap_or_default(),
            afresh: false,
            autoscaler: request
                .contents
                .autoscalers
                .get(&workload.key)
                .filter(|_| workload.replicas > 0),
            work,
            preferences: if own.preferences.is_empty() {
                &general.preferences
            } else {
                &own.preferences
            },
        };
        terms.is_due |= terms.before.replicas.is_empty();
        terms.policy_hash = terms.fingerprint(policy);
        // A placement written by hand has no basis, and is taken to follow the present rules.
        terms.afresh =
            !terms.before.policy_hash.is_empty() && terms.before.policy_hash != terms.policy_hash;
        terms
    }

    pub fn total(&self) -> u64 {
        self.workload.replicas.into()
    }

    /// The most clusters that it can be divided over. Each needs a replica even when an autoscaler is at its minimum.
    pub fn reach(&self) -> usize {
        self.autoscaler
            .map_or(self.workload.replicas, |(_, bounds)| bounds.min) as usize
    }

    /// A cluster takes all of it or none.
    pub fn is_indivisible(&self) -> bool {
        self.whole || self.strategy == Strategy::Duplicate
    }

    pub fn held(&self, cluster: &ClusterName) -> u64 {
        self.before.replicas_in(cluster).into()
    }

    /// The cluster that it cannot leave, once it has one.
    pub fn home(&self) -> Option<&ClusterName> {
        let only = self
            .before
            .replicas
            .iter()
            .filter(|(_, count)| **count > 0)
            .max_by_key(|(_, count)| **count);
        self.before
            .home
            .as_ref()
            .or(only.map(|(cluster, _)| cluster))
            .filter(|_| self.pinned)
    }

    pub fn preference(&self, cluster: &Cluster) -> Option<&'a Preference> {
        static EQUAL: std::sync::LazyLock<Preference> =
            std::sync::LazyLock::new(Preference::default);
        match self.preferences {
            [] => Some(&EQUAL),
            preferences => preferences
                .iter()
                .find(|preference| preference.clusters.matches(cluster)),
        }
    }

    /// Equal for any two ways of writing the same rules. It is stored, so it must be the same in every release.
    fn fingerprint(&self, policy: &PolicySpec) -> String {
        let mut tiers = Vec::from_iter(
            [&policy.clusters]
                .into_iter()
                .chain(&policy.fallbacks)
                .cloned(),
        );
        tiers.iter_mut().for_each(|tier| tier.normalize());
        let rules = json!([
            tiers,
            self.strategy,
            self.normal_preferences(),
            self.rebalance,
            self.whole,
            policy.together()
        ]);
        format!("{:016x}", hash::stable([rules.to_string().as_str()]))
    }

    fn normal_preferences(&self) -> Vec<Preference> {
        let reached = self
            .preferences
            .iter()
            .position(|preference| preference.clusters == ClusterMatch::default());
        let reached = &self.preferences[..reached.map_or(self.preferences.len(), |last| last + 1)];
        // KubeFed's rounding, like Webster's, depends only on the ratio of the weights.
        let unit = reached
            .iter()
            .map(Preference::weight)
            .fold(0, num_integer::gcd)
            .max(1);
        let mut all = Vec::new();
        for mut preference in reached.iter().cloned() {
            preference.clusters.normalize();
            preference.weight = Some(preference.weight() / unit).filter(|weight| *weight != 1);
            let for_one = |name: &ClusterName| {
                let clusters = ClusterMatch {
                    names: vec![name.clone()],
                    selector: preference.clusters.selector.clone(),
                };
                Preference {
                    clusters,
                    weight: preference.weight,
                    min: preference.min,
                    max: preference.max,
                }
            };
            all.extend(preference.clusters.names.iter().map(for_one));
            all.extend(Some(preference).filter(|preference| preference.clusters.names.is_empty()));
        }
        // Entries for different clusters cannot shadow each other, so their order means nothing.
        let named = |preference: &Preference| !preference.clusters.names.is_empty();
        for run in all.chunk_by_mut(|a, b| named(a) && named(b)) {
            run.sort_by(|a, b| a.clusters.names.cmp(&b.clusters.names));
        }
        if all == [Preference::default()] {
            Vec::new()
        } else {
            all
        }
    }
}
