//! Takes a new revision through its stages, and says which revision each cluster is to hold meanwhile.
//!
//! Only revisions are held back here. Counts follow the target in every cluster, whichever revision it has.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skerry_model::{
    ClusterName, RevisionNumber,
    operation::OperationStep,
    policy::{RolloutRules, Stage},
    rollout::{Rollout, RolloutPhase, RolloutStatus},
    status::{Progress, State},
    text,
};

use super::AdvanceInput;

#[derive(Default)]
pub(super) struct Gates {
    /// `None` once every cluster may have the latest revision.
    pub rollout: Option<Rollout>,
    /// The clusters of the target that may not, each with the one that it gets.
    pub held_back: BTreeMap<ClusterName, RevisionNumber>,
}

pub(super) fn gates(situation: &AdvanceInput<'_>) -> Gates {
    let AdvanceInput {
        present,
        revision,
        policy,
        rollout_control: steering,
        ..
    } = *situation;
    let is_rejected = present.rollout.as_ref().is_some_and(|it| {
        (it.status.revision, it.status.phase) == (revision.number, RolloutPhase::RolledBack)
    });
    let is_staged = (policy.rollout != RolloutRules::default() || steering.paused || is_rejected)
        && revision.restores.is_none();
    // With nothing running there is nothing to protect.
    let is_new =
        present.released != revision.number && present.revision(present.released).is_some();
    let Some(target) = situation.target.filter(|_| is_staged && is_new) else {
        return Gates::default();
    };

    let is_over = |it: &Rollout| {
        it.status.phase == RolloutPhase::RolledBack && it.attempt != steering.attempt
    };
    let rollout = present.rollout.clone().unwrap_or_default();
    let rollout = match rollout.status.revision == revision.number && !is_over(&rollout) {
        true => rollout,
        false => {
            let standing = RolloutStatus {
                revision: revision.number,
                stable: present.released,
                ..RolloutStatus::default()
            };
            Rollout {
                status: standing,
                former: rollout.former,
                ..Rollout::default()
            }
        }
    };
    let clusters = Vec::from_iter(
        target
            .clusters
            .iter()
            .filter(|name| (situation.is_member)(name))
            .map(|name| (name, (situation.stage)(name))),
    );
    let held = |name: &ClusterName| {
        present
            .clusters
            .get(name)
            .and_then(|assignment| assignment.revision)
    };
    let updated = clusters
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| held(name) == Some(revision.number))
        .collect();
    let mut run = Run {
        situation,
        rules: &policy.rollout,
        rollout,
        clusters,
        updated,
    };
    if run.step() {
        return Gates::default();
    }
    let Run {
        rollout,
        clusters,
        updated,
        ..
    } = run;
    let earlier = |name: &ClusterName| {
        held(name)
            .filter(|held| *held != revision.number)
            .unwrap_or(present.released)
    };
    let held_back = clusters
        .iter()
        .filter(|(name, _)| !updated.contains(name))
        .map(|(name, _)| ((*name).clone(), earlier(name)));
    Gates {
        held_back: held_back.collect(),
        rollout: Some(rollout),
    }
}

struct Run<'a> {
    situation: &'a AdvanceInput<'a>,
    rules: &'a RolloutRules,
    rollout: Rollout,
    /// Those of the target, each with its stage.
    clusters: Vec<(&'a ClusterName, usize)>,
    /// Those that have the new revision, or get it now.
    updated: BTreeSet<&'a ClusterName>,
}

