//! Tables, reports and `-o`.

use std::io::{IsTerminal, Write};

use jiff::Timestamp;
use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme, IntoDiagnostic, MietteDiagnostic, Result};
use serde::Serialize;

use crate::api::status::ProblemStatus;
use crate::problem::{Problem, Severity, shorten};
use crate::terminal::say;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// Text, with more columns where there are any.
    Wide,
    Json,
    Yaml,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    #[arg(long = "output", short = 'o', value_enum, default_value_t)]
    pub format: Format,
}

impl Output {
    pub fn text(self, value: &impl Serialize, as_text: impl FnOnce() -> String) -> Result<String> {
        let text = match self.format {
            Format::Text | Format::Wide => as_text(),
            Format::Json => serde_json::to_string_pretty(value).into_diagnostic()?,
            Format::Yaml => format!("---\n{}", serde_saphyr::to_string(value).into_diagnostic()?),
        };
        Ok(text.trim_end().into())
    }

    pub fn print(self, value: &impl Serialize, as_text: impl FnOnce() -> String) -> Result<()> {
        self.text(value, as_text).map(say)
    }
}

/// A table in kubectl's style. Cells hold what pods and users said, so control characters are removed.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = tabwriter::TabWriter::new(Vec::new()).padding(3);
    let _ = writeln!(table, "{}", header.join("\t"));
    for row in rows {
        let cells =
            row.iter().take(header.len()).map(|cell| if cell.is_empty() { "-".into() } else { shorten(cell, 200) });
        let _ = writeln!(table, "{}", cells.collect::<Vec<String>>().join("\t"));
    }
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).into()
}

pub fn render(diagnostic: &dyn Diagnostic, destination: &impl IsTerminal) -> String {
    let has_colour = destination.is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let theme = if has_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    // In a file or a pipe, a message stays on one line for grep.
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_width(110)
        .with_break_words(false)
        .with_wrap_lines(destination.is_terminal());
    let mut text = String::new();
    let _ = handler.render_report(&mut text, diagnostic);
    format!("{}\n", text.trim_matches('\n'))
}

pub fn as_status(problem: &Problem) -> ProblemStatus {
    ProblemStatus { since: None, ..crate::reconcile::conditions::problem(problem, None, Timestamp::UNIX_EPOCH) }
}

pub fn is_error(problem: &ProblemStatus) -> bool {
    problem.severity == Severity::Error.to_string()
}

pub fn report(subject: &str, problem: &ProblemStatus) -> String {
    let since = problem.since.as_ref().map(|since| format!(", since {}", since.0)).unwrap_or_default();
    let mut diagnostic = MietteDiagnostic::new(&problem.message)
        .with_code(format!("{subject}: {}{since}", problem.reason))
        .with_severity(if is_error(problem) { miette::Severity::Error } else { miette::Severity::Warning });
    diagnostic.help.clone_from(&problem.help);
    render(&diagnostic, &std::io::stdout()) + "\n"
}

pub fn line(problem: &ProblemStatus) -> String {
    let ProblemStatus { severity, reason, message, help, .. } = problem;
    format!("{severity} {reason}: {message} {}", help.as_deref().unwrap_or_default()).trim_end().into()
}

pub fn bytes(count: f64) -> String {
    let units = ["B", "kB", "MB", "GB", "TB"];
    let power = ((count.max(1.0).log10() / 3.0) as usize).min(units.len() - 1);
    format!("{:.*} {}", usize::from(power > 0), count / 1000f64.powi(power as i32), units[power])
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_short_and_cells_hold_no_control_characters() {
        assert_eq!(
            [0.0, 999.0, 1500.0, 2e9, 3e15].map(super::bytes),
            ["0 B", "999 B", "1.5 kB", "2.0 GB", "3000.0 TB"]
        );
        assert_eq!(super::table(&["A", "B"], [vec!["x\t\x1by".into(), String::new()]]), "A      B\nx  y   -\n");
    }
}
