//! Brings a backup job's tag to what the spec asks for, one task at a time, and notices when the backup stalls.

use jiff::Timestamp;

use super::{Planner, deletion};
use crate::api::backup::BackupState;
use crate::backup::desired::{self, BackupGoal, STORE_FIELD};
use crate::backup::job::{BackupPhase, Job, Kind};
use crate::fdb::backup::{Location, Point, Run, RunState};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{Progress, Task};
use crate::reconcile::WaitReason;

const DEFAULT_MAX_LAG_SECONDS: i64 = 300;

pub fn plan(planner: &mut Planner, goal: &BackupGoal) {
    let location = planner.desired.and_then(|desired| desired.store.as_ref()).map(|store| &store.location);
    let progress = planner.progress();
    let own = progress.and_then(|progress| own_run(planner, progress));
    if let Some((progress, location)) = progress.zip(location) {
        note(planner, goal, progress, own, location);
        // Set the finalizer before any task, but only once agents work: it cannot be removed without them.
        let needs_finalizer = deletion::needs_finalizer(planner.job);
        planner.set_finalizer(needs_finalizer);
        if planner.job.has_finalizer() == needs_finalizer {
            steer(planner, goal, progress, own, location);
        } else {
            planner.wait(Step::StartBackup, WaitReason::Preparing, "setting the finalizer");
        }
    }
    check_lag(planner, own);
}

/// Only follows a backup that runs on its last orders, as its spec cannot be acted on.
pub fn watch(planner: &mut Planner) {
    if planner.job.id.kind != Kind::Backup || !planner.job.is_under_way() {
        return;
    }
    let progress = planner.progress();
    let own = progress.and_then(|progress| own_run(planner, progress));
    planner.plan.seen.phase = progress.zip(own).map(|(progress, run)| phase_of(progress, run));
    check_lag(planner, own);
}

pub fn phase_of(progress: &Progress, run: &Run) -> BackupPhase {
    match run.is_under_way() {
        true if progress.backup.is_paused => BackupPhase::Paused,
        true => BackupPhase::Running,
        false => BackupPhase::Stopped,
    }
}

/// The tag's latest backup, if it is in the store of the spec or in the one that this job last had.
pub fn own_run<'a>(planner: &Planner, progress: &'a Progress) -> Option<&'a Run> {
    let job = planner.job;
    if !job.is_active() && planner.snapshot.siblings().any(|other| other.runs_tag_of(job)) {
        return None;
    }
    let places = [desired::container(job), job.backup.destination.clone()];
    progress.backup.run.as_ref().filter(|run| places.contains(&Some(run.container.clone())))
}

/// The jobs that read or write the same files.
pub fn sharing_files<'a>(planner: &Planner<'a>, kind: Kind) -> impl Iterator<Item = &'a Job> + use<'a> {
    let container = desired::container(planner.job);
    planner
        .snapshot
        .others
        .iter()
        .filter(move |other| other.id.kind == kind && other.is_active() && desired::container(other) == container)
}

pub fn who_pauses<'a>(planner: &Planner<'a>) -> Option<&'a Job> {
    planner.snapshot.siblings().find(|other| other.wants(BackupState::Paused) && other.is_under_way())
}

fn note(planner: &mut Planner, goal: &BackupGoal, progress: &Progress, own: Option<&Run>, location: &Location) {
    // A backup that completed before this resource was created is not the one-time backup that it asks for.
    let created = planner.job.metadata.creation_timestamp.as_ref().map(|time| time.0);
    let is_done = |run: &Run| {
        run.state == RunState::Completed
            && run.container == location.container()
            && run.restorable.is_some_and(|point| point.time().is_none_or(|time| Some(time) >= created))
    };
    planner.plan.seen.phase =
        own.map(|run| if goal.is_one_time && is_done(run) { BackupPhase::Completed } else { phase_of(progress, run) });
    let Some((_, report)) = planner.leader else { return };
    planner.plan.problems.extend(report.upkeep_fault.clone().filter(|_| report.store_works));
    planner.plan.seen.contents = report
        .contents
        .clone()
        .filter(|contents| own.is_some_and(|run| run.restorable.is_some() && run.container == contents.container));
    let Some(contents) =
        planner.plan.seen.contents.clone().filter(|contents| contents.container == location.container())
    else {
        return;
    };
    if contents.falls_short {
        let cause = "the store cannot be restored as far as the database has backed up: files are missing, or the backup was started again after a gap";
        planner.problem(
            Problem::new(Step::CheckBackup, Reason::NotRestorable, cause)
                .field(format!("{STORE_FIELD}.backupName"))
                .help("Change backupName, which starts a whole backup."),
        );
    }
    let has_key =
        planner.desired.and_then(|desired| desired.store.as_ref()).is_some_and(|store| store.encryption.is_some());
    if has_key && !contents.is_encrypted && report.store_works {
        let problem = Problem::new(
            Step::CheckBackup,
            Reason::EncryptionKeyWrong,
            "the backup was started with no key, and is not encrypted",
        );
        planner.problem(
            problem.field(format!("{STORE_FIELD}.backupName")).help("Change backupName, which starts one that is."),
        );
    }
}

