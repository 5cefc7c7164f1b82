//! Decides who belongs to the cluster. A member that is marked to leave no longer counts, so its class gets another.

use std::collections::{BTreeMap, BTreeSet};

use super::growth::{self, Fit};
use super::{Clocks, Pass, WaitReason, failures, full_disks, pods};
use crate::cluster::member::{Member, list};
use crate::cluster::record::{Cause, MemberRecord, Origin, Removal, Stage};
use crate::cluster::resources::claim;
use crate::fdb::ProcessClass;
use crate::problem::{Problem, Reason, Step};

type AllClocks = BTreeMap<String, Clocks>;

pub fn plan(pass: &mut Pass, clocks: &AllClocks) {
    let shape = |pass: &Pass| pass.next.members.iter().map(|member| (member.index, member.removal)).collect::<Vec<_>>();
    let before = shape(pass);
    call_off(pass, clocks);
    mark_requested(pass);
    let classes: BTreeSet<ProcessClass> = pass.members.iter().map(|member| member.class).collect();
    classes.into_iter().for_each(|class| mark_surplus(pass, class));
    if pass.record.has_started() {
        mark_outdated(pass);
        mark_for_repair(pass, clocks);
    } else {
        amend_unstarted(pass);
    }
    pass.desired.counts.keys().for_each(|class| fill(pass, *class));
    name_unknown_ids(pass);
    if shape(pass) != before {
        pass.wait(Step::WriteRecord, WaitReason::Preparing, "recording the members");
    }
}

/// Until a process has run, a member with no volume can simply be forgotten.
fn amend_unstarted(pass: &mut Pass) {
    for member in pass.members.clone().iter() {
        let servers = pass.desired.servers_per_pod(member.class);
        let Some(entry) = pass.next.entry(member) else { continue };
        (entry.servers, entry.has_service) = (servers, pass.desired.routing.uses_services);
        entry.service_ip.take_if(|_| !entry.has_service);
        if !entry.stays() && !member.claim.is_some_and(claim::is_bound) {
            pass.next.forget(member);
        }
    }
}

fn fill(pass: &mut Pass, class: ProcessClass) {
    while pass.next.count(class) < pass.desired.count(class) {
        let index = pass.next.last_index.entry(class).or_default();
        let Some(next) = index.checked_add(1) else { return };
        *index = next;
        let bare = MemberRecord::new(class, next, pass.desired.servers_per_pod(class));
        let member = MemberRecord { has_service: pass.desired.routing.uses_services, ..bare };
        // A name that is listed for removal, or excluded, was meant for another.
        let id = pass.next.member_id(&member);
        if request_for(pass, &id).is_none() && !pass.live().is_some_and(|live| live.excluded.contains(&id)) {
            pass.next.members.push(member);
        }
    }
}

/// With a name in both lists, the stronger wish holds.
fn request_for(pass: &Pass, id: &str) -> Option<Cause> {
    let spec = &pass.desired.spec;
    [
        (&spec.process_groups_to_remove_without_exclusion, Cause::RequestedWithoutExclusion),
        (&spec.process_groups_to_remove, Cause::Requested),
    ]
    .into_iter()
    .find_map(|(listed, cause)| listed.iter().flatten().any(|name| name == id).then_some(cause))
}

/// The ID of a member that has gone may stay in a list. Any other that matches none is likely a slip.
fn name_unknown_ids(pass: &mut Pass) {
    let spec = &pass.desired.spec;
    for (field, listed) in [
        ("spec.processGroupsToRemove", &spec.process_groups_to_remove),
        ("spec.processGroupsToRemoveWithoutExclusion", &spec.process_groups_to_remove_without_exclusion),
    ] {
        let was_given = |id: &str| {
            let (class, index) = pass.record.parse_id(id)?;
            Some(index <= *pass.next.last_index.get(&class)?)
        };
        let unknown = list(listed.iter().flatten().filter(|id| was_given(id) != Some(true)));
        if !unknown.is_empty() {
            let problem = Problem::new(
                Step::RemoveMembers,
                Reason::NoSuchMember,
                format!("no member has ever been called {unknown}"),
            );
            pass.problem(
                problem.field(field).help("Use a processGroupID from status.processGroups, not a pod's name."),
            );
        }
    }
}

