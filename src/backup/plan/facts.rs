//! What every step of a job (a backup or a restore) may know, and the tasks that its leading agent runs.

use jiff::{SignedDuration, Timestamp};

use super::{Desired, Job, Output, Snapshot};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{Command, Orders, Progress, Report, Task};
use crate::reconcile::WaitReason;

const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub snapshot: &'a Snapshot,
    pub job: &'a Job,
    pub desired: Option<&'a Desired>,
    /// The agents' orders, as stored in the job's Secret.
    pub orders: Option<&'a Orders>,
    /// The stored orders are what the spec and the cluster ask for.
    pub orders_are_current: bool,
    /// The pod that polls the database and runs tasks.
    pub leader: Option<(&'a String, &'a Report)>,
}

impl<'a> Facts<'a> {
    pub fn new(snapshot: &'a Snapshot, desired: Option<&'a Desired>, orders: Option<&'a Orders>) -> Self {
        Self { snapshot, job: &snapshot.job, desired, orders, orders_are_current: false, leader: None }
    }

    /// What the leader last heard from the database. If there is nothing, status says why.
    pub fn progress(&self, out: &mut Output) -> Option<&'a Progress> {
        let heard = self.leader.and_then(|(_, report)| report.progress.as_ref());
        match heard {
            Some(Ok(progress)) => out.see(|seen| seen.progress = Some(progress.clone())),
            Some(Err(words)) => {
                let cause = format!("the agents cannot ask cluster {}: {words}", self.job.cluster.cluster);
                let help = "See the cluster's conditions, and check that network policies admit the agents.";
                out.problem(Problem::new(Step::CheckBackup, Reason::DatabaseUnavailable, cause).help(help));
            }
            None => out.wait_if_nothing_else(Step::CheckBackup, WaitReason::WaitingForDatabase, "asking the database"),
        }
        heard?.as_ref().ok()
    }

    /// How the leader's last try at `task` failed, under the present orders.
    pub fn failure_of(&self, task: &Task) -> Option<(&'a Problem, Timestamp)> {
        let (_, report) = self.leader?;
        let last = report.last_task.as_ref().filter(|last| last.task == *task && last.orders == report.orders)?;
        Some((last.failure.as_ref()?, last.at))
    }

    pub fn has_done(&self, task: &Task) -> bool {
        let last = self.leader.and_then(|(_, report)| report.last_task.as_ref());
        last.is_some_and(|last| last.task == *task && last.failure.is_none())
    }

    /// Whether no agent is running a task. One that was sent earlier may still take effect.
    pub fn is_idle(&self) -> bool {
        self.snapshot.reports().all(|(_, report)| report.busy_with.is_none())
    }

    /// Sends the task to the leader as soon as that can run it.
    pub fn run(&self, out: &mut Output, task: Task, reason: WaitReason) {
        let Some(((pod, report), orders)) = self.leader.zip(self.orders.map(|orders| orders.generation)) else {
            return;
        };
        let failure = self.failure_of(&task);
        let needs_store =
            !matches!(task, Task::Stop(_) | Task::Abort(_) | Task::Pause | Task::Resume | Task::AbortRestore);
        let is_able = report.orders == orders && (!needs_store || self.orders_are_current && report.store_works);
        let is_due = failure.is_none_or(|(_, at)| self.snapshot.now.duration_since(at) >= RETRY_AFTER);
        if is_able && is_due && self.is_idle() {
            out.command(pod, Command::Run { task: task.clone(), orders });
        }
        match failure {
            Some((problem, _)) => out.problem(problem.clone()),
            None if is_able => out.wait(task.step(), reason, format!("an agent is to {task}")),
            None => out.wait_unless_error(task.step(), reason, format!("an agent is to {task}")),
        }
        out.next_task(task);
    }
}
