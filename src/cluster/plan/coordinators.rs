//! Chooses the coordinators, keeps them spread and alive, and follows the database when they change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::start::{Queue, is_present};
use super::tls::TlsState;
use super::{Pass, WaitReason, addresses, dns, guest};
use crate::cluster::member::{Member, list};

use crate::fdb::admin::Request;
use crate::fdb::{self, ConnectionString, Coordinator, DatabaseStatus, RedundancyMode};
use crate::problem::{Problem, Reason, Step};

/// A coordinator is replaced once it has been missing for this long. A pod that is made again is back sooner.
const ABSENCE_PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// The kubelet takes up to 90 s to give applications the new cluster file.
const LONGEST_OVERLAP: SignedDuration = SignedDuration::from_secs(120);
const KEPT_SUPERSEDED: usize = 32;

/// For a cluster that has not started.
pub fn choose(pass: &mut Pass, queue: &Queue) {
    if !pass.may_create() || !queue.is_complete(pass) {
        return;
    }
    let members = pass.members.clone();
    let stateful = || members.iter().filter(|member| member.class.is_stateful());
    let zone = |member: &Member<'_>| member.report().map(|report| report.zone.clone()).unwrap_or_default();
    let mut candidates: Vec<&Member> = stateful().filter(|member| is_present(pass, member)).rev().collect();
    if candidates.is_empty() || candidates.iter().any(|member| zone(member).is_empty()) {
        return;
    }
    let everyone_is_here = candidates.len() == stateful().count();
    candidates.sort_by_key(|member| (!is_selected(pass, member), preference(pass, member)));
    let mut zones = BTreeSet::new();
    candidates.retain(|member| zones.insert(zone(member)));

    let mode = pass.desired.configuration.redundancy;
    if candidates.len() < mode.coordinators() {
        let cause = format!(
            "{mode} redundancy needs pods with volumes in {} zones, and they are in {} ({})",
            mode.coordinators(),
            zones.len(),
            list(&zones),
        );
        return match everyone_is_here {
            true => pass.problem(not_enough_zones(Step::ChooseCoordinators, cause)),
            false => pass.wait(Step::ChooseCoordinators, WaitReason::WaitingForPods, cause),
        };
    }
    // The first of each hall, then the second of each.
    let mut halls = BTreeMap::<&str, usize>::new();
    let mut turns = Vec::from_iter(candidates.into_iter().map(|member| {
        let turn = halls.entry(hall(pass, member, mode)).or_default();
        *turn += 1;
        (*turn, member)
    }));
    turns.sort_by_key(|(turn, _)| *turn);
    let chosen = Vec::from_iter(turns.into_iter().map(|(_, member)| member).take(mode.coordinators()));
    if (addresses::are_wanted(pass) || chosen.iter().all(|member| resolves(pass, member)))
        && let Some(coordinators) = named(pass, &chosen, pass.record.tls.enabled)
    {
        let (description, id) = (pass.names.cluster.replace('-', "_"), pass.snapshot.nonce.clone());
        pass.next.connection_string = Some(ConnectionString { description, id, coordinators });
        pass.wait(Step::ChooseCoordinators, WaitReason::Preparing, "recording the coordinators");
    }
}

/// Any other class coordinates only where the zones would otherwise be too few.
fn is_selected(pass: &Pass, member: &Member) -> bool {
    pass.desired.coordinator_ranks.contains_key(&member.class)
}

/// By class; then the lowest index, which is the last to be scaled away.
fn preference(pass: &Pass, member: &Member) -> impl Ord + use<> {
    (pass.desired.coordinator_ranks.get(&member.class).copied(), member.index)
}

fn named(pass: &Pass, members: &[&Member], tls: bool) -> Option<Vec<Coordinator>> {
    let coordinator =
        |member: &&Member| Some(Coordinator { host: addresses::host_of(pass, member)?, port: fdb::port(1, tls), tls });
    members.iter().map(coordinator).collect()
}

/// To any other mode, all are in one hall.
fn hall<'a>(pass: &Pass<'a>, member: &Member<'a>, mode: RedundancyMode) -> &'a str {
    if mode == RedundancyMode::ThreeDataHall { pass.hall_of(member) } else { "" }
}

