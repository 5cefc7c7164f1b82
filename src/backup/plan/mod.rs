//! From the snapshot of a job (a backup or a restore) to what should be done, with no I/O.

mod agents;
mod backup;
mod conflicts;
mod copies;
mod deletion;
mod orders;
mod restore;
mod store;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::desired::{Desired, Goal};
use super::job::{BackupPhase, Job};
use super::snapshot::Snapshot;
use crate::cluster::action::Issuance;
use crate::fdb::backup::RestoreState;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{Command, Contents, Orders, Progress, Report, Task};
use crate::reconcile::{Verb, Wait, WaitReason, Write};

const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(20);

#[derive(Default)]
pub struct Plan {
    pub writes: Vec<(Step, Write)>,
    pub issuance: Option<Issuance>,
    /// Each command, with the name of the pod that gets it.
    pub commands: Vec<(String, Command)>,
    pub waits: Vec<Wait>,
    pub problems: Vec<Problem>,
    /// What must be done next, whether or not it could be sent.
    pub task: Option<Task>,
    pub seen: Seen,
}

/// What the plan has learnt, for the status. What it could not learn stays there as it was.
#[derive(Default)]
pub struct Seen {
    pub ready_agents: i64,
    pub is_deployed: bool,
    pub uses_tls: Option<bool>,
    pub progress: Option<Progress>,
    pub contents: Option<Contents>,
    /// Set if the tag's latest backup is this job's.
    pub phase: Option<BackupPhase>,
    pub last_progress: Option<Timestamp>,
    pub restore_state: Option<RestoreState>,
    pub request_digest: Option<String>,
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    job: &'a Job,
    desired: Option<&'a Desired>,
    /// The agents' orders, as stored in the job's Secret.
    orders: Option<Orders>,
    /// The stored orders are what the spec and the cluster ask for.
    orders_are_current: bool,
    /// The pod that polls the database and runs tasks.
    leader: Option<(&'a String, &'a Report)>,
    plan: Plan,
}

pub fn plan(snapshot: &Snapshot) -> Plan {
    let (job, mut plan) = (&snapshot.job, Plan::default());
    let desired = Desired::new(job, &snapshot.neighbours(), &snapshot.settings.pod_policy, &mut plan.problems);
    let mut planner = Planner {
        snapshot,
        job,
        desired: desired.as_ref(),
        orders: snapshot.document(job),
        orders_are_current: false,
        leader: None,
        plan,
    };
    if copies::hold(&mut planner) {
        backup::watch(&mut planner);
    } else if job.is_being_deleted() {
        deletion::plan(&mut planner);
    } else if job.is_finished() {
        planner.retire();
    } else if conflicts::check(&mut planner) {
        planner.keep_agents();
        match desired.as_ref().map(|desired| &desired.goal) {
            Some(Goal::Backup(goal)) => backup::plan(&mut planner, goal),
            Some(Goal::Restore(request)) => restore::plan(&mut planner, request),
            Some(Goal::AgentsOnly) => planner.set_finalizer(false),
            None => backup::watch(&mut planner),
        }
    } else {
        backup::watch(&mut planner);
    }
    crate::cluster::report::in_order(&mut planner.plan.problems);
    planner.plan
}

impl<'a> Planner<'a> {
    fn keep_agents(&mut self) {
        self.plan.problems.extend(self.snapshot.operator.problems.iter().cloned());
        // If the backup that lent a running restore its credentials is gone, keep the stored work and pods.
        let put_aside =
            self.desired.take_if(|desired| desired.lacks_access && self.job.is_under_way() && self.orders.is_some());
        orders::write(self);
        agents::deploy(self);
        self.desired = self.desired.or(put_aside);
        agents::check(self);
        agents::await_orders(self);
        agents::choose_leader(self);
    }

    /// Removes a finished job's agents. A backup with a finalizer keeps its orders, which have the store's secrets for
    /// erasing its files even if the user's Secrets are gone by then.
    fn retire(&mut self) {
        self.plan.problems.clear();
        self.plan.seen.is_deployed = true;
        self.remove_agents(!deletion::needs_finalizer(self.job));
        self.set_finalizer(deletion::needs_finalizer(self.job));
        self.plan.problems.extend(restore::ending(self.job.restore_state()));
    }

    /// Deletes the agents' Deployment and, `with_orders`, their Secret. Returns whether those are already gone.
    fn remove_agents(&mut self, with_orders: bool) -> bool {
        let job = self.job;
        self.remove_agents_where(with_orders, |object| job.owns(object))
    }

