//! Makes the status of a job (a backup or a restore) from its snapshot and its plan.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::job::{BackupPhase, Job};
use super::plan::Plan;
use super::snapshot::Snapshot;
use crate::api::backup::{BackupDetails, BackupGenerations, BackupState, BackupStatus};
use crate::api::restore::RestoreStatus;
use crate::api::status::to_second;
use crate::api::store::JobStatus;
use crate::fdb::backup::{Point, RestoreState};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::Task;
use crate::reconcile::WaitReason;
use crate::reconcile::conditions::{self, Verdict, because, verdict, waiting};

/// The restorable time moves on every few seconds, and each write of status wakes all who watch.
const DRIFT_WRITTEN_EVERY: SignedDuration = SignedDuration::from_secs(30);

fn time_of(point: Option<Point>) -> Option<Time> {
    point?.time().map(to_second)
}

pub fn of_backup(snapshot: &Snapshot, plan: &Plan) -> BackupStatus {
    let (job, seen) = (&snapshot.job, &plan.seen);
    let mut status = job.backup.clone();
    if let Some(progress) = &seen.progress {
        let run = progress.backup.run.as_ref();
        status.backup_details = Some(BackupDetails {
            url: run.map(|run| run.container.clone()),
            running: Some(run.is_some_and(|run| run.is_under_way())),
            paused: Some(progress.backup.is_paused),
            snapshot_time: run.and_then(|run| run.snapshot_seconds),
            restorable: Some(run.is_some_and(|run| run.restorable.is_some())),
            tag: Some(job.tag()),
        });
        if let Some((run, phase)) = run.zip(seen.phase) {
            if status.destination.replace(run.container.clone()).is_some_and(|earlier| earlier != run.container) {
                (status.earliest_restorable_time, status.latest_restorable_time, status.latest_restorable_version) =
                    (None, None, None);
                status.job.encryption_format = None;
            }
            status.latest_restorable_time = time_of(run.restorable).or(status.latest_restorable_time);
            status.latest_restorable_version =
                run.restorable.map(|point| point.version).or(status.latest_restorable_version);
            status.job.state = Some(phase.to_string());
        } else if status.job.state.is_some() || job.wants(BackupState::Stopped) {
            status.job.state = Some(BackupPhase::Stopped.to_string());
        }
    }
    if job.is_unmanaged() {
        status.job.state = None;
    }
    status.verification = seen.verification.clone().or(status.verification);
    status.continued_in = seen.continued_in.clone().or(status.continued_in);
    status.earliest_restorable_time =
        seen.contents.as_ref().and_then(|contents| time_of(contents.earliest)).or(status.earliest_restorable_time);
    status.last_progress_time = seen.last_progress.map(to_second).or(status.last_progress_time);
    let phase = status.job.state.as_ref().and_then(|state| state.parse().ok());
    let latest = status.latest_restorable_time.as_ref().map(|time| time.0);
    let is_under_way = matches!(phase, Some(BackupPhase::Running | BackupPhase::Paused));
    status.lag_seconds =
        latest.filter(|_| is_under_way).map(|latest| snapshot.now.duration_since(latest).as_secs().max(0));
    status.deployment_configured = Some(seen.is_deployed);
    status.generations = Some(generations(job, plan));

    let with_reason = |reason| plan.problems.iter().find(|problem| problem.reason == reason);
    let restorable = match with_reason(Reason::NotRestorable).or(with_reason(Reason::BackupDamaged)) {
        Some(problem) => because(false, problem),
        None if status.latest_restorable_version.is_some() => {
            verdict(true, "Restorable", "It can be restored up to status.latestRestorableTime.")
        }
        None => verdict(false, "NoSnapshot", "No snapshot is complete yet."),
    };
    let stalled = match with_reason(Reason::BackupStalled) {
        Some(problem) => because(true, problem),
        None if phase == Some(BackupPhase::Running) => {
            verdict(false, "KeepingUp", "The store lags by less than spec.maxLagSeconds.")
        }
        None => verdict(false, "NotRunning", "The backup is not running."),
    };
    let ready = match phase {
        Some(BackupPhase::Completed) => verdict(true, "Completed", "The backup is complete, and can be restored."),
        Some(_) => verdict(true, "Ready", "The backup runs, and can be restored."),
        None => verdict(true, "Ready", "The agents run."),
    };
    let success = status.verification.as_ref().and_then(|verification| verification.last_success.as_ref());
    let verified = match with_reason(Reason::BackupDamaged).or(with_reason(Reason::VerificationFailed)) {
        Some(problem) => because(false, problem),
        None if success.is_some_and(|success| Some(&success.destination) == status.destination.as_ref()) => {
            verdict(true, "Verified", "It was restored and found equal to the database; see status.verification.")
        }
        None => verdict(None, "NotVerified", "No verification has ended yet."),
    };
    let mut own = vec![("Restorable", restorable), ("Stalled", stalled)];
    own.extend(job.is_verified().then_some(("Verified", verified)));
    status.job = shared(snapshot, plan, status.job, ready, own);
    status
}

