//! Takes marked members out: exclude, have the database confirm, delete the pod and then the claim, include.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use crate::cluster::member::{Member, list};
use crate::cluster::plan::{
    Blocker, Exemption, Facts, Gate, Intent, Output, Subject, full_disks, gate, health, placement, retention, volumes,
};
use crate::cluster::record::{Cause, Record, Stage};
use crate::fdb::admin::Request;
use crate::fdb::{DatabaseStatus, ListedProcess, ProcessClass};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::{WaitReason, Write};

const STEP: Step = Step::RemoveMembers;
/// The most members that are released together, as each is looked up in the database within one deadline.
const MOST_AT_ONCE: usize = 10;

/// `revised` has the marks that are about to be stored. A member whose mark is changing waits for the next reconcile.
pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, revised: &Record, is_reconfiguring: bool) {
    let is_settled = |member: &&Member| {
        member.removal.is_some() && revised.member(member).is_some_and(|entry| entry.removal == member.removal)
    };
    let marked: Vec<&Member> = facts.members.iter().filter(is_settled).collect();
    let at = |stage| marked.iter().copied().filter(move |member| member.stage() == Some(stage));

    delete_released(facts, gate, out);
    let Some(live) = facts.live() else {
        return wait(out, marked.iter().copied(), "the database is not available");
    };
    name_stray_exclusions(facts, out, live);
    placement::name_lost_zones(facts, out, live);
    take_back(facts, gate, out, at(Stage::Returning).collect());
    let (undrained, drained): (Vec<&Member>, Vec<&Member>) =
        at(Stage::Marked).chain(at(Stage::Excluding)).partition(|member| member.skips_draining());
    let is_final = !is_reconfiguring && are_zones_final(facts, live);
    for member in undrained.iter().filter(|_| is_final && !revised.is_growing()) {
        name_irreplaceable(facts, out, live, member);
    }
    let not_begun = drained.iter().copied().filter(|member| member.stage() == Some(Stage::Marked));
    begin_excluding(facts, gate, out, live, not_begun.collect());
    let excluding = || drained.iter().copied().filter(|member| member.stage() == Some(Stage::Excluding));
    // Each cause has its own request, so that a refusal to shrink does not hold up a repair.
    for cause in Cause::iter() {
        let due = excluding().filter(|member| {
            member.removal.is_some_and(|removal| removal.cause == cause) && !live.excluded.contains(&member.id)
        });
        exclude(gate, out, due.collect(), is_final);
    }
    let excluded = excluding().filter(|member| live.excluded.contains(&member.id));
    release(facts, gate, out, live, excluded.chain(undrained).collect());
}

fn ids(members: &[&Member]) -> Vec<String> {
    members.iter().map(|member| member.id.clone()).collect()
}

fn wait<'a>(out: &mut Output, members: impl IntoIterator<Item = &'a Member<'a>>, why: &str) {
    let ids = list(members.into_iter().map(|member| &member.id));
    if !ids.is_empty() {
        out.wait(STEP, WaitReason::RemovingMembers, format!("removing {ids}: {why}"));
    }
}

fn name_stray_exclusions(facts: &Facts, out: &mut Output, live: &DatabaseStatus) {
    let is_stray = |member: &&Member| {
        let was_leaving =
            facts.snapshot.cluster.status.member(&member.id).is_some_and(|group| group.removal_cause.is_some());
        let is_excluded = |process: &ListedProcess| process.excluded && !process.is_handing_over;
        member.removal.is_none() && !was_leaving && live.processes_of(&member.id).any(is_excluded)
    };
    let ids = list(facts.members.iter().filter(is_stray).map(|member| &member.id));
    if !ids.is_empty() {
        let problem = Problem::new(STEP, Reason::MemberExcluded, format!("someone else has excluded {ids}"));
        out.problem(problem.help("Run `include` in fdbcli, or list them in spec.processGroupsToRemove."));
    }
}

/// Includes members whose removal was called off. The mark stays until status agrees, or the exclusion looks foreign.
fn take_back(facts: &Facts, gate: &Gate, out: &mut Output, members: Vec<&Member>) {
    if members.is_empty() {
        return;
    }
    let is_seen = facts.live().is_some_and(|live| members.iter().all(|member| !live.excluded.contains(&member.id)));
    let unmark =
        is_seen.then(|| facts.record_edit(|record| members.iter().for_each(|member| record.set_removal(member, None))));
    out.check(STEP, gate.target(), Request::Include(ids(&members)), unmark);
    out.wait(STEP, WaitReason::RemovingMembers, format!("taking back {}", list(ids(&members))));
}

