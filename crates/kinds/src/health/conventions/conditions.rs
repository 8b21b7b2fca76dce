//! Turns the conditions of a custom resource into signals of its health.
//!
//! The words in a condition's type say whether true is good or bad, and the words in its reason may
//! say more.
//!
//! A signal is one piece of evidence: a verdict such as healthy or pending, and a weight. Minor
//! signals count only if there is no major one, and among the signals that count the worst verdict
//! decides. A resource `says_ready` if it has `Ready=True`. It `says_healthy` if it has a phase
//! such as `Ready`, or `Available=True` with `Degraded=False`.

use serde_json::Value;

use super::{
    Resource, Signal, Verdict, Weight,
    condition::{
        Condition,
        ConditionStatus::{False, True, Unknown},
        current_conditions,
    },
    vocabulary::{self, Meaning},
};
use crate::health::{GENERATION_NOT_OBSERVED, observed_generation};

/// Whether a status has the condition `Ready=True`.
pub(super) fn says_ready(status: &Value) -> bool {
    current_conditions(status)
        .iter()
        .any(|condition| condition.is_true("Ready"))
}

/// Whether a status has both `Available=True` and `Degraded=False`.
pub(super) fn says_available_and_not_degraded(status: &Value) -> bool {
    let conditions = current_conditions(status);
    let has = |name, status| {
        conditions
            .iter()
            .any(|condition| condition.is(name) && condition.status() == status)
    };
    has("Available", True) && has("Degraded", False)
}

/// The signals in `status.conditions`.
pub(super) fn top_level_signals(resource: &Resource<'_>) -> Vec<Signal> {
    let status = &resource.object["status"];
    // A condition is stale if its `observedGeneration` is behind the object's generation. For a
    // condition other than `Ready`, controllers often update that field only when the condition
    // changes. So a stale condition does not show that the controller lags, if the status shows in
    // another way that it is current.
    let status_is_current = resource.says_ready || observed_generation(status).is_some();
    let mut signals = Vec::new();
    for condition in current_conditions(status) {
        let is_stale = condition.is_stale(resource.object);
        if is_stale && (condition.is("Ready") || condition.is_true("Stalled")) {
            return vec![generation_not_observed()];
        }
        let Some(signal) = signal_of(resource, condition) else {
            continue;
        };
        if is_stale && !status_is_current {
            signals.push(generation_not_observed());
        } else if !is_stale || !resource.says_ready {
            signals.push(signal);
        }
    }
    signals
}

/// The signals in the conditions of a part that is nested in the status. A healthy part does not
/// make the whole object healthy, and a stalled part does not make it fail.
pub(super) fn nested_signals(resource: &Resource<'_>, part: &Value) -> Vec<Signal> {
    let mut signals = Vec::new();
    for condition in current_conditions(part) {
        let Some(mut signal) = signal_of(resource, condition) else {
            continue;
        };
        if condition.is_stale(resource.object) {
            signal = generation_not_observed();
        }
        signal.verdict = signal.verdict.min(Verdict::Unhealthy);
        let is_outweighed = resource.says_ready && signal.verdict != Verdict::Unhealthy;
        if signal.verdict == Verdict::Healthy || is_outweighed {
            signal.weight = Weight::Minor;
        }
        signals.push(signal);
    }
    signals
}

fn generation_not_observed() -> Signal {
    Signal::major(Verdict::Pending, GENERATION_NOT_OBSERVED)
}

/// The signal that one condition gives, if it says anything about health.
fn signal_of(resource: &Resource<'_>, condition: Condition<'_>) -> Option<Signal> {
    if condition.is_true("Stalled") {
        return Some(condition.major_signal(Verdict::Stalled));
    }
    let Some(meaning) = condition.type_meaning() else {
        return signal_of_unknown_type(resource, condition);
    };
    let signal = match (meaning, condition.status()) {
        (Meaning::Healthy | Meaning::Active | Meaning::Step, False | Unknown) => {
            signal_of_unmet(resource, condition, meaning)
        }
        (Meaning::Active, True) if resource.runs_to_completion => {
            condition.minor_signal(Verdict::Pending)
        }
        (Meaning::Healthy | Meaning::Active, True) => signal_of_met(resource, condition),
        (Meaning::Pending, _) => signal_of_change(resource, condition)?,
        (Meaning::Unhealthy, True) => condition.major_signal(Verdict::Unhealthy),
        (Meaning::Unhealthy, False) if condition.reason_meaning() == Some(Meaning::Healthy) => {
            condition.minor_signal(Verdict::Healthy)
        }
        (Meaning::Warning, True) => condition.minor_signal(Verdict::Unhealthy),
        (Meaning::Paused, True) => condition.major_signal(Verdict::Paused),
        // That a step is done, or that nothing is wrong, is no evidence of health.
        _ => return None,
    };
    Some(signal)
}

