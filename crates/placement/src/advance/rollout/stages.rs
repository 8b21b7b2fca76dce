//! Moves a rollout that has not failed through its stages.
//!
//! A stage waits for an approval if it needs one, gives its clusters the new revision, waits until
//! they and the clusters of all earlier stages are healthy, and then soaks and runs its checks.
//!
//! A *stage* is a group of clusters that gets a new version of the manifests, called a revision,
//! before later groups do. To *soak* is to stay healthy for a set time. Approvals, soaks and checks
//! are a stage's *gates*. A rollout is `unproven` when a stage that should have tried the revision has no
//! clusters, and the next stage then needs an approval.

use std::{collections::BTreeSet, ops::RangeBounds};

use skerry_model::{ClusterName, plan::rollout::RolloutPhase, spec::policy::Stage, text};

use super::{Completion, RolloutController};

/// The most clusters that a status message names.
const MAX_CLUSTERS_NAMED: usize = 3;

impl<'a> RolloutController<'a> {
    /// Passes as many stages as are complete.
    pub(super) fn advance_stages(&mut self) -> Completion {
        if self.input.rollout_control.paused {
            self.set_phase(
                RolloutPhase::Paused,
                "paused; `skerry rollout resume` goes on",
            );
            return Completion::Incomplete;
        }
        if self.clusters.is_empty() {
            // The application has nowhere to run. The rollout starts over, so that a cluster that
            // turns up later does not get an untried revision without going through the stages.
            self.rollout.unproven |= self.rollout.begun;
            self.rollout.begun = false;
            self.rollout.soak_end = None;
            self.rollout.status.stage = 0;
            self.rollout.status.skipped.clear();
            self.set_phase(RolloutPhase::Updating, "waiting for a cluster");
            return Completion::Incomplete;
        }

        let rules = self.rules;
        // The clusters that no stage of the policy selects make up a last stage, with no gates.
        let implicit_last_stage = Stage::default();
        while self.rollout.status.stage < rules.count() {
            let index = self.rollout.status.stage;
            let stage = rules.stages.get(index).unwrap_or(&implicit_last_stage);
            // A cluster may have joined, or been relabelled, since its stage passed.
            for cluster in self.clusters_in(..index) {
                self.update_cluster(cluster);
            }
            let clusters = self.clusters_in(index..=index);
            if clusters.is_empty() {
                let mut waiting = self.clusters_in(..index);
                waiting.retain(|cluster| !self.updated.contains(cluster));
                if self.windows_apply() && !waiting.is_empty() {
                    self.report_waiting_for(waiting);
                    return Completion::Incomplete;
                }
                self.skip_stage(stage);
            } else if self.advance_stage(stage, &clusters) == Completion::Incomplete {
                return Completion::Incomplete;
            }
            self.rollout.status.stage = index + 1;
            self.rollout.status.checks.clear();
            self.rollout.begun = false;
            self.rollout.soak_end = None;
        }
        Completion::Complete
    }

    /// Skips the present stage, which has no clusters. The next stage then needs an approval if it
    /// was meant to rely on this one: if this is the canary, has a gate of its own, or had begun.
    fn skip_stage(&mut self, stage: &Stage) {
        let index = self.rollout.status.stage;
        let has_gate = stage.soak.is_some() || stage.approval || !stage.checks.is_empty();
        if index == 0 || has_gate || self.rollout.begun {
            self.rollout.unproven = true;
        }
        self.rollout.status.skipped.push(index);
    }

