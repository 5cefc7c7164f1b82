//! Brings a backup job's tag to what the spec asks for, one task at a time, and notices when the backup stalls.

use jiff::Timestamp;

use super::{Facts, Output, deletion, formats, verification};
use crate::api::backup::BackupState;
use crate::backup::desired::{self, BackupGoal, STORE_FIELD};
use crate::backup::job::{BackupPhase, Job, Kind};
use crate::fdb::backup::{Location, Point, Run, RunState};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{Contents, Progress, Task};
use crate::reconcile::WaitReason;

const DEFAULT_MAX_LAG_SECONDS: i64 = 300;

pub fn plan(facts: &Facts, out: &mut Output, goal: &BackupGoal) {
    let location = facts.desired.and_then(|desired| desired.store.as_ref()).map(|store| &store.location);
    let progress = facts.progress(out);
    let own = progress.and_then(|progress| own_run(facts, progress));
    let mut phase = if progress.is_some() { None } else { facts.job.phase() };
    if let Some((progress, location)) = progress.zip(location) {
        phase = own.map(|run| match is_done(facts, goal, run, location) {
            true => BackupPhase::Completed,
            false => phase_of(progress, run),
        });
        out.see(|seen| seen.phase = phase);
        check_store(facts, out, own, location);
        // Set the finalizer before any task, but only once agents work: it cannot be removed without them.
        let needs_finalizer = deletion::needs_finalizer(facts.job);
        out.set_finalizer(needs_finalizer);
        formats::explain_part(facts, out, own, location);
        let goes_on = !facts.job.wants(BackupState::Stopped) && phase != Some(BackupPhase::Completed);
        let changes_part = match own {
            Some(run) => formats::leave_part(facts, out, run, location, goes_on),
            None => formats::find_part(facts, out, progress.backup.run.as_ref(), location),
        };
        if facts.job.has_finalizer() != needs_finalizer {
            out.wait(Step::StartBackup, WaitReason::Preparing, "setting the finalizer");
        } else if formats::is_continuation(facts.job) && formats::has_earlier_agent(facts) {
            out.wait(Step::StartBackup, WaitReason::WaitingForPods, "only the present agent can label a later part");
        } else if !changes_part {
            steer(facts, out, goal, progress, own, location);
        }
    }
    check_lag(facts, out, own, phase);
}

/// Only follows a backup that runs on its last orders, as its spec cannot be acted on.
pub fn watch(facts: &Facts, out: &mut Output) {
    if facts.job.id.kind != Kind::Backup || !facts.job.is_under_way() {
        return;
    }
    let progress = facts.progress(out);
    let own = progress.and_then(|progress| own_run(facts, progress));
    let phase = progress.zip(own).map(|(progress, run)| phase_of(progress, run));
    out.see(|seen| seen.phase = phase);
    if let Some(run) = own {
        formats::end_if_unsuited(facts, out, run);
    }
    check_lag(facts, out, own, if progress.is_some() { phase } else { facts.job.phase() });
}

pub fn phase_of(progress: &Progress, run: &Run) -> BackupPhase {
    match run.is_under_way() {
        true if progress.backup.is_paused => BackupPhase::Paused,
        true => BackupPhase::Running,
        false => BackupPhase::Stopped,
    }
}

/// The tag's latest backup, if it is in the store of the spec or in the one that this job last had.
pub fn own_run<'a>(facts: &Facts, progress: &'a Progress) -> Option<&'a Run> {
    let job = facts.job;
    if !job.is_active() && facts.snapshot.siblings().any(|other| other.runs_tag_of(job)) {
        return None;
    }
    let places = [desired::container(job), job.backup.destination.clone()];
    progress.backup.run.as_ref().filter(|run| places.contains(&Some(run.container.clone())))
}

