//! The signs in a list of conditions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Sign, Subject, Verdict, Weight,
    vocabulary::{self, Meaning},
};
use crate::health::{UNSEEN, observed_generation};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy)]
struct Condition<'a> {
    /// The type, without a prefix such as `example.com/`.
    name: &'a str,
    body: &'a Value,
}

impl<'a> Condition<'a> {
    fn text(self, field: &str) -> &'a str {
        self.body[field].as_str().unwrap_or_default()
    }

    fn is(self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    fn truth(self) -> Truth {
        let status = self.text("status");
        if self.body["status"] == true || status.eq_ignore_ascii_case("true") {
            return Truth::True;
        }
        if self.body["status"] == false || status.eq_ignore_ascii_case("false") {
            return Truth::False;
        }
        Truth::Unknown
    }

    fn meaning(self) -> Option<Meaning> {
        vocabulary::meaning(self.name)
    }

    /// The reason's meaning, or that of a status such as `Degraded`.
    fn cause(self) -> Option<Meaning> {
        vocabulary::meaning(self.text("status"))
            .or_else(|| vocabulary::meaning(self.text("reason")))
    }

    fn is_stale(self, object: &Value) -> bool {
        match (
            observed_generation(self.body),
            object["metadata"]["generation"].as_i64(),
        ) {
            (Some(observed), Some(generation)) => observed < generation,
            _ => false,
        }
    }

    fn sign(self, weight: Weight, verdict: Verdict) -> Option<Sign> {
        let message = self.text("message");
        if !message.is_empty() {
            return Some(Sign::new(weight, verdict, message));
        }
        let status = match self.truth() {
            Truth::True => "True",
            Truth::False => "False",
            Truth::Unknown => "Unknown",
        };
        let message = match self.text("reason") {
            "" => format!("{} is {status}", self.name),
            reason => format!("{} is {status}: {reason}", self.name),
        };
        Some(Sign::new(weight, verdict, message))
    }
}

/// The conditions that hold now, with `Ready` first.
fn current(holder: &Value) -> Vec<Condition<'_>> {
    let mut all = Vec::new();
    for body in holder["conditions"].as_array().into_iter().flatten() {
        if let Some(name) = body["type"]
            .as_str()
            .and_then(|name| name.rsplit('/').next())
        {
            all.push(Condition { name, body });
        }
    }
    all.sort_by_key(|condition| condition.text("lastTransitionTime"));
    if all.iter().all(|condition| condition.truth() == Truth::True) {
        drop_superseded(&mut all);
    }
    let mut latest_of_type = BTreeMap::new();
    for condition in all {
        latest_of_type.insert(condition.text("type"), condition);
    }
    let mut current = Vec::from_iter(latest_of_type.into_values());
    current.sort_by_key(|condition| !condition.is("Ready"));
    current
}

/// Some controllers never set a condition to false, and append a new one for each state that they enter. `log` is in
/// order of time.
fn drop_superseded(log: &mut Vec<Condition<'_>>) {
    let Some(latest) = log.last().copied() else {
        return;
    };
    let mut types = BTreeSet::new();
    for condition in log.iter() {
        // Several warnings may hold at once.
        if !types.insert(condition.text("type")) && condition.meaning() != Some(Meaning::Warning) {
            *log = vec![latest];
            return;
        }
    }
    if matches!(latest.meaning(), Some(Meaning::Healthy | Meaning::Active)) {
        log.retain(|condition| {
            let is_earlier =
                condition.text("lastTransitionTime") < latest.text("lastTransitionTime");
            let is_standard =
                condition.is("Reconciling") || vocabulary::has_word(condition.name, "progressing");
            !is_earlier || is_standard || condition.meaning() != Some(Meaning::Pending)
        });
    }
}

pub(super) fn says_ready(status: &Value) -> bool {
    current(status)
        .iter()
        .any(|condition| condition.is("Ready") && condition.truth() == Truth::True)
}

