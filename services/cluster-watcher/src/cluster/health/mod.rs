//! The state machine that probes one member cluster and decides whether it is ready, much as a
//! kubelet runs a readiness probe. It does no I/O and reads no clock.
//!
//! # Protocol
//!
//! The driver makes a [`HealthProber`] from the cluster's stored health, and sends [`Event::Timer`]
//! at [`HealthProber::next_deadline`]. Each event gives at most one action. While an action awaits
//! its answer there is no deadline.
//!
//! | Action | Answer |
//! |---|---|
//! | [`Action::Probe`] | [`Event::Probed`] |
//! | [`Action::StoreHealth`] | [`Event::HealthStored`] or [`Event::StoreFailed`] |
//! | [`Action::ReportAnswer`] | None |

pub(super) mod driver;
pub(super) mod late_probes;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use skerry_model::{spec::cluster::ClusterHealth, text};
use skerry_runtime::Now;
use tokio::time::Instant;

/// The pause between probes. With the time that a probe takes, there is one about every 5 seconds.
const PROBE_PAUSE: Duration = Duration::from_millis(4500);
/// What is added to the pause after the cluster has answered with HTTP 429.
const THROTTLED_PAUSE: Duration = Duration::from_secs(1);
/// This many failures in a row make a cluster not ready.
const FAILURE_THRESHOLD: u32 = 3;
/// This many successes in a row make it ready again. It is more than one, so that a cluster that
/// answers only now and then cannot put off a failover for ever.
const SUCCESS_THRESHOLD: u32 = 3;
/// After this many unanswered probes in a row, a watch may have died without noticing.
const OUTAGE_THRESHOLD: u32 = 2;

/// Something that has happened.
#[derive(Clone, Debug)]
pub enum Event {
    /// The time that [`HealthProber::next_deadline`] gave has come.
    Timer,
    /// The answer to [`Action::Probe`].
    Probed(ProbeResult),
    /// The write of [`Action::StoreHealth`] was committed.
    HealthStored,
    /// The write of [`Action::StoreHealth`] failed, or this replica has lost its lease on the
    /// cluster. A later probe asks for the write again if it is still needed.
    StoreFailed,
}

/// How one probe went.
#[derive(Clone, Debug)]
pub enum ProbeResult {
    /// The expected cluster answered.
    Answered {
        /// `None` if the probe did not ask for it.
        kubernetes_version: Option<String>,
        /// By kind, why a watch on the cluster keeps failing.
        failed_watches: BTreeMap<String, String>,
    },
    /// The server answered, but with the identity of another cluster.
    OtherCluster,
    /// The server answered with HTTP 429.
    Throttled,
    /// The request timed out while this process was too busy to be sure of reading the answer.
    Inconclusive,
    /// The request failed, with this error message.
    Failed(String),
}

/// Something that the driver must do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Check the cluster's identity, and then ask for its Kubernetes version if that is wanted.
    Probe { ask_version: bool },
    /// Store this as the cluster's health, provided that this replica still holds its lease on the
    /// cluster.
    StoreHealth(ClusterHealth),
    /// Tell the cluster's watches that it has just answered, so what they have seen is fresh.
    ReportAnswer(Answer),
}

/// Says that a cluster has just answered a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The cluster had been silent for so long that its watches must be started again.
    pub ends_outage: bool,
}

/// Decides when to probe one cluster, and what its stored health should be.
pub struct HealthProber {
    /// The health as the database has it.
    stored: ClusterHealth,
    phase: Phase,
    /// The cluster has answered at least once since this prober started.
    has_answered: bool,
    /// The probes since the last answer that count against the cluster.
    consecutive_failures: u32,
    /// All the probes since the last answer that got none, even through this process's own fault.
    unanswered_probes: u32,
    /// It stops counting at `SUCCESS_THRESHOLD`.
    consecutive_successes: u32,
}

/// What the prober is waiting for.
enum Phase {
    /// The time of the next probe.
    Pausing { until: Instant },
    /// The result of a probe.
    Probing,
    /// The result of storing `health`. `answer` is reported afterwards, if the probe succeeded.
    Storing {
        health: ClusterHealth,
        answer: Option<Answer>,
    },
}

impl HealthProber {
    /// The first probe is due at once.
    pub fn new(stored: ClusterHealth, now: Now) -> Self {
        Self {
            stored,
            phase: Phase::Pausing { until: now.instant },
            has_answered: false,
            consecutive_failures: 0,
            unanswered_probes: 0,
            consecutive_successes: 0,
        }
    }

