//! Builds the findings of a diagnosis. A finding says what is wrong with one subject, how severe
//! that is, and what to do about it.

use std::fmt::Display;

use crate::v1::{Diagnosis, Finding, finding::Severity};

/// The findings so far on one subject, such as the database or a cluster.
pub struct Findings {
    subject: String,
    found: Vec<Finding>,
}

impl Findings {
    /// Starts an empty list of findings on `subject`.
    pub fn on(subject: impl Display) -> Self {
        Self {
            subject: subject.to_string(),
            found: Vec::new(),
        }
    }

    fn add(&mut self, severity: Severity, message: impl Display, advice: impl Display) {
        self.found.push(Finding {
            subject: self.subject.clone(),
            severity: severity.into(),
            message: message.to_string(),
            advice: advice.to_string(),
        });
    }

    pub fn warning(&mut self, message: impl Display, advice: impl Display) {
        self.add(Severity::Warning, message, advice);
    }

    pub fn problem(&mut self, message: impl Display, advice: impl Display) {
        self.add(Severity::Problem, message, advice);
    }

    /// Returns the findings. If there are none, it returns one that says all is well, with
    /// `summary` as its message.
    pub fn or_healthy(mut self, summary: impl Display) -> Vec<Finding> {
        if self.found.is_empty() {
            self.add(Severity::Ok, summary, "");
        }
        self.found
    }

    /// Returns a list of just one problem, for a check that cannot go on.
    pub fn only_problem(
        subject: impl Display,
        message: impl Display,
        advice: impl Display,
    ) -> Vec<Finding> {
        let mut findings = Self::on(subject);
        findings.problem(message, advice);
        findings.found
    }
}

impl From<Vec<Finding>> for Diagnosis {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings }
    }
}
