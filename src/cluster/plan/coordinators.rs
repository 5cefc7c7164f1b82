//! Chooses the first coordinators, and follows the database when they change.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::start::{Queue, is_present};
use super::{Pass, WaitReason};
use crate::cluster::member::{Member, list};
use crate::fdb::{self, ConnectionString, Coordinator, ProcessClass};
use crate::problem::{Problem, Reason, Step};

/// A new pod's name takes a moment to appear, and resolvers remember a miss.
const DNS_PATIENCE: SignedDuration = SignedDuration::from_secs(40);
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
    // Logs before storage, as the official operator has it; then the lowest index, which is the last to be scaled away.
    candidates.sort_by_key(|member| (member.class != ProcessClass::Coordinator, member.class == ProcessClass::Storage));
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
        let host = |member: &Member| pass.names.dns_name(&member.pod_name, &pass.record.dns_domain);
        let coordinators =
            candidates.iter().map(|member| Coordinator { host: host(member), port: fdb::port(1, tls), tls }).collect();
        let (description, id) = (pass.names.cluster.replace('-', "_"), pass.snapshot.nonce.clone());
        pass.next.connection_string = Some(ConnectionString { description, id, coordinators });
        pass.wait(Step::ChooseCoordinators, WaitReason::Preparing, "recording the coordinators");
    }
}

pub fn not_enough_zones(step: Step, cause: String) -> Problem {
    Problem::new(step, Reason::NotEnoughFaultDomains, cause).field("spec.faultDomain").help(
        "Add nodes or spread the pods, or lower redundancy_mode. For a test, set spec.faultDomain.key to foundationdb.org/none.",
    )
}

/// A wrong domain can be corrected only before it is in the connection string.
fn resolves(pass: &mut Pass, member: &Member) -> bool {
    let name = pass.names.dns_name(&member.pod_name, &pass.record.dns_domain);
    let started = member.pod.and_then(|pod| pod.status.as_ref()?.start_time.as_ref()).map_or(pass.now, |time| time.0);
    match pass.snapshot.dns.get(&member.pod_name) {
        Some(Ok(())) => return true,
        Some(Err(error)) if pass.has_lasted(started, DNS_PATIENCE) => {
            let problem = Problem::new(Step::ChooseCoordinators, Reason::DnsFailed, format!("{name} {error}"));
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
    let status = pass.snapshot.status().filter(|status| status.available);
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
    }
}