/// The jobs of a kind that name the same backup. A restore may read any of its parts.
pub fn sharing_files<'a>(facts: &Facts<'a>, kind: Kind) -> impl Iterator<Item = &'a Job> + use<'a> {
    let place = move |job: &Job| {
        let named = desired::named_location(job)?;
        Some(if kind == Kind::Restore { named.first_part() } else { named }.container())
    };
    let own = place(facts.job);
    let written = desired::container(facts.job);
    let shares = move |other: &Job| place(other) == own || desired::container(other) == written;
    facts.snapshot.others.iter().filter(move |other| other.id.kind == kind && other.is_active() && shares(other))
}

pub fn who_pauses<'a>(facts: &Facts<'a>) -> Option<&'a Job> {
    facts.snapshot.siblings().find(|other| other.wants(BackupState::Paused) && other.is_under_way())
}

/// Whether this is the one-time backup that the job asks for. One that completed before the job was created is not.
fn is_done(facts: &Facts, goal: &BackupGoal, run: &Run, location: &Location) -> bool {
    let created = facts.job.metadata.creation_timestamp.as_ref().map(|time| time.0);
    goal.is_one_time
        && run.state == RunState::Completed
        && run.container == location.container()
        && run.restorable.is_some_and(|point| point.time().is_none_or(|time| Some(time) >= created))
}

/// What the leader has found in the store, if that is about this backup.
fn contents<'a>(facts: &Facts<'a>, run: &Run) -> Option<&'a Contents> {
    facts.leader?.1.contents.as_ref().filter(|contents| run.restorable.is_some() && run.container == contents.container)
}

fn check_store(facts: &Facts, out: &mut Output, own: Option<&Run>, location: &Location) {
    let Some((_, report)) = facts.leader else { return };
    out.problems(report.upkeep_fault.clone().filter(|_| report.store_works));
    let contents = own.and_then(|run| contents(facts, run));
    out.see(|seen| seen.contents = contents.cloned());
    let Some(contents) = contents.filter(|contents| contents.container == location.container()) else { return };
    if contents.falls_short {
        let cause = "the store cannot be restored as far as the database has backed up: files are missing, or the backup was started again after a gap";
        out.problem(
            Problem::new(Step::CheckBackup, Reason::NotRestorable, cause)
                .field(format!("{STORE_FIELD}.backupName"))
                .help("Change backupName, which starts a whole backup."),
        );
    }
    let has_key =
        facts.desired.and_then(|desired| desired.store.as_ref()).is_some_and(|store| store.encryption.is_some());
    if has_key && !contents.is_encrypted && report.store_works {
        let cause = "the backup was started with no key, and is not encrypted";
        out.problem(
            Problem::new(Step::CheckBackup, Reason::EncryptionKeyWrong, cause)
                .field(format!("{STORE_FIELD}.backupName"))
                .help("Change backupName, which starts one that is."),
        );
    }
}