    /// Takes in one event. One that the prober is not waiting for is ignored.
    pub fn handle(&mut self, event: Event, now: Now) -> Option<Action> {
        match (event, &mut self.phase) {
            (Event::Timer, Phase::Pausing { until }) if now.instant >= *until => {
                self.phase = Phase::Probing;
                // An upgrade breaks connections, so the version can change only after a failure.
                let ask_version =
                    !self.has_answered || self.unanswered_probes > 0 || !self.stored.ready;
                Some(Action::Probe { ask_version })
            }
            (Event::Probed(result), Phase::Probing) => self.on_probed(result, now),
            (Event::HealthStored, Phase::Storing { health, answer }) => {
                let answer = *answer;
                self.stored = std::mem::take(health);
                self.finish_probe(answer, now)
            }
            (Event::StoreFailed, Phase::Storing { answer, .. }) => {
                let answer = *answer;
                self.finish_probe(answer, now)
            }
            _ => None,
        }
    }

    /// When the driver must send [`Event::Timer`]. `None` while an action awaits its answer.
    pub fn next_deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Pausing { until } => Some(until),
            Phase::Probing | Phase::Storing { .. } => None,
        }
    }

    fn on_probed(&mut self, result: ProbeResult, now: Now) -> Option<Action> {
        match result {
            ProbeResult::Answered {
                kubernetes_version,
                failed_watches,
            } => self.on_success(kubernetes_version, failed_watches, now),
            ProbeResult::OtherCluster => {
                let message = "another cluster now answers at this address; if it was rebuilt, \
                               see `skerry cluster update --rebuilt`";
                self.on_failure(message, now)
            }
            ProbeResult::Failed(message) => self.on_failure(&message, now),
            ProbeResult::Inconclusive => {
                self.unanswered_probes += 1;
                self.finish_probe(None, now)
            }
            // A cluster that is only busy is still running its pods, and must not be failed over.
            // So this counts neither as a failure nor as a success.
            ProbeResult::Throttled => {
                let mut until = now.instant + THROTTLED_PAUSE;
                let is_first_probe = !self.has_answered && self.unanswered_probes == 0;
                if !is_first_probe {
                    until += PROBE_PAUSE;
                }
                self.phase = Phase::Pausing { until };
                None
            }
        }
    }

    fn on_success(
        &mut self,
        kubernetes_version: Option<String>,
        failed_watches: BTreeMap<String, String>,
        now: Now,
    ) -> Option<Action> {
        let answer = Answer {
            ends_outage: self.unanswered_probes >= OUTAGE_THRESHOLD,
        };
        self.has_answered = true;
        self.consecutive_failures = 0;
        self.unanswered_probes = 0;
        self.consecutive_successes = SUCCESS_THRESHOLD.min(self.consecutive_successes + 1);
        if !self.stored.ready && self.consecutive_successes < SUCCESS_THRESHOLD {
            return self.finish_probe(Some(answer), now);
        }

        let health = ClusterHealth {
            ready: true,
            message: String::new(),
            since: self.stored.since,
            kubernetes_version: kubernetes_version
                .unwrap_or_else(|| self.stored.kubernetes_version.clone()),
            failed_watches,
        };
        self.store_if_changed(health, Some(answer), now)
    }

    fn on_failure(&mut self, message: &str, now: Now) -> Option<Action> {
        self.consecutive_successes = 0;
        self.consecutive_failures += 1;
        self.unanswered_probes += 1;
        // A cluster that is already not ready keeps its first reason. Errors that alternate would
        // otherwise wake every watcher of the clusters at each probe.
        if self.consecutive_failures < FAILURE_THRESHOLD || !self.stored.ready {
            return self.finish_probe(None, now);
        }

        let health = ClusterHealth {
            ready: false,
            message: text::sanitize(message),
            since: self.stored.since,
            kubernetes_version: self.stored.kubernetes_version.clone(),
            failed_watches: BTreeMap::new(),
        };
        self.store_if_changed(health, None, now)
    }

    fn store_if_changed(
        &mut self,
        mut health: ClusterHealth,
        answer: Option<Answer>,
        now: Now,
    ) -> Option<Action> {
        if health == self.stored {
            return self.finish_probe(answer, now);
        }
        if health.ready != self.stored.ready {
            health.since = now.timestamp;
        }
        self.phase = Phase::Storing {
            health: health.clone(),
            answer,
        };
        Some(Action::StoreHealth(health))
    }

    /// Schedules the next probe, and reports the answer to this one if there was any.
    fn finish_probe(&mut self, answer: Option<Answer>, now: Now) -> Option<Action> {
        self.phase = Phase::Pausing {
            until: now.instant + PROBE_PAUSE,
        };
        answer.map(Action::ReportAnswer)
    }
}
