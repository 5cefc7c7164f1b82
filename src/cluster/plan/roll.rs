//! Makes working pods again after an edit: one zone at a time, highest index first, and under maintenance mode.

use jiff::SignedDuration;

use super::changes::{self, STOP_AND_START};
use super::tls::TlsState;
use super::{Pass, WaitReason, count, guest, health, last_template, options, pods};
use crate::api::automation::BatchMode;
use crate::cluster::action::Write;
use crate::cluster::member::{Member, list};
use crate::cluster::record::{Origin, Roll};
use crate::cluster::snapshot::Database;
use crate::fdb::admin::Request;
use crate::fdb::{DatabaseStatus, ProcessClass};
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::UpdatePods;
/// How long a zone is waited for when no maintenance sets the time.
const LONGEST_TURN: u32 = 600;

pub fn plan(pass: &mut Pass, tls: &TlsState, is_guarded: bool) {
    if pass.desired.is_stopped() {
        return;
    }
    let members = pass.members.clone();
    let is_due = |member: &&Member| {
        member.stays()
            && member.origin != Some(Origin::Split)
            && !pods::takes_successor(pass, member)
            && member.live_pod().is_some()
            && pass.has_outdated_pod(member)
            && !pods::is_due_for_replacement(pass, member)
    };
    let mut outdated: Vec<&Member> = members.iter().filter(is_due).collect();
    // The stop that it takes will make every pod again, and new pods would not work before it.
    if changes::awaits_stop_for_tls(pass) {
        outdated.clear();
    }
    let ids = list(outdated.iter().map(|member| &member.id));
    if let Some(why) = why_never(pass, &outdated).filter(|_| !outdated.is_empty()) {
        let problem = if outdated.iter().all(|member| member.has_official_pod()) {
            let cause = format!("the pods of {ids} must be made again for the take-over, and {why}");
            Problem::new(STEP, Reason::ChangeNotApplied, cause)
                .help("At a time that can bear an outage, set spec.stopped, and clear it once the pods are gone.")
        } else {
            let cause = format!("the pods of {ids} are from before the last edit, and {why}");
            let moves = outdated.iter().any(|member| pods::changes_zone(pass, member));
            let field = if moves { "spec.faultDomain" } else { "spec.processes" };
            Problem::new(STEP, Reason::ChangeNotApplied, cause).field(field).help(STOP_AND_START)
        };
        pass.problem(problem);
        outdated.clear();
    }
    count::drop_if_void(pass, !outdated.is_empty());
    let obstacle = match (&pass.record.roll, outdated.first()) {
        (None, None) => return,
        (_, Some(_)) if pass.desired.automation.deletion_mode == BatchMode::All => {
            // An agent of ours would reach it if it were up.
            let is_unreached = pass.live().is_none()
                && !members.iter().any(Member::is_ready)
                && outdated.iter().any(|member| member.has_official_pod());
            let unreached = is_unreached.then(|| "this operator has yet to reach the database".into());
            let danger = pass.hidden_danger().or_else(|| awaits_version(pass)).or_else(|| refusal(pass)).or(unreached);
            let pods = outdated.iter().filter_map(|member| member.pod).filter(|_| danger.is_none());
            pods.for_each(|pod| pass.write(STEP, Write::delete(pod)));
            danger
        }
        (None, Some(first)) => {
            let zone = pass.zone_of(first);
            // The user's own maintenance of this very zone is not ours to end.
            let in_maintenance = pass.live().and_then(|live| live.maintenance_zone.as_ref());
            let obstacle =
                why_not_yet(pass, &zone).or(in_maintenance.map(|zone| format!("zone {zone} is in maintenance")));
            pass.next.roll = obstacle.is_none().then_some(Roll { zone, since: pass.now });
            obstacle
        }
        (Some(roll), _) => take_turn(pass, tls, roll, &outdated, is_guarded),
    };
    let what = if outdated.is_empty() {
        "the roll is in its last turn".into()
    } else {
        format!("the pods of {ids} are to be made again")
    };
    pass.wait(
        STEP,
        WaitReason::UpdatingPods,
        obstacle.map_or(what.clone(), |obstacle| format!("{what}, but {obstacle}")),
    );
}