fn name_crowded_hall<'a>(pass: &mut Pass<'a>, chosen: &[&Member<'a>]) {
    let crowd = |hall: &&str| chosen.iter().filter(|member| pass.hall_of(member) == *hall).count();
    if let Some(hall) =
        chosen.iter().map(|member| pass.hall_of(member)).max_by_key(crowd).filter(|hall| crowd(hall) > 3)
    {
        let cause = format!("data hall {hall:?} has {} of the coordinators, where three would be safe", crowd(&hall));
        let problem = Problem::new(Step::ChangeCoordinators, Reason::CoordinatorsNotSpread, cause);
        pass.problem(problem.help("Give each hall members with volumes in three zones."));
    }
}

/// Changes them when one is leaving or long missing, when the redundancy needs another number, or for a better spread.
pub fn keep_sound(pass: &mut Pass, tls: &TlsState) {
    let Some((live, current)) = pass.live().zip(pass.record.connection_string.as_ref()) else { return };
    let told = live.connection_string.as_ref().filter(|told| told.id == current.id);
    let Some((mode, told)) = live.redundancy().zip(told) else { return };
    if pass.has_problem(Reason::DnsFailed) || guest::another_leads(pass) {
        return;
    }
    let members = pass.members.clone();
    let (chosen, zones) = best(pass, live, &members, mode);
    if mode == RedundancyMode::ThreeDataHall {
        name_crowded_hall(pass, &chosen);
    }
    if zones < mode.coordinators() {
        let cause = format!(
            "{mode} redundancy needs coordinators in {} zones, and members with volumes work in {zones}",
            mode.coordinators()
        );
        let help = "Mend or add nodes. To move a member to another zone, list it in spec.processGroupsToRemove.";
        pass.problem(Problem::new(Step::ChangeCoordinators, Reason::CoordinatorsNotSpread, cause).help(help));
    }
    let others = list(chosen.iter().filter(|member| !is_selected(pass, member)).map(|member| &member.id));
    if !others.is_empty() {
        let cause = format!("the classes that it lists work in too few zones, so {others} must also coordinate");
        let problem = Problem::new(Step::ChangeCoordinators, Reason::CoordinatorsNotSpread, cause);
        pass.problem(problem.field("spec.coordinatorSelection").help("Add members of those classes in more zones."));
    }
    let by_address = addresses::are_wanted(pass);
    let has_its_name = |member: &&Member| {
        // With no pod it has no address, and keeps its place as one with a name would.
        let is_named = |one: &Coordinator| {
            if by_address { member.ip.is_none_or(|ip| one.ip() == Some(ip)) } else { one.host == member.host }
        };
        current.coordinators.iter().any(|one| pass.is_at(member, &one.host) && is_named(one))
    };
    // A quorum can come back on addresses that were rewritten while it was away.
    let is_current = told == current && chosen.len() == current.coordinators.len() && chosen.iter().all(has_its_name);
    if is_current || chosen.len() < mode.coordinators() {
        return;
    }
    // The database takes no coordinator that does not answer.
    let uses_tls = current.coordinators.iter().any(|coordinator| coordinator.tls);
    if chosen.iter().all(|member| member.serves(live))
        && let Some(to) = named(pass, &chosen, uses_tls)
        && addresses::propose(pass, &chosen)
    {
        pass.ask(Step::ChangeCoordinators, tls, Request::SetCoordinators { from: current.id.clone(), to }, None);
    }
    let ids = list(chosen.iter().map(|member| &member.id));
    pass.wait(Step::ChangeCoordinators, WaitReason::ChangingCoordinators, format!("making {ids} the coordinators"));
}

