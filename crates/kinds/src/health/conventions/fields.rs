//! Turns the plain fields of a custom resource's status into signals of its health: a phase or a
//! state, a flag such as `ready`, and an error message.
//!
//! A signal is one piece of evidence: a verdict such as healthy or pending, and a weight. Minor
//! signals count only if there is no major one, and among the signals that count the worst verdict
//! decides. A resource `says_ready` if it has the condition `Ready=True`.

use serde_json::Value;

use super::{
    Resource, Signal, Verdict, Weight,
    vocabulary::{self, Meaning},
};
use crate::untyped::{fields, string};

/// A field whose name ends in one of these words holds a state.
const STATE_WORDS: &str = "health phase result stage state status";
/// A field whose name has only these words holds the state of the whole object.
const WHOLE_OBJECT_WORDS: &str = "cluster current health lifecycle overall phase state status";
/// A field whose name ends in one of these words is a flag, even if it holds text.
const FLAG_WORDS: &str = "available compliant healthy ready synced valid";
/// Longer text is a message and not a state. It has too many words for any of them to decide.
const MAX_STATE_BYTES: usize = 100;

/// The signals in the fields of `status` itself.
pub(super) fn top_level_signals(resource: &Resource<'_>) -> Vec<Signal> {
    let status = &resource.object["status"];
    let mut signals = Vec::new();
    if let Some(state) = status.as_str()
        && let Some(signal) = signal_of_state(resource, "status", state)
    {
        signals.push(signal);
    }
    for (name, value) in fields(status) {
        if vocabulary::is_past_or_desired(name) {
            continue;
        }
        let signal = match value {
            Value::Bool(flag) => signal_of_flag(resource, name, *flag),
            Value::String(state) if holds_state(name) => signal_of_state(resource, name, state),
            Value::String(text) if vocabulary::ends_with_word(name, FLAG_WORDS) => {
                signal_of_text_flag(resource, name, text)
            }
            _ => signal_of_error(resource, name, value),
        };
        if let Some(signal) = signal {
            signals.push(signal);
        }
    }
    if status["loadBalancer"]["ingress"].get(0).is_some() {
        signals.push(Signal::minor(Verdict::Healthy, ""));
    }
    let message = string(&status["message"]);
    if !message.is_empty() {
        for signal in &mut signals {
            signal.message = format!("{}: {message}", signal.message);
        }
    }
    signals
}

/// The signals in the flags and state fields of a part that is nested in the status. Only a direct
/// child, such as `status.job`, can contradict the whole object, since a list or a deeper level
/// often records single attempts.
pub(super) fn nested_signals(
    resource: &Resource<'_>,
    part_name: &str,
    part: &Value,
    is_direct_child: bool,
) -> Vec<Signal> {
    let mut signals = Vec::new();
    for (name, value) in fields(part) {
        if let Some(flag) = value.as_bool()
            && let Some(signal) = signal_of_flag(resource, name, flag)
            && signal.weight == Weight::Major
        {
            let message = format!("{part_name}.{}", signal.message);
            signals.push(Signal::minor(signal.verdict, message));
        }
        let Some(state) = value.as_str() else {
            continue;
        };
        if !holds_state(name) || vocabulary::is_past_or_desired(name) {
            continue;
        }
        let Some(verdict) = verdict_of_state(resource, state) else {
            continue;
        };
        let is_current = is_direct_child && !vocabulary::has_word(part_name, "last");
        let contradicts =
            verdict == Verdict::Unhealthy || (verdict == Verdict::Pending && !resource.says_ready);
        let weight = if is_current && contradicts {
            Weight::Major
        } else {
            Weight::Minor
        };
        let message = format!("{part_name}.{name} is {state}");
        signals.push(Signal::new(weight, verdict, message));
    }
    signals
}

/// Whether the `phase`, `state` or `status` field of a status is `Ready` or `Healthy`.
pub(super) fn phase_says_ready(status: &Value) -> bool {
    ["phase", "state", "status"]
        .into_iter()
        .map(|name| string(&status[name]).to_lowercase())
        .any(|phase| phase == "ready" || phase == "healthy")
}

fn holds_state(name: &str) -> bool {
    vocabulary::ends_with_word(name, STATE_WORDS)
}

fn verdict_of_state(resource: &Resource<'_>, state: &str) -> Option<Verdict> {
    if state.len() > MAX_STATE_BYTES {
        return None;
    }
    match vocabulary::meaning(state) {
        Some(Meaning::Active) if resource.runs_to_completion => Some(Verdict::Pending),
        Some(Meaning::Healthy | Meaning::Active) => Some(Verdict::Healthy),
        Some(Meaning::Paused) => Some(Verdict::Paused),
        Some(Meaning::Pending) => Some(Verdict::Pending),
        Some(Meaning::Warning | Meaning::Unhealthy) => Some(Verdict::Unhealthy),
        None if looks_pending(state) => Some(Verdict::Pending),
        Some(Meaning::Step) | None => None,
    }
}

