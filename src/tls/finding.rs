use std::fmt::Display;
use std::ops::Range;

use crate::problem::{Problem, Reason, Severity, Step};

/// Which input of a validation a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    Certificate,
    Key,
    Ca,
    Rules,
}

/// A fault in one input. The caller knows where the input came from, and makes a [`Problem`] of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub input: Input,
    pub reason: Reason,
    pub cause: String,
    pub help: String,
    /// The bytes of the input to point at.
    pub span: Option<Range<usize>>,
}

impl Finding {
    pub fn new(input: Input, reason: Reason, cause: impl Display, help: impl Display) -> Self {
        Self { input, reason, cause: cause.to_string(), help: help.to_string(), span: None }
    }

    pub fn at(mut self, span: Option<Range<usize>>) -> Self {
        self.span = span;
        self
    }

    pub fn is_error(&self) -> bool {
        self.reason.severity() == Severity::Error
    }

    pub fn problem(&self, step: Step) -> Problem {
        Problem::new(step, self.reason, &self.cause).help(&self.help)
    }
}
