//! Checks that the operator's `libfdb_c.so` and `fdbcli` for a minor version exist, run, and report that minor version.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use tokio::process::Command;
use tokio::sync::Mutex;

use super::Version;
use super::admin::CLIENT_VERSION_FLAG;

const DEADLINE: Duration = Duration::from_secs(20);
/// A fault is cached only briefly, as its cause may be the machine and go away with no change to the files.
const FAULT_REMEMBERED: Duration = Duration::from_secs(30);

/// A file without which a minor version cannot be managed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientFault {
    pub file: PathBuf,
    /// What is wrong with the file. `None` means that it is missing.
    pub flaw: Option<String>,
}

impl From<&str> for ClientFault {
    fn from(missing: &str) -> Self {
        Self { file: missing.into(), flaw: None }
    }
}

struct Verdict {
    /// The size and modification time of each file when it was checked.
    files: Vec<(u64, Option<SystemTime>)>,
    fault: Option<ClientFault>,
    at: Instant,
}

/// Cached results of the check, by client folder.
#[derive(Default)]
pub struct Verdicts(Mutex<HashMap<PathBuf, Verdict>>);

impl Verdicts {
    /// `None` if the folder works. The programs are run again only when a file has changed, or to retry after a fault.
    pub async fn fault(&self, admin: &Path, folder: &Path, version: Version) -> Option<ClientFault> {
        let (library, fdbcli) = (folder.join("libfdb_c.so"), folder.join("fdbcli"));
        let mut files = Vec::new();
        for file in [admin, &library, &fdbcli] {
            let Ok(found) = file.metadata() else { return Some(ClientFault { file: file.into(), flaw: None }) };
            files.push((found.len(), found.modified().ok()));
        }
        let holds =
            |known: &&Verdict| known.files == files && (known.fault.is_none() || known.at.elapsed() < FAULT_REMEMBERED);
        // The lock is held throughout, so that many clusters' reconciles do not all run the programs at once.
        let mut verdicts = self.0.lock().await;
        if let Some(known) = verdicts.get(folder).filter(holds) {
            return known.fault.clone();
        }
        let of_library = flaw(admin, CLIENT_VERSION_FLAG, folder, version);
        let (of_library, of_fdbcli) = tokio::join!(of_library, flaw(&fdbcli, "--version", folder, version));
        let flawed = [(library, of_library), (fdbcli, of_fdbcli)].into_iter().find(|(_, flaw)| flaw.is_some());
        let fault = flawed.map(|(file, flaw)| ClientFault { file, flaw });
        verdicts.insert(folder.into(), Verdict { files, fault: fault.clone(), at: Instant::now() });
        fault
    }
}

async fn flaw(program: &Path, flag: &str, folder: &Path, wanted: Version) -> Option<String> {
    let mut command = Command::new(program);
    command.arg(flag).env("LD_LIBRARY_PATH", folder).stdin(Stdio::null()).kill_on_drop(true);
    let output = match tokio::time::timeout(DEADLINE, command.output()).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) => return Some(format!("it cannot be run: {error}")),
        Err(_) => return Some(format!("it told no version in {} s", DEADLINE.as_secs())),
    };
    let (said, complaint) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    match said.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| word.parse::<Version>().ok()) {
        Some(found) if found.protocol() == wanted.protocol() => None,
        Some(found) => Some(format!("it is of {found}")),
        None => Some(format!(
            "it tells no version ({}) {:.300}",
            output.status,
            complaint.lines().next().unwrap_or_default()
        )),
    }
}
