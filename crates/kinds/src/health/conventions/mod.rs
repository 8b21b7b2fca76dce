//! Reads the health of a custom resource from the conventions that operators share.
//!
//! Conditions, state fields and replica counts each give signs, and the worst sign decides. Nothing here knows any
//! particular API group.

mod conditions;
mod counts;
mod fields;
mod vocabulary;

use serde_json::Value;
use skerry_model::{
    status::{Health, State},
    text,
};

/// How many levels below `status` are searched.
const DEPTH: usize = 4;

/// Ordered so that the greatest decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    /// The object states its phase, in a word that is not in the vocabulary.
    Unrecognised,
    Healthy,
    Paused,
    Pending,
    Unhealthy,
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// It speaks of a part or a side of the object, and counts only if there is no major sign.
    Minor,
    Major,
}

struct Sign {
    weight: Weight,
    verdict: Verdict,
    message: String,
}

impl Sign {
    fn new(weight: Weight, verdict: Verdict, message: impl Into<String>) -> Self {
        Self {
            weight,
            verdict,
            message: message.into(),
        }
    }
}

/// What the reading of any part of a status depends on.
struct Subject<'a> {
    object: &'a Value,
    /// It has the condition `Ready=True`, which sums up its other conditions and its parts.
    says_ready: bool,
    /// It sums itself up in another way: by a phase such as `Ready`, or by `Available=True` with `Degraded=False`. That
    /// covers lesser conditions, but not counts or parts.
    says_healthy: bool,
    /// Its kind is named like a job, so that running is not yet success.
    runs_to_completion: bool,
}

/// `all_replicas_ready` says that the object is a workload whose ready count has reached its spec.
pub(crate) fn assess(kind: &str, object: &Value, all_replicas_ready: bool) -> Health {
    let status = &object["status"];
    let subject = Subject {
        object,
        says_ready: conditions::says_ready(status),
        says_healthy: fields::phase_says_ready(status)
            || conditions::says_available_and_not_degraded(status),
        runs_to_completion: vocabulary::runs_to_completion(kind),
    };
    let mut signs = conditions::of_object(&subject);
    signs.extend(fields::of_object(&subject));
    signs.extend(counts::of_object(&subject));
    read_parts(&subject, status, 1, &mut signs);
    if all_replicas_ready {
        signs.push(Sign::new(Weight::Major, Verdict::Healthy, ""));
    }

    // Of equal signs `max_by_key` takes the last, and the first has the best message.
    let Some(worst) = signs
        .iter()
        .rev()
        .max_by_key(|sign| (sign.weight, sign.verdict))
    else {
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

/// Adds the signs of what is nested in `parent`, such as `status.parents[].conditions` or `status.job.state`.
fn read_parts(subject: &Subject<'_>, parent: &Value, depth: usize, signs: &mut Vec<Sign>) {
    if depth > DEPTH {
        return;
    }
    for (name, value) in parent.as_object().into_iter().flatten() {
        if name == "conditions" || vocabulary::is_about_another_time(name) {
            continue;
        }
        let parts = match value {
            Value::Array(items) => items.as_slice(),
            other => std::slice::from_ref(other),
        };
        let is_direct_child = depth == 1 && value.is_object();
        for part in parts.iter().filter(|part| part.is_object()) {
            signs.extend(conditions::of_part(subject, part));
            signs.extend(fields::of_part(subject, name, part, is_direct_child));
            read_parts(subject, part, depth + 1, signs);
        }
    }
}

#[cfg(test)]
mod tests;
