//! Chooses the coordinators, keeps them spread and alive, and follows the database when they change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::start::{Queue, is_present};
use super::tls::TlsState;
use super::{Pass, WaitReason, dns};
use crate::cluster::member::{Member, list};

use crate::fdb::admin::Request;
use crate::fdb::{self, ConnectionString, Coordinator, DatabaseStatus};
use crate::problem::{Problem, Reason, Step};

/// A coordinator is replaced once it has been missing for this long. A pod that is made again is back sooner.
const ABSENCE_PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// The kubelet takes up to 90 s to give applications the new cluster file.
const LONGEST_OVERLAP: SignedDuration = SignedDuration::from_secs(120);
const KEPT_SUPERSEDED: usize = 32;

pub fn choose(pass: &mut Pass, queue: &Queue) {
    if pass.record.has_started() || !pass.may_create() || !queue.is_complete(pass) {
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
    candidates.truncate(mode.coordinators());
    if candidates.iter().all(|member| resolves(pass, member)) {
        let tls = pass.record.tls.enabled;
        let coordinators = candidates.iter().map(|member| coordinator(member, tls)).collect();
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

fn coordinator(member: &Member, tls: bool) -> Coordinator {
    Coordinator { host: member.host.clone(), port: fdb::port(1, tls), tls }
}

/// Changes them when one is leaving or long missing, when the redundancy needs another number, or for a better spread.
pub fn keep_sound(pass: &mut Pass, tls: &TlsState) {
    let Some((live, current)) = pass.live().zip(pass.record.connection_string.as_ref()) else { return };
    let Some(mode) = live.redundancy().filter(|_| live.connection_string.as_ref() == Some(current)) else { return };
    if pass.has_problem(Reason::DnsFailed) {
        return;
    }
    let members = pass.members.clone();
    let (chosen, zones) = best(pass, live, &members, mode.coordinators());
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
    let is_current =
        chosen.len() == current.coordinators.len() && chosen.iter().all(|member| pass.is_coordinator(member));
    if is_current || chosen.len() < mode.coordinators() {
        return;
    }
    // The database takes no coordinator that does not answer.
    if chosen.iter().all(|member| member.serves(live)) {
        let uses_tls = current.coordinators.iter().any(|coordinator| coordinator.tls);
        let to = chosen.iter().map(|member| coordinator(member, uses_tls)).collect();
        pass.ask(Step::ChangeCoordinators, tls, Request::SetCoordinators { from: current.id.clone(), to }, None);
    }
    let ids = list(chosen.iter().map(|member| &member.id));
    pass.wait(Step::ChangeCoordinators, WaitReason::ChangingCoordinators, format!("making {ids} the coordinators"));
}

/// Up to `count` members, and how many zones they are in.
fn best<'a>(
    pass: &mut Pass,
    live: &DatabaseStatus,
    members: &'a [Member],
    count: usize,
) -> (Vec<&'a Member<'a>>, usize) {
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
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let rank = |(member, zone): &(&Member, String)| {
            (
                is_going(member),
                taken.get(zone).copied().unwrap_or(0),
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
    let was_one = |member: &Member| pass.record.earlier_coordinators.contains(&member.host);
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
    let status = pass.snapshot.live();
    let (Some(live), Some(recorded)) =
        (status.and_then(|status| status.connection_string.as_ref()), &pass.record.connection_string)
    else {
        return;
    };
    if live.id != recorded.id && !pass.record.superseded.contains(&live.id) {
        let superseded = &mut pass.next.superseded;
        superseded.push(recorded.id.clone());
        superseded.drain(..superseded.len().saturating_sub(KEPT_SUPERSEDED));
        pass.next.connection_string = Some(live.clone());
        pass.next.coordinators_changed_at = Some(pass.now);
        pass.next.earlier_coordinators =
            recorded.coordinators.iter().map(|coordinator| coordinator.host.clone()).collect();
    }
}
