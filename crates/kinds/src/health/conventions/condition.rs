//! Reads one condition of a custom resource, and picks from a list the conditions that still hold.
//!
//! A condition can be turned into a signal, which is one piece of evidence about the object's
//! health. A major signal is about the whole object, and a minor one is about a part of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Signal, Verdict, Weight,
    vocabulary::{self, Meaning},
};
use crate::{
    health::observed_generation,
    untyped::{items, string},
};

/// The `status` of a condition. Anything that is neither true nor false is unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// One entry of a list of conditions.
#[derive(Clone, Copy)]
pub(super) struct Condition<'a> {
    /// The condition's type, without a prefix such as `example.com/`.
    pub name: &'a str,
    /// The whole entry.
    json: &'a Value,
}

impl<'a> Condition<'a> {
    /// The text of a field such as `reason`, which is empty if the field is absent.
    pub fn text(self, field: &str) -> &'a str {
        string(&self.json[field])
    }

    /// Whether the condition has this type, in any case.
    pub fn is(self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// Whether the condition has this type, and is true.
    pub fn is_true(self, name: &str) -> bool {
        self.is(name) && self.status() == ConditionStatus::True
    }

    /// Controllers write the status as a boolean, or as a string in any case.
    pub fn status(self) -> ConditionStatus {
        let status = self.text("status");
        if self.json["status"] == true || status.eq_ignore_ascii_case("true") {
            return ConditionStatus::True;
        }
        if self.json["status"] == false || status.eq_ignore_ascii_case("false") {
            return ConditionStatus::False;
        }
        ConditionStatus::Unknown
    }

    pub fn type_meaning(self) -> Option<Meaning> {
        vocabulary::meaning(self.name)
    }

    /// The meaning of the reason. A status that is a word such as `Degraded` takes the reason's
    /// place.
    pub fn reason_meaning(self) -> Option<Meaning> {
        vocabulary::meaning(self.text("status"))
            .or_else(|| vocabulary::meaning(self.text("reason")))
    }

    /// Whether the condition was written for an earlier generation of the object.
    pub fn is_stale(self, object: &Value) -> bool {
        match (
            observed_generation(self.json),
            object["metadata"]["generation"].as_i64(),
        ) {
            (Some(observed), Some(generation)) => observed < generation,
            _ => false,
        }
    }

    pub fn major_signal(self, verdict: Verdict) -> Signal {
        Signal::new(Weight::Major, verdict, self.describe())
    }

    pub fn minor_signal(self, verdict: Verdict) -> Signal {
        Signal::new(Weight::Minor, verdict, self.describe())
    }

    /// The condition's message, or else its type, status and reason.
    fn describe(self) -> String {
        let message = self.text("message");
        if !message.is_empty() {
            return message.to_owned();
        }
        let status = match self.status() {
            ConditionStatus::True => "True",
            ConditionStatus::False => "False",
            ConditionStatus::Unknown => "Unknown",
        };
        match self.text("reason") {
            "" => format!("{} is {status}", self.name),
            reason => format!("{} is {status}: {reason}", self.name),
        }
    }
}

/// The entries of `parent.conditions` that hold now: the latest of each type, with `Ready` first.
pub(super) fn current_conditions(parent: &Value) -> Vec<Condition<'_>> {
    let mut by_time = Vec::new();
    for json in items(&parent["conditions"]) {
        if let Some(full_type) = json["type"].as_str()
            && let Some(name) = full_type.rsplit('/').next()
        {
            by_time.push(Condition { name, json });
        }
    }
    by_time.sort_by_key(|condition| condition.text("lastTransitionTime"));
    if by_time
        .iter()
        .all(|condition| condition.status() == ConditionStatus::True)
    {
        drop_superseded(&mut by_time);
    }

    let mut latest_of_type = BTreeMap::new();
    for condition in by_time {
        latest_of_type.insert(condition.text("type"), condition);
    }
    let mut current: Vec<_> = latest_of_type.into_values().collect();
    current.sort_by_key(|condition| !condition.is("Ready"));
    current
}

/// Drops the conditions that a later one has replaced. Some controllers never set a condition to
/// false, and instead append a true one for each state that they enter.
fn drop_superseded(by_time: &mut Vec<Condition<'_>>) {
    let Some(latest) = by_time.last().copied() else {
        return;
    };

    // A type that occurs twice shows that the list is a log, of which only the last entry holds.
    // Warnings are the exception, since several may hold at once.
    let mut types = BTreeSet::new();
    for condition in by_time.iter() {
        let is_repeated = !types.insert(condition.text("type"));
        if is_repeated && condition.type_meaning() != Some(Meaning::Warning) {
            *by_time = vec![latest];
            return;
        }
    }

    // A healthy state ends the pending states before it. `Reconciling` and `Progressing` stay,
    // since they may be true beside a healthy condition.
    if matches!(
        latest.type_meaning(),
        Some(Meaning::Healthy | Meaning::Active)
    ) {
        by_time.retain(|condition| {
            let is_earlier =
                condition.text("lastTransitionTime") < latest.text("lastTransitionTime");
            let is_standard =
                condition.is("Reconciling") || vocabulary::has_word(condition.name, "progressing");
            !is_earlier || is_standard || condition.type_meaning() != Some(Meaning::Pending)
        });
    }
}