/// A member that works is drained only as far as its class keeps its strength, so successors come first.
fn begin_excluding(facts: &Facts, gate: &Gate, out: &mut Output, live: &DatabaseStatus, marked: Vec<&Member>) {
    let mut spare = BTreeMap::<ProcessClass, usize>::new();
    for member in marked {
        let peers = || facts.members.iter().filter(|peer| peer.class == member.class);
        let spare = spare.entry(member.class).or_insert_with(|| {
            let counts =
                |peer: &&Member| peer.stage() != Some(Stage::Excluding) && !peer.skips_draining() && peer.serves(live);
            // One that has joined and is down is not waited for: it may be next to be replaced.
            let down = peers().filter(|peer| peer.stays() && peer.has_joined && !peer.is_listed(live)).count();
            (peers().filter(counts).count() + down).saturating_sub(facts.desired.count(member.class))
        });
        let newcomers: Vec<&Member> = peers()
            .filter(|peer| peer.stays() && !(peer.has_joined && (peer.serves(live) || !peer.is_listed(live))))
            .collect();
        let is_unasked =
            member.removal.is_some_and(|removal| matches!(removal.cause, Cause::Failed | Cause::NodeTainted));
        if is_unasked && let Err(blocked) = gate.permit(Intent::ReplaceFailed) {
            wait(out, [member], &blocked.why);
        } else if newcomers.is_empty()
            || !member.has_joined
            || !member.works() && !is_unasked
            || member.serves(live) && *spare > 0 && !full_disks::leaves_at_once(facts, member)
        {
            *spare = spare.saturating_sub(member.serves(live).into());
            out.edit_record(|record| record.set_stage(member, Stage::Excluding));
            wait(out, [member], "its exclusion is next");
        } else {
            wait(out, [member], &format!("waiting for {} to join", list(ids(&newcomers))));
        }
    }
}

fn exclude(gate: &Gate, out: &mut Output, members: Vec<&Member>, are_zones_final: bool) {
    let ids = ids(&members);
    if ids.is_empty() {
        return;
    }
    let permit = gate.permit_for(Intent::Exclude, Subject::Members(&members));
    out.wait(STEP, WaitReason::RemovingMembers, format!("excluding {}{}", list(&ids), gate::but(&permit)));
    match permit {
        Ok(permit) => out.ask(STEP, permit, Request::Exclude(ids), None),
        Err(blocked) => {
            let is_fault = are_zones_final && blocked.by == Blocker::TooFewZones;
            out.problems(is_fault.then(|| too_few_zones(&ids, &blocked.why)))
        }
    }
}

/// Whether waiting would show no more zones. A member that has been taken back counts again only once status shows it.
fn are_zones_final(facts: &Facts, live: &DatabaseStatus) -> bool {
    let is_returning = |member: &Member| {
        member.stage() == Some(Stage::Returning) || member.stays() && live.excluded.contains(&member.id)
    };
    live.check_lists_processes().is_ok() && !facts.members.iter().any(is_returning)
}

fn too_few_zones(ids: &[String], shortfall: &str) -> Problem {
    Problem::new(STEP, Reason::NotEnoughFaultDomains, format!("without {}, {shortfall}", list(ids))).help(
        "Undo the edit, or have members in more zones: raise a count, or add a node. To have a successor placed anew, list it in spec.processGroupsToRemove.",
    )
}

/// Reports a member that is to go undrained, but is kept because the database needs its zone.
fn name_irreplaceable(facts: &Facts, out: &mut Output, live: &DatabaseStatus, member: &Member) {
    let is_kept = facts.is_coordinator(member) || member.class.holds_data() && member.works();
    let ids = std::slice::from_ref(&member.id);
    if is_kept && let Err(shortfall) = live.check_can_do_without(ids) {
        out.problem(too_few_zones(ids, &shortfall));
    }
}

