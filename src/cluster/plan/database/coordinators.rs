//! Chooses the coordinators, keeps them spread and alive, and follows the database when they change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::cluster::desired::non_empty;
use crate::cluster::member::{Member, list};
use crate::cluster::plan::start::is_present;
use crate::cluster::plan::{Facts, Gate, Intent, Output, Queue, TlsState, addresses, create, dns, sites};
use crate::cluster::record::Record;
use crate::fdb::admin::Request;
use crate::fdb::{ConnectionString, Coordinator, DatabaseStatus, RedundancyMode};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

/// A coordinator is replaced once it has been missing for this long. A pod that is recreated is back sooner.
pub const ABSENCE_PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// The kubelet takes up to 90 s to give applications the new cluster file.
const LONGEST_OVERLAP: SignedDuration = SignedDuration::from_secs(120);
const KEPT_SUPERSEDED: usize = 32;

/// Chooses the first coordinators, for a cluster that has not started.
pub fn choose(facts: &Facts, out: &mut Output, tls: &TlsState, queue: &Queue) {
    if !create::has_sound_inputs(facts, tls) || !queue.is_complete(facts) {
        return;
    }
    let stateful = || facts.members.iter().filter(|member| member.class.is_stateful());
    let zone = |member: &Member<'_>| member.report().map(|report| report.zone.clone()).unwrap_or_default();
    let mut candidates: Vec<&Member> = stateful().filter(|member| is_present(facts, member)).rev().collect();
    if candidates.is_empty() || candidates.iter().any(|member| zone(member).is_empty()) {
        return;
    }
    let everyone_is_here = candidates.len() == stateful().count();
    candidates.sort_by_key(|member| (!is_selected(facts, member), preference(facts, member)));
    let mut zones = BTreeSet::new();
    candidates.retain(|member| zones.insert(zone(member)));

    let mode = sites::founding::redundancy(facts, candidates.len());
    if candidates.len() < mode.coordinators() {
        let cause = format!(
            "{mode} redundancy needs pods with volumes in {} zones, and they are in {} ({})",
            mode.coordinators(),
            zones.len(),
            list(&zones),
        );
        return match everyone_is_here {
            true => out.problem(not_enough_zones(Step::ChooseCoordinators, cause)),
            false => out.wait(Step::ChooseCoordinators, WaitReason::WaitingForPods, cause),
        };
    }
    // Takes the data halls in turn: the first candidate of each, then the second of each.
    let mut halls = BTreeMap::<&str, usize>::new();
    let mut turns = Vec::from_iter(candidates.into_iter().map(|member| {
        let turn = halls.entry(hall(facts, member, mode)).or_default();
        *turn += 1;
        (*turn, member)
    }));
    turns.sort_by_key(|(turn, _)| *turn);
    let chosen = Vec::from_iter(turns.into_iter().map(|(_, member)| member).take(mode.coordinators()));
    if (addresses::are_wanted(facts) || chosen.iter().all(|member| resolves(facts, out, member)))
        && let Some(coordinators) = named(facts, &chosen, facts.record.tls.enabled)
    {
        let given = facts.desired.spec.partial_connection_string.clone().unwrap_or_default();
        let description =
            non_empty(&given.database_name).map_or_else(|| facts.names.cluster.replace('-', "_"), Into::into);
        let id = non_empty(&given.generation_id).unwrap_or(&facts.snapshot.nonce).into();
        let string = ConnectionString { description, id, coordinators };
        out.edit_record(|record| record.connection_string = Some(string.clone()));
        out.wait(Step::ChooseCoordinators, WaitReason::Preparing, "recording the coordinators");
    }
}

/// Whether `coordinatorSelection` allows the member's class. Others coordinate only if the zones would be too few.
fn is_selected(facts: &Facts, member: &Member) -> bool {
    facts.desired.coordinator_ranks.contains_key(&member.class)
}

/// A sort key: the class's rank, and then the lowest index, which is the last to be scaled away.
fn preference(facts: &Facts, member: &Member) -> impl Ord + use<> {
    (facts.desired.coordinator_ranks.get(&member.class).copied(), member.index)
}

fn named(facts: &Facts, members: &[&Member], tls: bool) -> Option<Vec<Coordinator>> {
    let coordinator = |member: &&Member| {
        Some(Coordinator { host: addresses::host_of(facts, member)?, port: member.port(1, tls), tls })
    };
    members.iter().map(coordinator).collect()
}

/// The member's data hall under `three_data_hall`. Under any other mode, all count as being in one.
fn hall<'a>(facts: &Facts<'a>, member: &Member<'a>, mode: RedundancyMode) -> &'a str {
    if mode == RedundancyMode::ThreeDataHall { facts.hall_of(member) } else { "" }
}

