//! Proves a backup: samples the database, restores that version into a scratch cluster, and compares the two.
//!
//! Status says only whether a verification is under way. The next step follows from the objects that exist.

use jiff::SignedDuration;

use super::{Facts, Output};
use crate::api::backup::BackupState;
use crate::api::status::{ProblemStatus, to_second};
use crate::api::verification::{VerificationFailure, VerificationStatus, VerificationSuccess};
use crate::backup::desired::{self, BackupGoal};
use crate::backup::job::{BackupPhase, Job, Kind};
use crate::backup::scratch::{self, Scratch};
use crate::cluster::names::CLUSTER_FILE_KEY;
use crate::cluster::snapshot::{Cluster, text_entries};
use crate::fdb::backup::{RestoreState, Run, Sample};
use crate::problem::{Problem, Reason, Severity, Step};
use crate::protocol::backup::{Task, Verification};
use crate::reconcile::WaitReason;

const STEP: Step = Step::VerifyBackup;
/// An error of the scratch cluster or its restore that lasts this long fails the verification.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// On a schedule, a verification that could not be carried out is repeated after this time at most.
const RETRY_SECONDS: i64 = 3600;

fn status(job: &Job) -> VerificationStatus {
    job.backup.verification.clone().unwrap_or_default()
}

/// Whether the backup is one that can reach a version that is sampled now.
fn may_run(job: &Job) -> bool {
    job.is_verified()
        && job.phase() == Some(BackupPhase::Running)
        && job.wants(BackupState::Running)
        && !job.is_being_deleted()
}

/// The verification's part of the agents' orders. The sample is kept there, as it quotes keys and outlasts a pod.
pub fn orders(facts: &Facts) -> Option<Verification> {
    let Some(scratch) = Scratch::present(facts.job) else { return facts.job.is_verified().then(Verification::default) };
    let names = scratch.names();
    let stored = facts.orders.and_then(|orders| orders.work.verification.as_ref()?.sample.as_ref());
    let reported = facts.snapshot.reports().filter_map(|(_, report)| report.sample.as_ref());
    let is_restored =
        restore_of(facts, &scratch).is_some_and(|restore| restore.restore_state() == RestoreState::Completed);
    let client = facts.snapshot.secrets.get(&names.client()).filter(|_| is_restored).map(text_entries);
    Some(Verification {
        sample: stored.into_iter().chain(reported).find(|(name, _)| *name == names.cluster).cloned(),
        scratch: client
            .and_then(|files| files.get(CLUSTER_FILE_KEY).cloned().zip(crate::protocol::bundle_from(&files))),
    })
}

fn restore_of<'a>(facts: &Facts<'a>, scratch: &Scratch) -> Option<&'a Job> {
    facts.snapshot.others.iter().find(|other| other.id.kind == Kind::Restore && scratch.is(&other.metadata))
}

