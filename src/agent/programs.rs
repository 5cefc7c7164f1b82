//! Which fdbserver and fdbcli to run: the image's, or those that the second container has staged.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::sync::mpsc;

use super::settings::Settings;
use super::supervisor::Event;
use crate::fdb::Version;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Staged, layout};

pub const NAMES: [&str; 2] = ["fdbserver", "fdbcli"];

const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(15);
const VERSION_CHECK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Programs {
    pub folder: PathBuf,
    pub version: Option<Version>,
}

/// Any release of the wanted minor version will do: patch releases change with the image.
pub fn find(settings: &Settings, image: Option<Version>, wanted: Option<Version>) -> Result<Programs, Problem> {
    let Some((image, wanted)) = image.zip(wanted).filter(|(image, wanted)| image.protocol() != wanted.protocol())
    else {
        return Ok(Programs { folder: settings.path(layout::PROGRAMS), version: image });
    };
    let fitting = staged(settings).into_iter().filter(|(version, _)| version.protocol() == wanted.protocol());
    let best = fitting.max_by_key(|(version, _)| (*version == wanted, version.patch));
    let (version, folder) = best.ok_or_else(|| wrong_image(Step::StartProcesses, image, wanted))?;
    Ok(Programs { folder, version: Some(version) })
}

pub fn wrong_image(step: Step, image: Version, wanted: Version) -> Problem {
    let cause = format!("the image has FoundationDB {image}, and the cluster runs {wanted}");
    Problem::new(step, Reason::WrongImageVersion, cause)
        .file(layout::VERSION_FILE)
        .help("Correct spec.mainContainer.imageConfigs.")
}

fn staged(settings: &Settings) -> Vec<(Version, PathBuf)> {
    let entries = std::fs::read_dir(settings.path(layout::SHARED_BINARIES).join(layout::STAGED_FOLDER));
    let mut folders: Vec<PathBuf> = entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.retain(|folder| NAMES.iter().all(|name| folder.join(name).exists()));
    folders.sort();
    folders.into_iter().filter_map(|folder| Some((folder.file_name()?.to_str()?.parse().ok()?, folder))).collect()
}

/// Reports the staged versions, and tries each: another image's program may need a library or CPU that we lack.
pub async fn watch_staged(settings: Settings, events: mpsc::Sender<Event>) {
    let mut told: Vec<Staged> = Vec::new();
    loop {
        let mut found = Vec::new();
        for (version, folder) in staged(&settings) {
            let is_proven = told.contains(&Staged { version, fault: None });
            found.push(Staged { version, fault: if is_proven { None } else { try_out(&folder).await.err() } });
        }
        if found != told && events.send(Event::Staged(found.clone())).await.is_err() {
            return;
        }
        told = found;
        tokio::time::sleep(if told.iter().any(|one| one.fault.is_some()) { PAUSE_AFTER_FAULT } else { PAUSE }).await;
    }
}

async fn try_out(folder: &Path) -> Result<(), String> {
    for name in NAMES {
        let run = tokio::process::Command::new(folder.join(name))
            .arg("--version")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output = tokio::time::timeout(VERSION_CHECK_TIMEOUT, run).await.map_err(|_| format!("{name} hung"))?;
        let output = output.map_err(|error| format!("{name} cannot be run: {error}"))?;
        if !output.status.success() {
            let words = String::from_utf8_lossy(&output.stderr);
            return Err(format!("{name} ended ({}) {:.300}", output.status, words.lines().next().unwrap_or_default()));
        }
    }
    Ok(())
}