fn name_crowded_hall<'a>(facts: &Facts<'a>, out: &mut Output, chosen: &[&Member<'a>]) {
    let crowd = |hall: &&str| chosen.iter().filter(|member| facts.hall_of(member) == *hall).count();
    if let Some(hall) =
        chosen.iter().map(|member| facts.hall_of(member)).max_by_key(crowd).filter(|hall| crowd(hall) > 3)
    {
        let cause = format!("data hall {hall:?} has {} of the coordinators, where three would be safe", crowd(&hall));
        let problem = Problem::new(Step::ChangeCoordinators, Reason::CoordinatorsNotSpread, cause);
        out.problem(problem.help("Give each hall members with volumes in three zones."));
    }
}

/// The best coordinators that the database could have now.
struct Choice<'a> {
    chosen: Vec<&'a Member<'a>>,
    zones: usize,
    mode: RedundancyMode,
    /// `chosen` are enough, and differ from the present coordinators.
    is_change: bool,
}

/// `None` until the database is available, and agrees with the record on the present coordinators.
fn review<'a>(facts: &Facts<'a>) -> Option<Choice<'a>> {
    let (live, current) = facts.live().zip(facts.record.connection_string.as_ref())?;
    let (mode, told) = live.redundancy().zip(live.connection_string.as_ref().filter(|told| told.id == current.id))?;
    let (chosen, zones) = best(facts, live, mode);
    let by_address = addresses::are_wanted(facts);
    let has_its_name = |member: &&Member| {
        // A member with no pod has no address, and stays a coordinator as one with a DNS name would.
        let is_named = |one: &Coordinator| {
            if by_address { member.ip.is_none_or(|ip| one.ip() == Some(ip)) } else { one.host == member.host }
        };
        current
            .coordinators
            .iter()
            .any(|one| facts.is_at(member, &one.host) && is_named(one) && one.port == member.port(1, one.tls))
    };
    // Whole strings are compared, as a quorum can come back on old addresses that the record has rewritten.
    let is_current = told == current && chosen.len() == current.coordinators.len() && chosen.iter().all(has_its_name);
    Some(Choice { is_change: !is_current && chosen.len() >= mode.coordinators(), chosen, zones, mode })
}

pub fn are_changing(facts: &Facts) -> bool {
    if sites::is_site(facts) {
        return sites::coordinators::are_changing(facts);
    }
    review(facts).is_some_and(|choice| choice.is_change)
}

/// Changes the coordinators when one is leaving or long missing, for another redundancy, or for a better spread.
pub fn keep_sound(facts: &Facts, gate: &Gate, out: &mut Output) {
    if sites::is_site(facts) {
        return sites::coordinators::keep_sound(facts, gate, out);
    }
    let Ok(permit) = gate.permit(Intent::ChangeCoordinators) else { return };
    let Some(Choice { chosen, zones, mode, is_change }) = review(facts) else { return };
    if mode == RedundancyMode::ThreeDataHall {
        name_crowded_hall(facts, out, &chosen);
    }
    if zones < mode.coordinators() {
        let cause = format!(
            "{mode} redundancy needs coordinators in {} zones, and members with volumes work in {zones}",
            mode.coordinators()
        );
        let help = "Mend or add nodes. To move a member to another zone, list it in spec.processGroupsToRemove.";
        out.problem(Problem::new(Step::ChangeCoordinators, Reason::CoordinatorsNotSpread, cause).help(help));
    }
    let others = list(chosen.iter().filter(|member| !is_selected(facts, member)).map(|member| &member.id));
    if !others.is_empty() {
        let cause = format!("the classes that it lists work in too few zones, so {others} must also coordinate");
        let problem = Problem::new(Step::ChangeCoordinators, Reason::CoordinatorsNotSpread, cause);
        out.problem(problem.field("spec.coordinatorSelection").help("Add members of those classes in more zones."));
    }
    let Some((live, current)) = facts.live().zip(facts.record.connection_string.as_ref().filter(|_| is_change)) else {
        return;
    };
    // The database takes no coordinator that does not answer.
    let uses_tls = current.coordinators.iter().any(|coordinator| coordinator.tls);
    if chosen.iter().all(|member| member.serves(live))
        && let Some(to) = named(facts, &chosen, uses_tls)
        && addresses::propose(facts, out, &chosen)
    {
        out.ask(Step::ChangeCoordinators, permit, Request::SetCoordinators { from: current.id.clone(), to }, None);
    }
    let ids = list(chosen.iter().map(|member| &member.id));
    out.wait(Step::ChangeCoordinators, WaitReason::ChangingCoordinators, format!("making {ids} the coordinators"));
}