pub(super) fn says_available_and_not_degraded(status: &Value) -> bool {
    let conditions = current(status);
    let has = |name, truth| {
        conditions
            .iter()
            .any(|condition| condition.is(name) && condition.truth() == truth)
    };
    has("Available", Truth::True) && has("Degraded", Truth::False)
}

/// The signs in `status.conditions`.
pub(super) fn of_object(subject: &Subject<'_>) -> Vec<Sign> {
    let status = &subject.object["status"];
    let conditions = current(status);
    let is_decisive = |condition: &Condition<'_>| {
        condition.is("Ready") || condition.is("Stalled") && condition.truth() == Truth::True
    };
    // Controllers leave the generation of a lesser condition as it was when that condition last changed.
    let is_vouched_for = subject.says_ready || observed_generation(status).is_some();
    let mut signs = Vec::new();
    for condition in conditions {
        let is_stale = condition.is_stale(subject.object);
        if is_stale && is_decisive(&condition) {
            return vec![Sign::new(Weight::Major, Verdict::Pending, UNSEEN)];
        }
        let Some(sign) = read(subject, condition) else {
            continue;
        };
        if !is_stale {
            signs.push(sign);
        } else if !is_vouched_for {
            signs.push(Sign::new(Weight::Major, Verdict::Pending, UNSEEN));
        } else if !subject.says_ready {
            signs.push(sign);
        }
    }
    signs
}

/// The signs in the conditions of something nested in the status. A healthy part does not make a healthy whole.
pub(super) fn of_part(subject: &Subject<'_>, part: &Value) -> Vec<Sign> {
    let mut signs = Vec::new();
    for condition in current(part) {
        let Some(mut sign) = read(subject, condition) else {
            continue;
        };
        if condition.is_stale(subject.object) {
            sign = Sign::new(Weight::Major, Verdict::Pending, UNSEEN);
        }
        sign.verdict = sign.verdict.min(Verdict::Unhealthy);
        if sign.verdict == Verdict::Healthy
            || subject.says_ready && sign.verdict != Verdict::Unhealthy
        {
            sign.weight = Weight::Minor;
        }
        signs.push(sign);
    }
    signs
}

fn read(subject: &Subject<'_>, condition: Condition<'_>) -> Option<Sign> {
    if condition.is("Stalled") && condition.truth() == Truth::True {
        return condition.sign(Weight::Major, Verdict::Stalled);
    }
    let meaning = condition.meaning();
    match (meaning, condition.truth()) {
        (
            Some(Meaning::Healthy | Meaning::Active | Meaning::Step),
            Truth::False | Truth::Unknown,
        ) => read_unmet(subject, condition, meaning == Some(Meaning::Active)),
        (Some(Meaning::Active), Truth::True) if subject.runs_to_completion => {
            condition.sign(Weight::Minor, Verdict::Pending)
        }
        (Some(Meaning::Healthy | Meaning::Active), Truth::True) => read_met(subject, condition),
        (Some(Meaning::Pending), _) => read_change(subject, condition),
        (Some(Meaning::Unhealthy), Truth::True) => {
            condition.sign(Weight::Major, Verdict::Unhealthy)
        }
        (Some(Meaning::Unhealthy), Truth::False) if condition.cause() == Some(Meaning::Healthy) => {
            condition.sign(Weight::Minor, Verdict::Healthy)
        }
        (Some(Meaning::Warning), Truth::True) => condition.sign(Weight::Minor, Verdict::Unhealthy),
        (Some(Meaning::Paused), Truth::True) => condition.sign(Weight::Major, Verdict::Paused),
        (None, _) => read_unknown_type(subject, condition),
        // That a step is done, or that nothing is wrong, is no evidence of health.
        (Some(_), _) => None,
    }
}