impl<'a> Run<'a> {
    /// What a cluster reports of the new revision, and of no other.
    fn report(&self, cluster: &ClusterName) -> Option<&'a Progress> {
        let has_it = self.situation.present.clusters.get(cluster)?.revision
            == Some(self.rollout.status.revision);
        self.situation
            .progress(cluster)
            .filter(|progress| has_it && progress.seen)
    }

    fn is_healthy(&self, cluster: &ClusterName) -> bool {
        self.report(cluster)
            .is_some_and(|progress| progress.healthy)
    }

    fn is_paused(&self, cluster: &ClusterName) -> bool {
        (self.situation.sync_options)(cluster).paused || self.situation.present.suspended
    }

    /// Time spent waiting for another cluster's hooks does not count against this one.
    fn awaits_turn(&self, cluster: &ClusterName) -> bool {
        let operation = self
            .situation
            .present
            .clusters
            .get(cluster)
            .and_then(|it| it.operation.as_ref());
        operation
            .is_some_and(|operation| operation.steps.first() == Some(&OperationStep::AwaitTurn))
    }

    /// Whether what the cluster has reported is about to be overtaken by another try.
    fn is_tried_again(&self, cluster: &ClusterName) -> bool {
        let operation = self
            .situation
            .present
            .clusters
            .get(cluster)
            .and_then(|it| it.operation.as_ref());
        let has_failed = operation.is_some_and(|it| it.failed)
            || self.report(cluster).is_some_and(|it| it.refused);
        self.situation.requests.retry && has_failed
    }

    fn enter(&mut self, phase: RolloutPhase, what: &str) {
        let RolloutStatus {
            revision,
            stage,
            stages,
            ..
        } = self.rollout.status;
        let mut message = format!(
            "revision {revision}, stage {} of {stages}: {what}",
            stage + 1
        );
        if let Some(key) = self
            .updated
            .iter()
            .find_map(|name| self.report(name)?.unproven.as_ref())
        {
            message += &format!("; {} is applied, and gives no sign of health", key.label());
        }
        (self.rollout.status.phase, self.rollout.status.message) =
            (phase, text::sanitize(&message));
    }

    /// Says whether the rollout is complete.
    fn step(&mut self) -> bool {
        if self.rollout.stages != self.rules.stages {
            // The old count of stages means nothing now. Those that have the revision pass again.
            (
                self.rollout.stages,
                self.rollout.status.stage,
                self.rollout.begun,
            ) = (self.rules.stages.clone(), 0, false);
            self.rollout.status.skipped.clear();
            self.rollout.unproven = false;
        }
        (self.rollout.attempt, self.rollout.status.stages) =
            (self.situation.rollout_control.attempt, self.rules.count());
        if self.rollout.status.phase != RolloutPhase::RolledBack {
            match self.failure() {
                None => return self.proceed(),
                Some(failure) if !self.rules.rollback_on_failure => {
                    self.enter(RolloutPhase::Failed, &failure)
                }
                Some(failure) => {
                    let stable = self.rollout.status.stable;
                    self.enter(
                        RolloutPhase::RolledBack,
                        &format!("rolled back to revision {stable}, since {failure}"),
                    );
                }
            }
        }
        if self.rollout.status.phase == RolloutPhase::RolledBack {
            (self.updated, self.rollout.pending) = Default::default();
        }
        self.rollout.soak_end = None;
        false
    }

    /// Keeps the time of each cluster that is not healthy, and finds one that has failed or run out of it.
    fn failure(&mut self) -> Option<String> {
        let (now, timeout, mut failure) = (self.situation.now, self.rules.timeout(), None);
        let before = std::mem::take(&mut self.rollout.pending);
        for &name in &self.updated {
            if self.is_tried_again(name) {
                self.rollout
                    .pending
                    .insert(name.clone(), timeout.after(now));
                continue;
            }
            let report = if self.is_paused(name) || self.awaits_turn(name) {
                None
            } else {
                self.report(name)
            };
            let known = before.get(name).copied();
            if self.is_healthy(name) || report.is_none() && known.is_none() {
                continue;
            }
            // Silence is no verdict on a revision.
            let stands = |deadline: &Timestamp| {
                report.is_some() || deadline.duration_since(now) > timeout.0 / 2
            };
            let deadline = known.filter(stands).unwrap_or(timeout.after(now));
            self.rollout.pending.insert(name.clone(), deadline);
            let trouble = report.and_then(|progress| progress.worst_health.as_ref());
            let why = trouble
                .map(|trouble| format!(": {}", trouble.message))
                .unwrap_or_default();
            if trouble.is_some_and(|trouble| trouble.state == State::Failed) {
                failure.get_or_insert(format!("it failed in {name}{why}"));
            } else if deadline <= now {
                failure.get_or_insert(format!(
                    "it was not healthy in {name} within {timeout}{why}"
                ));
            }
            // Pods that are only starting, as after scaling up, do not restart a soak.
            self.rollout.soak_end.take_if(|_| trouble.is_some());
        }
        failure
    }

    fn admit(&mut self, cluster: &'a ClusterName) {
        let can_have_it = self
            .situation
            .target
            .is_some_and(|target| target.override_digests.get(cluster) != Some(&None));
        if can_have_it && !self.is_paused(cluster) && self.updated.insert(cluster) {
            self.rollout.pending.insert(
                cluster.clone(),
                self.rules.timeout().after(self.situation.now),
            );
            let stable = self
                .situation
                .present
                .clusters
                .get(cluster)
                .filter(|it| it.revision == Some(self.rollout.status.stable));
            self.rollout
                .former
                .extend(stable.map(|assignment| (cluster.clone(), assignment.clone())));
        }
    }

    fn proceed(&mut self) -> bool {
        let (rest, rules) = (Stage::default(), self.rules);
        if self.situation.rollout_control.paused {
            self.enter(
                RolloutPhase::Paused,
                "paused; `skerry rollout resume` goes on",
            );
            return false;
        }
        if self.clusters.is_empty() {
            // It has nowhere to run at present. When it has, that must not be at an untried revision.
            self.rollout.unproven |= self.rollout.begun;
            self.rollout.begun = false;
            self.rollout.soak_end = None;
            self.rollout.status.stage = 0;
            self.rollout.status.skipped.clear();
            self.enter(RolloutPhase::Updating, "waiting for a cluster");
            return false;
        }
        while self.rollout.status.stage < rules.count() {
            let number = self.rollout.status.stage;
            let stage = rules.stages.get(number).unwrap_or(&rest);
            // These have joined or been relabelled since their stage passed.
            self.in_stages(..number)
                .into_iter()
                .for_each(|name| self.admit(name));
            let members = self.in_stages(number..=number);
            if members.is_empty() {
                self.skip(stage);
            } else if !self.passes(stage, &members) {
                return false;
            }
            (
                self.rollout.status.stage,
                self.rollout.begun,
                self.rollout.soak_end,
            ) = (number + 1, false, None);
        }
        true
    }

    /// Passes over the present stage, which has no clusters. If later stages were meant to rely on it, the next one
    /// needs an approval: it is the canary, it has a gate of its own, or it had begun.
    fn skip(&mut self, stage: &Stage) {
        let number = self.rollout.status.stage;
        let has_gate = stage.soak.is_some() || stage.approval;
        self.rollout.unproven |= number == 0 || has_gate || self.rollout.begun;
        self.rollout.status.skipped.push(number);
    }

    fn in_stages(&self, stages: impl std::ops::RangeBounds<usize>) -> Vec<&'a ClusterName> {
        self.clusters
            .iter()
            .filter(|(_, stage)| stages.contains(stage))
            .map(|(name, _)| *name)
            .collect()
    }

    fn passes(&mut self, stage: &Stage, members: &[&'a ClusterName]) -> bool {
        let RolloutStatus {
            revision,
            stage: number,
            ..
        } = self.rollout.status;
        let is_approved = self
            .situation
            .rollout_control
            .approved
            .is_some_and(|(it, last)| it == revision && last >= number);
        let is_due = members.iter().any(|name| !self.updated.contains(name));
        if is_due
            && !self.rollout.begun
            && (stage.approval || self.rollout.unproven)
            && !is_approved
        {
            let why = match self.rollout.status.skipped.last() {
                _ if !self.rollout.unproven => String::new(),
                Some(skipped) => format!(
                    ", since stage {} has none of its clusters and tried nothing",
                    skipped + 1
                ),
                None => ", since an earlier stage lost its clusters".into(),
            };
            self.enter(
                RolloutPhase::AwaitingApproval,
                &format!("waiting for `skerry rollout approve`{why}"),
            );
            return false;
        }
        (self.rollout.begun, self.rollout.unproven) = (true, false);
        let most = stage
            .max_concurrent
            .map_or(usize::MAX, |most| most.of(members.len()));
        for name in members {
            if self.rollout.pending.len() < most {
                self.admit(name);
            }
        }
        let unready = Vec::from_iter(
            self.in_stages(..=number)
                .into_iter()
                .filter(|name| !self.is_healthy(name)),
        );
        if !unready.is_empty() {
            let updating =
                Vec::from_iter(unready.iter().filter(|name| self.updated.contains(*name)));
            let names = if updating.is_empty() {
                text::list_up_to(&unready, 3)
            } else {
                text::list_up_to(updating, 3)
            };
            self.enter(
                RolloutPhase::Updating,
                &format!("waiting for {names} to be healthy at it"),
            );
            return false;
        }
        let now = self.situation.now;
        let end = *self
            .rollout
            .soak_end
            .get_or_insert(stage.soak.map_or(now, |soak| soak.after(now)));
        self.enter(RolloutPhase::Soaking, &format!("soaking until {end:.0}"));
        end <= now
    }
}
