//! The result of a reconcile, and the status that it gives a resource. The conditions are those
//! that kstatus, and so Flux and kpt, read.

use jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};
use skerry_model::{input::documents, text};

use crate::{
    annotations,
    error::{ReconcileError, with_resource_fields},
};

/// The overall state of a resource, which decides its conditions. The spellings are metric labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum Phase {
    #[strum(serialize = "Ready")]
    Ready,
    /// There is nothing left to wait for, but some objects give no evidence of their health.
    #[strum(serialize = "Applied")]
    Applied,
    #[strum(serialize = "Reconciling")]
    Reconciling,
    /// The state cannot be observed at present.
    #[strum(serialize = "Unknown")]
    Unknown,
    /// The resource was refused or has failed, and waiting will not help.
    #[strum(serialize = "Stalled")]
    Stalled,
}

impl Phase {
    /// Returns the type and status of each condition that a resource in this phase has.
    fn conditions(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Ready => &[("Ready", "True")],
            // kstatus waits for as long as a Ready condition is not true, and does not wait if
            // there is none.
            Self::Applied => &[("Applied", "True")],
            Self::Reconciling => &[("Ready", "False"), ("Reconciling", "True")],
            Self::Unknown => &[("Ready", "Unknown"), ("Reconciling", "True")],
            Self::Stalled => &[("Ready", "False"), ("Stalled", "True")],
        }
    }
}

/// A Kubernetes Event to record on the resource, with its note.
#[derive(Debug)]
pub(crate) enum ReportEvent {
    /// The hub changed something in Skerry.
    Applied(String),
    Warning(String),
}

/// What one reconcile has to say about its resource.
#[derive(Debug)]
pub(crate) struct Report {
    pub phase: Phase,
    /// The reason of every condition.
    pub reason: &'static str,
    /// The message of every condition.
    pub message: String,
    /// Each of these replaces the status's field of the same name. A null removes the field.
    pub fields: Map<String, Value>,
    pub events: Vec<ReportEvent>,
}

impl Report {
    pub fn new(phase: Phase, reason: &'static str, message: impl AsRef<str>) -> Self {
        let message = text::sanitize(&with_resource_fields(message.as_ref()));
        Self {
            phase,
            reason,
            message,
            fields: Map::new(),
            events: Vec::new(),
        }
    }

    pub fn from_error(error: &ReconcileError) -> Self {
        match error {
            ReconcileError::Refused(why) => Self::new(Phase::Stalled, "Refused", why),
            other => Self::new(Phase::Unknown, "Unavailable", other.to_string()),
        }
    }

    /// Adds the entries of a JSON object to the fields of the status.
    #[must_use]
    pub fn with_fields(mut self, fields: Value) -> Self {
        if let Value::Object(fields) = fields {
            self.fields.extend(fields);
        }
        self
    }

    /// Records in the status that the take-over annotation has been used, or has been removed. That
    /// annotation lets the hub take over, once, what someone else manages in Skerry. A reconcile
    /// that failed does not use it up.
    #[must_use]
    pub fn with_take_over(self, object: &DynamicObject) -> Self {
        if !annotations::has_take_over(object) {
            return self.with_fields(json!({"takenOverAt": Value::Null}));
        }
        if ["Refused", "Unavailable"].contains(&self.reason) {
            return self;
        }
        self.with_fields(json!({"takenOverAt": object.metadata.generation}))
    }

    /// Returns the previous status, updated with this report. A condition keeps its transition time
    /// for as long as it keeps its status.
    pub fn status(&self, previous: &Value, generation: Option<i64>, now: Timestamp) -> Value {
        let mut conditions = Vec::new();
        for &(name, status) in self.phase.conditions() {
            let previous_condition = condition(previous, name);
            let time = if previous_condition["status"] == status {
                previous_condition["lastTransitionTime"].clone()
            } else {
                json!(format!("{now:.0}"))
            };
            conditions.push(json!({
                "type": name, "status": status, "reason": self.reason, "message": self.message,
                "observedGeneration": generation, "lastTransitionTime": time,
            }));
        }
        let mut status = previous.as_object().cloned().unwrap_or_default();
        status.extend(self.fields.clone());
        let mut status = Value::from(status);
        status["observedGeneration"] = json!(generation);
        status["conditions"] = conditions.into();
        documents::strip_nulls(&mut status);
        status
    }
}

/// Returns the status's condition of this type, or null if it has none.
fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .and_then(|all| all.iter().find(|condition| condition["type"] == name))
        .unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_report_gives_the_same_status_and_only_an_unready_one_has_a_second_condition() {
        let early = Timestamp::UNIX_EPOCH;
        let late = Timestamp::from_second(60).unwrap();
        let waiting = Report::new(Phase::Reconciling, "Progressing", "x".repeat(9000))
            .with_fields(json!({"replicas": 2}));
        let first = waiting.status(&Value::Null, Some(1), early);
        assert_eq!(waiting.status(&first, Some(1), late), first);
        assert_eq!(condition(&first, "Reconciling")["status"], "True");
        assert!(first.to_string().len() < 4096);

        let ready = Report::new(Phase::Ready, "Ready", "").status(&first, Some(2), late);
        let expected = json!({
            "type": "Ready", "status": "True", "reason": "Ready", "message": "",
            "observedGeneration": 2, "lastTransitionTime": "1970-01-01T00:01:00Z",
        });
        assert_eq!(
            ready,
            json!({"observedGeneration": 2, "replicas": 2, "conditions": [expected]})
        );
    }

    #[test]
    fn what_is_only_applied_is_neither_ready_nor_reconciling() {
        let now = Timestamp::UNIX_EPOCH;
        let previous =
            Report::new(Phase::Reconciling, "Progressing", "").status(&Value::Null, Some(1), now);
        let status = Report::new(Phase::Applied, "Applied", "").status(&previous, Some(1), now);
        assert_eq!(condition(&status, "Applied")["status"], "True");
        assert_eq!(status["conditions"].as_array().unwrap().len(), 1);
    }
}
