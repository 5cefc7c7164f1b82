//! Keeps the names that DNS does not answer for out of FoundationDB's way.
//!
//! FoundationDB looks up one name at a time, for every message to a coordinator. When a site's DNS goes with the site, each
//! of its names hangs for many seconds, the other coordinators' wait behind them, and no quorum is ever heard. So in a
//! site's pods `/etc/hosts` is a file of the agent's, which gives those names addresses that lead nowhere.

use std::io::{self, Write};
use std::path::Path;

use crate::dns::{Fault, dead_ends};

const MARK: &str = " # DNS does not answer for it";

pub fn update(path: &Path, faults: &[Fault]) -> io::Result<()> {
    let earlier = std::fs::read_to_string(path)?;
    let kept = earlier.lines().filter(|line| !line.ends_with(MARK)).map(|line| format!("{line}\n"));
    let added = dead_ends(faults).into_iter().map(|(name, address)| format!("{address} {name}{MARK}\n"));
    let text = String::from_iter(kept.chain(added));
    if text == earlier {
        return Ok(());
    }
    // It is a mount, so it cannot be replaced, and it must never be seen empty.
    let mut file = std::fs::OpenOptions::new().write(true).open(path)?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dns::Failure;

    #[test]
    fn only_names_with_no_answer_are_listed_and_only_while_that_lasts() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let own = "127.0.0.1 localhost\n10.0.0.7 db-log-1\n";
        std::fs::write(&file, own).unwrap();
        let fault = |name: &str, failure| Fault { name: name.into(), resolver: ([10, 96, 0, 10], 53).into(), failure };
        update(file.path(), &[fault("a.test", Failure::TimedOut), fault("b.test", Failure::NoSuchName)]).unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), format!("{own}192.0.2.1 a.test{MARK}\n"));
        update(file.path(), &[]).unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), own);
    }
}