/// The objects of earlier verifications, and whether each is the cluster.
fn leftovers<'a>(facts: &Facts<'a>) -> impl Iterator<Item = (&'a kube::api::ObjectMeta, bool)> + use<'a> {
    let (job, snapshot) = (facts.job, facts.snapshot);
    let present = Scratch::present(job).filter(|_| may_run(job));
    let clusters = snapshot.scratch_clusters.iter().map(|cluster| (&cluster.metadata, true));
    let restores =
        snapshot.others.iter().filter(|other| other.id.kind == Kind::Restore).map(|other| (&other.metadata, false));
    let is_left =
        move |object| Scratch::is_any(job, object) && !present.as_ref().is_some_and(|present| present.is(object));
    clusters.chain(restores).filter(move |(object, _)| is_left(object))
}

/// Removes what verifications have left, gives up one that cannot go on, and reports the last failure.
pub fn tidy(facts: &Facts, out: &mut Output) {
    let (job, status) = (facts.job, status(facts.job));
    for (object, is_cluster) in leftovers(facts) {
        let resource = if is_cluster { scratch::cluster_resource() } else { Kind::Restore.resource() };
        scratch::delete(job, resource, object).into_iter().for_each(|write| out.write(STEP, write));
    }
    if status.running == Some(true) && !may_run(job) {
        give_up(facts, out);
    }
    let is_current = job.is_verified() && status.destination == job.backup.destination;
    let Some(VerificationFailure { backup_damaged, file, cause }) = status.failure.filter(|_| is_current) else {
        return;
    };
    let (reason, help) = match backup_damaged {
        true => (
            Reason::BackupDamaged,
            "Change backupName, which starts a whole backup. Or put the file back, and verify again.",
        ),
        false => (Reason::VerificationFailed, "This says nothing of the backup. Mend the cause, and verify again."),
    };
    out.problem(Problem { file, ..Problem::new(STEP, reason, cause).help(help) });
}

/// Ends a verification with no result. It is due again as soon as it can run.
fn give_up(facts: &Facts, out: &mut Output) {
    let status = VerificationStatus { running: None, start_time: None, request: None, ..status(facts.job) };
    out.see(|seen| seen.verification = Some(status.clone()));
}

/// Takes the next step for a backup that needs nothing else. Returns whether the step has a task for the agents.
pub fn advance(facts: &Facts, out: &mut Output, goal: &BackupGoal, run: &Run) -> bool {
    let job = facts.job;
    if !may_run(job) {
        return false;
    }
    let Some(scratch) = Scratch::present(job) else {
        begin_if_due(facts, out, run);
        return false;
    };
    let cluster = facts.snapshot.scratch_clusters.iter().find(|cluster| scratch.is(&cluster.metadata));
    let protocol = facts.orders.map(|orders| orders.database.version.protocol());
    let is_outrun = cluster
        .and_then(|cluster| cluster.desired.as_ref())
        .is_some_and(|one| Some(one.version.protocol()) != protocol);
    if is_outrun || status(job).destination.as_ref() != Some(&run.container) {
        give_up(facts, out);
        return false;
    }
    let name = scratch.names().cluster;
    let ordered = facts.orders.and_then(|orders| orders.work.verification.as_ref());
    let Some((_, sample)) = ordered.and_then(|ordered| ordered.sample.as_ref()).filter(|(of, _)| *of == name) else {
        if orders(facts).is_some_and(|next| next.sample.is_some()) {
            out.wait(STEP, WaitReason::Verifying, "storing the sample");
        } else {
            perform(facts, out, Task::Sample { name, ranges: goal.verified_ranges.clone() });
        }
        return true;
    };
    let Some((cluster, restore)) = cluster.zip(restore_of(facts, &scratch)) else {
        create(facts, out, &scratch, run, sample, cluster.is_some());
        return false;
    };
    if restore.restore_state() != RestoreState::Completed || ordered.is_none_or(|ordered| ordered.scratch.is_none()) {
        follow(facts, out, cluster, restore);
        return false;
    }
    let task = Task::Compare(name);
    if facts.has_done(&task) {
        succeed(facts, out, run, sample, cluster, restore);
    } else {
        perform(facts, out, task);
    }
    true
}

fn begin_if_due(facts: &Facts, out: &mut Output, run: &Run) {
    let (job, last, now) = (facts.job, status(facts.job), facts.snapshot.now);
    let (request, is_same_place) = (job.verification_request(), last.destination.as_ref() == Some(&run.container));
    let was_hindered = last.failure.as_ref().is_some_and(|failure| !failure.backup_damaged);
    let interval =
        job.verification_interval().map(|seconds| if was_hindered { seconds.min(RETRY_SECONDS) } else { seconds });
    let age = last
        .start_time
        .as_ref()
        .filter(|_| is_same_place)
        .map_or(i64::MAX, |start| now.duration_since(start.0).as_secs());
    let is_due =
        request.is_some() && request != last.request.as_deref() || interval.is_some_and(|seconds| age >= seconds);
    if !is_due {
        return;
    }
    if leftovers(facts).next().is_some() {
        return out.wait(
            STEP,
            WaitReason::Verifying,
            "the last verification's scratch cluster and restore are to go first",
        );
    }
    let next = VerificationStatus {
        running: Some(true),
        start_time: Some(to_second(now)),
        request: request.map(String::from),
        destination: Some(run.container.clone()),
        failure: last.failure.filter(|_| is_same_place),
        last_success: last.last_success,
    };
    out.see(|seen| seen.verification = Some(next.clone()));
    out.wait(STEP, WaitReason::Verifying, "a verification begins");
}

fn perform(facts: &Facts, out: &mut Output, task: Task) {
    match facts.failure_of(&task) {
        Some((problem, _)) => {
            fail(facts, out, problem.reason == Reason::BackupDamaged, problem.file.clone(), &problem.cause)
        }
        None => facts.run(out, task, WaitReason::Verifying),
    }
}

fn create(facts: &Facts, out: &mut Output, scratch: &Scratch, run: &Run, sample: &Sample, has_cluster: bool) {
    if run.restorable.is_none_or(|point| point.version < sample.version) {
        return out.wait(STEP, WaitReason::Verifying, "the backup is to reach the version that was sampled");
    }
    let source = facts.snapshot.cluster.as_ref().and_then(|cluster| cluster.desired.as_ref());
    let (Some(spec), Some(source), Some(orders), Some(location)) =
        (facts.job.backup_spec(), source, facts.orders, desired::named_location(facts.job))
    else {
        return fail(facts, out, false, None, "the source cluster's spec has an error");
    };
    let write = match has_cluster {
        false => scratch.create_cluster(spec, source, orders.database.version),
        true => scratch.create_restore(spec, &location.name, sample.version),
    };
    out.write(STEP, write);
    out.wait(
        STEP,
        WaitReason::Verifying,
        format!("creating the scratch cluster {} and its restore", scratch.names().cluster),
    );
}

fn follow(facts: &Facts, out: &mut Output, cluster: &Cluster, restore: &Job) {
    let has_lasted = |problem: &&ProblemStatus| {
        let age = problem.since.as_ref().map(|since| facts.snapshot.now.duration_since(since.0));
        problem.severity == Severity::Error.to_string() && age >= Some(PATIENCE)
    };
    let name = &restore.id.name;
    if let Some(problem) = cluster.status.problems.iter().flatten().find(has_lasted) {
        return fail(
            facts,
            out,
            false,
            None,
            &format!("the scratch cluster failed in {}", problem.message.trim_end_matches('.')),
        );
    }
    match restore.status().problems.iter().flatten().find(has_lasted) {
        Some(problem) => {
            let is_of_backup = [Reason::NotRestorable, Reason::RestoreFailing]
                .map(|reason| reason.to_string())
                .contains(&problem.reason);
            let is_damage = is_of_backup && facts.leader.is_some_and(|(_, report)| report.store_works);
            fail(
                facts,
                out,
                is_damage,
                None,
                &format!("the restore failed in {}", problem.message.trim_end_matches('.')),
            );
        }
        None => out.wait(STEP, WaitReason::Verifying, format!("restoring into the scratch cluster {name}")),
    }
}

/// Damage stays on record until a verification succeeds, so one that is merely hindered does not replace it.
fn fail(facts: &Facts, out: &mut Output, backup_damaged: bool, file: Option<String>, cause: &str) {
    let last = status(facts.job);
    let damage = last.failure.clone().filter(|earlier| earlier.backup_damaged && !backup_damaged);
    let failure = damage.unwrap_or(VerificationFailure { backup_damaged, file, cause: cause.into() });
    let next = VerificationStatus { running: None, failure: Some(failure), ..last };
    out.see(|seen| seen.verification = Some(next.clone()));
}

fn succeed(facts: &Facts, out: &mut Output, run: &Run, sample: &Sample, cluster: &Cluster, restore: &Job) {
    let now = facts.snapshot.now;
    let complete = restore.status().conditions.iter().flatten().find(|condition| condition.type_ == "Complete");
    let began = cluster.metadata.creation_timestamp.as_ref().map_or(sample.time, |time| time.0);
    let success = VerificationSuccess {
        time: to_second(now),
        destination: run.container.clone(),
        restored_time: to_second(sample.time),
        restored_version: sample.version,
        recovery_seconds: complete
            .map_or(now, |complete| complete.last_transition_time.0)
            .duration_since(began)
            .as_secs(),
        keys_compared: sample.keys() as i64,
    };
    let next = VerificationStatus { running: None, failure: None, last_success: Some(success), ..status(facts.job) };
    out.see(|seen| seen.verification = Some(next.clone()));
}
