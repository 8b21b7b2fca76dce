//! Prometheus metrics. No label holds a name that a user chose, so their number does not grow with the fleet.

use std::sync::LazyLock;

use prometheus::{HistogramOpts, HistogramVec, IntGauge, IntGaugeVec, Opts, core::Collector};
pub use prometheus::{IntCounter, IntCounterVec};

pub(crate) struct Shared {
    pub ready: IntGauge,
    pub shards: IntGaugeVec,
    pub backlog: IntGaugeVec,
    pub work: HistogramVec,
    pub restarts: IntCounterVec,
    pub errors: IntCounterVec,
    pub calls: IntCounterVec,
    pub call_time: HistogramVec,
    pub watches: IntGauge,
    pub reload_failures: IntCounter,
}

pub(crate) static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    gauges("skerry_build_info", "Always 1.", "version")
        .with_label_values(&[crate::VERSION])
        .set(1);
    Shared {
        ready: registered(IntGauge::new(
            "skerry_ready",
            "1 while it can renew its leases, and is not draining.",
        )),
        shards: gauges("skerry_shards", "Shards held, of 64.", "component"),
        backlog: gauges(
            "skerry_backlog",
            "Work that is waiting, and that another replica would share.",
            "component",
        ),
        work: histogram(
            "skerry_work_duration_seconds",
            "One batch of decisions or statuses, or one assignment.",
            "component",
        ),
        restarts: counters(
            "skerry_work_restarts_total",
            "Errors after which the work began afresh.",
            &["component"],
        ),
        errors: counters(
            "skerry_work_errors_total",
            "Errors after which some work was tried again.",
            &["component"],
        ),
        calls: counters(
            "skerry_calls_total",
            "Calls to the public API.",
            &["method", "code"],
        ),
        call_time: histogram(
            "skerry_call_duration_seconds",
            "Until the reply begins.",
            "method",
        ),
        watches: registered(IntGauge::new(
            "skerry_watches",
            "Open watches on the public API.",
        )),
        reload_failures: counter(
            "skerry_certificate_reload_failures_total",
            "Attempts to load a changed certificate that failed.",
        ),
    }
});

fn registered<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric =
        metric.and_then(|metric| prometheus::register(Box::new(metric.clone())).map(|()| metric));
    metric.expect("each metric has a valid name, and is made once")
}

fn gauges(name: &str, help: &str, label: &str) -> IntGaugeVec {
    registered(IntGaugeVec::new(Opts::new(name, help), &[label]))
}

fn histogram(name: &str, help: &str, label: &str) -> HistogramVec {
    let buckets = vec![0.001, 0.005, 0.02, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];
    registered(HistogramVec::new(
        HistogramOpts::new(name, help).buckets(buckets),
        &[label],
    ))
}

pub fn counter(name: &str, help: &str) -> IntCounter {
    registered(IntCounter::new(name, help))
}

pub fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    registered(IntCounterVec::new(Opts::new(name, help), labels))
}

/// Gauges that describe a replica's work.
#[derive(Clone)]
pub struct Gauges<const N: usize>([IntGauge; N]);

/// Sets levels, and puts them back to 0 when the work ends, so that a sum over replicas counts nothing twice.
pub struct GaugeGuard<const N: usize>(Gauges<N>);

impl<const N: usize> Gauges<N> {
    pub fn by_state(name: &str, help: &str, states: [&str; N]) -> Self {
        let gauges = gauges(name, help, "state");
        Self(states.map(|state| gauges.with_label_values(&[state])))
    }

    /// Each has a name and a help text of its own.
    pub fn named(each: [(&str, &str); N]) -> Self {
        Self(each.map(|(name, help)| registered(IntGauge::new(name, help))))
    }

    pub fn guard(&self) -> GaugeGuard<N> {
        GaugeGuard(self.clone())
    }
}

impl<const N: usize> GaugeGuard<N> {
    pub fn set(&self, levels: [usize; N]) {
        self.0
            .0
            .iter()
            .zip(levels)
            .for_each(|(gauge, level)| gauge.set(level as i64));
    }
}

impl<const N: usize> Drop for GaugeGuard<N> {
    fn drop(&mut self) {
        self.set([0; N]);
    }
}