/// Whether `status` is worth writing. Changes to the drifting figures alone count only every [`DRIFT_WRITTEN_EVERY`].
pub fn is_news(status: &BackupStatus, stored: &BackupStatus) -> bool {
    let written_at = |status: &BackupStatus| {
        Some(status.latest_restorable_time.as_ref()?.0.as_second().saturating_add(status.lag_seconds?))
    };
    let is_recent = written_at(status)
        .zip(written_at(stored))
        .is_some_and(|(now, then)| now.saturating_sub(then) < DRIFT_WRITTEN_EVERY.as_secs());
    let steady = |status: &BackupStatus| BackupStatus {
        latest_restorable_time: None,
        latest_restorable_version: None,
        lag_seconds: None,
        last_progress_time: None,
        ..status.clone()
    };
    if is_recent { steady(status) != steady(stored) } else { status != stored }
}

fn generations(job: &Job, plan: &Plan) -> BackupGenerations {
    let generation = job.metadata.generation;
    let is_work = |reason: WaitReason| {
        reason.is_progress()
            && !matches!(reason, WaitReason::TakingFirstSnapshot | WaitReason::Expiring | WaitReason::Verifying)
    };
    let is_reconciled =
        !plan.problems.iter().any(Problem::is_error) && !plan.waits.iter().any(|wait| is_work(wait.reason));
    let awaits = |test: fn(&Task) -> bool| generation.filter(|_| plan.task.as_ref().is_some_and(test));
    let last_reconciled = job.backup.generations.as_ref().and_then(|earlier| earlier.reconciled);
    BackupGenerations {
        reconciled: generation.filter(|_| is_reconciled).or(last_reconciled),
        needs_backup_agent_update: generation
            .filter(|_| plan.waits.iter().any(|wait| wait.step == Step::RunBackupAgents)),
        needs_backup_start: awaits(|task| matches!(task, Task::Start { .. })),
        needs_backup_stop: awaits(|task| matches!(task, Task::Stop(_) | Task::Abort(_))),
        needs_backup_pause_toggle: awaits(|task| matches!(task, Task::Pause | Task::Resume)),
        needs_backup_modification: awaits(|task| matches!(task, Task::Modify { .. })),
    }
}