/// A coordinator that is being removed stays one while nobody else can, and until it is clear that it can go.
pub fn is_going(facts: &Facts, live: &DatabaseStatus, member: &Member) -> bool {
    match member.removal.filter(|_| !member.stays()) {
        Some(_) if member.skips_draining() => {
            let waits = member.works() && facts.awaits_successor(member);
            !waits && live.check_can_do_without(std::slice::from_ref(&member.id)).is_ok()
        }
        removal => removal.is_some() && live.excluded.contains(&member.id),
    }
}

/// The best members to be coordinators, up to as many as `mode` needs, and how many zones they are in.
fn best<'a>(facts: &Facts<'a>, live: &DatabaseStatus, mode: RedundancyMode) -> (Vec<&'a Member<'a>>, usize) {
    let stateful = facts.members.iter().filter(|member| member.class.is_stateful());
    let eligible = stateful.filter(|member| facts.is_coordinator(member) || member.serves(live));
    let mut candidates: Vec<(&Member, String)> = eligible.map(|member| (member, facts.zone_of(member))).collect();
    candidates.retain(|(member, zone)| {
        let is_resting = live.maintenance_zone.as_ref() == Some(zone);
        is_resting || !facts.has_been_missing_for(member, ABSENCE_PATIENCE)
    });
    let mut taken = BTreeMap::<String, usize>::new();
    let mut chosen: Vec<&Member> = Vec::new();
    while chosen.len() < mode.coordinators() {
        let rank = |(member, zone): &(&Member<'a>, String)| {
            (
                is_going(facts, live, member),
                taken.get(zone).copied().unwrap_or(0),
                chosen.iter().filter(|other| hall(facts, other, mode) == hall(facts, member, mode)).count(),
                !is_selected(facts, member),
                !facts.is_coordinator(member),
                !member.stays(),
                preference(facts, member),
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
pub fn overlap(facts: &Facts) -> SignedDuration {
    facts.desired.tls.grace.min(LONGEST_OVERLAP)
}

/// Whether `leaving` may go: a client with the old cluster file needs an old coordinator to point it to the new ones.
pub fn has_given_clients_time(facts: &Facts, leaving: &Member) -> bool {
    let was_one = |member: &Member| facts.record.earlier_coordinators.iter().any(|host| facts.is_at(member, host));
    !was_one(leaving)
        || !leaving.works()
        || facts.members.iter().any(|member| member.stays() && member.works() && was_one(member))
        || facts.record.coordinators_changed_at.is_none_or(|changed| facts.has_lasted(changed, overlap(facts)))
}

pub fn not_enough_zones(step: Step, cause: String) -> Problem {
    Problem::new(step, Reason::NotEnoughFaultDomains, cause).field("spec.faultDomain").help(
        "Add nodes, spread the pods, raise processCounts.storage, or lower redundancy_mode. For a test, set spec.faultDomain.key to foundationdb.org/none.",
    )
}

/// Whether the member's DNS name leads to it. A wrong domain cannot be corrected once it is in the connection string.
fn resolves(facts: &Facts, out: &mut Output, member: &Member) -> bool {
    let name = &member.host;
    match facts.snapshot.dns.get(&member.pod_name) {
        Some(Ok(())) => return true,
        Some(Err(error)) if dns::should_resolve(facts, member) => {
            let problem = Problem::new(Step::ChooseCoordinators, Reason::DnsFailed, error);
            let help = "Check the domain, and this Kubernetes cluster's DNS.";
            out.problem(problem.field("spec.routing.dnsDomain").help(help));
        }
        _ => {
            facts.has_lasted(facts.now, SignedDuration::from_millis(500));
            out.wait(Step::ChooseCoordinators, WaitReason::WaitingForPods, format!("waiting for {name} to resolve"));
        }
    }
    false
}

/// Records the database's connection string when it is a new one, whoever changed the coordinators.
pub fn follow_database(facts: &Facts, out: &mut Output, next: &mut Record) {
    let told =
        facts.snapshot.live().map_or_else(|| addresses::missed_change(facts), |live| live.connection_string.as_ref());
    let Some((live, recorded)) = told.zip(facts.record.connection_string.as_ref()) else { return };
    if live.id != recorded.id && !facts.record.superseded.contains(&live.id) {
        let superseded = &mut next.superseded;
        superseded.push(recorded.id.clone());
        superseded.drain(..superseded.len().saturating_sub(KEPT_SUPERSEDED));
        next.connection_string = Some(live.clone());
        addresses::adopt(next, live);
        next.coordinators_changed_at = Some(facts.now);
        next.earlier_coordinators = recorded.coordinators.iter().map(|coordinator| coordinator.host.clone()).collect();
        out.wait(Step::ChangeCoordinators, WaitReason::ChangingCoordinators, "recording the new coordinators");
    }
}
