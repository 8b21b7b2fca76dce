//! The signs in plain fields: a phase or state, a flag such as `ready`, and an error message.

use serde_json::Value;

use super::{
    Sign, Subject, Verdict, Weight,
    vocabulary::{self, Meaning},
};

/// A field whose name ends in one of these holds a state.
const STATE_WORDS: &str = "health phase result stage state status";
/// With only these before it, the state is that of the whole object.
const WHOLE_OBJECT_WORDS: &str = "cluster current health lifecycle overall phase state status";
/// A field whose name ends in one of these is a flag, even if it holds text.
const FLAG_WORDS: &str = "available compliant healthy ready synced valid";
/// Longer text is a message, whose words say too many things.
const STATE_BYTES: usize = 100;

/// The signs in the fields of `status` itself.
pub(super) fn of_object(subject: &Subject<'_>) -> Vec<Sign> {
    let status = &subject.object["status"];
    let mut signs = Vec::new();
    if let Some(state) = status.as_str() {
        signs.extend(read_state(subject, "status", state));
    }
    for (name, value) in status.as_object().into_iter().flatten() {
        if vocabulary::is_about_another_time(name) {
            continue;
        }
        let sign = match value {
            Value::Bool(flag) => read_flag(subject, name, *flag),
            Value::String(state) if holds_state(name) => read_state(subject, name, state),
            Value::String(text) if vocabulary::ends_with_word(name, FLAG_WORDS) => {
                read_text_flag(subject, name, text)
            }
            _ => read_error(subject, name, value),
        };
        signs.extend(sign);
    }
    if status["loadBalancer"]["ingress"].get(0).is_some() {
        signs.push(Sign::new(Weight::Minor, Verdict::Healthy, ""));
    }
    if let Some(message) = status["message"]
        .as_str()
        .filter(|message| !message.is_empty())
    {
        for sign in &mut signs {
            sign.message = format!("{}: {message}", sign.message);
        }
    }
    signs
}

/// The signs in the state fields of something nested in the status. Only a direct child, such as `status.job`, can
/// contradict the whole: a list or a deeper level often records single attempts.
pub(super) fn of_part(
    subject: &Subject<'_>,
    part_name: &str,
    part: &Value,
    is_direct_child: bool,
) -> Vec<Sign> {
    let mut signs = Vec::new();
    for (name, value) in part.as_object().into_iter().flatten() {
        if let Some(flag) = value.as_bool()
            && let Some(sign) = read_flag(subject, name, flag)
            && sign.weight == Weight::Major
        {
            signs.push(Sign::new(
                Weight::Minor,
                sign.verdict,
                format!("{part_name}.{}", sign.message),
            ));
        }
        let Some(state) = value.as_str() else {
            continue;
        };
        if !holds_state(name) || vocabulary::is_about_another_time(name) {
            continue;
        }
        let Some(verdict) = verdict_of(subject, state) else {
            continue;
        };
        let is_current = is_direct_child && !vocabulary::has_word(part_name, "last");
        let contradicts =
            verdict == Verdict::Unhealthy || verdict == Verdict::Pending && !subject.says_ready;
        let weight = if is_current && contradicts {
            Weight::Major
        } else {
            Weight::Minor
        };
        signs.push(Sign::new(
            weight,
            verdict,
            format!("{part_name}.{name} is {state}"),
        ));
    }
    signs
}

pub(super) fn phase_says_ready(status: &Value) -> bool {
    let phases = ["phase", "state", "status"]
        .into_iter()
        .filter_map(|name| status[name].as_str());
    phases
        .map(str::to_lowercase)
        .any(|phase| phase == "ready" || phase == "healthy")
}

fn holds_state(name: &str) -> bool {
    vocabulary::ends_with_word(name, STATE_WORDS)
}

fn verdict_of(subject: &Subject<'_>, state: &str) -> Option<Verdict> {
    if state.len() > STATE_BYTES {
        return None;
    }
    match vocabulary::meaning(state) {
        Some(Meaning::Active) if subject.runs_to_completion => Some(Verdict::Pending),
        Some(Meaning::Healthy | Meaning::Active) => Some(Verdict::Healthy),
        Some(Meaning::Paused) => Some(Verdict::Paused),
        Some(Meaning::Pending) => Some(Verdict::Pending),
        Some(Meaning::Warning | Meaning::Unhealthy) => Some(Verdict::Unhealthy),
        Some(Meaning::Step) => None,
        None if state.eq_ignore_ascii_case("unknown") => Some(Verdict::Pending),
        None if vocabulary::words(state)
            .first()
            .is_some_and(|word| word.ends_with("ing")) =>
        {
            Some(Verdict::Pending)
        }
        None => None,
    }
}

