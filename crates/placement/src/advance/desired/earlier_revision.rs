//! Fills in what the target cannot say about a cluster that holds an earlier revision.
//!
//! The target describes only the workloads of the latest revision. A workload that only the earlier
//! revision has goes on as it was, so its count is copied from an existing assignment.

use skerry_kinds::table;
use skerry_model::{
    ClusterName, ObjectKey, RevisionNumber,
    plan::{assignment::Assignment, decision::Target, workload::WorkloadClass},
};

use super::AssignmentBuilder;

/// An existing assignment of the earlier revision, from which counts are copied.
struct Template<'a> {
    assignment: &'a Assignment,
    /// It was given to the cluster whose assignment is being built, and not to another cluster.
    is_same_cluster: bool,
}

impl AssignmentBuilder<'_> {
    /// Adds to `desired` the workloads of its revision that the latest revision no longer has, with
    /// their autoscalers and divided fields.
    pub(super) fn inherit_from_earlier_revision(
        &self,
        cluster: &ClusterName,
        target: &Target,
        previous: &Assignment,
        desired: &mut Assignment,
    ) {
        let Some(revision) = desired.revision else {
            return;
        };
        let Some(template) = self.find_template(cluster, previous, revision) else {
            return;
        };
        for (key, count) in &template.assignment.workloads {
            if target.workloads.contains_key(key) {
                continue;
            }
            // Only a stateless workload may be started here because another cluster runs it.
            if template.is_same_cluster || table::of(key).class == Some(WorkloadClass::Stateless) {
                desired.workloads.entry(key.clone()).or_insert(*count);
            } else {
                desired.omitted.insert(key.clone());
            }
        }
        for key in &template.assignment.omitted {
            if !target.workloads.contains_key(key) && !is_autoscaler_in(target, key) {
                desired.omitted.insert(key.clone());
            }
        }
        for (key, min_replicas) in &template.assignment.autoscaled {
            if desired.workloads.contains_key(key) {
                desired.autoscaled.insert(key.clone(), *min_replicas);
            }
        }
        desired.divided_fields = template.assignment.divided_fields.clone();
    }

    /// Finds an assignment of `revision`: the cluster's own if it has had one, or else any other
    /// cluster's. A rollout remembers what each cluster held before it got the new revision.
    fn find_template<'b>(
        &'b self,
        cluster: &ClusterName,
        previous: &'b Assignment,
        revision: RevisionNumber,
    ) -> Option<Template<'b>> {
        let has_revision = |assignment: &&Assignment| assignment.revision == Some(revision);
        let rollout = self.rollout_step.rollout.as_ref();

        let own_before_rollout = rollout.and_then(|rollout| rollout.former.get(cluster));
        let mut own = [previous].into_iter().chain(own_before_rollout);
        if let Some(assignment) = own.find(has_revision) {
            return Some(Template {
                assignment,
                is_same_cluster: true,
            });
        }

        let all_before_rollout = rollout
            .into_iter()
            .flat_map(|rollout| rollout.former.values());
        let mut all = self
            .input
            .present
            .clusters
            .values()
            .chain(all_before_rollout);
        Some(Template {
            assignment: all.find(has_revision)?,
            is_same_cluster: false,
        })
    }
}

/// Says whether `key` is the autoscaler of one of the target's workloads.
fn is_autoscaler_in(target: &Target, key: &ObjectKey) -> bool {
    target
        .workloads
        .values()
        .filter_map(|workload| workload.autoscaler.as_ref())
        .any(|autoscaler| autoscaler.object == *key)
}
