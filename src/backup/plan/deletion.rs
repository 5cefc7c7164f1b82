//! What deleting a job's resource does: a backup follows its policy, and a restore is aborted.

use super::{Pass, backup};
use crate::api::backup::BackupDeletionPolicy;
use crate::backup::desired;
use crate::backup::job::{Job, Kind};
use crate::problem::Step;
use crate::protocol::backup::Task;
use crate::reconcile::WaitReason;

fn policy(job: &Job) -> BackupDeletionPolicy {
    let managed = job.backup_spec().filter(|_| !job.is_unmanaged());
    managed.and_then(|spec| spec.deletion_policy).unwrap_or(BackupDeletionPolicy::Noop)
}

/// For a backup, or a restore that has ended.
pub fn needs_finalizer(job: &Job) -> bool {
    policy(job) != BackupDeletionPolicy::Noop
}

pub fn plan(pass: &mut Pass) {
    if !pass.job.has_finalizer() {
        return;
    }
    let is_done = match pass.job.id.kind {
        Kind::Backup => end_backup(pass),
        Kind::Restore => end_restore(pass),
    };
    if is_done {
        // Whatever was planned for the agents is of no use now.
        pass.plan = Default::default();
        pass.remove_agents(true);
        return pass.set_finalizer(false);
    }
    let way_out = match pass.job.id.kind {
        Kind::Backup => "set spec.deletionPolicy to noop",
        Kind::Restore => "remove the finalizer, which can leave the database locked",
    };
    pass.wait(
        Step::DeleteBackup,
        WaitReason::Deleting,
        format!("the resource stays until its agents have done their part; to skip that, {way_out}"),
    );
}

fn end_restore(pass: &mut Pass) -> bool {
    if pass.job.is_finished() || pass.snapshot.cluster.is_none() {
        return true;
    }
    pass.keep_agents();
    let Some(progress) = pass.progress() else { return false };
    if progress.restore.state.is_under_way() {
        pass.run(Task::AbortRestore, WaitReason::Deleting);
    }
    !progress.restore.state.is_under_way() && is_idle(pass)
}

/// A start that was sent before the deletion may still take effect.
fn is_idle(pass: &Pass) -> bool {
    pass.snapshot.reports().all(|(_, report)| report.busy_with.is_none())
}

fn end_backup(pass: &mut Pass) -> bool {
    let job = pass.job;
    // Another resource has taken the same backup over, as when one is renamed.
    let is_heir = |other: &Job| !other.is_being_deleted() && (other.runs_tag_of(job) || other.is_under_way());
    let has_heir = backup::sharing_files(pass, Kind::Backup).any(is_heir);
    if !needs_finalizer(job) || has_heir {
        return true;
    }
    let may_run = pass.snapshot.cluster.is_some() && !job.is_finished();
    let wants_erasing = policy(job) == BackupDeletionPolicy::Cleanup;
    // Never a place that it only names: that may hold another database's backup.
    let container = desired::container(job);
    let mut wrote_there = container.is_some() && job.backup.destination == container;
    if !(may_run || wants_erasing && wrote_there) {
        return true;
    }
    pass.keep_agents();
    if may_run {
        let Some(progress) = pass.progress() else { return false };
        let own = backup::own_run(pass, progress);
        // While it is under way, the other jobs' agents keep its store.
        pass.plan.seen.phase = own.map(|run| backup::phase_of(progress, run));
        wrote_there |= own.is_some_and(|run| Some(&run.container) == container.as_ref());
        // First, so that the changes since the pause reach the store.
        if progress.backup.is_paused && backup::who_pauses(pass).is_none() {
            pass.run(Task::Resume, WaitReason::Deleting);
            return false;
        }
        if let Some(run) = own.filter(|run| run.is_under_way()) {
            let end = if wants_erasing || run.restorable.is_none() { Task::Abort } else { Task::Stop };
            pass.run(end(run.id.clone()), WaitReason::Deleting);
            return false;
        }
    }
    if !(wants_erasing && wrote_there) || pass.has_done(&Task::Erase) {
        return is_idle(pass);
    }
    match backup::sharing_files(pass, Kind::Restore).next() {
        Some(reader) => pass.wait(
            Step::DeleteBackup,
            WaitReason::Deleting,
            format!("no file is deleted while {} may read it", reader.id),
        ),
        None => pass.run(Task::Erase, WaitReason::Deleting),
    }
    false
}
