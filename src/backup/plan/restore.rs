//! Starts a restore once, and follows it. The database remembers it by its tag, even if the resource is created again.

use jiff::SignedDuration;

use super::{Facts, Output, backup, formats};
use crate::backup::desired;
use crate::backup::job::Job;
use crate::cluster::names::{CLUSTER_ID_LABEL, label};
use crate::cluster::resources::inputs_digest;
use crate::fdb::backup::RestoreState;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{Progress, RestoreRequest, Task};
use crate::reconcile::WaitReason;

const STEP: Step = Step::Restore;
/// A healthy restore has errors too, such as `task_interrupted`, and an agent's task can be taken over after 2 minutes.
const FAILING_AFTER: SignedDuration = SignedDuration::from_secs(180);

pub fn plan(facts: &Facts, out: &mut Output, request: &RestoreRequest) {
    let Some(progress) = facts.progress(out) else { return };
    let (status, found) = (&facts.job.restore, &progress.restore);
    let has_seen_it_run = status.running == Some(true);
    let state = match found.state {
        state if state.is_under_way() => {
            follow(facts, out, request);
            watch(facts, out, progress);
            state
        }
        // The database that ran the restore is gone, and nobody has asked for a restore into this one.
        RestoreState::Uninitialized if has_seen_it_run => RestoreState::Aborted,
        state if has_seen_it_run => state,
        // The finalizer is set before this resource starts anything.
        RestoreState::Completed if facts.job.has_finalizer() => RestoreState::Completed,
        RestoreState::Completed if found.is_undone => RestoreState::Cleared,
        RestoreState::Completed => {
            out.see(|seen| seen.was_complete_before = true);
            RestoreState::Completed
        }
        _ => match start(facts, out, request) {
            RestoreState::Refused if found.bytes_written > 0 => RestoreState::Aborted,
            state => state,
        },
    };
    out.see(|seen| seen.restore_state = Some(state));
    out.problems(ending(state));
    out.problems(other_point(facts.job).filter(|_| state == RestoreState::Completed));
}

fn start(facts: &Facts, out: &mut Output, request: &RestoreRequest) -> RestoreState {
    let (task, tag) = (Task::Restore(request.clone()), desired::restore_tag(facts.job));
    if facts.job.restore.tag.as_ref() != Some(&tag) {
        // A task that is still running may yet start a restore under the earlier tag.
        out.see(|seen| seen.restore_tag = facts.is_idle().then(|| tag.clone()));
        out.wait(STEP, WaitReason::Preparing, "naming the restore");
    } else if facts.orders_are_current
        && facts.failure_of(&task).is_some_and(|(problem, _)| problem.reason == Reason::DestinationNotEmpty)
    {
        return RestoreState::Refused;
    } else if facts.job.has_finalizer() {
        facts.run(out, task, WaitReason::Restoring);
    } else {
        // A restore locks the database, so it starts only with the finalizer that keeps its agents until it has ended.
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
        let help = "Undo the edit. To restore something else, use another cluster or abort this restore first.";
        out.problem(Problem::new(STEP, Reason::ChangeNotApplied, cause).field("spec").help(help));
    }
    out.see(|seen| seen.request_digest = Some(started_with.clone()));
    out.wait(STEP, WaitReason::Restoring, "the database is locked until the restore ends");
}

/// Notes how far a restore that is under way has come, and reports what holds it up.
pub fn watch(facts: &Facts, out: &mut Output, progress: &Progress) {
    let (job, found, now) = (facts.job, &progress.restore, facts.snapshot.now);
    let is_as_before = (job.restore_state(), job.restore.blocks_written, job.restore.bytes_written)
        == (found.state, Some(found.blocks_done), Some(found.bytes_written));
    let last = job.restore.last_progress_time.as_ref().filter(|_| is_as_before).map_or(now, |time| time.0);
    out.see(|seen| {
        (seen.restore_state, seen.last_progress) = (Some(found.state), Some(last));
        seen.format = job.format().or_else(|| formats::present(facts));
    });
    if progress.backup.is_paused {
        let who = backup::who_pauses(facts).map_or("`fdbbackup pause`".into(), |job| job.id.to_string());
        let cause = format!("{who} has paused all agents of the database");
        return out.problem(Problem::new(STEP, Reason::BackupConflict, cause).help("Resume them."));
    }
    // Retries can be further apart than an error is shown for.
    let was_failing =
        job.status().problems.iter().flatten().any(|one| one.reason == Reason::RestoreFailing.to_string());
    if now.duration_since(last) >= FAILING_AFTER && (found.error.is_some() || was_failing) {
        let words = found.error.as_ref().map(|words| format!("; the agents say: {words}")).unwrap_or_default();
        let problem =
            Problem::new(STEP, Reason::RestoreFailing, format!("nothing has been written since {last:.0}{words}"));
        out.problem(
            problem.help("They try again, and the database stays locked. Check the store and the backup's files."),
        );
    }
}

/// A cluster lets applications in once its own restore is Ready, so an edit that came too late must stay an error.
pub fn other_point(job: &Job) -> Option<Problem> {
    let is_a_clusters = label(&job.metadata, CLUSTER_ID_LABEL).is_some();
    let problem =
        Problem::new(STEP, Reason::ChangeNotApplied, "it has restored another backup or point than the spec now names");
    let help = "To keep that data, undo the edit. Otherwise restore into a new cluster.";
    (is_a_clusters && job.tag() != desired::restore_tag(job)).then(|| problem.field("spec").help(help))
}

pub fn not_run_again(job: &Job) -> Option<Problem> {
    let cause = "this database had already completed the same restore, so nothing was restored now";
    let problem = Problem::new(STEP, Reason::NotRestoredAgain, cause);
    (job.restore.completed_earlier == Some(true))
        .then(|| problem.help("To restore once more, create a restore with another name."))
}

/// Why a restore that has ended did not complete.
pub fn ending(state: RestoreState) -> Option<Problem> {
    let (problem, help) = match state {
        RestoreState::Refused => (
            Problem::new(STEP, Reason::DestinationNotEmpty, "the destination has keys where the restore would write")
                .field("spec.destinationClusterName"),
            "Nothing was changed. Restore into an empty cluster, or into keyRanges that are empty.",
        ),
        RestoreState::Aborted => (
            Problem::new(STEP, Reason::RestoreAborted, "it was aborted, or its database was replaced"),
            "Whatever it wrote is not consistent. Create the restore again, for a cluster that is empty.",
        ),
        RestoreState::Cleared => (
            Problem::new(
                STEP,
                Reason::RestoredBefore,
                "this database has completed the same restore, but its keys were cleared since or another restore was aborted",
            )
            .field("metadata.name"),
            "Nothing was changed. To restore once more, create a restore with another name.",
        ),
        _ => return None,
    };
    Some(problem.help(help))
}
