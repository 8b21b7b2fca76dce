//! One application in one cluster: what is known of it, and when it is next tried.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use skerry_model::{
    ClusterName, ObjectKey, Serial,
    assignment::DesiredState,
    outcome::{ProblemKind, SyncResult},
};
use skerry_runtime::follow::Backoff;
use tokio::time::Instant;

use crate::{journal::Journal, memory::AppliedCache};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// For a deleted object to go, which is mostly a matter of its pods' grace period.
const LONGEST_TERMINATING_PAUSE: Duration = Duration::from_secs(5);
/// A refusal seldom passes by itself, so the pause after one starts at the first of these and doubles up to the second.
const REFUSAL_PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));

pub(crate) struct AppState {
    pub orders: Arc<DesiredState>,
    /// The latest of the assignment's serial and its stamps.
    pub serial: Serial,
    pub memory: AppliedCache,
    pub journal: Journal,
    /// Objects that may no longer be as they were left.
    pub doubted: BTreeSet<ObjectKey>,
    pub retry: Option<Instant>,
    pub backoff: Backoff,
    /// After a refusal: when to ask the member again, and the pause that leads up to then.
    ask_again: Option<(Instant, Duration)>,
}

impl AppState {
    pub fn new(orders: Arc<DesiredState>) -> Self {
        Self {
            orders,
            serial: Serial::default(),
            memory: AppliedCache::default(),
            journal: Journal::default(),
            doubted: BTreeSet::new(),
            retry: None,
            backoff: Backoff::default(),
            ask_again: None,
        }
    }

    /// The Jobs and Pods whose end has yet to be reported.
    pub fn running<'a>(&'a self, cluster: &ClusterName) -> impl Iterator<Item = &'a ObjectKey> {
        let runs = self
            .orders
            .assignments
            .clusters
            .get(cluster)
            .into_iter()
            .flat_map(|assignment| &assignment.runs);
        runs.filter(|run| self.journal.awaits_end_of(run))
            .map(|run| &run.key)
    }

    pub fn is_time_to_ask_again(&self) -> bool {
        self.ask_again
            .is_some_and(|(time, _)| time <= Instant::now())
    }

    /// Has the next execution ask again for what was refused. The pauses then start over.
    pub fn ask_again_now(&mut self) {
        if self.ask_again.is_some() {
            self.ask_again = Some((Instant::now(), REFUSAL_PAUSES.0 / 2));
        }
    }

    /// When to execute it again after this outcome, if that could help.
    pub fn next_try(&mut self, outcome: &SyncResult, asked_again: bool) -> Option<Instant> {
        let has = |kind: ProblemKind| outcome.problems.iter().any(|problem| problem.kind == kind);
        let (first, longest) = REFUSAL_PAUSES;
        self.ask_again = match self.ask_again {
            _ if outcome.problems.is_empty() => None,
            Some((_, pause)) if asked_again => Some((
                Instant::now() + longest.min(pause * 2),
                longest.min(pause * 2),
            )),
            None if has(ProblemKind::Rejected) => Some((Instant::now() + first, first)),
            unchanged => unchanged,
        };
        let is_passing = outcome
            .problems
            .iter()
            .any(|problem| problem.kind != ProblemKind::Rejected);
        if !is_passing && !self.memory.has_doubts() {
            self.backoff = Backoff::default();
            return self.ask_again.map(|(time, _)| time);
        }
        let longest = if has(ProblemKind::Terminating) {
            LONGEST_TERMINATING_PAUSE
        } else {
            LONGEST_PAUSE
        };
        Some(Instant::now() + self.backoff.pause_for(longest))
    }
}
