//! Starts a restore once, and follows it.

use super::{Planner, backup};
use crate::backup::desired;
use crate::cluster::resources::inputs_digest;
use crate::fdb::backup::RestoreState;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{RestoreRequest, Task};
use crate::reconcile::WaitReason;

const STEP: Step = Step::Restore;

pub fn plan(planner: &mut Planner, request: &RestoreRequest) {
    let Some(progress) = planner.progress() else { return };
    let (job, restore) = (planner.job, &progress.restore);
    let mut state = restore.state;
    if state == RestoreState::Uninitialized && job.restore.running == Some(true) {
        // The database that ran the restore is gone, and nobody has asked for a restore into this one.
        state = RestoreState::Aborted;
    } else if state == RestoreState::Uninitialized {
        state = start(planner, request);
    } else if state.is_under_way() {
        follow(planner, request);
        if let Some(words) = &restore.error {
            let problem = Problem::new(STEP, Reason::RestoreFailing, format!("the agents say: {words}"));
            planner.problem(problem.help("They try again. Deleting this resource aborts the restore."));
        }
        if progress.backup.is_paused {
            let who = backup::who_pauses(planner).map_or("`fdbbackup pause`".into(), |job| job.id.to_string());
            planner.problem(
                Problem::new(STEP, Reason::BackupConflict, format!("{who} has paused all agents of the database"))
                    .help("Resume them."),
            );
        }
    }
    planner.plan.seen.restore_state = Some(state);
    planner.plan.problems.extend(ending(state));
}

fn start(planner: &mut Planner, request: &RestoreRequest) -> RestoreState {
    let task = Task::Restore(request.clone());
    let was_refused =
        planner.failure_of(&task).is_some_and(|(problem, _)| problem.reason == Reason::DestinationNotEmpty);
    if was_refused {
        return RestoreState::Refused;
    }
    // A restore locks the database, so it starts only with the finalizer that lets a deletion abort it.
    if planner.job.has_finalizer() {
        planner.run(task, WaitReason::Restoring);
    } else {
        planner.set_finalizer(true);
        planner.wait(STEP, WaitReason::Preparing, "setting the finalizer");
    }
    RestoreState::Uninitialized
}

fn follow(planner: &mut Planner, request: &RestoreRequest) {
    planner.set_finalizer(true);
    let digest = inputs_digest((desired::container(planner.job), request));
    let started_with = planner.job.restore.request_digest.clone().unwrap_or(digest.clone());
    if started_with != digest {
        let problem = Problem::new(
            STEP,
            Reason::ChangeNotApplied,
            "the restore has begun, with another backup, version or ranges",
        );
        planner.problem(
            problem.field("spec").help("Undo the edit, or delete this resource, clear the database and start again."),
        );
    }
    planner.plan.seen.request_digest = Some(started_with);
    planner.wait(STEP, WaitReason::Restoring, "the database is locked until the restore ends");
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
