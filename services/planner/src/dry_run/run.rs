//! Places applications on a private copy of the fleet, with the scheduler's own placement function.
//! It does no I/O.
//!
//! The copy holds each cluster's *inventory*, which is the nodes, pods and other objects that
//! placement reads. Some kinds are listed only on request. *Room* is a cluster's space for pods,
//! and a *reservation* is the room that one application holds there.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;
use skerry_model::{
    inventory::InventoryKinds, plan::workload::Workload, spec::kind_rule::KindRules,
};
use skerry_placement::{
    PlaceInput, Plan, fleet::Fleet, place, policy_allows, required_inventory_kinds,
};
use skerry_runtime::ServiceError;

use super::DryRunInput;
use crate::{
    contents::{self, Subject},
    fleet_reader::InventoryNeeds,
    revisions::fan_out,
};

/// Places applications one after another, each in the room that those before it leave.
pub(super) struct DryRun {
    /// The copy of the fleet, with reservations for the applications placed so far.
    pub fleet: Fleet,
    /// The inventory that the copy was made with, and what the applications turned out to need too.
    pub needs: InventoryNeeds,
    /// The copy lacks some of `needs`, so the run must start again on another copy.
    pub lacks_inventory: bool,
}

/// One application that a dry run has placed.
pub(super) struct Placed {
    /// Where the application would go, and why.
    pub plan: Plan,
    /// The workloads among its manifests.
    pub workloads: Vec<Workload>,
}

impl DryRun {
    /// `needs` is the inventory that `fleet` was copied with.
    pub fn new(fleet: Fleet, needs: InventoryNeeds) -> Self {
        Self {
            fleet,
            needs,
            lacks_inventory: false,
        }
    }

    /// Returns `None` once the run lacks inventory. From then on it only adds each application's
    /// needs to `needs`, so that one more copy of the fleet is enough for all of them.
    pub fn place(
        &mut self,
        input: &DryRunInput,
        rules: &KindRules,
    ) -> Result<Option<Placed>, ServiceError> {
        contents::check_clusters(&input.assignments, &self.fleet)?;
        let subject = Subject {
            revision: &input.revision,
            manifests: &input.manifests,
            rules,
            policy: input.policy.as_ref(),
            previous: &input.previous,
            assignments: &input.assignments,
            restricted_to_edit_role: input.restricted_to_edit_role,
        };
        fan_out::check_in_dry_run(&input.id, &subject, &self.fleet)?;
        let (contents, _overridden) = contents::gather(&subject, &self.fleet)?;
        self.require_inventory(input, required_inventory_kinds(&contents, &input.profile));
        if self.lacks_inventory {
            return Ok(None);
        }

        let place_input = PlaceInput {
            application: &input.id,
            contents: &contents,
            policy: input.policy.as_ref(),
            profile: &input.profile,
            previous: &input.previous,
            now: Timestamp::now(),
        };
        let Ok(plan) = catch_unwind(AssertUnwindSafe(|| place(&place_input, &self.fleet))) else {
            return Err(ServiceError::Precondition(
                "placing it failed in the planner, whose log says where".into(),
            ));
        };
        self.fleet.update_reservations(
            &input.id,
            [&input.previous, &plan.target],
            Some(&contents.workloads),
            &input.assignments,
        );
        Ok(Some(Placed {
            plan,
            workloads: contents.workloads,
        }))
    }

    /// Adds `kinds` to the needs of each ready cluster that has not listed them, if the application
    /// is in that cluster or its policy allows it there. No cluster is waited for twice.
    fn require_inventory(&mut self, input: &DryRunInput, kinds: InventoryKinds) {
        let policy = input.policy.as_ref();
        for (name, snapshot) in &self.fleet.snapshots {
            let was_requested = self
                .needs
                .get(name)
                .is_some_and(|needs| needs.is_superset(kinds));
            if was_requested || snapshot.has_synced(kinds) || !snapshot.cluster.health.ready {
                continue;
            }
            let is_allowed = policy.is_none_or(|policy| policy_allows(policy, &snapshot.cluster));
            if is_allowed || input.previous.clusters.contains(name) {
                *self.needs.entry(name.clone()).or_default() |= kinds;
                self.lacks_inventory = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use skerry_kinds::accept::accept;
    use skerry_model::{
        AppId, ClusterName,
        inventory::InventoryKind,
        plan::{decision::Target, placement::Assignments},
        spec::{application::Paused, policy::PolicySpec, profile::Profile, revision::Revision},
    };
    use skerry_placement::fleet::InventoryState;

    use super::*;

    /// Clusters `a` and `b`, which have listed only the inventory that is always watched.
    fn two_clusters() -> Fleet {
        let mut fleet = Fleet::default();
        for name in ["a", "b"] {
            let cluster = json!({
                "apiVersion": "skerry.dev/v1",
                "kind": "Cluster",
                "metadata": {"name": name},
            });
            fleet.read(cluster).unwrap();
        }
        for snapshot in fleet.snapshots.values_mut() {
            Arc::make_mut(snapshot).inventory_state =
                InventoryState::Synced(InventoryKind::ALWAYS.into());
        }
        fleet
    }

    /// A new application of one pod that mounts a claim, under a policy that allows only `a`.
    fn pod_with_a_claim() -> DryRunInput {
        let spec = json!({
            "containers": [{"name": "main", "image": "main:1"}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        });
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
        let id: AppId = "shop/web".parse().unwrap();
        let accepted = accept(&id.namespace, &[pod.to_string()], false).unwrap();
        DryRunInput {
            id,
            revision: Revision::default(),
            manifests: accepted.manifests,
            kind_rules: Vec::new(),
            policy: Some(PolicySpec::parse(json!({"clusters": {"names": ["a"]}})).unwrap()),
            profile: Profile::built_in().clone(),
            previous: Target::default(),
            assignments: Assignments::default(),
            restricted_to_edit_role: false,
            paused: Paused::default(),
        }
    }

    #[test]
    fn a_preview_needs_inventory_only_in_the_clusters_that_its_policy_admits() {
        let fleet = two_clusters();
        let input = pod_with_a_claim();

        let mut first = DryRun::new(fleet.clone(), InventoryNeeds::new());
        assert!(first.place(&input, &KindRules::new()).unwrap().is_none());
        let awaited: Vec<&str> = first.needs.keys().map(ClusterName::as_str).collect();
        assert_eq!(awaited, ["a"]);
        assert!(
            first
                .needs
                .values()
                .all(|kinds| kinds.contains(InventoryKind::Claims))
        );

        let mut second = DryRun::new(fleet, first.needs);
        assert!(
            second.place(&input, &KindRules::new()).unwrap().is_some(),
            "a cluster is waited for only once"
        );
    }
}
