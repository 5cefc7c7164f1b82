//! What deleting a job (a backup or a restore) does: a backup follows its deletion policy, and a restore is finished.

use super::{Facts, Output, backup, formats, keep_agents, restore};
use crate::api::backup::BackupDeletionPolicy;
use crate::backup::desired;
use crate::backup::job::{Job, Kind};
use crate::backup::scratch::ABORT_ANNOTATION;
use crate::cluster::names::annotation;
use crate::problem::Step;
use crate::protocol::backup::Task;
use crate::reconcile::WaitReason;

fn policy(job: &Job) -> BackupDeletionPolicy {
    let managed = job.backup_spec().filter(|_| !job.is_unmanaged());
    managed.map_or(BackupDeletionPolicy::Noop, |spec| spec.deletion_policy.unwrap_or(BackupDeletionPolicy::Stop))
}

/// Whether the deletion policy needs a finalizer. Always false for a restore, so ask only of one that has ended.
pub fn needs_finalizer(job: &Job) -> bool {
    match policy(job) {
        BackupDeletionPolicy::Noop => false,
        BackupDeletionPolicy::Stop => !job.is_finished(),
        BackupDeletionPolicy::Cleanup => true,
    }
}

pub fn is_erasing(job: &Job) -> bool {
    job.is_being_deleted() && policy(job) == BackupDeletionPolicy::Cleanup
}

pub fn plan(facts: &Facts, out: &mut Output) {
    if !facts.job.has_finalizer() {
        return;
    }
    let is_done = match facts.job.id.kind {
        // Its agents are gone for good. If the database is recovered, the cluster reports what was left running.
        _ if facts.snapshot.is_namespace_terminating => true,
        Kind::Backup => end_backup(facts, out),
        Kind::Restore => end_restore(facts, out),
    };
    if is_done {
        return out.release();
    }
    let way_out = match facts.job.id.kind {
        Kind::Backup => "set spec.deletionPolicy to noop, which leaves the backup running".into(),
        Kind::Restore => format!("annotate it with {ABORT_ANNOTATION}=true, which unlocks a half-written database"),
    };
    out.wait(
        Step::DeleteBackup,
        WaitReason::Deleting,
        format!("the resource stays until its agents have done their part; to skip that, {way_out}"),
    );
}

fn end_restore(facts: &Facts, out: &mut Output) -> bool {
    if facts.job.is_finished() || facts.snapshot.cluster.is_none() {
        return true;
    }
    let facts = &keep_agents(facts, out);
    let Some(progress) = facts.progress(out) else { return false };
    if progress.restore.state.is_under_way() {
        restore::watch(facts, out, progress);
        if annotation(&facts.job.metadata, ABORT_ANNOTATION) == Some("true") {
            facts.run(out, Task::AbortRestore, WaitReason::Deleting);
        }
    }
    !progress.restore.state.is_under_way() && facts.is_idle()
}

fn end_backup(facts: &Facts, out: &mut Output) -> bool {
    let job = facts.job;
    // Another resource has taken the same backup over, as when one is renamed.
    let is_heir = |other: &Job| !other.is_being_deleted() && (other.runs_tag_of(job) || other.is_under_way());
    let has_heir = backup::sharing_files(facts, Kind::Backup).any(is_heir);
    if !needs_finalizer(job) || has_heir {
        return true;
    }
    let may_run = facts.snapshot.cluster.is_some() && !job.is_finished();
    let wants_erasing = is_erasing(job);
    // Never erase a location that the spec merely names: it may hold another database's backup.
    let container = desired::container(job);
    let mut wrote_there = container.is_some() && job.backup.destination == container;
    if !(may_run || wants_erasing && wrote_there) {
        return true;
    }
    let facts = &keep_agents(facts, out);
    if may_run {
        let Some(progress) = facts.progress(out) else { return false };
        let own = backup::own_run(facts, progress);
        // Keep the phase current: while this backup is under way, the other jobs' agents keep its store's secrets.
        out.see(|seen| seen.phase = own.map(|run| backup::phase_of(progress, run)));
        wrote_there |= own.is_some_and(|run| Some(&run.container) == container.as_ref());
        if own.is_some_and(|run| formats::end_if_unsuited(facts, out, run) && run.is_under_way()) {
            return false;
        }
        // Resume first, so that the changes since the pause reach the store.
        if progress.backup.is_paused && backup::who_pauses(facts).is_none() {
            facts.run(out, Task::Resume, WaitReason::Deleting);
            return false;
        }
        if let Some(run) = own.filter(|run| run.is_under_way()) {
            let end = if wants_erasing || run.restorable.is_none() { Task::Abort } else { Task::Stop };
            facts.run(out, end(run.id.clone()), WaitReason::Deleting);
            return false;
        }
    }
    if !(wants_erasing && wrote_there) || facts.has_done(&Task::Erase) {
        return facts.is_idle();
    }
    backup::delete_files(facts, out, Task::Erase, WaitReason::Deleting);
    false
}
