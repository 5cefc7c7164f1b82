//! Coordinators that are named by IP address. The record says whose each address is, before the database hears of it.
//!
//! A pod that is made again has another address, and a change of coordinators follows. That takes a quorum. Without
//! one, the connection string is rewritten under its old ID: the same volumes answer, so it is the same quorum.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::pods::SHORTEST_POD_LIFE;
use super::{Pass, WaitReason, volumes};
use crate::cluster::action::Write;
use crate::cluster::member::{Member, list};
use crate::fdb::{ConnectionString, Coordinator, host_for};
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::ChangeCoordinators;

/// A take-over keeps the kind of name that it finds, as the official operator's pods may have none in DNS.
pub fn are_wanted(pass: &Pass) -> bool {
    match pass.record.connection_string.as_ref().filter(|_| pass.record.takeover.is_some()) {
        Some(string) => string.has_addresses(),
        None => !pass.desired.routing.uses_dns,
    }
}

/// What a coordinator on this member is to be called, if that can be said yet.
pub fn host_of(pass: &Pass, member: &Member) -> Option<String> {
    if !are_wanted(pass) {
        return Some(member.host.clone());
    }
    member.ip.filter(|ip| pass.record.addresses.get(ip) == Some(&member.pod_name)).map(host_for)
}

/// Returns whether the record already says whose addresses these are.
pub fn propose(pass: &mut Pass, chosen: &[&Member]) -> bool {
    if are_wanted(pass) {
        pass.next
            .proposed_addresses
            .extend(chosen.iter().filter_map(|member| Some((member.ip?, member.pod_name.clone()))));
    }
    pass.next.proposed_addresses == pass.record.proposed_addresses
}

/// As the record takes a string with a new ID.
pub fn adopt(pass: &mut Pass, string: &ConnectionString) {
    let mut proposed = std::mem::take(&mut pass.next.proposed_addresses);
    pass.next.addresses.extend(string.coordinators.iter().filter_map(|one| proposed.remove_entry(&one.ip()?)));
}

pub fn plan(pass: &mut Pass) {
    let string = pass.next.connection_string.clone();
    if !are_wanted(pass) && !string.as_ref().is_some_and(ConnectionString::has_addresses) {
        return pass.next.addresses.clear();
    }
    if let Some(string) = string.filter(|string| Some(string) == pass.record.connection_string.as_ref()) {
        rewrite(pass, &string);
    }
    note(pass);
}

fn note(pass: &mut Pass) {
    let in_use: Vec<IpAddr> = pass
        .next
        .connection_string
        .iter()
        .flat_map(|string| &string.coordinators)
        .filter_map(Coordinator::ip)
        .collect();
    let stateful = pass.members.iter().filter(|member| member.class.is_stateful());
    let current: BTreeMap<IpAddr, &String> =
        stateful.filter_map(|member| Some((member.ip?, &member.pod_name))).collect();
    // Until then, a change that the record lacks may name any of them.
    let is_known = !pass.record.has_started()
        || pass.live().is_some_and(|live| {
            live.connection_string == pass.next.connection_string
                && pass.members.iter().all(|member| member.serves(live))
        });
    pass.next.addresses.retain(|ip, _| !is_known || in_use.contains(ip) || current.contains_key(ip));
    for (ip, pod) in current {
        if !in_use.contains(&ip) || !pass.next.addresses.contains_key(&ip) {
            pass.next.addresses.insert(ip, pod.clone());
        }
    }
    if pass.next.addresses != pass.record.addresses {
        pass.wait(Step::WriteRecord, WaitReason::Preparing, "recording the members' addresses");
    }
}

/// Whether it has the address of a coordinator on another volume. Started, it would answer for that one with no state.
pub fn is_usurper(pass: &Pass, member: &Member) -> bool {
    let is_others = |ip| pass.record.addresses.get(&ip).is_some_and(|pod| *pod != member.pod_name);
    let mut coordinators = pass.record.connection_string.iter().flat_map(|string| &string.coordinators);
    member.ip.is_some_and(|ip| is_others(ip) && coordinators.any(|one| one.ip() == Some(ip)))
}

