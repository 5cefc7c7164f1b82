//! Shell completion.

use std::ffi::OsString;

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::Cli;
use crate::terminal::say;

/// The first argument of a call that asks what could come next.
pub const REQUEST: &str = "__complete";
/// The directive against completing file names, in the completion protocol that kubectl speaks.
const OFFER_NO_FILES: u8 = 4;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Target {
    /// Save it on the PATH as an executable `kubectl_complete-fdb`. It serves every shell in which kubectl completes.
    Kubectl,
    Bash,
    Zsh,
    Fish,
}

pub fn print(target: Target) {
    let shell = match target {
        Target::Kubectl => return say(format!("#!/bin/sh\nexec kubectl-fdb {REQUEST} \"$@\"")),
        Target::Bash => Shell::Bash,
        Target::Zsh => Shell::Zsh,
        Target::Fish => Shell::Fish,
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubectl-fdb", &mut script);
    say(String::from_utf8_lossy(&script));
}

/// The last of `words` is the one that is being typed.
pub fn answer(words: &[OsString]) {
    let line = Vec::from_iter(std::iter::once("kubectl-fdb".into()).chain(words.iter().cloned()));
    let wants_flag = words.last().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"));
    let here = std::env::current_dir().ok();
    let candidates = clap_complete::engine::complete(&mut Cli::command(), line, words.len(), here.as_deref());
    for candidate in candidates.unwrap_or_default() {
        let word = candidate.get_value().to_string_lossy();
        if wants_flag || !word.starts_with('-') {
            say(format!("{word}\t{}", candidate.get_help().map(ToString::to_string).unwrap_or_default()));
        }
    }
    say(format!(":{OFFER_NO_FILES}"));
}
