//! Starts a restore once, and follows it.

use super::{Pass, backup};
use crate::backup::desired;
use crate::cluster::resources::inputs_digest;
use crate::fdb::backup::RestoreState;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{RestoreRequest, Task};
use crate::reconcile::WaitReason;

const STEP: Step = Step::Restore;

pub fn plan(pass: &mut Pass, request: &RestoreRequest) {
    let Some(progress) = pass.progress() else { return };
    let (job, restore) = (pass.job, &progress.restore);
    let mut state = restore.state;
    if state == RestoreState::Uninitialized && job.restore.running == Some(true) {
        // The database that had it is gone, and nobody has asked for it in this one.
        state = RestoreState::Aborted;
    } else if state == RestoreState::Uninitialized {
        state = start(pass, request);
    } else if state.is_under_way() {
        follow(pass, request);
        if let Some(words) = &restore.error {
            let problem = Problem::new(STEP, Reason::RestoreFailing, format!("the agents say: {words}"));
            pass.problem(problem.help("They try again. Deleting this resource aborts the restore."));
        }
        if progress.backup.is_paused {
            let who = backup::who_pauses(pass).map_or("`fdbbackup pause`".into(), |job| job.id.to_string());
            pass.problem(
                Problem::new(STEP, Reason::BackupConflict, format!("{who} has paused all agents of the database"))
                    .help("Resume them."),
            );
        }
    }
    pass.plan.seen.restore_state = Some(state);
    pass.plan.problems.extend(ending(state));
}

fn start(pass: &mut Pass, request: &RestoreRequest) -> RestoreState {
    let task = Task::Restore(request.clone());
    let was_refused = pass.failure_of(&task).is_some_and(|(problem, _)| problem.reason == Reason::DestinationNotEmpty);
    if was_refused {
        return RestoreState::Refused;
    }
    // It locks the database, so deleting the resource must be able to end it.
    if pass.job.has_finalizer() {
        pass.run(task, WaitReason::Restoring);
    } else {
        pass.set_finalizer(true);
        pass.wait(STEP, WaitReason::Preparing, "setting the finalizer");
    }
    RestoreState::Uninitialized
}

fn follow(pass: &mut Pass, request: &RestoreRequest) {
    pass.set_finalizer(true);
    let digest = inputs_digest((desired::container(pass.job), request));
    let started_with = pass.job.restore.request_digest.clone().unwrap_or(digest.clone());
    if started_with != digest {
        let problem = Problem::new(
            STEP,
            Reason::ChangeNotApplied,
            "the restore has begun, with another backup, version or ranges",
        );
        pass.problem(
            problem.field("spec").help("Undo the edit, or delete this resource, clear the database and start again."),
        );
    }
    pass.plan.seen.request_digest = Some(started_with);
    pass.wait(STEP, WaitReason::Restoring, "the database is locked until the restore ends");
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
