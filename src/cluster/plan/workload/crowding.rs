//! Spreads pods that came back in too few zones for the database to run, as they do on the first node to return
//! from an outage when their volumes can follow them.
//!
//! A member that is to move has a note on its claim, which outlasts its pod. `placement` steers the next pod by it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cluster::member::{Member, list, node_name};
use crate::cluster::names::{LEAVE_ZONES_ANNOTATION, annotation};
use crate::cluster::plan::placement::Zones;
use crate::cluster::plan::{Exemption, Facts, Output, placement, pods, volumes};
use crate::fdb::RedundancyMode;
use crate::problem::Step;
use crate::reconcile::WaitReason;

const STEP: Step = Step::CreatePods;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Note {
    zones: Zones,
    /// The fault domain that `zones` belong to. Under another, their names mean nothing.
    zone_digest: String,
}

fn note<'a>(member: &Member<'a>) -> Option<&'a str> {
    annotation(&member.claim?.metadata, LEAVE_ZONES_ANNOTATION)
}

pub fn is_moving(member: &Member) -> bool {
    note(member).is_some()
}

pub fn zones_to_leave(facts: &Facts, member: &Member) -> Option<Zones> {
    let note: Note = serde_json::from_str(note(member)?).ok()?;
    (note.zone_digest == facts.desired.zone_digest).then_some(note.zones)
}

fn set_note(out: &mut Output, member: &Member, note: Option<&str>) {
    if let Some(claim) = member.claim {
        out.annotate(STEP, claim, LEAVE_ZONES_ANNOTATION, note);
    }
}

/// A member whose claim is gone cannot run in any zone, and so does not count.
pub fn can_hold_data(member: &Member) -> bool {
    member.class.holds_data() && member.claim.is_some()
}

/// The redundancy, if the members that hold data were last seen in fewer zones than it has copies.
fn unmet_redundancy(facts: &Facts) -> Option<RedundancyMode> {
    let mode = facts.last_seen_redundancy()?;
    let holders = facts.members.iter().filter(|member| can_hold_data(member));
    let zones = Zones::from_iter(holders.map(|member| facts.zone_of(member)));
    (facts.live().is_none() && zones.len() < mode.replicas()).then_some(mode)
}

/// Whether too few zones keep the database down. A pod that is away counts as in the zone where it was last seen.
pub fn keeps_database_down(facts: &Facts) -> bool {
    let is_placed = |member: &Member| !can_hold_data(member) || !facts.zone_of(member).is_empty();
    let was_down = !facts.snapshot.cluster.status.is("Available");
    facts.zone_shortfall.is_some()
        || was_down && facts.members.iter().all(is_placed) && unmet_redundancy(facts).is_some()
}

pub fn plan(facts: &Facts, out: &mut Output) {
    let moving = Vec::from_iter(facts.members.iter().filter(|member| is_moving(member)));
    if moving.is_empty() && facts.zone_shortfall.is_none() {
        return;
    }
    let unmet = unmet_redundancy(facts);
    if let Some(mode) = unmet.filter(|_| facts.zone_shortfall.is_some()) {
        choose(facts, out, mode);
    }
    for member in &moving {
        follow(facts, out, member, unmet.is_some());
    }
    let ids = list(moving.iter().map(|member| &member.id));
    if !ids.is_empty() {
        out.wait(STEP, WaitReason::WaitingForPods, format!("moving the pods of {ids} to other zones"));
    }
}

/// Notes which members are to move: enough of each zone's for the coordinators to be spread too, and some of each
/// class. The choice is stable, so a reconcile that was cut short is completed by the next.
fn choose(facts: &Facts, out: &mut Output, mode: RedundancyMode) {
    let mut by_zone = BTreeMap::<String, Vec<&Member>>::new();
    for member in facts.members.iter().filter(|member| can_hold_data(member)) {
        by_zone.entry(facts.zone_of(member)).or_default().push(member);
    }
    // Pods from before an edit of the fault domain are all recreated, which may be the cure.
    let can_move = |member: &&Member| {
        member.live_pod().is_some() && !pods::changes_zone(facts, member) && placement::can_steer(facts, member)
    };
    if !by_zone.values().flatten().filter(|member| !is_moving(member)).all(can_move) {
        return;
    }
    let one_in = mode.coordinators().div_ceil(by_zone.len().max(1));
    let note = Note { zones: by_zone.keys().cloned().collect(), zone_digest: facts.desired.zone_digest.clone() };
    for crowd in by_zone.values_mut() {
        crowd.sort_by_key(|member| (member.class, member.index));
        for (_, member) in crowd.iter().enumerate().filter(|(position, _)| position % one_in != 0) {
            if !is_moving(member) && volumes::has_own_claim(facts, member) && !member.claim_is_being_deleted() {
                set_note(out, member, serde_json::to_string(&note).ok().as_deref());
            }
        }
    }
}

/// Deletes a moving member's pod, and later its note. A pod waits for another zone only while the database needs that.
fn follow(facts: &Facts, out: &mut Output, member: &Member, is_crowded: bool) {
    let is_void = zones_to_leave(facts, member).is_none() || member.claim_is_being_deleted();
    let is_over = match member.live_pod() {
        _ if is_void => true,
        Some(pod) if placement::is_steered(pod) && node_name(pod).is_none() => {
            !is_crowded && placement::has_long_had_no_node(facts, member)
        }
        Some(pod) if is_crowded && !has_left(facts, member) && member.report().is_some() => {
            if facts.zone_shortfall.is_some() {
                out.write(STEP, Exemption::Repair.permit().delete(pod));
            }
            false
        }
        // The note stays until the new pod's agent reports, or the member would count as being in its old zone.
        Some(_) => !is_crowded || member.report().is_some(),
        None => false,
    };
    if is_over {
        set_note(out, member, None);
    }
}

fn has_left(facts: &Facts, member: &Member) -> bool {
    zones_to_leave(facts, member).is_some_and(|zones| !zones.contains(&facts.zone_of(member)))
}