fn steer(
    facts: &Facts,
    out: &mut Output,
    goal: &BackupGoal,
    progress: &Progress,
    own: Option<&Run>,
    location: &Location,
) {
    let (job, latest) = (facts.job, progress.backup.run.as_ref());
    let running = own.filter(|run| run.is_under_way());
    let pauser = if job.wants(BackupState::Paused) && running.is_some() { Some(job) } else { who_pauses(facts) };
    if progress.backup.is_paused != pauser.is_some() {
        return facts.run(out, if pauser.is_some() { Task::Pause } else { Task::Resume }, WaitReason::ChangingBackup);
    }
    if let Some(pauser) = pauser {
        out.wait(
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
            _ if own.is_some_and(|run| is_done(facts, goal, run, location)) => {}
            _ if must_stop => out.wait(Step::ChangeBackup, WaitReason::Stopped, "spec.backupState is Stopped"),
            Some(foreign) => {
                let cause = format!(
                    "a backup to {} runs under tag {}, and this resource did not start it",
                    foreign.container,
                    job.tag()
                );
                let help = "Name that place to take it over, or create this resource again with another tag.";
                out.problem(
                    Problem::new(Step::StartBackup, Reason::BackupConflict, cause).field("spec.tag").help(help),
                );
            }
            None => facts.run(out, start, WaitReason::StartingBackup),
        };
    };
    if !must_stop && run.container != location.container() {
        return facts.run(out, start, WaitReason::StartingBackup);
    }
    // Until a backup agent has started on the backup, its status has no settings.
    let has_settings = run.state == RunState::Running;
    // The official operator's agents may need the secret that is in the present URL.
    let has_only_our_agents = facts.snapshot.pods.values().all(crate::backup::deployment::has_agent);
    let is_outdated = run.snapshot_seconds != Some(goal.snapshot_seconds) && !goal.is_one_time
        || run.url_digest != crate::tls::digest(location.url());
    if must_stop && !has_settings {
        facts.run(out, Task::Abort(run.id.clone()), WaitReason::Stopping);
    } else if (must_stop || goal.is_one_time) && has_settings && !run.stops_when_restorable {
        facts.run(out, Task::Stop(run.id.clone()), WaitReason::Stopping);
    } else if !must_stop && has_settings && is_outdated && has_only_our_agents {
        facts.run(out, Task::Modify { snapshot_seconds: goal.snapshot_seconds }, WaitReason::ChangingBackup);
    } else if run.restorable.is_none() || run.stops_when_restorable {
        if pauser.is_none() {
            out.wait(
                Step::CheckBackup,
                WaitReason::TakingFirstSnapshot,
                "it can be restored once its first snapshot is complete",
            );
        }
    } else if !verification::advance(facts, out, goal, run) {
        expire(facts, out, goal, run);
    }
}

fn expire(facts: &Facts, out: &mut Output, goal: &BackupGoal, run: &Run) {
    let mut faults =
        facts.snapshot.reports().flat_map(|(_, report)| report.problems.iter().chain(&report.upkeep_fault));
    if faults.any(|problem| problem.reason == Reason::StoreInUse) {
        return;
    }
    let contents = contents(facts, run).filter(|contents| contents.keep == goal.keep && !contents.falls_short);
    let Some(task) = contents.and_then(|contents| contents.cut).map(Task::Expire).filter(|task| !facts.has_done(task))
    else {
        return;
    };
    delete_files(facts, out, task, WaitReason::Expiring);
}

/// Runs a task that deletes files, once no restore may read them.
pub fn delete_files(facts: &Facts, out: &mut Output, task: Task, reason: WaitReason) {
    match sharing_files(facts, Kind::Restore).next() {
        Some(reader) => out.wait(task.step(), reason, format!("no file is deleted while {} may read it", reader.id)),
        None => facts.run(out, task, reason),
    }
}

/// Reports a stalled backup. It also works from status alone, as one whose agents or database are gone has stalled too.
fn check_lag(facts: &Facts, out: &mut Output, own: Option<&Run>, phase: Option<BackupPhase>) {
    let (job, now) = (facts.job, facts.snapshot.now);
    if phase != Some(BackupPhase::Running) {
        return;
    }
    let reached = own.and_then(|run| run.restorable.or(run.logged)).and_then(Point::time);
    let known = job.backup.last_progress_time.as_ref().map(|time| time.0).filter(|_| job.phase() == phase);
    // After a start or a pause, the lag counts from now.
    let last: Timestamp = reached.max(Some(known.unwrap_or(now))).unwrap_or(now);
    out.see(|seen| seen.last_progress = Some(last));
    if now.duration_since(last).as_secs()
        > job.backup_spec().and_then(|spec| spec.max_lag_seconds).unwrap_or(DEFAULT_MAX_LAG_SECONDS)
    {
        let words = own
            .and_then(|run| run.errors.as_ref())
            .map(|words| format!("; the agents say: {words}"))
            .unwrap_or_default();
        let cause = format!("nothing has reached the store since {last:.0}{words}");
        let help = "Changes wait in the database and are not lost, but they take its disk space. See the other problems, and spec.agentCount.";
        out.problem(Problem::new(Step::CheckBackup, Reason::BackupStalled, cause).help(help));
    }
}
