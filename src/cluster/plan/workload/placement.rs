//! Keeps a pod out of zones that have enough members, where the scheduler's own preference is too weak: a successor
//! whose predecessor is alone in its zone, and the pods that `crowding` moves.
//!
//! It takes node affinity, as required anti-affinity would also keep other pods from following this one.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Pod};
use serde_json::json;

use crate::cluster::desired::{HOSTNAME_KEY, NO_FAULT_DOMAIN_KEY, SITE_ZONE_KEY};
use crate::cluster::member::{Member, list, node_name};
use crate::cluster::names::{ANY_ZONE_ANNOTATION, AVOIDS_ANNOTATION, ZONE_LABEL_ANNOTATION, annotation};
use crate::cluster::plan::{Exemption, Facts, Output, crowding};
use crate::cluster::record::Cause;
use crate::cluster::resources::claim;
use crate::fdb::safety::Check;
use crate::fdb::{DatabaseStatus, ProcessClass};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::CreatePods;
/// How long a pod waits for a node in a zone of its own, if it can do without.
const PATIENCE: SignedDuration = SignedDuration::from_secs(20);
/// How long a successor waits to learn the zones of those that go before it.
const LONGEST_TURN: SignedDuration = SignedDuration::from_secs(60);

pub type Zones = BTreeSet<String>;

/// What a member's zone is to the scheduler.
enum Topology<'a> {
    Node,
    Label(&'a str),
}

/// `None` if the scheduler does not decide the zones.
fn topology<'a>(facts: &Facts<'a>) -> Option<Topology<'a>> {
    let (desired, key) = (facts.desired, facts.desired.fault_domain_key.as_str());
    let is_kept = facts.record.nodes_are_zones_under.as_ref() == Some(&desired.zone_digest);
    match key {
        NO_FAULT_DOMAIN_KEY | SITE_ZONE_KEY => None,
        _ if desired.has_value_from() => (desired.zone_label_from() == Some(key)).then_some(Topology::Label(key)),
        _ if key == HOSTNAME_KEY || is_kept => Some(Topology::Node),
        _ => Some(Topology::Label(key)),
    }
}

/// Whether the scheduler can be told to avoid the zone that the member reports. A pod template can set another.
pub fn can_steer(facts: &Facts, member: &Member) -> bool {
    let zone = member.report().map(|report| report.zone.as_str());
    match topology(facts) {
        Some(Topology::Node) => zone == member.pod.and_then(node_name),
        Some(Topology::Label(_)) => {
            zone == facts.orders_of(member).and_then(|own| Some(own.zone.as_ref()?.zone.as_str()))
        }
        None => false,
    }
}

/// The member's zone, if known. Where each node is a zone, that is as soon as its pod has a node.
fn zone(facts: &Facts, member: &Member) -> Option<String> {
    let pod = member.live_pod().filter(|pod| annotation(&pod.metadata, ZONE_LABEL_ANNOTATION).is_none());
    let node = pod.and_then(node_name).filter(|_| matches!(topology(facts), Some(Topology::Node)));
    // A member that starts afresh on a new claim is not tied to the zone where it was last seen.
    node.map(Into::into)
        .or_else(|| (!is_unplaced(member)).then(|| facts.zone_of(member)))
        .filter(|zone| !zone.is_empty())
}

fn zones_that_stay(facts: &Facts, is_counted: impl Fn(&Member) -> bool) -> Zones {
    let staying = facts.members.iter().filter(|member| member.stays() && is_counted(member));
    staying.filter_map(|member| zone(facts, member)).collect()
}

fn is_being_replaced(member: &Member) -> bool {
    !member.stays() && member.removal.is_some_and(|removal| removal.cause != Cause::ScaledDown)
}

/// Whether the member is new, and its claim is unbound and so not tied to any zone yet.
fn is_unplaced(member: &Member) -> bool {
    member.stays() && !member.has_joined && member.claim.is_some_and(|claim| !claim::is_bound(claim))
}

/// The members of this one's class that are being replaced, and whose zones have no other of the class that stays.
fn predecessors<'a>(facts: &Facts<'a>, member: &Member) -> Vec<&'a Member<'a>> {
    let kept = zones_that_stay(facts, |other| other.class == member.class);
    let peers = facts.members.iter().filter(|other| other.class == member.class);
    let leaving = peers.filter(|other| other.has_joined && is_being_replaced(other));
    leaving.filter(|other| zone(facts, other).is_some_and(|zone| !kept.contains(&zone))).collect()
}

