//! The hand-over: moving a process's transaction roles to others before it stops, so that no commit waits for the
//! database to notice that it has gone.
//!
//! Each run of `fdbserver` has a *run ID* as a locality, and a hand-over excludes that locality. So it ends with the
//! run, and shares no key with anyone else's exclusions.
//!
//! The locality's name has a colon in it. The cluster controller compares whole exclusions, and so recruits no excluded
//! run. Data distribution splits each at its first colon, finds no such storage server, and so moves no data.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::safety::Check;
use super::spread::Spread;
use super::{DatabaseStatus, ListedProcess, ProcessClass};

/// With a run ID after it, this is the option that gives `fdbserver` the locality.
pub const RUN_OPTION: &str = "--locality_hand_over:run=";
/// With a run ID after it, this is the exclusion.
pub const RUN_LOCALITY: &str = "locality_hand_over:run:";

/// The cluster controller moves no role for 10 s after it has recruited a ratekeeper, as it may in any recovery. And
/// while another process of the zone is down, each status takes 4 s.
pub const TO_MOVE: Duration = Duration::from_secs(20);
/// A database that is unavailable for this long has lost more than the pod, which then has nothing to wait for.
pub const LONGEST_OUTAGE: Duration = Duration::from_secs(6);

/// What the IDs of all runs in the zone start with.
pub fn zone_prefix(zone: &str) -> String {
    format!("{:.8}.", crate::tls::digest(zone))
}

pub fn run_id(zone: &str, member: &str, number: u16, started: Timestamp) -> String {
    format!("{}{member}-{number}.{:x}", zone_prefix(zone), started.as_nanosecond())
}

/// Whether the process stands for cluster controller. One of another class does only after seconds without any.
fn is_candidate(process: &ListedProcess) -> bool {
    use ProcessClass::{Backup, Coordinator, DataDistributor, Log, Ratekeeper, Storage};
    let stands = |class| !matches!(class, Backup | Coordinator | DataDistributor | Log | Ratekeeper | Storage);
    !process.excluded && process.class.parse().is_ok_and(stands)
}

impl DatabaseStatus {
    /// Checks that the database can run with no role in the zone, as all of the zone's pods may hand over at once.
    pub fn check_can_hand_over(&self, zone: &str, command_digests: &[String]) -> Check {
        self.check_available()?;
        // In any other state, a change of the exclusions makes the cluster controller restart.
        if !self.has_recruited_logs {
            return Err("the database is recovering".into());
        }
        let (own, rest): (Vec<&ListedProcess>, Vec<&ListedProcess>) =
            self.processes.iter().partition(|process| command_digests.contains(&process.command_digest));
        if own.len() < command_digests.len() {
            return Err("the database does not list its processes".into());
        }
        // A process that has just died or started is listed with no zone.
        let is_elsewhere = |other: &str| !other.is_empty() && other != zone;
        let has_regions = self.usable_regions().next().is_some();
        let is_near =
            |other: &ListedProcess| !has_regions || own.iter().all(|one| one.data_center == other.data_center);
        let has_successor = rest.into_iter().any(|one| is_elsewhere(&one.zone) && is_candidate(one) && is_near(one));
        if own.iter().any(|process| process.is_cluster_controller) && !has_successor {
            return Err(
                "they have nowhere to go: no other zone has a stateless process for the cluster controller".into()
            );
        }
        let in_zone =
            self.processes.iter().filter(|process| process.zone == zone).map(|process| process.member.clone());
        if self.spare_region_zones(&Vec::from_iter(in_zone)).is_some_and(isize::is_negative) {
            return Err(
                "they have nowhere to go: a region or its satellites would have too few zones for their logs".into()
            );
        }
        let mode = self.redundancy().ok_or("the database has not told its redundancy")?;
        let others = Spread::from_iter(self.places(&[]).filter(|place| is_elsewhere(place.zone)));
        match others.to_run(mode).into_iter().find(|need| !need.is_met()) {
            Some(need) => Err(format!("they have nowhere to go: {}", need.describe(mode, "without this zone has"))),
            None => Ok(()),
        }
    }

    /// Checks that these excluded runs of other zones have all ended. With two zones excluded, too few might be left.
    pub fn check_have_ended(&self, runs: &BTreeSet<String>) -> Check {
        runs.is_subset(&self.ended_hand_overs).then_some(()).ok_or_else(|| "another zone is handing over".into())
    }

    /// Whether a later status may show that the other zones' runs have ended, where this one cannot tell.
    pub fn may_hide_ended_runs(&self, zone: &str) -> bool {
        let is_of_another_zone = |process: &ListedProcess| process.is_handing_over && process.zone != zone;
        self.lacks_process_details && !self.processes.iter().any(is_of_another_zone)
    }

    /// Whether the processes with these command lines hold no role that a commit needs, and can be given none.
    pub fn has_handed_over(&self, command_digests: &[String]) -> bool {
        let is_idle = |digest: &String| {
            let mut listed = self.processes.iter().filter(|process| process.command_digest == *digest);
            listed.any(|process| process.excluded && !process.has_transaction_roles)
        };
        self.available && self.has_recruited_logs && command_digests.iter().all(is_idle)
    }
}
