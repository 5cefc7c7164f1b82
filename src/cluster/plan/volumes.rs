//! The claims. An empty one never stands in for data that the database still needs.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::failures::GIVING_UP;
use super::growth::{self, Fit};
use super::pods::marking;
use super::{Pass, retention};
use crate::cluster::action::Write;
use crate::cluster::member::{Member, claim_name};
use crate::cluster::record::Phase;
use crate::cluster::resources::claim;
use crate::fdb::{DataState, DatabaseStatus};
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::CreateVolumes;

fn report(pass: &mut Pass, member: &Member, reason: Reason, cause: &str, help: &str) {
    let problem = Problem::new(STEP, reason, cause).help(help);
    pass.problem(pass.at(problem, "PersistentVolumeClaim", &claim_name(&member.pod_name)));
}

pub fn has_own_claim(pass: &Pass, member: &Member) -> bool {
    member.claim.is_some_and(|claim| pass.record.marks(&claim.metadata))
}

/// Records which members have had a volume, and warns of one that is about to go.
pub fn watch(pass: &mut Pass) {
    for member in pass.members.clone().iter().filter(|member| member.claim.is_some()) {
        if pass.record.phase == Phase::Configured {
            pass.next.entry(member).into_iter().for_each(|entry| entry.has_volume = true);
        }
        if member.claim_is_being_deleted() && pass.record.has_started() {
            let volume = member.claim.and_then(|claim| pass.snapshot.volume_of(claim));
            let help = match volume.filter(|volume| pass.record.marks(&volume.metadata)) {
                Some(_) => format!(
                    "Its volume is retained. When the database can spare it, delete pod {}, and then run {}.",
                    member.pod_name,
                    retention::recover_command(pass.names)
                ),
                None => "To keep the data, set its PersistentVolume's reclaim policy to Retain now. \
                         Then delete the pod yourself: the operator will not."
                    .into(),
            };
            report(pass, member, Reason::VolumeBeingDeleted, "it has been deleted, and goes when its pod does", &help);
        }
        if let Some(earlier) = member.problem(Reason::VolumeEmpty).and_then(|_| retention::earlier_volume(pass, member))
        {
            let cause = format!(
                "its volume is empty, and the earlier one, {}, is retained",
                kube::ResourceExt::name_any(earlier)
            );
            let help =
                format!("Delete the claim and its pod, and then run {}.", retention::recover_command(pass.names));
            report(pass, member, Reason::VolumesReleased, &cause, &help);
        }
        if member.problem(Reason::VolumeEmpty).is_some() && member.stays() && can_be_spared(pass, member) {
            let cause = format!("it is empty, and the database works without it, so member {} starts on it", member.id);
            start_afresh(pass, member, &cause);
        }
    }
}

/// Claims of members that were forgotten before any process had run. One with no volume holds nothing.
pub fn delete_strays(pass: &mut Pass) {
    let claimed: BTreeSet<String> =
        pass.members.iter().chain(&*pass.released).map(|member| claim_name(&member.pod_name)).collect();
    for (_, stray) in pass.snapshot.claims.iter().filter(|(name, _)| !claimed.contains(*name)) {
        if pass.record.marks(&stray.metadata) && !claim::is_bound(stray) && stray.metadata.deletion_timestamp.is_none()
        {
            pass.write(STEP, Write::delete(stray).if_unchanged(stray));
        }
    }
}

/// Empty volumes under the old connection string would give a cluster that never comes up, and no word of why.
pub fn all_are_gone(pass: &mut Pass) -> bool {
    let gone = pass.record.phase == Phase::Configured && pass.snapshot.claims.is_empty();
    if gone {
        let problem = Problem::new(STEP, Reason::VolumesMissing, "it records a database, but none of its claims exist");
        let help = format!(
            "{} To start an empty database instead, delete this ConfigMap, and discard any retained volumes.",
            how_to_restore(pass)
        );
        pass.problem(pass.at(problem, "ConfigMap", &pass.names.record()).help(help));
    }
    gone
}

/// Returns whether a pod may use the member's claim.
pub fn ensure(pass: &mut Pass, member: &Member) -> bool {
    let Some(claim) = member.claim else {
        if !member.has_volume || member.stays() && may_replace_lost(pass, member) {
            pass.write(STEP, Write::put(&claim::build(&pass.stamp, pass.desired, member)));
        }
        return false;
    };
    if !has_own_claim(pass, member) {
        let help = "Restore that database's record, or delete the claim and lose its data.";
        report(pass, member, Reason::ForeignData, "it was made for another database of this name", help);
        return false;
    }
    // Before any process has run, a claim that has no volume has nothing to lose.
    if !pass.record.has_started() && !claim::is_bound(claim) && growth::fit(pass, member) == Fit::Never {
        if !member.claim_is_being_deleted() {
            let delete = Write::delete(claim).if_unchanged(claim);
            pass.write(STEP, member.pod.into_iter().fold(delete, |first, pod| first.then(Write::delete(pod))));
        }
        return false;
    }
    if let Some(write) = marking(claim, &claim::marks(&pass.stamp, pass.desired, member)) {
        pass.write(STEP, write);
    }
    !member.claim_is_being_deleted()
}

fn how_to_restore(pass: &Pass) -> String {
    match retention::released(pass.snapshot).next() {
        Some(_) => format!("Run {}, which makes claims for retained volumes.", retention::recover_command(pass.names)),
        None => "Restore what is missing, on the old volumes and with the old labels.".into(),
    }
}

/// Only once the database has given up on its volume, and reports no data as missing. An empty
/// coordinator would count towards a quorum that it cannot help, so that role must move first.
fn can_be_spared(pass: &mut Pass, member: &Member) -> bool {
    let has_copies = |live: &DatabaseStatus| {
        live.keeps_copies() == Some(true) && !matches!(live.data, DataState::MissingData | DataState::Unknown)
    };
    pass.missing_since(member).is_some_and(|since| pass.has_lasted(since, GIVING_UP))
        && pass.live().is_some_and(has_copies)
        && !pass.is_coordinator(member)
}

/// Its agent then no longer expects data on the volume.
fn start_afresh(pass: &mut Pass, member: &Member, cause: &str) {
    pass.next.entry(member).into_iter().for_each(|entry| entry.has_joined = false);
    report(pass, member, Reason::Recreated, cause, "The database copies the data again.");
}

fn may_replace_lost(pass: &mut Pass, member: &Member) -> bool {
    let is_spared = can_be_spared(pass, member);
    if is_spared {
        let cause = format!("it is gone, and the database works without it, so member {} gets an empty one", member.id);
        start_afresh(pass, member, &cause);
    } else {
        let cause = format!("the volume of member {} is gone, and the database may need what it held", member.id);
        let wait = "Or wait: if the database can do without it, the member gets an empty one.";
        report(pass, member, Reason::VolumesMissing, &cause, &format!("{} {wait}", how_to_restore(pass)));
    }
    is_spared
}

/// How long the database goes without a member before it is replaced. A coordinator whose volume is empty will not
/// come back, and only a successor may be able to take its role.
pub fn failure_time(pass: &Pass, member: &Member) -> SignedDuration {
    let usual = pass.desired.automation.failure_time;
    if member.problem(Reason::VolumeEmpty).is_some() && pass.is_coordinator(member) {
        usual.min(GIVING_UP)
    } else {
        usual
    }
}