    fn remove_agents_where(&mut self, with_orders: bool, is_ours: impl Fn(&kube::api::ObjectMeta) -> bool) -> bool {
        let deployment = self.snapshot.deployment.as_ref().filter(|one| is_ours(&one.metadata));
        let secret =
            self.snapshot.secrets.get(&self.job.id.agents()).filter(|one| with_orders && is_ours(&one.metadata));
        let writes = Vec::from_iter(deployment.map(Write::delete).into_iter().chain(secret.map(Write::delete)));
        let are_gone = writes.is_empty();
        self.plan.writes.extend(writes.into_iter().map(|write| (Step::RunBackupAgents, write)));
        are_gone
    }

    fn set_finalizer(&mut self, is_wanted: bool) {
        let (job, ours) = (self.job, self.job.id.kind.finalizer());
        if job.has_finalizer() == is_wanted {
            return;
        }
        let others = job.metadata.finalizers.iter().flatten().map(String::as_str).filter(|name| *name != ours);
        let finalizers = Vec::from_iter(others.chain(is_wanted.then_some(ours)));
        let body = json!({"metadata": {"finalizers": finalizers, "uid": job.metadata.uid, "resourceVersion": job.metadata.resource_version}});
        let write = Write {
            verb: Verb::Patch,
            resource: job.id.kind.resource(),
            namespace: job.id.namespace.clone(),
            name: job.id.name.clone(),
            json: body.to_string(),
            then: None,
        };
        self.plan.writes.push((Step::WriteStatus, write));
    }

    fn wait(&mut self, step: Step, reason: WaitReason, message: impl Into<String>) {
        self.plan.waits.push(Wait { step, reason, message: message.into() });
    }

    fn problem(&mut self, problem: Problem) {
        self.plan.problems.push(problem);
    }

    fn has_error(&self) -> bool {
        self.plan.problems.iter().any(Problem::is_error)
    }

    /// What the leader last heard from the database.
    fn progress(&mut self) -> Option<&'a Progress> {
        match self.leader.and_then(|(_, report)| report.progress.as_ref()) {
            Some(Ok(progress)) => {
                self.plan.seen.progress = Some(progress.clone());
                return Some(progress);
            }
            Some(Err(words)) => {
                let cause = format!("the agents cannot ask cluster {}: {words}", self.job.cluster.cluster);
                self.problem(
                    Problem::new(Step::CheckBackup, Reason::DatabaseUnavailable, cause)
                        .help("See the cluster's conditions, and check that network policies admit the agents."),
                );
            }
            None if self.plan.waits.is_empty() && !self.has_error() => {
                self.wait(Step::CheckBackup, WaitReason::WaitingForDatabase, "asking the database")
            }
            None => {}
        }
        None
    }

    /// How the leader's last try at `task` failed, under the present orders.
    fn failure_of(&self, task: &Task) -> Option<(&'a Problem, Timestamp)> {
        let (_, report) = self.leader?;
        let last = report.last_task.as_ref().filter(|last| last.task == *task && last.orders == report.orders)?;
        Some((last.failure.as_ref()?, last.at))
    }

    fn has_done(&self, task: &Task) -> bool {
        self.leader
            .and_then(|(_, report)| report.last_task.as_ref())
            .is_some_and(|last| last.task == *task && last.failure.is_none())
    }

    fn run(&mut self, task: Task, reason: WaitReason) {
        let (Some((pod, report)), Some(orders)) = (self.leader, self.orders.as_ref().map(|orders| orders.generation))
        else {
            return;
        };
        let failure = self.failure_of(&task);
        let needs_store =
            matches!(task, Task::Start { .. } | Task::Modify { .. } | Task::Expire(_) | Task::Erase | Task::Restore(_));
        let is_able = report.orders == orders && (!needs_store || self.orders_are_current && report.store_works);
        let is_due = failure.is_none_or(|(_, at)| self.snapshot.now.duration_since(at) >= RETRY_AFTER);
        if is_able && is_due && self.snapshot.reports().all(|(_, report)| report.busy_with.is_none()) {
            self.plan.commands.push((pod.clone(), Command::Run { task: task.clone(), orders }));
        }
        match failure {
            Some((problem, _)) => self.problem(problem.clone()),
            None if is_able || !self.has_error() => self.wait(task.step(), reason, format!("an agent is to {task}")),
            None => {}
        }
        self.plan.task = Some(task);
    }
}