/// A condition such as `Available` that is true. Its reason may still say otherwise.
fn read_met(subject: &Subject<'_>, condition: Condition<'_>) -> Option<Sign> {
    let verdict = match condition.cause() {
        _ if subject.says_ready => Verdict::Healthy,
        Some(Meaning::Unhealthy) => Verdict::Unhealthy,
        Some(Meaning::Pending) => Verdict::Pending,
        // `Running` may be said of the controller's own work, as in "Creating the database".
        Some(Meaning::Active) if vocabulary::begins_with_change(condition.text("message")) => {
            Verdict::Pending
        }
        _ => Verdict::Healthy,
    };
    condition.sign(Weight::Major, verdict)
}

/// A condition such as `Available` that is false or unknown.
fn read_unmet(subject: &Subject<'_>, condition: Condition<'_>, may_be_idle: bool) -> Option<Sign> {
    let has_failed =
        condition.cause() == Some(Meaning::Unhealthy) && condition.text("status") != "Unknown";
    let verdict = if has_failed {
        Verdict::Unhealthy
    } else {
        Verdict::Pending
    };
    if condition.is("Ready") {
        return condition.sign(Weight::Major, verdict);
    }
    let is_of_part = vocabulary::words(condition.name).len() > 1;
    let is_summed_up = subject.says_ready || is_of_part && subject.says_healthy;
    let is_optional =
        may_be_idle || is_summed_up || vocabulary::is_switched_off(condition.text("reason"));
    let is_informational = subject.says_ready && condition.text("severity") == "Info";
    if is_informational || is_optional && !has_failed {
        return condition.sign(Weight::Minor, verdict);
    }
    condition.sign(Weight::Major, verdict)
}

/// A condition such as `Reconciling`. As on a Deployment, `Progressing` may stay true once the change is complete, and
/// turn false when it has failed.
fn read_change(subject: &Subject<'_>, condition: Condition<'_>) -> Option<Sign> {
    let is_progressing = condition.is("Progressing");
    let is_over = vocabulary::says_change_is_over(condition.text("reason"));
    match (condition.truth(), condition.cause()) {
        (Truth::True, _) if condition.is("Reconciling") => {
            condition.sign(Weight::Major, Verdict::Pending)
        }
        (Truth::True | Truth::False, Some(Meaning::Healthy)) if is_over => {
            condition.sign(Weight::Minor, Verdict::Healthy)
        }
        (Truth::True, Some(Meaning::Unhealthy)) => {
            condition.sign(Weight::Major, Verdict::Unhealthy)
        }
        // In `ScalingLimited` the word for change only names the topic.
        (Truth::True, _) if subject.says_ready && !ends_in_change(condition.name) => None,
        (Truth::True, _) => condition.sign(Weight::Major, Verdict::Pending),
        (_, Some(Meaning::Unhealthy)) => condition.sign(Weight::Major, Verdict::Unhealthy),
        (_, Some(Meaning::Paused)) if is_progressing => {
            condition.sign(Weight::Major, Verdict::Paused)
        }
        _ if is_progressing && condition.text("status") == "Unknown" && !subject.says_ready => {
            condition.sign(Weight::Major, Verdict::Pending)
        }
        _ => None,
    }
}

fn ends_in_change(name: &str) -> bool {
    vocabulary::words(name)
        .last()
        .is_some_and(|word| vocabulary::meaning(word).is_some())
}

/// The type does not say whether true is good, so the reason has to.
fn read_unknown_type(subject: &Subject<'_>, condition: Condition<'_>) -> Option<Sign> {
    if subject.says_ready || subject.says_healthy {
        return None;
    }
    match (condition.truth(), condition.cause()) {
        (_, Some(Meaning::Unhealthy)) => condition.sign(Weight::Major, Verdict::Unhealthy),
        (_, Some(Meaning::Pending)) => condition.sign(Weight::Minor, Verdict::Pending),
        (Truth::True, Some(Meaning::Healthy)) => condition.sign(Weight::Minor, Verdict::Healthy),
        _ => None,
    }
}
