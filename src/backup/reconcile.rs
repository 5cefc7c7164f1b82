//! Reconciles a job (a backup or a restore): runs the stages, carries out the plan, and decides when to run again.

use std::time::Duration;

use jiff::Timestamp;
use kube::Api;
use kube::api::DynamicObject;
use serde_json::json;

use super::job::{Job, JobId, Kind};
use super::metrics::Figures;
use super::plan::{Plan, plan};
use super::snapshot::Snapshot;
use super::tracking::Jobs;
use super::{observe, report};
use crate::api::store::JobStatus;
use crate::cluster::act::{Outcome, issue, write_all};
use crate::cluster::context::Context;
use crate::fdb::backup::RestoreState;
use crate::pod_client::Credentials;
use crate::problem::journal::Journal;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::Command;
use crate::reconcile::WaitReason;
use crate::reconcile::events::{Note, log_news};
use crate::reconcile::kube_calls::{check_schema, within_deadline, write_status};
use crate::reconcile::manager::{self, Admission};

const AFTER_A_CHANGE: Duration = Duration::from_millis(300);
const WHILE_WORKING: Duration = Duration::from_secs(2);
const WHILE_WAITING: Duration = Duration::from_secs(5);
const WHILE_SETTLED: Duration = Duration::from_secs(10);
const ONCE_FINISHED: Duration = Duration::from_secs(600);

/// Returns the longest wait before the next reconcile, or `None` if the resource is gone.
pub async fn reconcile(context: &Context, jobs: &Jobs, id: &JobId, journal: &mut Journal) -> Option<Duration> {
    let api = Api::<DynamicObject>::namespaced_with(context.client.clone(), &id.namespace, &id.kind.resource());
    let object = match within_deadline(api.get_opt(&id.name)).await {
        Ok(object) => object?,
        Err(error) => {
            let problem = error.problem(Step::Observe, &format!("read the {}", id.kind));
            journal.update(&[problem], Timestamp::now()).iter().for_each(|news| news.log(&id.to_string()));
            return Some(WHILE_SETTLED);
        }
    };
    let job = Job::parse(id.kind, &object);
    if job.is_being_deleted() && !job.has_finalizer() {
        return None;
    }
    match check_schema(&api, &object).await {
        Ok(true) => {}
        Ok(false) => return Some(Duration::ZERO),
        Err(problem) => {
            tell(context, &job, &[problem], journal, Vec::new()).await;
            return Some(WHILE_SETTLED);
        }
    }
    let _guard = match context.manager.admit(&api, &object).await {
        Admission::Granted(guard) => guard,
        Admission::Again => return Some(Duration::ZERO),
        Admission::Refused(problem) => {
            jobs.metrics.retain(|other| other != id);
            tell(context, &job, &[problem], journal, Vec::new()).await;
            return Some(manager::POLL);
        }
    };
    let (snapshot, credentials, mut plan) = match observe::observe(context, jobs, job.clone()).await {
        Ok((snapshot, credentials)) => {
            let plan = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| plan(&snapshot)));
            let plan = plan.unwrap_or_else(|_| {
                failed(Problem::new(Step::Observe, Reason::InternalError, "planning panicked, and nothing was changed"))
            });
            (snapshot, credentials, plan)
        }
        Err(problem) => {
            (Snapshot::new(job, context.settings.clone(), Timestamp::now()), Credentials::default(), failed(problem))
        }
    };
    let (has_changed, mut notes) = act(context, &snapshot, &credentials, &mut plan).await;

    let (job, mut figures) = (&snapshot.job, Figures::default());
    let news = match id.kind {
        Kind::Backup => {
            figures.backup = report::of_backup(&snapshot, &plan);
            figures.job = figures.backup.job.clone();
            figures.verification_interval = job.verification_interval().filter(|_| job.is_under_way());
            report::is_news(&figures.backup, &job.backup).then(|| json!(figures.backup))
        }
        Kind::Restore => {
            let status = report::of_restore(&snapshot, &plan);
            figures.job = status.job.clone();
            figures.restored_blocks =
                plan.seen.progress.as_ref().map(|progress| (progress.restore.blocks_done, progress.restore.blocks));
            (status != job.restore).then(|| json!(status))
        }
    };
    let is_written = match news {
        Some(status) => {
            write_status(&api, object, status).await.map_err(|problem| plan.problems.push(problem)).unwrap_or_default()
        }
        None => false,
    };
    notes.extend(new_state(job, &figures.job).filter(|_| is_written));
    jobs.metrics.record(id, figures);
    tell(context, job, &plan.problems, journal, notes).await;
    Some(if has_changed || is_written && plan.seen.is_deployed && plan.waits.is_empty() {
        AFTER_A_CHANGE
    } else {
        pause(job, &plan)
    })
}