fn confirmation(facts: &Facts, members: &[&Member]) -> Request {
    let coordinators = facts.record.connection_string.as_ref().map(|string| string.id.clone()).unwrap_or_default();
    Request::CheckRemovable {
        members: members.iter().map(|member| (member.id.clone(), member.host.clone())).collect(),
        coordinators,
        drained: !members.iter().any(|member| member.skips_draining()),
    }
}

/// Has the database confirm that members can go, once per reconcile, as it takes a write to the record. Drained members
/// go together: they hold nothing, and for some seconds after each has gone the database's status is incomplete.
fn release(facts: &Facts, gate: &Gate, out: &mut Output, live: &DatabaseStatus, members: Vec<&Member>) {
    let still_stores = |member: &&Member| {
        !member.skips_draining() && live.processes_of(&member.id).any(|process| process.storage_servers > 0)
    };
    // The database confirms no drained member while another is still being drained.
    let is_draining = members.iter().any(still_stores);
    let (mut waiting, mut due, mut permit) = (BTreeMap::<String, Vec<&Member>>::new(), Vec::new(), None);
    for member in members {
        let why = match gate.permit_for(Intent::removing(member), Subject::Members(&[member])) {
            Err(blocked) => blocked.why,
            Ok(_) if is_draining && !member.skips_draining() => "the others that leave are still being drained".into(),
            Ok(granted) => {
                due.push(member);
                permit = Some(granted);
                "waiting for the database to confirm it".into()
            }
        };
        waiting.entry(why).or_default().push(member);
    }
    due.truncate(due.iter().take_while(|member| !member.skips_draining()).count().clamp(1, MOST_AT_ONCE));
    if let Some(permit) = permit {
        let released = facts
            .record_edit(|record| due.iter().for_each(|member| record.set_stage(member, Stage::Released(facts.now))));
        // The pods are deleted while the check is fresh, as one that goes undrained takes copies of data with it.
        let deletions = due.iter().filter_map(|member| member.live_pod()).map(|pod| permit.delete(pod));
        out.ask(STEP, permit, confirmation(facts, &due), Some(deletions.fold(released, Write::then)));
    }
    waiting.into_iter().for_each(|(why, members)| wait(out, members, &why));
}

fn delete_released(facts: &Facts, gate: &Gate, out: &mut Output) {
    let mut gone = Vec::new();
    for member in facts.released {
        let claim = member.claim.filter(|_| volumes::has_own_claim(facts, member));
        if let Some(pod) = member.pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            out.write(STEP, Exemption::NotServing.permit().delete(pod));
        } else if let Some(claim) = claim.filter(|_| !member.claim_is_being_deleted()) {
            // Check again before the claim goes, with the pod gone: someone may have included the member meanwhile.
            match facts.live().zip(gate.permit(Intent::DeleteVolume).ok()) {
                Some((live, permit)) if !member.skips_draining() && !live.excluded.contains(&member.id) => {
                    out.ask(STEP, permit, Request::Exclude(vec![member.id.clone()]), None);
                }
                Some((_, permit)) => {
                    let deletion = retention::delete_claim(facts, permit, claim);
                    out.ask(STEP, permit, confirmation(facts, &[member]), Some(deletion));
                }
                None => {}
            }
        } else if member.pod.is_none() && claim.is_none() {
            gone.push(member);
        }
        out.problems(health::stuck(facts, member));
    }
    if !gone.is_empty() && facts.live().is_some() {
        let forget = facts.record_edit(|record| gone.iter().for_each(|member| record.forget(member)));
        out.check(STEP, gate.target(), Request::Forget(ids(&gone)), Some(forget));
    }
    if !gone.is_empty() {
        let message = format!("waiting for the database to let go of {}", list(ids(&gone)));
        out.wait(STEP, WaitReason::RemovingMembers, message);
    }
    let lingering = facts.released.iter().filter(|member| gone.iter().all(|other| other.id != member.id));
    let (stuck, going): (Vec<&Member>, Vec<&Member>) =
        lingering.partition(|member| health::stuck(facts, member).is_some());
    for (members, reason) in [(going, WaitReason::RemovingMembers), (stuck, WaitReason::DeletingMembers)] {
        if !members.is_empty() {
            out.wait(STEP, reason, format!("deleting the pods and claims of {}", list(ids(&members))));
        }
    }
}
