//! Lets the choice of an application's clusters stay a pure function, although the clusters' nodes
//! are in another process.
//!
//! That choice is called a *decision*. It takes a series of *steps* in each cluster, such as
//! "count how many of this workload's pods fit", and each step has a *reply*. The [`Transcript`]
//! records both. Where it lacks a reply, the decision goes on with a guess, in order to find out
//! what else it would ask, and then ends as [`Unanswered`]. The caller fetches the replies, and
//! makes another *attempt* at the decision. The result is valid only if nothing was guessed, which
//! for most applications is at the second attempt.
//!
//! One attempt has one or more *cycles*, each of which places all the application's workloads. It
//! takes another cycle to try more clusters, or to see whether the result is stable.
//!
//! A cluster's *ledger* is the stored list of the space that each application has reserved there.

use std::{collections::BTreeMap, sync::Arc};

use skerry_estimate::{
    Estimate, PodCounts, Question, Reply, Room, RoomCheck, ServiceNodes, SharedRoom, Start, Step,
    Subject, UNLIMITED, required_inventory_kinds,
};
use skerry_model::{
    ClusterName,
    plan::{contents::Contents, ledger::LedgerVersion, sharing::Access},
    spec::profile::Profile,
};

use crate::{fleet::Fleet, plan::PlaceInput};

/// The decision has asked something that its transcript has no reply to.
#[derive(Debug)]
pub struct Unanswered;

/// The steps that one decision has taken so far, and the replies that they have had.
#[derive(Default)]
pub struct Transcript {
    cycles: Vec<Cycle>,
    /// How many cycles the latest attempt at the decision has begun.
    begun: usize,
    /// From this cycle on, the latest attempt only plans for failures that have not happened.
    first_failure_cycle: Option<usize>,
    /// Whether a guess counts as a reply.
    accepts_guesses: bool,
}

/// The steps of one cycle, in all clusters.
struct Cycle {
    /// The application and the workloads that are being placed.
    subject: Arc<Subject>,
    scripts: Scripts,
}

pub(crate) type Scripts = BTreeMap<ClusterName, Script>;

/// The steps of one cycle in one cluster.
#[derive(Clone, Default)]
pub(crate) struct Script {
    /// The cluster's labels, and the replicas that the application had there before.
    start: Start,
    steps: Vec<Step>,
    /// The replies to as many of the steps as have been answered.
    replies: Vec<Reply>,
    /// The version of the cluster's ledger, for each time that replies were fetched.
    ledgers: Vec<LedgerVersion>,
    /// How many steps the present attempt has taken.
    position: usize,
    /// The present attempt has had to guess a reply.
    has_guessed: bool,
    /// By workload, an estimate that was discarded because a later attempt took different steps
    /// before it. It makes a good guess.
    former_estimates: BTreeMap<usize, Arc<Estimate>>,
    /// Why the present attempt has given the cluster replicas, if it has.
    pub basis: Basis,
}

/// What a decision relies on when it gives a cluster more replicas.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Basis {
    /// They fit on the nodes.
    #[default]
    FreeSpace,
    /// They fit nowhere, and the cluster's node autoscaler is to add nodes for them.
    NodeAutoscaler,
    /// They must be beside the application's other workloads, whether or not they fit.
    Regardless,
}

impl Transcript {
    /// A transcript that asks nothing: every cluster has unlimited room, and no pod is stuck.
    pub(crate) fn with_unlimited_room() -> Self {
        Self {
            accepts_guesses: true,
            ..Self::default()
        }
    }

    /// Whether no attempt at the decision has been made yet.
    pub fn is_empty(&self) -> bool {
        self.cycles.is_empty()
    }

    /// Begins another attempt at the decision.
    pub(crate) fn rewind(&mut self) {
        self.begun = 0;
        self.first_failure_cycle = None;
    }

    /// Notes that the decision is made, and that the cycles to come are about failures.
    pub(crate) fn begin_failure_cycles(&mut self) {
        self.first_failure_cycle = Some(self.begun);
    }

    /// Lends out what is recorded of the next cycle, until [`Self::end_cycle`].
    pub(crate) fn begin_cycle(&mut self, input: &PlaceInput<'_>) -> Scripts {
        let recorded = self.cycles.get(self.begun);
        if !recorded.is_some_and(|cycle| has_same_counts(&cycle.subject, input.contents)) {
            self.cycles.truncate(self.begun);
            self.cycles.push(self.new_cycle(input));
        }
        self.begun += 1;
        std::mem::take(&mut self.cycles[self.begun - 1].scripts)
    }