/// The zones that the member's next pod must stay out of. `None` if any zone will do.
fn zones_to_avoid(facts: &Facts, member: &Member) -> Option<Zones> {
    topology(facts)?;
    if let Some(crowded) = crowding::zones_to_leave(facts, member) {
        return Some(crowded);
    }
    let claim = member.claim.filter(|_| is_unplaced(member))?;
    let predecessors = predecessors(facts, member);
    if predecessors.is_empty() || annotation(&claim.metadata, ANY_ZONE_ANNOTATION).is_some() {
        return None;
    }
    // Coordinators and logs need zones too, whatever the classes in them.
    let vacates = |is_counted: &dyn Fn(&Member) -> bool| {
        let kept = zones_that_stay(facts, is_counted);
        let is_last =
            |other: &Member| is_counted(other) && zone(facts, other).is_some_and(|zone| !kept.contains(&zone));
        predecessors.iter().copied().any(is_last).then_some(kept)
    };
    vacates(&|other| other.class.is_stateful())
        .or_else(|| vacates(&|other| other.class.holds_data()))
        .or_else(|| vacates(&|other| other.class == member.class))
}

fn digest(zones: Option<&Zones>) -> Option<String> {
    zones.map(|zones| crate::tls::digest(json!(zones).to_string()))
}

pub fn is_steered(pod: &Pod) -> bool {
    annotation(&pod.metadata, AVOIDS_ANNOTATION).is_some()
}

/// Whether a successor's pod waits for an earlier one's zone: created together, they could take the same free zone.
pub fn awaits_turn(facts: &Facts, member: &Member) -> bool {
    let is_ahead = |other: &Member| {
        other.class == member.class
            && other.index > member.index
            && other.stays()
            && !other.has_joined
            && other.unschedulable().is_none()
            && zone(facts, other).is_none()
    };
    let since = member.claim.and_then(|claim| claim.metadata.creation_timestamp.as_ref());
    is_unplaced(member)
        && facts.members.iter().any(is_ahead)
        && zones_to_avoid(facts, member).is_some()
        && since.is_some_and(|since| !facts.has_lasted(since.0, LONGEST_TURN))
}

/// Adds node affinity to a pod that is about to be created. It is no part of the pod's digest, and so outdates nothing.
pub fn steer(facts: &Facts, member: &Member, pod: &mut Pod) {
    let Some((topology, zones)) = topology(facts).zip(zones_to_avoid(facts, member)) else { return };
    let annotations = pod.metadata.annotations.get_or_insert_default();
    annotations.extend(digest(Some(&zones)).map(|it| (AVOIDS_ANNOTATION.into(), it)));
    let Some(spec) = pod.spec.as_mut().filter(|_| !zones.is_empty()) else { return };
    let not_in =
        |key: &str, values| NodeSelectorRequirement { key: key.into(), operator: "NotIn".into(), values: Some(values) };
    let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let terms =
        &mut affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default().node_selector_terms;
    if terms.is_empty() {
        terms.push(NodeSelectorTerm::default());
    }
    // A node must match one term, and all that is in it. A field takes only one value.
    for term in terms {
        match topology {
            Topology::Node => {
                let names = zones.iter().map(|node| not_in("metadata.name", vec![node.clone()]));
                term.match_fields.get_or_insert_default().extend(names);
            }
            Topology::Label(key) => {
                term.match_expressions.get_or_insert_default().push(not_in(key, zones.iter().cloned().collect()))
            }
        }
    }
}

pub fn has_long_had_no_node(facts: &Facts, member: &Member) -> bool {
    let since = member.unschedulable().and_then(|condition| condition.last_transition_time.as_ref());
    since.is_some_and(|since| facts.has_lasted(since.0, PATIENCE))
}

