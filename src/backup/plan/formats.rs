//! Keeps files of two encryption formats out of one place, when an upgrade changes the format.
//!
//! Any backup agent takes any task of its database. So all are held until the encrypted backup has been ended, and it
//! then goes on in a new part.

use super::{Facts, Output};
use crate::backup::desired;
use crate::backup::job::{Job, Kind};
use crate::fdb::Version;
use crate::fdb::backup::{Format, Location, Run};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::Task;
use crate::reconcile::WaitReason;

/// Returns whether no `backup_agent` of `version` may run, as it would spoil or misread a job's files.
pub fn hold_agents(facts: &Facts, out: &mut Output, version: Version) -> bool {
    let unsuited = |job: &'_ Job| job.format().filter(|format| job.is_under_way() && !format.suits(version));
    let mut jobs = [facts.job].into_iter().chain(facts.snapshot.siblings());
    let Some((job, format)) = jobs.find_map(|job| Some((job, unsuited(job)?))) else {
        return hold_earlier_pods(facts, out);
    };
    let cause = format!("the agents are held, as {} has files that {version} is not known to read", job.id);
    match job.id.kind {
        Kind::Backup => out.wait(Step::RunBackupAgents, WaitReason::ChangingBackup, cause),
        Kind::Restore => {
            let help = format!("Abort that restore, and restore into a cluster of version {}.", format.readers());
            out.problem(Problem::new(Step::RunBackupAgents, Reason::EncryptionFormatDiffers, cause).help(help));
        }
    }
    true
}

/// An agent of release 0.1.0 would go on with the previous version's programs, so a hold lasts until its pod is gone.
fn hold_earlier_pods(facts: &Facts, out: &mut Output) -> bool {
    let is_held = was_held(facts) && has_earlier_agent(facts);
    if is_held {
        out.wait(
            Step::RunBackupAgents,
            WaitReason::WaitingForPods,
            "the agents are held until their pods are replaced",
        );
    }
    is_held
}

/// Whether the stored orders hold the job's agents.
pub fn was_held(facts: &Facts) -> bool {
    facts.job.has_agents() && facts.orders.is_some_and(|orders| !orders.work.runs_agent)
}

pub fn has_earlier_agent(facts: &Facts) -> bool {
    facts.snapshot.reports().any(|(_, report)| !report.knows_parts)
}

/// The format in which the cluster's present version reads and writes the job's files, if the job has a key.
pub fn present(facts: &Facts) -> Option<Format> {
    let orders = facts.orders?;
    orders.work.store.as_ref()?.encryption.as_ref().map(|_| Format::of(orders.database.version))
}

/// Notes how the job's own backup is encrypted.
fn of_run(facts: &Facts, out: &mut Output, run: &Run) -> Option<Format> {
    let orders = facts.orders?;
    let is_ordered = orders.work.store.as_ref().is_some_and(|store| store.location.container() == run.container);
    let report =
        facts.leader.map(|(_, report)| report).filter(|report| is_ordered && report.orders == orders.generation);
    let noted = facts.job.format().filter(|_| facts.job.backup.destination.as_ref() == Some(&run.container));
    // An agent that has not looked since the start, or is of an earlier release, reports none.
    let assumed = || present(facts).filter(|_| is_ordered && run.is_under_way());
    let format = report.and_then(|report| report.format).or(noted).or_else(assumed);
    out.see(|seen| seen.format = format);
    format
}

/// Returns whether the cluster's version cannot add to this backup, and if so ends it.
pub fn end_if_unsuited(facts: &Facts, out: &mut Output, run: &Run) -> bool {
    let format = of_run(facts, out, run);
    let is_unsuited = format.zip(facts.orders).is_some_and(|(format, orders)| !format.suits(orders.database.version));
    if is_unsuited && run.is_under_way() {
        facts.run(out, Task::Abort(run.id.clone()), WaitReason::ChangingBackup);
    }
    is_unsuited
}

/// Ends a backup that the cluster's version cannot add to, and then moves on to the next part if `goes_on`.
///
/// Returns whether that is under way, in which case nothing else may be done.
pub fn leave_part(facts: &Facts, out: &mut Output, run: &Run, location: &Location, goes_on: bool) -> bool {
    end_if_unsuited(facts, out, run)
        && (run.is_under_way()
            || goes_on && run.container == location.container() && move_to(out, &location.next_part()))
}

/// A resource that was created again has lost its status, but the database still knows the part. Returns whether the
/// job moves there.
pub fn find_part(facts: &Facts, out: &mut Output, latest: Option<&Run>, location: &Location) -> bool {
    let part =
        latest.filter(|_| facts.job.backup.destination.is_none()).and_then(|run| location.later_part(&run.container));
    part.is_some_and(|part| move_to(out, &part))
}

fn move_to(out: &mut Output, part: &Location) -> bool {
    out.see(|seen| seen.continued_in = Some(part.container()));
    out.wait(Step::ChangeBackup, WaitReason::ChangingBackup, format!("the backup goes on in {}", part.name));
    true
}

pub fn is_continuation(job: &Job) -> bool {
    desired::named_location(job).map(|named| named.container()) != desired::container(job)
}

/// Warns while a new part cannot be restored yet.
pub fn explain_part(facts: &Facts, out: &mut Output, own: Option<&Run>, location: &Location) {
    let has_begun = own.filter(|run| run.container == location.container());
    let is_awaited = has_begun.is_none_or(|run| run.is_under_way() && run.restorable.is_none());
    let Some(previous) = location.previous_part().filter(|_| is_continuation(facts.job) && is_awaited) else { return };
    let cause =
        format!("the cluster's new version encrypts in another format, so the backup goes on in {}", location.name);
    let help = format!(
        "Until its first snapshot is complete, only the points in {} can be restored, by the earlier version.",
        previous.name
    );
    out.problem(Problem::new(Step::CheckBackup, Reason::BackupContinued, cause).help(help));
}