pub fn is_outdated(pass: &Pass, member: &Member) -> bool {
    member.origin == Some(Origin::Split)
        || member.servers != pass.desired.servers_per_pod(member.class)
        || member.has_service != pass.desired.routing.uses_services
        || *pass.next.prefix_of(member.class, member.index) != pass.next.id_prefix
        || growth::fit(pass, member) == Fit::Never
        || member.has_joined && pods::takes_successor(pass, member)
}

/// The members that stay as of this pass, highest index first. One that is returning must be included first.
fn unmarked<'a>(pass: &mut Pass<'a>) -> Vec<Member<'a>> {
    let members = pass.members.clone();
    members
        .iter()
        .filter(|member| pass.next.entry(member).is_some_and(|entry| entry.removal.is_none()))
        .cloned()
        .collect()
}

fn mark(pass: &mut Pass, member: &Member, cause: Cause) {
    let removal = member.removal.unwrap_or(Removal { cause, since: pass.now, stage: Stage::Marked });
    let stage = if removal.stage == Stage::Returning { Stage::Excluding } else { removal.stage };
    pass.next.set_removal(member, Some(Removal { cause, stage, ..removal }));
}

fn call_off(pass: &mut Pass, clocks: &AllClocks) {
    let members = pass.members.clone();
    let leaving = members.iter().rev().filter(|member| !member.stays());
    for (member, removal) in leaving.filter_map(|member| Some((member, member.removal?))) {
        let Clocks { missing_since, tainted_since } = clocks.get(&member.id).copied().unwrap_or_default();
        // Once its successor works, it goes even if it is well again: a node that comes and goes must not cause churn.
        let is_needed = || pass.awaits_successor(member);
        let still_holds = match removal.cause {
            Cause::Requested | Cause::RequestedWithoutExclusion => request_for(pass, &member.id).is_some(),
            Cause::Outdated => is_outdated(pass, member),
            Cause::ScaledDown => pass.next.count(member.class) >= pass.desired.count(member.class),
            Cause::Failed | Cause::NodeTainted if pass.desired.automation.repairs == 0 => false,
            Cause::Failed => missing_since.is_some() || !member.works() || !is_needed(),
            Cause::NodeTainted => tainted_since.is_some() || !is_needed(),
        };
        match removal.stage {
            _ if still_holds => {}
            // The official operator may have excluded one of its own.
            Stage::Marked if member.origin.is_none() => pass.next.set_removal(member, None),
            _ => pass.next.set_stage(member, Stage::Returning),
        }
    }
}

fn mark_requested(pass: &mut Pass) {
    for member in pass.members.clone().iter() {
        if let Some(cause) = request_for(pass, &member.id) {
            mark(pass, member, cause);
        }
    }
}

/// First those that are of least use, then from the fullest hall and zone, then the highest index.
fn mark_surplus<'a>(pass: &mut Pass<'a>, class: ProcessClass) {
    while pass.next.count(class) > pass.desired.count(class) {
        let members = pass.members.clone();
        let staying = members
            .iter()
            .filter(|member| member.class == class && pass.next.entry(member).is_some_and(|entry| entry.stays()));
        let staying: Vec<&Member> = staying.collect();
        let zones: Vec<String> = staying.iter().map(|member| pass.zone_of(member)).collect();
        let mut crowds = BTreeMap::<&String, usize>::new();
        zones.iter().for_each(|zone| *crowds.entry(zone).or_default() += 1);
        let halls: Vec<&str> = staying.iter().map(|member| pass.hall_of(member)).collect();
        let mut in_hall = BTreeMap::<&str, usize>::new();
        halls.iter().for_each(|hall| *in_hall.entry(hall).or_default() += 1);
        let rank = |((member, zone), hall): &((&&Member<'a>, &String), &&str)| {
            (
                !member.has_joined,
                is_outdated(pass, member),
                !member.works(),
                in_hall.get(**hall).copied(),
                crowds.get(zone).copied(),
                member.index,
            )
        };
        let Some(((member, _), _)) = staying.iter().zip(&zones).zip(&halls).max_by_key(rank) else { return };
        mark(pass, member, Cause::ScaledDown);
    }
}

/// A released member counts while its pod does, as a quota counts it too. One on a lost node may never go.
fn under_way<'a>(pass: &mut Pass<'a>, causes: &[Cause]) -> Vec<Member<'a>> {
    let (members, released) = (pass.members.clone(), pass.released.clone());
    let lingering: Vec<&Member> = released.iter().filter(|member| !super::health::is_stuck(pass, member)).collect();
    let has_cause = |entry: &mut MemberRecord| {
        !entry.stays() && entry.removal.is_some_and(|removal| causes.contains(&removal.cause))
    };
    members.iter().chain(lingering).filter(|member| pass.next.entry(member).is_some_and(has_cause)).cloned().collect()
}