/// Follows up the pods that were steered and have no node.
pub fn plan(facts: &Facts, out: &mut Output) {
    for member in facts.members.iter().filter(|member| !member.claim_is_being_deleted()) {
        let Some(pod) = member.live_pod().filter(|pod| is_steered(pod) && node_name(pod).is_none()) else { continue };
        let avoided = zones_to_avoid(facts, member);
        if annotation(&pod.metadata, AVOIDS_ANNOTATION) != digest(avoided.as_ref()).as_deref() {
            // Only an unschedulable pod is recreated: one whose volume is being bound is about to get its node.
            if member.unschedulable().is_some() {
                out.write(STEP, Exemption::Repair.permit().delete(pod).if_unchanged(pod));
            }
        } else if is_unplaced(member) && has_long_had_no_node(facts, member) {
            settle_for_any_zone(facts, out, member);
        }
    }
}

/// Lets a successor with no node share a zone, unless the database needs one more. Then its pod goes on waiting.
fn settle_for_any_zone(facts: &Facts, out: &mut Output, member: &Member) {
    let status = facts.snapshot.status().filter(|status| status.available || status.is_out_of_space);
    let Some((status, claim)) = status.filter(|status| status.check_lists_processes().is_ok()).zip(member.claim) else {
        return;
    };
    let leaving = predecessors(facts, member);
    match check_can_replace(facts, status, &leaving) {
        Ok(()) => {
            out.annotate(STEP, claim, ANY_ZONE_ANNOTATION, Some("true"));
            let message = format!("{} is to share a zone, as no other has room", member.id);
            out.wait(STEP, WaitReason::WaitingForPods, message);
        }
        Err(shortfall) => {
            let ids = list(leaving.iter().map(|other| &other.id));
            let cause = format!("{} finds no node in a zone of its own, and without {ids}, {shortfall}", member.id);
            let help = "Make room for its pod and volume in the zone that is being left, or add a node in another. It then goes on by itself.";
            out.problem(Problem::new(Step::RemoveMembers, Reason::NotEnoughFaultDomains, cause).help(help));
        }
    }
}

/// On top of what any removal needs, a replacement must leave storage a spare zone in which to restore lost copies.
pub fn check_can_replace(facts: &Facts, status: &DatabaseStatus, leaving: &[&Member]) -> Check {
    let ids = Vec::from_iter(leaving.iter().map(|member| member.id.clone()));
    status.check_can_do_without(&ids)?;
    let Some(mode) = status.redundancy().filter(|mode| mode.replicas() > 1) else { return Ok(()) };
    let region = facts.desired.data_center().filter(|_| status.usable_regions().next().is_some());
    let within = region.map(|id| status.within(id));
    let status = within.as_ref().unwrap_or(status);
    let needed = (mode.replicas() + 1).min(facts.desired.count(ProcessClass::Storage));
    let (now, then) = (status.zones_with(ProcessClass::Storage, &[]), status.zones_with(ProcessClass::Storage, &ids));
    match then < now && then < needed && leaving.iter().any(|member| is_being_replaced(member)) {
        true => Err(format!(
            "storage servers would be in {then} zones, where {mode} redundancy needs {needed} to heal the loss of one"
        )),
        false => Ok(()),
    }
}

/// Warns while a replacement that the database can bear leaves a class in fewer zones.
pub fn name_lost_zones(facts: &Facts, out: &mut Output, live: &DatabaseStatus) {
    let is_working =
        |member: &&Member| member.class.is_stateful() && is_being_replaced(member) && member.is_listed(live);
    for class in BTreeSet::from_iter(facts.members.iter().filter(is_working).map(|member| member.class)) {
        let of_class = || facts.members.iter().filter(|member| member.class == class);
        let kept = zones_that_stay(facts, |member| member.class == class);
        let listed = of_class().filter(|member| member.is_listed(live));
        let all = Zones::from_iter(listed.filter_map(|member| zone(facts, member)));
        let are_placed = of_class().all(|member| !member.stays() || member.has_joined);
        if are_placed && kept.len() < all.len().min(facts.desired.count(class)) {
            let (left, lost) = (kept.len(), list(all.difference(&kept)));
            let cause = format!("the replacement leaves the {class} members in {left} zones, and none in {lost}");
            let help = "Once another zone has room, list a member that shares its zone in spec.processGroupsToRemove.";
            out.problem(Problem::new(Step::RemoveMembers, Reason::FewerFaultDomains, cause).help(help));
        }
    }
}
