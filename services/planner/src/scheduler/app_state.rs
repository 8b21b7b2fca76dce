//! What the scheduler remembers of each application, so that it can tell which events concern the
//! application without loading it.
//!
//! A *decision* says where the application should run, and its *assignments* are what each cluster
//! must hold now on the way there. *Room* is a cluster's space for pods, and *inventory* is the
//! nodes, pods and other objects that a decision reads from a cluster.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Weak},
};

use jiff::Timestamp;
use skerry_kinds::{manifest::Manifest, table};
use skerry_model::{
    ClusterName, PolicyId,
    inventory::{InventoryKind, InventoryKinds},
    plan::{contents::Contents, dependency::Dependency, placement::Placement},
    spec::{
        cluster::Cluster,
        kind_rule::KindRule,
        policy::{NearStrategy, PolicySpec, Priority},
        profile::{Predicate, Profile},
        setting::SettingValue,
    },
};
use skerry_placement::{LabelKeys, fleet::Fleet, policy_allows, required_inventory_kinds};
use skerry_runtime::Backoff;

use super::StoredApplication;

/// What the scheduler knows of one application, as of when it last planned it.
#[derive(Default)]
pub(super) struct AppState {
    /// What its decision reads.
    pub dependencies: Arc<Dependencies>,
    /// The clusters that it is in, is leaving, or may go back to. They are sorted.
    pub clusters: Vec<ClusterName>,

    /// Nothing has happened since its last decision that could alter the decision.
    pub is_settled: bool,
    /// When the same inputs would give another decision.
    pub decision_expires: Option<Timestamp>,
    /// More room would give another decision.
    pub lacks_room: bool,
    /// Its decision records which clusters had room to offer, so even a cluster that it does not
    /// use can alter the decision.
    pub rebalances: bool,
    /// The clusters that were unreachable or unlisted when it was decided. `None` if it may use
    /// none of those.
    pub missed_clusters: Option<Arc<BTreeSet<ClusterName>>>,

    /// It was decided with no admin's word for its policy.
    pub lacked_approval: bool,
    /// Its namespace's quota or grant withholds something that it asks for.
    pub is_over_quota: bool,
    pub priority: Priority,
    /// Where the applications that it depends on were.
    pub depended_on: Vec<Dependency>,
    /// Set if it keeps room for a failover.
    pub reserve: Option<ReserveCheck>,

    /// This scheduler has stored a placement of it, or found that no new placement was needed.
    pub has_advanced: bool,
    /// Its assignments cannot go further until a cluster reports progress.
    pub awaits_progress: bool,
    pub has_disruption_budget: bool,

    /// Its pending decision has waited for a cluster once, so it does not wait for a watch that
    /// has broken since.
    pub has_waited: bool,
    /// It was in a batch that failed, and is planned by itself until that works.
    pub is_suspect: bool,
    /// The last attempt to plan it failed.
    pub has_failed: bool,
    /// The delay before it is retried after a failure or a conflict.
    pub backoff: Backoff,
}

/// The last count of an application's room for failover.
#[derive(Clone, Copy)]
pub(super) struct ReserveCheck {
    pub time: Timestamp,
    pub is_held: bool,
}

impl AppState {
    pub fn is_in(&self, cluster: &ClusterName) -> bool {
        self.clusters.binary_search(cluster).is_ok()
    }

    pub fn is_in_any(&self, clusters: &BTreeSet<ClusterName>) -> bool {
        clusters.iter().any(|cluster| self.is_in(cluster))
    }

    /// Whether it is in the cluster, or its policy would let it go there.
    pub fn may_use(&self, cluster: &Cluster) -> bool {
        let policy = self.dependencies.policy.as_ref();
        self.is_in(&cluster.name) || policy.is_none_or(|policy| policy_allows(policy, cluster))
    }

    /// Whether its decision reads the cluster's inventory.
    pub fn reads(&self, cluster: &Cluster) -> bool {
        self.dependencies.reads_every_cluster || self.may_use(cluster)
    }

    /// Records every cluster that the placement names.
    pub fn set_clusters(&mut self, placement: &Placement) {
        let target = &placement.decision.target;
        let mut clusters = target.reserved_clusters();
        clusters.extend(placement.assignments.clusters.keys());
        clusters.extend(
            target
                .workloads
                .values()
                .filter_map(|workload| workload.home.as_ref()),
        );
        clusters.extend(target.data_clusters.values().flatten());
        if let Some(failback) = &target.failback {
            clusters.extend(&failback.clusters);
            clusters.extend(&failback.lost);
        }
        self.clusters = clusters.into_iter().cloned().collect();
    }
}