fn rewrite(pass: &mut Pass, string: &ConnectionString) {
    let members = pass.members.clone();
    let owner = |one: &Coordinator| members.iter().find(|member| pass.is_at(member, &one.host));
    let mut moved = BTreeMap::new();
    for (position, one) in string.coordinators.iter().enumerate().filter(|(_, one)| one.is_address()) {
        let member = owner(one).filter(|member| member.live_pod().is_some() && volumes::has_own_claim(pass, member));
        moved.extend(
            member.and_then(|member| Some((position, (member.ip.filter(|ip| Some(*ip) != one.ip())?, member)))),
        );
    }
    // An address that one which has not moved is still listed under cannot be given twice.
    let is_taken = |ip, moved: &BTreeMap<usize, _>| {
        string
            .coordinators
            .iter()
            .enumerate()
            .any(|(position, one)| one.ip() == Some(ip) && !moved.contains_key(&position))
    };
    while let Some(position) = moved.iter().find(|(_, (ip, _))| is_taken(*ip, &moved)).map(|(position, _)| *position) {
        moved.remove(&position);
    }
    let is_in_place = |one: &&Coordinator| owner(one).is_none_or(|member| member.ip == one.ip() || !one.is_address());
    let has_quorum = string.coordinators.iter().filter(is_in_place).count() > string.coordinators.len() / 2
        && pass.snapshot.status().is_none_or(|status| status.quorum_reachable);
    let usurpers: Vec<&Member> = members.iter().filter(|member| is_usurper(pass, member)).collect();
    if moved.is_empty() {
        return usurpers.into_iter().for_each(|member| name_usurper(pass, member));
    }
    if has_quorum && usurpers.is_empty() {
        return;
    }
    let mut rewritten = string.clone();
    for (position, one) in rewritten.coordinators.iter_mut().enumerate() {
        if let Some((ip, member)) = moved.get(&position) {
            one.host = host_for(*ip);
            pass.next.addresses.insert(*ip, member.pod_name.clone());
        }
    }
    pass.next.connection_string = Some(rewritten);
    let ids = list(moved.values().map(|(_, member)| &member.id));
    pass.wait(STEP, WaitReason::ChangingCoordinators, format!("recording the new addresses of {ids}"));
}

fn name_usurper(pass: &mut Pass, member: &Member) {
    let cause = format!("member {} has the address of a coordinator that is away, and is held", member.id);
    let problem = Problem::new(Step::StartProcesses, Reason::AddressUnusable, cause);
    pass.problem(
        pass.at(problem, "Pod", &member.pod_name)
            .help("It is made again, for another address. Bring that coordinator back."),
    );
    let is_held = member.report().is_some_and(|report| report.start.is_none()) && !member.claim_is_being_deleted();
    if let Some(pod) = member.live_pod().filter(|_| is_held && !member.has_service)
        && pass.has_lasted(pod.metadata.creation_timestamp.as_ref().map_or(pass.now, |time| time.0), SHORTEST_POD_LIFE)
    {
        pass.write(Step::CreatePods, Write::delete(pod));
    }
}

/// What most coordinators' volumes hold, if that is a change which the record has missed. With the earlier ones gone,
/// no status would tell of it.
pub fn missed_change<'a>(pass: &Pass<'a>) -> Option<&'a ConnectionString> {
    let recorded = pass.record.connection_string.as_ref()?;
    let held = || {
        let coordinators = pass.members.iter().filter(|member| pass.is_coordinator(member));
        coordinators.filter_map(|member| member.report()?.cluster_file.as_ref())
    };
    let is_of_most = |string: &&ConnectionString| {
        held().filter(|other| other.id == string.id).count() > recorded.coordinators.len() / 2
    };
    let is_later = |string: &&ConnectionString| string.id != recorded.id && string.description == recorded.description;
    // An old record's coordinators may all have left. Then the volumes that the later string names must agree.
    let on_volumes =
        || pass.members.iter().filter_map(|member| Some((member, member.report()?.cluster_file.as_ref()?)));
    let is_of_its_own = |string: &&ConnectionString| {
        let is_named = |member| string.coordinators.iter().any(|one| pass.is_at(member, &one.host));
        let agreeing = on_volumes().filter(|(member, other)| other.id == string.id && is_named(member));
        agreeing.count() > string.coordinators.len() / 2
            && !pass.record.superseded.contains(&string.id)
            && on_volumes().all(|(member, other)| other.id != recorded.id || !member.class.is_stateful())
    };
    held()
        .filter(is_later)
        .find(is_of_most)
        .or_else(|| on_volumes().map(|(_, string)| string).filter(is_later).find(is_of_its_own))
}