    /// The cycles about failures mostly ask each cluster the same. So a new one begins with the
    /// scripts of those before it, which are discarded wherever it asks something else.
    fn new_cycle(&self, input: &PlaceInput<'_>) -> Cycle {
        let mut shared_subject = None;
        let mut scripts = Scripts::new();
        let about_failures: &[Cycle] = match self.first_failure_cycle {
            Some(first) => &self.cycles[first..],
            None => &[],
        };
        for cycle in about_failures {
            if !has_same_counts(&cycle.subject, input.contents) {
                continue;
            }
            shared_subject = Some(&cycle.subject);
            for (name, script) in &cycle.scripts {
                if !scripts.contains_key(name) {
                    scripts.insert(name.clone(), script.clone());
                }
            }
        }
        let subject = shared_subject.map_or_else(|| Arc::new(subject(input)), Arc::clone);
        Cycle { subject, scripts }
    }

    /// Takes back the scripts of the clusters that the cycle has used.
    pub(crate) fn end_cycle(&mut self, scripts: Scripts) -> Result<(), Unanswered> {
        let has_guessed = scripts.values().any(|script| script.has_guessed);
        self.cycles[self.begun - 1].scripts = scripts;
        if has_guessed && !self.accepts_guesses {
            return Err(Unanswered);
        }
        Ok(())
    }

    /// What an attempt that ended as [`Unanswered`] needs to know: at most one question for each
    /// cluster.
    pub fn questions(&self, fleet: &Fleet) -> Vec<Question> {
        let Some(cycle) = self.cycles[..self.begun].last() else {
            return Vec::new();
        };
        let mut questions = Vec::new();
        for (name, script) in &cycle.scripts {
            if !script.has_guessed {
                continue;
            }
            // Of the steps that have a reply, only the suppositions are repeated. Those change what
            // later steps find, as "suppose these pods are on the nodes" does.
            let (answered, unanswered) = script.steps.split_at(script.replies.len());
            let suppositions = answered.iter().filter(|step| step.is_supposition());
            questions.push(Question {
                cluster: name.clone(),
                ledger: fleet.snapshots[name].ledger.version,
                // Only a forecast replaces stored reservations, and it fills this in itself.
                supposed: Vec::new(),
                subject: cycle.subject.clone(),
                start: script.start.clone(),
                steps: suppositions.chain(unanswered).cloned().collect(),
            });
        }
        questions
    }

    /// Records the replies to one of the last [`Self::questions`], as of a version of the cluster's
    /// ledger.
    pub fn record(
        &mut self,
        cluster: &ClusterName,
        ledger: LedgerVersion,
        mut replies: Vec<Reply>,
    ) {
        let cycle = self.cycles[..self.begun].last_mut();
        let Some(script) = cycle.and_then(|cycle| cycle.scripts.get_mut(cluster)) else {
            return;
        };
        let unanswered = script.steps.len() - script.replies.len();
        let repeated = replies.len().saturating_sub(unanswered);
        script.replies.extend(replies.drain(repeated..));
        script.ledgers.push(ledger);
    }

    /// What a cluster-watcher needs in order to check that the finished decision still fits in a
    /// cluster. `None` if the decision did not depend on the free space there.
    pub fn room_check(&self, cluster: &ClusterName) -> Option<RoomCheck> {
        let decisive = self.cycles[..self.first_failure_cycle.unwrap_or(self.begun)].iter();
        let scripts = decisive.filter_map(|cycle| cycle.scripts.get(cluster));
        let basis = scripts.map(|script| script.basis).max().unwrap_or_default();
        if basis == Basis::Regardless {
            return None;
        }
        // Only the script of a cluster that may be chosen starts from replica counts.
        let (cycle, script) = self
            .scripts_of(cluster)
            .find(|(_, script)| !script.start.previous.is_empty())?;
        let steps = script.steps.iter();
        let required_labels = steps.filter(|step| matches!(step, Step::RequireLabels { .. }));
        Some(RoomCheck {
            subject: cycle.subject.clone(),
            // The victims' reservations have been lowered by the time of the check.
            start: Start {
                access: Access {
                    preempts_all: false,
                    ..script.start.access.clone()
                },
                ..script.start.clone()
            },
            steps: required_labels.cloned().collect(),
            is_elastic: basis == Basis::NodeAutoscaler,
        })
    }

