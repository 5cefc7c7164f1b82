//! Takes marked members out: exclude, have the database confirm, delete the pod and then the claim, include.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::coordinators::has_given_clients_time;
use super::tls::TlsState;
use super::{Pass, WaitReason, full_disks, health, placement, record_copy, retention, volumes};
use crate::cluster::action::Write;
use crate::cluster::member::{Member, list};
use crate::cluster::record::{Cause, Stage};
use crate::fdb::admin::Request;
use crate::fdb::{DatabaseStatus, ProcessClass};
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::RemoveMembers;
/// Each is looked up in the database, within one deadline.
const MOST_AT_ONCE: usize = 10;

pub fn plan(pass: &mut Pass, tls: &TlsState) {
    // A member whose mark is changing in this pass waits for the next.
    let all = pass.members.clone();
    let is_settled = |member: &&Member| {
        member.removal.is_some() && pass.next.entry(member).is_some_and(|entry| entry.removal == member.removal)
    };
    let marked: Vec<&Member> = all.iter().filter(is_settled).collect();
    let at = |stage| marked.iter().copied().filter(move |member| member.stage() == Some(stage));

    delete_released(pass, tls);
    let Some(live) = pass.live() else {
        return wait(pass, marked.iter().copied(), "the database is available");
    };
    name_stray_exclusions(pass, live);
    placement::name_lost_zones(pass, live);
    take_back(pass, tls, at(Stage::Returning).collect());
    let (undrained, drained): (Vec<&Member>, Vec<&Member>) =
        at(Stage::Marked).chain(at(Stage::Excluding)).partition(|member| member.skips_draining());
    undrained.iter().for_each(|member| name_irreplaceable(pass, live, member));
    begin_excluding(
        pass,
        live,
        drained.iter().copied().filter(|member| member.stage() == Some(Stage::Marked)).collect(),
    );
    let excluding = || drained.iter().copied().filter(|member| member.stage() == Some(Stage::Excluding));
    // Apart, so that a refusal to shrink does not hold up a repair.
    for cause in Cause::iter() {
        let due = excluding().filter(|member| {
            member.removal.is_some_and(|removal| removal.cause == cause) && !live.excluded.contains(&member.id)
        });
        exclude(pass, tls, live, due.collect());
    }
    release(
        pass,
        tls,
        live,
        excluding().filter(|member| live.excluded.contains(&member.id)).chain(undrained).collect(),
    );
}

fn ids(members: &[&Member]) -> Vec<String> {
    members.iter().map(|member| member.id.clone()).collect()
}

fn wait<'a>(pass: &mut Pass, members: impl IntoIterator<Item = &'a Member<'a>>, until: &str) {
    let ids = list(members.into_iter().map(|member| &member.id));
    if !ids.is_empty() {
        pass.wait(STEP, WaitReason::RemovingMembers, format!("{ids} can go on once {until}"));
    }
}

fn name_stray_exclusions(pass: &mut Pass, live: &DatabaseStatus) {
    let is_stray = |member: &&Member| {
        let was_leaving =
            pass.snapshot.cluster.status.member(&member.id).is_some_and(|group| group.removal_cause.is_some());
        member.removal.is_none() && !was_leaving && live.processes_of(&member.id).any(|process| process.excluded)
    };
    let ids = list(pass.members.iter().filter(is_stray).map(|member| &member.id));
    if !ids.is_empty() {
        let problem = Problem::new(STEP, Reason::MemberExcluded, format!("someone else has excluded {ids}"));
        pass.problem(problem.help("Run `include` in fdbcli, or list them in spec.processGroupsToRemove."));
    }
}

/// The mark stays until status agrees, or the exclusion would be taken for someone else's.
fn take_back(pass: &mut Pass, tls: &TlsState, members: Vec<&Member>) {
    if members.is_empty() {
        return;
    }
    let is_seen = pass.live().is_some_and(|live| members.iter().all(|member| !live.excluded.contains(&member.id)));
    let unmark =
        is_seen.then(|| pass.record_edit(|record| members.iter().for_each(|member| record.set_removal(member, None))));
    pass.ask(STEP, tls, Request::Include(ids(&members)), unmark);
    pass.wait(STEP, WaitReason::RemovingMembers, format!("taking back {}", list(ids(&members))));
}

