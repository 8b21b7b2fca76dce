//! Simulates the check that the planner makes after the database has started, and the choices with
//! which a user ends a suspension. Judging a mark and finding differences are the real code.

use std::collections::BTreeSet;

use skerry_model::{
    ClusterName, ObjectRef,
    feed::timeline::TimelinePhase,
    observed::member_listing::{ListedObject, MemberListing},
    spec::{
        application::ReplicasByWorkload,
        restore::{ChoiceKind, DifferenceKind},
    },
};
use skerry_placement::restore_diff::{FleetListing, StoredApplication, differences};

use super::simulation::RestoreSimulation;

impl RestoreSimulation {
    /// Returns the members whose marks name a point in the database's history that it has lost.
    pub fn members_with_lost_work(&self) -> BTreeSet<ClusterName> {
        self.marks
            .iter()
            .filter(|(_, mark)| !self.history.contains(**mark))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Lets the reconciler write without the check, as if there were no marks.
    pub fn skip_check(&mut self) {
        self.unchecked.clear();
    }

    /// Checks the reachable members that have not been checked yet, and suspends the application if
    /// that finds a new difference.
    pub fn check_members(&mut self) {
        let (unreachable, answering): (BTreeSet<_>, BTreeSet<_>) =
            std::mem::take(&mut self.unchecked)
                .into_iter()
                .partition(|name| self.fleet.members[name].is_unreachable);
        let listing = self.list_members(&answering, &unreachable);
        self.unchecked = unreachable;

        let fleet = &self.fleet;
        let stored = StoredApplication {
            application: &fleet.application,
            revision: fleet.latest_revision(),
            placement: fleet.placement.as_ref(),
        };
        let found = differences(&fleet.application.id, Some(stored), &listing);
        let has_new_difference = !found.is_subset(&self.differences);
        // A cluster that has now answered is no longer unseen.
        self.differences.retain(|difference| {
            difference.kind != DifferenceKind::Unseen
                || !answering.contains(difference.cluster.as_ref().unwrap())
        });
        self.differences.extend(found);
        if has_new_difference {
            self.fleet
                .edit(|application| application.restore_state.suspend(application.generation));
        } else if self.differences.is_empty() && self.is_suspended() {
            self.choose(ChoiceKind::Resume);
        }
        // The real reconciler carries out no assignment from before a suspension, so the plan must
        // be current before the next sync.
        self.plan();
    }

    /// Lists the members that the check compares. The first sign of lost work has the whole fleet
    /// compared. After that, each member is compared when it first answers.
    fn list_members(
        &mut self,
        answering: &BTreeSet<ClusterName>,
        unreachable: &BTreeSet<ClusterName>,
    ) -> FleetListing {
        let with_lost_work = &self.members_with_lost_work() & answering;
        let mut listing = FleetListing::default();
        let mut to_list = BTreeSet::new();
        if self.history.present.phase == TimelinePhase::Compared {
            listing.merely_late = answering - &with_lost_work;
            to_list = answering.clone();
        } else if !with_lost_work.is_empty() {
            self.history.present.phase = TimelinePhase::Compared;
            listing.unseen = Some(unreachable.clone());
            to_list.extend(self.fleet.cluster_names());
            to_list.retain(|name| !unreachable.contains(name));
        }
        for name in to_list {
            listing
                .listings
                .insert(name.clone(), self.list_member(&name));
        }
        listing
    }

    fn list_member(&self, name: &ClusterName) -> MemberListing {
        let mut objects = Vec::new();
        for (key, marker) in self.markers(name) {
            objects.push(ListedObject {
                object: ObjectRef {
                    key,
                    version: "v1".into(),
                },
                serial: marker.serial,
                content: marker.content,
            });
        }
        MemberListing {
            applications: [(self.fleet.application.id.clone(), objects)].into(),
            ..MemberListing::default()
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.fleet.application.restore_state.suspended.is_some()
    }

    /// Records the user's choice about the differences that have been found.
    pub fn choose(&mut self, kind: ChoiceKind) {
        let differences = std::mem::take(&mut self.differences).into_iter().collect();
        self.fleet.edit(|application| {
            application
                .restore_state
                .choose(application.generation, kind, differences);
        });
    }

    /// Applies what the user last asked for, with `--adopt`.
    pub fn adopt(&mut self) {
        let mut running = ReplicasByWorkload::new();
        for (name, member) in &self.fleet.members {
            if !self.spec.clusters.contains(name.as_str()) {
                continue;
            }
            for (key, object) in &member.objects {
                if let Some(replicas) = object.replicas
                    && key.group() == "apps"
                {
                    running
                        .entry(key.clone())
                        .or_default()
                        .insert(name.clone(), replicas);
                }
            }
        }
        self.apply_spec();
        self.fleet
            .edit(|application| application.adoption = Some((application.generation, running)));
        self.choose(ChoiceKind::Adopt);
    }
}
