//! Says that the database is down, and names the edit that is likeliest to have done it.

use jiff::{SignedDuration, Timestamp};

use crate::cluster::member::{Member, list};
use crate::cluster::plan::failures::JOIN_PATIENCE;
use crate::cluster::plan::{Facts, Output, crowding, full_disks, sites};
use crate::cluster::record::Phase;
use crate::cluster::snapshot::Database;
use crate::fdb::{Configuration, DatabaseStatus, Place, RedundancyMode};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::Report;
use crate::reconcile::WaitReason;

const STEP: Step = Step::CheckDatabase;
/// An outage that begins this soon after a restart for new options is put down to them.
const AFTERMATH: SignedDuration = SignedDuration::from_secs(120);

/// Reports a problem or a wait, for a database that is not known to be available.
pub fn explain(facts: &Facts, out: &mut Output, pods_have_errors: bool) {
    let cause = match &facts.snapshot.database {
        // An operator that has just started has no status yet, which is no reason to doubt a Ready cluster.
        Database::Awaited if facts.snapshot.cluster.was_ready() && facts.members.iter().all(Member::is_ready) => return,
        Database::Awaited => {
            return out.wait(STEP, WaitReason::WaitingForDatabase, "waiting for the database's status");
        }
        Database::NotPolled => None,
        Database::Unreadable(error) => Some(format!("it gives no status: {error}")),
        Database::Status(status) => Some(describe(status)),
    };
    if let Some(shortfall) = facts.zone_shortfall.clone() {
        let problem = Problem::new(STEP, Reason::NotEnoughFaultDomains, shortfall).field("spec.faultDomain");
        let help = "Pods are moved as soon as a node in another zone can take them and their volumes. If you have \
            changed the fault domain, restore it; the pods are then recreated at once.";
        return out.problem(problem.help(help));
    }
    let last_start = facts.members.iter().filter(|member| member.is_ready()).filter_map(Member::running_since).max();
    let mut told = facts.snapshot.cluster.status.problems.iter().flatten();
    let was_told = told.any(|told| told.reason == Reason::DatabaseUnavailable.to_string());
    match cause.filter(|_| was_told || last_start.is_none_or(|since| facts.has_lasted(since, JOIN_PATIENCE))) {
        Some(cause) => {
            out.problem(Problem::new(STEP, Reason::DatabaseUnavailable, cause).help(help(facts, pods_have_errors)))
        }
        None => out.wait(STEP, WaitReason::WaitingForDatabase, "waiting for the database to be available"),
    }
}

fn help(facts: &Facts, pods_have_errors: bool) -> &'static str {
    let available = facts.snapshot.cluster.status.condition("Available").filter(|available| available.status != "True");
    let began = available.map_or(facts.now, |available| available.last_transition_time.0);
    if full_disks::is_out_of_space(facts.snapshot) && facts.members.iter().any(full_disks::is_low) {
        full_disks::WAY_OUT
    } else if full_disks::is_out_of_space(facts.snapshot) {
        "Grow the volumes. For the memory engine, raise the memory limit, or storage_memory in customParameters."
    } else if pods_have_errors {
        "Mend the members named in status.problems."
    } else if facts.record.tls.in_use() && facts.members.iter().all(Member::has_official_pod) {
        "If applications can reach it, check that the pods have the TLS files that their Secrets have now."
    } else if !sites::is_alone(facts) {
        "Check the other sites, and the network to them. The active region needs a satellite with room for its logs. If \
            the active region is lost, follow docs/regions.md."
    } else if facts.members.iter().any(|member| got_new_options_around(member, began)) {
        "It began just after the processes were given new options. If that edit is the cause, undo it."
    } else {
        "Check the network between the pods, and their trace files in /var/log/fdb-trace-logs."
    }
}

fn got_new_options_around(member: &Member, time: Timestamp) -> bool {
    let mut processes = member.report().into_iter().flat_map(|report| &report.processes);
    processes.any(|process| {
        process.running.as_ref().zip(process.last_exit.as_ref()).is_some_and(|(run, exit)| {
            run.arguments != exit.arguments && time.duration_since(run.since).abs() < AFTERMATH
        })
    })
}

/// Why the pods, in the zones that they have now, can never make the database available.
pub fn zone_shortfall(facts: &Facts) -> Option<String> {
    let is_down = match &facts.snapshot.database {
        Database::Status(status) => !status.available,
        other => matches!(other, Database::Unreadable(_)),
    };
    // A site does not know where the other sites' pods are.
    if !is_down || facts.record.phase != Phase::Configured || !sites::is_alone(facts) {
        return None;
    }
    let redundancy = facts.last_seen_redundancy()?;
    // An agent knows its data hall only once its orders have the node's label.
    let is_placed =
        |report: &&Report| !report.zone.is_empty() && (report.can_start || redundancy != RedundancyMode::ThreeDataHall);
    let is_on_its_way = |member: &Member| crowding::is_moving(member) && member.report().is_none();
    let zones =
        facts.members.iter().filter(|member| crowding::can_hold_data(member) && !is_on_its_way(member)).map(|member| {
            let report = member.report().filter(is_placed)?;
            Some(Place { class: member.class, zone: &report.zone, hall: &report.hall })
        });
    let zones = zones.collect::<Option<Vec<_>>>().filter(|zones| !zones.is_empty())?;
    Configuration { redundancy, ..facts.desired.configuration.clone() }.shortfall(zones)
}

pub fn describe(status: &DatabaseStatus) -> String {
    let cause = match status.quorum_reachable {
        _ if status.is_out_of_space => "the database starts no transaction, as a storage server or log is out of space",
        true => "the database is unavailable",
        false => "no quorum of coordinators answers",
    };
    match status.unreachable_coordinators.as_slice() {
        [] => cause.into(),
        silent => format!("{cause}; out of reach: {}", list(silent)),
    }
}
