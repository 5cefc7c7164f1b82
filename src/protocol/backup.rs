//! The protocol for the agents of a backup or a restore. Their orders (what to run) are only mounted, never pushed.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Document;
use crate::fdb::backup::{BackupProgress, Cut, Format, Keys, Location, Point, RestoreProgress, Sample};
use crate::fdb::{ConnectionString, Version};
use crate::problem::{ObjectName, Problem, Step};
use crate::tls::{Bundle, Hidden};

/// `POST` a [`Command`]; the answer is a [`Report`].
pub const PATH: &str = "/v1/backup";
pub const CREDENTIALS_VARIABLE: &str = "FDB_BLOB_CREDENTIALS";
/// Holds the pod template's `FDB_TLS_CA_FILE`, which is the official operator's way to trust a store.
pub const STORE_CA_VARIABLE: &str = "FDB_STORE_CA_FILE";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Orders {
    pub generation: u64,
    pub database: Database,
    pub work: Work,
    /// Any agent of a database takes any of its tasks, so it needs the stores of the other backups and restores too.
    pub other_stores: Vec<Store>,
    /// The database has an unmanaged backup that names no store, so no peer rule could admit all that are in use.
    #[serde(default)]
    pub has_unnamed_store: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Database {
    pub cluster_id: String,
    pub version: Version,
    pub connection_string: ConnectionString,
    pub identity: Identity,
    /// An upgrade is pending, so agents poll rarely: each poll counts as a client for minutes, and too many hold it up.
    pub awaits_upgrade: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Identity {
    PlainText,
    Files(Bundle),
    /// The files that the pod's `FDB_TLS_*` name.
    HandWired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub subject: Subject,
    pub store: Option<Store>,
    /// Whether to run `backup_agent`. If false, the pod only runs commands.
    pub runs_agent: bool,
    /// The options of `backup_agent`. The knobs among them also go to `fdbbackup` and `fdbrestore`.
    pub arguments: Vec<String>,
    /// The store's location is a later part of the backup that the spec names.
    #[serde(default)]
    pub is_continuation: bool,
    /// Set if the backup is ever verified. The leading agent then keeps an inventory of its files.
    #[serde(default)]
    pub verification: Option<Verification>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// The sample of the verification that is under way, with that one's name.
    pub sample: Option<(String, Sample)>,
    /// The cluster file and the TLS files of the scratch cluster, once that has been restored.
    pub scratch: Option<(String, Bundle)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Nothing,
    Backup {
        tag: String,
        keep: Option<SignedDuration>,
    },
    Restore {
        tag: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        ranges: Vec<String>,
    },
}

/// A blob store and the means to use it. Without `keys` or `roots`, the agent looks for them in the pod's own files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Store {
    pub location: Location,
    pub keys: Option<Sourced<Keys>>,
    pub roots: Option<Sourced<String>>,
    pub encryption: Option<Sourced<EncryptionKey>>,
    /// A backup writes here, so no agent may run that would add files of another format.
    #[serde(default, rename = "isWritten")]
    pub is_written: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EncryptionKey {
    Hexadecimal(Hidden),
    Path(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Source,
}

/// Where a value came from, so that a problem can tell the user what to mend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub object: Option<ObjectName>,
    pub file: Option<String>,
    pub variable: Option<String>,
    pub field: Option<String>,
}

impl Source {
    pub fn secret(namespace: &str, name: &str, key: &str) -> Self {
        let object = ObjectName { kind: "Secret".into(), namespace: namespace.into(), name: name.into() };
        Self { object: Some(object), file: Some(key.into()), ..Self::default() }
    }

    pub fn field(field: &str) -> Self {
        Self { field: Some(field.into()), ..Self::default() }
    }

    pub fn variable(variable: &str, path: &str) -> Self {
        Self { variable: Some(variable.into()), file: Some(path.into()), ..Self::default() }
    }

    pub fn blame(&self, problem: Problem) -> Problem {
        let Self { object, file, variable, field } = self.clone();
        Problem { object, file, variable, field, ..problem }
    }

    pub fn of<T>(self, value: T) -> Sourced<T> {
        Sourced { value, source: self }
    }
}

impl Document for Orders {
    const FILE: &str = "backup.json";

    fn generation(&self) -> u64 {
        self.generation
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    Report,
    /// Whether this is the agent that polls the database and keeps our notes in the store.
    Lead(bool),
    /// Ignored while another task runs, or unless the agent's orders have the generation `orders`.
    Run {
        task: Task,
        orders: u64,
    },
}

/// Each task looks at the database afresh before it acts, so each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum Task {
    /// Applies only while the tag's latest backup has the ID `after`. If that one is under way, it is ended first.
    Start {
        after: Option<String>,
        snapshot_seconds: i64,
        is_one_time: bool,
    },
    Modify {
        snapshot_seconds: i64,
    },
    /// Ends the backup with this ID once it is restorable.
    Stop(String),
    Abort(String),
    Pause,
    Resume,
    Expire(Cut),
    /// Under its earlier name, an agent would also delete the backups whose names go on from this one's.
    #[serde(rename = "EraseOwnFiles", alias = "Erase")]
    Erase,
    Restore(RestoreRequest),
    AbortRestore,
    /// Checks the backup's files, and takes a sample of the database for the verification of this name.
    Sample {
        name: String,
        ranges: Vec<String>,
    },
    /// Compares the scratch cluster of this name with the sample in the orders.
    Compare(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RestoreRequest {
    pub version: Option<i64>,
    pub time: Option<Timestamp>,
    /// The key ranges to restore, each as `start end`.
    pub ranges: Vec<String>,
}

impl Task {
    pub fn step(&self) -> Step {
        match self {
            Self::Start { .. } => Step::StartBackup,
            Self::Modify { .. } | Self::Stop(_) | Self::Pause | Self::Resume => Step::ChangeBackup,
            Self::Expire(_) => Step::ExpireBackup,
            Self::Abort(_) | Self::Erase => Step::DeleteBackup,
            Self::Restore(_) | Self::AbortRestore => Step::Restore,
            Self::Sample { .. } | Self::Compare(_) => Step::VerifyBackup,
        }
    }
}

impl std::fmt::Display for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Start { .. } => f.write_str("start the backup"),
            Self::Modify { .. } => f.write_str("change the backup's settings"),
            Self::Stop(_) => f.write_str("stop the backup"),
            Self::Abort(_) => f.write_str("abort the backup"),
            Self::Pause => f.write_str("pause the database's backups"),
            Self::Resume => f.write_str("resume the database's backups"),
            Self::Expire(cut) => write!(f, "delete the files from before version {}", cut.start),
            Self::Erase => f.write_str("delete the backup's files"),
            Self::Restore(_) => f.write_str("start the restore"),
            Self::AbortRestore => f.write_str("abort the restore"),
            Self::Sample { .. } => f.write_str("check the backup's files and sample the database"),
            Self::Compare(name) => write!(f, "compare cluster {name} with the sample"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// The generation of the orders that the rest is about.
    pub orders: u64,
    /// The agent has the files and the programs to reach the database.
    pub can_connect: bool,
    /// The store of these orders has passed its checks.
    pub store_works: bool,
    /// How the files in that store are encrypted, if they are.
    pub format: Option<Format>,
    pub is_ready: bool,
    pub leads: bool,
    pub problems: Vec<Problem>,
    pub progress: Option<Result<Progress, String>>,
    pub contents: Option<Contents>,
    /// Why the store could not be read, or our notes not written to it.
    pub upkeep_fault: Option<Problem>,
    pub busy_with: Option<Task>,
    pub last_task: Option<Finished>,
    /// False for an agent of release 0.1.0, which knows neither parts nor verification.
    pub knows_parts: bool,
    /// The result of the last [`Task::Sample`], with its name.
    pub sample: Option<(String, Sample)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub backup: BackupProgress,
    pub restore: RestoreProgress,
}

/// What the store holds of a backup that this database writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Contents {
    pub container: String,
    pub earliest: Option<Point>,
    /// The store cannot be restored up to the version that the database believes it has backed up.
    pub falls_short: bool,
    pub is_encrypted: bool,
    pub keep: Option<SignedDuration>,
    pub cut: Option<Cut>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub task: Task,
    pub orders: u64,
    pub at: Timestamp,
    pub failure: Option<Problem>,
}
