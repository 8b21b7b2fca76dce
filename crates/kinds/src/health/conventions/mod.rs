//! Reads the health of a custom resource from the conventions that operators share.
//!
//! Each condition, state field and replica count in the status may give a [`Signal`], and the worst
//! signal decides. Nothing here knows any particular API group.

mod condition;
mod conditions;
mod fields;
mod replica_counts;
mod vocabulary;

use serde_json::Value;
use skerry_model::{
    observed::status::{Health, State},
    text,
};

use crate::untyped;

/// How many levels below `status` are searched.
const MAX_DEPTH: usize = 4;

/// What one condition or field of a status says about the object's health.
struct Signal {
    weight: Weight,
    verdict: Verdict,
    /// Becomes the message of the object's health if this signal decides.
    message: String,
}

/// The health that a signal points to. Among signals of one weight, the greatest verdict decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    /// The object states its phase, but in a word that is not in the vocabulary.
    Unrecognised,
    /// The object works, or has ended well.
    Healthy,
    /// The object was stopped on purpose.
    Paused,
    /// The object is waiting or changing.
    Pending,
    /// Something is wrong, but the controller has not said that it has given up.
    Unhealthy,
    /// The controller has given up, and says so with the condition `Stalled`.
    Stalled,
}

/// How much a signal counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// The signal is about one part or aspect of the object, and counts only if there is no major
    /// signal.
    Minor,
    /// The signal is about the object as a whole.
    Major,
}

impl Signal {
    fn new(weight: Weight, verdict: Verdict, message: impl Into<String>) -> Self {
        Self {
            weight,
            verdict,
            message: message.into(),
        }
    }

    fn major(verdict: Verdict, message: impl Into<String>) -> Self {
        Self::new(Weight::Major, verdict, message)
    }

    fn minor(verdict: Verdict, message: impl Into<String>) -> Self {
        Self::new(Weight::Minor, verdict, message)
    }
}

/// A live custom resource, with what it says of itself as a whole. That summary affects how each
/// single condition and field is read.
struct Resource<'a> {
    object: &'a Value,
    /// It has the condition `Ready=True`, which sums up its other conditions and its nested parts.
    says_ready: bool,
    /// It has a phase such as `Ready`, or `Available=True` with `Degraded=False`. That sums up its
    /// lesser conditions, but not its replica counts or its nested parts.
    says_healthy: bool,
    /// Its kind is named like a job, so that running is not yet success.
    runs_to_completion: bool,
}

/// The health of a live custom resource. `all_replicas_ready` says that it is a workload which has
/// as many ready replicas as its spec asks for.
pub(crate) fn assess(kind: &str, object: &Value, all_replicas_ready: bool) -> Health {
    let status = &object["status"];
    let resource = Resource {
        object,
        says_ready: conditions::says_ready(status),
        says_healthy: fields::phase_says_ready(status)
            || conditions::says_available_and_not_degraded(status),
        runs_to_completion: vocabulary::runs_to_completion(kind),
    };
    let mut signals = conditions::top_level_signals(&resource);
    signals.extend(fields::top_level_signals(&resource));
    signals.extend(replica_counts::signals(&resource));
    add_nested_signals(&resource, status, 1, &mut signals);
    if all_replicas_ready {
        signals.push(Signal::major(Verdict::Healthy, ""));
    }

    // Of equal signals the first has the best message. `max_by_key` takes the last, so the list is
    // reversed.
    let worst = signals
        .iter()
        .rev()
        .max_by_key(|signal| (signal.weight, signal.verdict));
    let Some(worst) = worst else {
        let message = if status.is_null() {
            "it has no status"
        } else {
            "its status has no sign of health"
        };
        return Health::new(State::Applied, message);
    };
    let state = match worst.verdict {
        Verdict::Healthy => return Health::READY,
        Verdict::Unrecognised | Verdict::Paused => State::Applied,
        Verdict::Pending => State::Progressing,
        Verdict::Unhealthy => State::Degraded,
        Verdict::Stalled => State::Failed,
    };
    Health::new(state, text::sanitize(&worst.message))
}

/// Adds the signals of what is nested in `parent`, such as `status.parents[].conditions` or
/// `status.job.state`.
fn add_nested_signals(
    resource: &Resource<'_>,
    parent: &Value,
    depth: usize,
    signals: &mut Vec<Signal>,
) {
    if depth > MAX_DEPTH {
        return;
    }
    for (name, value) in untyped::fields(parent) {
        if name == "conditions" || vocabulary::is_past_or_desired(name) {
            continue;
        }
        let parts = match value {
            Value::Array(items) => items.as_slice(),
            other => std::slice::from_ref(other),
        };
        let is_direct_child = depth == 1 && value.is_object();
        for part in parts.iter().filter(|part| part.is_object()) {
            signals.extend(conditions::nested_signals(resource, part));
            signals.extend(fields::nested_signals(
                resource,
                name,
                part,
                is_direct_child,
            ));
            add_nested_signals(resource, part, depth + 1, signals);
        }
    }
}

#[cfg(test)]
mod tests;