/// Up to as many members as `mode` needs, and how many zones they are in.
fn best<'a, 'b>(
    pass: &mut Pass<'a>,
    live: &DatabaseStatus,
    members: &'b [Member<'a>],
    mode: RedundancyMode,
) -> (Vec<&'b Member<'a>>, usize) {
    let eligible = members
        .iter()
        .filter(|member| member.class.is_stateful() && (pass.is_coordinator(member) || member.serves(live)));
    let mut candidates: Vec<(&Member, String)> = eligible.map(|member| (member, pass.zone_of(member))).collect();
    candidates.retain(|(member, zone)| {
        let is_resting = live.maintenance_zone.as_ref() == Some(zone);
        is_resting || !pass.missing_since(member).is_some_and(|since| pass.has_lasted(since, ABSENCE_PATIENCE))
    });
    // One that is leaving serves on while nobody else can, and until it is clear that it can go.
    let is_going = |member: &Member| match member.removal.filter(|_| !member.stays()) {
        Some(_) if member.skips_draining() => {
            let waits = member.works() && pass.awaits_successor(member);
            !waits && live.check_can_do_without(std::slice::from_ref(&member.id)).is_ok()
        }
        removal => removal.is_some() && live.excluded.contains(&member.id),
    };
    let mut taken = BTreeMap::<String, usize>::new();
    let mut chosen: Vec<&Member> = Vec::new();
    while chosen.len() < mode.coordinators() {
        let rank = |(member, zone): &(&Member<'a>, String)| {
            (
                is_going(member),
                taken.get(zone).copied().unwrap_or(0),
                chosen.iter().filter(|other| hall(pass, other, mode) == hall(pass, member, mode)).count(),
                !is_selected(pass, member),
                !pass.is_coordinator(member),
                !member.stays(),
                preference(pass, member),
            )
        };
        let Some((best, _)) = candidates.iter().enumerate().min_by_key(|(_, candidate)| rank(candidate)) else { break };
        let (member, zone) = candidates.swap_remove(best);
        *taken.entry(zone).or_default() += 1;
        chosen.push(member);
    }
    (chosen, taken.len())
}

/// How long applications get to pick up a new cluster file.
pub fn overlap(pass: &Pass) -> SignedDuration {
    pass.desired.tls.grace.min(LONGEST_OVERLAP)
}

/// A client with the old cluster file needs one of the old coordinators to point it to the new.
pub fn has_given_clients_time(pass: &mut Pass, leaving: &Member) -> bool {
    let was_one = |member: &Member| pass.record.earlier_coordinators.iter().any(|host| pass.is_at(member, host));
    !was_one(leaving)
        || !leaving.works()
        || pass.members.iter().any(|member| member.stays() && member.works() && was_one(member))
        || pass.record.coordinators_changed_at.is_none_or(|changed| pass.has_lasted(changed, overlap(pass)))
}

pub fn not_enough_zones(step: Step, cause: String) -> Problem {
    Problem::new(step, Reason::NotEnoughFaultDomains, cause).field("spec.faultDomain").help(
        "Add nodes or spread the pods, or lower redundancy_mode. For a test, set spec.faultDomain.key to foundationdb.org/none.",
    )
}

/// A wrong domain can be corrected only before it is in the connection string.
fn resolves(pass: &mut Pass, member: &Member) -> bool {
    let name = &member.host;
    match pass.snapshot.dns.get(&member.pod_name) {
        Some(Ok(())) => return true,
        Some(Err(error)) if dns::should_resolve(pass, member) => {
            let problem = Problem::new(Step::ChooseCoordinators, Reason::DnsFailed, error);
            pass.problem(
                problem.field("spec.routing.dnsDomain").help("Check the domain, and this Kubernetes cluster's DNS."),
            );
        }
        _ => {
            pass.has_lasted(pass.now, SignedDuration::from_millis(500));
            pass.wait(Step::ChooseCoordinators, WaitReason::WaitingForPods, format!("waiting for {name} to resolve"));
        }
    }
    false
}

/// The database has the last word on its coordinators, whoever changed them.
pub fn follow_database(pass: &mut Pass) {
    let told =
        pass.snapshot.live().map_or_else(|| addresses::missed_change(pass), |live| live.connection_string.as_ref());
    let Some((live, recorded)) = told.zip(pass.record.connection_string.as_ref()) else { return };
    if live.id != recorded.id && !pass.record.superseded.contains(&live.id) {
        let superseded = &mut pass.next.superseded;
        superseded.push(recorded.id.clone());
        superseded.drain(..superseded.len().saturating_sub(KEPT_SUPERSEDED));
        pass.next.connection_string = Some(live.clone());
        addresses::adopt(pass, live);
        pass.next.coordinators_changed_at = Some(pass.now);
        pass.next.earlier_coordinators =
            recorded.coordinators.iter().map(|coordinator| coordinator.host.clone()).collect();
        pass.wait(Step::ChangeCoordinators, WaitReason::ChangingCoordinators, "recording the new coordinators");
    }
}