    /// The version of a cluster's ledger that the decision has seen. `None` if it has seen
    /// none, or more than one.
    pub fn ledger_seen(&self, cluster: &ClusterName) -> Option<LedgerVersion> {
        let mut versions = self
            .scripts_of(cluster)
            .flat_map(|(_, script)| &script.ledgers);
        let first = versions.next()?;
        versions.all(|version| version == first).then_some(*first)
    }

    fn scripts_of(&self, cluster: &ClusterName) -> impl Iterator<Item = (&Cycle, &Script)> {
        let cycles = self.cycles[..self.begun].iter();
        cycles.filter_map(move |cycle| Some((cycle, cycle.scripts.get(cluster)?)))
    }
}

/// The cycles of one decision can differ in the workloads that they ask about, and in their counts.
fn has_same_counts(subject: &Subject, contents: &Contents) -> bool {
    let mut pairs = subject.workloads.iter().zip(&contents.workloads);
    subject.workloads.len() == contents.workloads.len()
        && pairs.all(|(old, new)| old.replicas == new.replicas && old.key == new.key)
}

fn subject(input: &PlaceInput<'_>) -> Subject {
    let profile = input.profile;
    let is_built_in = std::ptr::eq(profile, Profile::built_in()) || profile == Profile::built_in();
    Subject {
        application: input.application.clone(),
        workloads: input.contents.workloads.clone(),
        bundled_objects: input.contents.bundled_objects.iter().cloned().collect(),
        profile: (!is_built_in).then(|| profile.clone()),
        required_kinds: required_inventory_kinds(input.contents, profile),
    }
}

impl Script {
    /// Goes back to the first step. What is recorded is kept only if the start is the same.
    pub fn rewound(self, start: Start) -> Self {
        if self.start != start {
            return Self {
                start,
                ..Self::default()
            };
        }
        Self {
            position: 0,
            has_guessed: false,
            basis: Basis::default(),
            ..self
        }
    }

    /// Returns the recorded reply if this step and all before it are as recorded, or else a guess.
    pub fn replay_or_guess(&mut self, step: Step) -> Reply {
        let position = self.position;
        self.position += 1;
        if self.steps.get(position) != Some(&step) {
            self.forget_from(position);
            self.steps.push(step);
        }
        if let Some(reply) = self.replies.get(position) {
            return reply.clone();
        }
        let step = &self.steps[position];
        self.has_guessed |= !step.is_supposition();
        self.guess(step)
    }

    fn forget_from(&mut self, position: usize) {
        for (step, reply) in self.steps.iter().zip(&self.replies).skip(position) {
            if let (Step::Estimate { workload, .. }, Reply::Estimate(estimate)) = (step, reply) {
                self.former_estimates.insert(*workload, estimate.clone());
            }
        }
        self.steps.truncate(position);
        self.replies.truncate(position);
    }

    /// A guess is that all is well, which leads to the fewest further steps.
    fn guess(&self, step: &Step) -> Reply {
        match step {
            Step::RequireLabels { .. } | Step::Assume(_) => Reply::Done,
            Step::CountPods { .. } => Reply::Pods(PodCounts::default()),
            Step::CountNodes { .. } => Reply::Nodes(0),
            Step::FindVictims(_) => Reply::Victims(Some(Vec::new())),
            Step::FindService { .. } => Reply::Service(None),
            Step::FindServiceNodes { .. } => Reply::ServiceNodes(ServiceNodes::default()),
            Step::Estimate { workload, .. } => match self.former_estimates.get(workload) {
                Some(estimate) => Reply::Estimate(estimate.clone()),
                None => Reply::Estimate(unlimited_room()),
            },
            Step::Try(counts) => Reply::Fitted(counts.iter().map(|count| count.replicas).collect()),
            Step::ShareRoom { counts, .. } => {
                let shares = counts.iter().map(|count| SharedRoom {
                    replicas: count.replicas,
                    elastic_replicas: count.replicas,
                });
                Reply::SharedRoom(shares.collect())
            }
        }
    }
}

fn unlimited_room() -> Arc<Estimate> {
    Arc::new(Estimate {
        room: Room {
            replicas: UNLIMITED,
            elastic_replicas: UNLIMITED,
            has_suitable_node: true,
            ..Room::default()
        },
        ..Estimate::default()
    })
}
