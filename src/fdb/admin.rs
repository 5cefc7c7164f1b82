//! What the operator asks of `fdb-admin`: a line of JSON on its standard input, answered by one on its output.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::sites::changes::SiteRequest;
use super::sites::joining::Newcomer;
use super::{Configuration, Coordinator, Place, ProcessClass, Version};

/// Every request is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Answered with [`Answer::Status`].
    Status,
    /// Runs `configure new` once enough of these members, whose processes are listening, have joined.
    CreateDatabase(Configuration, Vec<Listener>),
    /// Answered `Done` once someone else has created the database.
    CheckCreated,
    /// Answered `Done` if the database is available, none of its members has an ID with this prefix, and a site can join.
    CheckJoinable(String, Option<Box<Newcomer>>),
    /// Answered `Done` if the database can bear to lose all of these members at once.
    CheckCanLeave(Vec<String>),
    Configure(Configuration),
    /// Applies only while the connection string has the ID `from`, so that a stale decision undoes no later change.
    SetCoordinators {
        from: String,
        to: Vec<Coordinator>,
    },
    /// Answered `Done` if the connection string has this ID.
    CheckCoordinators(String),
    /// Answered `Done` if a transaction like an application's commits.
    CheckCommits,
    /// Drops every backup and restore that the database knows of, and touches none of their files.
    ForgetBackups,
    /// Excludes the members with these IDs: all or none, and never by force.
    Exclude(Vec<String>),
    Include(Vec<String>),
    /// Clears the exclusions of removed members, once the database has no storage server left on them.
    Forget(Vec<String>),
    /// Clears the exclusions of hand-overs whose runs have ended.
    ClearHandOvers,
    /// Answered `Done` once none of them is a coordinator and, with `drained`, none holds what the database needs.
    CheckRemovable {
        /// Each member's host, by its ID.
        members: BTreeMap<String, String>,
        /// The ID of the connection string in which the operator found that none of them is a coordinator.
        coordinators: String,
        drained: bool,
    },
    /// Answered `Done` once the database can bear to lose the zone, and has put it in maintenance if that is asked for.
    ClearZone {
        zone: String,
        maintenance_seconds: Option<u32>,
        /// The [`super::DatabaseStatus::census`] from when the database last had every copy of its data.
        counted: Option<String>,
    },
    /// Ends this zone's maintenance, and leaves any other zone's alone.
    EndMaintenance(String),
    /// Ends another tool's maintenance, once each member that it listed has restarted. `started` is in Unix seconds.
    ResetMaintenance {
        zone: String,
        started: Vec<(String, i64)>,
        /// The prefix of the official operator's keys, under which the tool has listed them.
        key_prefix: Vec<u8>,
    },
    /// Answered `Done` if every process is of a `staged` member (one with the new programs), and clients can follow.
    CheckUpgrade {
        to: Version,
        staged: Vec<String>,
        /// The log groups of clients to leave out of the check. `None` skips the check of clients altogether.
        ignored_log_groups: Option<Vec<String>>,
    },
    Site(SiteRequest),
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
    /// Whether the request only reads, or takes back what the operator did, and so needs no permit from the gate.
    pub fn is_harmless(&self) -> bool {
        use Request::*;
        match self {
            Status | CheckJoinable(..) | CheckCommits | Include(_) | Forget(_) | ClearHandOvers | EndMaintenance(_) => {
                true
            }
            Site(request) => request.is_harmless(),
            _ => false,
        }
    }
}

/// Completes "could not ...".
impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Status => f.write_str("read the status"),
            Self::CreateDatabase(..) => f.write_str("create the database"),
            Self::CheckCreated => f.write_str("find the database"),
            Self::CheckJoinable(..) => f.write_str("admit the members of this resource"),
            Self::CheckCanLeave(_) => f.write_str("confirm that the database can do without this resource"),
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
            Self::ClearHandOvers => f.write_str("clear the exclusions of finished hand-overs"),
            Self::CheckRemovable { members, .. } => {
                write!(f, "confirm that {} can go", Vec::from_iter(members.keys().cloned()).join(", "))
            }
            Self::ClearZone { zone, .. } => write!(f, "take down zone {zone}"),
            Self::Site(request) => request.fmt(f),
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
    /// The request failed, but its change may have been made all the same.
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
