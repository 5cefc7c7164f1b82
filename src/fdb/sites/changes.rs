//! What `fdb-admin` does for a site, with the checks that go just before it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::lock::Claimant;
use super::{FAILOVER, NOTES, Note, PREFIX, Sites, called, key, probes};
use crate::fdb::admin::Answer::{Failed, NotYet};
use crate::fdb::changes::{Database, Outcome};
use crate::fdb::regions::{Failover, Layout, RegionStep};
use crate::fdb::safety::require;
use crate::fdb::{DatabaseStatus, ListedProcess};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteRequest {
    /// Stores the note under each name that the site's members have, and applies its deny list.
    LeaveNote {
        claimant: Claimant,
        names: BTreeSet<String>,
        note: Note,
    },
    /// `now` is in Unix seconds.
    TakeLock {
        claimant: Claimant,
        now: i64,
        seconds: i64,
        away: Vec<String>,
    },
    ReleaseLock(Claimant),
    /// Tries the address that a joining site has named, and stores the outcome under the name of this site.
    AnswerProbe {
        newcomer: String,
        site: String,
    },
    /// Stores it, unless the database has a revision that is as high.
    SetFailover(Failover),
    /// Takes `step` if that is still the next towards `target`, and the failover in force still has this revision.
    ChangeRegions {
        step: RegionStep,
        target: Layout,
        revision: i64,
    },
    /// Recovers in the region `kept`, without the commits that have not reached it.
    ForceRecovery {
        kept: String,
        lost: String,
    },
}

impl SiteRequest {
    /// Whether it only writes what the sites tell each other.
    pub fn is_harmless(&self) -> bool {
        !matches!(self, Self::ChangeRegions { .. } | Self::ForceRecovery { .. })
    }
}

/// Completes "could not ...".
impl std::fmt::Display for SiteRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::LeaveNote { .. } => f.write_str("store this site's note"),
            Self::TakeLock { .. } => f.write_str("take the lock"),
            Self::ReleaseLock(_) => f.write_str("release the lock"),
            Self::AnswerProbe { newcomer, .. } => write!(f, "try to reach {}", called(newcomer)),
            Self::SetFailover(failover) => write!(f, "store revision {} of spec.failover", failover.revision),
            Self::ChangeRegions { step, .. } => f.write_str(&step.purpose),
            Self::ForceRecovery { kept, lost } => write!(f, "force a recovery in {kept}, without {lost}"),
        }
    }
}

pub async fn read(database: &impl Database) -> Outcome<Sites> {
    database.under(PREFIX).await.map(Sites::from_keys)
}

pub async fn serve(database: &impl Database, request: &SiteRequest) -> Outcome {
    match request {
        SiteRequest::LeaveNote { claimant, names, note } => leave_note(database, claimant, names, note).await,
        SiteRequest::TakeLock { claimant, now, seconds, away } => claimant.take(database, *now, *seconds, away).await,
        SiteRequest::ReleaseLock(claimant) => claimant.release(database).await,
        SiteRequest::AnswerProbe { newcomer, site } => probes::answer(database, newcomer, site).await,
        SiteRequest::SetFailover(failover) => set_failover(database, failover).await,
        SiteRequest::ChangeRegions { step, target, revision } => {
            change_regions(database, step, target, *revision).await
        }
        SiteRequest::ForceRecovery { kept, lost } => force_recovery(database, kept, lost).await,
    }
}

async fn leave_note(database: &impl Database, claimant: &Claimant, names: &BTreeSet<String>, note: &Note) -> Outcome {
    for name in names {
        let key = key(&format!("{NOTES}{name}"));
        let stored = database.read(&key).await?;
        let earlier: Note = stored.as_ref().and_then(|value| serde_json::from_slice(value).ok()).unwrap_or_default();
        if note.is_taking_over {
            claimant.clear_pending(database).await?;
        }
        // Only what is new is applied, so that a manifest that is behind does not undo another site's entry.
        for (site, is_barred) in note.deny_list.iter().filter(|(site, it)| earlier.deny_list.get(*site) != Some(it)) {
            claimant.set_barred(database, site, *is_barred).await?;
        }
        database.replace(&key, stored.as_deref(), Some(json!(note).to_string().as_bytes())).await?;
    }
    Ok(())
}

async fn set_failover(database: &impl Database, failover: &Failover) -> Outcome {
    let stored = database.read(&key(FAILOVER)).await?;
    let in_force: Failover = stored.as_ref().and_then(|value| serde_json::from_slice(value).ok()).unwrap_or_default();
    if in_force.revision >= failover.revision {
        return Ok(());
    }
    database.replace(&key(FAILOVER), stored.as_deref(), Some(json!(failover).to_string().as_bytes())).await
}

async fn change_regions(database: &impl Database, step: &RegionStep, target: &Layout, revision: i64) -> Outcome {
    let status = database.status().await?;
    let Some((next, live)) = status.next_region_step(target).map_err(NotYet)?.zip(status.layout()) else {
        return Ok(());
    };
    let is_current = next == *step && read(database).await?.failover.revision == revision;
    require(is_current, "the database has changed meanwhile").map_err(NotYet)?;

    let is_active = |id: &String| status.active_region.as_ref() == Some(id);
    for id in live.regions().iter().map(|region| &region.id) {
        let leaves_it_alone = is_active(id) && live.has_two_copies && !step.to.has_two_copies;
        // The servers of a copy that was given up are out of date, and the database takes a while to forget them.
        let needs_it_empty = !live.has_two_copies && (step.to.has_two_copies || step.to.region(id).is_none());
        if leaves_it_alone {
            check_has_a_copy_of_all(database, &status, id).await?;
        } else if needs_it_empty && !is_active(id) && database.storage_servers_with(id).await? > 0 {
            return Err(NotYet(format!("the database still has storage servers in {id}")));
        }
    }
    database.configure_regions(&step.to, step.needs_force).await
}

/// Status leaves out the storage servers that are down, and with a region away it does not count the copies.
async fn check_has_a_copy_of_all(database: &impl Database, status: &DatabaseStatus, region: &str) -> Outcome {
    let running: usize = status.within(region).processes.iter().map(|process| process.storage_servers).sum();
    let known = database.storage_servers_with(region).await?;
    let holds = running > 0 && status.redundancy().is_some_and(|mode| known < running + mode.replicas());
    require(holds, format!("only {running} of the {known} storage servers in {region} run")).map_err(NotYet)
}

async fn force_recovery(database: &impl Database, kept: &str, lost: &str) -> Outcome {
    let status = database.status().await?;
    if status.available {
        return Ok(());
    }
    // A database that is down does not say who is excluded, so its list of processes never counts as complete.
    let is_placed = |one: &ListedProcess| !one.data_center.is_empty() && !one.class.is_empty();
    let has_processes = |id: &str| status.processes.iter().any(|one| one.data_center == id && one.holds_data());
    require(status.quorum_reachable, "no quorum of coordinators answers, and even a forced recovery needs one")
        .and(require(status.processes.iter().all(is_placed), "a process has not told where it is yet"))
        .and(require(has_processes(kept), format!("no storage or log process runs in {kept}")))
        .and(require(!has_processes(lost), format!("processes still run in {lost}; stop them first")))
        .map_err(NotYet)?;
    database.force_recovery(kept).await.map_err(|answer| if let Failed(why) = answer { NotYet(why) } else { answer })
}
