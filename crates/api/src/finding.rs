//! Collects what a check finds.

use std::fmt::Display;

use crate::v1::{Diagnosis, Finding, finding::Severity};

/// The findings on one subject.
pub struct Findings {
    subject: String,
    found: Vec<Finding>,
}

impl Findings {
    pub fn on(subject: impl Display) -> Self {
        Self {
            subject: subject.to_string(),
            found: Vec::new(),
        }
    }

    fn add(&mut self, severity: Severity, message: impl Display, advice: impl Display) {
        let (subject, message, advice) = (
            self.subject.clone(),
            message.to_string(),
            advice.to_string(),
        );
        self.found.push(Finding {
            subject,
            severity: severity.into(),
            message,
            advice,
        });
    }

    pub fn warning(&mut self, message: impl Display, advice: impl Display) {
        self.add(Severity::Warning, message, advice);
    }

    pub fn problem(&mut self, message: impl Display, advice: impl Display) {
        self.add(Severity::Problem, message, advice);
    }

    /// What was found, or if that is nothing, that all is well.
    pub fn or_healthy(mut self, summary: impl Display) -> Vec<Finding> {
        if self.found.is_empty() {
            self.add(Severity::Ok, summary, "");
        }
        self.found
    }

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
