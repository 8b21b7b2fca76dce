//! Runs the `HealthProber` on virtual time, against a cluster whose answers each test chooses.

use super::*;

/// A prober with a driver whose calls take no time.
struct Harness {
    prober: HealthProber,
    now: Now,
    database_is_down: bool,
    /// Every health that was committed, oldest first.
    writes: Vec<ClusterHealth>,
}

impl Harness {
    fn of_ready_cluster() -> Self {
        let now = Now::read();
        let stored = ClusterHealth {
            ready: true,
            ..ClusterHealth::default()
        };
        Self {
            prober: HealthProber::new(stored, now),
            now,
            database_is_down: false,
            writes: Vec::new(),
        }
    }

    /// Waits for the next probe and gives it `result`. Returns the answer that is reported, if any.
    fn probe(&mut self, result: ProbeResult) -> Option<Answer> {
        self.now = self.now + (self.prober.next_deadline().unwrap() - self.now.instant);
        let mut event = Event::Timer;
        loop {
            event = match self.prober.handle(event, self.now)? {
                Action::Probe { .. } => Event::Probed(result.clone()),
                Action::StoreHealth(_) if self.database_is_down => Event::StoreFailed,
                Action::StoreHealth(health) => {
                    self.writes.push(health);
                    Event::HealthStored
                }
                Action::ReportAnswer(answer) => return Some(answer),
            };
        }
    }

    fn probe_repeatedly(&mut self, times: usize, result: &ProbeResult) {
        for _ in 0..times {
            self.probe(result.clone());
        }
    }
}

fn answered() -> ProbeResult {
    ProbeResult::Answered {
        kubernetes_version: None,
        failed_watches: BTreeMap::new(),
    }
}

fn refused() -> ProbeResult {
    ProbeResult::Failed("connection refused".into())
}

#[test]
fn three_failures_make_a_cluster_not_ready_and_three_answers_make_it_ready_again() {
    let mut harness = Harness::of_ready_cluster();
    harness.probe_repeatedly(2, &refused());
    assert!(harness.writes.is_empty());
    harness.probe(refused());
    assert!(!harness.writes[0].ready);
    assert_eq!(harness.writes[0].message, "connection refused");
    assert_eq!(harness.writes[0].since, harness.now.timestamp);

    harness.probe_repeatedly(2, &answered());
    harness.probe_repeatedly(3, &ProbeResult::OtherCluster);
    harness.probe_repeatedly(2, &answered());
    assert_eq!(harness.writes.len(), 1);
    harness.probe(answered());
    assert!(harness.writes[1].ready);
}

#[test]
fn a_cluster_that_is_only_busy_stays_ready() {
    let mut harness = Harness::of_ready_cluster();
    harness.probe_repeatedly(10, &ProbeResult::Throttled);
    assert!(harness.writes.is_empty());
    assert!(!harness.probe(answered()).unwrap().ends_outage);
}

#[test]
fn inconclusive_probes_leave_a_cluster_ready_but_have_its_watches_restarted() {
    let mut harness = Harness::of_ready_cluster();
    harness.probe_repeatedly(10, &ProbeResult::Inconclusive);
    assert!(harness.writes.is_empty());
    assert!(harness.probe(answered()).unwrap().ends_outage);
}

#[test]
fn watches_are_restarted_after_two_failures_but_not_after_one() {
    let mut harness = Harness::of_ready_cluster();
    assert_eq!(harness.probe(refused()), None);
    assert!(!harness.probe(answered()).unwrap().ends_outage);
    harness.probe_repeatedly(2, &refused());
    assert!(harness.probe(answered()).unwrap().ends_outage);
}

#[test]
fn a_health_that_cannot_be_stored_is_stored_after_a_later_probe() {
    let mut harness = Harness::of_ready_cluster();
    let failing_watch = ProbeResult::Answered {
        kubernetes_version: None,
        failed_watches: [("Pod".into(), "forbidden".into())].into(),
    };
    harness.database_is_down = true;
    assert!(harness.probe(failing_watch.clone()).is_some());
    harness.database_is_down = false;
    harness.probe_repeatedly(2, &failing_watch);
    assert_eq!(harness.writes.len(), 1);
    assert_eq!(harness.writes[0].failed_watches["Pod"], "forbidden");
}

#[test]
fn the_version_is_asked_for_only_at_first_and_after_a_failure() {
    let Harness {
        mut prober,
        mut now,
        ..
    } = Harness::of_ready_cluster();
    for (ask_version, result) in [(true, answered()), (false, refused()), (true, answered())] {
        let action = prober.handle(Event::Timer, now);
        assert_eq!(action, Some(Action::Probe { ask_version }));
        prober.handle(Event::Probed(result), now);
        now = now + PROBE_PAUSE;
    }
}
