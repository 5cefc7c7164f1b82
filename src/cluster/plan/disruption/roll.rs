//! The roll: recreates working pods after an edit, one zone at a time, under maintenance mode.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::api::automation::BatchMode;
use crate::cluster::member::{Member, list};
use crate::cluster::plan::changes::STOP_AND_START;
use crate::cluster::plan::tls::rewiring;
use crate::cluster::plan::{Facts, Gate, Intent, Output, Subject, count, guest, pods};
use crate::cluster::record::{Origin, Roll};
use crate::fdb::ProcessClass;
use crate::fdb::admin::Request;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::{WaitReason, Write};

const STEP: Step = Step::UpdatePods;
/// How long a zone is waited for when no maintenance sets the time.
const LONGEST_TURN: u32 = 600;

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, is_guarded: bool) {
    if facts.desired.is_stopped() {
        return;
    }
    let is_due = |member: &&Member| {
        member.stays()
            && member.origin != Some(Origin::Split)
            && !pods::takes_successor(facts, member)
            && member.live_pod().is_some()
            && facts.has_outdated_pod(member)
            && !pods::is_due_for_replacement(facts, member)
    };
    let mut outdated: Vec<&Member> = facts.members.iter().filter(is_due).collect();
    if rewiring::holds_roll(facts) {
        outdated.clear();
    }
    let ids = list(outdated.iter().map(|member| &member.id));
    if let Some(why) = why_never(facts, &outdated).filter(|_| !outdated.is_empty()) {
        let problem = if outdated.iter().all(|member| member.has_official_pod()) {
            let cause = format!("the pods of {ids} must be recreated for the take-over, and {why}");
            Problem::new(STEP, Reason::ChangeNotApplied, cause)
                .help("At a time that can bear an outage, set spec.stopped, and clear it once the pods are gone.")
        } else {
            let cause = format!("the pods of {ids} are from before the last edit, and {why}");
            let moves = outdated.iter().any(|member| pods::changes_zone(facts, member));
            let field = if moves { "spec.faultDomain" } else { "spec.processes" };
            Problem::new(STEP, Reason::ChangeNotApplied, cause).field(field).help(STOP_AND_START)
        };
        out.problem(problem);
        outdated.clear();
    }
    count::drop_if_void(facts, out, !outdated.is_empty());
    let obstacle = match &facts.record.roll {
        None if outdated.is_empty() => return,
        _ if !outdated.is_empty() && facts.desired.automation.deletion_mode == BatchMode::All => {
            let permit = gate.permit(Intent::RecreateAll);
            for (permit, member) in permit.iter().flat_map(|permit| outdated.iter().map(move |one| (permit, one))) {
                member.pod.into_iter().for_each(|pod| out.write(STEP, permit.delete(pod)));
            }
            permit.err().map(|blocked| blocked.why)
        }
        None => {
            let zone = next_zone(facts, &outdated);
            // The user's own maintenance of this very zone is not ours to end.
            let in_maintenance = facts.live().and_then(|live| live.maintenance_zone.as_ref());
            let blocked = gate.permit_for(Intent::RollZone, Subject::Zone(&zone)).err().map(|it| it.why);
            let obstacle = blocked.or(in_maintenance.map(|zone| format!("zone {zone} is in maintenance")));
            let roll = obstacle.is_none().then_some(Roll { zone, since: facts.now });
            out.edit_record(|record| record.roll.clone_from(&roll));
            obstacle
        }
        Some(roll) => take_turn(facts, gate, out, roll, &outdated, is_guarded),
    };
    let what = match outdated.is_empty() {
        true => "the roll is in its last turn".into(),
        false => format!("the pods of {ids} are to be recreated"),
    };
    let but = obstacle.map(|obstacle| format!(", but {obstacle}")).unwrap_or_default();
    out.wait(STEP, WaitReason::UpdatingPods, format!("{what}{but}"));
}

