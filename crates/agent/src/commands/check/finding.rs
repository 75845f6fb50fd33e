//! One result of `check`.

use model::problem::Problem;
use serde::Serialize;

use crate::health::fault::{Fault, Severity};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub subject: &'static str,
    pub level: Level,
    /// `None` if the level is `ok`.
    code: Option<&'static str>,
    #[serde(rename = "what")]
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Level {
    #[serde(rename = "ok")]
    Ok,
    /// It may do harm, or will later.
    #[serde(rename = "warning")]
    Warning,
    /// Something is not announced, or not reached, because of it.
    #[serde(rename = "fault")]
    Fault,
}

impl Finding {
    pub fn ok(subject: &'static str, message: impl ToString) -> Self {
        Self { subject, level: Level::Ok, code: None, message: message.to_string(), remedy: None }
    }

    pub fn fault(
        subject: &'static str,
        code: &'static str,
        message: impl ToString,
        remedy: impl ToString,
    ) -> Self {
        let (code, remedy) = (Some(code), Some(remedy.to_string()));
        Self { level: Level::Fault, code, remedy, ..Self::ok(subject, message) }
    }

    pub fn from_problem(subject: &'static str, problem: Problem, default_remedy: &str) -> Self {
        let Problem { message, remedy, code } = problem;
        Self::fault(subject, code, message, remedy.as_deref().unwrap_or(default_remedy))
    }

    pub fn from_fault(Fault { subject, problem, severity, .. }: Fault) -> Self {
        Self::from_problem(subject, problem, "`status` and `explain` show what it affects")
            .downgrade_to_warning_if(severity < Severity::Failing)
    }

    pub fn downgrade_to_warning_if(self, is_warning: bool) -> Self {
        Self { level: if is_warning { Level::Warning } else { self.level }, ..self }
    }

    /// Returns `None` unless it is a fault.
    pub fn to_problem(&self) -> Option<Problem> {
        let code = self.code.filter(|_| self.level == Level::Fault)?;
        Some(Problem { message: self.message.clone(), remedy: self.remedy.clone(), code })
    }
}

/// The findings, or else one that says what holds.
pub fn or_ok(
    mut findings: Vec<Finding>,
    subject: &'static str,
    message: impl ToString,
) -> Vec<Finding> {
    if findings.is_empty() {
        findings.push(Finding::ok(subject, message));
    }
    findings
}
