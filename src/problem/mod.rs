//! `Problem`, the project's one error type. The same value reaches status, Events, the log and metrics.

pub mod journal;
mod reason;
mod step;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use reason::{Reason, Severity};
pub use step::Step;

/// Causes quote what pods, users and the database said, so they are cut to fit an Event's note.
const MAX_CAUSE_BYTES: usize = 700;

/// Something that is wrong, with the step that met it and where to look.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}{}", self.message(), self.help.as_ref().map(|help| format!(" {help}")).unwrap_or_default())]
pub struct Problem {
    pub step: Step,
    pub reason: Reason,
    pub object: Option<ObjectName>,
    /// A Secret's key, or a path in a container.
    pub file: Option<String>,
    /// The environment variable that names `file`.
    pub variable: Option<String>,
    /// A path in the manifest.
    pub field: Option<String>,
    pub cause: String,
    pub help: Option<String>,
}

/// The Kubernetes object that a problem is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectName {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Problem {
    pub fn new(step: Step, reason: Reason, cause: impl fmt::Display) -> Self {
        let cause = shorten(&cause.to_string(), MAX_CAUSE_BYTES);
        Self { step, reason, object: None, file: None, variable: None, field: None, cause, help: None }
    }

    pub fn object(mut self, kind: &str, namespace: &str, name: &str) -> Self {
        self.object = Some(ObjectName { kind: kind.into(), namespace: namespace.into(), name: name.into() });
        self
    }

    pub fn file(mut self, file: impl fmt::Display) -> Self {
        self.file = Some(file.to_string());
        self
    }

    pub fn variable(mut self, variable: &str) -> Self {
        self.variable = Some(variable.into());
        self
    }

    pub fn field(mut self, field: impl fmt::Display) -> Self {
        self.field = Some(field.to_string());
        self
    }

    /// Adds a sentence on what to do.
    pub fn help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(self.help.map_or_else(|| help.to_string(), |earlier| format!("{earlier} {help}")));
        self
    }

    pub fn is_error(&self) -> bool {
        self.reason.severity() == Severity::Error
    }

    /// The step, the place and the cause, as one sentence.
    pub fn message(&self) -> String {
        let place: Vec<String> = [
            self.object.as_ref().map(|object| match object.namespace.as_str() {
                "" => format!("{} {}", object.kind, object.name),
                namespace => format!("{} {namespace}/{}", object.kind, object.name),
            }),
            self.variable.as_ref().map(|variable| format!("variable {variable}")),
            self.file.as_ref().map(|file| format!("file {file}")),
            self.field.as_ref().map(|field| format!("field {field}")),
        ]
        .into_iter()
        .flatten()
        .collect();
        let place = if place.is_empty() { String::new() } else { format!("{}: ", place.join(", ")) };
        format!("step {}: {place}{}.", self.step, self.cause.trim_end_matches('.'))
    }
}

impl miette::Diagnostic for Problem {
    fn code(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new(self.reason))
    }
}

/// Puts `text` on one line of at most `limit` bytes.
pub fn shorten(text: &str, limit: usize) -> String {
    let line = text.trim().replace(char::is_control, " ");
    if line.len() <= limit {
        return line;
    }
    format!("{}...", &line[..line.floor_char_boundary(limit.saturating_sub(3))])
}

/// An error with its sources, since I/O libraries keep the useful words in the innermost one.
pub fn cause_chain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(inner) = source {
        let words = inner.to_string();
        if !text.contains(&words) {
            text = format!("{text}: {words}");
        }
        source = inner.source();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_names_its_step_object_and_file() {
        let problem = Problem::new(Step::LoadClusterTls, Reason::KeyMismatch, "wrong key")
            .object("Secret", "prod", "db-tls")
            .file("tls.key")
            .help("Replace both files together.");
        assert_eq!(
            problem.to_string(),
            "step LoadClusterTls: Secret prod/db-tls, file tls.key: wrong key. Replace both files together."
        );
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(shorten("ééééé\n", 8), "éé...");
        assert_eq!(shorten("a\nb", 8), "a b");
    }

    #[test]
    fn a_newer_agents_reason_still_parses() {
        let problem: Problem = serde_json::from_str(r#"{"step":"Later","reason":"Later","cause":"x"}"#).unwrap();
        assert_eq!((problem.step, problem.reason), (Step::Unknown, Reason::Unknown));
    }
}
