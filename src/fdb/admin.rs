//! What the operator asks of `fdb-admin`: a line of JSON on its standard input, answered by one on its output.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Configuration, Coordinator, Place, ProcessClass, Version};

/// Every request is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Is answered with the status.
    Status,
    /// With the members that listen.
    CreateDatabase(Configuration, Vec<Listener>),
    /// Is done once someone else has created it.
    CheckCreated,
    /// Is done if the database is available, and no ID in it starts with this prefix.
    CheckJoinable(String),
    Configure(Configuration),
    /// Only while the connection string has the ID `from`, so that a decision on old news undoes no later change.
    SetCoordinators {
        from: String,
        to: Vec<Coordinator>,
    },
    /// Is done if the connection string has this ID.
    CheckCoordinators(String),
    /// Is done if a transaction like an application's commits.
    CheckCommits,
    /// Drops every backup and restore that the database knows of, and touches none of their files.
    ForgetBackups,
    /// By member ID, all or none, and never by force.
    Exclude(Vec<String>),
    Include(Vec<String>),
    /// Includes members that are gone, once the database has no storage server left on them.
    Forget(Vec<String>),
    /// Is done once none of the members is a coordinator and, with `drained`, none holds anything that the database needs.
    CheckRemovable {
        /// The host of each, by its ID.
        members: BTreeMap<String, String>,
        /// The ID of the connection string in which they were found to be none.
        coordinators: String,
        drained: bool,
    },
    /// Is done once the database can bear to lose the zone, and has put it in maintenance if that is asked for.
    ClearZone {
        zone: String,
        maintenance_seconds: Option<u32>,
        /// The census with which it last had every copy.
        counted: Option<String>,
    },
    /// Leaves the maintenance of any other zone alone.
    EndMaintenance(String),
    /// Ends maintenance that others began, once each member that they listed has started since. Times are in Unix seconds.
    ResetMaintenance {
        zone: String,
        started: Vec<(String, i64)>,
    },
    /// Is done if the database has no process outside the `staged` members, and its clients can follow.
    CheckUpgrade {
        to: Version,
        staged: Vec<String>,
        /// Absent when no client is to be checked.
        ignored_log_groups: Option<Vec<String>>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    pub ip: Option<IpAddr>,
    pub class: ProcessClass,
    pub zone: String,
    pub hall: String,
}

impl Listener {
    pub fn place(&self) -> Place<'_> {
        Place { class: self.class, zone: &self.zone, hall: &self.hall }
    }
}

impl Request {
    /// It only reads, or takes back what the operator did.
    pub fn is_harmless(&self) -> bool {
        use Request::*;
        matches!(self, Status | CheckJoinable(_) | CheckCommits | Include(_) | Forget(_) | EndMaintenance(_))
    }
}

/// Completes "could not ...".
impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Status => f.write_str("read the status"),
            Self::CreateDatabase(..) => f.write_str("create the database"),
            Self::CheckCreated => f.write_str("find the database"),
            Self::CheckJoinable(_) => f.write_str("admit the members of this resource"),
            Self::Configure(wanted) => write!(f, "configure {}", wanted.arguments().unwrap_or_default()),
            Self::SetCoordinators { to, .. } => {
                let name =
                    |one: &Coordinator| Some(one.host.split('.').next().filter(|_| !one.is_address())?.to_owned());
                let pods = Vec::from_iter(to.iter().map(|one| name(one).unwrap_or_else(|| one.host.clone())));
                write!(f, "change the coordinators to {}", pods.join(", "))
            }
            Self::CheckCoordinators(_) => f.write_str("confirm the coordinators"),
            Self::CheckCommits => f.write_str("confirm that commits succeed"),
            Self::ForgetBackups => f.write_str("drop the original's backups from the copy"),
            Self::Exclude(members) => write!(f, "exclude {}", members.join(", ")),
            Self::Include(members) | Self::Forget(members) => write!(f, "include {}", members.join(", ")),
            Self::CheckRemovable { members, .. } => {
                write!(f, "confirm that {} can go", Vec::from_iter(members.keys().cloned()).join(", "))
            }
            Self::ClearZone { zone, .. } => write!(f, "take down zone {zone}"),
            Self::CheckUpgrade { to, .. } => write!(f, "confirm the move to {to}"),
            Self::EndMaintenance(zone) | Self::ResetMaintenance { zone, .. } => {
                write!(f, "end the maintenance of zone {zone}")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Done,
    Status(Box<super::DatabaseStatus>),
    /// A safety check does not hold yet, and nothing was changed.
    NotYet(String),
    /// The database turned it down, in these words.
    Refused(String),
    /// The change may have been made all the same.
    Failed(String),
}

/// Given alone, it makes `fdb-admin` print the version of the `libfdb_c` that it has loaded.
pub const CLIENT_VERSION_FLAG: &str = "--client-version";

/// Changes one FoundationDB database for fdb-operator, which starts it. TLS files come from FDB_TLS_*.
#[derive(Debug, clap::Parser)]
#[command(name = "fdb-admin", version)]
pub struct Arguments {
    #[arg(long)]
    pub cluster_file: PathBuf,
    #[arg(long)]
    pub fdbcli: PathBuf,
    /// Get ready for a request to create the database.
    #[arg(long)]
    pub creating: bool,
}