fn mark_outdated(pass: &mut Pass) {
    let most = pass.desired.automation.migrations;
    let mut busy = under_way(pass, &[Cause::Outdated]).iter().filter(|member| member.has_joined).count();
    let mut waiting = Vec::new();
    for member in unmarked(pass).into_iter().filter(|member| is_outdated(pass, member)).collect::<Vec<_>>() {
        let has_turn = busy < most || full_disks::leaves_at_once(pass, &member);
        let can_be_drained =
            pass.live().is_some() || full_disks::is_out_of_space(pass.snapshot) && full_disks::is_low(&member);
        // One that never joined holds nothing, and may be the successor that the others wait for.
        if !member.has_joined && most > 0 || has_turn && can_be_drained {
            busy += usize::from(member.has_joined);
            mark(pass, &member, Cause::Outdated);
        } else {
            waiting.push(member.id);
        }
    }
    if waiting.is_empty() || pass.desired.is_stopped() {
        return;
    }
    let count = waiting.len();
    let what = format!(
        "{count} more to replace for a new template, number of servers, ID prefix, or kind of address or image: {}",
        list(waiting)
    );
    if most == 0 {
        let problem = Problem::new(Step::RemoveMembers, Reason::ChangeNotApplied, what);
        pass.problem(
            problem.field("spec.automationOptions.maxConcurrentReplacements").help("Raise it, or undo the edit."),
        );
    } else {
        pass.wait(Step::ApplyChanges, WaitReason::RemovingMembers, what);
    }
}

fn mark_for_repair(pass: &mut Pass, clocks: &AllClocks) {
    let Some(live) = pass.live().filter(|_| !pass.has_problem(Reason::DnsFailed)) else { return };
    let automation = &pass.desired.automation;
    let clocks_of = |member: &Member| clocks.get(&member.id).copied().unwrap_or_default();
    if pass.members.iter().map(clocks_of).all(|clocks| clocks.missing_since.or(clocks.tainted_since).is_none()) {
        return;
    }
    let zones = |wanted: &dyn Fn(&Member) -> bool| {
        pass.members
            .iter()
            .filter(|member| wanted(member))
            .map(|member| pass.zone_of(member))
            .collect::<BTreeSet<_>>()
            .len()
    };
    let has_refuge =
        zones(&|member| clocks_of(member).tainted_since.is_some()) <= automation.most_tainted_zones(zones(&|_| true));
    let unit = |pass: &Pass, member: &Member| {
        if automation.repairs_by_zone { pass.zone_of(member) } else { member.id.clone() }
    };
    let busy = under_way(pass, &[Cause::Failed, Cause::NodeTainted]);
    let mut busy: BTreeSet<String> =
        busy.iter().filter(|member| !member.is_released()).map(|member| unit(pass, member)).collect();
    for member in unmarked(pass) {
        let Clocks { missing_since, tainted_since } = clocks_of(&member);
        let is_resting = member.class == ProcessClass::Storage && live.maintenance_zone == Some(pass.zone_of(&member));
        let tainted = tainted_since.zip(failures::taint_patience(pass, &member)).filter(|_| has_refuge);
        // The successor of one that never joined would fail in the same way.
        let cause = if member.has_joined
            && !is_resting
            && missing_since.is_some_and(|since| pass.has_lasted(since, super::volumes::failure_time(pass, &member)))
        {
            Cause::Failed
        } else if tainted.is_some_and(|(since, patience)| pass.has_lasted(since, patience)) {
            Cause::NodeTainted
        } else {
            continue;
        };
        if busy.len() < automation.repairs || busy.contains(&unit(pass, &member)) {
            busy.insert(unit(pass, &member));
            mark(pass, &member, cause);
        }
    }
}