/// Zones with no transaction role go first: they cost no recovery, and the others' roles can then move to pods that
/// stay. A zone that must wait for DNS caches lets another pass. Otherwise the highest index goes first.
fn next_zone(facts: &Facts, outdated: &[&Member]) -> String {
    let processes = facts.live().into_iter().flat_map(|live| &live.processes);
    let with_roles = BTreeSet::from_iter(processes.filter(|one| one.has_transaction_roles).map(|one| &one.zone));
    let mut seen = BTreeSet::new();
    let mut zones =
        Vec::from_iter(outdated.iter().map(|one| facts.zone_of(one)).filter(|zone| seen.insert(zone.clone())));
    zones.sort_by_key(|zone| with_roles.contains(zone));
    zones.iter().find(|zone| !would_outrun_dns(facts, zone)).or(zones.first()).cloned().unwrap_or_default()
}

fn take_turn(
    facts: &Facts,
    gate: &Gate,
    out: &mut Output,
    roll: &Roll,
    outdated: &[&Member],
    is_guarded: bool,
) -> Option<String> {
    let (zone, automation) = (&roll.zone, &facts.desired.automation);
    let permit = gate.permit_for(Intent::RollZone, Subject::Zone(zone));
    let Some(live) = facts.live() else { return permit.err().map(|blocked| blocked.why) };
    let mut due: Vec<&Member> = outdated.iter().copied().filter(|member| facts.zone_of(member) == *zone).collect();
    let is_away =
        facts.members.iter().any(|member| facts.zone_of(member) == *zone && member.has_joined && !member.serves(live));
    let longest = SignedDuration::from_secs(automation.maintenance_seconds.unwrap_or(LONGEST_TURN).into());
    let permit = if is_away { Err(format!("zone {zone} is not back yet")) } else { permit.map_err(|it| it.why) };
    // While one zone is in maintenance the database heals none of its storage, so a turn that cannot go on is ended.
    if !is_away && (due.is_empty() || permit.is_err()) || facts.has_lasted(roll.since, longest) {
        let ended = facts.record_edit(|record| record.roll = None);
        out.check(STEP, gate.target(), Request::EndMaintenance(zone.clone()), Some(ended));
    } else if is_guarded && let Ok(permit) = permit {
        due.truncate(if automation.deletion_mode == BatchMode::ProcessGroup { 1 } else { usize::MAX });
        let maintenance_seconds =
            automation.maintenance_seconds.filter(|_| due.iter().any(|member| member.class == ProcessClass::Storage));
        let deletions = due.iter().filter_map(|member| member.pod).map(|pod| permit.delete(pod));
        let writes = count::renewal(facts, live).into_iter().chain(deletions).reduce(Write::then);
        let counted = count::trusted(facts).map(Into::into);
        out.ask(STEP, permit, Request::ClearZone { zone: zone.clone(), maintenance_seconds, counted }, writes);
    }
    permit.err()
}

fn why_never(facts: &Facts, outdated: &[&Member]) -> Option<&'static str> {
    match facts.desired.automation.deletion_mode {
        BatchMode::None => Some("deletionMode is None, or maxZonesWithUnavailablePods is under 1"),
        _ if guest::another_leads(facts) => Some(guest::ANOTHER_LEADS),
        _ if outdated.iter().any(|member| pods::changes_zone(facts, member)) => {
            Some("a new fault domain could leave the database with too few zones")
        }
        BatchMode::All => None,
        _ if facts.desired.configuration.redundancy.replicas() > 1 => None,
        _ if facts.live().and_then(|live| live.keeps_copies()) != Some(false) => None,
        _ => Some("single redundancy cannot spare one unless automationOptions.deletionMode is All"),
    }
}

/// Whether a client whose resolver is 30 s behind, as caches commonly are, would find no quorum without the zone.
pub fn would_outrun_dns(facts: &Facts, zone: &str) -> bool {
    let Some(string) = &facts.record.connection_string else { return false };
    let (mut going, mut moved) = (0, 0);
    for coordinator in &string.coordinators {
        let Some(member) = facts.members.iter().find(|member| facts.is_at(member, &coordinator.host)) else { continue };
        let names_pod = !(coordinator.is_address() || member.has_service && coordinator.host == member.host);
        if facts.zone_of(member) == zone {
            going += 1;
        } else if names_pod && member.report().is_some_and(|report| !report.is_stable()) {
            moved += 1;
        }
    }
    going > 0 && moved > 0 && 2 * (going + moved) >= string.coordinators.len()
}