fn failed(problem: Problem) -> Plan {
    Plan { problems: vec![problem], ..Plan::default() }
}

/// The time until the next reconcile. Agents never call the operator, so this bounds how late their news is.
fn pause(job: &Job, plan: &Plan) -> Duration {
    let is_long = |reason| {
        matches!(
            reason,
            WaitReason::TakingFirstSnapshot | WaitReason::Expiring | WaitReason::Restoring | WaitReason::Verifying
        )
    };
    match plan.waits.iter().find(|wait| wait.reason.is_progress()) {
        Some(wait) if !is_long(wait.reason) => WHILE_WORKING,
        None if job.is_finished() && plan.seen.is_deployed && plan.writes.is_empty() => ONCE_FINISHED,
        None if !plan.problems.iter().any(Problem::is_error) => WHILE_SETTLED,
        _ => WHILE_WAITING,
    }
}

/// Returns whether anything was changed, and the Events for it.
async fn act(context: &Context, snapshot: &Snapshot, credentials: &Credentials, plan: &mut Plan) -> (bool, Vec<Note>) {
    let (name, mut outcomes, mut notes) = (snapshot.job.id.to_string(), Vec::new(), Vec::new());
    if let Some(issuance) = &plan.issuance {
        outcomes.push(issue(&context.client, Step::RunBackupAgents, issuance).await);
    }
    for (step, write) in &plan.writes {
        let outcome = write_all(&context.client, *step, write).await;
        if matches!(outcome, Outcome::Done) && *step != Step::SendOrders {
            tracing::info!(cluster = name, %step, "{write}");
        }
        outcomes.push(outcome);
    }
    for (pod, command) in &plan.commands {
        let Some(pod) = snapshot.pods.get(pod) else { continue };
        let is_taken = observe::call(credentials, pod, command).await.is_ok();
        // Retries of a failing task get no Event here: the plan has a problem for them, and no wait.
        if let Command::Run { task, .. } = command
            && is_taken
            && plan.waits.iter().any(|wait| wait.step == task.step())
        {
            tracing::info!(cluster = name, step = %task.step(), "{task}");
            notes.push(Note::normal(task.step(), task.step(), format!("An agent was told to {task}.")));
        }
    }
    let has_changed = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Done));
    plan.problems.extend(outcomes.into_iter().filter_map(|outcome| match outcome {
        Outcome::Failed(problem) => Some(*problem),
        _ => None,
    }));
    crate::cluster::report::in_order(&mut plan.problems);
    (has_changed, notes)
}

fn new_state(job: &Job, status: &JobStatus) -> Option<Note> {
    let state = status
        .state
        .as_ref()
        .filter(|_| status.state != job.status().state)
        .filter(|state| **state != RestoreState::Uninitialized.to_string())?;
    tracing::info!(cluster = %job.id, "its state is {state}");
    Some(Note::normal(Step::CheckBackup, "StateChanged", format!("The {}'s state is {state}.", job.id.kind)))
}

async fn tell(context: &Context, job: &Job, problems: &[Problem], journal: &mut Journal, mut notes: Vec<Note>) {
    let news = journal.update(problems, Timestamp::now());
    notes.extend(log_news(&job.id.to_string(), &news, job.status().problems.as_deref()));
    context.publish(&job.id.kind.resource().kind, &job.metadata, notes).await;
}
