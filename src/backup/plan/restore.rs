//! Starts a restore once, and follows it.

use super::{Facts, Output, backup};
use crate::backup::desired;
use crate::cluster::resources::inputs_digest;
use crate::fdb::backup::RestoreState;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{RestoreRequest, Task};
use crate::reconcile::WaitReason;

const STEP: Step = Step::Restore;

pub fn plan(facts: &Facts, out: &mut Output, request: &RestoreRequest) {
    let Some(progress) = facts.progress(out) else { return };
    let (job, restore) = (facts.job, &progress.restore);
    let mut state = restore.state;
    if state == RestoreState::Uninitialized && job.restore.running == Some(true) {
        // The database that ran the restore is gone, and nobody has asked for a restore into this one.
        state = RestoreState::Aborted;
    } else if state == RestoreState::Uninitialized {
        state = start(facts, out, request);
    } else if state.is_under_way() {
        follow(facts, out, request);
        if let Some(words) = &restore.error {
            let problem = Problem::new(STEP, Reason::RestoreFailing, format!("the agents say: {words}"));
            out.problem(problem.help("They try again. Deleting this resource aborts the restore."));
        }
        if progress.backup.is_paused {
            let who = backup::who_pauses(facts).map_or("`fdbbackup pause`".into(), |job| job.id.to_string());
            out.problem(
                Problem::new(STEP, Reason::BackupConflict, format!("{who} has paused all agents of the database"))
                    .help("Resume them."),
            );
        }
    }
    out.see(|seen| seen.restore_state = Some(state));
    out.problems(ending(state));
}

fn start(facts: &Facts, out: &mut Output, request: &RestoreRequest) -> RestoreState {
    let task = Task::Restore(request.clone());
    let was_refused = facts.failure_of(&task).is_some_and(|(problem, _)| problem.reason == Reason::DestinationNotEmpty);
    if was_refused {
        return RestoreState::Refused;
    }
    // A restore locks the database, so it starts only with the finalizer that lets a deletion abort it.
    if facts.job.has_finalizer() {
        facts.run(out, task, WaitReason::Restoring);
    } else {
        out.set_finalizer(true);
        out.wait(STEP, WaitReason::Preparing, "setting the finalizer");
    }
    RestoreState::Uninitialized
}

fn follow(facts: &Facts, out: &mut Output, request: &RestoreRequest) {
    out.set_finalizer(true);
    let digest = inputs_digest((desired::container(facts.job), request));
    let started_with = facts.job.restore.request_digest.clone().unwrap_or(digest.clone());
    if started_with != digest {
        let cause = "the restore has begun, with another backup, version or ranges";
        let help = "Undo the edit, or delete this resource, clear the database and start again.";
        out.problem(Problem::new(STEP, Reason::ChangeNotApplied, cause).field("spec").help(help));
    }
    out.see(|seen| seen.request_digest = Some(started_with.clone()));
    out.wait(STEP, WaitReason::Restoring, "the database is locked until the restore ends");
}

/// Why a restore that has ended did not complete.
pub fn ending(state: RestoreState) -> Option<Problem> {
    let (problem, help) = match state {
        RestoreState::Refused => (
            Problem::new(STEP, Reason::DestinationNotEmpty, "the destination has keys where the restore would write")
                .field("spec.destinationClusterName"),
            "Nothing was changed. Name an empty cluster or empty keyRanges; or clear the keys, \
             and delete and create this resource again, which is harmless.",
        ),
        RestoreState::Aborted => (
            Problem::new(STEP, Reason::RestoreAborted, "it was aborted, or its database was replaced"),
            "Whatever it wrote is not consistent. Clear the database, and create the restore again.",
        ),
        _ => return None,
    };
    Some(problem.help(help))
}