/// Guesses that a state which is not in the vocabulary is a passing one, as `Unknown` and
/// `Rebuilding` are.
fn looks_pending(state: &str) -> bool {
    state.eq_ignore_ascii_case("unknown")
        || vocabulary::words(state)
            .first()
            .is_some_and(|word| word.ends_with("ing"))
}

/// Reads a field such as `phase: Running`.
fn signal_of_state(resource: &Resource<'_>, name: &str, state: &str) -> Option<Signal> {
    if state.is_empty() {
        return None;
    }
    let is_about_whole = vocabulary::words(name)
        .iter()
        .all(|word| vocabulary::is_among(word, WHOLE_OBJECT_WORDS));
    let Some(verdict) = verdict_of_state(resource, state) else {
        let weight = if is_about_whole {
            Weight::Major
        } else {
            Weight::Minor
        };
        let message = format!("Skerry does not know the {name} {state}");
        return Some(Signal::new(weight, Verdict::Unrecognised, message));
    };
    let is_guess = vocabulary::meaning(state).is_none();
    let weight = match verdict {
        // A word whose meaning is only guessed does not outweigh `Ready=True`.
        _ if resource.says_ready && is_guess => Weight::Minor,
        _ if is_about_whole => Weight::Major,
        Verdict::Unhealthy => Weight::Major,
        Verdict::Pending if !is_guess && !resource.says_ready => Weight::Major,
        _ => Weight::Minor,
    };
    Some(Signal::new(weight, verdict, format!("{name} is {state}")))
}

/// Reads a field such as `ready: true`.
fn signal_of_flag(resource: &Resource<'_>, name: &str, flag: bool) -> Option<Signal> {
    let verdict = match (vocabulary::meaning(name)?, flag) {
        (Meaning::Healthy, true) => Verdict::Healthy,
        (Meaning::Active, true) if name == "created" && !resource.runs_to_completion => {
            Verdict::Healthy
        }
        (Meaning::Healthy, false) => Verdict::Pending,
        (Meaning::Unhealthy, true) => Verdict::Unhealthy,
        (Meaning::Paused, true) => Verdict::Paused,
        _ => return None,
    };
    // `ready` and `readyToUse` are about the whole object, and `databaseReady` is about a part.
    let is_about_whole = vocabulary::words(name)
        .first()
        .is_some_and(|word| vocabulary::meaning(word).is_some());
    let is_outweighed = resource.says_ready && verdict == Verdict::Pending;
    let weight = if is_about_whole && !is_outweighed {
        Weight::Major
    } else {
        Weight::Minor
    };
    Some(Signal::new(weight, verdict, format!("{name} is {flag}")))
}

/// Reads a flag that is written as text for a printer column: `"True"`, `"2/3"` or a word.
fn signal_of_text_flag(resource: &Resource<'_>, name: &str, text: &str) -> Option<Signal> {
    if let Ok(flag) = text.to_lowercase().parse() {
        return signal_of_flag(resource, name, flag);
    }
    let Some((ready, desired)) = text.split_once('/') else {
        return signal_of_state(resource, name, text);
    };
    let ready: u64 = ready.parse().ok()?;
    let desired: u64 = desired.parse().ok()?;
    if ready < desired {
        return Some(Signal::major(Verdict::Pending, format!("{name} is {text}")));
    }
    if desired == 0 {
        return None;
    }
    Some(Signal::minor(Verdict::Healthy, ""))
}

/// Reads a field such as `error`, `errors` or `failureMessage`, unless it is empty.
fn signal_of_error(resource: &Resource<'_>, name: &str, value: &Value) -> Option<Signal> {
    let holds_error = vocabulary::has_word(name, "err error errors failure")
        && vocabulary::ends_with_word(name, "err error errors failure message msg reason");
    if !holds_error {
        return None;
    }
    let first_error = value.get(0).unwrap_or(value);
    let message = first_error.as_str().or(first_error["message"].as_str())?;
    if message.is_empty() {
        return None;
    }
    // Some controllers keep the last error after they have recovered.
    let may_be_over = resource.says_ready || vocabulary::has_word(name, "last");
    let weight = if may_be_over {
        Weight::Minor
    } else {
        Weight::Major
    };
    Some(Signal::new(weight, Verdict::Unhealthy, message))
}