/// What an application's decision reads, beside its own rows.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Dependencies {
    pub policy: Option<PolicySpec>,
    /// The cluster labels that its policy, profile and manifests read.
    pub labels: LabelKeys,
    /// A rollout still gives out an earlier revision whose manifests differ by cluster. Which
    /// labels that revision reads is not tracked.
    pub reads_any_label: bool,
    /// The keys of the settings: its profile, its namespace's grant and quota, the rules for its
    /// custom kinds, the region distances, and the controls if it reads their grants of DNS hosts.
    pub settings: BTreeSet<String>,
    /// The API groups of its objects.
    pub api_groups: BTreeSet<String>,
    /// The kinds of inventory that it is fitted and scored on.
    pub inventory_kinds: InventoryKinds,
    /// Its profile has `serviceAffinity`, which follows a Service's pods wherever they are.
    pub reads_every_cluster: bool,
}

impl Dependencies {
    pub fn of(stored: &StoredApplication, manifests: &[Manifest], contents: &Contents) -> Self {
        let policy = stored.policy_spec();
        let profile = &*stored.profile;
        let profile_name = policy.map_or(Profile::DEFAULT, PolicySpec::profile);
        let mut settings = BTreeSet::from([
            SettingValue::profile_key(profile_name),
            SettingValue::grant_key(&stored.id().namespace),
            SettingValue::quota_key(&stored.id().namespace),
        ]);
        if policy.is_some_and(reads_distances) {
            settings.insert(SettingValue::DISTANCES_KEY.into());
        }
        if policy.is_some_and(|policy| !policy.traffic.dns.is_empty()) {
            settings.insert(SettingValue::CONTROLS_KEY.into());
        }
        let mut api_groups = BTreeSet::new();
        for key in stored.object_keys() {
            api_groups.insert(key.group().to_owned());
            if table::of(key).is_custom() {
                settings.insert(SettingValue::kind_rule_key(KindRule::name_for(key)));
            }
        }
        Self {
            policy: policy.cloned(),
            labels: LabelKeys::read_by(policy, profile, &stored.revision, manifests),
            reads_any_label: stored.earlier_revisions().next().is_some(),
            settings,
            api_groups,
            inventory_kinds: required_inventory_kinds(contents, profile),
            reads_every_cluster: profile
                .predicates
                .values()
                .any(|rule| matches!(rule, Predicate::ServiceAffinity { .. })),
        }
    }

    /// Whether it needs more than the kinds of inventory that are gathered in every cluster anyway.
    pub fn needs_extra_kinds(&self) -> bool {
        !self
            .inventory_kinds
            .is_subset(InventoryKinds::from(InventoryKind::ALWAYS))
    }
}

/// Whether the policy ranks clusters by the distances between regions.
fn reads_distances(policy: &PolicySpec) -> bool {
    let mut all_rules = policy.fallbacks.iter().chain([&policy.clusters]);
    all_rules.any(|rules| {
        rules
            .near
            .as_ref()
            .is_some_and(|near| near.strategy == NearStrategy::MinimalDistance)
    })
}

/// Lets the applications of one policy hold one copy of their dependencies, which are mostly equal.
#[derive(Default)]
pub(super) struct SharedDependencies {
    /// The dependencies that were last recorded for an application of each policy.
    latest: HashMap<Option<PolicyId>, Weak<Dependencies>>,
}

impl SharedDependencies {
    /// Returns the policy's latest dependencies if they equal these, and otherwise these.
    pub fn share(
        &mut self,
        policy: Option<PolicyId>,
        dependencies: Dependencies,
    ) -> Arc<Dependencies> {
        let latest = self.latest.entry(policy).or_default();
        if let Some(shared) = latest.upgrade()
            && *shared == dependencies
        {
            return shared;
        }
        let shared = Arc::new(dependencies);
        *latest = Arc::downgrade(&shared);
        shared
    }

    pub fn forget_unused(&mut self) {
        self.latest
            .retain(|_, dependencies| dependencies.strong_count() > 0);
    }
}

/// The extra kinds of inventory that these applications need in each cluster.
pub(super) fn kinds_by_cluster<'a>(
    apps: impl Iterator<Item = &'a AppState>,
    fleet: &Fleet,
) -> BTreeMap<ClusterName, InventoryKinds> {
    let mut needs: BTreeMap<ClusterName, InventoryKinds> = BTreeMap::new();
    for app in apps.filter(|app| app.dependencies.needs_extra_kinds()) {
        for cluster in fleet.clusters() {
            let kinds = app.dependencies.inventory_kinds;
            let is_covered = needs
                .get(&cluster.name)
                .is_some_and(|needed| needed.is_superset(kinds));
            if !is_covered && app.reads(cluster) {
                *needs.entry(cluster.name.clone()).or_default() |= kinds;
            }
        }
    }
    needs
}