fn take_turn(pass: &mut Pass, tls: &TlsState, roll: &Roll, outdated: &[&Member], is_guarded: bool) -> Option<String> {
    let (members, zone, automation) = (pass.members.clone(), &roll.zone, &pass.desired.automation);
    let Some(live) = pass.live() else { return Some(why_no_status(pass)) };
    let mut due: Vec<&Member> = outdated.iter().copied().filter(|member| pass.zone_of(member) == *zone).collect();
    let is_away =
        members.iter().any(|member| pass.zone_of(member) == *zone && member.has_joined && !member.serves(live));
    let longest = SignedDuration::from_secs(automation.maintenance_seconds.unwrap_or(LONGEST_TURN).into());
    let obstacle = if is_away { Some(format!("zone {zone} is not back yet")) } else { why_not_yet(pass, zone) };
    // While one zone is in maintenance the database heals none of its storage, so a turn that cannot go on is ended.
    if !is_away && (due.is_empty() || obstacle.is_some()) || pass.has_lasted(roll.since, longest) {
        pass.ask(STEP, tls, Request::EndMaintenance(zone.clone()), Some(pass.record_edit(|record| record.roll = None)));
    } else if obstacle.is_none() && is_guarded {
        due.truncate(if automation.deletion_mode == BatchMode::ProcessGroup { 1 } else { usize::MAX });
        let maintenance_seconds =
            automation.maintenance_seconds.filter(|_| due.iter().any(|member| member.class == ProcessClass::Storage));
        let deletions = due.iter().filter_map(|member| member.pod).map(Write::delete);
        let writes = count::renewal(pass, live).into_iter().chain(deletions).reduce(Write::then);
        let counted = count::trusted(pass).map(Into::into);
        pass.ask(STEP, tls, Request::ClearZone { zone: zone.clone(), maintenance_seconds, counted }, writes);
    }
    obstacle
}

fn why_no_status(pass: &Pass) -> String {
    match pass.snapshot.database {
        Database::Awaited => "the database's status is still being read".into(),
        _ => "the database is not available".into(),
    }
}

fn refusal(pass: &Pass) -> Option<String> {
    pass.snapshot.admission.refusals.first().map(|_| "their new pods did not pass a dry run".into())
}

/// So that one roll does for a new version and whatever came with it.
fn awaits_version(pass: &Pass) -> Option<String> {
    pass.is_waiting(&[WaitReason::Upgrading]).then(|| "the new version comes first".into())
}

fn why_never(pass: &Pass, outdated: &[&Member]) -> Option<&'static str> {
    let has_one_copy = |live: &DatabaseStatus| live.keeps_copies() == Some(false);
    match pass.desired.automation.deletion_mode {
        BatchMode::None => Some("deletionMode is None, or maxZonesWithUnavailablePods is under 1"),
        _ if guest::another_leads(pass) => Some(guest::ANOTHER_LEADS),
        _ if outdated.iter().any(|member| pods::changes_zone(pass, member)) => {
            Some("a new fault domain could leave the database with too few zones")
        }
        BatchMode::All => None,
        _ if pass.desired.configuration.redundancy.replicas() > 1 => None,
        _ => pass
            .live()
            .is_some_and(has_one_copy)
            .then_some("single redundancy cannot spare one unless automationOptions.deletionMode is All"),
    }
}

fn why_not_yet(pass: &Pass, zone: &str) -> Option<String> {
    use WaitReason::*;
    let Some(live) = pass.live() else { return Some(why_no_status(pass)) };
    let joined = || pass.members.iter().filter(|member| member.has_joined);
    let is_unproven =
        |member: &&Member| !pass.has_outdated_pod(member) && !last_template::has_worked(pass, member.class);
    let is_of_pods = |problem: &&Problem| {
        problem.is_error()
            && matches!(
                problem.step,
                Step::CreatePods | Step::StartProcesses | Step::LoadPodTls | Step::ResolveNames | Step::SendOrders
            )
    };
    if let Some(member) = joined().find(|member| !member.serves(live)) {
        Some(format!("{} is not serving", member.id))
    } else if let Some(problem) = pass.plan.problems.iter().find(is_of_pods) {
        Some(format!("there is an error ({})", problem.reason))
    } else if options::are_changing(pass)
        || pass.is_waiting(&[Preparing, StartingProcesses, WaitingForPods, ChangingTransport, ChangingCoordinators])
    {
        Some("other changes come first".into())
    } else if let Some(danger) = pass.hidden_danger().or_else(|| awaits_version(pass)) {
        Some(danger)
    } else if let Some(refusal) = refusal(pass) {
        Some(refusal)
    } else if let Some(member) = joined().find(is_unproven) {
        let is_stable = member.report().is_some_and(|report| report.is_stable());
        Some(match health::flaw(member).filter(|_| is_stable) {
            Some(flaw) => format!("the new pod of {} has a fault ({})", member.id, flaw.message()),
            None => "the first new pods have not run for 30 s yet".into(),
        })
    } else if would_outrun_dns(pass, zone) {
        Some("DNS caches may still have the old address of a coordinator".into())
    } else {
        live.check_can_lose(zone, count::trusted(pass)).err()
    }
}

/// Whether a client whose resolver is 30 s behind, as caches commonly are, would find no quorum without the zone.
fn would_outrun_dns(pass: &Pass, zone: &str) -> bool {
    let Some(string) = &pass.record.connection_string else { return false };
    let (mut going, mut moved) = (0, 0);
    for coordinator in &string.coordinators {
        let Some(member) = pass.members.iter().find(|member| pass.is_at(member, &coordinator.host)) else { continue };
        let names_pod = !(coordinator.is_address() || member.has_service && coordinator.host == member.host);
        if pass.zone_of(member) == zone {
            going += 1;
        } else if names_pod && member.report().is_some_and(|report| !report.is_stable()) {
            moved += 1;
        }
    }
    going > 0 && moved > 0 && 2 * (going + moved) >= string.coordinators.len()
}