/// A member that works is drained only as far as its class keeps its strength, so successors come first.
fn begin_excluding(pass: &mut Pass, live: &DatabaseStatus, marked: Vec<&Member>) {
    let members = pass.members.clone();
    let mut spare = BTreeMap::<ProcessClass, usize>::new();
    for member in marked {
        let peers = || members.iter().filter(|peer| peer.class == member.class);
        let spare = spare.entry(member.class).or_insert_with(|| {
            let counts =
                |peer: &&Member| peer.stage() != Some(Stage::Excluding) && !peer.skips_draining() && peer.serves(live);
            // One that has joined and is down is not waited for: it may be next to be replaced.
            let down = peers().filter(|peer| peer.stays() && peer.has_joined && !peer.is_listed(live)).count();
            (peers().filter(counts).count() + down).saturating_sub(pass.desired.count(member.class))
        });
        let newcomers: Vec<&Member> = peers()
            .filter(|peer| peer.stays() && !(peer.has_joined && (peer.serves(live) || !peer.is_listed(live))))
            .collect();
        let is_unasked =
            member.removal.is_some_and(|removal| matches!(removal.cause, Cause::Failed | Cause::NodeTainted));
        if is_unasked && pass.has_problem(Reason::DnsFailed) {
            wait(pass, [member], "DNS works");
        } else if newcomers.is_empty()
            || !member.has_joined
            || !member.works() && !is_unasked
            || member.serves(live) && *spare > 0 && !full_disks::leaves_at_once(pass, member)
        {
            *spare = spare.saturating_sub(member.serves(live).into());
            pass.next.set_stage(member, Stage::Excluding);
            wait(pass, [member], "it is excluded");
        } else {
            wait(pass, [member], &format!("{} has joined", list(ids(&newcomers))));
        }
    }
}

fn exclude(pass: &mut Pass, tls: &TlsState, live: &DatabaseStatus, members: Vec<&Member>) {
    let ids = ids(&members);
    if ids.is_empty() {
        return;
    }
    let check = placement::check_can_replace(pass, live, &members);
    match &check {
        Ok(()) => pass.ask(STEP, tls, Request::Exclude(ids.clone()), None),
        Err(shortfall) => name_shortfall(pass, &ids, shortfall),
    }
    let obstacle = check.err().map(|shortfall| format!(", but {shortfall}")).unwrap_or_default();
    pass.wait(STEP, WaitReason::RemovingMembers, format!("excluding {}{obstacle}", list(ids)));
}

fn name_shortfall(pass: &mut Pass, ids: &[String], shortfall: &str) {
    // One that has been taken back counts again only once status shows it.
    let is_excluded = |member: &Member| pass.live().is_some_and(|live| live.excluded.contains(&member.id));
    let is_returning = pass
        .members
        .iter()
        .any(|member| member.stage() == Some(Stage::Returning) || member.stays() && is_excluded(member));
    let is_known = pass.live().is_some_and(|live| live.check_lists_processes().is_ok());
    if is_known && !is_returning && !pass.is_waiting(&[WaitReason::Reconfiguring]) {
        let problem = Problem::new(STEP, Reason::NotEnoughFaultDomains, format!("without {}, {shortfall}", list(ids)));
        pass.problem(problem.help(
            "Undo the edit, or have members in more zones: raise a count, or add a node. To have a successor placed anew, list it in spec.processGroupsToRemove.",
        ));
    }
}

/// An undrained member is kept for as long as its zone is needed. Once no successor is on its way, that is for good.
fn name_irreplaceable(pass: &mut Pass, live: &DatabaseStatus, member: &Member) {
    let is_kept = pass.is_coordinator(member) || member.class.holds_data() && member.works();
    let ids = std::slice::from_ref(&member.id);
    if is_kept
        && !pass.next.is_growing()
        && let Err(shortfall) = live.check_can_do_without(ids)
    {
        name_shortfall(pass, ids, &shortfall);
    }
}

fn confirmation(pass: &Pass, members: &[&Member]) -> Request {
    let coordinators = pass.record.connection_string.as_ref().map(|string| string.id.clone()).unwrap_or_default();
    Request::CheckRemovable {
        members: members.iter().map(|member| (member.id.clone(), member.host.clone())).collect(),
        coordinators,
        drained: !members.iter().any(|member| member.skips_draining()),
    }
}

