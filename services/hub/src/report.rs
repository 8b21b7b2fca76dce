//! A resource's status, with the conditions that kstatus, and so Flux and kpt, read.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use skerry_model::{input::documents, text};

use crate::trouble::{ReconcileError, reworded};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Ready,
    /// There is nothing left to wait for, and no evidence of health for some of it.
    Applied,
    Reconciling,
    /// It cannot be seen at present.
    Unknown,
    Stalled,
}

#[derive(Debug)]
pub(crate) struct Report {
    pub standing: Phase,
    pub reason: &'static str,
    pub message: String,
    /// Each replaces the status's field of that name. A null removes it.
    pub fields: Map<String, Value>,
    /// What to record as events, and whether each is a warning.
    pub news: Vec<(bool, String)>,
}

impl Report {
    pub fn new(standing: Phase, reason: &'static str, message: impl AsRef<str>) -> Self {
        let message = text::sanitize(&reworded(message.as_ref()));
        Self {
            standing,
            reason,
            message,
            fields: Map::new(),
            news: Vec::new(),
        }
    }

    pub fn of(trouble: &ReconcileError) -> Self {
        match trouble {
            ReconcileError::Refused(why) => Self::new(Phase::Stalled, "Refused", why),
            other => Self::new(Phase::Unknown, "Unavailable", other.to_string()),
        }
    }

    #[must_use]
    pub fn with(mut self, fields: Value) -> Self {
        self.fields
            .extend(fields.as_object().cloned().unwrap_or_default());
        self
    }

    /// A condition keeps its time for as long as it keeps its status.
    pub fn status(&self, former: &Value, generation: Option<i64>, now: Timestamp) -> Value {
        let conditions: &[(&str, &str)] = match self.standing {
            Phase::Ready => &[("Ready", "True")],
            // kstatus waits for as long as a Ready condition is not true, and does not wait if there is none.
            Phase::Applied => &[("Applied", "True")],
            Phase::Reconciling => &[("Ready", "False"), ("Reconciling", "True")],
            Phase::Unknown => &[("Ready", "Unknown"), ("Reconciling", "True")],
            Phase::Stalled => &[("Ready", "False"), ("Stalled", "True")],
        };
        let conditions = conditions.iter().copied().map(|(name, status)| {
            let unchanged = Some(condition(former, name)).filter(|it| it["status"] == status);
            let time = unchanged.map_or_else(
                || json!(format!("{now:.0}")),
                |it| it["lastTransitionTime"].clone(),
            );
            json!({
                "type": name, "status": status, "reason": self.reason, "message": self.message,
                "observedGeneration": generation, "lastTransitionTime": time,
            })
        });
        let mut status = former.as_object().cloned().unwrap_or_default();
        status.extend(self.fields.clone());
        let mut status = Value::from(status);
        (status["observedGeneration"], status["conditions"]) =
            (json!(generation), conditions.collect());
        documents::strip_nulls(&mut status);
        status
    }
}

/// Null if the status has none of this type.
pub(crate) fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .and_then(|all| all.iter().find(|it| it["type"] == name))
        .unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_report_gives_the_same_status_and_only_trouble_has_a_second_condition() {
        let [early, late] = [0, 60].map(|second| Timestamp::from_second(second).unwrap());
        let waiting = Report::new(Phase::Reconciling, "Progressing", "x".repeat(9000))
            .with(json!({"replicas": 2}));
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
        let former =
            Report::new(Phase::Reconciling, "Progressing", "").status(&Value::Null, Some(1), now);
        let status = Report::new(Phase::Applied, "Applied", "").status(&former, Some(1), now);
        assert_eq!(condition(&status, "Applied")["status"], "True");
        assert_eq!(status["conditions"].as_array().unwrap().len(), 1);
    }
}
