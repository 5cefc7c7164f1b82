//! What the sites of one database tell each other. A *site* is one resource with its operator, and sites talk only
//! through keys in the database. Any client can write those, so they carry no trust: they only make a site wait.

pub mod changes;
mod coordinators;
pub mod joining;
mod leaving;
pub mod lock;
pub mod probes;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::backup::{escape, unescape};
use super::regions::Failover;
use super::{DatabaseStatus, Version};
use probes::Probe;

/// Under it are `failover`, `sites/<name>` for each site's note, and `probes/<name>` while a site joins.
/// The values are JSON.
pub const PREFIX: &[u8] = b"\xff\x02/fdb-operator/";
const FAILOVER: &str = "failover";
const NOTES: &str = "sites/";
const PROBES: &str = "probes/";
const MOST_KEYS: usize = 100;

/// What a site wants and has. A root is named by [`crate::tls::Certificate::short_id`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Note {
    /// A digest of the settings that hold for the whole database.
    pub wants: String,
    /// The roots that its processes' certificates are under.
    pub serves: BTreeSet<String>,
    /// The roots that all of its processes have loaded. `None` if its operator does not deliver the files.
    pub trusts: Option<BTreeSet<String>>,
    /// Those of `trusts` that its applications may not have read yet.
    pub newly_trusts: BTreeSet<String>,
    /// The later minor version that its pods have staged.
    pub staged: Option<Version>,
    /// The site will restart on `staged`, whatever its manifest says from now on.
    pub is_committed: bool,
    /// It has work that needs the lock.
    pub wants_lock: bool,
    /// It is being taken over from the official operator.
    pub is_taking_over: bool,
    /// It is asked to stop, or has been deleted.
    pub is_leaving: bool,
    pub is_deleted: bool,
    /// Its `lockOptions.denyList`, as last applied: whether each site is barred.
    pub deny_list: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sites {
    /// By site name.
    pub notes: BTreeMap<String, Note>,
    pub failover: Failover,
    /// By the name of the site that is joining.
    pub probes: BTreeMap<String, Probe>,
}

fn key(name: &str) -> Vec<u8> {
    [PREFIX, name.as_bytes()].concat()
}

impl Sites {
    /// From the keys under [`PREFIX`], without it. A value that does not parse counts as an empty one.
    pub fn from_keys(pairs: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let mut sites = Self::default();
        for (key, value) in pairs.into_iter().take(MOST_KEYS) {
            if let Some(name) = key.strip_prefix(NOTES).filter(|name| name.len() <= 63) {
                sites.notes.insert(name.into(), serde_json::from_slice(&value).unwrap_or_default());
            } else if let Some(name) = key.strip_prefix(PROBES).filter(|name| name.len() <= 63) {
                sites.probes.extend(serde_json::from_slice(&value).map(|probe| (name.into(), probe)));
            } else if key == FAILOVER {
                sites.failover = serde_json::from_slice(&value).unwrap_or_default();
            }
        }
        sites
    }

    /// The fdbcli command whose output [`Self::parse`] takes.
    pub fn command() -> String {
        let options = "option on READ_SYSTEM_KEYS; option on READ_LOCK_AWARE; option on PRIORITY_SYSTEM_IMMEDIATE";
        format!(r"{options}; getrange {0} {0}\xff {MOST_KEYS}", escape(PREFIX))
    }

    pub fn parse(output: &str) -> Self {
        Self::from_keys(output.lines().filter_map(|line| {
            let (key, value) = line.trim_end().strip_prefix('`')?.strip_suffix('\'')?.split_once("' is `")?;
            Some((String::from_utf8(unescape(key)?.strip_prefix(PREFIX)?.into()).ok()?, unescape(value)?))
        }))
    }
}

/// A site's name is the prefix of its members' IDs, and may be empty.
pub fn site_of(member: &str) -> &str {
    member.rsplitn(3, '-').nth(2).unwrap_or_default()
}

/// A site's name in a sentence.
pub fn called(site: &str) -> String {
    if site.is_empty() { "the site with no processGroupIDPrefix".into() } else { format!("site {site:.63}") }
}

impl DatabaseStatus {
    /// The sites that have a process which is not on its way out.
    pub fn listed_sites(&self) -> BTreeSet<&str> {
        let staying = self.processes.iter().filter(|one| !one.member.is_empty() && !one.is_being_drained());
        staying.map(|process| site_of(&process.member)).collect()
    }

    /// Whether the official operator has started a process of the site. Any note is then from before a hand-back, or the
    /// take-over has not finished.
    pub fn is_official(&self, site: &str) -> bool {
        self.processes.iter().any(|process| process.is_official && site_of(&process.member) == site)
    }
}