/// Once a pass, as it takes a write to the record. Drained members go together: they hold nothing, and for some
/// seconds after each has gone the database's status is incomplete.
fn release(pass: &mut Pass, tls: &TlsState, live: &DatabaseStatus, members: Vec<&Member>) {
    let still_stores = |member: &&Member| {
        !member.skips_draining() && live.processes_of(&member.id).any(|process| process.storage_servers > 0)
    };
    // The database would confirm none of them before that.
    let is_draining = members.iter().any(still_stores);
    let (mut waiting, mut due) = (BTreeMap::<String, Vec<&Member>>::new(), Vec::new());
    for member in members {
        let others = (is_draining && !member.skips_draining()).then(|| "the others that leave are drained too".into());
        let until = why_not_yet(pass, live, member).or(others).unwrap_or_else(|| {
            due.push(member);
            "the database has confirmed it".into()
        });
        waiting.entry(until).or_default().push(member);
    }
    due.truncate(due.iter().take_while(|member| !member.skips_draining()).count().clamp(1, MOST_AT_ONCE));
    if !due.is_empty() {
        let released = pass
            .record_edit(|record| due.iter().for_each(|member| record.set_stage(member, Stage::Released(pass.now))));
        // While the check is fresh: one that goes undrained takes its zone's copies with it.
        let deletions = due.iter().filter_map(|member| member.live_pod()).map(Write::delete);
        pass.ask(STEP, tls, confirmation(pass, &due), Some(deletions.fold(released, Write::then)));
    }
    waiting.into_iter().for_each(|(until, members)| wait(pass, members, &until));
}

fn why_not_yet(pass: &mut Pass, live: &DatabaseStatus, member: &Member) -> Option<String> {
    let holds_foreign_data = member
        .report()
        .is_some_and(|report| report.problems.iter().any(|problem| problem.reason == Reason::ForeignData));
    let until = if !pass.desired.automation.may_remove {
        "automationOptions.removalMode is no longer None"
    } else if holds_foreign_data {
        "you have taken away its claim, whose data is another database's"
    } else if member.skips_draining() && member.works() && pass.is_coordinator(member) {
        "its successor has joined and the coordinators have moved"
    } else if pass.is_coordinator(member)
        || live.connection_string != pass.record.connection_string
        || !record_copy::is_current(pass)
    {
        "the coordinators have moved"
    } else if !has_given_clients_time(pass, member) {
        "applications have had time to learn the new coordinators"
    } else if !member.skips_draining() {
        return live.check_idle(&member.id).err().map(|_| "the data and roles have moved".into());
    } else if member.class.holds_data() && member.works() {
        let is_due = |other: &Member| other.has_joined || other.stays() && other.class == member.class;
        let others_serve = pass.members.iter().all(|other| other.serves(live) || !is_due(other));
        if others_serve && pass.hidden_danger().is_none() && pass.record.roll.is_none() {
            return live.check_can_drop(&member.id).err().map(|why| format!("it can be spared; for now {why}"));
        }
        "its successor and the other members serve, with every copy"
    } else {
        return None;
    };
    Some(until.into())
}

fn delete_released(pass: &mut Pass, tls: &TlsState) {
    let released = pass.released.clone();
    let mut gone = Vec::new();
    for member in released.iter() {
        let claim = member.claim.filter(|_| volumes::has_own_claim(pass, member));
        if let Some(pod) = member.pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            pass.write(STEP, Write::delete(pod));
        } else if let Some(claim) = claim.filter(|_| !member.claim_is_being_deleted()) {
            // Confirmed once more, now that nothing can be written to it: someone may have included it meanwhile.
            match pass.live() {
                Some(live) if !member.skips_draining() && !live.excluded.contains(&member.id) => {
                    pass.ask(STEP, tls, Request::Exclude(vec![member.id.clone()]), None);
                }
                Some(_) => pass.ask(
                    STEP,
                    tls,
                    confirmation(pass, &[member]),
                    Some(retention::delete_claim(pass.snapshot, pass.record, claim)),
                ),
                None => {}
            }
        } else if member.pod.is_none() && claim.is_none() {
            gone.push(member);
        }
        health::check_stuck(pass, member);
    }
    if !gone.is_empty() && pass.live().is_some() {
        let forget = pass.record_edit(|record| gone.iter().for_each(|member| record.forget(member)));
        pass.ask(STEP, tls, Request::Forget(ids(&gone)), Some(forget));
    }
    if !gone.is_empty() {
        pass.wait(
            STEP,
            WaitReason::RemovingMembers,
            format!("waiting for the database to let go of {}", list(ids(&gone))),
        );
    }
    let lingering = released.iter().filter(|member| gone.iter().all(|other| other.id != member.id));
    let (stuck, going): (Vec<&Member>, Vec<&Member>) = lingering.partition(|member| health::is_stuck(pass, member));
    for (members, reason) in [(going, WaitReason::RemovingMembers), (stuck, WaitReason::DeletingMembers)] {
        if !members.is_empty() {
            pass.wait(STEP, reason, format!("deleting the pods and claims of {}", list(ids(&members))));
        }
    }
}
