//! Output for people. `say` ignores write errors, so that a closed pipe cannot stop a command midway through a change.

use std::io::Write;

pub fn say(text: impl std::fmt::Display) {
    let _ = try_to_say(text);
}

pub fn try_to_say(text: impl std::fmt::Display) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{text}")
}

pub fn bullets(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines.into_iter().map(|line| format!("  - {line}\n")).collect()
}