fn steer(planner: &mut Planner, goal: &BackupGoal, progress: &Progress, own: Option<&Run>, location: &Location) {
    let (job, latest) = (planner.job, progress.backup.run.as_ref());
    let running = own.filter(|run| run.is_under_way());
    let pauser = if job.wants(BackupState::Paused) && running.is_some() { Some(job) } else { who_pauses(planner) };
    if progress.backup.is_paused != pauser.is_some() {
        return planner.run(if pauser.is_some() { Task::Pause } else { Task::Resume }, WaitReason::ChangingBackup);
    }
    if let Some(pauser) = pauser {
        planner.wait(
            Step::ChangeBackup,
            WaitReason::Paused,
            format!("{} has paused the database's backups; their log grows in the database meanwhile", pauser.id),
        );
    }
    let must_stop = job.wants(BackupState::Stopped);
    let start = Task::Start {
        after: latest.map(|run| run.id.clone()),
        snapshot_seconds: goal.snapshot_seconds,
        is_one_time: goal.is_one_time,
    };
    let Some(run) = running else {
        return match latest.filter(|run| run.is_under_way()) {
            _ if planner.plan.seen.phase == Some(BackupPhase::Completed) => {}
            _ if must_stop => planner.wait(Step::ChangeBackup, WaitReason::Stopped, "spec.backupState is Stopped"),
            Some(foreign) => {
                let cause = format!(
                    "a backup to {} runs under tag {}, and this resource did not start it",
                    foreign.container,
                    job.tag()
                );
                let help = "Name that place to take it over, or create this resource again with another tag.";
                planner.problem(
                    Problem::new(Step::StartBackup, Reason::BackupConflict, cause).field("spec.tag").help(help),
                );
            }
            None => planner.run(start, WaitReason::StartingBackup),
        };
    };
    if !must_stop && run.container != location.container() {
        return planner.run(start, WaitReason::StartingBackup);
    }
    // Until a backup agent has started on the backup, its status has no settings.
    let has_settings = run.state == RunState::Running;
    // The official operator's agents may need the secret that is in the present URL.
    let has_only_our_agents = planner.snapshot.pods.values().all(crate::backup::deployment::has_agent);
    let is_outdated = run.snapshot_seconds != Some(goal.snapshot_seconds) && !goal.is_one_time
        || run.url_digest != crate::tls::digest(location.url());
    if must_stop && !has_settings {
        planner.run(Task::Abort(run.id.clone()), WaitReason::Stopping);
    } else if (must_stop || goal.is_one_time) && has_settings && !run.stops_when_restorable {
        planner.run(Task::Stop(run.id.clone()), WaitReason::Stopping);
    } else if !must_stop && has_settings && is_outdated && has_only_our_agents {
        planner.run(Task::Modify { snapshot_seconds: goal.snapshot_seconds }, WaitReason::ChangingBackup);
    } else if run.restorable.is_none() || run.stops_when_restorable {
        if pauser.is_none() {
            planner.wait(
                Step::CheckBackup,
                WaitReason::TakingFirstSnapshot,
                "it can be restored once its first snapshot is complete",
            );
        }
    } else {
        expire(planner, goal);
    }
}

fn expire(planner: &mut Planner, goal: &BackupGoal) {
    let mut faults =
        planner.snapshot.reports().flat_map(|(_, report)| report.problems.iter().chain(&report.upkeep_fault));
    if faults.any(|problem| problem.reason == Reason::StoreInUse) {
        return;
    }
    let contents =
        planner.plan.seen.contents.as_ref().filter(|contents| contents.keep == goal.keep && !contents.falls_short);
    let Some(task) =
        contents.and_then(|contents| contents.cut).map(Task::Expire).filter(|task| !planner.has_done(task))
    else {
        return;
    };
    match sharing_files(planner, Kind::Restore).next() {
        Some(reader) => planner.wait(
            Step::ExpireBackup,
            WaitReason::Expiring,
            format!("no file is deleted while {} may read it", reader.id),
        ),
        None => planner.run(task, WaitReason::Expiring),
    }
}

/// Reports a stalled backup. It also works from status alone, as one whose agents or database are gone has stalled too.
fn check_lag(planner: &mut Planner, own: Option<&Run>) {
    let (job, now) = (planner.job, planner.snapshot.now);
    let phase = if planner.plan.seen.progress.is_some() { planner.plan.seen.phase } else { job.phase() };
    if phase != Some(BackupPhase::Running) {
        return;
    }
    let reached = own.and_then(|run| run.restorable.or(run.logged)).and_then(Point::time);
    let known = job.backup.last_progress_time.as_ref().map(|time| time.0).filter(|_| job.phase() == phase);
    // After a start or a pause, the lag counts from now.
    let last: Timestamp = reached.max(Some(known.unwrap_or(now))).unwrap_or(now);
    planner.plan.seen.last_progress = Some(last);
    if now.duration_since(last).as_secs()
        > job.backup_spec().and_then(|spec| spec.max_lag_seconds).unwrap_or(DEFAULT_MAX_LAG_SECONDS)
    {
        let words = own
            .and_then(|run| run.errors.as_ref())
            .map(|words| format!("; the agents say: {words}"))
            .unwrap_or_default();
        let cause = format!("nothing has reached the store since {last:.0}{words}");
        let help = "Changes wait in the database and are not lost, but they take its disk space. See the other problems, and spec.agentCount.";
        planner.problem(Problem::new(Step::CheckBackup, Reason::BackupStalled, cause).help(help));
    }
}