pub fn of_restore(snapshot: &Snapshot, plan: &Plan) -> RestoreStatus {
    let (job, seen) = (&snapshot.job, &plan.seen);
    let mut status = RestoreStatus { tag: seen.restore_tag.clone().or_else(|| Some(job.tag())), ..job.restore.clone() };
    // `Refused` holds only for the spec that was refused, so an edit tries again.
    let kept = Some(job.restore_state()).filter(|state| *state != RestoreState::Refused || job.is_finished());
    let state = seen.restore_state.or(kept).unwrap_or_default();
    if seen.restore_state.is_some() {
        status.running = Some(state.is_under_way());
    }
    let restore = seen.progress.as_ref().map(|progress| &progress.restore);
    if let Some(restore) =
        restore.filter(|restore| restore.state != RestoreState::Uninitialized && state != RestoreState::Uninitialized)
    {
        let percent = restore.blocks_done.saturating_mul(100).checked_div(restore.blocks).unwrap_or_default().min(99);
        status.progress = Some(format!("{}%", if state == RestoreState::Completed { 100 } else { percent }));
        (status.bytes_written, status.version) = (Some(restore.bytes_written), Some(restore.version));
        status.blocks_written = Some(restore.blocks_done);
    }
    status.last_progress_time = seen.last_progress.map(to_second).or(status.last_progress_time);
    status.completed_earlier = status.completed_earlier.or(seen.was_complete_before.then_some(true));
    status.request_digest = seen.request_digest.clone().or(status.request_digest);
    let complete = match state {
        RestoreState::Completed => verdict(true, "Completed", "The data is restored, and the database is unlocked."),
        _ => verdict(false, "NotComplete", format!("Its state is {state}.")),
    };
    status.job.state = Some(state.to_string());
    status.job = shared(snapshot, plan, status.job, complete.clone(), vec![("Complete", complete)]);
    status
}

/// The status that both kinds share. `ready` becomes the Ready condition if nothing is wrong or awaited.
fn shared(snapshot: &Snapshot, plan: &Plan, so_far: JobStatus, ready: Verdict, own: Vec<(&str, Verdict)>) -> JobStatus {
    let (job, now, earlier) = (&snapshot.job, snapshot.now, snapshot.job.status());
    let error = plan.problems.iter().find(|problem| problem.is_error());
    let ready = match (error, plan.waits.iter().find(|wait| wait.reason.blocks_ready())) {
        (Some(problem), _) => because(false, problem),
        (_, Some(wait)) => waiting(false, wait),
        _ => ready,
    };
    let all = [
        ("Ready", ready),
        ("TLSReady", tls_ready(snapshot, plan)),
        ("Progressing", conditions::progressing(error, &plan.waits)),
        ("Degraded", conditions::degraded(error)),
    ];
    // A reconcile that could observe nothing keeps the earlier values of the `own` conditions.
    let is_blind = plan.problems.iter().any(|problem| problem.step == Step::Observe);
    let own = own.into_iter().map(|(kind, fresh)| {
        match earlier.conditions.iter().flatten().find(|one| is_blind && one.type_ == kind) {
            Some(last) => (kind, verdict(last.status == "True", &last.reason, &last.message)),
            None => (kind, fresh),
        }
    });
    let condition = |(kind, verdict): (&str, Verdict)| {
        verdict.condition(kind, earlier.conditions.as_deref(), job.metadata.generation, now)
    };
    JobStatus {
        conditions: Some(all.into_iter().chain(own).map(condition).collect()),
        problems: conditions::problems(&plan.problems, earlier.problems.as_deref(), now),
        waiting_for: conditions::waits(&plan.waits, earlier.waiting_for.as_deref(), now),
        observed_generation: job.metadata.generation,
        state: so_far.state,
        encryption_format: plan.seen.format.map(|format| format.to_string()).or(so_far.encryption_format),
        agent_count: Some(plan.seen.ready_agents),
    }
}

fn tls_ready(snapshot: &Snapshot, plan: &Plan) -> Verdict {
    let is_of_tls = |problem: &&Problem| {
        problem.is_error()
            && (matches!(problem.step, Step::LoadOperatorTls | Step::LoadPodTls)
                || matches!(problem.reason, Reason::StoreUntrusted | Reason::InvalidPem))
    };
    let has_identity = snapshot.reports().any(|(_, report)| report.can_connect);
    match (plan.problems.iter().find(is_of_tls), plan.seen.uses_tls.filter(|_| has_identity)) {
        (Some(problem), _) => because(false, problem),
        (_, Some(true)) => verdict(true, "MutualTLS", "The agents reach the database over mutual TLS."),
        (_, Some(false)) => verdict(false, "PlainText", "The database does not use TLS."),
        (_, None) => verdict(None, "NotChecked", "No agent is running."),
    }
}
