//! Answers the planners' questions about one cluster, and says whether their claims on its room
//! still fit.
//!
//! It keeps a copy of the cluster's *ledger*, the stored list of the room that each application has
//! reserved. A planner tells it of each change in a [`Hold`], just before committing. The change is
//! only remembered, and takes effect here when some request names the version that it leads to. So
//! a transaction that never commits leaves nothing to undo.

use std::collections::{BTreeSet, VecDeque};

use skerry_model::{
    AppId, ClusterName,
    plan::{
        ledger::{Ledger, LedgerVersion},
        workload::Reservation,
    },
};

use crate::{
    cluster_state::ClusterState,
    protocol::{Answer, Hold, Question},
    room_check::fits,
    session::Session,
    subject::PreparedSubject,
};

/// A planner's question can be this many commits of other planners behind.
const MAX_EARLIER_VERSIONS: usize = 32;

/// One cluster's inventory and ledger, as its cluster-watcher holds them.
pub struct ClusterEstimator {
    /// The caller keeps its inventory current, and leaves its reservations alone.
    pub state: ClusterState,
    /// The version of the ledger that `state` has. `None` if it has to be loaded.
    version: Option<LedgerVersion>,
    /// Some versions that came before it, newest first.
    earlier_versions: VecDeque<LedgerVersion>,
    pending: Option<PendingCommit>,
}

/// The last hold that was granted. Its transaction may have committed, or may never do so.
struct PendingCommit {
    version: LedgerVersion,
    reservations: Vec<(AppId, Option<Reservation>)>,
}

impl ClusterEstimator {
    pub fn new(name: ClusterName) -> Self {
        Self {
            state: ClusterState::new(name),
            version: None,
            earlier_versions: VecDeque::new(),
            pending: None,
        }
    }

    /// Takes the ledger that a planner has read after a question about `asked` was answered with
    /// [`Answer::NeedsLedger`].
    pub fn load_ledger(&mut self, ledger: Ledger, asked: LedgerVersion) {
        // Another planner may have committed since the ledger was read.
        let is_outdated = self.version.is_some() && self.earlier_versions.contains(&ledger.version);
        if !is_outdated && !self.catch_up(ledger.version) {
            *self.state.reservations_mut() = ledger.reservations;
            self.version = Some(ledger.version);
            self.earlier_versions.clear();
            self.pending = None;
        }
        self.remember_earlier(asked);
    }

    /// Has the ledger loaded again before anything more is answered.
    pub fn forget_ledger(&mut self) {
        self.version = None;
        self.pending = None;
    }

    /// `subject` must have been prepared from the question's.
    pub fn answer(&mut self, question: &Question, subject: &PreparedSubject<'_>) -> Answer {
        let required_kinds = question.subject.required_kinds;
        if !self.state.inventory_state().has_synced(required_kinds) {
            return Answer::Unavailable;
        }
        let is_current =
            self.catch_up(question.ledger) || self.earlier_versions.contains(&question.ledger);
        let (true, Some(ledger)) = (is_current, self.version) else {
            return Answer::NeedsLedger;
        };

        let mut supposed = None;
        for (application, reservation) in &question.supposed {
            supposed
                .get_or_insert_with(|| self.state.copy_with_nodes())
                .reserve(application, reservation.clone());
        }
        let state = supposed.as_ref().unwrap_or(&self.state);
        let mut session = Session::new(state, subject, question.start.clone());
        let steps = question.steps.iter();
        let replies = steps.map(|step| session.take(step)).collect();
        Answer::Replies { ledger, replies }
    }

    /// Lays the claims on the nodes in order, and returns the applications whose claims did not
    /// fit. Returns `None` if that cannot be told, because the copy of the ledger is out of date.
    pub fn hold(&mut self, hold: Hold) -> Option<BTreeSet<AppId>> {
        if !self.catch_up(hold.from) {
            return None;
        }
        let mut refused = BTreeSet::new();
        if let Some(last_checked) = hold.claims.iter().rposition(|claim| claim.check.is_some()) {
            // The state is copied only once a claim has to be laid on it for a later one to see.
            let mut trial = None;
            for (index, claim) in hold.claims[..=last_checked].iter().enumerate() {
                let state = trial.as_ref().unwrap_or(&self.state);
                if let (Some(check), Some(reservation)) = (&claim.check, &claim.reservation)
                    && !fits(state, check, reservation)
                {
                    refused.insert(claim.application.clone());
                } else if index < last_checked {
                    trial
                        .get_or_insert_with(|| self.state.copy_with_nodes())
                        .reserve(&claim.application, claim.reservation.clone());
                }
            }
        }
        if refused.is_empty() {
            let claims = hold.claims.into_iter();
            self.pending = Some(PendingCommit {
                version: hold.to,
                reservations: claims
                    .map(|claim| (claim.application, claim.reservation))
                    .collect(),
            });
        }
        Some(refused)
    }

    /// Applies the pending commit if it is what led to `version`. Returns whether the copy of the
    /// ledger is then at that version.
    fn catch_up(&mut self, version: LedgerVersion) -> bool {
        if let Some(pending) = self.pending.take_if(|pending| pending.version == version) {
            for (application, reservation) in pending.reservations {
                self.state.reserve(&application, reservation);
            }
            if let Some(former) = self.version.replace(version) {
                self.remember_earlier(former);
            }
        }
        self.version == Some(version)
    }

    fn remember_earlier(&mut self, version: LedgerVersion) {
        self.earlier_versions.truncate(MAX_EARLIER_VERSIONS - 1);
        self.earlier_versions.push_front(version);
    }
}

#[cfg(test)]
mod tests;
