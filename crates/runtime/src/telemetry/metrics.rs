//! The Prometheus metrics that every service has, and helpers with which a service registers its
//! own.
//!
//! No label holds a name that a user chose, so the number of series does not grow with the fleet.

use std::sync::LazyLock;

use prometheus::{HistogramOpts, HistogramVec, IntGauge, IntGaugeVec, Opts, core::Collector};
pub use prometheus::{IntCounter, IntCounterVec};

/// The metrics that the runtime keeps for every service. Their help texts are in [`METRICS`].
pub(crate) struct RuntimeMetrics {
    pub ready: IntGauge,
    pub shards: IntGaugeVec,
    pub backlog: IntGaugeVec,
    pub work_duration: HistogramVec,
    pub work_restarts: IntCounterVec,
    pub work_errors: IntCounterVec,
    pub calls: IntCounterVec,
    pub call_duration: HistogramVec,
    pub watches: IntGauge,
    pub certificate_reload_failures: IntCounter,
}

pub(crate) static METRICS: LazyLock<RuntimeMetrics> = LazyLock::new(|| {
    gauges("skerry_build_info", "Always 1.", "version")
        .with_label_values(&[crate::VERSION])
        .set(1);
    RuntimeMetrics {
        ready: register(IntGauge::new(
            "skerry_ready",
            "1 while it can renew its leases, and is not draining.",
        )),
        shards: gauges("skerry_shards", "Shards held, of 64.", "component"),
        backlog: gauges(
            "skerry_backlog",
            "Work that is waiting, and that another replica would share.",
            "component",
        ),
        work_duration: histogram(
            "skerry_work_duration_seconds",
            "One batch of decisions or statuses, or one assignment.",
            "component",
        ),
        work_restarts: counters(
            "skerry_work_restarts_total",
            "Errors after which the work began afresh.",
            &["component"],
        ),
        work_errors: counters(
            "skerry_work_errors_total",
            "Errors after which some work was tried again.",
            &["component"],
        ),
        calls: counters(
            "skerry_calls_total",
            "Calls to the public API.",
            &["method", "code"],
        ),
        call_duration: histogram(
            "skerry_call_duration_seconds",
            "Until the reply begins.",
            "method",
        ),
        watches: register(IntGauge::new(
            "skerry_watches",
            "Open watches on the public API.",
        )),
        certificate_reload_failures: counter(
            "skerry_certificate_reload_failures_total",
            "Attempts to load a changed certificate that failed.",
        ),
    }
});

/// Adds a metric to the process's registry, which `/metrics` serves.
fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|metric| {
        prometheus::register(Box::new(metric.clone()))?;
        Ok(metric)
    });
    registered.expect("each metric has a valid name, and is made once")
}

fn gauges(name: &str, help: &str, label: &str) -> IntGaugeVec {
    register(IntGaugeVec::new(Opts::new(name, help), &[label]))
}

fn histogram(name: &str, help: &str, label: &str) -> HistogramVec {
    let buckets = vec![0.001, 0.005, 0.02, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];
    register(HistogramVec::new(
        HistogramOpts::new(name, help).buckets(buckets),
        &[label],
    ))
}

/// Registers a counter. It panics if the name is taken.
pub fn counter(name: &str, help: &str) -> IntCounter {
    register(IntCounter::new(name, help))
}

/// Registers a counter with labels. It panics if the name is taken.
pub fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

/// A fixed set of gauges that describe a replica's work. They are set through a [`GaugeGuard`].
#[derive(Clone)]
pub struct Gauges<const N: usize>([IntGauge; N]);

/// Sets gauges, and puts them back to 0 when it is dropped with the work. So a sum over replicas
/// counts nothing twice after shards have moved.
pub struct GaugeGuard<const N: usize> {
    gauges: [IntGauge; N],
}

impl<const N: usize> Gauges<N> {
    /// Registers one metric, with a series for each value of the label `state`.
    pub fn by_state(name: &str, help: &str, states: [&str; N]) -> Self {
        let gauges = gauges(name, help, "state");
        Self(states.map(|state| gauges.with_label_values(&[state])))
    }

    /// Registers a separate metric for each name and help text.
    pub fn named(names_and_help: [(&str, &str); N]) -> Self {
        Self(names_and_help.map(|(name, help)| register(IntGauge::new(name, help))))
    }

    pub fn guard(&self) -> GaugeGuard<N> {
        GaugeGuard {
            gauges: self.0.clone(),
        }
    }
}

impl<const N: usize> GaugeGuard<N> {
    /// Sets every gauge, in the order in which they were registered.
    pub fn set(&self, values: [usize; N]) {
        for (gauge, value) in self.gauges.iter().zip(values) {
            gauge.set(value as i64);
        }
    }
}

impl<const N: usize> Drop for GaugeGuard<N> {
    fn drop(&mut self) {
        self.set([0; N]);
    }
}