fn read_state(subject: &Subject<'_>, name: &str, state: &str) -> Option<Sign> {
    if state.is_empty() {
        return None;
    }
    let is_of_whole = vocabulary::words(name)
        .iter()
        .all(|word| vocabulary::is_among(word, WHOLE_OBJECT_WORDS));
    let Some(verdict) = verdict_of(subject, state) else {
        let weight = if is_of_whole {
            Weight::Major
        } else {
            Weight::Minor
        };
        return Some(Sign::new(
            weight,
            Verdict::Unrecognised,
            format!("Skerry does not know the {name} {state}"),
        ));
    };
    // A word that is only guessed at does not outweigh `Ready=True`.
    let is_certain = vocabulary::meaning(state).is_some();
    let weight = match verdict {
        _ if subject.says_ready && !is_certain => Weight::Minor,
        _ if is_of_whole => Weight::Major,
        Verdict::Unhealthy => Weight::Major,
        Verdict::Pending if is_certain && !subject.says_ready => Weight::Major,
        _ => Weight::Minor,
    };
    Some(Sign::new(weight, verdict, format!("{name} is {state}")))
}

fn read_flag(subject: &Subject<'_>, name: &str, flag: bool) -> Option<Sign> {
    // `ready` and `readyToUse` speak of the whole object, and `databaseReady` of a part.
    let is_of_whole = vocabulary::words(name)
        .first()
        .is_some_and(|word| vocabulary::meaning(word).is_some());
    let verdict = match (vocabulary::meaning(name)?, flag) {
        (Meaning::Healthy, true) => Verdict::Healthy,
        (Meaning::Active, true) if name == "created" && !subject.runs_to_completion => {
            Verdict::Healthy
        }
        (Meaning::Healthy, false) => Verdict::Pending,
        (Meaning::Unhealthy, true) => Verdict::Unhealthy,
        (Meaning::Paused, true) => Verdict::Paused,
        _ => return None,
    };
    let weight = if is_of_whole && !(subject.says_ready && verdict == Verdict::Pending) {
        Weight::Major
    } else {
        Weight::Minor
    };
    Some(Sign::new(weight, verdict, format!("{name} is {flag}")))
}

/// A flag that is written for a printer column: `"True"`, `"2/3"` or a word.
fn read_text_flag(subject: &Subject<'_>, name: &str, text: &str) -> Option<Sign> {
    if let Ok(flag) = text.to_lowercase().parse() {
        return read_flag(subject, name, flag);
    }
    let Some((ready, desired)) = text.split_once('/') else {
        return read_state(subject, name, text);
    };
    let ready: u64 = ready.parse().ok()?;
    let desired: u64 = desired.parse().ok()?;
    if ready < desired {
        return Some(Sign::new(
            Weight::Major,
            Verdict::Pending,
            format!("{name} is {text}"),
        ));
    }
    if desired == 0 {
        return None;
    }
    Some(Sign::new(Weight::Minor, Verdict::Healthy, ""))
}

/// A field such as `error`, `errors` or `failureMessage` that is not empty.
fn read_error(subject: &Subject<'_>, name: &str, value: &Value) -> Option<Sign> {
    let names_error = vocabulary::has_word(name, "err error errors failure");
    if !names_error
        || !vocabulary::ends_with_word(name, "err error errors failure message msg reason")
    {
        return None;
    }
    let first = value.get(0).unwrap_or(value);
    let said = first
        .as_str()
        .or_else(|| first["message"].as_str())
        .filter(|said| !said.is_empty())?;
    // Some controllers keep the last error after they have recovered.
    let may_be_over = subject.says_ready || vocabulary::has_word(name, "last");
    let weight = if may_be_over {
        Weight::Minor
    } else {
        Weight::Major
    };
    Some(Sign::new(weight, Verdict::Unhealthy, said))
}