/// Reads a condition such as `Available` that is true. Its reason may still say otherwise.
fn signal_of_met(resource: &Resource<'_>, condition: Condition<'_>) -> Signal {
    let verdict = match condition.reason_meaning() {
        _ if resource.says_ready => Verdict::Healthy,
        Some(Meaning::Unhealthy) => Verdict::Unhealthy,
        Some(Meaning::Pending) => Verdict::Pending,
        // The reason `Running` may describe the controller's own work, as it does beside the
        // message "Creating the database".
        Some(Meaning::Active) if vocabulary::begins_with_change(condition.text("message")) => {
            Verdict::Pending
        }
        _ => Verdict::Healthy,
    };
    condition.major_signal(verdict)
}

/// Reads a condition such as `Available` that is false or unknown. `meaning` is that of its type.
fn signal_of_unmet(resource: &Resource<'_>, condition: Condition<'_>, meaning: Meaning) -> Signal {
    let has_failed = condition.reason_meaning() == Some(Meaning::Unhealthy)
        && condition.text("status") != "Unknown";
    let verdict = if has_failed {
        Verdict::Unhealthy
    } else {
        Verdict::Pending
    };
    if condition.is("Ready") {
        return condition.major_signal(verdict);
    }
    // A type of several words, such as `DNSReady`, is about one part of the object.
    let is_about_part = vocabulary::words(condition.name).len() > 1;
    let is_summed_up = resource.says_ready || (is_about_part && resource.says_healthy);
    let may_be_idle = meaning == Meaning::Active;
    let is_optional =
        may_be_idle || is_summed_up || vocabulary::is_switched_off(condition.text("reason"));
    let is_informational = resource.says_ready && condition.text("severity") == "Info";
    if is_informational || (is_optional && !has_failed) {
        return condition.minor_signal(verdict);
    }
    condition.major_signal(verdict)
}

/// Reads a condition such as `Reconciling`. As on a Deployment, `Progressing` may stay true once
/// the change is complete, and turn false when the change has failed.
fn signal_of_change(resource: &Resource<'_>, condition: Condition<'_>) -> Option<Signal> {
    let is_progressing = condition.is("Progressing");
    let is_over = vocabulary::says_change_is_over(condition.text("reason"));
    let verdict = match (condition.status(), condition.reason_meaning()) {
        (True, _) if condition.is("Reconciling") => Verdict::Pending,
        (True | False, Some(Meaning::Healthy)) if is_over => {
            return Some(condition.minor_signal(Verdict::Healthy));
        }
        (_, Some(Meaning::Unhealthy)) => Verdict::Unhealthy,
        // A type such as `ScalingLimited` is about scaling, and does not say that scaling is under
        // way.
        (True, _) if resource.says_ready && !ends_in_known_word(condition.name) => return None,
        (True, _) => Verdict::Pending,
        (_, Some(Meaning::Paused)) if is_progressing => Verdict::Paused,
        _ if is_progressing && condition.text("status") == "Unknown" && !resource.says_ready => {
            Verdict::Pending
        }
        _ => return None,
    };
    Some(condition.major_signal(verdict))
}

fn ends_in_known_word(name: &str) -> bool {
    vocabulary::words(name)
        .last()
        .is_some_and(|word| vocabulary::meaning(word).is_some())
}

/// Reads a condition whose type does not say whether true is good, so that only its reason can.
fn signal_of_unknown_type(resource: &Resource<'_>, condition: Condition<'_>) -> Option<Signal> {
    if resource.says_ready || resource.says_healthy {
        return None;
    }
    match condition.reason_meaning()? {
        Meaning::Unhealthy => Some(condition.major_signal(Verdict::Unhealthy)),
        Meaning::Pending => Some(condition.minor_signal(Verdict::Pending)),
        Meaning::Healthy if condition.status() == True => {
            Some(condition.minor_signal(Verdict::Healthy))
        }
        _ => None,
    }
}