    /// Advances the present stage, which has these `clusters`.
    fn advance_stage(&mut self, stage: &Stage, clusters: &[&'a ClusterName]) -> Completion {
        if self.awaits_approval(stage, clusters) {
            self.set_phase(RolloutPhase::AwaitingApproval, &self.approval_message());
            return Completion::Incomplete;
        }
        self.rollout.begun = true;
        self.rollout.unproven = false;

        let max_concurrent = stage
            .max_concurrent
            .map_or(usize::MAX, |max| max.of(clusters.len()));
        // A cluster counts as changing until it has passed its checks.
        self.start_checks(clusters);
        let mut checking = BTreeSet::new();
        for run in self.open_checks() {
            if !self.rollout.pending.contains_key(&run.cluster) {
                checking.insert(run.cluster.clone());
            }
        }
        for cluster in clusters {
            if self.rollout.pending.len() + checking.len() < max_concurrent {
                self.update_cluster(cluster);
            }
        }

        let mut unhealthy = self.clusters_in(..=self.rollout.status.stage);
        unhealthy.retain(|cluster| !self.is_healthy(cluster));
        if !unhealthy.is_empty() {
            self.report_waiting_for(unhealthy);
            return Completion::Incomplete;
        }

        let now = self.input.now;
        let end_if_started_now = stage.soak.map_or(now, |soak| soak.after(now));
        let soak_end = *self.rollout.soak_end.get_or_insert(end_if_started_now);
        if let Some(detail) = self.describe_open_checks() {
            self.set_phase(RolloutPhase::Checking, &detail);
            return Completion::Incomplete;
        }
        self.set_phase(
            RolloutPhase::Soaking,
            &format!("soaking until {soak_end:.0}"),
        );
        if soak_end <= now {
            Completion::Complete
        } else {
            Completion::Incomplete
        }
    }

    /// Sets the phase while these clusters are not healthy at the revision. The message prefers the
    /// clusters that are updating, or being checked, to those that have yet to start.
    fn report_waiting_for(&mut self, unhealthy: Vec<&ClusterName>) {
        let mut named = unhealthy.clone();
        named.retain(|cluster| self.updated.contains(cluster));
        if named.is_empty() {
            if let Some(detail) = self.describe_open_checks() {
                return self.set_phase(RolloutPhase::Checking, &detail);
            }
            if let Some(first) = self.closed.values().min_by_key(|closure| closure.until) {
                let names = text::list_up_to(self.closed.keys(), MAX_CLUSTERS_NAMED);
                let mut detail = format!("the policy's windows keep it from {names}");
                if first.is_opening {
                    detail += &format!(" until {:.0}", first.until);
                }
                return self.set_phase(RolloutPhase::AwaitingWindow, &detail);
            }
            named = unhealthy;
        }
        let names = text::list_up_to(&named, MAX_CLUSTERS_NAMED);
        let detail = format!("waiting for {names} to be healthy at it");
        self.set_phase(RolloutPhase::Updating, &detail);
    }

    /// Says whether the present stage may not begin until a user approves it.
    fn awaits_approval(&self, stage: &Stage, clusters: &[&ClusterName]) -> bool {
        let status = &self.rollout.status;
        let is_approved =
            self.input
                .rollout_control
                .approved
                .is_some_and(|(revision, last_stage)| {
                    revision == status.revision && last_stage >= status.stage
                });
        let needs_approval = stage.approval || self.rollout.unproven;
        let has_cluster_to_update = clusters
            .iter()
            .any(|cluster| !self.updated.contains(cluster));
        needs_approval && !is_approved && !self.rollout.begun && has_cluster_to_update
    }

    fn approval_message(&self) -> String {
        let reason = if !self.rollout.unproven {
            String::new()
        } else if let Some(skipped) = self.rollout.status.skipped.last() {
            format!(
                ", since stage {} has none of its clusters and tried nothing",
                skipped + 1
            )
        } else {
            ", since an earlier stage lost its clusters".into()
        };
        format!("waiting for approval{reason}")
    }

    /// Gives the cluster the new revision and starts its deadline, unless it has the revision
    /// already, is paused, has overrides that fail, or is held by the policy's windows.
    fn update_cluster(&mut self, cluster: &'a ClusterName) {
        let input = self.input;
        let overrides_apply = input
            .target
            .is_some_and(|target| target.override_digests.get(cluster) != Some(&None));
        if !overrides_apply || self.is_paused(cluster) {
            return;
        }
        if self.updated.contains(cluster) || self.is_held_by_windows(cluster) {
            return;
        }
        self.updated.insert(cluster);
        let deadline = self.rules.timeout().after(input.now);
        self.rollout.pending.insert(cluster.clone(), deadline);
        // A rollback needs the counts of the workloads that only the stable revision has.
        if let Some(assignment) = input.present.clusters.get(cluster)
            && assignment.revision == Some(self.rollout.status.stable)
        {
            self.rollout
                .former
                .insert(cluster.clone(), assignment.clone());
        }
    }

    pub(super) fn clusters_in(&self, stages: impl RangeBounds<usize>) -> Vec<&'a ClusterName> {
        self.clusters
            .iter()
            .filter(|cluster| stages.contains(&cluster.stage))
            .map(|cluster| cluster.name)
            .collect()
    }
}
