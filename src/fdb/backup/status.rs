//! `fdbbackup status`: what the database knows of one tag's latest backup.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Location, redact};
use crate::fdb::Version;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackupProgress {
    /// A pause applies to every backup and restore of the database, not only to this tag.
    pub is_paused: bool,
    pub run: Option<Run>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub id: String,
    pub state: RunState,
    pub container: String,
    /// Only a digest is kept, as the URL can hold a secret.
    pub url_digest: String,
    pub snapshot_seconds: Option<i64>,
    pub stops_when_restorable: bool,
    pub restorable: Option<Point>,
    /// How far the log of changes has reached the store.
    pub logged: Option<Point>,
    pub errors: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunState {
    /// No backup agent has started on the backup yet.
    Submitted,
    Running,
    Completed,
    #[default]
    Aborted,
}

/// A database version, with its time if the database knows that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Point {
    pub version: i64,
    pub epoch_seconds: Option<i64>,
}

impl Point {
    pub fn time(self) -> Option<Timestamp> {
        Timestamp::from_second(self.epoch_seconds?).ok()
    }
}

impl Run {
    pub fn is_under_way(&self) -> bool {
        matches!(self.state, RunState::Submitted | RunState::Running)
    }
}

/// Parses the line of JSON in a program's output, which can have warnings before and after it.
pub(super) fn json_in<T: serde::de::DeserializeOwned>(output: &str) -> Result<T, String> {
    let line = output.lines().find(|line| line.starts_with('{')).ok_or("its output holds no JSON")?;
    serde_json::from_str(line).map_err(|error| redact(&format!("its output cannot be parsed: {error}")))
}

impl BackupProgress {
    pub fn parse(output: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Document {
            backup_agents_paused: bool,
            #[serde(rename = "UID")]
            id: Option<String>,
            status: Option<State>,
            #[serde(rename = "DestinationURL")]
            url: Option<String>,
            snapshot_interval_seconds: Option<i64>,
            stop_after_snapshot: Option<bool>,
            latest_restorable_point: Option<Point>,
            latest_log_end: Option<Point>,
        }

        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct State {
            name: String,
            running: bool,
            completed: bool,
        }

        let document: Document = json_in(output)?;
        let run = document.status.zip(document.url).map(|(status, url)| Run {
            id: document.id.unwrap_or_default(),
            state: match status {
                State { name, .. } if name == "Submitted" => RunState::Submitted,
                State { running: true, .. } => RunState::Running,
                State { completed: true, .. } => RunState::Completed,
                _ => RunState::Aborted,
            },
            container: Location::parse(&url).map_or_else(|| redact(&url), |location| location.container()),
            url_digest: crate::tls::digest(&url),
            snapshot_seconds: document.snapshot_interval_seconds,
            stops_when_restorable: document.stop_after_snapshot == Some(true),
            restorable: document.latest_restorable_point,
            logged: document.latest_log_end,
            errors: None,
        });
        Ok(Self { is_paused: document.backup_agents_paused, run })
    }
}

/// The errors in plain `fdbbackup status`, without their ages. The list of errors in its JSON is always empty.
pub fn recent_errors(output: &str) -> Option<String> {
    let section = output.lines().skip_while(|line| !line.starts_with("Recent Errors")).skip(1);
    let errors = Vec::from_iter(section.map_while(|line| Some(line.split_once(" ago : ")?.1)));
    (!errors.is_empty()).then(|| redact(&errors.join("; ")))
}

/// The versions of the backup agents that `status json` lists. One stays listed for two minutes after it has ended.
pub fn agent_versions(status: &[u8]) -> Result<Vec<Version>, String> {
    let document: serde_json::Value = crate::fdb::status::document::parse(status)?;
    let layers = &document["cluster"]["layers"];
    if layers["_valid"] != true {
        return Err("the database's status does not list its backup agents".into());
    }
    let agents = layers["backup"]["instances"].as_object().into_iter().flatten();
    Ok(agents.filter_map(|(_, agent)| agent["version"].as_str()?.parse().ok()).collect())
}
